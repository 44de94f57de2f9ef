"""Interpolates a surface across its gaps, following the slope around them."""

from dataclasses import dataclass

import numpy as np

from viewer.analysis.surface.grid import Surface
from viewer.analysis.surface.slopes import estimate_slopes, fit_plane
from viewer.core.arrays import Floats, Mask
from viewer.geo import planar, rasters
from viewer.geo.interpolation import fill_by_pyramid, fill_harmonically, solve_poisson

# Slopes are solved for on a raster of about this many unknown cells, since they vary slowly across a gap.
_MAX_UNKNOWN_COUNT = 2500
# The bounds on the error in a gap: fractions of the bulge, and of the slopes' spread times the gap's depth.
_BULGE_ERROR, _SPREAD_ERROR = 0.5, 0.5


@dataclass(frozen=True, eq=False)
class FilledSurface:
    """Heights are in cells, as in `Surface`."""

    heights: Floats
    """NaN outside the convex hull of the measured cells, where nothing is extrapolated."""
    errors: Floats
    """A bound on the error of each interpolated height, and zero elsewhere."""


def fill_gaps(surface: Surface, is_needed: Mask) -> FilledSurface:
    """Interpolate `surface` between its measured cells, if any cell of `is_needed` is not one of them."""
    is_measured, errors = surface.is_measured, np.zeros(is_needed.shape, np.float32)
    heights = np.where(is_measured, surface.heights[0], np.nan)
    if is_measured[is_needed].all() or not is_measured.any():
        return FilledSurface(heights, errors)
    is_gap = _fill_convex_hull(is_measured) & ~is_measured
    if not is_gap[is_needed].any():
        return FilledSurface(heights, errors)
    y, x = np.meshgrid(*(np.arange(count, dtype=np.float32) for count in heights.shape), indexing="ij")
    x_slope, y_slope, offset = fit_plane(x[is_measured], y[is_measured], heights[is_measured])
    plane = x_slope * x + y_slope * y + offset
    membrane = fill_harmonically((heights - plane)[None], is_measured, is_gap)[0]

    side = max(int(np.sqrt(np.count_nonzero(is_gap) / _MAX_UNKNOWN_COUNT)) + 1, 2)
    measured_counts = rasters.sum_blocks(is_measured.astype(int), side)
    coarse_is_gap = rasters.sum_blocks(is_gap.astype(int), side) > measured_counts
    coarse_membrane = rasters.resample(membrane, 1 / side, coarse_is_gap.shape) / side
    rim_width = round(surface.bin_size / side) + 1
    coarse = _estimate_bulge(
        coarse_membrane, (measured_counts > 0) & ~coarse_is_gap, coarse_is_gap, rim_width
    )
    bulge, errors = rasters.resample(coarse, side, heights.shape) * side * is_gap
    return FilledSurface(np.where(is_gap, membrane + bulge + plane, heights), errors)


def _estimate_bulge(membrane: Floats, is_measured: Mask, is_gap: Mask, rim_width: int) -> Floats:
    """Return how far the surface bulges from `membrane` in the gaps, and a bound on the error, stacked."""
    domain, zeros = is_measured | is_gap, np.zeros((1, *is_gap.shape), np.float32)
    # Under a uniform load, this is about the distance from the rim, and at most half of the gap's radius.
    depths = np.sqrt(np.maximum(solve_poisson(zeros, is_gap, domain, 1)[0], 0))
    slopes = estimate_slopes(np.where(is_measured, membrane, np.nan), 1)
    has_slope = np.isfinite(slopes).all(axis=0) & ~rasters.dilate(~is_measured, rim_width - 1)
    slopes = np.array([rasters.average_windows(each, has_slope, rim_width) for each in slopes])
    moments = fill_harmonically(np.array([*slopes, np.square(slopes).sum(axis=0)]), has_slope, domain)
    rim_slopes, spreads = moments[:2], np.sqrt(np.maximum(moments[2] - np.square(moments[:2]).sum(axis=0), 0))

    # A slope continues into a gap only if it also holds well outside it. A pond's bank does not.
    is_near = rasters.rasterize_squares(is_gap, np.rint(3 * depths).astype(np.intp))
    outer_slopes = 2 * fill_by_pyramid(slopes, has_slope & ~is_near)
    continued_slopes = rim_slopes.clip(np.minimum(outer_slopes, 0), np.maximum(outer_slopes, 0))
    bulge, full_bulge = solve_poisson(
        zeros.repeat(2, axis=0),
        is_gap,
        domain,
        np.array([_compute_load(each, domain) for each in (continued_slopes, rim_slopes)]),
    )
    # Where the rims are at different heights, a wall may stand anywhere between them.
    spreads += np.hypot(*(np.array(np.gradient(membrane + bulge))[::-1] - continued_slopes))
    errors = _BULGE_ERROR * np.abs(bulge) + np.abs(full_bulge - bulge) + _SPREAD_ERROR * spreads * depths
    return np.array([bulge, errors])


def _compute_load(slopes: Floats, domain: Mask) -> Floats:
    """Return the load under which a membrane best follows `slopes`: their negative divergence in `domain`."""
    load = np.zeros(domain.shape, np.float32)
    for axis, component in zip((1, 0), slopes, strict=True):
        axis_slopes, is_inside, target = (
            component.swapaxes(axis, 0),
            domain.swapaxes(axis, 0),
            load.swapaxes(axis, 0),
        )
        fluxes = (axis_slopes[1:] + axis_slopes[:-1]) / 2 * (is_inside[1:] & is_inside[:-1])
        target[1:] += fluxes
        target[:-1] -= fluxes
    return load


def _fill_convex_hull(is_set: Mask) -> Mask:
    rows = np.flatnonzero(is_set.any(axis=1))
    first_columns, end_columns = (
        is_set[rows].argmax(axis=1),
        is_set.shape[1] - is_set[rows, ::-1].argmax(axis=1),
    )
    ends = np.concatenate(
        [np.column_stack([columns, rows + 0.5]) for columns in (first_columns, end_columns)]
    )
    ys, xs = (np.arange(count) + 0.5 for count in is_set.shape)
    return planar.rasterize_polygon(planar.find_convex_hull(ends), xs, ys)
