"""Tests that the fast paths of sun analyses agree with plain depth maps, and are independent of the table."""

from datetime import date
from unittest.mock import patch

import numpy as np
import pytest

from tests.analysis.wall_scenes import GRAY, write_wall_scene
from tests.builders import (
    build_box,
    build_glb,
    build_point_cloud,
    build_point_grid,
    build_tile,
    write_tileset,
)
from tests.mesh_builders import build_corners, build_material, build_mesh_parts
from viewer.analysis import ray_sampler, sun_hours
from viewer.analysis.context import AnalysisContext
from viewer.analysis.plane_fitting import fit_planes
from viewer.render.receiver_grid import ReceiverGrid

DAY = "2026-12-21"


def get_hours(scene, positions):
    return [each.hours for each in scene.sun_hours(DAY, positions)]


def get_hours_from_depth_maps(scene, positions):
    with patch.object(ray_sampler, "_MAX_TEXEL_COUNT", 0):
        return get_hours(scene, positions)


def forbid_depth_maps():
    return patch.object(AnalysisContext, "render_depth", side_effect=AssertionError)


def write_forest(directory):
    """Write an ADD quadtree of ground and foliage, which is four times as dense in its eastern half."""
    random = np.random.default_rng(0)
    ground = np.vstack(
        [build_point_grid((-40, 0), (-40, 40), 0, 0.4), build_point_grid((0, 40), (-40, 40), 0, 0.2)]
    )
    trees = random.uniform((-36, -36, 5), (36, 36, 7), (60, 1, 3)) + random.uniform(-2, 2, (60, 100, 3))

    def build_subtree(points, corner, size):
        is_kept = random.random(len(points)) < (1 if size == 10 else 2 / size)
        corners = corner + np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * size / 2 if size > 10 else []
        children = [
            build_subtree(
                points[~is_kept & ((points[:, :2] - each) // (size / 2) == 0).all(axis=1)], each, size / 2
            )
            for each in corners
        ]
        volume = build_box(*zip(corner, corner + size, strict=True), (0, 9))
        return build_tile(volume, build_point_cloud(points[is_kept]), size, children, refine="ADD")

    return write_tileset(directory, build_subtree(np.vstack([ground, *trees]), np.full(2, -40), 80))


def test_planes_are_fitted_to_each_set_of_samples():
    grid = build_point_grid((-1, 1), (-1, 1), 0, 0.2)
    noise = np.random.default_rng(0).uniform(-1, 1, (200, 3))
    sets = [grid - [0, 0, 0.3], grid[:3], np.vstack([grid, grid[::2, ::-1] + [0.5, 0, 0]]), noise]
    planes = fit_planes(
        np.vstack(sets), np.array([len(each) for each in sets]), np.full(4, 0.05), np.zeros(4)
    )
    assert planes.exists.sum(axis=0).tolist() == [1, 0, 2, 0]
    offsets = -planes.normals * planes.signed_distances[..., None]
    assert offsets[[0, 1], [0, 2]] == pytest.approx(np.array([[0, 0, -0.3], [0.5, 0, 0]]), abs=1e-6)
    assert np.abs(planes.normals[0, 2]) == pytest.approx([0, 0, 1], abs=1e-6)


@pytest.mark.parametrize("kind", ["points", "mesh"])
@pytest.mark.parametrize("options", [{}, {"clip": "0,0,0,30,12,0"}])
def test_rays_agree_with_depth_maps(tmp_path, open_scene, kind, options):
    scene = open_scene(write_wall_scene(tmp_path, kind, step=0.4), location="10,48", **options)
    # These are on the ground, in the air, on the wall and under the ground.
    positions = [(3, 1, 0), (2, 3, 1.5), (0, 2, 1.5), (4, 2, -0.05)]
    with forbid_depth_maps():
        actual = get_hours(scene, positions)
    assert actual == pytest.approx(get_hours_from_depth_maps(scene, positions), abs=0.1)


def test_hours_in_a_forest_depend_on_neither_table_nor_budget(tmp_path, open_scene):
    path, positions = (
        write_forest(tmp_path),
        np.random.default_rng(1).uniform((-38, -38, 0), (38, 38, 0), (40, 3)),
    )
    scene = open_scene(path, location="10,30")
    with forbid_depth_maps():
        expected = scene.sun_hours(DAY, positions)
        assert np.ptp([each.hours for each in expected]) > 3
        assert [scene.sun_hours(DAY, [each])[0] for each in positions[:8]] == expected[:8]
        assert open_scene(path, location="10,30", gpu_memory=2).sun_hours(DAY, positions) == expected


def test_table_is_split_where_its_content_exceeds_the_limit(tmp_path, open_scene, monkeypatch):
    tiles = [
        build_tile(
            build_box((x, x + 20), (-10, 10), (0, 0)),
            build_point_cloud(build_point_grid((x, x + 20), (-10, 10), 0, 0.5)),
        )
        for x in (0, 200)
    ]
    root = build_tile(build_box((0, 220), (-10, 10), (0, 0)), error=1000, children=tiles)
    scene = open_scene(write_tileset(tmp_path, root), location="10,48")
    monkeypatch.setattr(ray_sampler, "_MAX_TEXEL_COUNT", 2000)
    with forbid_depth_maps():
        results = scene.sun_hours(DAY, [(210, 0, 0), (10, 0, -3), (10, 0, 0)])
    assert results[0].hours == results[2].hours == results[0].daylight_hours > results[1].hours
    assert [each.scanned for each in results] == [True, False, True]


@pytest.mark.parametrize(("alpha", "is_lit"), [(0.3, True), (0.7, False)])
def test_translucent_roof_blocks_where_it_is_half_opaque(tmp_path, open_scene, alpha, is_lit):
    material = build_material(GRAY, alpha, alphaMode="BLEND")
    roof = build_glb(*build_mesh_parts(build_corners((-40, 40), (-40, 40), 0.2), material))
    tile = build_tile(build_box((-40, 40), (-40, 40), (0.2, 0.2)), roof)
    scene = open_scene(write_wall_scene(tmp_path, "mesh", 4, top=0, extra_tiles=[tile]), location="10,48")
    [result] = scene.sun_hours(DAY, [(0, 0, 0)])
    assert result.hours == pytest.approx(result.daylight_hours * is_lit, abs=0.1)


def test_failed_tile_is_reported_only_for_positions_that_it_could_shade(tmp_path, open_scene):
    missing = build_tile(build_box((-2, 2), (20, 22), (0, 3)), "missing.pnts")
    scene = open_scene(write_wall_scene(tmp_path, "mesh", 4, top=0, extra_tiles=[missing]), location="10,48")
    with pytest.warns(match="missing.pnts"):
        north, south = scene.sun_hours(DAY, [(0, 24, 0), (0, -20, 0)])
    assert (len(north.failed), len(south.failed)) == (1, 0)


def test_culling_splats_by_receivers_does_not_change_the_sun_map(tmp_path, open_scene, monkeypatch):
    scene = open_scene(write_wall_scene(tmp_path, "splats", 0.5), location="10,60", sun_area="2,0,0,4")
    monkeypatch.setattr(sun_hours, "_MAP_SIDE_CELLS", 128)

    def compute_hours():
        context = scene.engine.create_analysis_context()
        return scene.run_task(
            sun_hours.compute_sun_map(context, date(2026, 12, 21), scene.settings.sun_area)
        ).hours

    actual = compute_hours()
    monkeypatch.setattr(ReceiverGrid, "from_spheres", lambda *arguments: None)
    assert np.nanmax(actual) - np.nanmin(actual) > 2
    assert np.array_equal(actual, compute_hours(), equal_nan=True)
