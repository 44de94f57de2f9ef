from datetime import datetime

import numpy as np
import pytest
from pyproj import Transformer

from tests.builders import project_to_pixels
from viewer import Camera, UsageError
from viewer.geo import camera_motion, ellipsoid
from viewer.geo.site import is_root_on_globe
from viewer.geo.sun import compute_sun_angles
from viewer.geo.volumes import BoundingVolumes

UP = np.array([0, 0, 1.0])
SIZE = (640, 480)
CAMERA = Camera((10, -80, 40), (-0.1, 1, -0.5), UP, 55)


def test_ellipsoid_agrees_with_proj():
    to_ecef = Transformer.from_crs(4979, 4978, always_xy=True)
    for longitude, latitude, height in np.random.default_rng(1).uniform(
        (-180, -90, -400), (180, 90, 9000), (50, 3)
    ):
        expected, angles = (
            np.array(to_ecef.transform(longitude, latitude, height)),
            np.radians([longitude, latitude]),
        )
        assert ellipsoid.to_ecef(*angles, height) == pytest.approx(expected, abs=1e-6)
        actual = ellipsoid.to_geodetic(expected)
        assert actual[:2] == pytest.approx(angles, abs=1e-11)
        assert actual[2] == pytest.approx(height, abs=1e-5)


@pytest.mark.parametrize(
    "region", [(0.1, 0.7, 0.101, 0.701), (3.1, -0.2, -3.1, 0.1), (-np.pi, -1.5, np.pi, 1.5)]
)
def test_region_box_contains_the_region(region):
    west, south, east, north = region
    geodetic_samples = np.random.default_rng(2).uniform(
        (west, south, 0), (east + 2 * np.pi * (east < west), north, 90), (2000, 3)
    )
    volume = BoundingVolumes.from_regions(np.array([[*region, 0, 90]]))
    assert volume.compute_signed_distances(ellipsoid.to_ecef(*geodetic_samples.T).T).max() <= 1e-6
    assert volume.radii[0] < 1.2 * ellipsoid.RADIUS * max((east - west) % (2 * np.pi) or 7, north - south)


def test_zero_and_negative_half_axes_give_exact_distances():
    diagonal = np.array([1, 1, 0]) / np.sqrt(2)
    flat = BoundingVolumes.from_boxes(np.zeros((1, 3)), np.array([[(0, 0, 0), -4 * diagonal, (0, 0, -2)]]))
    assert flat.compute_distances(9 * diagonal) == pytest.approx([5])
    assert flat.compute_distances(np.array([3.0, -3, 1])) == pytest.approx([np.hypot(3, 3)])


@pytest.mark.parametrize(
    ("center", "half_extents", "expected"),
    [
        ((0, 0, 10), (50, 50, 10), False),
        (ellipsoid.to_ecef(-2.1, 0.77, 130), (500, 500, 500), True),
        (ellipsoid.to_ecef(-1.37, 0, 2800), (500, 120, 500), True),  # On the equator.
        ((500_000, 6_358_500, 40), (50, 50, 60), False),  # UTM coordinates whose norm is the Earth's radius.
        ((-261_000, 6_372_800, 40), (500, 500, 30), False),  # Web Mercator coordinates with the same norm.
        ((0, 0, 0), (7e6, 7e6, 7e6), True),
    ],
)
def test_ecef_is_distinguished_from_projected_coordinates(center, half_extents, expected):
    assert (
        is_root_on_globe(
            BoundingVolumes.from_components(np.array([center], float), np.eye(3), np.array(half_extents), 0),
            np.eye(4),
        )
        is expected
    )


def test_sun_matches_the_worked_example_of_nrels_solar_position_report():
    azimuth, elevation = compute_sun_angles(
        datetime.fromisoformat("2003-10-17T12:30:30-07:00"), -105.1786, 39.742476
    )
    assert (azimuth, 90 - elevation) == pytest.approx((194.340, 50.112), abs=0.03)


def test_orbit_preserves_the_pivot_pixel_and_clamps_pitch():
    pivot, camera = np.array([5.0, 3, 2]), CAMERA
    for yaw_delta, pitch_delta in np.random.default_rng(3).uniform(-2, 2, (40, 2)):
        camera = camera_motion.orbit_camera(camera, pivot, UP, yaw_delta, pitch_delta)
        assert np.allclose(project_to_pixels(camera, SIZE, pivot), project_to_pixels(CAMERA, SIZE, pivot))
        assert camera.axes[1] @ UP > 0
        assert camera.axes[0] @ UP == pytest.approx(0, abs=1e-9)


def test_pan_moves_the_anchor_pixel_and_zoom_preserves_it():
    anchor = np.array([5.0, 3, 2])
    assert np.allclose(
        project_to_pixels(camera_motion.pan_camera(CAMERA, SIZE, anchor, 100, 50), SIZE, anchor),
        [[100], [50]],
    )
    zoomed = camera_motion.zoom_camera(CAMERA, anchor, 0.25, 0.1, 1e4)
    assert np.allclose(project_to_pixels(zoomed, SIZE, anchor), project_to_pixels(CAMERA, SIZE, anchor))
    assert np.linalg.norm(zoomed.position - anchor) == pytest.approx(
        np.linalg.norm(CAMERA.position - anchor) / 4
    )


def test_fit_to_points_fills_the_image():
    points = np.random.default_rng(4).normal(size=(30, 3)) * (90, 20, 5)
    columns, rows = project_to_pixels(CAMERA.fit_to_points(points, SIZE), SIZE, points)
    assert columns.min() > 0 and columns.max() < SIZE[0] and rows.min() > 0 and rows.max() < SIZE[1]
    assert np.ptp(columns) > 0.9 * SIZE[0]


@pytest.mark.parametrize(
    "invalid_arguments",
    [
        {"up": (0, 2, 0)},
        {"direction": (0, 0, 0)},
        {"position": (0, np.nan, 0)},
        {"position": (1, 2)},
        {"fov_y": 180},
    ],
)
def test_invalid_camera_is_rejected(invalid_arguments):
    with pytest.raises(UsageError, match=next(iter(invalid_arguments))):
        Camera(**{"position": (0, 0, 0), "direction": (0, 1, 0), "up": UP} | invalid_arguments)
