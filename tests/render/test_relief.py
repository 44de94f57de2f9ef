"""Relief shading shows the shape of ground that has one color, and leaves level ground even."""

import numpy as np
import pytest

import viewer
from tests.builders import (
    build_box,
    build_point_cloud,
    build_point_grid,
    build_tile,
    create_top_camera,
    sample_colors,
    write_tileset,
)

GRAY = 120


def write_ground(directory, get_heights, spacing=0.15, noise=0.03):
    points, random = build_point_grid((-20, 20), (-20, 20), 0, spacing), np.random.default_rng(0)
    points[:, :2] += random.uniform(-0.3, 0.3, (len(points), 2)) * spacing
    points[:, 2] = get_heights(*points[:, :2].T) + random.normal(0, noise, len(points))
    bounds = build_box((-21, 21), (-21, 21), (-2, 7))
    return write_tileset(directory, build_tile(bounds, build_point_cloud(points, (GRAY,) * 3)))


def sample_gray(scene, image, x_range, y_range):
    return sample_colors(scene, image, build_point_grid(x_range, y_range, 0, 0.2))[:, 0].astype(int)


@pytest.mark.parametrize("sun", ["235,38", "0,90", "90,-20"])
@pytest.mark.parametrize("is_orthographic", [False, True])
def test_a_pile_shows_from_above_and_level_ground_is_even(tmp_path, open_scene, sun, is_orthographic):
    path = write_ground(tmp_path, lambda x, y: np.maximum(6 - 0.6 * np.hypot(x + 8, y), 0))
    camera = viewer.Camera((0, 0, 50), (0, 0, -1), (0, 1, 0), ortho_height=44 if is_orthographic else None)
    scene = open_scene(path, camera=camera, edl=True, sun=sun)
    image = scene.render()
    assert np.ptp(np.percentile(sample_gray(scene, image, (-15, -1), (-7, 7)), [5, 95])) >= 30
    level = sample_gray(scene, image, (8, 18), (-17, 17))
    assert level.mean() == pytest.approx(GRAY, abs=1.5) and level.std() < 2


@pytest.mark.parametrize(
    "get_heights",
    [lambda x, y: 0.15 * (x < 0), lambda x, y: -np.maximum(0.5 - np.abs(x) / 2, 0)],
    ids=["kerb", "ditch"],
)
def test_small_features_show_from_above(tmp_path, open_scene, get_heights):
    path = write_ground(tmp_path, get_heights, spacing=0.1, noise=0.01)
    scene = open_scene(path, camera=create_top_camera(height=25), edl=True, antialias=True)
    profile = scene.render()[60:180, 130:190, 0].mean(axis=0)
    assert GRAY - profile.min() > 10 and profile[[0, -1]] == pytest.approx(GRAY, abs=2)


@pytest.mark.parametrize("height", [2, 10])
def test_single_points_have_no_outline_at_a_grazing_angle(tmp_path, open_scene, height):
    camera = viewer.Camera((0, -19, height), (0, 16, -height), (0, 0, 1))
    scene = open_scene(write_ground(tmp_path, lambda x, y: 0, spacing=0.4), camera=camera, edl=True)
    assert np.percentile(np.abs(sample_gray(scene, scene.render(), (-3, 3), (-10, 5)) - GRAY), 95) <= 5
