"""Estimates the street level of a city that has buildings but no terrain.

Its lowest vertex is a poor estimate, because that belongs to the deepest basement or the lowest slope.
"""

import numpy as np

from viewer.content.mesh_batches import MeshBatch
from viewer.core.arrays import Floats, compute_lengths
from viewer.geo import ellipsoid
from viewer.geo.ground_plane import get_world_heights
from viewer.geo.site import get_enu_axes
from viewer.geo.volumes import BoundingVolumes

_SAMPLED_TRIANGLE_COUNT, _MAX_TRIANGLE_COUNT = 256, 30_000
# Modeled walls are exactly vertical, unlike those of photogrammetry.
_MAX_WALL_COSINE, _MIN_WALL_AREA_FRACTION = 0.01, 0.15
_MIN_UPWARD_COSINE = 0.5
# A cell is about as wide as a building, in meters. With fewer cells, the content is not a city.
_CELL_SIZE, _MIN_CELL_COUNT = 25, 12
# At most these fractions of the cells are buried past half their height, and of the upward area at all.
_MAX_BURIED_CELL_FRACTION, _MAX_BURIED_AREA_FRACTION = 0.05, 0.002
# An unread tile may be buried this many meters deep.
_MAX_UNREAD_DEPTH = 5


class StreetLevelEstimator:
    def __init__(self) -> None:
        self._triangles: list[Floats] = []
        self._is_applicable = True

    def add_content(self, batches: list[MeshBatch], up: Floats) -> None:
        """Keep the triangles of one tile, unless a tile has shown that the content is not buildings alone."""
        triangle_count = sum(batch.triangle_count for batch in batches)
        if not self._is_applicable or not triangle_count:
            self._is_applicable = False
            return
        # An odd stride samples both halves of quads.
        sample = _get_triangles(batches, (1 + triangle_count // _SAMPLED_TRIANGLE_COUNT) | 1)
        areas, projected_areas = _compute_areas(sample, up)
        wall_area = areas[np.abs(projected_areas) < _MAX_WALL_COSINE * areas].sum()
        self._is_applicable = bool(wall_area > _MIN_WALL_AREA_FRACTION * areas.sum())
        if self._is_applicable and sum(map(len, self._triangles)) < _MAX_TRIANGLE_COUNT:
            sample = _get_triangles(batches, (1 + triangle_count // _MAX_TRIANGLE_COUNT) | 1)
        self._triangles.append(sample)

    def estimate_position(
        self, is_on_globe: bool, unread: BoundingVolumes, are_volumes_tight: bool
    ) -> Floats | None:
        """Return a position at street level, or None.

        The level is the median base of the buildings, lowered until few of them are buried.
        """
        if not (self._is_applicable and self._triangles):
            return None
        triangles = np.concatenate(self._triangles)
        origin = triangles[len(triangles) // 2, 0]
        axes = get_enu_axes(origin, is_on_globe)
        offsets = (triangles - origin) @ axes.T
        heights = offsets[..., 2] + is_on_globe * compute_lengths(offsets) ** 2 / (2 * ellipsoid.RADIUS)
        cell_keys = np.floor(offsets[..., :2] / _CELL_SIZE) @ [1, 2**26]
        unique_keys, cells = np.unique(cell_keys.ravel(), return_inverse=True)
        if len(unique_keys) < _MIN_CELL_COUNT:
            return None
        bases, tops = np.full(len(unique_keys), np.inf), np.full(len(unique_keys), -np.inf)
        np.minimum.at(bases, cells, heights.min(axis=1).repeat(3))
        np.maximum.at(tops, cells, heights.max(axis=1).repeat(3))
        limits = [_get_quantile(bases, 0.5), _get_quantile((bases + tops) / 2, _MAX_BURIED_CELL_FRACTION)]

        areas, projected_areas = _compute_areas(triangles, axes[2])
        if (is_upward := projected_areas > _MIN_UPWARD_COSINE * areas).any():
            lows, weights = heights[is_upward].min(axis=1), areas[is_upward]
            limits.append(_get_quantile(lows, _MAX_BURIED_AREA_FRACTION, weights))
        if len(unread):
            centers = get_world_heights(unread.centers, is_on_globe) - get_world_heights(origin, is_on_globe)
            half_heights = unread.compute_projected_radii(axes[2:])[:, 0] * are_volumes_tight
            lows = centers - np.maximum(half_heights - _MAX_UNREAD_DEPTH, 0)
            limits.append(_get_quantile(lows, _MAX_BURIED_CELL_FRACTION))
        return origin + max(min(limits), bases.min()) * axes[2]


def _get_triangles(batches: list[MeshBatch], stride: int) -> Floats:
    """Return the layer-space corners of every `stride`th triangle of `batches`."""
    blocks = []
    for batch in (batch for batch in batches if batch.triangle_count):
        instances, rows = np.divmod(np.arange(0, batch.triangle_count, stride), len(batch.indices))
        corners = batch.vertices["position"][batch.indices[rows]]
        if len(batch.instances) > 1:
            corners = corners @ batch.instances[instances, :, :3].mT + batch.instances[instances, None, :, 3]
        blocks.append(corners + batch.origin)
    return np.concatenate(blocks)


def _compute_areas(triangles: Floats, up: Floats) -> tuple[Floats, Floats]:
    """Return the areas of `triangles`, and their areas in plan, which are negative if they face down."""
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2
    return compute_lengths(normals), normals @ up


def _get_quantile(values: Floats, fraction: float, weights: Floats | None = None) -> float:
    order = values.argsort()
    totals = np.arange(1, len(values) + 1) if weights is None else weights[order].cumsum()
    return float(values[order[np.searchsorted(totals, fraction * totals[-1])]])
