"""Renders the lowest or the topmost surface of an area, and turns it into a grid of probes."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from viewer.analysis.context import AnalysisContext
from viewer.analysis.depth_views import create_view_through_site
from viewer.core.arrays import Floats, Indices, Mask, normalize_vectors
from viewer.core.tasks import TaskSteps
from viewer.document.values import SunArea
from viewer.geo import rasters
from viewer.geo.ground_plane import GroundPlane
from viewer.geo.site import Site
from viewer.geo.view import View
from viewer.render.depth_queries import Probes

MIN_LEVEL_COSINE = 0.85
"""A surface is about level if the cosine between its normal and up exceeds this."""
_MAX_SLOPE = 1.2
_SLOPE_WINDOW_POINT_RADII = 5
_PIT_RADIUS_TOLERANCES, _MAX_PIT_RADIUS_CELLS = 4, 64
_MAX_BULK_RADII = 2
_SHADOW_LENGTH_PER_HEIGHT = 2
_MIN_ROOF_GAP_POINT_RADII, _MAX_ROOF_CURVATURE, _MIN_SMOOTH_FRACTION = 3, 0.25, 0.7


@dataclass(frozen=True, eq=False)
class HeightRaster:
    """The first surface that a vertical ray hits. Row 0 is the southernmost, and `origin` is the center."""

    origin: Floats
    cell_size: float
    heights: Floats
    """The heights above `origin`, or NaN where nothing was scanned."""
    point_radius: float
    position_tolerance: float

    def find_cells(self, position: Floats, axes: Floats, offsets: Floats) -> Indices:
        """Return the flat indices of the cells nearest to `offsets`, east and north of `position`."""
        row_count, column_count = self.heights.shape
        x, y = (axes[:2] @ (position - self.origin) / self.cell_size).tolist()
        columns = np.clip(offsets[0] / self.cell_size + (x + column_count / 2), 0, column_count - 1)
        rows = np.clip(offsets[1] / self.cell_size + (y + row_count / 2), 0, row_count - 1)
        return rows.astype(np.int32) * column_count + columns.astype(np.int32)


@dataclass(frozen=True, eq=False)
class GroundGrid:
    """Has one of `probes`, relative to `origin`, for each scanned cell. Row 0 is the southernmost."""

    origin: Floats
    cell_size: float
    is_scanned: Mask
    probes: Probes
    slopes: Floats
    """For each cell, the sum of the magnitudes of its slopes to the east and to the north."""


def render_heights(
    context: AnalysisContext, area: SunArea | None, max_side_cells: int, is_topmost: bool
) -> TaskSteps[HeightRaster]:
    """Render the topmost or the lowest surface, over the part of the data that is in the square of `area`.

    The ground plane takes the place of any surface below it, and fills the cells that have none.
    """
    site, plane = context.site, context.ground_plane
    bounds = site.box if area else site.limit_bounds(_MAX_BULK_RADII)
    low, high = bounds.compute_bounds(site.axes[:2], site.centre)
    if plane:
        center = site.axes[:2] @ (plane.center - site.centre)
        half_widths = plane.radius if area else _compute_shadow_extents(site, plane)
        low, high = np.minimum(low, center - half_widths), np.maximum(high, center + half_widths)
    if area:
        center = site.axes[:2] @ (area.centre - site.centre)
        low, high = np.maximum(low, center - area.radius), np.minimum(high, center + area.radius)
    cell_size = float(max(*(high - low), site.bulk_radius * 1e-6)) / max_side_cells
    column_count, row_count = (max(math.ceil(side / cell_size - 1e-6), 1) for side in high - low)
    origin, sign = site.centre + (low + high) / 2 @ site.axes[:2], -1 if is_topmost else 1
    axes = site.axes * [[1], [1], [sign]]
    view = create_view_through_site(site, origin, axes, cell_size, (column_count, row_count))
    depth_map = yield from context.render_depth(view)
    depths, tolerance = depth_map.depths, depth_map.position_tolerance
    if tolerance and is_topmost:
        filled = _fill_pits(depths, math.ceil(_PIT_RADIUS_TOLERANCES * tolerance / cell_size))
        depths = np.where(depths > filled + tolerance, filled, depths)
    heights = np.where(np.isfinite(depths), sign * depths, np.nan)
    if plane:
        heights = np.fmax(heights, _compute_plane_heights(plane, view, site.axes[2]))
    if not (high > low).all():
        heights[:] = np.nan
    return HeightRaster(origin, cell_size, heights, depth_map.point_radius, tolerance)


def create_ground(raster: HeightRaster, axes: Floats, is_from_below: Mask | bool = False) -> GroundGrid:
    """Create a probe for each scanned cell of `raster`. `axes` are east, north and up."""
    cell_size, point_radius, tolerance = raster.cell_size, raster.point_radius, raster.position_tolerance
    is_scanned = np.isfinite(raster.heights)
    window = max(round(_SLOPE_WINDOW_POINT_RADII * (point_radius + tolerance / 2) / cell_size), 2)
    step_width = 1 + (point_radius + tolerance) / cell_size
    east, north = (_estimate_slopes(raster.heights / cell_size, axis, window, step_width) for axis in (1, 0))
    slopes = np.abs(east) + np.abs(north)
    # From below, a slope shows the squares of the points downhill.
    heights = raster.heights + is_from_below * slopes * max(point_radius, cell_size * (point_radius > 0))
    rows, columns = np.nonzero(is_scanned)
    x = (columns + (1 - is_scanned.shape[1]) / 2) * cell_size
    y = (rows + (1 - is_scanned.shape[0]) / 2) * cell_size
    normals = normalize_vectors(np.stack([-east[is_scanned], -north[is_scanned], np.ones(len(x))], axis=-1))
    offsets = np.column_stack([x, y, heights[is_scanned]])
    probes = Probes(offsets @ axes, normals @ axes, point_radius, tolerance)
    return GroundGrid(raster.origin, cell_size, is_scanned, probes, slopes)


def find_observed_ground(
    top: HeightRaster, bottom: HeightRaster, axes: Floats, is_indoors: bool
) -> GroundGrid:
    """Return the ground for a viewshed: the lowest surface, but a roof instead of the floor under it."""
    if top.position_tolerance:  # Training leaves splats far under the ground, where no camera saw.
        ground = create_ground(top, axes)
        is_steep = (ground.probes.normals @ axes[2] < MIN_LEVEL_COSINE)[:, None]
        return replace(ground, probes=replace(ground.probes, normals=ground.probes.normals * is_steep))
    is_roof = find_roofs(top, bottom) & (not is_indoors)
    heights = np.where(is_roof, top.heights, bottom.heights)
    return create_ground(replace(bottom, heights=heights), axes, ~is_roof)


def find_roofs(top: HeightRaster, bottom: HeightRaster) -> Mask:
    """Return the cells where a mesh, or points that are smoother than foliage, cover a lower surface."""
    min_gap = _MIN_ROOF_GAP_POINT_RADII * max(top.point_radius, top.cell_size * (top.point_radius > 0))
    is_covered = top.heights - bottom.heights > min_gap
    if not top.point_radius or not is_covered.any():
        return is_covered
    step, heights = math.ceil(2 * top.point_radius / top.cell_size), top.heights
    curvatures = [
        np.abs(np.roll(heights, step, axis) + np.roll(heights, -step, axis) - 2 * heights) for axis in (0, 1)
    ]
    is_smooth = is_covered & (np.maximum(*curvatures) < _MAX_ROOF_CURVATURE * step * top.cell_size)
    # Ridges and eaves are not smooth, but they lie beside smooth cells.
    is_core = rasters.average_windows(is_smooth.astype(np.float32), is_covered, step) > _MIN_SMOOTH_FRACTION
    return is_covered & rasters.dilate(is_core & is_smooth, 2 * step)


def _compute_shadow_extents(site: Site, plane: GroundPlane) -> Floats:
    """Return the half widths of an area around the bulk that also holds most of its shadows on `plane`."""
    half_extents = site.bulk.half_extents[0]
    height = float(plane.compute_heights(site.bulk_center)) + half_extents[2]
    return np.minimum(half_extents[:2] + _SHADOW_LENGTH_PER_HEIGHT * max(height, 0), plane.radius)


def _compute_plane_heights(plane: GroundPlane, view: View, up: Floats) -> Floats:
    """Return the height of `plane` above the origin of the vertical `view` in each of its pixels, or NaN."""
    origins = view.origin + view.compute_pixel_offsets() @ view.axes[:2]
    return -plane.intersect_lines(origins, -up).astype(np.float32)


def _fill_pits(depths: Floats, radius: int) -> Floats:
    """Remove pits of up to `radius` cells by morphological opening. A surface of splats has many."""
    radius = min(radius, _MAX_PIT_RADIUS_CELLS)
    filled = np.pad(depths, radius, mode="edge")  # Without it, a slope would be leveled at the grid's edge.
    for reduce in (np.min, np.min, np.max, np.max):
        padded = np.pad(filled, ((radius, radius), (0, 0)), mode="edge")
        filled = reduce(sliding_window_view(padded, 2 * radius + 1, axis=0), axis=-1).T
    return filled[radius:-radius, radius:-radius]


def _estimate_slopes(heights: Floats, axis: int, window: int, step_width: float) -> Floats:
    """Return the mean difference between adjacent `heights` in each `window`, excluding cliffs.

    The squares of points on a slope form steps that are `step_width` cells wide.
    """
    differences = np.diff(heights, axis=axis, append=np.nan)
    is_gentle = np.abs(differences) < _MAX_SLOPE * step_width
    # A steep slope is about the same in the next cell, but a cliff is not.
    is_uniform = np.abs(differences - np.roll(differences, 1, axis)) < 0.05 * np.abs(differences)
    return rasters.average_windows(differences, is_gentle | is_uniform, window)
