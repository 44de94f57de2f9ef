"""Tests how a REPLACE parent is drawn in place of its missing children."""

import pytest

from tests.builders import (
    BLUE,
    GREEN,
    RED,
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
from tests.scene_helpers import get_statistics

pytestmark = pytest.mark.usefixtures("each_rasterizer")
ALL, WEST, EAST, SOUTH, NORTH = (-20, 20), (-20, 0), (0, 20), (-20, 0), (0, 20)


def build_missing_tile(x, y):
    return build_tile(build_box(x, y, (0, 2)), "missing.pnts")


def build_parent_tile(x, y, z, spacing, color, children):
    """Return a tile whose points are above those of `children`, so that only masking hides them."""
    return build_tile(
        build_box(x, y, (0, 2)), build_point_cloud(build_point_grid(x, y, z, spacing), color), 500, children
    )


def build_child_tile(x, y, spacing, color):
    return build_tile(build_box(x, y, (0, 2)), build_point_cloud(build_point_grid(x, y, 0, spacing), color))


def sample_rectangle(scene, image, x, y, margin=0.7):
    return sample_colors(
        scene, image, build_point_grid((x[0] + margin, x[1] - margin), (y[0] + margin, y[1] - margin), 0, 0.1)
    )


@pytest.mark.parametrize(
    ("parent_spacing", "child_spacing"), [(4, 0.5), (0.3, 0.15)], ids=["sprites", "scattered"]
)
def test_parent_fills_only_region_of_missing_child(tmp_path, open_scene, parent_spacing, child_spacing):
    root = build_parent_tile(
        ALL,
        ALL,
        1,
        parent_spacing,
        RED,
        [build_child_tile(WEST, ALL, child_spacing, GREEN), build_missing_tile(EAST, ALL)],
    )
    scene = open_scene(write_tileset(tmp_path, root, refine="REPLACE"), camera=create_top_camera(height=60))
    image = scene.render()
    assert match_color(sample_rectangle(scene, image, WEST, ALL, 0.3), GREEN).all()
    assert match_color(sample_rectangle(scene, image, EAST, ALL), RED).all()
    assert get_statistics(scene).fallback_tiles == 1


def test_parent_is_hidden_between_sparse_points_of_child(tmp_path, open_scene):
    root = build_parent_tile(
        ALL, ALL, 1, 0.7, RED, [build_child_tile(WEST, ALL, 2, GREEN), build_missing_tile(EAST, ALL)]
    )
    scene = open_scene(
        write_tileset(tmp_path, root, refine="REPLACE"), camera=create_top_camera(height=60), point_size="1px"
    )
    image = scene.render()
    assert not match_color(image[:, :159], RED).any() and match_color(image[:, 161:], RED).any()


def test_stencil_masks_parent_outside_volume_of_child(tmp_path, open_scene):
    root = build_parent_tile(
        ALL, ALL, 9, 1, RED, [build_child_tile(WEST, ALL, 0.5, GREEN), build_missing_tile(EAST, ALL)]
    )
    scene = open_scene(write_tileset(tmp_path, root, refine="REPLACE"), camera=create_top_camera(height=60))
    assert match_color(sample_rectangle(scene, scene.render(), WEST, ALL), GREEN).all()


@pytest.mark.parametrize("is_missing_first", [True, False])
def test_parent_fills_gap_where_child_volumes_overlap(tmp_path, open_scene, is_missing_first):
    children = [
        build_tile(
            build_box(ALL, ALL, (0, 2)), build_point_cloud(build_point_grid(WEST, ALL, 0, 0.5), GREEN)
        ),
        build_missing_tile(EAST, ALL),
    ]
    root = build_parent_tile(ALL, ALL, 1, 1, RED, children[:: -1 if is_missing_first else 1])
    scene = open_scene(write_tileset(tmp_path, root, refine="REPLACE"), camera=create_top_camera(height=60))
    image = scene.render()
    assert match_color(sample_rectangle(scene, image, WEST, ALL), GREEN).all()
    assert match_color(sample_rectangle(scene, image, EAST, ALL), RED).all()


def test_parent_fills_gap_of_one_among_many_children(tmp_path, open_scene):
    cells = [((x, x + 5), (y, y + 5)) for x in range(-20, 20, 5) for y in range(-20, 20, 5)]
    children = [
        build_missing_tile(*cell) if index == 27 else build_child_tile(*cell, 0.5, GREEN)
        for index, cell in enumerate(cells)
    ]
    root = build_parent_tile(ALL, ALL, 1, 1, RED, children)
    scene = open_scene(write_tileset(tmp_path, root, refine="REPLACE"), camera=create_top_camera(height=60))
    assert match_color(sample_rectangle(scene, scene.render(), *cells[27]), RED).all()


def test_nested_fallbacks_fill_their_own_gaps(tmp_path, open_scene):
    west = build_parent_tile(
        WEST, ALL, 1, 2, BLUE, [build_child_tile(WEST, SOUTH, 0.5, GREEN), build_missing_tile(WEST, NORTH)]
    )
    root = build_parent_tile(ALL, ALL, 2, 4, RED, [west, build_missing_tile(EAST, ALL)])
    scene = open_scene(write_tileset(tmp_path, root, refine="REPLACE"), camera=create_top_camera(height=60))
    image = scene.render()
    assert match_color(sample_rectangle(scene, image, WEST, SOUTH), GREEN).all()
    assert match_color(sample_rectangle(scene, image, WEST, NORTH), BLUE).all()
    assert match_color(sample_rectangle(scene, image, (1.5, 20), ALL), RED).all()


@pytest.mark.parametrize(("z", "expected"), [(-15, RED), (15, WHITE)], ids=["behind", "in front"])
def test_fallback_is_depth_tested_against_unrelated_tiles(tmp_path, open_scene, z, expected):
    subtree = build_parent_tile(
        ALL, ALL, 1, 1, RED, [build_child_tile(WEST, ALL, 0.5, GREEN), build_missing_tile(EAST, ALL)]
    )
    unrelated = build_grid_tile((-30, 30), (-30, 30), z, 0.5)
    root = build_tile(build_box((-30, 30), (-30, 30), (-15, 15)), None, 900, [subtree, unrelated])
    scene = open_scene(write_tileset(tmp_path, root, refine="REPLACE"), camera=create_top_camera(height=60))
    assert match_color(sample_rectangle(scene, scene.render(), EAST, ALL), expected).all()


def test_fallback_casts_shadow_only_where_it_is_drawn(tmp_path, open_scene):
    root = build_parent_tile(
        ALL, ALL, 2, 0.4, RED, [build_child_tile(WEST, ALL, 0.2, GREEN), build_missing_tile(EAST, ALL)]
    )
    path = write_tileset(tmp_path, root, refine="REPLACE")
    scene = open_scene(path, camera=create_top_camera(height=60), shadows="on", sun="270,70")
    assert match_color(sample_rectangle(scene, scene.render(), WEST, ALL), GREEN).all()


def test_retried_child_replaces_fallback(tmp_path, open_scene):
    root = build_parent_tile(
        ALL, ALL, 1, 1, RED, [build_child_tile(WEST, ALL, 0.5, GREEN), build_missing_tile(EAST, ALL)]
    )
    scene = open_scene(write_tileset(tmp_path, root, refine="REPLACE"), camera=create_top_camera(height=60))
    scene.render()
    (tmp_path / "missing.pnts").write_bytes(build_point_cloud(build_point_grid(EAST, ALL, 0, 0.5), GREEN))
    scene.retry_failed()
    assert not match_color(scene.render(), RED).any() and not scene.failed


def test_frame_with_only_fallback_keeps_no_pixel_of_previous_frame(tmp_path, open_scene):
    area = (-10, 10), (-10, 10)
    root = build_grid_tile(
        *area, 0, 0.2, RED, error=99, children=[build_tile(build_box(*area, (0, 0)), "missing.pnts")]
    )
    path = write_tileset(tmp_path, root, refine="REPLACE")
    moved_scene, new_scene = (open_scene(path, camera=create_top_camera(x)) for x in (20, -20))
    moved_scene.render()
    moved_scene.camera = new_scene.camera
    assert (
        moved_scene.render() == new_scene.render()
    ).all() and moved_scene.viewport.plan.selection.fallback_levels.all()
