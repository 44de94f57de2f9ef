"""Tests that dropping files from the tile tree, and reusing their rows, changes no result."""

import numpy as np
import pytest

from tests.builders import build_box, build_grid_tile, build_tile, create_top_camera, write_tileset
from tests.scene_helpers import load_view
from viewer.streaming import pruning
from viewer.streaming.range_allocator import RangeAllocator

PLOT_COUNT = 24


def test_allocated_ranges_never_overlap_and_freed_ranges_are_reused():
    allocator, allocated, random = RangeAllocator(), [], np.random.default_rng(0)
    use_counts = np.zeros(2000, int)
    for _ in range(3000):
        if len(allocated) < 20 or (len(allocated) < 40 and random.random() < 0.5):
            allocated.append(allocator.allocate_range(int(random.integers(0, 30))))
            use_counts[allocated[-1]] += 1
        else:
            use_counts[rows := allocated.pop(random.integers(len(allocated)))] -= 1
            allocator.free_range(rows)
        assert use_counts.max() <= 1 and allocator.end < len(use_counts)
    for rows in allocated:
        allocator.free_range(rows)
    assert allocator.allocate_range(allocator.end + 5).start == 0


@pytest.fixture(autouse=True)
def _prune_eagerly(monkeypatch):
    monkeypatch.setattr(pruning, "_MAX_UNPRUNED_TILE_COUNT", 0)
    monkeypatch.setattr(pruning, "_MIN_IDLE_ROUNDS", 2)


@pytest.fixture
def plots_path(tmp_path):
    """Write a row of plots. Each has its own color, and its own tileset that refers to another."""
    plots = []
    for index in range(PLOT_COUNT):
        x, y, color = (100 * index, 100 * index + 20), (0, 20), (40 + 8 * index, 200, 90)
        halves = [build_grid_tile(x, half, 0, 0.1, color) for half in ((0, 10), (10, 20))]
        write_tileset(tmp_path, build_tile(build_box(x, y, (0, 3)), None, 9, halves), f"inner{index}.json")
        inner = build_tile(build_box(x, y, (0, 3)), f"inner{index}.json", 9)
        roofs = [
            build_grid_tile((x[0] + 5, x[0] + 7), (4 * n, 4 * n + 2), 3, 0.1) for n in range(1 + index % 4)
        ]
        write_tileset(
            tmp_path, build_tile(build_box(x, y, (0, 3)), None, 9, [inner, *roofs]), f"plot{index}.json"
        )
        plots.append(build_tile(build_box(x, y, (0, 3)), f"plot{index}.json", 9))
    return write_tileset(
        tmp_path, build_tile(build_box((0, 100 * PLOT_COUNT), (0, 20), (0, 3)), None, 99, plots)
    )


def render_plot(scene, index):
    scene.camera = create_top_camera(100 * index + 10, 10, 250, 5)
    return scene.render()


def test_a_long_camera_path_keeps_a_bounded_tree_and_the_same_images(plots_path, open_scene):
    options = {"camera": create_top_camera(10, 10, 250, 5), "shadows": "on", "sun": "0,50"}
    unpruned, pruned = open_scene(plots_path, **options), open_scene(plots_path, gpu_memory=4, **options)
    with unpruned.engine.streamer.tree.retain_rows():
        expected = [render_plot(unpruned, index) for index in range(PLOT_COUNT)]
    for index in [*range(PLOT_COUNT), *np.random.default_rng(1).integers(PLOT_COUNT, size=30)]:
        assert (render_plot(pruned, index) == expected[index]).all()
        assert pruned.pick(200, 120).attributes["rgb"][0] == 40 + 8 * index
    assert pruned.engine.streamer.tree.row_count < 0.6 * unpruned.engine.streamer.tree.row_count
    assert not pruned.failed


def test_pruning_keeps_failures(plots_path, open_scene):
    (plots_path.parent / "inner0-1.pnts").unlink()
    scene = open_scene(plots_path, camera=create_top_camera(10, 10, 250, 5), gpu_memory=2, shadows="off")
    for index in range(PLOT_COUNT):
        render_plot(scene, index)
    assert scene.engine.streamer.pruner.dropped_file_count
    assert [each.cause for each in scene.failed] == ["no such file"]


def test_repeated_reloads_use_no_more_rows_or_pages(plots_path, open_scene):
    scene = open_scene(plots_path, camera=create_top_camera(10, 10, 250, 5))
    expected = scene.render()
    page_count, tile_count = (
        scene.engine.streamer.page_table.used_page_count,
        scene.engine.streamer.tree.tile_count,
    )
    for _ in range(12):
        scene.reload()
        assert (scene.render() == expected).all()
    assert scene.engine.streamer.page_table.used_page_count == page_count
    assert scene.engine.streamer.tree.row_count <= 4 * tile_count


def test_a_result_is_recomputed_when_a_reloaded_layer_reuses_its_rows(tmp_path, open_scene):
    def write_grid(height):
        return write_tileset(tmp_path, build_grid_tile((-10, 10), (-10, 10), height, 0.1))

    scene, square = open_scene(write_grid(1)), [(-4, -4, 0), (4, -4, 0), (4, 4, 0), (-4, 4, 0)]
    assert scene.measure("volume", square, base=0).cut == pytest.approx(64, rel=0.02)
    root = scene.layers[0].root
    write_grid(2)
    for _ in range(2):
        scene.reload()
        load_view(scene)
        load_view(scene)
    assert scene.layers[0].root == root
    assert scene.result_of(scene.measurements[0]).cut == pytest.approx(128, rel=0.02)
