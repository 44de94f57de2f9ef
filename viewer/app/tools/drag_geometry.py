"""Converts the motion of the pointer into the motion of a handle along a line or within a plane."""

from typing import NamedTuple

import numpy as np

from viewer.app.tools.pointer import Pixel
from viewer.core.arrays import Floats, compute_lengths, normalize_vectors
from viewer.geo.view import View

# Below this sine of the angle to the line of view, a small pointer motion would move a handle very far.
MIN_VIEW_SINE = 0.08


class Ray(NamedTuple):
    origin: Floats
    direction: Floats


def create_ray(view: View, pixel: Pixel, depth: float) -> Ray:
    """Return the ray through `pixel`. A `depth` on the scale of the data keeps its direction precise."""
    origin = view.unproject(*pixel, 0)
    return Ray(origin, normalize_vectors(view.unproject(*pixel, depth) - origin))


def compute_axis_offset(position: Floats, axis: Floats, start: Ray, end: Ray) -> float:
    """Return how far the pointer moved from `start` to `end`, along the unit `axis` through `position`."""
    normal = start.direction - (start.direction @ axis) * axis
    if compute_lengths(normal) < MIN_VIEW_SINE:
        return 0
    return float(compute_plane_offset(position, normalize_vectors(normal), start, end) @ axis)


def compute_plane_offset(position: Floats, normal: Floats, start: Ray, end: Ray) -> Floats:
    """Return the pointer's motion in the plane through `position`, stopping short of the plane's horizon."""
    intersections, sign = [], np.sign(start.direction @ normal)
    for origin, direction in (start, end):
        cosine = sign * max(sign * (direction @ normal), MIN_VIEW_SINE / 2)
        intersections.append(origin + direction * ((position - origin) @ normal) / cosine)
    return np.asarray(intersections[1] - intersections[0])
