"""Defines pointer events, independently of any GUI library."""

import math
from dataclasses import dataclass
from enum import Enum, auto

from viewer.core.arrays import Floats
from viewer.geo.view import View

type Pixel = tuple[float, float]
"""Image coordinates, from the top left."""

PRIMARY_BUTTON = 0


class PointerAction(Enum):
    MOVE = auto()
    PRESS = auto()
    RELEASE = auto()


@dataclass(frozen=True)
class PointerEvent:
    action: PointerAction
    pixel: Pixel | None
    """None while the pointer is over a panel or outside the window."""
    button: int = PRIMARY_BUTTON


def measure_pixel_distance(view: View, position: Floats, pixel: Pixel) -> float:
    """Return the distance from `pixel` to the image of `position`, or infinity if that is behind `view`."""
    projected = view.project(position)
    return math.dist(projected, pixel) if projected else math.inf
