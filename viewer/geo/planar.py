"""Provides geometry in a horizontal plane: x is east, y is north, z is the ellipsoidal or local height."""

from dataclasses import dataclass

import numpy as np

from viewer.core.arrays import Floats, Mask, compute_lengths
from viewer.geo import ellipsoid


@dataclass(frozen=True, eq=False)
class TangentFrame:
    """A frame tangent to the globe at `origin`. Heights follow the curvature, to 1 mm within 2 km."""

    origin: Floats
    axes: Floats
    height: float
    curvature: float

    @classmethod
    def from_positions(cls, positions: Floats, is_on_globe: bool) -> TangentFrame:
        """Return the frame whose origin is the mean of the world `positions`."""
        origin = positions.mean(axis=0)
        if not is_on_globe:
            return cls(origin, np.eye(3), float(origin[2]), 0)
        longitude, latitude, height = ellipsoid.to_geodetic(origin)
        return cls(
            origin, ellipsoid.compute_enu_axes(longitude, latitude), float(height), 1 / ellipsoid.RADIUS
        )

    def to_local(self, positions: Floats) -> Floats:
        local_positions = (positions - self.origin) @ self.axes.T
        local_positions[..., 2] += self.height + self.curvature / 2 * (
            local_positions[..., 0] ** 2 + local_positions[..., 1] ** 2
        )
        return local_positions

    def to_world(self, local_positions: Floats) -> Floats:
        height_offsets = self.height + self.curvature / 2 * (
            local_positions[:, 0] ** 2 + local_positions[:, 1] ** 2
        )
        return self.origin + local_positions @ self.axes - height_offsets[:, None] * self.axes[2]


def compute_heights(positions: Floats, is_on_globe: bool) -> Floats:
    """Return the ellipsoidal heights of the world `positions` if `is_on_globe`, or else their z."""
    return ellipsoid.to_geodetic(positions)[2] if is_on_globe else positions[..., 2]


def cross_2d(first: Floats, second: Floats) -> Floats:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]


def compute_signed_area(vertices: Floats) -> float:
    """Return the area of the polygon, which is positive if `vertices` are counterclockwise."""
    return float(cross_2d(vertices, np.roll(vertices, -1, axis=0)).sum() / 2)


def is_self_intersecting(vertices: Floats) -> bool:
    ends = np.roll(vertices, -1, axis=0)
    sides = [
        cross_2d((ends - vertices)[:, None], endpoints - vertices[:, None]) for endpoints in (vertices, ends)
    ]
    straddles = sides[0] * sides[1] < 0
    return bool((straddles & straddles.T).any())


def rasterize_polygon(vertices: Floats, xs: Floats, ys: Floats) -> Mask:
    """Return which grid points are inside the polygon, with a row for each of `ys` and a column for `xs`."""
    is_inside = np.zeros((len(ys), len(xs)), bool)
    for start, end in zip(vertices, np.roll(vertices, -1, axis=0), strict=True):
        rows = (start[1] > ys) != (end[1] > ys)
        crossings = start[0] + (ys[rows] - start[1]) * (end[0] - start[0]) / (end[1] - start[1])
        is_inside[rows] ^= xs < crossings[:, None]
    return is_inside


def find_convex_hull(positions: Floats) -> Floats:
    """Return the vertices of the convex hull of `positions`, counterclockwise, by Andrew's monotone chain."""
    ordered, vertices = sorted(positions.tolist()), []
    for sweep in (ordered, ordered[::-1]):
        chain: list[list[float]] = []
        for x, y in sweep:
            while len(chain) > 1:
                (first_x, first_y), (last_x, last_y) = chain[-2:]
                if (last_x - first_x) * (y - first_y) > (last_y - first_y) * (x - first_x):
                    break
                chain.pop()
            chain.append([x, y])
        vertices += chain[:-1]
    return np.array(vertices)


def interpolate_outline_heights(vertices: Floats, positions: Floats) -> Floats:
    """Interpolate the heights of a polygon's `vertices` at the 2D `positions`, by mean value coordinates."""
    offsets = vertices[:, :2] - positions[:, None]
    next_offsets, radii = np.roll(offsets, -1, axis=1), np.maximum(compute_lengths(offsets), 1e-12)
    half_tangents = np.tan(
        np.arctan2(cross_2d(offsets, next_offsets), (offsets * next_offsets).sum(axis=2)) / 2
    )
    weights = (half_tangents + np.roll(half_tangents, 1, axis=1)) / radii
    return weights @ vertices[:, 2] / weights.sum(axis=1)
