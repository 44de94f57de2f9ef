"""Tests meshes with baked lighting: their detection, and the shadows that they cast and receive."""

import numpy as np
import pytest

from tests.builders import (
    build_box,
    build_glb,
    build_grid_tile,
    build_point_grid,
    build_tile,
    create_top_camera,
    match_color,
    sample_colors,
    write_tileset,
)
from tests.mesh_builders import (
    UNLIT,
    build_block,
    build_height_field,
    build_mesh_parts,
    build_rectangle,
    build_textured_parts,
    encode_image,
)
from tests.scene_helpers import get_statistics

SAND = (200, 180, 140)
IMAGE = encode_image(np.full((4, 4, 3), SAND))
TEXTURED = {"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}}
BOUNDS = build_box((-20, 20), (-20, 20), (-1, 12))
# The sun is in the east, so a shadow extends west by the height of its caster.
OPTIONS = {"camera": create_top_camera(height=60), "shadows": "on", "sun": "90,45"}
SITE_PROBES = build_point_grid((-17, 17), (-17, 17), 0, 0.5)


def build_capture(material=TEXTURED | UNLIT, has_normals=False, uv_scale=1, noise=0.3):
    """Return rough ground with a ridge of height 10 from x = 10 to 12, and from y = -18 to -4."""
    heights = np.random.default_rng(1).uniform(-noise, noise, (21, 21))
    heights[1:9, 15:17] += 10
    positions, indices, uvs = build_height_field(heights)
    normals = {"NORMAL": np.tile(np.float32([0.6, 0, 0.8]), (len(uvs), 1))} if has_normals else {}
    return build_glb(
        *build_mesh_parts(positions, material, 4, indices, IMAGE, TEXCOORD_0=uvs * uv_scale, **normals)
    )


def write_layer(directory, *contents):
    children = [build_tile(BOUNDS, content) for content in contents[1:]]
    return write_tileset(directory, build_tile(BOUNDS, contents[0], 99, children))


def write_levels(directory, content):
    root = build_tile(BOUNDS, content, 99, [build_tile(BOUNDS, content)])
    return write_tileset(directory, root, refine="REPLACE")


def shows_only_texture(scene):
    return match_color(sample_colors(scene, scene.render(), SITE_PROBES), SAND).all()


@pytest.mark.parametrize(
    ("properties", "write", "is_baked"),
    [
        ({}, write_layer, True),
        ({"material": TEXTURED}, write_layer, True),
        ({"material": TEXTURED, "has_normals": True}, write_levels, True),
        ({"material": TEXTURED, "has_normals": True}, write_layer, False),
        ({"material": TEXTURED, "has_normals": True, "noise": 0}, write_levels, False),
        ({"material": TEXTURED, "uv_scale": 8}, write_layer, False),
        ({"material": TEXTURED, "uv_scale": 0}, write_layer, False),
        ({"material": TEXTURED | {"occlusionTexture": {"index": 0}}}, write_layer, False),
    ],
    ids=["unlit", "no normals", "levels", "model", "polygon levels", "repeating", "palette", "maps"],
)
def test_only_baked_mesh_keeps_texture_color_and_needs_no_shadow_map(
    tmp_path, open_scene, properties, write, is_baked
):
    scene = open_scene(write(tmp_path, build_capture(**properties)), **OPTIONS)
    assert shows_only_texture(scene) == is_baked
    assert (get_statistics(scene).cascades == 0) == is_baked


def test_two_captures_of_one_site_do_not_shadow_each_other(tmp_path, open_scene):
    paths = (write_layer(tmp_path / str(noise), build_capture(noise=noise)) for noise in (0.3, 0.9))
    assert shows_only_texture(open_scene(*paths, **OPTIONS))


@pytest.mark.parametrize("caster_type", ["layer", "tile", "points", "baked model"])
def test_other_content_shadows_capture_which_does_not_shadow_itself(tmp_path, open_scene, caster_type):
    x, y, building = (6, 12), (6, 12), build_block((6, 12), (6, 12), (0, 10))
    paths = [write_layer(tmp_path, build_capture(), *[building] * (caster_type == "tile"))]
    if caster_type == "points":
        paths.append(write_tileset(tmp_path / "points", build_grid_tile(x, y, 10, 0.2)))
    elif caster_type != "tile":
        content = building if caster_type == "layer" else build_glb(*build_textured_parts(IMAGE, x, y, 10))
        paths.append(write_tileset(tmp_path / "model", build_tile(build_box(x, y, (0, 10)), content)))
    scene = open_scene(*paths, **OPTIONS)
    image = scene.render()
    assert sample_colors(scene, image, build_point_grid((-3, 1), (7, 11), 0, 0.5))[:, 0].max() < 140
    assert match_color(sample_colors(scene, image, SITE_PROBES[SITE_PROBES[:, 1] < 3]), SAND).all()


def test_capture_shadows_other_content_and_does_not_hide_its_shadow(tmp_path, open_scene):
    # The ridge's shadow covers the slab, and the slab's own shadow.
    slab = write_layer(tmp_path / "slab", build_rectangle((5, 8), (-14, -8), 3))
    scene = open_scene(write_layer(tmp_path, build_capture()), slab, **OPTIONS)
    on_slab, in_slab_shadow, beside = sample_colors(
        scene, scene.render(), [(6.5, -11, 3), (3.5, -11, 0), (3.5, -6, 0)]
    )
    assert on_slab[0] < 175 and in_slab_shadow[0] < 140 and tuple(beside) == SAND


def test_capture_shadows_itself_at_time_of_day(tmp_path, open_scene):
    scene = open_scene(write_layer(tmp_path, build_capture()), location="0,0", **OPTIONS)
    assert shows_only_texture(scene)
    scene.settings.time = "2026-03-20T09:07+00:00"
    image = scene.render()
    assert sample_colors(scene, image, build_point_grid((1, 6), (-15, -7), 0, 0.5))[:, 0].max() < 140
    assert match_color(sample_colors(scene, image, SITE_PROBES[SITE_PROBES[:, 1] > 0]), SAND).all()


def test_capture_blocks_sight(tmp_path, open_scene):
    scene = open_scene(write_layer(tmp_path, build_capture()), **OPTIONS)
    assert not scene.line_of_sight((0, -11, 2), (18, -11, 2)).visible
    assert scene.line_of_sight((0, 11, 2), (18, 11, 2)).visible
