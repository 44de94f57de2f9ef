"""Defines the upright clip box, outside of which nothing is drawn."""

import math
from typing import NamedTuple

import numpy as np

from viewer.core.arrays import Floats, Mask
from viewer.geo.volumes import BoundingVolumes

MIN_CLIP_SIZE = 0.001


class ClipVolume(NamedTuple):
    """`length` is measured along `heading`, in degrees clockwise from north. A size of 0 is unbounded."""

    centre: tuple[float, float, float]
    width: float
    length: float
    height: float
    heading: float = 0

    @property
    def sizes(self) -> Floats:
        return np.array([self.width, self.length, self.height], float)

    @property
    def half_extents(self) -> Floats:
        return np.where(self.sizes > 0, self.sizes / 2, np.inf)

    def get_axes(self, site_axes: Floats) -> Floats:
        """Return the width, length and height directions in world coordinates, as rows."""
        sin, cos = math.sin(math.radians(self.heading)), math.cos(math.radians(self.heading))
        return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) @ site_axes

    def contains_points(self, positions: Floats, site_axes: Floats, margins: Floats | float = 0) -> Mask:
        """Return which rows of the world `positions` are inside the box, extended by `margins`."""
        offsets = (positions - np.array(self.centre)) @ self.get_axes(site_axes).T
        return np.asarray((np.abs(offsets) <= self.half_extents + margins).all(axis=-1))

    def intersects_volumes(self, volumes: BoundingVolumes, site_axes: Floats) -> Mask:
        return self.contains_points(
            volumes.centers, site_axes, volumes.compute_projected_radii(self.get_axes(site_axes))
        )

    def translate_by(self, offset: Floats) -> ClipVolume:
        x, y, z = (np.array(self.centre) + offset).tolist()
        return self._replace(centre=(x, y, z))

    def resize_axis(self, axis: int, size: float) -> ClipVolume:
        width, length, height = np.where(np.arange(3) == axis, size, self.sizes).tolist()
        return self._replace(width=width, length=length, height=height)

    def move_face(self, axis: int, sign: int, distance: float, site_axes: Floats) -> ClipVolume:
        """Move the `sign` face of `axis` outward by `distance`, and keep the opposite face fixed."""
        size = max(self.sizes[axis] + distance, MIN_CLIP_SIZE)
        return self.resize_axis(axis, size).translate_by(
            sign * (size - self.sizes[axis]) / 2 * self.get_axes(site_axes)[axis]
        )
