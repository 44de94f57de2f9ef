"""Measures the local density of samples with a quadtree."""

from dataclasses import dataclass

import numpy as np

from viewer.analysis.surface.grid import Samples
from viewer.core.arrays import Floats, Indices
from viewer.geo.rasters import repeat_blocks, sum_blocks

_MIN_BLOCK_SAMPLES = 12
_FINEST_LEVEL = 1


@dataclass(frozen=True, eq=False)
class Neighborhoods:
    """Each sample's smallest quadtree block that holds enough samples. Its side is 2 ** level cells."""

    columns: Indices
    rows: Indices
    levels: Indices
    spacings: Floats


def find_neighborhoods(samples: Samples, shape: tuple[int, ...], shift: int = 0) -> Neighborhoods:
    """Find the blocks of a quadtree over `shape` whose origin is `shift` cells before the grid's."""
    columns, rows = samples.x.astype(np.intp) + shift, samples.y.astype(np.intp) + shift
    row_count, column_count = (((side + shift) >> _FINEST_LEVEL) + 1 for side in shape)
    cells = (rows >> _FINEST_LEVEL) * column_count + (columns >> _FINEST_LEVEL)
    pyramid = [np.bincount(cells, minlength=row_count * column_count).reshape(row_count, column_count)]
    while pyramid[-1].size > 1:
        pyramid.append(sum_blocks(pyramid[-1], 2))
    levels, counts = np.full((1, 1), len(pyramid) - 1 + _FINEST_LEVEL), pyramid.pop()
    for level, finer_counts in reversed(list(enumerate(pyramid, _FINEST_LEVEL))):
        has_enough_samples = finer_counts >= _MIN_BLOCK_SAMPLES
        levels = np.where(has_enough_samples, level, repeat_blocks(levels, 2, has_enough_samples.shape))
        counts = np.where(
            has_enough_samples, finer_counts, repeat_blocks(counts, 2, has_enough_samples.shape)
        )
    spacings = ((1 << levels) / np.sqrt(np.maximum(counts, 1))).astype(np.float32)
    return Neighborhoods(columns, rows, levels.ravel()[cells], spacings.ravel()[cells])
