"""Computes the measurements that depend only on their own points. All lengths are in meters."""

from dataclasses import dataclass

import numpy as np

from viewer.core.arrays import Floats, compute_lengths
from viewer.core.errors import UsageError
from viewer.geo import planar


@dataclass(frozen=True)
class PointHeight:
    height: float
    """The height above the ellipsoid or, off the globe, the z coordinate."""


@dataclass(frozen=True)
class Distance:
    length: float
    horizontal: float
    vertical: float
    """The last point's height minus the first point's."""


@dataclass(frozen=True)
class Area:
    """The area and the perimeter of an outline, both in plan."""

    area: float
    perimeter: float


def measure_point_height(points: Floats, is_on_globe: bool) -> PointHeight:
    return PointHeight(float(planar.compute_heights(points[0], is_on_globe)))


def measure_distance(points: Floats, is_on_globe: bool) -> Distance:
    lengths = compute_lengths(np.diff(points, axis=0))
    vertical = np.diff(planar.compute_heights(points, is_on_globe))
    horizontal = np.sqrt(np.maximum(lengths**2 - vertical**2, 0))
    return Distance(float(lengths.sum()), float(horizontal.sum()), float(vertical.sum()))


def measure_area(points: Floats, is_on_globe: bool) -> Area:
    corners = planar.TangentFrame.from_positions(points, is_on_globe).to_local(points)[:, :2]
    if planar.is_self_intersecting(corners):
        raise UsageError("the outline through points crosses itself; expected a simple polygon")
    perimeter = float(compute_lengths(corners - np.roll(corners, 1, axis=0)).sum())
    return Area(abs(planar.compute_signed_area(corners)), perimeter)
