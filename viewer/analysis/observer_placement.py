"""Finds where an observer stands after a click."""

from collections.abc import Callable
from itertools import product

import numpy as np

from viewer.core.arrays import Floats, compute_lengths
from viewer.geo.view import View

_SAMPLE_OFFSETS_PX = (-3, 0, 3)
# A surface is a wall if the cosine between its normal and up is at most this.
_MAX_WALL_COSINE = 0.5
# A position from the depth buffer is at most this many pixels off an oblique wall.
_DEPTH_ERROR_PX = 2
_WALL_DISTANCE_PER_EYE_HEIGHT = 0.15


def find_observer_foot(
    read_position: Callable[[float, float], Floats | None],
    view: View,
    up: Floats,
    pixel: tuple[float, float],
    eye_height: float,
) -> Floats | None:
    """Return the surface position at `pixel` or, if that is on a wall, a position just in front of it.

    `read_position` returns the world position that is drawn at a pixel of `view`, or None.
    """
    if (position := read_position(*pixel)) is None:
        return None
    neighbors = [read_position(pixel[0] + x, pixel[1] + y) for x, y in product(_SAMPLE_OFFSETS_PX, repeat=2)]
    offsets = np.array([each for each in neighbors if each is not None]) - position
    # The nearer half lies on the clicked surface, even at its edge.
    offsets = offsets[compute_lengths(offsets) <= 2 * np.median(compute_lengths(offsets))]
    if len(offsets) < 4:
        return position
    normal = np.linalg.svd(offsets - offsets.mean(axis=0))[2][2]
    if abs(normal @ up) > _MAX_WALL_COSINE:
        return position
    view_direction = position - view.origin if view.is_perspective else view.axes[2]
    distance = _DEPTH_ERROR_PX * view.get_pixel_size(position) + _WALL_DISTANCE_PER_EYE_HEIGHT * eye_height
    return position - np.sign(normal @ view_direction) * distance * normal
