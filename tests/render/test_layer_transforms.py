"""Compares a layer that is placed at draw time with the same content under a tileset transform."""

import numpy as np
import pytest

from tests.builders import (
    RED,
    build_box,
    build_glb,
    build_grid_tile,
    build_point_cloud,
    build_point_grid,
    build_tile,
    create_top_camera,
    match_color,
    project_to_pixels,
    write_tileset,
)
from tests.mesh_builders import build_corners, build_material, build_mesh_parts, build_rectangle
from tests.scene_helpers import read_image
from tests.splat_builders import (
    build_splat_glb,
    compute_psnr,
    create_random_gaussians,
    create_uniform_gaussians,
)
from viewer import Camera, Placement
from viewer.geo import ellipsoid
from viewer.geo.placement import LocalOrigin
from viewer.transport.source import Source

pytestmark = pytest.mark.usefixtures("each_rasterizer")
ORIGIN = LocalOrigin((0, 0, 0), on_globe=False)
PLACEMENT = Placement(move=(3, -2, 9), turn=(70, 20, -15), scale=1.6, pivot=ORIGIN)
CAMERA = Camera((10, -35, 40), (-10, 35, -35), (0, 0, 1))
SQUARE, BOUNDS = ((-5, 5), (-5, 5)), build_box((-7, 7), (-7, 7), (-7, 7))


def build_content(content_type):
    if content_type == "splats":
        return build_splat_glb(create_random_gaussians(900))
    if content_type == "splat surface":
        positions = build_point_grid(*SQUARE, 0, 0.1)
        return build_splat_glb(create_uniform_gaussians(positions, RED, (0.15, 0.15, 0.01)))
    if content_type == "blended":
        return build_rectangle(*SQUARE, material=build_material(RED, 0.6, alphaMode="BLEND"))
    if content_type == "mesh":
        normals = np.array([[0.6, 0, 0.8], [0, 0.6, 0.8], [-0.6, 0, 0.8], [0, -0.6, 0.8]], "f4")
        return build_glb(*build_mesh_parts(build_corners(*SQUARE), {"doubleSided": True}, NORMAL=normals))
    positions = build_point_grid(*SQUARE, 0, 0.1 if content_type == "small points" else 0.6)
    normals = np.column_stack([positions[:, :2] / 30, np.ones(len(positions))])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    return build_point_cloud(positions, (250, 200, 90), NORMAL=normals.astype("f4"))


@pytest.fixture
def open_scene_pair(tmp_path, open_scene):
    """Return a function that opens a scene with a placed layer, and one with the placement in its tileset."""

    def open_pair(content_type, placement=PLACEMENT, has_ground=True, **options):
        content, matrix = build_content(content_type), placement.compute_transform(ORIGIN)
        ground = write_tileset(tmp_path / "ground", build_grid_tile((-30, 30), (-30, 30), 0, 0.3))
        original = write_tileset(tmp_path / "original", build_tile(BOUNDS, content))
        transformed = write_tileset(
            tmp_path / "transformed", build_tile(BOUNDS, content, transform=matrix.T.ravel().tolist())
        )
        options = {"camera": CAMERA, "shadows": "on", "sun": (120, 50), "legend": False} | options
        placed_scene, expected_scene = (
            open_scene(*[ground] * has_ground, path, **options) for path in (original, transformed)
        )
        placed_scene.layers[-1].placement = placement
        return placed_scene, expected_scene

    return open_pair


def assert_similar_images(actual, expected):
    assert expected[..., :3].std() > 10
    assert (np.abs(actual.astype(int) - expected).max(axis=2) > 4).mean() < 0.002


@pytest.mark.parametrize("content_type", ["small points", "large points", "mesh", "blended"])
def test_placed_layer_matches_transformed_tileset_with_shadows(open_scene_pair, content_type):
    placed_scene, expected_scene = open_scene_pair(content_type)
    assert_similar_images(placed_scene.render(), expected_scene.render())


def test_placed_splats_match_transformed_tileset(open_scene_pair):
    placed_scene, expected_scene = open_scene_pair("splats", has_ground=False)
    assert compute_psnr(placed_scene.render(), expected_scene.render()) > 55


def test_placed_splats_cast_same_shadow_as_transformed_tileset(open_scene_pair):
    """The stochastic shadows have different noise, so the test compares the means of 16x16 blocks."""
    placed_means, expected_means = (
        scene.render().reshape(15, 16, 20, 16, 4).mean(axis=(1, 3))
        for scene in open_scene_pair("splat surface")
    )
    assert placed_means == pytest.approx(expected_means, abs=8)


@pytest.mark.parametrize("content_type", ["small points", "mesh"])
def test_clip_height_colors_and_outlines_use_world_space(open_scene_pair, content_type):
    options = {"clip": "6,0,0,8,0,0", "color_by": "height", "color_range": "0,15"}
    placed_scene, expected_scene = open_scene_pair(
        content_type, wireframe=True, bounding_volumes=True, **options
    )
    assert_similar_images(placed_scene.render(), expected_scene.render())


@pytest.mark.parametrize("content_type", ["small points", "mesh", "splat surface"])
def test_placed_layer_blocks_line_of_sight_like_transformed_tileset(open_scene_pair, content_type):
    placed_result, expected_result = (
        scene.line_of_sight((3, -2, 30), (3.5, -2, 1)) for scene in open_scene_pair(content_type)
    )
    assert not placed_result.visible and not expected_result.visible
    assert placed_result.blocked_at == pytest.approx(expected_result.blocked_at, abs=0.2)


def test_point_placed_on_globe_projects_to_expected_pixel_from_40_cm(tmp_path, open_scene):
    anchor = LocalOrigin(tuple(ellipsoid.to_ecef(-2.148, 0.769, 130)), on_globe=True)
    placement = Placement(turn=(33, 0, 0), scale=2, pivot=ORIGIN, anchor=anchor)
    positions = np.array([[60.125, -31.5, 2.25], [-70, 40, 0]])
    position = (placement.compute_transform(ORIGIN) @ [*positions[0], 1])[:3]
    east, north, up = anchor.enu_to_world[:3, :3].T
    root = build_tile(build_box((-80, 80), (-50, 50), (0, 3)), build_point_cloud(positions, RED))
    scene = open_scene(write_tileset(tmp_path, root), size=(1280, 720), point_size="1px")
    scene.layers[0].placement = placement
    scene.camera = Camera(position + 0.4 * up + 0.013 * east, -up, north)
    [[row, column]] = np.argwhere(match_color(scene.render(), RED))
    expected = project_to_pixels(scene.camera, (1280, 720), position)
    assert np.allclose([[column + 0.5], [row + 0.5]], expected, atol=0.7)


@pytest.mark.parametrize("content_type", ["small points", "mesh", "splats"])
def test_moving_layer_reads_no_file_and_shows_in_next_frame(tmp_path, open_scene, monkeypatch, content_type):
    ground = write_tileset(tmp_path / "ground", build_grid_tile((-30, 30), (-30, 30), -8, 0.3))
    path = write_tileset(tmp_path / "layer", build_tile(BOUNDS, build_content(content_type)))
    options = {"camera": create_top_camera(height=50), "shadows": "on", "sun": (120, 50)}
    scene, expected_scene = open_scene(ground, path, **options), open_scene(ground, path, **options)
    expected_scene.layers[1].placement = PLACEMENT
    original, expected = scene.render(), expected_scene.render()
    read_calls = []
    monkeypatch.setattr(Source, "read", lambda *arguments, **_: read_calls.append(arguments))
    scene.layers[1].placement = PLACEMENT
    scene.viewport.update_plan()
    scene.viewport.draw_frame()
    assert np.array_equal(read_image(scene), expected) and not np.array_equal(expected, original)
    scene.layers[1].placement = None
    assert np.array_equal(scene.render(), original)
    assert not read_calls


def test_placed_points_form_same_surface(open_scene_pair):
    placed_scene, expected_scene = open_scene_pair("large points", has_ground=False, shadows="off", edl=True)
    differences = np.abs(placed_scene.render().astype(int) - expected_scene.render()).max(axis=2)
    assert (differences > 3).mean() < 0.001
