"""Compares the GPU radix sort with NumPy's stable sort."""

import numpy as np
import pytest

from viewer.gpu.gpu import Gpu
from viewer.gpu.resource_pool import ResourcePool
from viewer.gpu.texture_table import LINE_LENGTH, TextureTable
from viewer.render.splat_sort import SplatSorter

CULLED_KEY = 0xFFFFFFFF


@pytest.fixture(scope="module")
def check_sort(has_compute):
    """All tests share one sorter, so each starts with the stale table contents of the previous one."""
    if not has_compute:
        pytest.skip("this driver has no compute shaders")
    gpu = Gpu()
    with gpu.make_current():
        sorter, table = SplatSorter(ResourcePool(gpu)), TextureTable(gpu, (2, "u4"))

    def check_keys(keys):
        line_count = max(-(-len(keys) // LINE_LENGTH), 1)
        entries = np.full((line_count * LINE_LENGTH, 2), CULLED_KEY, np.uint32)
        entries[: len(keys), 1] = keys
        expected = np.argsort(keys, kind="stable")[: np.count_nonzero(keys != CULLED_KEY)]
        with gpu.make_current() as ctx:
            table.write_entries(entries)
            result = sorter.sort_keys(table.textures[0], line_count)
            command = np.frombuffer(result.draw_command.read(16), np.uint32)
            assert command.tolist() == [6 * len(expected), 1, 0, 0]
            assert np.array_equal(result.pairs.read_column(0, line_count)[: len(expected), 0], expected)
            assert ctx.error == "GL_NO_ERROR"

    yield check_keys
    gpu.close()


def create_random_keys(count, distinct_count):
    rng = np.random.default_rng(count)
    return rng.choice(rng.integers(0, CULLED_KEY, distinct_count, np.uint32), count)


@pytest.mark.parametrize(
    "count",
    [2 * LINE_LENGTH + 1, 0, 1, 31, 32, 33, 255, 256, 257, LINE_LENGTH - 1, LINE_LENGTH, LINE_LENGTH + 1],
)
def test_counts_near_word_group_and_line_boundaries_are_sorted(check_sort, count):
    check_sort(create_random_keys(count, 5000))


@pytest.mark.parametrize("line_count", [255, 256])
def test_line_counts_near_scan_block_boundary_are_sorted(check_sort, line_count):
    check_sort(create_random_keys(line_count * LINE_LENGTH, 5000))


def test_million_distances_with_ties_and_culled_keys_are_sorted(check_sort):
    rng = np.random.default_rng(1)
    keys = rng.uniform(7, 9, 1_100_003).astype(np.float32).view(np.uint32)
    keys[rng.random(len(keys)) < 0.1] = keys[5 * LINE_LENGTH : 9 * LINE_LENGTH] = CULLED_KEY
    check_sort(keys)


@pytest.mark.parametrize("distinct_count", [1, 2, 40])
def test_ties_keep_their_order(check_sort, distinct_count):
    check_sort(create_random_keys(7000, distinct_count))


def test_extreme_keys_are_kept_and_culled_keys_are_dropped(check_sort):
    check_sort(np.tile(np.array([CULLED_KEY - 1, CULLED_KEY, 0, 0xFF, 0xFF000000], np.uint32), 900))
    check_sort(np.full(3 * LINE_LENGTH, CULLED_KEY, np.uint32))
