"""Measures where the bulk of decoded content is, first within each tile and then across tiles."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from viewer.content.mesh_batches import MeshBatch
from viewer.content.mesh_resolution import compute_triangle_areas
from viewer.content.page_layout import unpack_positions
from viewer.content.pages import POINTS, PackedContent
from viewer.content.point_pages import PAGE_POINTS
from viewer.core.arrays import Floats, Indices, Mask
from viewer.geo import ellipsoid
from viewer.geo.bulk import find_outline_indices
from viewer.geo.outliers import compute_height_limits, find_clustered, find_inliers
from viewer.geo.site import get_enu_axes
from viewer.geo.volumes import BoundingVolumes

POINT_COUNT, SPLAT_COUNT, PRIMITIVE_COUNT, MESH_AREA = range(4)
_EXTREME_PAGE_COUNT = 12
_MAX_OUTLIER_AREA_FRACTION = 0.02
_MAX_SAMPLE_COUNT = 4000
_MAX_NOISE_PAGE_COUNT = 512
# A tile with less of the median tile's points per area is noise, where it is above or below the bulk.
_MIN_DENSITY_FRACTION = 0.01
_IDENTITY_AXES = np.eye(3)
_AXES_CELL_METERS = 500


@dataclass(frozen=True, eq=False)
class ContentBounds:
    """Layer-space positions that describe one tile's content without its outliers."""

    outline: Floats
    """The extreme positions in 26 directions."""
    sample: Floats
    weights: Floats
    """How much content there is, indexed by POINT_COUNT, SPLAT_COUNT, PRIMITIVE_COUNT and MESH_AREA."""

    def without_sample(self) -> ContentBounds:
        return replace(self, sample=np.zeros((0, 3)))


def measure_content(content: PackedContent) -> ContentBounds:
    """Return the bounds of one tile's `content`."""
    counts, is_point_page = content.pages["count"], content.pages["kind"] == POINTS
    primitive_count = sum(len(batch.indices) * len(batch.instances) for batch in content.batches)
    point_count, splat_count = counts[is_point_page].sum(), counts[~is_point_page].sum()
    weights = np.array([point_count, splat_count, primitive_count, content.mesh_resolution.area], float)
    sample = content.outline_positions
    origin, axes = _estimate_frame(sample)
    extremes = [_find_extreme_points(content, axes)]
    extremes += [_find_extreme_vertices(batch, axes) for batch in content.batches]
    positions = np.concatenate([sample, *extremes])
    coordinates = axes @ (positions - origin).T
    is_sample = np.arange(len(positions)) < len(sample)
    is_inlier = np.ones(len(positions), bool)
    # The sample of splats is already the outline of their bulk.
    if not splat_count:
        if not content.batches:
            is_inlier = ~_find_noise(content, coordinates, is_sample, origin, axes)
        sample_weights = is_sample[None, is_inlier] * 1.0
        is_inlier[is_inlier] = find_inliers(coordinates[:, is_inlier], sample_weights, not content.batches)
    if not is_inlier.all():
        bulk = BoundingVolumes.from_points(positions[None, is_inlier], axes[None])
        if not _has_surface_outside(content.batches, bulk):
            positions, coordinates = positions[is_inlier], coordinates[:, is_inlier]
            sample = sample[is_inlier[is_sample]]
    outline = positions[find_outline_indices(coordinates)]
    return ContentBounds(outline, sample[:: 1 + len(sample) // _MAX_SAMPLE_COUNT], weights)


def find_bulk_positions(groups: Sequence[tuple[Floats, Floats]]) -> Floats:
    """Return the positions that are not outliers. Each of `groups` has outlines and weights by tile."""
    positions = np.concatenate([outlines.reshape(-1, 3) for outlines, _ in groups])
    weights = np.concatenate(
        [(weights / outlines.shape[1]).repeat(outlines.shape[1], axis=0) for outlines, weights in groups]
    ).T
    origin, axes = _estimate_frame(positions)
    is_point_cloud = not weights[[SPLAT_COUNT, PRIMITIVE_COUNT]].any()
    coordinates = axes @ (positions - origin).T
    if is_point_cloud:
        widths = np.concatenate(
            [np.ptp(outlines, axis=1).max(axis=1).repeat(outlines.shape[1]) for outlines, _ in groups]
        )
        counts = weights[POINT_COUNT]
        densities = np.divide(counts, widths**2, out=np.zeros_like(counts), where=widths > 0)
        order = densities.argsort()
        median_density = densities[order[np.searchsorted(counts[order].cumsum(), counts.sum() / 2)]]
        if not (is_kept := densities >= _MIN_DENSITY_FRACTION * median_density).all():
            low, high = compute_height_limits(coordinates, weights)
            is_kept |= (low <= coordinates[2]) & (coordinates[2] <= high)
            positions, coordinates, weights = positions[is_kept], coordinates[:, is_kept], weights[:, is_kept]
    return positions[find_inliers(coordinates, weights, is_point_cloud)]


def stack_bounds(bounds: Sequence[ContentBounds]) -> tuple[Floats, Floats]:
    """Return `bounds` as one group for `find_bulk_positions`."""
    return np.stack([each.outline for each in bounds]), np.stack([each.weights for each in bounds])


def _estimate_frame(positions: Floats) -> tuple[Floats, Floats]:
    """Return the median of `positions`, and the axes that are probably east, north and up there."""
    origin = np.partition(positions.T.copy(), len(positions) // 2)[:, len(positions) // 2]
    return origin, estimate_level_axes(positions, origin)


def estimate_level_axes(positions: Floats, origin: Floats) -> Floats:
    """Return east, north and up at `origin`, before it is known whether `positions` are on the globe."""
    return _select_axes(origin.tolist(), lambda: positions - origin)


def estimate_cell_axes(origin: Floats, compute_offsets: Callable[[], Floats]) -> Floats:
    """Like `estimate_level_axes`, but for the nearest node of a grid, which is faster for many tiles.

    `compute_offsets` returns the positions relative to `origin`. It is rarely needed.
    """
    node = [round(coordinate / _AXES_CELL_METERS) * _AXES_CELL_METERS for coordinate in origin.tolist()]
    return _select_axes(node, compute_offsets)


def _select_axes(origin: Sequence[float], compute_offsets: Callable[[], Floats]) -> Floats:
    if abs(math.hypot(*origin) - ellipsoid.RADIUS) > 50_000:
        return _IDENTITY_AXES
    axes = _get_globe_axes(*origin)
    if abs(origin[2]) > 9000:
        return axes
    # Projected coordinates can have that length too, and then the data is thinner along z.
    offsets = compute_offsets()
    return axes if np.abs(offsets @ axes[2]).mean() < np.abs(offsets[:, 2]).mean() else _IDENTITY_AXES


@lru_cache(maxsize=4096)
def _get_globe_axes(x: float, y: float, z: float) -> Floats:
    return get_enu_axes(np.array([x, y, z], float), is_on_globe=True)


def _find_extreme_points(content: PackedContent, axes: Floats) -> Floats:
    """Return all points of the pages that are outermost along `axes`."""
    indices = np.flatnonzero(content.pages["kind"] == POINTS)
    order = (content.pages["center"][indices] @ axes.T).argsort(axis=0, kind="stable")
    widest = content.pages["radius"][indices].argsort(kind="stable")[-_EXTREME_PAGE_COUNT:]
    is_extreme = np.zeros(len(indices), bool)
    for selected in (order[:_EXTREME_PAGE_COUNT], order[-_EXTREME_PAGE_COUNT:], widest):
        is_extreme[selected] = True
    return _unpack_points(content, indices[is_extreme])


def _find_noise(
    content: PackedContent, coordinates: Floats, is_sample: Mask, origin: Floats, axes: Floats
) -> Mask:
    """Return which `coordinates`, along `axes` from `origin`, are above or below all dense surfaces."""
    low, high = compute_height_limits(coordinates, is_sample[None] * 1.0)
    heights, pages = coordinates[2], content.pages
    if not 0 < content.spacing < np.inf or low <= heights.min() <= heights.max() <= high:
        return np.zeros(len(heights), bool)
    excess = (
        np.abs((pages["center"] - origin) @ axes[2] - (low + high) / 2) + pages["radius"] - (high - low) / 2
    )
    indices = np.argsort(-excess, kind="stable")[: min(np.count_nonzero(excess > 0), _MAX_NOISE_PAGE_COUNT)]
    points = axes @ (_unpack_points(content, indices) - origin).T
    points = points[:, (points[2] < low) | (points[2] > high)]
    dense_heights = points[2, find_clustered(points, content.spacing)]
    margin = 2 * content.spacing
    lowest, highest = (
        np.min(dense_heights - margin, initial=low),
        np.max(dense_heights + margin, initial=high),
    )
    return (heights < lowest) | (heights > highest)


def _unpack_points(content: PackedContent, page_indices: Indices) -> Floats:
    return unpack_positions(content.pages[page_indices], content.texels[page_indices, :PAGE_POINTS])


def _find_extreme_vertices(batch: MeshBatch, axes: Floats) -> Floats:
    """Return the vertices that are outermost along `axes`, in the instances that are."""
    positions, extremes = batch.vertices["position"], []
    offsets = axes @ batch.instances[..., 3].T
    for index in {*offsets.argmin(axis=1).tolist(), *offsets.argmax(axis=1).tolist()}:
        linear, translation = batch.instances[index, :, :3], batch.instances[index, :, 3]
        coordinates = (axes @ linear).astype(np.float32) @ positions.T
        vertices = positions[np.append(coordinates.argmin(axis=1), coordinates.argmax(axis=1))]
        extremes.append(vertices @ linear.T + translation + batch.origin)
    return np.concatenate(extremes)


def _has_surface_outside(batches: list[MeshBatch], bulk: BoundingVolumes) -> bool:
    """Return whether the few vertices outside `bulk` span a real surface, as those of a ground quad do."""
    total_area = outside_area = 0.0
    for batch in batches:
        if batch.triangle_count and len(batch.instances) == 1:
            positions = batch.vertices["position"]
            distances = bulk.compute_signed_distances((positions + batch.origin).T)[0]
            is_outside: Mask = (distances > bulk.radii[0])[batch.indices].any(axis=1)
            areas = compute_triangle_areas(positions[batch.indices])
            total_area += float(areas.sum())
            outside_area += float(areas[is_outside].sum())
    return outside_area > _MAX_OUTLIER_AREA_FRACTION * total_area
