"""Describes the location of the data: its extent, its up direction, and whether it is on the globe."""

import math
from dataclasses import dataclass

import numpy as np

from viewer.core.arrays import Floats, compute_lengths, normalize_vectors
from viewer.geo import ellipsoid
from viewer.geo.camera import Camera
from viewer.geo.source_system import SourceSystem
from viewer.geo.view import View
from viewer.geo.volumes import BoundingVolumes

UNKNOWN_UNIT = "units"
MAX_DEPTH_RADIUS_RATIO = 256
"""A linear 24-bit depth range can extend this many bulk radii from the bulk and still resolve it."""
_MAX_TERRAIN_HEIGHT = 9000
# An extent that exceeds the bulk by more than this ratio does not indicate the bulk's location.
_MAX_EXTENT_RATIO = 10
_MAX_TILT = math.radians(0.5)
_OVERVIEW_AZIMUTH, _OVERVIEW_ELEVATION = 160, 33


@dataclass(frozen=True, eq=False)
class Site:
    """The location of all layers. `box` is one box around all content, with east, north and up axes."""

    box: BoundingVolumes
    bulk: BoundingVolumes
    """This box has the same axes, and tightly encloses the decoded content without its outliers."""
    is_on_globe: bool
    height_datum: str = ""
    """This is the vertical datum of world heights on the globe. It is empty for the ellipsoid."""
    source_systems: tuple[SourceSystem | None, ...] = ()
    """Each layer that determines the coordinates has an entry: its own CRS if it is a scan, or else None."""

    @classmethod
    def from_volumes(
        cls,
        volumes: BoundingVolumes,
        is_on_globe: bool,
        height_datum: str = "",
        source_systems: tuple[SourceSystem | None, ...] = (),
        bulks: BoundingVolumes | None = None,
    ) -> Site:
        """Return the site around `volumes`, which contain all content. `bulks` exclude its outliers."""
        bulks = bulks or volumes
        axes = get_enu_axes(bulks.centers[0], is_on_globe)
        box, bulk = volumes.compute_union(axes), bulks.compute_union(axes)
        if box.radii[0] == 0:
            box.half_extents[:] = 0.5  # A single point needs a nonzero size for camera framing.
        return cls(
            box, bulk if bulk.radii[0] else box, is_on_globe, height_datum * is_on_globe, source_systems
        )

    @property
    def unit(self) -> str:
        """This is the name of the world unit, which is unknown for data that is not on the globe."""
        return "m" if self.is_on_globe else UNKNOWN_UNIT

    @property
    def centre(self) -> Floats:
        return self.box.centers[0]

    @property
    def axes(self) -> Floats:
        return self.box.axes[0]

    @property
    def radius(self) -> float:
        return float(self.box.radii[0])

    @property
    def bottom_center(self) -> Floats:
        """This is the center of the bottom face of `box`."""
        return self.centre - self.axes[2] * self.box.half_extents[0, 2]

    @property
    def bulk_center(self) -> Floats:
        return self.bulk.centers[0]

    @property
    def bulk_radius(self) -> float:
        return float(self.bulk.radii[0])

    @property
    def ground_center(self) -> Floats:
        """This is the center of the bottom face of `bulk`."""
        return self.bulk_center - self.axes[2] * self.bulk.half_extents[0, 2]

    @property
    def ground_radius(self) -> float:
        return 2.5 * self.bulk_radius

    def limit_bounds(self, radius_ratio: float) -> BoundingVolumes:
        """Return `box`, or a sphere of `radius_ratio` bulk radii around the bulk if that is smaller."""
        radius = radius_ratio * self.bulk_radius
        return self.box if self.radius <= radius else BoundingVolumes.from_spheres(self.bulk.centers, radius)

    def get_depth_bounds(self, view: View) -> BoundingVolumes:
        """Return the volume that the depth range of `view` must span.

        An orthographic view that resolves the bulk excludes outliers that would reduce depth precision.
        """
        resolves_bulk = (
            not view.is_perspective
            and view.scale * self.bulk_radius > 1
            and view.intersects_volumes(self.bulk)[0]
        )
        return self.limit_bounds(MAX_DEPTH_RADIUS_RATIO) if resolves_bulk else self.box

    @property
    def location(self) -> tuple[float, float] | None:
        """This is the bulk's longitude and latitude in degrees, or None if it is not on the globe."""
        if not self.is_on_globe:
            return None
        longitude, latitude, _ = ellipsoid.to_geodetic(self.bulk_center)
        return math.degrees(longitude), math.degrees(latitude)

    def get_up_vector(self, position: Floats) -> Floats:
        return get_enu_axes(position, self.is_on_globe)[2]

    def is_level_at(self, position: Floats) -> bool:
        """Return whether the up vector at `position` is within `_MAX_TILT` of the site's up axis."""
        return bool(self.get_up_vector(position) @ self.axes[2] > math.cos(_MAX_TILT))

    def get_direction(self, azimuth: float, elevation: float) -> Floats:
        """Return the unit vector at `azimuth` degrees clockwise from north and `elevation` degrees up."""
        azimuth_radians, elevation_radians = math.radians(azimuth), math.radians(elevation)
        horizontal_length = math.cos(elevation_radians)
        return (
            np.array(
                [
                    math.sin(azimuth_radians) * horizontal_length,
                    math.cos(azimuth_radians) * horizontal_length,
                    math.sin(elevation_radians),
                ]
            )
            @ self.axes
        )

    @property
    def overview_camera(self) -> Camera:
        """This camera has the default orientation. Its position must still be fitted to the content."""
        return Camera(
            self.bulk_center, -self.get_direction(_OVERVIEW_AZIMUTH, _OVERVIEW_ELEVATION), self.axes[2]
        )


def get_enu_axes(position: Floats, is_on_globe: bool) -> Floats:
    """Return the east, north and up unit vectors at `position`, as rows."""
    return ellipsoid.compute_enu_axes(*ellipsoid.to_geodetic(position)[:2]) if is_on_globe else np.eye(3)


def is_bulk_on_globe(outline: Floats, extent: BoundingVolumes, transform: Floats) -> bool:
    """Return whether content with the bulk `outline`, in a root tile with `extent`, is on the globe."""
    bulk = BoundingVolumes.from_points(outline[None], np.eye(3)[None])
    return is_root_on_globe(
        bulk if 0 < _MAX_EXTENT_RATIO * bulk.radii[0] < extent.radii[0] else extent, transform
    )


def fit_enu_box(positions: Floats, is_on_globe: bool) -> BoundingVolumes:
    """Return the tightest box around `positions` whose axes are east, north and up."""
    center = (positions.min(axis=0) + positions.max(axis=0)) / 2
    return BoundingVolumes.from_points(positions[None], get_enu_axes(center, is_on_globe)[None])


def is_root_on_globe(root: BoundingVolumes, transform: Floats) -> bool:
    """Return whether the tile with the volume `root` is in ECEF coordinates, not local or projected ones."""
    center, radius = root.centers[0], root.radii[0]
    if abs(compute_lengths(center) - ellipsoid.RADIUS) > 50_000 + radius:
        return False
    if abs(center[2]) > _MAX_TERRAIN_HEIGHT:
        return True
    if radius > ellipsoid.RADIUS / 2:
        return bool(root.compute_projected_radii(np.eye(3))[0, 2] > 10 * _MAX_TERRAIN_HEIGHT)
    # A z in the range of terrain heights means either the equator, or projected coordinates whose norm is
    # near the Earth's radius. Data on the globe has a radial z axis, or is thinner radially than along z.
    radial_direction = normalize_vectors(center)
    if normalize_vectors(transform[:3, 2]) @ radial_direction > 0.9:
        return True
    radial_thickness, z_thickness = root.compute_projected_radii(
        np.stack([radial_direction, np.array([0, 0, 1.0])])
    )[0]
    return bool(radial_thickness <= 1.01 * z_thickness and not _is_in_utm_range(center))


def _is_in_utm_range(center: Floats) -> bool:
    """Return whether `center` is a plausible UTM position. As ECEF, it would be in the Indian Ocean."""
    return bool(100_000 < center[0] < 900_000 and center[1] > 0)
