"""Tests the page table, the loader, and rendering within a memory budget."""

import threading

import numpy as np
import pytest

from tests.builders import (
    WHITE,
    build_box,
    build_grid_tile,
    build_point_cloud,
    build_point_grid,
    build_tile,
    create_top_camera,
    match_color,
    write_tileset,
)
from tests.scene_helpers import get_statistics
from viewer.content.pages import PAGE_DTYPE
from viewer.layers import tileset_source
from viewer.streaming.loader import TileLoader
from viewer.streaming.page_table import PageTable


def test_evicts_the_least_recently_used_tile_and_never_a_pinned_one():
    table, two_pages = PageTable(capacity=6), np.zeros(2, PAGE_DTYPE)
    table.reserve_tiles(5)
    for tile in (0, 1, 2):
        table.pin_tiles(np.array([tile]))
        table.allocate_tile(tile, two_pages, 2, {})
    table.pin_tiles(np.array([0]))
    table.pin_tiles(np.array([3]))
    table.allocate_tile(3, two_pages, 2, {})
    assert table.is_resident(np.arange(4)).tolist() == [True, False, True, True]
    table.pin_tiles(np.array([0, 2, 3, 4]))
    assert table.allocate_tile(4, two_pages, 2, {}) is None
    assert table.get_entries(np.array([3, 1, 0]))[1].tolist() == [2, 0, 2]


def test_a_shared_resource_counts_once_until_its_last_tile_is_evicted():
    table, no_pages = PageTable(capacity=12), np.zeros(0, PAGE_DTYPE)
    table.reserve_tiles(3)
    table.pin_tiles(np.arange(3))
    is_allocated = [table.allocate_tile(tile, no_pages, 11, {"texture": 10}) is not None for tile in range(3)]
    assert is_allocated == [True, True, False] and table.used_page_count == 12
    table.evict_tile(0)
    assert table.used_page_count == 11
    table.evict_tile(1)
    assert table.used_page_count == 0


def test_loader_runs_in_priority_order_and_drops_unrequested_tiles():
    started, may_finish, order = threading.Event(), threading.Event(), []

    def run_job(tile):
        order.append(tile)
        started.set()
        may_finish.wait()

    loader = TileLoader(run_job, get_size=lambda result: 0, worker_count=1)
    loader.request_tiles([1, 2, 3])
    started.wait()
    loader.request_tiles([5, 1, 4])
    may_finish.set()
    while len(loader.get_results()) < 3:
        loader.wait_for_results(0.01)
    loader.close()
    assert order == [1, 5, 4]


def build_quadtree(x, y, level_count, step):
    center_x, center_y = sum(x) / 2, sum(y) / 2
    quadrants = [
        (a, b) for a in ((x[0], center_x), (center_x, x[1])) for b in ((y[0], center_y), (center_y, y[1]))
    ]
    children = (
        [build_quadtree(*quadrant, level_count - 1, step / 2) for quadrant in quadrants]
        if level_count > 1
        else []
    )
    points = build_point_grid(x, y, 0, step)
    points[:, 2] = 3 * np.sin(points[:, 0] / 4) * np.sin(points[:, 1] / 4)
    colors = np.column_stack([points[:, :2] * 3 + 128, np.full(len(points), 60 * level_count)])
    return build_tile(
        build_box(x, y, (-3, 3)), build_point_cloud(points, colors), 4 * step * bool(children), children
    )


@pytest.fixture(scope="module")
def terrain_path(tmp_path_factory):
    """Write four levels of 64 KB tiles: 1.3 MB down to the third, and 5.3 MB in total."""
    return write_tileset(
        tmp_path_factory.mktemp("hills"), build_quadtree((-32, 32), (-32, 32), 4, 1), refine="REPLACE"
    )


@pytest.fixture
def read_files(monkeypatch):
    files, read = [], tileset_source.read_content
    monkeypatch.setattr(
        tileset_source, "read_content", lambda file, *rest: files.append(file) or read(file, *rest)
    )
    return files


def test_a_view_over_budget_coarsens_evenly_and_then_stops_loading(terrain_path, open_scene, read_files):
    scene = open_scene(terrain_path, size=(900, 900), camera=create_top_camera(height=75), gpu_memory=2)
    image = scene.render()
    assert scene.viewport.plan.is_memory_limited and get_statistics(scene).gpu_bytes <= 2 << 20
    interior = image[70:-70, 70:-70]
    assert interior[..., 2].min() > 0, "no holes"
    assert set(np.unique(interior[..., 2])) <= {60, 120}, "levels differ by at most one"
    read_count = len(read_files)
    assert all(scene.viewport.update_plan() for _ in range(5))
    assert (scene.render() == image).all() and len(read_files) == read_count


def test_a_fixed_error_is_drawn_in_batches_instead_of_coarsened(terrain_path, open_scene, each_rasterizer):
    options = {
        "camera": create_top_camera(height=75),
        "size": (600, 600),
        "sse": 1,
        "shadows": "on",
        "sun": "90,20",
    }
    unlimited, limited = (
        open_scene(terrain_path, **options),
        open_scene(terrain_path, gpu_memory=2, **options),
    )
    difference = np.abs(unlimited.render().astype(int) - limited.render())
    assert get_statistics(limited).points == get_statistics(unlimited).points == 64 * 4096
    assert get_statistics(limited).gpu_bytes <= 2 << 20
    assert (difference.max(axis=2) > 8).mean() < 0.003


def test_the_image_does_not_depend_on_previous_views(terrain_path, open_scene):
    camera = create_top_camera(height=40)
    fresh, moved = (
        open_scene(terrain_path, camera=camera, gpu_memory=4, shadows="on", sun="90,20") for _ in range(2)
    )
    for x, y in ((-25, -25), (25, 25), (25, -25)):
        moved.camera = create_top_camera(x, y, 12)
        moved.render()
    moved.camera = camera
    assert (moved.render() == fresh.render()).all()


def test_data_with_no_coarser_level_is_never_omitted_from_an_image(tmp_path, open_scene):
    strips = [build_grid_tile((x, x + 8), (-32, 32), 0, 0.125) for x in range(-32, 32, 8)]
    path = write_tileset(tmp_path, build_tile(build_box((-32, 32), (-32, 32), (0, 0)), None, 9, strips))
    scene = open_scene(path, camera=create_top_camera(height=45), gpu_memory=2)
    assert match_color(scene.render(), WHITE).all()


def test_an_interactive_view_keeps_a_root_that_barely_fits(tmp_path, open_scene):
    scene = open_scene(
        write_tileset(tmp_path, build_grid_tile((0, 35), (0, 35), 0, 0.1)), gpu_memory=2, shadows="on"
    )
    while not scene.viewport.update_plan():
        scene.engine.streamer.wait_for_results()
    assert get_statistics(scene).points == 350**2


def test_a_tile_larger_than_the_budget_is_reported_and_loads_once_the_budget_is_raised(tmp_path, open_scene):
    scene = open_scene(write_tileset(tmp_path, build_grid_tile((0, 50), (0, 50), 0, 0.1)), gpu_memory=2)
    scene.render()
    assert "needs 4 MB" in scene.failed[0].cause
    scene.settings.gpu_memory = 8
    assert match_color(scene.render(), WHITE).any() and not scene.failed


def test_growing_the_cache_keeps_its_pages(tmp_path, open_scene, monkeypatch):
    path = write_tileset(tmp_path, build_quadtree((-32, 32), (-32, 32), 4, 1))
    expected = open_scene(path, sse=0.1).render()
    monkeypatch.setattr("viewer.gpu.page_store._INITIAL_LAYER_COUNT", 1)
    scene = open_scene(path, sse=0.1)
    assert (scene.render() == expected).all() and get_statistics(scene).gpu_bytes > 2 << 20
