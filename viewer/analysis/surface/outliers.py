"""Finds samples that are vertically isolated from their neighbors in plan."""

import numpy as np

from viewer.analysis.surface.density import find_neighborhoods
from viewer.analysis.surface.grid import Samples
from viewer.core.arrays import Mask

_MAX_CLUSTER_SAMPLES, _MAX_CLUSTER_FRACTION = 2, 0.15
# Alternating bits move the blocks of every level by about a third of their side.
_SHIFT = 0b101010


def find_outliers(samples: Samples, shape: tuple[int, int]) -> Mask:
    """Return which of `samples` are isolated in two quadtrees, since one may cut off a roof's corner."""
    is_outlier = _find_isolated(samples, shape, 0, np.ones(len(samples), bool))
    return _find_isolated(samples, shape, _SHIFT, is_outlier) if is_outlier.any() else is_outlier


def _find_isolated(samples: Samples, shape: tuple[int, int], shift: int, is_candidate: Mask) -> Mask:
    """Split each block's heights at gaps wider than the block, and return the candidates in tiny clusters."""
    neighborhoods, is_isolated = find_neighborhoods(samples, shape, shift), np.zeros(len(samples), bool)
    for level in np.flatnonzero(np.bincount(neighborhoods.levels[is_candidate])).tolist():
        side, is_tested = 1 << level, is_candidate & (neighborhoods.levels == level)
        blocks = (neighborhoods.rows >> level) * (((shape[1] + shift) >> level) + 1) + (
            neighborhoods.columns >> level
        )
        lows, highs = np.full((2, blocks.max() + 1), [[np.inf], [-np.inf]], np.float32)
        np.minimum.at(lows, blocks, samples.z)
        np.maximum.at(highs, blocks, samples.z)
        is_active = (np.bincount(blocks[is_tested], minlength=len(lows)) > 0) & (highs - lows > side)
        if not len(members := np.flatnonzero(is_active[blocks])):
            continue
        members = members[np.lexsort((samples.z[members], blocks[members]))]
        starts_block = np.diff(blocks[members], prepend=-1) > 0
        starts_cluster = starts_block | (np.diff(samples.z[members], prepend=-np.inf) > side)
        block_sizes, cluster_sizes = (
            np.bincount(ids := starts.cumsum())[ids] for starts in (starts_block, starts_cluster)
        )
        max_sizes = np.maximum(
            np.minimum(_MAX_CLUSTER_SAMPLES, block_sizes / 6), _MAX_CLUSTER_FRACTION * block_sizes
        )
        is_isolated[members[(cluster_sizes <= max_sizes) & is_tested[members]]] = True
    return is_isolated
