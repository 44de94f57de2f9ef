"""Defines the array type aliases and the NumPy helpers that several packages share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Floats = NDArray[np.floating[Any]]
type Indices = NDArray[np.integer[Any]]
type Mask = NDArray[np.bool_]
type Bytes = bytes | memoryview
_BLOCK_ROW_COUNT = 1 << 14

SPREAD_BITS = (np.arange(2**12)[:, None] >> np.arange(12) & 1) @ 8 ** np.arange(12)
"""Maps a 12-bit number to its bits with two zeros after each. Three results interleave into a Morton code."""


def concatenate_ranges(starts: Indices, counts: Indices) -> Indices:
    """Return the concatenation of `range(start, start + count)` for each pair of `starts` and `counts`."""
    offsets = (starts + counts - counts.cumsum()).repeat(counts)
    return offsets + np.arange(len(offsets))


def join_arrays(arrays: list[Array]) -> Array:
    """Concatenate `arrays` along the last axis. A single array is not copied."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=-1)


def compute_lengths(vectors: Floats) -> Floats:
    """Return the Euclidean norms of `vectors` along the last axis."""
    return np.sqrt(np.einsum("...i,...i", vectors, vectors))


def normalize_vectors(vectors: Floats) -> Floats:
    """Return `vectors` scaled to unit length. Zero vectors stay zero."""
    length = compute_lengths(vectors)[..., None]
    return vectors / np.where(length > 0, length, 1)


def transform_rows(matrix: Floats, rows: Floats) -> Floats:
    """Return `matrix @ rows.T` in double precision. BLAS computes blocks of this size without threads."""
    columns = np.empty((len(matrix), len(rows)))
    for block in split_into_blocks(len(rows)):
        np.matmul(matrix, rows[block].astype(float, copy=False).T, out=columns[:, block])
    return columns


def ensure_capacity(array: Array, row_count: int) -> Array:
    """Return `array`, or a larger copy, with at least `row_count` rows.

    The added rows are zero, and use no physical memory until they are written.
    """
    if row_count <= len(array):
        return array
    resized = np.zeros((max(row_count, 2 * len(array)), *array.shape[1:]), array.dtype)
    resized[: len(array)] = array
    return resized


def split_into_blocks(row_count: int) -> list[slice]:
    """Split `row_count` rows into slices whose temporaries fit in the CPU cache and need no new pages."""
    return [slice(start, start + _BLOCK_ROW_COUNT) for start in range(0, row_count, _BLOCK_ROW_COUNT)]
