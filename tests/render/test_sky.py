"""The default background, and the light that comes from it."""

import numpy as np
import pytest

import viewer
from tests.builders import (
    build_box,
    build_grid_tile,
    build_point_cloud,
    build_point_grid,
    build_tile,
    create_top_camera,
    sample_colors,
    write_tileset,
)

AREA = ((-20, 20), (-20, 20))
LOOKING_NORTH = viewer.Camera((0, -30, 2), (0, 1, 0), (0, 0, 1))


@pytest.fixture
def render_sky(tmp_path, open_scene):
    scene = open_scene(write_tileset(tmp_path, build_grid_tile(*AREA, 0, 1)), background=None)

    def render_with_sun(sun, camera=LOOKING_NORTH):
        scene.settings.sun, scene.camera = sun, camera
        return scene.render().astype(int)

    return render_with_sun


def test_the_sky_follows_the_sun(render_sky):
    day, sunset, night = (render_sky(sun) for sun in ("180,40", "0,2", "0,-20"))
    assert (day[..., 3] == 255).all()
    assert day[0, 160, 2] > day[0, 160, 0] + 80 and day[115, 160].min() > 190
    assert sunset[110, 100, 0] > sunset[110, 100, 2] + 50
    assert night[:100, :, :3].max() < 80


def test_the_sun_is_drawn_in_its_direction(render_sky):
    rows, columns = np.nonzero(render_sky("10,15")[:100, :, :3].min(axis=2) >= 240)
    focal_length, azimuth, elevation = LOOKING_NORTH.get_focal_length(240), *np.radians([10, 15])
    expected = 160 + focal_length * np.tan(azimuth), 120 - focal_length * np.tan(elevation) / np.cos(azimuth)
    assert (columns.mean() + 0.5, rows.mean() + 0.5) == pytest.approx(expected, abs=1.5)


@pytest.mark.parametrize(
    "camera", [create_top_camera(height=60), viewer.Camera((0, -50, 20), (0, 5, -2), (0, 0, 1))]
)
def test_a_gap_in_the_data_is_a_neutral_midtone(tmp_path, open_scene, camera):
    points = build_point_grid(*AREA, 0, 0.25)
    tile = build_tile(build_box(*AREA, (0, 0)), build_point_cloud(points[np.hypot(*points[:, :2].T) > 6]))
    scene = open_scene(write_tileset(tmp_path, tile), camera=camera, background="sky")
    [gap] = sample_colors(scene, scene.render(), [(0, 0, 0)])[:, :3].astype(int)
    assert gap.min() > 80 and gap.max() < 130 and np.ptp(gap) < 22


@pytest.mark.parametrize("sun", ["180,40", "180,4", "180,-20"])
def test_colors_are_exact_without_effects_at_any_time_of_day(tmp_path, sun):
    path = write_tileset(tmp_path, build_grid_tile(*AREA, 0, 0.5, (201, 93, 17)))
    with viewer.open(path, size=(64, 48), shadows="off", edl=False, antialias=False, sun=sun) as scene:
        assert scene.render()[24, 32].tolist() == [201, 93, 17, 255]


def test_shade_is_blue_and_readable(tmp_path, open_scene):
    tiles = [build_grid_tile(*AREA, 0, 0.25), build_grid_tile((-15, -5), (-5, 5), 10, 0.25)]
    path = write_tileset(tmp_path, build_tile(build_box(*AREA, (0, 10)), None, 100, tiles))
    scene = open_scene(path, camera=create_top_camera(), shadows="on", sun=(270, 45))
    [(red, _, blue), lit] = sample_colors(scene, scene.render(), [(1, 0, 0), (12, 0, 0)])[:, :3].tolist()
    assert red > 110 and blue > red + 35 and lit == [255, 255, 255]
