"""The change of world coordinates between two placements of a layer."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from viewer.core.arrays import Floats
from viewer.geo.placement import LocalOrigin, Placement
from viewer.geo.site import get_enu_axes


@dataclass(frozen=True, eq=False)
class LayerMotion:
    layer_id: int
    transform: Floats
    was_on_globe: bool
    is_on_globe: bool

    @classmethod
    def from_placements(
        cls, layer_id: int, before: Placement | None, after: Placement | None, default_pivot: LocalOrigin
    ) -> Self:
        """`default_pivot` is the center of the layer where its file has it."""
        transforms, on_globe = [], []
        for placement in (before, after):
            pivot = (placement and placement.pivot) or default_pivot
            transforms.append(placement.compute_transform(pivot) if placement else np.eye(4))
            on_globe.append(((placement and placement.anchor) or pivot).on_globe)
        return cls(layer_id, transforms[1] @ np.linalg.inv(transforms[0]), *on_globe)

    @property
    def scale(self) -> float:
        return float(np.cbrt(np.linalg.det(self.transform[:3, :3])))

    def move_positions(self, positions: ArrayLike) -> Floats:
        return np.asarray(positions) @ self.transform[:3, :3].T + self.transform[:3, 3]

    def rotate_heading(self, heading: float, position: ArrayLike) -> float:
        """Return the new value of `heading`, in degrees clockwise from north at the old `position`."""
        angle, axes = math.radians(heading), get_enu_axes(np.asarray(position), self.was_on_globe)
        direction = self.transform[:3, :3] @ ([math.sin(angle), math.cos(angle), 0] @ axes)
        east, north, _ = get_enu_axes(self.move_positions(position), self.is_on_globe) @ direction
        return round(math.degrees(math.atan2(east, north)), 6) % 360
