"""Tests that scattering by bands, without atomics, gives the same image as scattering with atomics."""

import numpy as np
import pytest

from tests.builders import build_point_cloud
from viewer import Camera
from viewer.render import point_bands

CAMERAS = {
    "inside": Camera((1, 2, 1), (1, 0.2, -0.3), (0, 0, 1)),
    "ties": Camera((0, 0, 50), (0, 0, -1), (0, 1, 0), ortho_height=30),
    "few pixels": Camera((0, 0, 2000), (0, 0, -1), (0, 1, 0)),
}


@pytest.mark.parametrize("band_count", [1, 2, 7])
def test_image_equals_that_of_atomics(
    tmp_path, open_scene, limit_device, has_compute, monkeypatch, band_count
):
    if not has_compute:
        pytest.skip("this driver has no compute shaders")
    random = np.random.default_rng(0)
    # There are enough pages for several dispatches. Half of the points are coplanar, so their depths tie.
    positions = random.uniform(-10, 10, (300_000, 3)) * (1, 1, 0.2)
    positions[::2, 2] = 2
    (path := tmp_path / "points.pnts").write_bytes(
        build_point_cloud(positions, random.integers(30, 255, positions.shape))
    )
    monkeypatch.setattr(point_bands, "BAND_COUNT", band_count)
    scenes = []
    for is_software in (True, False):
        limit_device(is_software=is_software)
        scenes.append(open_scene(path, point_size="2px", shadows="on", size=(200, 150)))
        scenes[-1].render()
    for name, camera in CAMERAS.items():
        scenes[0].camera = scenes[1].camera = camera
        image, expected = (scene.render().astype(int) for scene in scenes)
        assert expected[..., :3].any() and np.abs(image - expected).max() <= 1, name
