"""Tests the compute rasterizer for graphics cards. `test_splats.py` compares it with the reference too."""

import numpy as np
import pytest

from tests.builders import build_tile, write_tileset
from tests.render import test_hardware_paths, test_meshes
from tests.render.test_splats import CUBE, FRONT, SIZE
from tests.splat_builders import build_splat_glb, compute_psnr, create_random_gaussians

pytestmark = pytest.mark.usefixtures("each_rasterizer")


@pytest.fixture
def each_rasterizer(limit_device, has_compute):
    """Overrides the shared fixture, also for the tests that are imported below."""
    if not has_compute:
        pytest.skip("this driver has no compute shaders")
    limit_device(is_software=False, prefers_compute_splats=True)


open_contents, readbacks = test_meshes.open_contents, test_hardware_paths.readbacks
test_splat_and_mesh_order = test_meshes.test_splats_are_ordered_with_blended_surface
test_blended_surface_order = test_meshes.test_blended_surfaces_are_sorted_and_occluded_by_opaque_ones
test_no_readback = test_hardware_paths.test_frame_has_no_readback_until_position_is_requested
test_only_culled_splats = test_hardware_paths.test_frame_with_only_culled_splats_keeps_none_of_previous_frame


def test_more_splats_than_one_search_covers_match_quads(tmp_path, open_scene, limit_device):
    """A work group searches 131,072 ranks at a time. The splats are faint, so that the last ones show."""
    splats = create_random_gaussians(200_000, degree=0, size=0.02)
    splats.opacities[:] = 0.04
    path = write_tileset(tmp_path, build_tile(CUBE, build_splat_glb(splats)))
    image = open_scene(path, camera=FRONT, size=SIZE).render()
    limit_device(has_compute=False)
    expected = open_scene(path, camera=FRONT, size=SIZE).render()
    assert expected[..., :3].max() > 60 and np.abs(image.astype(int) - expected).max() <= 3
    assert compute_psnr(image, expected) > 50
