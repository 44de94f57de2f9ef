"""Compares and merges the surfaces of several layers."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from viewer.analysis.surface.grid import Surface
from viewer.core.arrays import Floats, Mask
from viewer.geo import rasters

_MIN_NOISE_CELLS = 0.05
_MIN_CHANGED_FRACTION = 0.003


def group_agreeing_surfaces(surfaces: Sequence[Surface], is_compared: Mask) -> list[list[int]]:
    """Return, for each surface, the indices of a group that holds it and in which no two disagree."""
    conflicts = {
        frozenset(pair)
        for pair in combinations(range(len(surfaces)), 2)
        if _detect_change(surfaces[pair[0]], surfaces[pair[1]], is_compared)
    }
    groups = [[index] for index in range(len(surfaces))]
    for group in groups:
        for index in range(len(surfaces)):
            if index not in group and not any({index, member} in conflicts for member in group):
                group.append(index)
    return [sorted(group) for group in groups]


def merge_surfaces(surfaces: Sequence[Surface], takes_highest: bool) -> Surface:
    """Where several of `surfaces` are measured, take the highest, or else weight them by their density."""
    if len(surfaces) == 1:
        return surfaces[0]
    heights, is_measured = (
        np.array([each.heights for each in surfaces]),
        np.array([each.is_measured for each in surfaces]),
    )
    if takes_highest:
        highest = np.where(is_measured, heights[:, 0], -np.inf).argmax(axis=0)
        merged = np.take_along_axis(heights, highest[None, None], axis=0)[0]
    else:
        weights = is_measured / np.array([each.bin_size**2 for each in surfaces], np.float32)[:, None, None]
        merged = (heights * weights[:, None]).sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-30)
    bin_size, noise = max(each.bin_size for each in surfaces), max(each.noise for each in surfaces)
    return Surface(merged, is_measured.any(axis=0), bin_size, noise)


def estimate_sum_error(heights: Floats, weights: Floats, bin_size: float) -> float:
    """Return the standard deviation, due to sampling, of the weighted sum of a `Surface`'s `heights`."""
    # Blocks are much wider than bins, so that their errors are independent.
    block_side = max(math.ceil(3 * bin_size), round(math.sqrt(weights.size) / 16))
    return float(np.linalg.norm(rasters.sum_blocks((heights[1] - heights[2]) * weights, block_side))) / 2


def _detect_change(first: Surface, second: Surface, is_compared: Mask) -> bool:
    """Return whether the surfaces differ by more than their noise, on average or in some region."""
    radius = math.ceil(max(first.bin_size, second.bin_size))
    # A surface is least certain at its edge.
    overlap = ~rasters.dilate(~(first.is_measured & second.is_measured), radius // 2) & is_compared
    if not (cell_count := np.count_nonzero(overlap)):
        return False
    noise = math.hypot(first.noise, second.noise, _MIN_NOISE_CELLS)
    sampling_error = math.hypot(
        *(estimate_sum_error(each.heights, overlap * 1.0, each.bin_size) for each in (first, second))
    )
    if abs((first.heights[0] - second.heights[0])[overlap].sum()) > noise * cell_count + 3 * sampling_error:
        return True
    # A wall moves by up to a bin between two samplings, so heights are compared with a nearby range.
    heights = [np.where(each.is_measured, each.heights[0], np.nan) for each in (first, second)]
    highs, lows = ([sign * rasters.dilate(sign * each, radius) for each in heights] for sign in (1, -1))
    is_changed = overlap & (np.fmax(lows[0] - highs[1], lows[1] - highs[0]) > 2 * noise)
    return bool(np.count_nonzero(is_changed) > max(_MIN_CHANGED_FRACTION * cell_count, radius**2))
