"""Tests the keys that sort splats into bins, and the order in which their tiles are dispatched."""

import numpy as np
import pytest

from viewer.gpu.gpu import Gpu
from viewer.gpu.resource_pool import ResourcePool
from viewer.render.parallel_sort import sort_in_parallel
from viewer.render.splat_bins import schedule_tiles
from viewer.render.splat_keys import SplatBinner


@pytest.fixture(scope="module")
def list_slices(has_compute):
    """Return a function that lists, for each depth slice, the pairs of a bin index and a splat's rank."""
    if not has_compute:
        pytest.skip("this driver has no compute shaders")
    gpu = Gpu()
    with gpu.make_current():
        binner = SplatBinner(ResourcePool(gpu))

    def list_pairs(rectangles, column_count, row_count, max_key_count=2**21):
        slices, rectangles = [], np.array(rectangles, np.uint8).reshape(-1, 4)
        with gpu.make_current():
            for depth_slice in binner.iter_slices(rectangles, column_count, row_count, max_key_count):
                bins, ranks = np.divmod(
                    depth_slice.keys, 2 ** depth_slice.shader_inputs.uniforms["rank_bits"]
                )
                counts = np.bincount(bins, minlength=column_count * row_count)
                assert np.array_equal(np.diff(depth_slice.bin_bounds), counts)
                slices.append(np.column_stack([bins, ranks + depth_slice.ranks.start]).tolist())
        return slices

    yield list_pairs
    gpu.close()


def test_keys_are_sorted_by_bin_and_then_by_rank(list_slices):
    assert list_slices([(1, 0, 2, 1), (2, 1, 2, 1), (0, 1, 1, 1)], 3, 2) == [
        [[1, 0], [2, 0], [3, 2], [4, 0], [4, 2], [5, 0], [5, 1]]
    ]
    assert list_slices([], 3, 2) == []


def test_slice_exceeds_max_key_count_only_for_one_splat(list_slices):
    slices = list_slices([(0, 0, 0, 0), (1, 0, 2, 0), (0, 0, 2, 1), (2, 1, 2, 1)], 3, 2, max_key_count=3)
    assert [sorted({rank for _, rank in pairs}) for pairs in slices] == [[0, 1], [2], [3]]


def test_random_rectangles_in_largest_image_match_nested_loops(list_slices):
    rng = np.random.default_rng(0)
    firsts = rng.integers(0, 256, (40_000, 2))
    rectangles = np.hstack([firsts, np.minimum(firsts + rng.geometric(0.6, firsts.shape) - 1, 255)])
    rectangles[100] = 0, 0, 255, 255
    expected = [
        [256 * row + column, rank]
        for rank, (left, bottom, right, top) in enumerate(rectangles.tolist())
        for row in range(bottom, top + 1)
        for column in range(left, right + 1)
    ]
    # With this many bins, a key has 15 bits for the rank.
    first_slice, second_slice = list_slices(rectangles, 256, 256)
    assert sorted(first_slice + second_slice) == sorted(expected)


@pytest.mark.parametrize("core_count", [1, 2, 5])
def test_schedule_has_each_nonempty_tile_once_and_balances_groups_and_cores(core_count):
    rng = np.random.default_rng(0)
    counts = rng.geometric(0.02, 20_003) * (rng.random(20_003) < 0.7)
    order = schedule_tiles(counts, core_count)
    assert np.array_equal(np.sort(order), np.flatnonzero(counts))
    group_costs = np.maximum.reduceat(counts[order], np.arange(0, len(order), 8))
    assert 8 * group_costs.sum() < 1.1 * counts.sum()
    core_costs = [costs.sum() for costs in np.array_split(group_costs, core_count)]
    assert max(core_costs) < 1.2 * min(core_costs)


@pytest.mark.parametrize(("length", "core_count"), [(0, 2), (100_001, 1), (100_001, 2), (700_000, 7)])
def test_parallel_sort_matches_numpy(length, core_count):
    values = np.random.default_rng(0).integers(0, 50_000, length, np.uint32)
    expected = np.sort(values)
    sort_in_parallel(values, core_count)
    assert np.array_equal(values, expected)
