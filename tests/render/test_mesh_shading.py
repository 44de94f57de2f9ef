"""Tests the shading of meshes: faces, edges, texture filtering, and glTF's factors and maps."""

from itertools import combinations

import numpy as np
import pytest

from tests.builders import (
    build_box,
    build_glb,
    build_point_grid,
    build_tile,
    create_top_camera,
    sample_colors,
    write_tileset,
)
from tests.mesh_builders import (
    build_block,
    build_corners,
    build_height_field,
    build_mesh_parts,
    build_rectangle,
    build_textured_parts,
    encode_image,
)
from tests.scene_helpers import get_statistics
from viewer import Camera
from viewer.render.relief import ReliefPass

SIDE = (-20, 20)
UVS = np.array([[0, 1], [1, 1], [1, 0], [0, 0]], "f4")
HALF_CENTERS = [(-10, 0, 0), (10, 0, 0)]
GRAY = {"baseColorFactor": [0.3, 0.3, 0.3, 1], "metallicFactor": 0}


@pytest.fixture
def open_meshes(tmp_path_factory, open_scene):
    def open_tileset(*contents, **options):
        bounds = build_box(SIDE, SIDE, SIDE)
        root = build_tile(bounds, None, 99, [build_tile(bounds, content) for content in contents])
        path = write_tileset(tmp_path_factory.mktemp("meshes"), root)
        return open_scene(path, **{"camera": create_top_camera(height=60)} | options)

    return open_tileset


def build_mapped_square(west, east, pbr=GRAY, **material):
    """Return a square whose texture 0 has the two colors. The second UV set mirrors it from west to east."""
    image = encode_image(np.kron([[west, east]], np.ones((16, 16, 1))))
    material["pbrMetallicRoughness"] = pbr
    uv_sets = {"TEXCOORD_0": UVS, "TEXCOORD_1": UVS[[1, 0, 3, 2]]}
    return build_glb(*build_mesh_parts(build_corners(SIDE, SIDE), material, image=image, **uv_sets))


def render_halves(scene):
    return sample_colors(scene, scene.render(), HALF_CENTERS).astype(int)


def find_edges(scene):
    """Return a mask of the pixels that have a line, without the ambient occlusion of the same setting."""
    plain = scene.render()[..., 1].astype(float)
    scene.settings.edl = True
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(ReliefPass, "is_enabled", lambda *_: False)
        return scene.render()[..., 1] < 0.8 * plain


def test_faces_of_block_differ_in_sun_and_in_shade(open_meshes):
    camera = Camera((-30, -30, 30), (1, 1, -1), (0, 0, 1))
    scene = open_meshes(build_block(*[(-8, 8)] * 3), camera=camera)
    for azimuth in (225, 235, 45, 135):
        scene.settings.sun = azimuth, 38
        levels = sample_colors(scene, scene.render(), [(0, 0, 8), (-8, 0, 0), (0, -8, 0)])[:, 1].astype(int)
        assert min(abs(first - second) for first, second in combinations(levels, 2)) >= 12, azimuth


def test_crease_and_silhouettes_have_lines_of_one_pixel(open_meshes):
    scene = open_meshes(build_block(*[(-8, 8)] * 3), camera=Camera((-30, -30, 0), (1, 1, 0), (0, 0, 1)))
    left, crease, right = np.flatnonzero(find_edges(scene)[120])
    assert crease in (159, 160) and left + right == 319


def test_step_between_parallel_faces_has_line(open_meshes):
    lit = {"doubleSided": False}
    scene = open_meshes(
        build_rectangle(SIDE, SIDE, 0, material=lit), build_rectangle((0, 20), SIDE, 2, material=lit)
    )
    assert (np.flatnonzero(find_edges(scene)[120, 100:220]) + 100).tolist() == [160]


@pytest.mark.parametrize("amplitude", [0, 1.5])
def test_triangles_of_smooth_surface_have_no_lines(open_meshes, amplitude):
    wave = np.sin(np.linspace(0, 6, 21))
    positions, indices, _ = build_height_field(amplitude * np.outer(wave, wave))
    camera = Camera((3, -40, 18), (0, 40, -18), (0, 0, 1))
    scene = open_meshes(build_glb(*build_mesh_parts(positions, {}, 4, indices)), camera=camera)
    probes = build_point_grid((-12, 14), (-12, 14), 0, 0.1)
    assert not sample_colors(scene, find_edges(scene)[..., None], probes).any()


@pytest.mark.parametrize("is_software", [True, False])
def test_accumulated_image_keeps_texture_detail_at_grazing_angle(open_meshes, limit_device, is_software):
    limit_device(is_software=is_software)
    # At the image's center a stripe is 3 pixels wide, and a pixel's footprint is 8 times as long as wide.
    stripes = encode_image(np.tile(np.arange(512) // 8 % 2 * 255, (512, 1)))
    camera = Camera((0, -53, 6.6), (0, 53, -6.6), (0, 0, 1))
    scene = open_meshes(build_glb(*build_textured_parts(stripes)), camera=camera, antialias=True)
    assert np.ptp(scene.render()[120, 130:190, 0]) > 200


@pytest.mark.parametrize("alpha_mode", ["OPAQUE", "BLEND"])
@pytest.mark.parametrize(
    ("tilts", "sun", "texture_info", "brighter_half"),
    [
        (((38, 128, 218), (218, 128, 218)), 90, {}, 1),
        (((128, 38, 218), (128, 218, 218)), 0, {}, 1),
        (((128, 38, 218), (128, 218, 218)), 0, {"texCoord": 1}, 0),
        (((38, 128, 218), (218, 128, 218)), 90, {"texCoord": 1}, 1),
        (
            ((38, 128, 218), (218, 128, 218)),
            90,
            {"extensions": {"KHR_texture_transform": {"offset": [0.5, 0]}}},
            0,
        ),
    ],
)
def test_normal_map_tilts_surface(open_meshes, tilts, sun, texture_info, brighter_half, alpha_mode):
    pbr = {"baseColorFactor": [1, 1, 1, 0.99]}
    square = build_mapped_square(
        *tilts, pbr, normalTexture={"index": 0, **texture_info}, alphaMode=alpha_mode
    )
    levels = render_halves(open_meshes(square, sun=(sun, 45)))[:, 1]
    assert levels[brighter_half] > 240 and levels[1 - brighter_half] < 190


def test_occlusion_map_darkens_by_its_strength(open_meshes):
    (occluded, unoccluded), (half_occluded, _) = (
        render_halves(open_meshes(build_mapped_square((0, 9, 9), (255, 9, 9), occlusionTexture=info)))[:, 1]
        for info in ({"index": 0}, {"index": 0, "strength": 0.5})
    )
    assert occluded < 0.8 * unoccluded and half_occluded == pytest.approx((occluded + unoccluded) / 2, abs=3)


def test_only_smooth_surface_has_highlight(open_meshes):
    pbr = GRAY | {"metallicRoughnessTexture": {"index": 0}}
    camera = Camera((0, 0, 60), (0, 0, -1), (0, 1, 0), ortho_height=50)
    scene = open_meshes(build_mapped_square((0, 50, 0), (0, 255, 0), pbr), sun="0,90", camera=camera)
    assert scene.render()[120, [110, 210], 1].tolist() == [255, 149]
    scene.settings.sun = "0,45"
    assert np.ptp(scene.render()[120, [110, 210], 1]) < 10


def test_metal_reflects_sky_in_place_of_diffuse_light(open_meshes):
    pbr = {"metallicRoughnessTexture": {"index": 0}}
    metal, dielectric = render_halves(
        open_meshes(build_mapped_square((0, 20, 255), (0, 20, 0), pbr), sun="0,60")
    )
    assert metal[2] > metal[0] + 30 and dielectric[0] > metal[0] + 30


def test_emissive_map_is_independent_of_sun(open_meshes):
    square = build_mapped_square(
        (255, 0, 0), (0, 0, 0), emissiveTexture={"index": 0}, emissiveFactor=[1, 1, 1]
    )
    emitting, dark = render_halves(open_meshes(square, sun="0,1"))
    assert emitting[0] == 255 and dark[0] < 110


def test_emissive_factor_applies_without_maps(open_meshes):
    square = build_rectangle(SIDE, SIDE, material={"pbrMetallicRoughness": GRAY, "emissiveFactor": [0, 1, 0]})
    assert render_halves(open_meshes(square, sun="0,1"))[:, 1].tolist() == [255, 255]


@pytest.mark.parametrize("broken", [{"index": 7}, {"index": "x"}, {"index": 0, "texCoord": 5}, 3])
def test_broken_map_is_reported_and_other_maps_apply(open_meshes, broken):
    square = build_mapped_square((0, 0, 0), (255, 0, 0), occlusionTexture={"index": 0}, normalTexture=broken)
    scene = open_meshes(square)
    occluded, unoccluded = render_halves(scene)[:, 1]
    assert 0 < occluded < 0.8 * unoccluded and "the normal map is skipped" in str(scene.failed[0])


def test_maps_count_against_budget(open_meshes):
    image = encode_image(np.full((512, 512, 3), (128, 128, 255)))
    material = {"normalTexture": {"index": 0}}
    scene = open_meshes(
        build_glb(*build_mesh_parts(build_corners(SIDE, SIDE), material, image=image, TEXCOORD_0=UVS))
    )
    scene.render()
    assert get_statistics(scene).gpu_bytes == pytest.approx(512 * 512 * 4 * 4 / 3, abs=2000)
    assert get_statistics(scene).cache_bytes == pytest.approx(get_statistics(scene).gpu_bytes, rel=0.03)
