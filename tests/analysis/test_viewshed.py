"""Tests viewsheds at grazing angles and among buildings."""

import numpy as np
import pytest

import viewer
from tests.analysis.test_sight import read_tints
from tests.analysis.wall_scenes import GRAY, build_surface_tile, create_house, write_wall_scene
from tests.builders import (
    build_box,
    build_point_cloud,
    build_point_grid,
    build_tile,
    create_top_camera,
    write_tileset,
)
from tests.mesh_builders import build_corners
from viewer.analysis.observer_placement import find_observer_foot


@pytest.mark.parametrize("has_ground_below", [False, True])
@pytest.mark.parametrize("target_height", [0, 0.5])
def test_low_bank_occludes_predicted_area(tmp_path, open_scene, target_height, has_ground_below):
    ground, bank = (
        build_point_grid((-10, 300), (-30, 30), 0, 0.5),
        build_point_grid((20, 22), (-30, 30), 1.5, 0.5),
    )
    points = np.vstack([ground[has_ground_below | (np.abs(ground[:, 0] - 21) > 1)], bank])
    path = write_tileset(
        tmp_path, build_tile(build_box((-10, 300), (-30, 30), (0, 1.5)), build_point_cloud(points, GRAY))
    )
    scene = open_scene(path, sightline="0,0,1.7,290,90,10", target_height=target_height, size=(640, 120))
    shadow_end = 22 * (1.7 - target_height) / 0.2
    viewshed = scene.viewshed()
    assert viewshed.visible_share == pytest.approx(1 - (shadow_end**2 - 22**2) / 290**2, abs=0.015)
    assert viewshed.target_height == target_height
    scene.camera = viewer.Camera((150, -250, 150), (0, 250, -150), (0, 0, 1), 14)
    hidden, visible = np.arange(40, shadow_end - 8), np.arange(shadow_end + 8, 280)
    assert (read_tints(scene, [(x, 0, 0) for x in hidden]) == -1).all()
    assert (read_tints(scene, [(x, 0, 0) for x in visible]) == 1).all()


def test_viewshed_matches_lines_of_sight_on_noisy_terrain(tmp_path, open_scene):
    random, points = np.random.default_rng(5), build_point_grid((0, 300), (-45, 45), 0, 0.5)
    points += random.normal(0, (0.1, 0.1, 0.01), points.shape)
    points[:, 2] += 0.5 * np.sin(points[:, 0] / 11) * np.cos(points[:, 1] / 17)
    path = write_tileset(
        tmp_path, build_tile(build_box((0, 300), (-45, 45), (-1, 1)), build_point_cloud(points, GRAY))
    )
    scene = open_scene(
        path, sightline="1,0,1.7,290,90,16", size=(1280, 400), camera=create_top_camera(150, 0, 110)
    )
    x, y, _ = points.T
    targets = random.choice(points[(np.abs(y) < 0.13 * x) & (x < 280)], 120)
    is_visible = np.array([scene.line_of_sight((1, 0, 1.7), target).visible for target in targets])
    assert 0.2 < is_visible.mean() < 0.8
    assert ((read_tints(scene, targets) == 1) == is_visible).mean() > 0.88


@pytest.mark.parametrize("kind", ["points", "mesh"])
def test_floor_is_ground_only_for_indoor_observer(tmp_path, open_scene, kind):
    scene = open_scene(
        write_wall_scene(tmp_path, kind, top=0, extra_tiles=create_house(kind)), sightline="5,5,200,8"
    )
    assert scene.viewshed().visible_share > 0.93
    scene.settings.sightline = "5,5,1.7,4"
    assert scene.viewshed().visible_share > 0.99


def test_ground_under_foliage_is_counted(tmp_path, open_scene):
    random = np.random.default_rng(6)
    crown = random.uniform((-10, -10, 6), (10, 10, 12), (20_000, 3))
    crown = crown[crown[:, 2] < 9 + 3 * np.sin(crown[:, 0]) * np.cos(1.3 * crown[:, 1])]
    tree = build_tile(build_box((-10, 10), (-10, 10), (6, 12)), build_point_cloud(crown, GRAY))
    scene = open_scene(write_wall_scene(tmp_path, top=0, extra_tiles=[tree]), sightline="-12,0,1.7,24")
    assert scene.viewshed().visible_share > 0.97


def test_observer_on_wall_of_isolated_building_is_outside(tmp_path, open_scene):
    slab = build_surface_tile(
        "mesh", build_point_grid((-40, -20), (-5, 15), 0, 1), build_corners((-40, -20), (-5, 15)), 1
    )
    path = write_tileset(
        tmp_path, build_tile(build_box((-40, 10), (-5, 15), (0, 10)), None, 99, [slab, *create_house("mesh")])
    )
    scene = open_scene(path, camera=viewer.Camera((-150, -120, 60), (150, 125, -56), (0, 0, 1), 20))
    scene.render()
    clicks = [scene.view.project(np.array([0, y, 4])) for y in (2, 4.1, 6.3, 8)]
    up = scene.site.axes[2]
    feet = [find_observer_foot(scene.viewport.read_position, scene.view, up, click, 1.7) for click in clicks]
    for eye in [(0, 5, 4), *(foot + 1.7 * up for foot in feet)]:
        scene.settings.sightline = (eye, 60)
        assert scene.viewshed().visible_area == pytest.approx(400, rel=0.03)
