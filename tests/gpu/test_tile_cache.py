"""Tests the tile cache of a graphics card: its segments, and the budget that follows from the device."""

import numpy as np
import pytest

from tests.builders import write_tileset
from tests.scene_helpers import get_statistics
from tests.streaming.test_cache import build_quadtree
from viewer.gpu import cache_budget, page_store, raw
from viewer.gpu.cache_budget import CacheBudget
from viewer.gpu.gpu import Gpu

NVIDIA_FREE_MEMORY, AMD_FREE_MEMORY = 0x9049, 0x87FC


@pytest.fixture
def quadtree_path(tmp_path):
    return write_tileset(tmp_path, build_quadtree((-32, 32), (-32, 32), 4, 1))


@pytest.fixture
def detect_budget(limit_device, monkeypatch):
    """Return the budget of a simulated card, whose driver has `extension` and answers only `parameter`."""

    def detect(extension, parameter, free_megabytes, unit_count=32, is_software=False):
        limit_device(is_software=is_software)
        gpu = Gpu()
        monkeypatch.setattr(type(gpu.ctx), "extensions", {extension})
        monkeypatch.setattr(raw, "get_integer", {parameter: 1024 * free_megabytes}.__getitem__)
        with gpu.make_current() as ctx:
            ctx.info["GL_MAX_TEXTURE_IMAGE_UNITS"] = unit_count
            budget = CacheBudget.from_gpu(gpu)
        gpu.close()
        return budget

    return detect


@pytest.mark.usefixtures("each_rasterizer")
def test_pages_in_all_segments_are_drawn_and_none_is_copied(
    quadtree_path, open_scene, limit_device, monkeypatch
):
    limit_device(is_software=False)
    expected = open_scene(quadtree_path, sse=0.1).render()
    monkeypatch.setattr(page_store, "_SEGMENT_BOUNDS", (0, 1, 2, 4, 5, 6, 7, 9, 10))
    monkeypatch.delattr(raw, "copy_layers")
    scene = open_scene(quadtree_path, sse=0.1, gpu_memory=20)
    page_table = scene.engine.streamer.page_table
    scattered_slots = np.arange(page_table.capacity) * 7 % page_table.capacity
    allocate_slots = page_table._allocate_slots
    monkeypatch.setattr(
        page_table, "_allocate_slots", lambda count: np.sort(scattered_slots[allocate_slots(count)])
    )
    monkeypatch.setattr(page_table, "evict_tile", lambda tile: None)
    assert np.array_equal(scene.render(), expected)
    assert get_statistics(scene).gpu_bytes == 20 << 20


def test_a_small_tileset_allocates_one_segment_of_the_default_budget(
    quadtree_path, open_scene, limit_device, monkeypatch
):
    limit_device(is_software=False)
    monkeypatch.setattr(cache_budget, "_query_free_megabytes", lambda gpu: 80_000)
    scene = open_scene(quadtree_path)
    assert scene.render()[..., :3].any() and get_statistics(scene).gpu_bytes == 64 << 20
    assert scene.engine.streamer.page_table.capacity == 8192 * 128
    scene.settings.gpu_memory = 16384
    assert scene.render()[..., :3].any() and scene.engine.streamer.page_table.capacity == 16384 * 128


@pytest.mark.parametrize(
    ("extension", "parameter", "free_megabytes", "expected"),
    [
        ("GL_NVX_gpu_memory_info", NVIDIA_FREE_MEMORY, 7500, 2816),
        ("GL_NVX_gpu_memory_info", NVIDIA_FREE_MEMORY, 140_000, 8192),
        ("GL_ATI_meminfo", AMD_FREE_MEMORY, 16_000, 6400),
        ("GL_ATI_meminfo", AMD_FREE_MEMORY, 300, 1024),
        ("GL_ARB_sync", None, 16_000, 1024),
    ],
)
def test_the_default_budget_follows_the_free_memory(
    detect_budget, extension, parameter, free_megabytes, expected
):
    budget = detect_budget(extension, parameter, free_megabytes)
    assert (budget.resolve_megabytes(None), budget.resolve_megabytes(100)) == (expected, 100)


@pytest.mark.parametrize(
    ("device", "expected"),
    [({}, (8192, 16384)), ({"unit_count": 16}, (4096, 4096)), ({"is_software": True}, (1024, 4096))],
)
def test_the_budget_is_limited_to_what_the_device_can_address(detect_budget, device, expected):
    budget = detect_budget("GL_NVX_gpu_memory_info", NVIDIA_FREE_MEMORY, 80_000, **device)
    assert (budget.resolve_megabytes(None), budget.resolve_megabytes(16384)) == expected


def test_an_integer_parameter_is_read_from_the_driver():
    gpu = Gpu()
    with gpu.make_current() as ctx:
        assert raw.get_integer(0x0D33) == ctx.info["GL_MAX_TEXTURE_SIZE"]
    gpu.close()
