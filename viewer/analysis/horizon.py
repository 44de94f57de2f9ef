"""Computes the horizon around an eye from exact heights, to refine its depth cube at grazing angles.

A texel of the cube spans 1 m at 500 m, while a few centimeters decide whether level ground is visible there.
`shaders/include/analysis_overlay.glsl` reads the table that this module builds.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from viewer.analysis.ground import GroundGrid, HeightRaster
from viewer.core.arrays import Floats, Indices
from viewer.geo import rasters
from viewer.render.analysis_overlay import FACE_AXES, FACE_SIZE, HORIZON_ROWS, ObserverDepthCube

_SIDE_FACE_COUNT = 4
_NO_HORIZON = np.float32(-1e30)
# Noise along a grazing ray reaches higher than it does around the target alone.
_ROUGHNESS_FACTOR, _MAX_ROUGHNESS_POINT_RADII = 1.5, 0.22
# `analysis_overlay.glsl` uses the same band.
_BAND_TEXELS, _MAX_BAND_TEXELS = 4, 12
# The rows just before a target are its own surface, and do not occlude it.
_SELF_OCCLUSION_ROWS = 2


@dataclass(frozen=True, eq=False)
class HeightRasterPair:
    """The topmost and the lowest surface out to `radius` from the eye, on one raster."""

    radius: float
    top: HeightRaster
    bottom: HeightRaster


def compute_horizon(
    cube: ObserverDepthCube,
    raster_pairs: Sequence[HeightRasterPair],
    ground: GroundGrid,
    site_axes: Floats,
    clearance: float,
) -> Floats:
    """Return the tangent of elevation that a target must reach, by row of range and column of azimuth.

    An equal number of rows follows, with the elevation of a target on the ground in each cell.
    `raster_pairs` are ordered from coarse to fine. A target is offset above its own surface and by
    `clearance` more, like the end of a line of sight.
    """
    ranges = (
        cube.observer.range * ((np.arange(HORIZON_ROWS, dtype=np.float32)[:, None] + 0.5) / HORIZON_ROWS) ** 2
    )
    faces = [face for face in range(_SIDE_FACE_COUNT) if face in cube.faces]
    directions, secants, ray_ranges = _unroll_cube(cube, faces, site_axes)
    column_count, coarse_top = len(secants), raster_pairs[0].top
    tops, bottoms, height_offsets, tolerances = np.empty((4, HORIZON_ROWS, column_count), np.float32)
    first_rows = np.searchsorted(ranges[:, 0], [*(pair.radius for pair in raster_pairs[1:]), 0])
    for pair, start, stop in zip(raster_pairs, first_rows, [None, *first_rows], strict=False):
        rows, top = slice(start, stop), pair.top
        offsets = directions[:, None] * ranges[rows]
        eye_height = float((cube.eye - top.origin) @ site_axes[2])
        cells = top.find_cells(cube.eye, site_axes, offsets)
        tops[rows], bottoms[rows] = ((each.heights - eye_height).take(cells) for each in (top, pair.bottom))
        coarse_cells = cells if top is coarse_top else coarse_top.find_cells(cube.eye, site_axes, offsets)
        max_offsets = _MAX_ROUGHNESS_POINT_RADII * top.point_radius + ground.slopes.take(coarse_cells) * (
            top.cell_size + top.point_radius
        )
        roughness = _ROUGHNESS_FACTOR * (rasters.dilate(top.heights, 1) - pair.bottom.heights)
        height_offsets[rows] = np.fmin(roughness.take(cells), max_offsets) + clearance
        tolerances[rows] = 2 * (top.cell_size + top.point_radius)

    def find_texels(elevations: Floats) -> Indices:
        """Return the flat indices in `ray_ranges` of the rays nearest to `elevations`."""
        rows = np.fmin(np.fmax((elevations * secants + 1) * (FACE_SIZE / 2), 1), FACE_SIZE - _MAX_BAND_TEXELS)
        return np.add(rows.astype(np.int32) * column_count, np.arange(column_count, dtype=np.int32))

    # A height raster dilates objects slightly, so an edge counts only if the cube is blocked just below it.
    edges = []
    for elevations in (tops / ranges, bottoms / ranges):
        texels = find_texels(elevations)
        is_confirmed = ray_ranges.take(texels - column_count) <= ranges + tolerances
        edges.append((np.where(is_confirmed, elevations, np.nan), texels))
    surface = bottoms if coarse_top.point_radius else tops
    targets = surface + cube.target_height
    # The cube's depth test has a tolerance of a point's radius, which near the eye is many texels.
    bands = np.minimum(
        _BAND_TEXELS + coarse_top.point_radius * FACE_SIZE / 2 / ranges[:, 0], _MAX_BAND_TEXELS
    )
    horizon = _sweep_edges(edges, find_texels(targets / ranges), bands.astype(int).tolist())
    table = np.zeros((2 * HORIZON_ROWS, _SIDE_FACE_COUNT, FACE_SIZE // _SIDE_FACE_COUNT), np.float32)
    values = np.fmax(np.vstack([horizon - height_offsets / ranges, targets / ranges]), _NO_HORIZON)
    table[:, faces] = values.reshape(len(table), len(faces), -1)
    return table.reshape(-1, FACE_SIZE)


def _unroll_cube(
    cube: ObserverDepthCube, faces: list[int], site_axes: Floats
) -> tuple[Floats, Floats, Floats]:
    """Take every fourth column of the cube's side `faces`.

    Return each column's direction in plan, its secant from its face's axis, and its rays' ranges in plan.
    """
    tangents = (np.arange(_SIDE_FACE_COUNT // 2, FACE_SIZE, _SIDE_FACE_COUNT) + 0.5) * 2 / FACE_SIZE - 1
    secants = np.tile(np.hypot(tangents, 1), len(faces)).astype(np.float32)
    face_axes = FACE_AXES[faces] @ cube.axes @ site_axes[:2].T
    directions = (
        np.hstack([np.outer(right, tangents) + forward[:, None] for right, _, forward in face_axes]) / secants
    )
    depths = [cube.faces[face][:, _SIDE_FACE_COUNT // 2 :: _SIDE_FACE_COUNT] for face in faces]
    return directions.astype(np.float32), secants, np.hstack(depths) * secants


def _sweep_edges(edges: Sequence[tuple[Floats, Indices]], target_texels: Indices, bands: list[int]) -> Floats:
    """Going outwards, return the highest edge so far within `bands` texels above each target, or NaN.

    Higher edges do not count, since the target may be visible under them, and the cube detects if it is not.
    """
    column_count, horizon = target_texels.shape[1], np.full(target_texels.shape, np.nan, np.float32)
    highest = np.full(FACE_SIZE * column_count, np.nan, np.float32)
    band = column_count * np.arange(_MAX_BAND_TEXELS)[:, None]
    for row in range(HORIZON_ROWS - _SELF_OCCLUSION_ROWS):
        for elevations, texels in edges:
            highest[texels[row]] = np.fmax(highest[texels[row]], elevations[row])
        np.fmax.reduce(
            highest.take(target_texels[row + _SELF_OCCLUSION_ROWS] + band[: bands[row]]),
            out=horizon[row + _SELF_OCCLUSION_ROWS],
        )
    return horizon
