"""Assigns each point or splat of a tile to the child tile whose volume contains it."""

from dataclasses import dataclass

import numpy as np

from viewer.content.page_layout import SortedPositions, TileContext
from viewer.content.pages import NO_CHILD
from viewer.core.arrays import Floats, Indices, Mask
from viewer.geo.volumes import BoundingVolumes

_MAX_EXACT_CHILD_COUNT = 1024
_MAX_UNSAMPLED_TESTS, _TESTS_PER_CHUNK = 1 << 16, 1 << 14
_MAX_OUTLIER_FRACTION = 0.02


@dataclass(frozen=True, eq=False)
class ChildAssignment:
    children: Indices
    """For each element, the sibling index of the child that refines it, or NO_CHILD."""
    is_ambiguous: Mask
    """Whether the element may belong to another child, because their volumes overlap."""
    areas: Floats
    """For each child, the area of the tile's surface that is inside its volume, and the area near it."""


def assign_children(
    positions: SortedPositions, context: TileContext, page_capacity: int, spacing: float
) -> ChildAssignment:
    count, areas = len(positions.order), np.zeros((len(context.child_volumes), 2))
    is_bounded = np.isfinite(context.child_volumes.rounding_radii)
    if not len(siblings := is_bounded.nonzero()[0].astype(np.int32)):
        return ChildAssignment(np.full(count, NO_CHILD, np.int32), np.zeros(count, bool), areas)
    volumes = context.child_volumes[is_bounded]
    # Morton neighbors mostly share a child, so test a sample, then only the runs whose ends differ.
    # With very many children, whole pages are assigned, or each child would waste most of a page.
    is_exact = len(siblings) <= _MAX_EXACT_CHILD_COUNT
    stride = page_capacity if not is_exact else 8 if count * len(siblings) > _MAX_UNSAMPLED_TESTS else 1
    samples = np.minimum(np.arange(0, count + stride, stride), count - 1)
    finite_spacing = spacing if np.isfinite(spacing) else 0
    nearest, distances, is_ambiguous, hit_counts = _find_nearest_volumes(
        positions, volumes, samples, finite_spacing
    )
    areas[is_bounded] = hit_counts * stride * finite_spacing**2
    # A few outliers just outside tight volumes join the nearest child, or they would be drawn too large.
    outside_fraction = np.count_nonzero(distances > 2 * spacing) / len(distances)
    max_distance = 2 * spacing if outside_fraction > _MAX_OUTLIER_FRACTION else np.inf
    sampled_children = np.where(distances <= max_distance, siblings[nearest], NO_CHILD)
    differs = (sampled_children[:-1] != sampled_children[1:]) | (is_ambiguous[:-1] != is_ambiguous[1:])
    children = sampled_children.repeat(stride)[:count]
    is_ambiguous, differs = is_ambiguous.repeat(stride)[:count], differs.repeat(stride)[:count]
    if is_exact and stride > 1 and len(uncertain := differs.nonzero()[0]):
        nearest, distances, is_ambiguous[uncertain], _ = _find_nearest_volumes(
            positions, volumes, uncertain, finite_spacing
        )
        children[uncertain] = np.where(distances <= max_distance, siblings[nearest], NO_CHILD)
    return ChildAssignment(children, is_ambiguous | (not is_exact or not is_bounded.all()), areas)


def _find_nearest_volumes(
    positions: SortedPositions, volumes: BoundingVolumes, elements: Indices, finite_spacing: float
) -> tuple[Indices, Floats, Mask, Floats]:
    """Return the nearest of `volumes` to each of `elements`, its distance, and whether several contain it.

    The last result has, for each volume, the number of `elements` inside it and the number near it.
    """
    nearest, distances, is_ambiguous, hit_counts = [], [], [], np.zeros((len(volumes), 2))
    chunk_size = max(1, _TESTS_PER_CHUNK // len(volumes))
    for start in range(0, len(elements), chunk_size):
        all_distances = volumes.compute_signed_distances(
            positions.offsets.take(elements[start : start + chunk_size], axis=1) + positions.origin[:, None]
        )
        nearest.append(all_distances.argmin(axis=0))
        distances.append(all_distances.min(axis=0))
        # The margins tolerate rounding errors at flat volumes.
        is_ambiguous.append((all_distances < finite_spacing / 100).sum(axis=0, dtype=np.int32) > 1)
        for column, margin in enumerate((0.25, 2)):
            hit_counts[:, column] += (all_distances <= margin * finite_spacing).sum(axis=1)
    return np.concatenate(nearest), np.concatenate(distances), np.concatenate(is_ambiguous), hit_counts
