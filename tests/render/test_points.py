"""Tests the position, size and depth order of points, with both point rasterizers."""

from dataclasses import replace

import numpy as np
import pytest

from tests.builders import (
    BLUE,
    GREEN,
    RED,
    WHITE,
    build_box,
    build_grid_tile,
    build_pnts,
    build_point_cloud,
    build_point_grid,
    build_tile,
    create_top_camera,
    match_color,
    project_to_pixels,
    sample_colors,
    write_tileset,
)
from tests.scene_helpers import load_view, read_image
from viewer import Camera
from viewer.content.pages import PAGE_DTYPE
from viewer.geo import ellipsoid

pytestmark = pytest.mark.usefixtures("each_rasterizer")
AREA = ((-20, 20), (-20, 20))


def test_point_projects_to_expected_pixel_from_40_cm_on_globe(tmp_path, open_scene):
    origin, axes = ellipsoid.to_ecef(-2.148, 0.769, 130), ellipsoid.compute_enu_axes(-2.148, 0.769)
    transform = np.eye(4)
    transform[:3] = np.column_stack([axes.T, origin])
    local = np.array([[60.125, -31.5, 2.25], [60.1875, -31.4375, 2.3125], [-70, 40, 0]])
    root = build_tile(
        build_box((-80, 80), (-50, 50), (0, 3)),
        build_point_cloud(local, [RED, GREEN, BLUE]),
        transform=transform.T.ravel().tolist(),
    )
    world = origin + local @ axes
    direction = np.array([0.3, 0.8, -0.52]) @ axes
    camera = Camera(world[0] - 0.4 * direction + 0.013 * axes[0], direction, axes[2], 50)
    image = open_scene(
        write_tileset(tmp_path, root), camera=camera, size=(1280, 720), point_size="1px"
    ).render()
    for position, color in zip(world, (RED, GREEN), strict=False):
        [[row, column]] = np.argwhere(match_color(image, color))
        assert np.allclose(
            [[column + 0.5], [row + 0.5]], project_to_pixels(camera, (1280, 720), position), atol=0.7
        )


@pytest.mark.parametrize(("diameter", "area"), [(1, 1), (2, 4), (3, 9), (10, 78.5), (40, 1257)])
def test_fixed_size_is_diameter_in_pixels(tmp_path, open_scene, diameter, area):
    path = write_tileset(
        tmp_path, build_tile(build_box(*AREA, (0, 0)), build_point_cloud([[1.23, 4.56, 0]], (12, 200, 77)))
    )
    image = open_scene(path, camera=create_top_camera(), point_size=f"{diameter}px").render()
    assert match_color(image, (12, 200, 77)).sum() == pytest.approx(area, rel=0.05)


@pytest.mark.parametrize("height", [6, 30, 90, 400])
def test_automatic_size_closes_surface_without_extending_it(tmp_path, open_scene, height):
    scene = open_scene(
        write_tileset(tmp_path, build_grid_tile(*AREA, 0, 0.5)), camera=create_top_camera(20, 0, height)
    )
    image, extent = scene.render(), min(height * 0.4, 19)
    assert match_color(
        sample_colors(scene, image, build_point_grid((20 - extent, 19.5), (-extent, extent), 0, 0.1)), WHITE
    ).all()
    edge = project_to_pixels(scene.camera, scene.settings.size, [20.4, 0, 0])[0][0]
    assert not match_color(image[:, int(edge) + 1 :], WHITE).any()


def test_size_scales_with_multiplier_depth_and_tile_transform(tmp_path, open_scene):
    colors = np.full((1600, 3), WHITE)
    colors[820] = RED
    doubled = np.diag([2.0, 2, 2, 1]).ravel().tolist()
    path = write_tileset(tmp_path, build_grid_tile(*AREA, 0, 1, colors, transform=doubled))
    unscaled = write_tileset(tmp_path / "unscaled", build_grid_tile(*AREA, 0, 1, colors))

    def count_red_pixels(source, height, multiplier):
        return match_color(
            open_scene(source, camera=create_top_camera(height=height), point_size=multiplier).render(), RED
        ).sum()

    expected = count_red_pixels(path, 10, 0.25)
    assert expected > 200
    assert [count_red_pixels(path, 20, 0.5), count_red_pixels(unscaled, 10, 0.5)] == pytest.approx(
        [expected] * 2, rel=0.05
    )


def test_additive_parent_shrinks_only_where_its_children_are_drawn(tmp_path, open_scene):
    children = [
        build_grid_tile((-20, 0), AREA[1], 0, 0.25, GREEN),
        build_tile(build_box((0, 20), AREA[1], (0, 0)), "missing.pnts"),
    ]
    root = build_tile(
        build_box(*AREA, (0, 0.2)), build_point_cloud(build_point_grid(*AREA, 0.2, 2), RED), 50, children
    )
    scene = open_scene(write_tileset(tmp_path, root), camera=create_top_camera(height=50))
    image = scene.render()
    assert match_color(sample_colors(scene, image, build_point_grid((1, 19), (-19, 19), 0, 0.2)), RED).all()
    assert (
        match_color(sample_colors(scene, image, build_point_grid((-19, -1), (-19, 19), 0, 0.2)), RED).mean()
        < 0.1
    )


def test_tile_with_few_surface_points_does_not_enlarge_them(tmp_path, open_scene):
    children = [build_grid_tile(*AREA, 0, 0.2, GREEN), build_grid_tile(*AREA, 0.05, 5, RED)]
    root = build_tile(
        build_box(*AREA, (0, 1)), build_point_cloud(build_point_grid(*AREA, 0, 1)), 50, children
    )
    image = open_scene(
        write_tileset(tmp_path, root, refine="REPLACE"), camera=create_top_camera(height=50)
    ).render()
    assert 0 < match_color(image, RED).sum() < 0.02 * match_color(image, GREEN).sum()


def test_far_outlier_does_not_reduce_precision_of_other_points(tmp_path, open_scene):
    points, colors = build_point_grid(*AREA, 0, 1), np.random.default_rng(1).integers(9, 255, (1601, 3))
    images = []
    for outlier in ([25, 0, 0], [5e6, 5e6, 0]):
        path = write_tileset(
            tmp_path / str(outlier), build_tile(None, build_point_cloud(np.vstack([points, outlier]), colors))
        )
        images.append(
            open_scene(path, camera=create_top_camera(height=50), point_size="1px").render()[:, :280]
        )
    assert (images[0] != images[1]).any(axis=2).sum() < 10


def test_additive_parent_has_no_holes_where_its_child_holds_another_object(tmp_path, open_scene):
    small_object = build_tile(
        build_box((0, 20), (0, 20), (0, 4)),
        build_point_cloud(build_point_grid((9, 11), (9, 11), 4, 0.02), RED),
    )
    root = build_tile(
        build_box(*AREA, (0, 4)), build_point_cloud(build_point_grid(*AREA, 0, 0.5)), 50, [small_object]
    )
    scene = open_scene(write_tileset(tmp_path, root), camera=create_top_camera(10, 10, 30))
    assert match_color(
        sample_colors(scene, scene.render(), build_point_grid((1, 19), (1, 7), 0, 0.1)), WHITE
    ).all()


def test_nearer_of_two_planes_one_millimeter_apart_is_drawn(tmp_path, open_scene):
    planes = [build_grid_tile(*AREA, z, 0.2, color) for z, color in ((0, RED), (0.001, GREEN), (0, RED))]
    image = open_scene(
        write_tileset(tmp_path, build_tile(build_box(*AREA, (0, 1)), None, 9, planes)),
        camera=create_top_camera(),
    ).render()
    assert match_color(image, GREEN).sum() > 10_000 and match_color(image[75:165, 115:205], GREEN).all()


@pytest.mark.parametrize("max_point_size", [255, 16])
def test_large_point_with_center_off_screen_is_drawn(tmp_path, open_scene, limit_device, max_point_size):
    limit_device(max_point_size=max_point_size)
    off_screen_x = 160 / (120 / np.tan(np.radians(25))) * 100 + 0.01
    path = write_tileset(
        tmp_path, build_tile(build_box((-99, 99), (-9, 9), (0, 0)), build_point_cloud([[off_screen_x, 0, 0]]))
    )
    image = open_scene(path, camera=create_top_camera(), point_size="40px").render()
    assert match_color(image, WHITE).sum() == pytest.approx(1257 / 2, rel=0.05)


def test_transparent_points_are_not_drawn(tmp_path, open_scene):
    colors = np.array([[*RED, 0], [*GREEN, 255]], "u1")
    content = build_pnts(
        {"POINTS_LENGTH": 2, "POSITION": np.array([[0, 0, 1], [0, 0, 0]], "f4"), "RGBA": colors}
    )
    image = open_scene(
        write_tileset(tmp_path, build_tile(build_box(*AREA, (0, 1)), content)), camera=create_top_camera()
    ).render()
    assert match_color(image, GREEN).any() and not match_color(image, RED).any()


def test_tile_evicted_between_planning_and_drawing_is_skipped(tmp_path, open_scene):
    halves = [
        build_grid_tile((-20, 0), AREA[1], 0, 0.5, RED),
        build_grid_tile((0, 20), AREA[1], 0, 0.5, GREEN),
    ]
    scene = open_scene(
        write_tileset(tmp_path, build_tile(build_box(*AREA, (0, 0)), None, 9, halves)),
        camera=create_top_camera(),
    )
    full_image = scene.render()
    page_table = scene.engine.streamer.page_table
    red_tile, other_tile = scene.viewport.plan.selection.tiles[0], scene.layers[0].root
    pages = np.zeros(page_table.get_entries(np.array([red_tile]))[1][0], PAGE_DTYPE)
    pages["count"] = 512
    page_table.evict_tile(red_tile)
    page_table.allocate_tile(other_tile, pages, len(pages), {})  # Another tile gets the same slots.
    scene.viewport.draw_frame()
    assert not match_color(read_image(scene), RED).any() and match_color(read_image(scene), GREEN).any()
    page_table.evict_tile(other_tile)
    assert (scene.render() == full_image).all()


def test_dense_pages_are_decimated_without_holes_only_in_motion(tmp_path, open_scene):
    positions = build_point_grid(*AREA, 0, 0.04)
    positions[:, 2] = np.sin(positions[:, 0])
    colors = np.random.default_rng(0).integers(60, 256, positions.shape)
    path = write_tileset(
        tmp_path, build_tile(build_box(*AREA, (-1, 1)), build_point_cloud(positions, colors))
    )
    scene, new_scene = (open_scene(path, camera=create_top_camera(height=60), shadows="on") for _ in range(2))
    load_view(scene)
    scene.viewport.update_plan(coarseness=2)
    scene.viewport.draw_frame()
    decimated_image = read_image(scene)
    scene.viewport.plan = replace(scene.viewport.plan, is_coarse=False)
    scene.viewport.draw_frame()
    full_image = read_image(scene)
    assert (decimated_image != full_image).any(axis=2).mean() > 0.1
    assert (decimated_image[..., :3].any(axis=2) != full_image[..., :3].any(axis=2)).mean() < 0.005
    assert (scene.render() == new_scene.render()).all()
