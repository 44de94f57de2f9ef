"""Represents every type of bounding volume as an oriented box that is rounded by a radius.

A sphere is a box of size zero, and a tile without a volume has an infinite radius.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from viewer.core.arrays import Floats, Indices, Mask, compute_lengths
from viewer.geo import ellipsoid

CORNER_SIGNS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
_GRID_SIZE = 5
GRID_FRACTIONS = np.moveaxis(np.indices((_GRID_SIZE, _GRID_SIZE)), 0, -1) / (_GRID_SIZE - 1)


@dataclass(frozen=True, eq=False)
class BoundingVolumes:
    """An array of volumes. Each is one row of `rows`, so selecting a subset is a single gather."""

    rows: Floats
    COLUMN_COUNT = 16

    @classmethod
    def from_components(
        cls, centers: Floats, axes: Floats, half_extents: Floats | float, rounding_radii: Floats | float
    ) -> BoundingVolumes:
        volumes = cls(np.empty((len(centers), cls.COLUMN_COUNT)))
        volumes.centers[:] = centers
        volumes.axes[:] = axes
        volumes.half_extents[:] = half_extents
        volumes.rounding_radii[:] = rounding_radii
        return volumes

    @classmethod
    def from_spheres(cls, centers: Floats, radii: Floats | float) -> BoundingVolumes:
        return cls.from_components(centers, np.eye(3), 0, radii)

    @classmethod
    def from_boxes(cls, centers: Floats, half_axes: Floats) -> BoundingVolumes:
        """Create boxes from three `half_axes` each, which may be zero, negative or skewed."""
        # QR completes a flat box's axes to an orthonormal frame, provided that the longest comes first.
        order = np.argsort(-compute_lengths(half_axes), axis=1, kind="stable")
        frame, components = np.linalg.qr(np.take_along_axis(half_axes, order[..., None], axis=1).mT)
        return cls.from_components(centers, frame.mT, np.abs(components).sum(axis=2), 0)

    @classmethod
    def from_points(cls, points: Floats, axes: Floats) -> BoundingVolumes:
        """Create the tightest box with the given `axes` around each set of `points`."""
        projections = points @ axes.mT
        low, high = projections.min(axis=1), projections.max(axis=1)
        return cls.from_components((((low + high) / 2)[:, None] @ axes)[:, 0], axes, (high - low) / 2, 0)

    @classmethod
    def from_regions(cls, regions: Floats) -> BoundingVolumes:
        """Create boxes from rows of (west, south, east, north, min height, max height)."""
        west, south, east, north = regions[:, :4].T
        east = np.where(east < west, east + 2 * np.pi, east)
        spans = np.column_stack([east - west, north - south])
        grid = regions[:, None, None, :2] + GRID_FRACTIONS * spans[:, None, None]
        return cls.from_patches(grid[..., 0], grid[..., 1], regions[:, 4:], compute_lengths(spans))

    @classmethod
    def from_patches(
        cls, longitudes: Floats, latitudes: Floats, heights: Floats, diagonals: Floats
    ) -> BoundingVolumes:
        """Create boxes around ellipsoid patches sampled at `GRID_FRACTIONS`. `diagonals` are in radians."""
        grid = ellipsoid.to_ecef(longitudes[..., None], latitudes[..., None], heights[:, None, None])
        center_index = _GRID_SIZE // 2
        axes = ellipsoid.compute_enu_axes(
            longitudes[:, center_index, center_index], latitudes[:, center_index, center_index]
        )
        volumes = cls.from_points(grid.reshape(len(heights), 2 * _GRID_SIZE**2, 3), axes)
        # The margin covers the curvature of the surface between the samples.
        volumes.half_extents[:] += (ellipsoid.RADIUS * (1 - np.cos(diagonals / (_GRID_SIZE - 1) / 2)))[
            :, None
        ]
        return volumes

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, indices: Indices | Mask | slice | list[int]) -> BoundingVolumes:
        return BoundingVolumes(self.rows[indices])

    def gather_column_major(self, indices: Indices) -> BoundingVolumes:
        """Return the volumes at `indices` in column-major order, which NumPy tests several times faster."""
        return BoundingVolumes(np.asfortranarray(self.rows.take(indices, axis=0)))

    @property
    def centers(self) -> Floats:
        return self.rows[:, :3]

    @property
    def axes(self) -> Floats:
        """Each volume has three orthonormal axes, as rows."""
        return self.rows[:, 3:12].reshape(-1, 3, 3)

    @property
    def half_extents(self) -> Floats:
        return self.rows[:, 12:15]

    @property
    def rounding_radii(self) -> Floats:
        return self.rows[:, 15]

    @property
    def radii(self) -> Floats:
        return compute_lengths(self.half_extents) + self.rounding_radii

    def compute_signed_distances(self, points: Floats) -> Floats:
        """Return the distance from each volume to each column of `points`. It is negative inside.

        `points` may also have a set of columns for each volume.
        """
        face_distances = self.axes @ (points - self.centers[..., None])
        np.abs(face_distances, out=face_distances)
        face_distances -= self.half_extents[..., None]
        inside_distances = np.minimum(face_distances.max(axis=1), 0)
        np.maximum(face_distances, 0, out=face_distances)
        outside_distances = np.sqrt(np.einsum("nik,nik->nk", face_distances, face_distances))
        return outside_distances + inside_distances - self.rounding_radii[:, None]

    def compute_distances(self, point: Floats) -> Floats:
        """Return the distance from each volume to `point`. It is zero inside."""
        columns = self.rows.T
        projections = np.einsum("ijn,jn->in", columns[3:12].reshape(3, 3, -1), point[:, None] - columns[:3])
        face_distances = np.maximum(np.abs(projections) - columns[12:15], 0)
        return np.maximum(np.sqrt(np.einsum("in,in->n", face_distances, face_distances)) - columns[15], 0)

    def compute_projected_radii(self, directions: Floats) -> Floats:
        """Return the extent of each volume from its center along each of the unit `directions`."""
        columns = self.rows.T
        projections = np.abs(directions @ columns[3:12].reshape(3, 3, -1))
        return (np.einsum("ikn,in->kn", projections, columns[12:15]) + columns[15]).T

    def compute_bounds(self, axes: Floats, origin: Floats) -> tuple[Floats, Floats]:
        """Return the minimum and maximum coordinates of all the volumes, along `axes` from `origin`."""
        projected_centers, projected_radii = (
            (self.centers - origin) @ axes.T,
            self.compute_projected_radii(axes),
        )
        return (projected_centers - projected_radii).min(axis=0), (projected_centers + projected_radii).max(
            axis=0
        )

    def apply_transform(self, transform: Floats) -> BoundingVolumes:
        """Return the volumes transformed by `transform`, whose scale must be uniform."""
        scale = float(compute_lengths(transform[:3, 0]))
        centers, rotation = self.centers @ transform[:3, :3].T + transform[:3, 3], transform[:3, :3].T / scale
        return BoundingVolumes.from_components(
            centers, self.axes @ rotation, self.half_extents * scale, self.rounding_radii * scale
        )

    def compute_union(self, axes: Floats) -> BoundingVolumes:
        """Return one box with the given `axes` around all the volumes."""
        low, high = self.compute_bounds(axes, np.zeros(3))
        return BoundingVolumes.from_components(((low + high) / 2 @ axes)[None], axes, (high - low) / 2, 0)

    def compute_corners(self) -> Floats:
        offsets = CORNER_SIGNS * (self.half_extents + self.rounding_radii[:, None])[:, None]
        return (self.centers[:, None] + offsets @ self.axes).reshape(-1, 3)
