"""Filters rasters. The center of cell (row, column) is at x = column + 0.5, y = row + 0.5."""

import numpy as np

from viewer.core.arrays import Array, Floats, Indices, Mask


def sum_blocks(values: Array, block_size: int) -> Array:
    """Return the sums of `values` over square blocks of `block_size` cells.

    The last blocks may be partial.
    """
    for axis in (-1, -2):
        values = np.add.reduceat(values, np.arange(0, values.shape[axis], block_size), axis)
    return values


def repeat_blocks(values: Array, block_size: int, shape: tuple[int, ...]) -> Array:
    """Return an array of `shape` in which each of `values` fills a block of `block_size` cells."""
    return values.repeat(block_size, -1)[..., : shape[-1]].repeat(block_size, -2)[..., : shape[-2], :]


def sum_windows(values: Floats, radius: int) -> Floats:
    """Return the sum of `values` within `radius` cells of each cell, along both axes."""
    for _ in range(2):
        totals = np.pad(values, ((radius + 1, radius), (0, 0))).cumsum(axis=0)
        values = (totals[2 * radius + 1 :] - totals[: -2 * radius - 1]).T
    return values


def average_windows(values: Floats, is_valid: Mask, radius: int) -> Floats:
    """Return the mean of the valid `values` within `radius` cells of each cell, or 0 where there is none."""
    counts = sum_windows(is_valid.astype(values.dtype), radius)
    return sum_windows(np.where(is_valid, values, 0), radius) / np.maximum(counts, 1)


def dilate(values: Array, radius: int) -> Array:
    """Return the maximum of `values` within `radius` cells of each cell, ignoring NaN."""
    for _ in range(2):
        current_radius = 0
        while current_radius < radius:
            step = min(current_radius + 1, radius - current_radius)
            dilated = values.copy()
            np.fmax(dilated[step:], values[:-step], out=dilated[step:])
            np.fmax(dilated[:-step], values[step:], out=dilated[:-step])
            values, current_radius = dilated, current_radius + step
        values = values.T
    return values


def count_in_squares(counts: Array, radii: Indices) -> Array:
    """Return the sum of `counts` over the square around each cell, whose radius is its entry in `radii`."""
    table = np.pad(counts, ((1, 0), (1, 0))).cumsum(axis=0).cumsum(axis=1).ravel()
    low_low, low_high, high_low, high_high = _find_square_corners(
        np.indices(counts.shape), radii, counts.shape
    )
    return table[high_high] - table[low_high] - table[high_low] + table[low_low]


def rasterize_squares(is_center: Mask, radii: Indices) -> Mask:
    """Return the union of the squares around the cells of `is_center`, with their entries in `radii`."""
    row_count, column_count = is_center.shape
    corners = _find_square_corners(np.argwhere(is_center).T, radii[is_center], is_center.shape)
    a, b, c, d = (np.bincount(indices, minlength=(row_count + 1) * (column_count + 1)) for indices in corners)
    return (a - b - c + d).reshape(row_count + 1, -1).cumsum(axis=0).cumsum(axis=1)[:-1, :-1] > 0


def _find_square_corners(centers: Indices, radii: Indices, shape: tuple[int, ...]) -> list[Indices]:
    """Return four flat indices into a table that has one more row and column than `shape`."""
    rows, columns = centers
    starts = [edges.clip(0, shape[0]) * (shape[1] + 1) for edges in (rows - radii, rows + radii + 1)]
    offsets = [edges.clip(0, shape[1]) for edges in (columns - radii, columns + radii + 1)]
    return [start + offset for start in starts for offset in offsets]


def resample(values: Floats, scale: float, shape: tuple[int, ...]) -> Floats:
    """Interpolate `values`, whose cells are `scale` times as wide as those of `shape`, bilinearly."""
    for axis in (-1, -2):
        last = values.shape[axis] - 1
        positions = ((np.arange(shape[axis]) + 0.5) / scale - 0.5).clip(0, last)
        lower_indices = positions.astype(int)
        weights = (positions - lower_indices).astype(values.dtype).reshape(-1, *[1] * (-1 - axis))
        start = values.take(lower_indices, axis)
        values = start + weights * (values.take(np.minimum(lower_indices + 1, last), axis) - start)
    return values
