"""Converts between geodetic and ECEF coordinates on the WGS 84 ellipsoid. Angles are in radians."""

import numpy as np
from numpy.typing import ArrayLike

from viewer.core.arrays import Floats

RADIUS = 6378137.0
_FLATTENING = 1 / 298.257223563
_ECCENTRICITY_SQUARED = _FLATTENING * (2 - _FLATTENING)


def to_ecef(longitude: ArrayLike, latitude: ArrayLike, height: ArrayLike) -> Floats:
    longitude, latitude, height = np.broadcast_arrays(longitude, latitude, height)
    sin_latitude = np.sin(latitude)
    normal_radius = RADIUS / np.sqrt(1 - _ECCENTRICITY_SQUARED * sin_latitude**2)
    axis_distance = (normal_radius + height) * np.cos(latitude)
    z = (normal_radius * (1 - _ECCENTRICITY_SQUARED) + height) * sin_latitude
    return np.stack([axis_distance * np.cos(longitude), axis_distance * np.sin(longitude), z], axis=-1)


def to_geodetic(positions: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the longitude, latitude and height of `positions`, by fixed-point iteration on the latitude."""
    x, y, z = np.moveaxis(positions, -1, 0)
    axis_distance = np.hypot(x, y)
    latitude = np.arctan2(z, axis_distance * (1 - _ECCENTRICITY_SQUARED))
    for _ in range(5):
        normal_radius = RADIUS / np.sqrt(1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2)
        latitude = np.arctan2(z + _ECCENTRICITY_SQUARED * normal_radius * np.sin(latitude), axis_distance)
    height = axis_distance * np.cos(latitude) + z * np.sin(latitude) - RADIUS**2 / normal_radius
    return np.arctan2(y, x), latitude, height


def compute_enu_axes(longitude: ArrayLike, latitude: ArrayLike) -> Floats:
    """Return the local east, north and up unit vectors, as rows."""
    longitude, latitude = np.broadcast_arrays(longitude, latitude)
    east = np.stack([-np.sin(longitude), np.cos(longitude), np.zeros(longitude.shape)], axis=-1)
    cos_latitude = np.cos(latitude)
    up = np.stack(
        [cos_latitude * np.cos(longitude), cos_latitude * np.sin(longitude), np.sin(latitude)], axis=-1
    )
    return np.stack([east, np.cross(up, east), up], axis=-2)
