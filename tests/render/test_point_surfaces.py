"""Tests that large points blend into surfaces, and that pinholes between points are closed."""

from dataclasses import replace

import numpy as np
import pytest

from tests.builders import (
    GREEN,
    RED,
    build_box,
    build_grid_tile,
    build_pnts,
    build_point_cloud,
    build_point_grid,
    build_tile,
    create_top_camera,
    match_color,
    sample_colors,
    write_tileset,
)
from tests.scene_helpers import read_image
from viewer import Camera

AREA = ((-20, 20), (-20, 20))
BLACK = (0, 0, 0)
EYE_LEVEL = Camera((0, -15, 1.7), (0, 1, -0.2), (0, 0, 1), 50)


@pytest.fixture
def open_points(tmp_path, open_scene):
    def open_content(content, **options):
        path = write_tileset(tmp_path, build_tile(build_box(*AREA, (-9, 9)), content))
        return open_scene(path, **{"size": (160, 120), "edl": True} | options)

    return open_content


def build_random_ground(count, z=0, seed=0):
    return np.column_stack([np.random.default_rng(seed).uniform(-20, 20, (count, 2)), np.full(count, z)])


def build_two_color_ground():
    positions = build_point_grid(*AREA, 0, 1)
    return build_point_cloud(positions, np.where(positions[:, :1] < 0, RED, GREEN))


def count_mixed_pixels(image):
    """Count the pixels that have both red and green. Relief shading scales a color, but keeps its hue."""
    return np.count_nonzero(image[..., :2].min(axis=-1) > 20)


@pytest.mark.parametrize("is_orthographic", [False, True])
@pytest.mark.parametrize("max_point_size", [255, 8])
def test_colors_blend_smoothly_across_one_spacing(open_points, limit_device, is_orthographic, max_point_size):
    limit_device(max_point_size=max_point_size)
    scene = open_points(build_two_color_ground(), camera=create_top_camera(height=20))
    scene.set_orthographic(is_orthographic)
    greens = scene.render()[60, :, 1].astype(int)
    # A spacing is 6.4 pixels, and the colors meet between columns 79 and 80.
    assert greens[:72].max() == 0 and greens[88:].min() > 245
    assert greens[79:81].mean() == pytest.approx(128, abs=8)
    assert 0 <= np.diff(greens[72:88]).min() <= np.diff(greens).max() < 50


def test_colors_blend_only_with_automatic_size_and_effects(open_points):
    scene = open_points(build_two_color_ground(), camera=create_top_camera(height=10))
    counts = []
    for point_size, edl in ((1, True), (1, False), ("30px", True), (0.9, True)):
        scene.settings.point_size, scene.settings.edl = point_size, edl
        counts.append(count_mixed_pixels(scene.render()))
    assert counts[0] > 1000 and counts[1:] == [0, 0, 0]


def test_coarse_frames_draw_discs_that_cover_the_same_ground(open_points):
    scene = open_points(build_two_color_ground(), camera=create_top_camera(height=10))
    image = scene.render()
    scene.viewport.plan = replace(scene.viewport.plan, is_coarse=True)
    scene.viewport.draw_frame()
    coarse_image = read_image(scene)
    assert coarse_image[..., :3].any(axis=2).mean() == pytest.approx(
        image[..., :3].any(axis=2).mean(), abs=0.02
    )
    assert count_mixed_pixels(coarse_image) < count_mixed_pixels(image) / 2


def test_class_colors_do_not_blend(open_points):
    positions = build_point_grid(*AREA, 0, 1).astype("f4")
    classes = np.where(positions[:, 0] < 0, 2, 6).astype("u1")
    content = build_pnts(
        {"POINTS_LENGTH": len(positions), "POSITION": positions},
        {"Classification": (classes, {"componentType": "UNSIGNED_BYTE", "type": "SCALAR"})},
    )
    scene = open_points(content, camera=create_top_camera(height=10), color_by="classification", legend=False)
    image = scene.render()
    scene.settings.edl = False
    assert np.abs(image.astype(int) - scene.render()).max() <= 4


@pytest.mark.parametrize("has_branches", [False, True])
def test_depth_follows_ground_from_eye_level(open_points, has_branches):
    positions = build_random_ground(6400)
    # These are in the ground's patches, which then have no normal, and are above the pixels that are read.
    positions[::12, 2] = 2.5 * has_branches
    scene = open_points(build_point_cloud(positions), camera=EYE_LEVEL)
    scene.render()
    pixels = [(x + 0.5, y + 0.5) for x in range(5, 160, 10) for y in range(60, 120, 6)]
    heights = np.array([scene.viewport.read_position(*pixel)[2] for pixel in pixels])
    assert np.quantile(np.abs(heights), 0.9) < 0.02


def test_roof_edge_stays_sharp_and_does_not_blend_with_ground(open_points):
    ground, roof = build_point_grid(*AREA, 0, 0.5), build_point_grid((-20, 0), AREA[1], 2, 0.5)
    colors = np.repeat([GREEN, RED], [len(ground), len(roof)], axis=0)
    scene = open_points(
        build_point_cloud(np.vstack([ground, roof]), colors), camera=create_top_camera(height=8)
    )
    image = scene.render()
    assert count_mixed_pixels(image) == 0
    assert image[:, :80, 0].all() and image[:, 87:, 1].all()


def test_sloped_surface_has_no_shadow_acne(open_points):
    positions = build_random_ground(6400)
    positions[:, 2] = 0.2 * positions[:, 0]
    scene = open_points(build_point_cloud(positions), camera=EYE_LEVEL, shadows="receive", sun=(100, 35))
    unshadowed_image = scene.render().astype(int)
    scene.settings.shadows = "on"
    assert np.abs(scene.render() - unshadowed_image)[70:].max() <= 2


@pytest.mark.usefixtures("each_rasterizer")
@pytest.mark.parametrize("covers_floor", [False, True])
def test_random_ground_has_no_pinholes(open_points, covers_floor):
    ground, floor = build_random_ground(10_000), build_random_ground(10_000 * covers_floor, z=-6, seed=1)
    colors = np.repeat([GREEN, RED], [len(ground), len(floor)], axis=0)
    scene = open_points(build_point_cloud(np.vstack([ground, floor]), colors))
    for height in (8, 16, 28, 40, 55):
        scene.camera, extent = create_top_camera(height=height), min(0.45 * height, 18)
        positions = build_point_grid((-extent, extent), (-extent, extent), 0, extent / 60)
        assert (sample_colors(scene, scene.render(), positions)[:, 1] == 0).mean() < 0.002, height


@pytest.mark.parametrize("height", [10, 28])
@pytest.mark.parametrize("angle", [0, 20])
def test_closing_pinholes_keeps_silhouettes_and_slits(open_points, height, angle):
    positions = build_point_grid((-4, 4), (-20, 20), 0, 0.25)
    # Each slit lacks four rows of points.
    positions = positions[positions[:, 1] % 2 < 1]
    cosine, sine = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    positions = positions @ [[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]]
    scene = open_points(build_point_cloud(positions), camera=create_top_camera(height=height))
    background_count = match_color(scene.render(), BLACK).sum()
    scene.settings.edl = False
    assert background_count == pytest.approx(match_color(scene.render(), BLACK).sum(), rel=0.03)


def test_foliage_has_soft_edge(open_points):
    positions = np.random.default_rng(0).uniform(-3, 3, (1500, 3))
    scene = open_points(
        build_point_cloud(positions), camera=create_top_camera(3, 0, 8), edl=False, antialias=True
    )
    image = scene.render()
    assert (image == scene.render()).all()
    # Anti-aliasing alone gives each row about one partly covered pixel.
    assert ((image[30:90, :, 0] > 0) & (image[30:90, :, 0] < 255)).sum(axis=1).mean() > 3


def test_fallback_tile_does_not_blend_into_its_child(tmp_path, open_scene):
    children = [
        build_grid_tile((-20, 0), AREA[1], 0, 0.5, GREEN),
        build_tile(build_box((0, 20), AREA[1], (0, 0)), "missing.pnts"),
    ]
    root = build_grid_tile(*AREA, 0, 2, RED, error=50, children=children)
    path = write_tileset(tmp_path, root, refine="REPLACE")
    image = open_scene(path, camera=create_top_camera(height=12), size=(160, 120), edl=True).render()
    assert not image[:, :78, 0].any() and image[:, 86:, 0].all()


def test_hidden_points_do_not_blend(open_points):
    scene = open_points(build_two_color_ground(), camera=create_top_camera(height=10), clip="10,0,0,20,0,0")
    image = scene.render()
    assert not image[..., 0].any() and image[:, 80:, 1].all()


def test_surfaces_do_not_depend_on_memory_budget(tmp_path, open_scene):
    generator, children = np.random.default_rng(0), []
    for seed in range(4):
        positions = build_random_ground(40_000, seed=seed) + generator.normal(0, 0.03, (40_000, 3))
        content = build_point_cloud(positions, generator.integers(0, 256, positions.shape))
        children.append(build_tile(build_box(*AREA, (-1, 1)), content))
    path = write_tileset(tmp_path, build_tile(build_box(*AREA, (-1, 1)), None, 9, children))
    # This view has surfels of both draw methods.
    options = {
        "camera": Camera((0, 0, 3), (0, 1, -1.2), (0, 0, 1), 50),
        "size": (160, 120),
        "edl": True,
        "sse": 1,
    }
    limited, unlimited = (open_scene(path, gpu_memory=megabytes, **options) for megabytes in (2, 64))
    assert (limited.render() == unlimited.render()).all()


def test_surfaces_survive_resizing_through_frame_without_surfels(open_points):
    scene = open_points(build_two_color_ground(), camera=create_top_camera(height=20))
    scene.render()
    scene.settings.size, scene.camera = (80, 60), create_top_camera(height=400)
    scene.render()
    scene.settings.size, scene.camera = (160, 120), create_top_camera(height=30)
    assert count_mixed_pixels(scene.render()) > 200
