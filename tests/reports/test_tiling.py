"""Tests bounding volume outlines, wireframes, frozen selections and tile descriptions."""

import numpy as np
import pytest

import viewer
from tests.builders import (
    build_box,
    build_grid_tile,
    build_tile,
    create_top_camera,
    match_color,
    project_to_pixels,
    write_tileset,
)
from tests.mesh_builders import build_rectangle_tile
from viewer.render.outlines import ROLE_COLORS, WIREFRAME_COLOR
from viewer.reports.tiling import flatten_tree


def has_color_near(scene, image, position, color):
    [column], [row] = project_to_pixels(scene.camera, scene.settings.size, np.array([position], float))
    window = image[int(row) - 1 : int(row) + 2, int(column) - 1 : int(column) + 2]
    return match_color(window, np.rint(np.multiply(color, 255))).any()


def write_sibling_tiles(directory, *children):
    return write_tileset(
        directory, build_tile(build_box((-300, 300), (-300, 300), (0, 200)), None, 100, children)
    )


def test_box_and_sphere_outlines_match_volumes(tmp_path, open_scene):
    sphere_tile = build_grid_tile((19, 21), (-1, 1), 0, 1) | {"boundingVolume": {"sphere": [20, 0, 0, 10]}}
    scene = open_scene(
        write_sibling_tiles(tmp_path, build_grid_tile((-40, -10), (-20, 20), 0, 1), sphere_tile),
        camera=create_top_camera(),
    )
    blue = ROLE_COLORS["drawn"]
    assert not has_color_near(scene, scene.render(), (-40, 0, 0), blue)
    scene.settings.bounding_volumes = True
    image = scene.render()
    assert all(
        has_color_near(scene, image, point, blue) for point in [(-40, 0, 0), (-25, 20, 0), (27.07, 7.07, 0)]
    )
    assert not any(has_color_near(scene, image, point, blue) for point in [(-25, 0, 0), (30, 10, 0)])


def test_fallback_tile_is_outlined_and_described(tmp_path, open_scene):
    children = [
        build_grid_tile((-20, 0), (-20, 20), 0, 1),
        build_tile(build_box((0, 20), (-20, 20), (0, 0)), "missing.pnts"),
    ]
    root = build_grid_tile((-20, 20), (-20, 20), 0, 2, error=100, children=children)
    scene = open_scene(write_tileset(tmp_path, root, refine="REPLACE"), camera=create_top_camera())
    scene.settings.bounding_volumes = True
    with pytest.warns(viewer.TileWarning):
        assert has_color_near(scene, scene.render(), (20, 0, 0), ROLE_COLORS["fallback"])
    parent, child = viewer.selected_tiles(scene)
    assert (parent.state, parent.geometric_error, parent.points, parent.children) == ("fallback", 100, 400, 2)
    assert parent.screen_error == pytest.approx(120 / np.tan(np.radians(25)))
    assert (child.state, child.extent, child.uri[-5:]) == ("drawn", (40, 20, 0), ".pnts")
    tree = scene.engine.streamer.tree
    assert [level for _, level in flatten_tree(tree, scene.layers, set())] == [0]
    assert [level for _, level in flatten_tree(tree, scene.layers, {parent.number})] == [0, 1, 1]


def test_offscreen_caster_is_outlined(tmp_path, open_scene):
    path = write_sibling_tiles(
        tmp_path, build_grid_tile((-20, 20), (-20, 20), 0, 1), build_grid_tile((-5, 5), (-5, 5), 150, 1)
    )
    scene = open_scene(path, camera=create_top_camera(), shadows="on", sun=(0, 89), bounding_volumes=True)
    assert [tile.state for tile in viewer.selected_tiles(scene)] == ["drawn", "shadow only"]
    scene.frozen_view, scene.camera = scene.view, create_top_camera(height=220)
    assert has_color_near(scene, scene.render(), (5, 0, 150), ROLE_COLORS["shadow only"])


def test_frozen_selection_ignores_camera(tmp_path, open_scene):
    path = write_sibling_tiles(
        tmp_path, build_grid_tile((-9, 9), (-9, 9), 0, 1), build_grid_tile((200, 220), (-9, 9), 0, 1)
    )
    scene = open_scene(path, camera=create_top_camera())
    scene.frozen_view, scene.camera = scene.view, create_top_camera(x=210)
    assert not scene.render()[..., :3].any()
    scene.frozen_view = None
    assert scene.render()[..., :3].any()


def test_wireframe_shows_only_unoccluded_edges(tmp_path, open_scene):
    path = write_sibling_tiles(
        tmp_path, build_rectangle_tile((-20, 20), (-20, 20), 10), build_rectangle_tile((5, 40), (-15, -5), 0)
    )
    scene = open_scene(path, camera=create_top_camera(), wireframe=True)
    image = scene.render()
    assert all(
        has_color_near(scene, image, point, WIREFRAME_COLOR)
        for point in [(7, 7, 10), (-20, 0, 10), (35, -5, 0)]
    )
    assert not any(
        has_color_near(scene, image, point, WIREFRAME_COLOR) for point in [(-10, 10, 10), (12, -5, 0)]
    )
    assert np.array_equal(scene.render(), image)


def test_outlines_in_orthographic_view(tmp_path, open_scene):
    camera = viewer.Camera((0, 0, 50), (0, 0, -1), (0, 1, 0), ortho_height=240)
    scene = open_scene(
        write_tileset(tmp_path, build_rectangle_tile((-20.5, 20.5), (-20.5, 20.5))), camera=camera
    )
    scene.settings.wireframe = scene.settings.bounding_volumes = True
    row = scene.render()[110]
    assert np.flatnonzero(match_color(row, (102, 204, 255))).tolist() == [139, 180]
    assert np.flatnonzero(match_color(row, (0, 153, 102))).tolist() == [169]
