"""Tests the ray caster against brute force."""

from contextlib import closing
from unittest.mock import patch

import numpy as np
import pytest

from tests.analysis.wall_scenes import write_wall_scene
from viewer.analysis.context import AnalysisContext
from viewer.core.arrays import normalize_vectors
from viewer.geo.triangles import intersect_line
from viewer.gpu.gpu import Gpu
from viewer.gpu.shaders import ShaderInputs
from viewer.render.ray_caster import UNBOUNDED_DEPTH, RayBundles, RayCaster
from viewer.streaming.cascades import compute_light_axes


@pytest.fixture
def caster():
    with closing(Gpu()) as gpu, gpu.make_current():
        yield RayCaster(gpu)


def create_random_rays(count):
    random = np.random.default_rng(1)
    directions = normalize_vectors(random.normal(size=(count, 3)))
    axes = np.array([compute_light_axes(direction, np.eye(3)) for direction in directions])
    return RayBundles(random.uniform(0, 10, (count, 3)), axes, 0.01, -4, 3)


def test_rays_hit_the_same_points_as_brute_force(caster):
    points = np.random.default_rng(0).random((5000, 4), np.float32) * np.float32([10, 10, 10, 0.15])
    points[:100] = points[0]  # Equal Morton codes must be split too.
    caster.add_points(points)
    rays = create_random_rays(300)
    centers = (points[:, :3] - points[:, 3:] * [0, 0, 1] - rays.origins[:, None]) @ rays.axes.mT
    is_hit = np.abs(centers[..., :2]).max(axis=2) <= np.maximum(points[:, 3], 0.005)
    expected = np.where(is_hit & (centers[..., 2] > -4) & (centers[..., 2] < 3), centers[..., 2], np.inf).min(
        axis=1
    )
    assert 0.3 < np.isfinite(expected).mean() < 0.9
    assert caster.cast_rays(rays, hangs_points=True).ravel() == pytest.approx(expected, abs=1e-4)


def test_rays_hit_the_same_triangles_as_brute_force(caster):
    random = np.random.default_rng(0)
    triangles = np.float32(random.uniform(0, 10, (2000, 1, 3)) + random.uniform(-0.4, 0.4, (2000, 3, 3)))
    caster.add_triangles(triangles, ShaderInputs())
    rays, expected = create_random_rays(100), []
    for origin, axes in zip(rays.origins, rays.axes, strict=True):
        depths = (intersect_line(triangles, origin, axes[2])[1] - origin) @ axes[2]
        expected.append(depths[(depths > -4) & (depths < 3)].min(initial=np.inf))
    assert 0.2 < np.isfinite(expected).mean() < 0.9
    assert caster.cast_rays(rays).ravel() == pytest.approx(expected, abs=1e-3)


def test_ray_resumes_past_the_loop_limit(caster):
    # The ray is inside the box of each of these points, and inside only the last one's square.
    points = np.tile(np.float32([1.2, 0, 0, 1]), (100_000, 1))
    points[-1] = 1.2, 0, 0, 1.3
    caster.add_points(points)
    assert caster.cast_rays(RayBundles(np.array([[0, 0, 5.0]]), np.eye(3), 0.01, -UNBOUNDED_DEPTH, 0)) == -5


def test_point_radius_is_the_largest_nearby(caster):
    caster.add_points(np.float32([[0, 0, 0, 0.1], [1, 0, 0, 0.2], [50, 0, 0, 0.5]]))
    positions = np.array([[0, 0, 0], [25, 0, 0], [50, 0, 2]])
    assert caster.find_point_radii(positions, 0.04) == pytest.approx([0.2, 0, 0.5])


@pytest.mark.parametrize("kind", ["points", "mesh"])
def test_rays_are_blocked_by_the_content_of_tiles(tmp_path, open_scene, kind):
    scene = open_scene(write_wall_scene(tmp_path, kind, step=1, top=10), location="10,0")
    # At the equator and the equinox, the sun is behind the wall from noon, or a little later.
    with patch.object(AnalysisContext, "render_depth", side_effect=AssertionError):
        [result] = scene.sun_hours("2026-03-20", [(3, 0, 0)])
    assert result.hours == pytest.approx(6 + np.degrees(np.arctan(3 / 10)) / 15, abs=0.4)
