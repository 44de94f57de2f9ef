"""Tests adding, hiding, placing, reloading and removing layers, and the views of them."""

import shutil

import numpy as np
import pytest

import viewer
from tests.builders import (
    RED,
    WHITE,
    build_grid_tile,
    create_top_camera,
    match_color,
    sample_colors,
    write_tileset,
)
from tests.layer_builders import write_ground_tileset, write_strip_tileset
from viewer.geo import ellipsoid
from viewer.geo.placement import LocalOrigin


def sample_red_mask(scene, *positions):
    """Render `scene`, and return for each of the world `positions` whether its pixel is red."""
    red, green, _ = sample_colors(scene, scene.render(), positions).astype(int).T
    return (red > green + 150).tolist()


def test_layers_are_added_hidden_and_removed(tmp_path, open_scene):
    scene = open_scene(write_ground_tileset(tmp_path / "ground"), camera=create_top_camera(), shadows="on")
    ground_image = scene.render()
    [added] = scene.add(write_strip_tileset(tmp_path / "strip"))
    assert sample_red_mask(scene, (0, 0, 5)) == [True]
    assert not scene.line_of_sight((0, 0, 9), (0, 0, 2)).visible
    added.visible = False
    assert match_color(scene.render(), WHITE).sum() == match_color(ground_image, WHITE).sum(), (
        "a hidden layer must cast no shadow"
    )
    assert scene.line_of_sight((0, 0, 9), (0, 0, 2)).visible
    added.visible = True
    scene.remove(scene.layers[0])
    assert sample_red_mask(scene, (0, 0, 5)) == [True] and not match_color(scene.render(), WHITE).any()
    added.visible = False
    assert not scene.render()[..., :3].any()
    with pytest.raises(viewer.UsageError, match="at least one"):
        scene.remove(added)


def test_a_source_that_cannot_be_opened_changes_nothing(tmp_path, open_scene):
    scene = open_scene(write_ground_tileset(tmp_path / "ground"))
    expected_image = scene.render()
    for open_sources in (scene.add, scene.replace):
        with pytest.raises(viewer.DataError, match="absent"):
            open_sources(write_strip_tileset(tmp_path / "strip"), tmp_path / "absent")
        assert (scene.render() == expected_image).all()
    assert (len(scene.layers), scene.failed) == (1, [])


@pytest.mark.parametrize("kind", ["points", "mesh", "splats"])
def test_a_placement_translates_rotates_and_scales_about_the_layer_center(tmp_path, open_scene, kind):
    scene = open_scene(
        write_ground_tileset(tmp_path / "ground"),
        write_strip_tileset(tmp_path / "strip", kind),
        camera=create_top_camera(),
    )
    scene.layers[1].placement = viewer.Placement(move=(5, 0, 0), turn=(45, 0, 0), scale=2)
    red_mask = sample_red_mask(scene, (15, 10, 5), (-5, -10, 5), (-5, 10, 5), (0, 7, 5))
    assert red_mask == [True, True, False, False]
    scene.layers[1].placement = None
    assert sample_red_mask(scene, (15, 10, 5), (0, 7, 5)) == [False, True]


def test_heading_pitch_and_roll_have_the_documented_directions():
    def compute_rotation(*turn):
        return viewer.Placement(turn=turn).compute_transform(LocalOrigin((0, 0, 0), False))[:3, :3]

    assert compute_rotation(90, 0, 0) @ (0, 1, 0) == pytest.approx((1, 0, 0))
    assert compute_rotation(0, 90, 0) @ (0, 1, 0) == pytest.approx((0, 0, 1))
    assert compute_rotation(0, 0, 90) @ (1, 0, 0) == pytest.approx((0, 0, -1))


def test_an_anchored_local_layer_is_level_on_the_globe_and_region_volumes_move(tmp_path, open_scene):
    origin = ellipsoid.to_ecef(0.2, 0.8, 100)
    east, north, up = ellipsoid.compute_enu_axes(0.2, 0.8)
    enu_to_world = LocalOrigin(tuple(origin), True).enu_to_world
    root = build_grid_tile((-20, 20), (-20, 20), 0, 0.5, transform=enu_to_world.T.ravel().tolist())
    root["boundingVolume"] = {"region": [0.2 - 5e-6, 0.8 - 4e-6, 0.2 + 5e-6, 0.8 + 4e-6, 99, 101]}
    destination = origin + 500 * east
    camera = viewer.Camera(destination + 100 * up, -up, north)
    scene = open_scene(
        write_tileset(tmp_path / "globe", root), write_strip_tileset(tmp_path / "strip"), camera=camera
    )
    scene.layers[0].placement = viewer.Placement(move=(500, 0, 0))
    scene.layers[1].placement = viewer.Placement(move=(0, 0, 3), anchor=LocalOrigin(tuple(destination), True))
    assert sample_red_mask(scene, destination + 7 * north + 3 * up, destination + 7 * east) == [True, False]
    assert (sample_colors(scene, scene.render(), [destination + 7 * east]) == WHITE).all()
    assert scene.remarks == []


def test_reload_keeps_the_camera_and_the_content_of_a_missing_file(tmp_path, open_scene):
    scene = open_scene(write_ground_tileset(tmp_path / "a"), camera=create_top_camera())
    ground_mask = match_color(scene.render(), WHITE)
    write_ground_tileset(tmp_path / "a", RED)
    scene.reload()
    assert (match_color(scene.render(), RED) == ground_mask).all()
    shutil.rmtree(tmp_path / "a")
    with pytest.raises(viewer.DataError):
        scene.reload()
    assert (match_color(scene.render(), RED) == ground_mask).all()


@pytest.mark.parametrize("kind", ["points", "mesh", "splats"])
def test_an_orthographic_image_has_one_scale_at_every_height(tmp_path, open_scene, each_rasterizer, kind):
    # An orthographic view also draws the strip, which is behind the camera.
    camera = viewer.Camera((0, 0, 1), (0, 0, -1), (0, 1, 0), ortho_height=48)
    scene = open_scene(
        write_ground_tileset(tmp_path / "ground"),
        write_strip_tileset(tmp_path / "strip", kind),
        camera=camera,
    )
    image = scene.render().astype(int)
    rows = np.flatnonzero(image[:, 160, 0] > image[:, 160, 1] + 150)
    assert len(rows) == pytest.approx(16 * 5, abs=9 if kind == "splats" else 2)
    assert match_color(image, WHITE)[60].sum() == pytest.approx(40 * 5, abs=4)
    assert scene.viewport.read_position(160 + 50, 120 - 25) == pytest.approx((10, 5, 0), abs=0.01)
    scene.settings.shadows, scene.settings.sun = "on", (270, 45)
    assert scene.render()[120, 160 + 25, 0] < 200


def test_standard_views_rotate_about_the_view_center(tmp_path, open_scene):
    scene = open_scene(write_ground_tileset(tmp_path), camera=create_top_camera(3, 4))
    perspective_area = match_color(scene.render(), WHITE).sum()
    scene.set_orthographic(True)
    assert match_color(scene.render(), WHITE).sum() == pytest.approx(perspective_area, rel=0.03)
    scene.look_from("side")
    assert scene.camera.direction == pytest.approx((-1, 0, 0))
    assert scene.view.project(np.array([3, 4, 0])) == pytest.approx((160, 120), abs=0.01)


def test_the_up_direction_comes_from_visible_layers_and_prefers_georeferenced_ones(tmp_path, open_scene):
    anchors = [LocalOrigin(tuple(ellipsoid.to_ecef(longitude, 0.8, 100)), True) for longitude in (0.2, 1.2)]
    scene = open_scene(
        write_ground_tileset(tmp_path / "local"),
        write_strip_tileset(tmp_path / "west"),
        write_strip_tileset(tmp_path / "east"),
    )
    for layer, anchor in zip(scene.layers[1:], anchors, strict=True):
        layer.placement = viewer.Placement(anchor=anchor)
    origin, up = anchors[1].enu_to_world[:3, 3], anchors[1].enu_to_world[:3, 2]
    assert scene.measure("height", [origin, origin + 10 * up]).vertical == pytest.approx(10)
    with pytest.raises(viewer.UsageError, match="hide the distant layers"):
        scene.line_of_sight(origin + up, origin - up)
    scene.layers[1].visible = False
    assert not scene.line_of_sight(origin + up, origin - up).visible
    assert scene.site.axes[2] == pytest.approx(up)


def test_a_layer_moves_after_its_files_are_deleted(tmp_path, open_scene):
    scene = open_scene(write_strip_tileset(tmp_path / "strip"), camera=create_top_camera())
    scene.render()
    shutil.rmtree(tmp_path / "strip")
    scene.layers[0].placement = viewer.Placement(move=(10, 0, 0))
    assert sample_red_mask(scene, (10, 0, 5), (0, 0, 5)) == [True, False] and not scene.failed
