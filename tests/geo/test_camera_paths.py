import numpy as np
import pytest

from viewer import Camera, UsageError
from viewer.geo.camera_paths import create_orbit_path, interpolate_keyframes
from viewer.geo.site import Site
from viewer.geo.volumes import BoundingVolumes

LOCAL_SITE = Site.from_volumes(BoundingVolumes.from_spheres(np.zeros((1, 3)), 10), is_on_globe=False)
GLOBE_SITE = Site.from_volumes(
    BoundingVolumes.from_spheres(np.array([[3e6, 3e6, 4.7e6]]), 10), is_on_globe=True
)
UP = (0, 0, 1)


@pytest.mark.parametrize("site", [LOCAL_SITE, GLOBE_SITE])
def test_path_passes_through_its_keyframes(site):
    poses = [
        ((0, 0, 50), (0, 0, -1), (1, 1, 0), 50),
        ((40, 0, 2), (1, 2, -1), (0.3, 0, 1), 20),
        ((90, 30, 9), (-1, -1, 0.2), UP, 70),
    ]
    keyframes = [
        Camera(site.centre + position @ site.axes, direction @ site.axes, up @ site.axes, fov)
        for position, direction, up, fov in poses
    ]
    for keyframe, camera in zip(keyframes, interpolate_keyframes(keyframes, site, 21)[::10], strict=True):
        assert np.abs(camera.position - keyframe.position).max() < 1e-6
        assert np.allclose(camera.axes, keyframe.axes) and camera.fov_y == pytest.approx(keyframe.fov_y)


def test_path_is_smooth_without_roll_or_overshoot():
    keyframes = [
        Camera((0, 0, 100), (0.1, -1, -2), UP),
        Camera((50, 0, 2), (-0.1, -1, 0), UP),
        Camera((150, 0, 2), (-1, -1, -1), UP),
    ]
    cameras = interpolate_keyframes(keyframes, LOCAL_SITE, 401)
    positions, axes = (
        np.array([camera.position for camera in cameras]),
        np.array([camera.axes for camera in cameras]),
    )
    speeds = np.diff(positions[:, 0])
    assert np.abs(np.diff(speeds)).max() < 0.02 and max(speeds[0], speeds[-1]) < 0.01 < speeds[200] / 20
    assert positions[:, 2].min() > 2 - 1e-9
    assert np.abs(axes[:, 0, 2]).max() < 1e-9
    assert (axes[:, 2, 1] < 0).all(), "expected the shorter rotation, through south"


def test_single_keyframe_is_rejected():
    with pytest.raises(UsageError, match="two keyframes"):
        interpolate_keyframes([Camera((0, 0, 1), (1, 0, 0), UP)], LOCAL_SITE, 10)


def test_orbit_path_loops_and_faces_its_pivot():
    cameras = create_orbit_path(
        Camera((11, 0, 5), (-10, 0, -5), UP), np.array([1.0, 0, 0]), np.array([0, 0, 1.0]), 4
    )
    assert np.allclose(
        [camera.position for camera in cameras], [(11, 0, 5), (1, 10, 5), (-9, 0, 5), (1, -10, 5)]
    )
    assert all(np.allclose(camera.position + camera.axes[2] * 125**0.5, (1, 0, 0)) for camera in cameras)


def test_ortho_height_is_interpolated_geometrically():
    keyframes = [Camera((0, 0, 9), (0, 0, -1), (0, 1, 0), ortho_height=height) for height in (100, 1)]
    assert [
        camera.ortho_height for camera in interpolate_keyframes(keyframes, LOCAL_SITE, 3)
    ] == pytest.approx([100, 10, 1])
