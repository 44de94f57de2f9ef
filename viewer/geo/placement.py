"""Defines the translation, rotation and scale that a user applies to a layer."""

import math
from dataclasses import dataclass

import numpy as np

from viewer.core import limits
from viewer.core.arrays import Floats
from viewer.core.errors import UsageError
from viewer.geo.rotations import create_rotation
from viewer.geo.site import get_enu_axes

type Triple = tuple[float, float, float]


@dataclass(frozen=True)
class LocalOrigin:
    """The origin of an east-north-up frame, as a world position."""

    position: Triple
    on_globe: bool

    @property
    def enu_to_world(self) -> Floats:
        """This is the 4x4 transform from east-north-up coordinates at `position` to world coordinates."""
        transform = np.eye(4)
        transform[:3, :3], transform[:3, 3] = (
            get_enu_axes(np.array(self.position), self.on_globe).T,
            self.position,
        )
        return transform


@dataclass(frozen=True)
class Placement:
    """Scales and rotates a layer about `pivot`, maps `pivot` to `anchor`, and then translates by `move`.

    `move` is east, north and up. `turn` is heading, pitch and roll in degrees: clockwise from above, then
    north end up, then east side down. `pivot` defaults to the layer's center, and `anchor` to the pivot.
    """

    move: Triple = (0, 0, 0)
    turn: Triple = (0, 0, 0)
    scale: float = 1
    pivot: LocalOrigin | None = None
    anchor: LocalOrigin | None = None

    def __post_init__(self) -> None:
        for name in ("move", "turn"):
            values = np.ravel(getattr(self, name)).astype(float)
            if len(values) != 3 or not (np.abs(values) <= limits.MAX_COORDINATE).all():
                raise UsageError(
                    f"placement {name} is {values.tolist()}; "
                    f"expected three finite numbers within ±{limits.MAX_COORDINATE:g}"
                )
            object.__setattr__(self, name, tuple(values.tolist()))
        object.__setattr__(self, "scale", float(self.scale))
        if not 1e-6 <= self.scale <= 1e6:
            raise UsageError(f"placement scale is {self.scale}; expected 1e-06 to 1e+06")

    def compute_transform(self, pivot: LocalOrigin) -> Floats:
        """Return the 4x4 world transform of this placement, for the resolved `pivot`."""
        rotation = np.eye(3)
        for axis, degrees in zip(([0, 0, -1.0], [1.0, 0, 0], [0, 1.0, 0]), self.turn, strict=True):
            rotation = rotation @ create_rotation(np.array(axis), math.radians(degrees)).T
        local_transform = np.eye(4)
        local_transform[:3, :3], local_transform[:3, 3] = rotation * self.scale, self.move
        return (self.anchor or pivot).enu_to_world @ local_transform @ np.linalg.inv(pivot.enu_to_world)
