"""Finds the bulk of a splat capture for camera framing, excluding distant outliers and any sky shell."""

import itertools

import numpy as np

from viewer.core.arrays import Floats, Indices, Mask, compute_lengths, normalize_vectors

_MAX_MEDIAN_DISTANCE_RATIO = 2.5
# Splats beyond that distance are included if they are at least this fraction, and within this spacing ratio.
_MIN_DISTANT_FRACTION = 0.05
_MAX_SPACING_RATIO = 6
_NEIGHBOR_COUNT = 8
_OUTLINE_SAMPLE_COUNT, _SPACING_SAMPLE_COUNT = 20_000, 1000
OUTLINE_DIRECTIONS = normalize_vectors(
    np.array([step for step in itertools.product((-1.0, 0, 1), repeat=3) if any(step)])
)
OUTLINE_AXES = OUTLINE_DIRECTIONS[: len(OUTLINE_DIRECTIONS) // 2]
"""The other directions are these, negated and in reverse order."""


def compute_bulk_outline(columns: Floats, radii: Floats) -> Floats:
    """Return positions that enclose the bulk of the splats with centers `columns` and extents `radii`."""
    sample_indices = np.arange(0, len(radii), 1 + len(radii) // _OUTLINE_SAMPLE_COUNT)
    positions = columns.take(sample_indices, axis=1)
    center = _compute_median(positions)
    offsets = _select_bulk(positions.T - center)
    # The outermost samples in each direction are clamped, so that no single splat determines the framing.
    projections = np.einsum("di,ni->dn", OUTLINE_DIRECTIONS, offsets)
    bounds = np.sort(projections)[:, -1 - len(offsets) // 400]
    offsets /= (projections / np.maximum(bounds, 1e-30)[:, None]).max(axis=0, initial=1)[:, None]
    outline = offsets[find_outline_indices(offsets.T)]
    return center + outline + OUTLINE_DIRECTIONS * _compute_median(radii[sample_indices])


def find_outline_indices(columns: Floats) -> Indices:
    """Return the index of the outermost of `columns` in each of OUTLINE_DIRECTIONS."""
    projections = OUTLINE_AXES @ columns
    return np.concatenate([projections.argmax(axis=1), projections.argmin(axis=1)[::-1]])


def _select_bulk(offsets: Floats) -> Floats:
    """Return the `offsets` that are near the center, or that belong to a large, dense cluster further out."""
    is_near = _is_near(compute_lengths(offsets))
    if np.mean(~is_near) < _MIN_DISTANT_FRACTION:
        return offsets[is_near]
    stride = 1 + len(offsets) // _SPACING_SAMPLE_COUNT
    samples, is_included = offsets[::stride], is_near[::stride].copy()
    spacings = _compute_spacings(samples)
    is_dense = spacings <= _MAX_SPACING_RATIO * _compute_median(spacings)
    while np.mean(is_candidate := is_dense & ~is_included) >= _MIN_DISTANT_FRACTION:
        is_included[is_candidate] = _is_near(compute_lengths(samples[is_candidate]))
    return samples[is_included] if (is_included != is_near[::stride]).any() else offsets[is_near]


def _is_near(distances: Floats) -> Mask:
    return distances <= _MAX_MEDIAN_DISTANCE_RATIO * _compute_median(distances)


def _compute_spacings(positions: Floats) -> Floats:
    """Return the distance from each of `positions` to the last of its `_NEIGHBOR_COUNT` nearest neighbors."""
    squared_distances = np.zeros((len(positions),) * 2, np.float32)
    for axis in np.array(positions.T, np.float32, order="C"):
        squared_distances += np.square(axis[:, None] - axis)
    rank = min(_NEIGHBOR_COUNT, len(positions) - 1)
    return np.sqrt(np.partition(squared_distances, rank)[:, rank])


def _compute_median(values: Floats) -> Floats:
    """Return the upper median along the last axis, which is always an element of `values`."""
    return np.sort(values)[..., values.shape[-1] // 2]
