"""Defines the options that orient, scale and position converted splats."""

import math
from dataclasses import dataclass

import numpy as np

from viewer.core.arrays import Floats
from viewer.document.values import parse_position
from viewer.geo import ellipsoid
from viewer.geo.placement import LocalOrigin, Placement
from viewer.geo.site import is_root_on_globe
from viewer.geo.volumes import BoundingVolumes


@dataclass(frozen=True)
class SplatOptions:
    """The angles and `scale` define a `Placement` about the center of the splats' bulk.

    `at` is the target position of that center: longitude and latitude in degrees, and ellipsoidal height.
    """

    up_axis: str | None = None
    heading: float = 0
    pitch: float = 0
    roll: float = 0
    scale: float = 1
    at: tuple[float, float, float] | None = None

    def compute_transform(self, outline: Floats) -> Floats:
        """Return the root transform for splats whose bulk is bounded by the positions in `outline`."""
        if (placement := self._create_placement()) == Placement():
            return np.eye(4)
        bulk = BoundingVolumes.from_points(outline[None], np.eye(3)[None])
        return placement.compute_transform(
            LocalOrigin(parse_position(bulk.centers[0]), is_root_on_globe(bulk, np.eye(4)))
        )

    def _create_placement(self) -> Placement:
        anchor = None
        if self.at is not None:
            longitude, latitude, height = self.at
            anchor = LocalOrigin(
                parse_position(ellipsoid.to_ecef(math.radians(longitude), math.radians(latitude), height)),
                True,
            )
        return Placement(turn=(self.heading, self.pitch, self.roll), scale=self.scale, anchor=anchor)
