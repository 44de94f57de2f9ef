"""Measures the spacing of a tile's points."""

import math

import numpy as np

from viewer.core.arrays import Floats, Indices

_MIN_POINT_COUNT = 16
_SAMPLE_COUNT = 63
_WINDOW_SIZE = 1024
_NEIGHBOR_COUNT = 8
# Up to these limits, a product in single precision is faster than differences, and within 0.1% of them.
_MAX_PRODUCT_POINT_COUNT, _MAX_PRODUCT_SPACINGS = 4096, 120
# This maps (x, y, z, |a|^2, 1) to (-2x, -2y, -2z, 1, |a|^2).
_TERM_FACTORS = np.diag(np.array([-2, -2, -2, 1, 1], np.float32))[[0, 1, 2, 4, 3]]
_SCATTER_SAMPLE_COUNT, _SCATTER_NEIGHBOR_COUNT, _MIN_SCATTER_VARIANCE_RATIO = 15, 10, 0.025


def measure_spacing(positions: Floats, subset: Indices | None = None) -> float:
    """Return the grid spacing whose density two thirds of the points reach, or infinity for too few points.

    `positions` are columns in Morton order, so a point's neighbors are mostly adjacent to it. With `subset`,
    the spacing is measured around those columns only.
    """
    count = positions.shape[1]
    if count < _MIN_POINT_COUNT:
        return math.inf
    candidate_count = count if subset is None else len(subset)
    sample_count = min(_SAMPLE_COUNT, candidate_count)
    samples = np.arange(sample_count) * (candidate_count - 1) // max(sample_count - 1, 1)
    samples = samples if subset is None else subset[samples]
    if count <= _MAX_PRODUCT_POINT_COUNT:
        squares, max_offset = _compute_squares_by_product(positions, samples)
        if max_offset < _MAX_PRODUCT_SPACINGS * (spacing := _estimate_spacing(squares)) < math.inf:
            return spacing
    return _estimate_spacing(_compute_squares_by_differences(positions, samples))


def _compute_squares_by_differences(positions: Floats, samples: Indices) -> Floats:
    """Return the squared distances from each of `samples` to the window of columns around it."""
    squares = np.zeros((len(samples), min(_WINDOW_SIZE, positions.shape[1])), np.float32)
    # This works in place on one axis at a time, so that it stays in the CPU cache.
    for axis in np.ascontiguousarray(positions):
        deltas = (_take_windows(axis[None], samples) - axis[samples, None]).astype(np.float32)
        squares += np.square(deltas, out=deltas)
    return squares


def _compute_squares_by_product(positions: Floats, samples: Indices) -> tuple[Floats, float]:
    """Compute the same as |a|^2 - 2 a.b + |b|^2, and also return the largest |a|, which sets the error."""
    terms = np.ones((5, positions.shape[1]), np.float32)
    offsets = np.subtract(positions, positions[:, samples[len(samples) // 2], None], terms[:3])
    np.einsum("in,in->n", offsets, offsets, out=terms[3])
    sample_terms = terms.take(samples, axis=1)
    squares = _take_windows(sample_terms.T @ _TERM_FACTORS @ terms, samples)
    return squares, math.sqrt(sample_terms[3].max())


def _take_windows(rows: Floats, samples: Indices) -> Floats:
    """Return the window around each of `samples`, from its own row of `rows` or from the only one."""
    if (last_start := rows.shape[1] - _WINDOW_SIZE) <= 0:
        return rows
    starts = np.minimum(np.maximum(samples - _WINDOW_SIZE // 2, 0), last_start)
    shape = rows.size - _WINDOW_SIZE + 1, _WINDOW_SIZE
    windows = np.ndarray(shape, rows.dtype, rows, strides=(rows.itemsize,) * 2)
    return windows[starts + np.arange(0, rows.size, rows.shape[1])]


def _estimate_spacing(squares: Floats) -> float:
    """Return the spacing, given a row of squared distances for each sample. The rows are permuted."""
    nearest = _select_smallest(squares, _NEIGHBOR_COUNT + 1)
    copy_count = 1
    if np.count_nonzero(nearest[:, 1]) <= len(squares) // 2:
        # A point that is stored n times has n - 1 duplicates of each distinct neighbor.
        copy_counts = np.count_nonzero(squares == squares.min(axis=1, keepdims=True), axis=1)
        copy_count = int(np.sort(copy_counts)[len(squares) // 2])
        nearest = _select_smallest(squares, min(copy_count * _NEIGHBOR_COUNT + 1, squares.shape[1]))
    nearest = nearest[:, copy_count::copy_count]
    if not (neighbor_count := nearest.shape[1]):
        return math.inf
    # On a surface, the disk that extends to the j-th neighbor contains j points.
    total = float(np.sort(nearest.sum(axis=1))[len(squares) * 2 // 3])
    return math.sqrt(math.pi * total / (neighbor_count * (neighbor_count + 1) / 2)) or math.inf


def _select_smallest(squares: Floats, count: int) -> Floats:
    """Return the `count` smallest of each row of `squares`, less its minimum, which is a rounding error."""
    # Floats that are not negative have the order of their bits, and integers partition faster.
    squares.view(np.int32).partition(count - 1, axis=1)
    smallest = np.sort(squares[:, :count], axis=1)
    return smallest - smallest[:, :1]


def is_scattered(positions: Floats) -> bool:
    """Return whether a few `positions`, as columns, fill a volume instead of lying on a surface."""
    samples = positions[:, :: positions.shape[1] // _SCATTER_SAMPLE_COUNT + 1]
    squares = np.square(positions[:, None] - samples[..., None]).sum(axis=0)
    neighbors = positions.T[squares.argpartition(_SCATTER_NEIGHBOR_COUNT)[:, :_SCATTER_NEIGHBOR_COUNT]]
    neighbors -= neighbors.mean(axis=1, keepdims=True)
    thickness, width, _ = np.linalg.eigvalsh(neighbors.mT @ neighbors).T
    return bool(np.mean(thickness > _MIN_SCATTER_VARIANCE_RATIO * width) > 0.5)
