"""Defines the projection from the world to a pixel grid, for a camera or a shadow cascade."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from viewer.core.arrays import Floats, Mask, normalize_vectors
from viewer.geo.camera import Camera
from viewer.geo.volumes import BoundingVolumes

_VOLUME_MARGIN_FRACTION = 0.05


@dataclass(frozen=True, eq=False)
class View:
    """View space has x to the right, y up and z forward, in world units from `origin`.

    `scale` is the focal length in pixels or, in an orthographic view, pixels per world unit.
    """

    origin: Floats
    axes: Floats
    scale: float
    size: tuple[int, int]
    is_perspective: bool

    @classmethod
    def from_camera(cls, camera: Camera, size: tuple[int, int]) -> View:
        if camera.ortho_height:
            return cls(
                camera.position, camera.axes, size[1] / camera.ortho_height, size, is_perspective=False
            )
        return cls(camera.position, camera.axes, camera.get_focal_length(size[1]), size, is_perspective=True)

    def reduce_resolution(self, factor: float) -> View:
        """Return the same view with the width and height divided by `factor`, rounded up."""
        width, height = (math.ceil(side / factor) for side in self.size)
        return replace(self, size=(width, height), scale=self.scale * height / self.size[1])

    def has_same_pose(self, other: View) -> bool:
        return np.array_equal(self.origin, other.origin) and np.array_equal(self.axes, other.axes)

    @cached_property
    def _side_planes(self) -> tuple[Floats, Floats]:
        """These are the four side planes in view space: inward normals, and the origin's distance to each."""
        normals = np.array([[1.0, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0]])
        half_widths = np.repeat(self.size, 2) / 2 / self.scale
        if not self.is_perspective:
            return normals, half_widths
        normals[:, 2] = half_widths
        return normalize_vectors(normals), np.zeros(4)

    @cached_property
    def _world_side_planes(self) -> tuple[Floats, Floats]:
        """These are the side planes in world space: inward normals, and the offset along each."""
        normals, offsets = self._side_planes
        normals = normals @ self.axes
        return normals, (normals @ self.origin - offsets)[:, None]

    def to_view(self, positions: Floats) -> Floats:
        return (positions - self.origin) @ self.axes.T

    def intersects_spheres(self, view_centers: Floats, radii: Floats) -> Mask:
        normals, offsets = self._side_planes
        return (normals @ view_centers.T + offsets[:, None]).min(axis=0) >= -radii

    def intersects_volumes(self, volumes: BoundingVolumes) -> Mask:
        normals, plane_offsets = self._world_side_planes
        return (normals @ volumes.centers.T + volumes.compute_projected_radii(normals).T - plane_offsets).min(
            axis=0
        ) >= 0

    def get_pixels_per_unit(self, distances: Floats) -> Floats:
        """Return the number of pixels per world unit at each of `distances`."""
        if self.is_perspective:
            return self.scale / np.maximum(distances, 1e-9)
        return np.full(len(distances), self.scale)

    def get_pixel_size(self, position: Floats) -> float:
        """Return the size of one pixel at `position`, in world units."""
        return float(1 / self.get_pixels_per_unit(self.to_view(position)[2:])[0])

    def compute_pixel_offsets(self) -> Floats:
        """Return the view-space x and y of each pixel's center at a depth of 1, with the bottom row first."""
        columns, rows = ((np.arange(count) + (1 - count) / 2) / self.scale for count in self.size)
        return np.stack(np.meshgrid(columns, rows), axis=-1)

    def project(self, position: Floats) -> tuple[float, float] | None:
        """Return the pixel coordinates of `position` from the top left, or None if it is behind the view."""
        x, y, depth = self.to_view(position)
        if depth <= 0:
            return None
        scale = self.get_pixels_per_unit(np.array([depth]))[0]
        return self.size[0] / 2 + x * scale, self.size[1] / 2 - y * scale

    def unproject(self, x: float, y: float, depth: float) -> Floats:
        """Return the world position at `depth` for the pixel coordinates (`x`, `y`) from the top left."""
        view_xy = np.array([x - self.size[0] / 2, self.size[1] / 2 - y]) / self.scale
        return self.origin + np.append(view_xy * (depth if self.is_perspective else 1), depth) @ self.axes


@dataclass(frozen=True, eq=False)
class DepthView(View):
    """A view with near and far planes. It may be only a few pixels wide, so volume culling has a margin."""

    near: float
    far: float

    def intersects_spheres(self, view_centers: Floats, radii: Floats) -> Mask:
        return super().intersects_spheres(view_centers, radii) & self._overlaps_depth_range(
            view_centers[:, 2], radii
        )

    def intersects_volumes(self, volumes: BoundingVolumes) -> Mask:
        # Points and splats extend beyond the volume that bounds their centers.
        volumes = BoundingVolumes.from_components(
            volumes.centers,
            volumes.axes,
            volumes.half_extents,
            volumes.rounding_radii + _VOLUME_MARGIN_FRACTION * volumes.radii,
        )
        depths = self.to_view(volumes.centers)[:, 2]
        return super().intersects_volumes(volumes) & self._overlaps_depth_range(
            depths, volumes.compute_projected_radii(self.axes[2:])[:, 0]
        )

    def _overlaps_depth_range(self, depths: Floats, radii: Floats) -> Mask:
        return (depths + radii >= self.near) & (depths - radii <= self.far)
