"""Samples primitive surfaces at one spacing, since the viewer draws all points of a tile at one size."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from demo.noise import sample_noise, to_rgb
from viewer.core.arrays import Floats, Indices, Mask, compute_lengths, concatenate_ranges, normalize_vectors

SPACING = 0.24
UP = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True)
class PointCloud:
    """Points in meters east, north and up. `normals` only affect generation, and are not written."""

    positions: Floats
    normals: Floats
    colors: Floats

    @classmethod
    def from_arrays(cls, positions: Floats, normals: Floats, color: str | Floats) -> PointCloud:
        return cls(
            positions, *(np.broadcast_to(column, positions.shape) for column in (normals, to_rgb(color)))
        )

    def select_points(self, selection: Mask | Indices) -> PointCloud:
        return PointCloud(self.positions[selection], self.normals[selection], self.colors[selection])

    def paint_points(self, color: str | Floats, mask: Mask) -> PointCloud:
        return replace(self, colors=np.where(mask[:, None], to_rgb(color), self.colors))

    def scale_brightness(self, brightness: Floats) -> PointCloud:
        return replace(self, colors=self.colors * brightness[:, None])

    def add_color_noise(self, size: float, strength: float) -> PointCloud:
        return self.scale_brightness(1 + strength * sample_noise(self.positions, size, 2))

    def transform_to(self, translation: ArrayLike, bearing: float = 0) -> PointCloud:
        """Rotate the cloud clockwise, so that its north side faces `bearing`, and then add `translation`."""
        east, north = get_heading_vector(bearing)
        axes = np.array([[north, -east, 0], [east, north, 0], UP])
        return PointCloud(self.positions @ axes + np.asarray(translation), self.normals @ axes, self.colors)


def merge_clouds(clouds: Iterable[PointCloud]) -> PointCloud:
    columns = zip(*((cloud.positions, cloud.normals, cloud.colors) for cloud in clouds), strict=True)
    return PointCloud(*(np.concatenate(column, dtype=np.float32) for column in columns))


def select_one_per_voxel(positions: Floats, voxel_size: float) -> Indices:
    """Return the index of the point nearest to the center of each voxel. The origin is a voxel center."""
    voxels = np.floor(positions / voxel_size + 0.501).astype(int)
    keys = np.ravel_multi_index(tuple((voxels - voxels.min(axis=0)).T), np.ptp(voxels, axis=0) + 1)
    order = np.lexsort((compute_lengths(positions - voxels * voxel_size), keys))
    return order[np.unique(keys[order], return_index=True)[1]]


def get_heading_vector(bearing: float) -> Floats:
    return np.array([np.sin(np.radians(bearing)), np.cos(np.radians(bearing))])


def get_sample_fractions(length: float) -> Floats:
    """Divide `length` into intervals of about `SPACING`, and return their centers as fractions of it."""
    count = max(1, round(length / SPACING))
    return (np.arange(count) + 0.5) / count


def build_panel(corner: ArrayLike, u_edge: ArrayLike, v_edge: ArrayLike, color: str) -> PointCloud:
    """Return a rectangle with the edges `u_edge` and `v_edge`, whose normal is their cross product."""
    sides = np.array([u_edge, v_edge], float)
    fractions = np.stack(
        np.meshgrid(*(get_sample_fractions(length) for length in compute_lengths(sides))), axis=-1
    ).reshape(-1, 2)
    return PointCloud.from_arrays(
        np.asarray(corner) + fractions @ sides, normalize_vectors(np.cross(*sides)), color
    )


def build_wall(width: float, height: float, color: str) -> PointCloud:
    """Return a north-facing wall whose bottom edge is centered on the origin."""
    return build_panel((width / 2, 0, 0), (-width, 0, 0), (0, 0, height), color)


def build_four_walls(front: PointCloud, side: PointCloud, width: float, depth: float) -> PointCloud:
    """Return the four sides of a building, using each of `front` and `side` twice."""
    return merge_clouds(
        face.transform_to((0, extent / 2, 0)).transform_to((0, 0, 0), bearing)
        for face, extent, bearing in (
            (front, depth, 0),
            (side, width, 90),
            (front, depth, 180),
            (side, width, 270),
        )
    )


def build_box(width: float, depth: float, height: float, color: str) -> PointCloud:
    top = build_panel((-width / 2, -depth / 2, height), (width, 0, 0), (0, depth, 0), color)
    return merge_clouds(
        [
            build_four_walls(
                build_wall(width, height, color), build_wall(depth, height, color), width, depth
            ),
            top,
        ]
    )


def build_rod(start: ArrayLike, end: ArrayLike, color: str) -> PointCloud:
    span = np.subtract(end, start, dtype=float)
    return PointCloud.from_arrays(
        np.asarray(start) + get_sample_fractions(1.5 * float(compute_lengths(span)))[:, None] * span,
        UP,
        color,
    )


def revolve_profile(profile: Sequence[tuple[float, float]], color: str) -> PointCloud:
    """Return the surface of revolution of `profile`, which lists (radius, height) from the bottom up."""
    corners = np.array(profile, float)
    arc_lengths = np.append(0, np.cumsum(compute_lengths(np.diff(corners, axis=0))))
    sample_arc_lengths = get_sample_fractions(arc_lengths[-1]) * arc_lengths[-1]
    radii, heights = (np.interp(sample_arc_lengths, arc_lengths, column) for column in corners.T)
    slopes = normalize_vectors(np.diff(corners, axis=0))[np.searchsorted(arc_lengths, sample_arc_lengths) - 1]
    counts = np.ceil(2 * np.pi * radii / SPACING).astype(int).clip(1)
    ring = np.repeat(np.arange(len(counts)), counts)
    angles = 2 * np.pi * concatenate_ranges(np.zeros_like(counts), counts) / counts[ring]
    radial = np.stack([np.sin(angles), np.cos(angles), 0 * angles], axis=-1)
    positions = radial * radii[ring, None] + UP * heights[ring, None]
    return PointCloud.from_arrays(positions, radial * slopes[ring, 1:] - UP * slopes[ring, :1], color)


def build_spheroid(radius: float, half_height: float, color: str) -> PointCloud:
    angles = np.linspace(0, np.pi, 13)
    return revolve_profile(
        list(zip(radius * np.sin(angles), -half_height * np.cos(angles), strict=True)), color
    )


def roughen_surface(cloud: PointCloud, size: float, depth: float) -> PointCloud:
    """Displace `cloud` along its normals by noise, and darken the recesses."""
    displacements = sample_noise(cloud.positions, size, 2)
    return replace(
        cloud, positions=cloud.positions + cloud.normals * depth * displacements[:, None]
    ).scale_brightness(1 + 0.15 * displacements)
