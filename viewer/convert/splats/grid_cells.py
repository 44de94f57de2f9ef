"""Estimates the spatial resolution that a given number of Gaussians can represent, using hashed grids."""

import math

import numpy as np

from viewer.convert.splats.moments import Moments
from viewer.core.arrays import Array, Floats

_SEARCH_STEPS = 9
_LARGE_SPLAT_CELLS = 2
_HASH_MULTIPLIERS = np.array(
    [0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93, 0xA0761D6478BD642F], np.uint64
)


def find_cell_size(moments: Moments, max_cell_count: int, min_cell_size: float) -> float:
    """Return the smallest cell size, from `min_cell_size`, with at most `max_cell_count` occupied cells."""
    offsets, sizes = np.ascontiguousarray((moments.means - moments.means.min(axis=0)).T), moments.sizes
    lower_bound, upper_bound = min_cell_size, 2 * max(float(offsets.max()), float(sizes.max()), min_cell_size)
    for _ in range(_SEARCH_STEPS):
        cell_size = math.sqrt(lower_bound * upper_bound)
        # Each size class of large splats has its own grid, because merging across classes is visible.
        size_classes = np.ceil(np.log2(np.maximum(sizes / (_LARGE_SPLAT_CELLS * cell_size), 1)))
        occupied_count = 1 + np.count_nonzero(
            np.diff(np.sort(hash_cells(*offsets / cell_size, size_classes)))
        )
        lower_bound, upper_bound = (
            (cell_size, upper_bound) if occupied_count > max_cell_count else (lower_bound, cell_size)
        )
    return upper_bound


def hash_cells(*coordinates: Floats) -> Array:
    """Return a hash of the integer parts of up to four non-negative `coordinates`."""
    return np.sum(
        [values.astype(np.uint64) * _HASH_MULTIPLIERS[axis] for axis, values in enumerate(coordinates)],
        axis=0,
    )
