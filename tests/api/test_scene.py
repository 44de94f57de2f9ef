"""Tests how `viewer.open` creates a scene, and how the scene renders and closes."""

import threading

import numpy as np
import pytest

import viewer
from tests.builders import (
    GREEN,
    RED,
    build_box,
    build_grid_tile,
    build_tile,
    create_top_camera,
    match_color,
    write_tileset,
)


def test_scenes_are_independent_and_leave_no_threads(tmp_path):
    thread_count = threading.active_count()
    red, green = (
        viewer.open(
            write_tileset(tmp_path / str(color), build_grid_tile((0, 9), (0, 9), 0, 0.2, color)),
            size=(64, 48),
        )
        for color in (RED, GREEN)
    )
    assert match_color(red.render(), RED).any() and match_color(green.render(), GREEN).any()
    red.close()
    assert green.render().shape == (48, 64, 4) and match_color(green.render(), GREEN).any()
    green.close()
    assert threading.active_count() == thread_count
    with pytest.raises(viewer.ViewerError, match="closed"):
        red.render()


def test_render_warns_about_failed_tiles(tmp_path, open_scene):
    scene = open_scene(write_tileset(tmp_path, build_tile(build_box((0, 1), (0, 1), (0, 1)), "missing.pnts")))
    with pytest.warns(viewer.TileWarning, match="missing.pnts: no such file"):
        scene.render()


def test_read_position_returns_the_surface_at_a_pixel(tmp_path, open_scene):
    scene = open_scene(
        write_tileset(tmp_path, build_grid_tile((0, 20), (0, 20), 7, 0.2)),
        camera=create_top_camera(height=57),
    )
    scene.render()
    assert scene.viewport.read_position(200, 100) == pytest.approx(
        [*np.array([40, 20]) * 50 / scene.view.scale, 7], abs=1e-3
    )
    assert scene.viewport.read_position(20, 200) is None


@pytest.mark.parametrize(
    "options",
    [{"sse": 0}, {"sse": "nan"}, {"shadows": True}, {"size": (1.5, 2)}, {"edl": "no"}, {"color": 1}],
)
def test_invalid_settings_are_rejected(options):
    with pytest.raises(viewer.UsageError, match=next(iter(options))):
        viewer.open(**options)
