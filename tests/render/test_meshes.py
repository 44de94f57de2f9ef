"""Tests the drawing of meshes: topology, materials, blending, shadows and texture memory."""

import weakref

import numpy as np
import pytest

from tests.builders import (
    BLUE,
    GREEN,
    RED,
    WHITE,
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
    build_corners,
    build_material,
    build_mesh_parts,
    build_rectangle,
    build_rectangle_tile,
    build_textured_parts,
    encode_image,
)
from tests.scene_helpers import get_statistics, read_image
from tests.splat_builders import build_splat_glb, create_uniform_gaussians
from viewer import Camera
from viewer.formats.images import decode_image
from viewer.geo import ellipsoid

ALL, WEST, EAST = (-20, 20), (-20, 0), (0, 20)
BOUNDS = build_box((-40, 40), (-40, 40), (-20, 20))
QUADRANT_IMAGE = np.kron([[RED, GREEN], [BLUE, WHITE]], np.ones((16, 16, 1)))
QUADRANT_CENTERS = [(-10, 10, 0), (10, 10, 0), (-10, -10, 0), (10, -10, 0)]


@pytest.fixture
def open_contents(tmp_path, open_scene):
    def open_tileset(*parts, refine="ADD", **options):
        children = [part if isinstance(part, dict) else build_tile(BOUNDS, part) for part in parts]
        path = write_tileset(tmp_path, build_tile(BOUNDS, None, 99, children), refine=refine)
        return open_scene(path, **{"camera": create_top_camera(height=60)} | options)

    return open_tileset


def render_rectangle(scene, x, y, margin=0.7):
    probes = build_point_grid((x[0] + margin, x[1] - margin), (y[0] + margin, y[1] - margin), 0, 0.25)
    return sample_colors(scene, scene.render(), probes)


@pytest.mark.parametrize(("mode", "indices"), [(4, [0, 1, 2, 0, 2, 3]), (5, [0, 1, 3, 2]), (6, None)])
def test_triangle_lists_strips_and_fans_have_same_winding(open_contents, mode, indices):
    scene = open_contents(
        build_glb(*build_mesh_parts(build_corners(ALL, ALL), build_material(GREEN), mode, indices))
    )
    assert (
        match_color(render_rectangle(scene, ALL, ALL), GREEN).all() and get_statistics(scene).triangles == 2
    )
    assert match_color(read_image(scene), GREEN).sum() == pytest.approx(
        (40 * scene.view.scale / 60) ** 2, rel=0.02
    )
    scene.camera = Camera((0, 0, -60), (0, 0, 1), (0, 1, 0))
    assert not match_color(scene.render(), GREEN).any(), (
        "expected the back face of a single-sided surface to be culled"
    )


@pytest.mark.parametrize(("mode", "edge_count"), [(1, 2), (2, 4), (3, 3)])
def test_lines_loops_and_strips_draw_expected_edges(open_contents, mode, edge_count):
    scene = open_contents(build_glb(*build_mesh_parts(build_corners(ALL, ALL), build_material(RED), mode)))
    assert match_color(scene.render(), RED).sum() == pytest.approx(
        edge_count * 40 * scene.view.scale / 60, rel=0.03
    )


def test_mirrored_and_double_sided_surfaces_are_drawn(open_contents):
    document, binary = build_mesh_parts(build_corners(EAST, ALL), build_material(GREEN))
    document["nodes"][1]["scale"] = [-1, 1, 1]
    facing_down = build_mesh_parts(
        build_corners(EAST, ALL)[::-1].copy(), build_material(RED, doubleSided=True)
    )
    scene = open_contents(build_glb(document, binary), build_glb(*facing_down))
    assert match_color(render_rectangle(scene, WEST, ALL), GREEN).all()
    assert match_color(render_rectangle(scene, EAST, ALL), RED).all()


@pytest.mark.parametrize("image_format", ["PNG", "JPEG", "WEBP"])
def test_texture_has_correct_orientation(open_contents, image_format):
    scene = open_contents(build_glb(*build_textured_parts(encode_image(QUADRANT_IMAGE, image_format))))
    assert np.allclose(
        sample_colors(scene, scene.render(), QUADRANT_CENTERS), [RED, GREEN, BLUE, WHITE], atol=3
    )


def test_texture_transform_and_mirrored_repeat_apply(open_contents):
    texture_info = {"extensions": {"KHR_texture_transform": {"offset": [1, 1], "rotation": np.pi / 2}}}
    document, binary = build_textured_parts(encode_image(QUADRANT_IMAGE), **texture_info)
    document |= {"samplers": [{"wrapS": 33648}], "textures": [{"source": 0, "sampler": 0}]}
    scene = open_contents(build_glb(document, binary))
    # (u, v) becomes (1 + v, 1 - u), and the first of those is mirrored to 1 - v.
    assert np.array_equal(sample_colors(scene, scene.render(), QUADRANT_CENTERS), [WHITE, GREEN, BLUE, RED])


def test_fine_texture_is_mipmapped(open_contents):
    checker = np.indices((1024, 1024)).sum(axis=0) % 2 * 255
    assert (
        np.ptp(
            render_rectangle(open_contents(build_glb(*build_textured_parts(encode_image(checker)))), ALL, ALL)
        )
        <= 2
    )


def test_missing_texture_is_reported_and_mesh_is_drawn(open_contents):
    document, binary = build_textured_parts(b"unused")
    scene = open_contents(build_glb(document | {"images": [{"uri": "missing.png"}]}, binary))
    assert match_color(render_rectangle(scene, ALL, ALL), WHITE).all()
    assert scene.failed[0].tile.endswith("missing.png")


def test_vertex_colors_are_linear_and_unknown_material_extension_is_ignored(open_contents):
    material = {"extensions": {"KHR_materials_unlit": {}, "ACME_materials_glitter": {"amount": 3}}}
    document, binary = build_mesh_parts(
        build_corners(ALL, ALL), material, COLOR_0=np.full((4, 3), 0.21586, "f4")
    )
    scene = open_contents(build_glb(document | {"extensionsRequired": ["ACME_materials_glitter"]}, binary))
    assert match_color(render_rectangle(scene, ALL, ALL), (128, 128, 128)).all()


@pytest.mark.parametrize(
    ("base", "emission", "expected"),
    [(RED, 1, [RED] * 4), (RED, 0, [RED] * 4), ((0, 0, 0), 1, [RED, GREEN, BLUE, WHITE]), ((0, 0, 0), 0, 0)],
)
def test_emissive_texture_is_used_only_with_emission_and_black_base_color(
    open_contents, base, emission, expected
):
    document, binary = build_textured_parts(encode_image(QUADRANT_IMAGE))
    document["materials"] = [
        build_material(base, emissiveTexture={"index": 0}, emissiveFactor=[emission] * 3)
    ]
    scene = open_contents(build_glb(document, binary), background="#808080")
    assert (sample_colors(scene, scene.render(), QUADRANT_CENTERS) == expected).all()


def test_lit_surface_brightness_depends_on_sun_elevation(open_contents):
    scene = open_contents(build_rectangle(ALL, ALL, material={"doubleSided": False}), sun="0,90")
    overhead = scene.render()[120, 160, 0]
    scene.settings.sun = "0,10"
    assert overhead == 255 and 150 < scene.render()[120, 160, 0] < 200


def test_masked_texture_has_holes_in_image_and_shadow(open_contents):
    masked_image = encode_image(np.kron([[(*RED, 255), (*RED, 0)]], np.ones((64, 64, 1))))
    roof = build_glb(*build_textured_parts(masked_image, (0, 20), (-5, 5), 15, UNLIT | {"alphaMode": "MASK"}))
    scene = open_contents(roof, build_rectangle((-40, 40), (-40, 40)), shadows="on", sun="90,30")
    solid, hole, shaded, lit = sample_colors(
        scene, scene.render(), [(5, 0, 15), (15, 0, 15), (-21, 0, 0), (-11, 0, 0)]
    )
    assert (tuple(solid), tuple(hole), tuple(lit)) == (RED, WHITE, WHITE) and shaded[0] < 130


def build_blended_rectangle(z, color, x=ALL, y=ALL):
    return build_rectangle(x, y, z, material=build_material(color, 0.5, alphaMode="BLEND"))


def build_blended_stack(heights, colors):
    """Return one primitive with a rectangle at each of `heights`, in that order, in RGBA `colors`."""
    positions = np.concatenate([build_corners(ALL, ALL, z) for z in heights])
    indices = np.add.outer(4 * np.arange(len(heights)), [0, 1, 2, 0, 2, 3]).ravel()
    colors = np.repeat(np.divide(colors, (255, 255, 255, 1)), 4, axis=0).astype("f4")
    return build_glb(
        *build_mesh_parts(positions, build_material(WHITE, alphaMode="BLEND"), 4, indices, COLOR_0=colors)
    )


def render_center_color(scene):
    return pytest.approx(scene.render()[120, 160, :3].tolist(), abs=1)


def test_small_blended_surface_is_in_front_of_large_one_with_nearer_center(open_contents):
    scene = open_contents(
        build_blended_rectangle(0, BLUE),
        build_blended_rectangle(2, RED, (-3, 3), (10, 16)),
        camera=Camera((0, -37, 37), (0, 50, -35), (0, 0, 1)),
    )
    assert render_center_color(scene) == [128, 0, 64]


@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4], [4, 3, 2, 1, 0], [2, 4, 0, 3, 1]])
def test_blending_is_independent_of_triangle_order(open_contents, order):
    colors = np.array([(*color, 0.5) for color in (RED, GREEN, BLUE, RED, GREEN)])
    assert render_center_color(open_contents(build_blended_stack(-np.array(order), colors[order]))) == [
        143,
        72,
        32,
    ]


def test_all_surfaces_are_blended_regardless_of_count_and_distance(open_contents):
    scene = open_contents(build_blended_stack([0, 0, *range(-8, 0)], [(*WHITE, 0.1)] * 10))
    assert render_center_color(scene) == [255 * (1 - 0.9**10)] * 3


def test_transparent_surfaces_use_no_peeling_layer(open_contents):
    scene = open_contents(build_blended_stack(range(8), [(*BLUE, 0.5), (*RED, 0.5), *[(*WHITE, 0)] * 6]))
    assert render_center_color(scene) == [128, 0, 64]


@pytest.mark.usefixtures("each_rasterizer")
@pytest.mark.parametrize(
    ("x", "expected"), [(ALL, [128, 32, 64]), ((10, 20), [128, 64, 0]), ((900, 910), [128, 64, 0])]
)
def test_splats_are_ordered_with_blended_surface(open_contents, x, expected):
    above, below = (
        build_splat_glb(create_uniform_gaussians([[0, 0, z]], color, (90, 90, 0.1), opacity=0.5))
        for z, color in ((8, RED), (-8, GREEN))
    )
    assert render_center_color(open_contents(above, below, build_blended_rectangle(0, BLUE, x))) == expected


@pytest.mark.usefixtures("each_rasterizer")
def test_blended_surfaces_are_sorted_and_occluded_by_opaque_ones(open_contents):
    splat = build_splat_glb(create_uniform_gaussians([[0, 0, 1]], BLUE, (90, 90, 0.1), opacity=0.5))
    scene = open_contents(
        build_blended_rectangle(2, GREEN),
        build_blended_rectangle(-3, WHITE),
        build_blended_rectangle(4, RED),
        splat,
        build_grid_tile(ALL, ALL, 0, 0.2, (0, 0, 0)),
    )
    assert render_center_color(scene) == [128, 64, 32]


@pytest.mark.usefixtures("each_rasterizer")
def test_meshes_and_points_occlude_and_shadow_each_other(open_contents):
    roofs = build_rectangle((5, 15), (2, 12), 10, RED), build_grid_tile((5, 15), (-12, -2), 10, 0.2, GREEN)
    floors = build_grid_tile(ALL, (0, 20), 0, 0.2), build_rectangle(ALL, (-20, 0))
    scene = open_contents(*roofs, *floors, shadows="on", sun="90,30")
    image = scene.render()
    assert np.array_equal(sample_colors(scene, image, [(10, 7, 10), (10, -7, 10)]), [RED, GREEN])
    for y in ((3, 11), (-11, -3)):
        assert render_rectangle(scene, (-12, -2.6), y)[:, 0].max() < 130
        assert match_color(render_rectangle(scene, (-20, -13.5), y), WHITE).all()


@pytest.mark.parametrize("elevation", [3, 20, 90])
def test_ground_mesh_has_no_shadow_acne_or_gap_near_camera(open_contents, elevation):
    camera = Camera((0, 0, 1.7), (0.2, 1, -0.3), (0, 0, 1))
    image = open_contents(
        build_rectangle((-40, 40), (-40, 40)), camera=camera, shadows="on", sun=(70, elevation)
    ).render()
    assert match_color(image[70:], WHITE).all()


def test_undrawn_coarse_level_does_not_shadow_fine_level(open_contents):
    parent = build_tile(
        build_box(ALL, ALL, (0, 2)), build_rectangle(ALL, ALL, 2), 3, [build_rectangle_tile(ALL, ALL)]
    )
    scene = open_contents(parent, refine="REPLACE", sse=8, shadows="on")
    assert match_color(render_rectangle(scene, ALL, ALL), WHITE).all()


def test_mesh_parent_fills_missing_child_and_casts_shadow_only_there(open_contents):
    children = [
        build_rectangle_tile(WEST, ALL, 0, GREEN),
        build_tile(build_box(EAST, ALL, (0, 2)), "missing.glb"),
    ]
    parent = build_tile(build_box(ALL, ALL, (0, 2)), build_rectangle(ALL, ALL, 1, RED), 500, children)
    scene = open_contents(
        parent, build_rectangle((-30, 30), (-30, 30), -9), refine="REPLACE", shadows="on", sun="0,90"
    )
    assert match_color(render_rectangle(scene, WEST, ALL, 1), GREEN).all()
    assert match_color(render_rectangle(scene, EAST, ALL), RED).all()


def test_edge_projects_to_expected_pixel_from_40_cm_on_globe(tmp_path, open_scene):
    origin, axes = ellipsoid.to_ecef(0.3, 0.9, 80), ellipsoid.compute_enu_axes(0.3, 0.9)
    transform = np.vstack([np.column_stack([axes.T, origin]), [0, 0, 0, 1]]).T.ravel().tolist()
    path = write_tileset(tmp_path, build_rectangle_tile((-60, 50.0625), (-60, 60), transform=transform))
    scene = open_scene(path, camera=Camera(origin + np.array([50, 0, 0.4]) @ axes, -axes[2], axes[1]))
    assert match_color(scene.render()[120], WHITE).sum() == round(160 + 0.0625 / 0.4 * scene.view.scale)


def build_textured_tiles(colors):
    """Return four tiles, each with a texture of 1.3 MB."""
    images = [encode_image(np.full((512, 512, 3), color)) for color in colors]
    return [
        build_tile(build_box((x, x + 10), ALL, (0, 0)), build_glb(*build_textured_parts(image, (x, x + 10))))
        for x, image in zip(range(-20, 20, 10), images, strict=True)
    ]


def test_textures_count_against_budget_and_are_released(open_contents):
    scene = open_contents(*build_textured_tiles([(0, 255, blue) for blue in range(4)]), gpu_memory=4)
    assert np.allclose(render_rectangle(scene, ALL, ALL), GREEN, atol=3)
    assert 1 << 20 < get_statistics(scene).gpu_bytes <= 4 << 20


def test_shared_texture_is_released_with_its_last_tile(open_contents):
    scene = open_contents(*build_textured_tiles([GREEN] * 4))
    assert match_color(render_rectangle(scene, ALL, ALL), GREEN).all()
    assert get_statistics(scene).gpu_bytes == pytest.approx(512 * 512 * 4 * 4 / 3, abs=2000)
    *others, last = scene.viewport.plan.selection.tiles.tolist()
    for other in others:
        scene.engine.streamer.page_table.evict_tile(other)
    scene.viewport.draw_frame()
    assert match_color(read_image(scene), GREEN).any()
    scene.engine.streamer.page_table.evict_tile(last)
    assert get_statistics(scene).gpu_bytes == 0


def test_shared_texture_counts_once_against_budget(open_contents):
    scene = open_contents(*build_textured_tiles([GREEN] * 4), gpu_memory=2)
    while not scene.viewport.update_plan():
        scene.engine.streamer.wait_for_results()
    assert not scene.viewport.plan.is_memory_limited and get_statistics(scene).tiles == 4
    assert get_statistics(scene).cache_bytes == pytest.approx(get_statistics(scene).gpu_bytes, rel=0.03)


def test_image_is_decoded_once_while_referenced_and_then_freed():
    data = encode_image(np.full((3, 5, 3), 77))
    assert decode_image(data) is decode_image(bytes(bytearray(data)))
    reference = weakref.ref(decode_image(data))
    assert reference() is None


def test_tiles_that_share_image_keep_their_own_wrap_modes(open_contents):
    def build_half(x, wrap):
        shifted = {"KHR_texture_transform": {"offset": [1, 0]}}
        document, binary = build_textured_parts(encode_image(QUADRANT_IMAGE), x, extensions=shifted)
        return build_glb(
            document | {"samplers": [{"wrapS": wrap}], "textures": [{"source": 0, "sampler": 0}]}, binary
        )

    scene = open_contents(build_half(WEST, 10497), build_half(EAST, 33648))
    assert np.array_equal(sample_colors(scene, scene.render(), [(-15, 10, 0), (5, 10, 0)]), [RED, GREEN])
