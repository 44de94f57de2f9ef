"""Automatic detail follows measured texels and triangles, and a fixed error follows the specification."""

import numpy as np
import pytest

from tests.builders import RED, build_box, build_glb, build_tile, create_top_camera, write_tileset
from tests.mesh_builders import (
    UNLIT,
    build_corners,
    build_material,
    build_mesh_parts,
    build_rectangle_tile,
    encode_image,
)
from tests.scene_helpers import load_view

SIDE = (-16, 16)
VOLUME = build_box(SIDE, SIDE, (0, 0))
# The height from which a world unit covers one pixel of an image 240 pixels high, at a `fov_y` of 90.
UNIT_HEIGHT = 120


def build_grid(cell_count, texture_side=None):
    """Return a mesh over SIDE with `cell_count` squared quads, and a texture if `texture_side` is given."""
    edges = np.linspace(*SIDE, cell_count + 1)
    cells = np.column_stack([edges[:-1], edges[1:]])
    positions = np.concatenate([build_corners(x, y)[[0, 1, 2, 0, 2, 3]] for x in cells for y in cells])
    if texture_side is None:
        return build_glb(*build_mesh_parts(positions, build_material(RED), mode=4))
    material = UNLIT | {"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}}
    image = encode_image(np.full((texture_side, texture_side, 3), 200))
    return build_glb(
        *build_mesh_parts(positions, material, mode=4, image=image, TEXCOORD_0=positions[:, :2] / 32 + 0.5)
    )


def write_levels(directory, contents, root_error):
    """Write a REPLACE chain of `contents`, whose geometric error halves at each level."""
    children = []
    for level, content in reversed(list(enumerate(contents))):
        children = [build_tile(VOLUME, content, root_error / 2**level * bool(children), children)]
    return write_tileset(directory, children[0], refine="REPLACE")


def get_drawn_level(scene, pixels_per_unit):
    scene.camera = create_top_camera(height=UNIT_HEIGHT / pixels_per_unit, fov_y=90)
    load_view(scene)
    [drawn] = scene.viewport.plan.selection.tiles
    return drawn - scene.layers[0].root


@pytest.mark.parametrize("root_error", [0.001, 0.25, 500], ids=["understated", "texel", "overstated"])
def test_a_textured_mesh_is_refined_until_a_texel_is_a_pixel(tmp_path, open_scene, root_error):
    contents = [build_grid(16, side) for side in (128, 256, 512, 1024)]
    scene = open_scene(write_levels(tmp_path, contents, root_error))
    assert [get_drawn_level(scene, scale) for scale in (3.9, 4.1, 7.9)] == [0, 1, 1]


@pytest.mark.parametrize("texture_side", [None, 2], ids=["untextured", "palette"])
def test_other_meshes_are_refined_by_triangle_size(tmp_path, open_scene, texture_side):
    scene = open_scene(write_levels(tmp_path, [build_grid(32, texture_side), build_grid(2)], 1))
    assert [get_drawn_level(scene, scale) for scale in (2.9, 3.1)] == [0, 1]


def test_a_small_flat_tile_with_a_small_error_is_not_refined(tmp_path, open_scene):
    scene = open_scene(write_levels(tmp_path, [build_grid(1), build_grid(2)], 0.01))
    assert [get_drawn_level(scene, scale) for scale in (3.9, 4.1)] == [0, 1]


def test_a_fixed_error_ignores_measurements(tmp_path, open_scene):
    scene = open_scene(write_levels(tmp_path, [build_grid(1, 32), build_grid(2)], 0.5), sse=16)
    assert [get_drawn_level(scene, scale) for scale in (31, 33)] == [0, 1]


def test_a_sight_line_is_blocked_by_detail_under_an_understated_error(tmp_path, open_scene):
    children = [build_rectangle_tile(SIDE, SIDE), build_rectangle_tile((-2, 2), (-2, 2), 5)]
    root = build_tile(build_box(SIDE, SIDE, (0, 5)), build_grid(1), 1e-5, children)
    scene = open_scene(write_tileset(tmp_path, root, refine="REPLACE"))
    assert not scene.line_of_sight((0, 0, 2), (0, 0, 9)).visible


@pytest.mark.parametrize(
    ("sse", "pixels_per_unit", "expected_count"), [(16, 7, 1), (16, 9, 3), (None, 0.2, 1), (None, 1, 3)]
)
def test_an_empty_additive_tile_is_refined_by_its_error(
    tmp_path, open_scene, sse, pixels_per_unit, expected_count
):
    parts = [build_rectangle_tile((0, 1), (0, 1)), build_rectangle_tile((2, 3), (0, 1))]
    group = build_tile(build_box((0, 3), (0, 1), (0, 0)), None, 2, parts)
    path = write_tileset(tmp_path, build_tile(VOLUME, None, 50, [build_rectangle_tile(SIDE, SIDE), group]))
    scene = open_scene(
        path, sse=sse, camera=create_top_camera(height=UNIT_HEIGHT / pixels_per_unit, fov_y=90)
    )
    load_view(scene)
    assert len(scene.viewport.plan.selection.tiles) == expected_count
