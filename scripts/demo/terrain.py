"""Generates the island's height field and its surface points."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from demo import layout
from demo.noise import sample_noise, smoothstep
from demo.shapes import SPACING, PointCloud, build_spheroid, roughen_surface, select_one_per_voxel
from viewer.core.arrays import Floats, Mask, compute_lengths, concatenate_ranges, normalize_vectors

# The grid is finer than the point spacing, so that displacing the cliffs leaves no holes.
_CELL_SIZE = SPACING / 2
# Each ellipse is (east, north, east semi-axis, north semi-axis).
_LAND_ELLIPSES = (
    (-36, 32, 92, 60),
    (-94, -22, 32, 46),
    (18, -40, 29, 42),
    (30, 26, 27, 46),
    (114, -2, 19, 24),
)
_SEA_STACK_ELLIPSES = ((117, -43, 5, 6), (104, -40, 3, 3), (92, 50, 6, 5), (102, 58, 3, 3), (-100, -74, 4, 3))
# Each hill is (east, north, radius, height).
_HILLS = ((-48, 56, 40, 31), (16, 56, 38, 13), (50, 14, 27, 12), (-104, -20, 44, 10), (112, 0, 52, 13))


class Terrain:
    """A height field on a regular grid. Sea level is at zero."""

    def __init__(self) -> None:
        counts = 2 * (np.array(layout.SEA_HALF_EXTENTS) / SPACING).astype(int)
        east, north = (np.arange(-count, count + 1, dtype=np.float32) * _CELL_SIZE for count in counts)
        self.positions_xy = np.stack(np.meshgrid(east, north, indexing="ij"), axis=-1)
        # These cells get a point where the slope is low.
        self.is_sampled = np.zeros(self.positions_xy.shape[:2], bool)
        self.is_sampled[::2, ::2] = True
        self.coast_distances = _compute_coast_distances(self.positions_xy)
        self.heights = _compute_heights(self.positions_xy, self.coast_distances)
        self.slopes = np.stack([*np.gradient(self.heights, _CELL_SIZE)], axis=-1)

    def sample_grid(self, grid: Floats, positions_xy: ArrayLike) -> Floats:
        cells = np.rint((np.asarray(positions_xy) - self.positions_xy[0, 0]) / _CELL_SIZE).astype(int)
        return grid[cells[..., 0], cells[..., 1]]

    def project_to_ground(self, positions_xy: ArrayLike) -> Floats:
        return np.concatenate(
            [np.asarray(positions_xy), self.sample_grid(self.heights, positions_xy)[..., None]], axis=-1
        )

    def is_buried(self, positions: Floats) -> Mask:
        """Return which `positions` are underground or underwater.

        The margin grows on the displaced cliffs.
        """
        positions_xy = positions[:, :2]
        margin = SPACING + 0.8 * np.maximum(
            compute_lengths(self.sample_grid(self.slopes, positions_xy)) - 0.7, 0
        )
        return positions[:, 2] < np.maximum(self.sample_grid(self.heights, positions_xy) - margin, -0.05)

    def sample_surface(self) -> PointCloud:
        """Return the uncolored land points. A steep cell gets extra points down to its lowest neighbor."""
        neighbors = [np.roll(self.heights, step, axis) for axis in (0, 1) for step in (-1, 1)]
        is_land = (self.heights > 0) & (self.is_sampled | (compute_lengths(self.slopes) > 0.65))
        drops = (self.heights - np.min(neighbors, axis=0).clip(0))[is_land]
        counts = np.ceil(drops / _CELL_SIZE).astype(int).clip(1)
        cell = np.repeat(np.arange(len(counts)), counts)
        drop_fractions = concatenate_ranges(np.zeros_like(counts), counts) / counts[cell]
        slopes = self.slopes[is_land][cell]
        positions_xy = (
            self.positions_xy[is_land][cell]
            - normalize_vectors(slopes) * _CELL_SIZE * drop_fractions[:, None]
        )
        positions = np.column_stack(
            [positions_xy, self.heights[is_land][cell] - drops[cell] * drop_fractions]
        )
        normals = normalize_vectors(np.column_stack([-slopes, np.ones(len(cell))]))
        # The displacement adds ledges and overhangs, which a height field cannot represent.
        cliff_weights = smoothstep(normals[:, 2], 0.8, 0.45) * smoothstep(
            layout.get_village_distance(positions_xy), 0, 4
        )
        positions += (
            normals
            * (cliff_weights * (0.5 * sample_strata(positions) + 0.3 * sample_noise(positions, 1.7, 2)))[
                :, None
            ]
        )
        return PointCloud.from_arrays(positions, normals, "#000000").select_points(
            select_one_per_voxel(positions, SPACING)
        )


def build_boulders(terrain: Terrain, rng: np.random.Generator) -> Iterator[PointCloud]:
    """Yield the boulders at the base of the cliffs."""
    positions_xy = rng.uniform(-1, 1, (7000, 2)) * (np.array(layout.SEA_HALF_EXTENTS) - 1)
    is_rocky = (
        (get_sand_fraction(positions_xy) < 0.5)
        & (layout.get_village_distance(positions_xy) > 6)
        & (sample_noise(positions_xy, 14) > -0.1)
    )
    for position_xy in positions_xy[
        is_rocky & (np.abs(terrain.sample_grid(terrain.coast_distances, positions_xy) + 1) < 1.8)
    ]:
        radius = rng.uniform(0.6, 1.9)
        boulder = roughen_surface(
            build_spheroid(radius, 0.8 * radius, "#c2b399").transform_to((*position_xy, 0.2)),
            1.3,
            0.25 * radius,
        )
        yield boulder.scale_brightness(0.6 + 0.4 * smoothstep(boulder.positions[:, 2], 0.1, 0.8))


def sample_strata(positions: Floats) -> Floats:
    """Return noise for the slightly tilted rock layers. It is positive where a layer protrudes."""
    return sample_noise(positions @ np.array([[0.2, 0, 0.15], [0, 0.2, 0.08], [0, 0, 1]]), 1.5, 2)


def get_sand_fraction(positions_xy: Floats) -> Floats:
    return smoothstep(layout.get_distance(positions_xy, layout.BEACH), 30, 17)


def _get_ellipse_depth(positions_xy: Floats, east: float, north: float, *semi_axes: float) -> Floats:
    """Return the approximate distance from an ellipse's outline. It is positive inside."""
    center, radii = np.array([(east, north), semi_axes], np.float32)
    scaled = (positions_xy - center) / radii + 1e-6
    return (1 - compute_lengths(scaled)) * compute_lengths(scaled) / compute_lengths(scaled / radii)


def _compute_coast_distances(positions_xy: Floats) -> Floats:
    """Return the approximate distance from the coast. It is negative at sea."""
    smooth = 3 * np.log(
        np.sum([np.exp(_get_ellipse_depth(positions_xy, *part) / 3) for part in _LAND_ELLIPSES], axis=0)
        + 1e-30
    )
    stacks = np.max([_get_ellipse_depth(positions_xy, *stack) for stack in _SEA_STACK_ELLIPSES], axis=0)
    roughness = 1 - 0.9 * get_sand_fraction(positions_xy)
    crags = 1.3 * sample_noise(positions_xy, 6, 3) + 2.6 * np.abs(sample_noise(positions_xy, 7.7)) - 1
    coast = np.maximum(
        smooth + roughness * (3.5 * sample_noise(positions_xy, 21) + crags), stacks + 0.7 * crags
    )
    quay_distances = layout.get_distance(positions_xy, layout.HARBOR) - layout.HARBOR_RADIUS
    quay = smoothstep(layout.get_village_distance(positions_xy), 9, 0) * smoothstep(quay_distances, 25, 15)
    return np.minimum(coast + 20 * quay, quay_distances + (1 - quay) * crags)


def _compute_heights(positions_xy: Floats, coast_distances: Floats) -> Floats:
    heights = 3.5 + 1.3 * sample_noise(positions_xy, 24, 3)
    for east, north, radius, height in _HILLS:
        heights += height * np.exp(-((layout.get_distance(positions_xy, (east, north)) / radius) ** 2))
    summit = smoothstep(layout.get_distance(positions_xy, layout.SUMMIT), 25, 6)
    heights += summit * (2 + 6 * smoothstep(sample_noise(positions_xy, 11, 3), -0.5, 0.6))
    heights += summit * 1.6 * np.abs(sample_noise(positions_xy, 4, 3))

    village_distances = layout.get_village_distance(positions_xy)
    tiers = layout.QUAY_HEIGHT + 0.43 * (layout.get_distance(positions_xy, layout.HARBOR) - 46).clip(0)
    heights += (tiers - heights) * smoothstep(village_distances, 14, 0)
    terraces = [(layout.CHURCH, 14), (layout.WINDMILL, 5), (layout.LIGHTHOUSE, 10)]
    terraces += [((*end, layout.VIADUCT_HEIGHT - 0.1), 4) for end in layout.VIADUCT]
    for center, radius in terraces:
        heights += (center[2] - heights) * smoothstep(
            layout.get_distance(positions_xy, center), radius + 9, radius
        )

    # Cliffs have two steps, with a ledge of varying height. Sand slopes gradually, and the quay is vertical.
    ledge = 0.45 + 0.3 * sample_noise(positions_xy, 9)
    cliff = ledge * smoothstep(coast_distances, -0.3, 2) + (1 - ledge) * smoothstep(
        coast_distances + 1.2 * sample_noise(positions_xy, 4, 2), 3, 6.5
    )
    shore = heights * cliff
    sand = 0.07 * coast_distances + (heights - 0.07 * coast_distances) * smoothstep(coast_distances, 7, 24)
    shore += (sand - shore) * get_sand_fraction(positions_xy)
    shore += (heights - shore) * smoothstep(village_distances, 4, 0)
    plaza_distances = layout.get_distance(positions_xy, layout.PLAZA_CENTER) - layout.PLAZA_RADIUS
    shore += (layout.PLAZA_CENTER[2] - shore) * smoothstep(plaza_distances, 7, 1)
    return np.where(coast_distances > 0, shore.clip(0.01), 0)
