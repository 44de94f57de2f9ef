"""Tests that points are sized by their local spacing, for the camera, for shadows and for visibility."""

import numpy as np
import pytest

import viewer
from tests.analysis.piles import sample_merged_scan, sample_scan
from tests.builders import (
    BLUE,
    RED,
    WHITE,
    build_box,
    build_grid_tile,
    build_point_cloud,
    build_point_grid,
    build_tile,
    match_color,
    write_tileset,
)

TOP_CAMERA = viewer.Camera((0, 0, 99), (0, 0, -1), (0, 1, 0), ortho_height=24)
BOUNDS = build_box((-15, 15), (-15, 15), (0, 5))


def build_random_quadtree(points, west=-15, south=-15, size=30):
    """Return an ADD quadtree in which each tile keeps a random sample of its points."""
    half_size, remaining_points = size / 2, points[8000:]
    quadrants = [(west + east * half_size, south + north * half_size) for east in (0, 1) for north in (0, 1)]
    parts = [
        (remaining_points[((remaining_points[:, :2] - corner) // half_size == 0).all(axis=1)], *corner)
        for corner in quadrants
    ]
    children = [build_random_quadtree(*part, half_size) for part in parts if len(part[0])]
    return build_tile(
        build_box((west, west + size), (south, south + size), (0, 5)),
        build_point_cloud(points[:8000]),
        size / 6,
        children,
    )


@pytest.mark.parametrize("is_tiled", [False, True])
@pytest.mark.parametrize(
    "create_scan",
    [sample_merged_scan, lambda: sample_scan(250, keep=lambda x, y: np.where(np.hypot(x, y) > 7, 1, 0.03))],
    ids=["merged", "dense toe"],
)
def test_pile_of_uneven_density_has_no_holes_for_camera_or_line_of_sight(
    tmp_path, open_scene, create_scan, is_tiled
):
    rng = np.random.default_rng(1)
    points = rng.permutation(create_scan())
    root = build_random_quadtree(points) if is_tiled else build_tile(BOUNDS, build_point_cloud(points))
    scene = open_scene(write_tileset(tmp_path, root), camera=TOP_CAMERA, size=(1000, 1000))
    # Uniformly random points cover 0.97. With one point size for each tile, this scan covers 0.35.
    assert match_color(scene.render(), WHITE).mean() > 0.93
    lines = rng.uniform((-4, 0.3), (4, 2.5), (20, 2))
    assert not any(scene.line_of_sight((-14, y, z), (14, y, z)).visible for y, z in lines)


def test_sparse_roof_in_dense_tile_casts_solid_shadow(tmp_path, open_scene):
    points = np.vstack(
        [build_point_grid((-15, 15), (-15, 15), 0, 0.08), build_point_grid((-10, -2), (-6, 6), 8, 0.6)]
    )
    path = write_tileset(
        tmp_path, build_tile(build_box((-15, 15), (-15, 15), (0, 8)), build_point_cloud(points))
    )
    image = open_scene(path, camera=TOP_CAMERA, size=(240, 240), shadows="on", sun="270,45").render()
    assert (image[80:160, 115:165, 0] < 160).mean() > 0.99


def test_dense_points_stay_small_in_sparse_tile(tmp_path, open_scene):
    patch = build_point_grid((-1, 1), (-1, 1), 1, 0.04)
    ground = build_point_grid((-15, 15), (-15, 15), 0, 0.3)
    colors = np.repeat([RED, WHITE], [len(patch), len(ground)], axis=0)
    path = write_tileset(tmp_path, build_tile(BOUNDS, build_point_cloud(np.vstack([patch, ground]), colors)))
    image = open_scene(path, camera=TOP_CAMERA, size=(960, 960)).render()
    assert match_color(image, RED).sum() / 40**2 == pytest.approx(4.3, abs=0.4)


@pytest.mark.parametrize("outlier_count", [8, 31, 300])
@pytest.mark.parametrize("has_own_tile", [False, True])
def test_outliers_are_drawn_without_being_enlarged(tmp_path, open_scene, outlier_count, has_own_tile):
    outliers = np.random.default_rng(3).uniform((-12, -12, 5), (12, 12, 9), (outlier_count, 3))
    ground, bounds = build_point_grid((-15, 15), (-15, 15), 0, 0.2), build_box((-15, 15), (-15, 15), (0, 9))
    colors = np.repeat([BLUE, WHITE], [outlier_count, len(ground)], axis=0)
    separate_tiles = build_tile(
        bounds,
        None,
        99,
        [
            build_grid_tile((-15, 15), (-15, 15), 0, 0.2),
            build_tile(bounds, build_point_cloud(outliers, BLUE)),
        ],
    )
    root = (
        separate_tiles
        if has_own_tile
        else build_tile(bounds, build_point_cloud(np.vstack([outliers, ground]), colors))
    )
    image = open_scene(write_tileset(tmp_path, root), camera=TOP_CAMERA, size=(480, 480)).render()
    assert outlier_count <= match_color(image, BLUE).sum() < 0.08 * 480**2 * outlier_count / 300


def test_tile_of_noise_has_points_no_larger_than_its_parent(tmp_path, open_scene):
    noise = np.random.default_rng(4).uniform((-12, -12, 5), (12, 12, 90), (900, 3))
    bounds = build_box((-15, 15), (-15, 15), (0, 90))
    root = build_tile(
        bounds,
        build_point_cloud(build_point_grid((-15, 15), (-15, 15), 0, 0.1)),
        99,
        [build_tile(bounds, build_point_cloud(noise, BLUE))],
    )
    image = open_scene(write_tileset(tmp_path, root), camera=TOP_CAMERA, size=(480, 480)).render()
    assert 0.005 < match_color(image, BLUE).mean() < 0.06
