"""Tests the lighting pass: eye-dome lighting, normals, default colors and the background."""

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
    sample_colors,
    write_tileset,
)
from viewer import Camera

AREA = ((-20, 20), (-20, 20))


def test_eye_dome_lighting_darkens_behind_edge_but_not_on_slope(tmp_path, open_scene):
    parts = [build_grid_tile(*AREA, 0, 0.2), build_grid_tile((-5, 5), (-5, 5), 8, 0.2)]
    path = write_tileset(tmp_path, build_tile(build_box(*AREA, (0, 8)), None, 9, parts))
    scene = open_scene(path, camera=Camera((0, -40, 45), (0, 40, -45), (0, 0, 1)), edl=True)
    image = scene.render()
    slope_colors = sample_colors(scene, image, build_point_grid((-18, 18), (-18, -8), 0, 0.3))
    assert match_color(slope_colors, WHITE).mean() > 0.97 and slope_colors.min() > 240
    edge_values = sample_colors(scene, image, build_point_grid((4, 7), (0, 0.05), 8, 0.05))[:, 0]
    assert edge_values.min() < 190


def test_point_normals_are_lit_from_either_side(tmp_path, open_scene):
    positions = build_point_grid(*AREA, 0, 0.5)
    normals = np.where(positions[:, :1] > 0, (0.8, 0, 0.6), (-0.8, 0, 0.6)) * np.sign(positions[:, 1:2])
    path = write_tileset(
        tmp_path,
        build_tile(build_box(*AREA, (0, 0)), build_point_cloud(positions, NORMAL=normals.astype("f4"))),
    )
    scene = open_scene(path, camera=create_top_camera(), sun="90,36.87")
    brightness = sample_colors(scene, scene.render(), [(9, 9, 0), (9, -9, 0), (-9, 9, 0), (-9, -9, 0)])[:, 0]
    assert brightness.tolist() == pytest.approx([255, 255, 122, 122], abs=1)


def test_points_without_color_are_colored_by_height(tmp_path, open_scene):
    ramp = build_point_grid(*AREA, 0, 0.5)
    ramp[:, 2] = ramp[:, 0] / 4
    scene = open_scene(
        write_tileset(tmp_path, build_tile(build_box(*AREA, (-90, 90)), build_point_cloud(ramp, None))),
        camera=create_top_camera(),
    )
    colors = sample_colors(scene, scene.render(), [(x, 0, x / 4) for x in range(-18, 19, 6)])
    lightness = colors @ (0.2, 0.7, 0.1)
    assert (np.diff(lightness) > 10).all()


@pytest.mark.parametrize(
    ("background", "expected"), [("#12A4f0", [18, 164, 240, 255]), ("transparent", [0, 0, 0, 0])]
)
def test_background_fills_empty_pixels(tmp_path, open_scene, background, expected):
    image = open_scene(
        write_tileset(tmp_path, build_grid_tile(*AREA, 0, 1)),
        camera=create_top_camera(),
        background=background,
    ).render()
    assert image[0, 0].tolist() == expected and image[120, 160].tolist() == [255] * 4


def test_all_receivers_are_in_shadow_after_sunset(tmp_path, open_scene):
    scene = open_scene(
        write_tileset(tmp_path, build_grid_tile(*AREA, 0, 1)),
        camera=create_top_camera(),
        shadows="on",
        sun="0,-5",
    )
    assert scene.render()[120, 160, 0] < 130
