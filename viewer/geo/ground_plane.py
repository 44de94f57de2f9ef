"""Defines the ground plane as a surface. `shaders/include/ground_plane.glsl` draws the same one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from viewer.core.arrays import Floats, Mask, compute_lengths
from viewer.geo import ellipsoid
from viewer.geo.site import Site, get_enu_axes
from viewer.geo.view import View

_TOLERANCE_PER_RADIUS = 2e-5


@dataclass(frozen=True)
class GroundPlane:
    """A level disk. On the globe it follows the Earth's curvature, so that it has one height everywhere."""

    center_coordinates: tuple[float, ...]
    radius: float
    is_on_globe: bool
    hides_content: bool
    """Whether content below it is hidden from a camera above it."""
    is_shadow_catcher: bool = False
    """Whether it only shows shadows on the background, and is no surface for picks or analyses."""

    @classmethod
    def from_height(cls, site: Site, world_height: float, hides_content: bool) -> GroundPlane:
        offset = world_height - get_world_heights(site.bulk_center, site.is_on_globe)
        center = site.bulk_center + offset * site.get_up_vector(site.bulk_center)
        return cls(tuple(center.tolist()), site.ground_radius, site.is_on_globe, hides_content)

    @property
    def center(self) -> Floats:
        return np.array(self.center_coordinates)

    @cached_property
    def up(self) -> Floats:
        """The normal at `center`."""
        return get_enu_axes(self.center, self.is_on_globe)[2]

    @property
    def curvature(self) -> float:
        return self.is_on_globe / ellipsoid.RADIUS

    @property
    def world_height(self) -> float:
        return float(get_world_heights(self.center, self.is_on_globe))

    @property
    def tolerance(self) -> float:
        """A position within this distance of the plane is on it."""
        return _TOLERANCE_PER_RADIUS * self.radius

    def compute_heights(self, positions: Floats) -> Floats:
        """Return the signed distances of `positions` from the plane, to first order in its curvature."""
        offsets = positions - self.center
        return offsets @ self.up + self.curvature / 2 * np.einsum("...i,...i", offsets, offsets)

    def contains_in_plan(self, positions: Floats) -> Mask:
        offsets = positions - self.center
        return compute_lengths(offsets - (offsets @ self.up)[..., None] * self.up) <= self.radius

    def is_below(self, position: Floats) -> bool:
        return bool(self.contains_in_plan(position) and self.compute_heights(position) >= -self.tolerance)

    def is_above(self, position: Floats) -> bool:
        return bool(self.contains_in_plan(position) and self.compute_heights(position) < -self.tolerance)

    def intersect_lines(self, origins: Floats, directions: Floats, is_from_below: bool = False) -> Floats:
        """Return the multiples of `directions` at which lines cross the disk downwards or upwards, or NaN.

        A multiple is negative if the crossing is behind its origin.
        """
        offsets, heights = origins - self.center, self.compute_heights(origins)
        sign = 1 if is_from_below else -1
        slopes = sign * np.einsum("...i,...i", directions, self.up + self.curvature * offsets)
        bends = self.curvature * np.einsum("...i,...i", directions, directions)
        with np.errstate(divide="ignore", invalid="ignore"):
            sums = slopes + np.sqrt(slopes**2 - 2 * bends * heights)
            multiples = -2 * sign * heights / sums
            distances = compute_lengths(offsets + multiples[..., None] * directions)
        return np.where(distances <= self.radius, multiples, np.nan)

    def find_crossings(self, origin: Floats, directions: Floats) -> Floats:
        """Return the multiples of `directions` at which rays first cross the disk, or infinity."""
        multiples = self.intersect_lines(origin, directions, bool(self.compute_heights(origin) < 0))
        return np.where(multiples >= 0, multiples, np.inf)

    def find_drawn_position(self, view: View, pixel: Floats, content: Floats | None) -> Floats | None:
        """Return where `view` shows the plane at `pixel`, from the top left, or None.

        `content` is the position of the content that was rasterized there, if any.
        """
        if content is not None and not (self.hides_content and self.is_above(content)):
            return None
        x, y = pixel
        origin = view.unproject(x, y, 0)
        direction = view.unproject(x, y, self.radius) - origin
        multiple = float(self.intersect_lines(origin, direction))
        is_hit = multiple > 0 if view.is_perspective else np.isfinite(multiple)
        return origin + multiple * direction if is_hit else None


def get_world_heights(positions: Floats, is_on_globe: bool) -> Floats:
    """Return the heights of `positions` above the ellipsoid, or else their z."""
    return ellipsoid.to_geodetic(positions)[2] if is_on_globe else positions[..., 2]
