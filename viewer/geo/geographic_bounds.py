"""Defines ranges of longitude and latitude in degrees, which may cross the antimeridian."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from viewer.core.arrays import Floats


class GeographicBounds(NamedTuple):
    """`east` is at least `west`, so either may lie beyond 180 degrees."""

    west: float
    south: float
    east: float
    north: float

    @classmethod
    def from_points(cls, longitudes: ArrayLike, latitudes: ArrayLike) -> GeographicBounds:
        unwrapped = unwrap_longitudes(longitudes, np.ravel(longitudes)[0])
        south, north = np.ravel(latitudes).min(), np.ravel(latitudes).max()
        return cls(float(unwrapped.min()), float(south), float(unwrapped.max()), float(north))

    @classmethod
    def from_union(cls, parts: Sequence[GeographicBounds]) -> GeographicBounds:
        return cls.from_points(*np.hstack([part.get_corners() for part in parts]))

    @property
    def center(self) -> tuple[float, float]:
        return (self.west + self.east) / 2, (self.south + self.north) / 2

    def get_corners(self) -> Floats:
        """Return a row of four longitudes and a row of their latitudes."""
        return np.array([[self.west, self.east] * 2, [self.south] * 2 + [self.north] * 2])

    def clamp_points(self, longitudes: ArrayLike, latitudes: ArrayLike) -> tuple[Floats, Floats]:
        """Return the nearest longitudes and latitudes inside these bounds."""
        unwrapped = unwrap_longitudes(longitudes, self.center[0])
        return np.clip(unwrapped, self.west, self.east), np.clip(
            np.asarray(latitudes), self.south, self.north
        )

    def measure_distances(self, longitudes: ArrayLike, latitudes: ArrayLike) -> Floats:
        """Return the approximate arc, in degrees, from these bounds to each point. It is 0 inside."""
        nearest_longitudes, nearest_latitudes = self.clamp_points(longitudes, latitudes)
        eastward = unwrap_longitudes(longitudes, self.center[0]) - nearest_longitudes
        northward = np.asarray(latitudes, float) - nearest_latitudes
        return np.hypot(eastward * np.cos(np.radians(nearest_latitudes)), northward)


def unwrap_longitudes(longitudes: ArrayLike, reference: float) -> Floats:
    """Return the equivalents of `longitudes` within 180 degrees of `reference`."""
    values = np.asarray(longitudes, float)
    return values - 360 * np.round((values - reference) / 360)
