"""Tests the paths that only a hardware GPU takes, on whichever device runs the tests."""

import moderngl
import numpy as np
import pytest

from tests.analysis import test_picking, test_sight
from tests.builders import BLUE, build_tile, create_top_camera, write_tileset
from tests.render import test_meshes, test_points
from tests.render.test_splats import (
    CUBE,
    FRONT,
    ROOF,
    SHADOW_OPTIONS,
    SIZE,
    SPLATS,
    measure_shadow,
    write_caster_scene,
)
from tests.scene_helpers import load_view
from tests.splat_builders import build_splat_glb, create_uniform_gaussians
from viewer.render.splat_projection import ProjectedSplats

pytestmark = pytest.mark.usefixtures("each_rasterizer")


@pytest.fixture
def each_rasterizer(limit_device, has_compute):
    """Overrides the shared fixture, also for the tests that are imported below."""
    if not has_compute:
        pytest.skip("this driver has no compute shaders")
    limit_device(is_software=False)


open_contents = test_meshes.open_contents
test_splat_and_mesh_order = test_meshes.test_splats_are_ordered_with_blended_surface
test_blended_surface_order = test_meshes.test_blended_surfaces_are_sorted_and_occluded_by_opaque_ones
test_point_and_mesh_shadows = test_meshes.test_meshes_and_points_occlude_and_shadow_each_other
test_point_precision = test_points.test_point_projects_to_expected_pixel_from_40_cm_on_globe
test_point_depth_order = test_points.test_nearer_of_two_planes_one_millimeter_apart_is_drawn
test_splat_picking = test_picking.test_pick_returns_splat_attributes
test_wall_occlusion = test_sight.test_wall_occludes_predicted_strip


@pytest.fixture
def readbacks(monkeypatch):
    """A list that records each call that reads data back from the GPU."""
    calls = []

    def record_calls(gl_type, name):
        read = getattr(gl_type, name)
        monkeypatch.setattr(
            gl_type, name, lambda *arguments, **options: calls.append(name) or read(*arguments, **options)
        )

    for gl_type in (moderngl.Framebuffer, moderngl.Texture, moderngl.Buffer):
        record_calls(gl_type, "read")
        record_calls(gl_type, "read_into")
    return calls


def test_frame_has_no_readback_until_position_is_requested(tmp_path, open_scene, readbacks):
    scene = open_scene(
        write_caster_scene(tmp_path, ROOF), **SHADOW_OPTIONS | {"camera": create_top_camera(-12, 0, 60)}
    )
    load_view(scene)
    scene.viewport.draw_frame()
    assert not readbacks
    assert scene.viewport.read_position(230, 120)[2] == pytest.approx(20, abs=0.1)
    assert readbacks
    assert measure_shadow(scene, (-23, -17), (-3, 3)) > 0.97


def test_blended_surfaces_are_peeled_without_reading_a_query(open_contents, monkeypatch):
    monkeypatch.delattr(moderngl.Query, "samples")
    scene = open_contents(test_meshes.build_blended_rectangle(0, BLUE))
    assert test_meshes.render_center_color(scene) == [0, 0, 128]


@pytest.mark.parametrize("splat_count", [50, 3000])
def test_position_among_splats_is_cached_and_does_not_read_back_all_splats(
    tmp_path, open_scene, limit_device, readbacks, monkeypatch, splat_count
):
    centers = np.random.default_rng(2).uniform(-1, 1, (splat_count, 3)) * (0.3, 0.3, 4)
    path = write_tileset(
        tmp_path, build_tile(CUBE, build_splat_glb(create_uniform_gaussians(centers, BLUE, 0.5, 0.03)))
    )
    gpu_sorted = open_scene(path, camera=create_top_camera(height=20))
    limit_device(has_compute=False)
    cpu_sorted = open_scene(path, camera=create_top_camera(height=20))
    gpu_sorted.render(), cpu_sorted.render()
    expected = cpu_sorted.viewport.read_position(160, 120)
    monkeypatch.delattr(ProjectedSplats, "sorted_on_cpu")
    assert gpu_sorted.viewport.read_position(160, 120) == pytest.approx(expected, abs=1e-5)
    readbacks.clear()
    assert gpu_sorted.viewport.read_position(160, 120) is not None and not readbacks


def test_splats_at_equal_distance_blend_in_same_order_as_cpu_sort(tmp_path, open_scene, limit_device):
    colors = np.random.default_rng(1).integers(0, 256, (40, 3))
    coincident_tiles = [
        build_tile(CUBE, build_splat_glb(create_uniform_gaussians([[0, 0, 0]], color, 2, 0.3)))
        for color in colors
    ]
    path = write_tileset(
        tmp_path, build_tile(CUBE, None, 9, [build_tile(CUBE, build_splat_glb(SPLATS)), *coincident_tiles])
    )
    gpu_sorted = open_scene(path, camera=FRONT, size=SIZE).render()
    limit_device(has_compute=False)
    assert np.array_equal(gpu_sorted, open_scene(path, camera=FRONT, size=SIZE).render())


def test_frame_with_only_culled_splats_keeps_none_of_previous_frame(tmp_path, open_scene):
    pair = build_splat_glb(create_uniform_gaussians([[0, 0, 6], [6, 0, 0]], BLUE, 0.2))
    scene = open_scene(write_tileset(tmp_path, build_tile(CUBE, pair)), camera=create_top_camera(height=20))
    assert scene.render()[..., 2].max() > 200
    # One splat is behind the camera and one is outside the frustum, but their page intersects it.
    scene.camera = create_top_camera(height=3)
    assert not scene.render()[..., :3].any()
    assert scene.viewport.read_position(160, 120) is None
