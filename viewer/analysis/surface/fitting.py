"""Fits a surface to samples wherever they are close enough together to measure it."""

import math

import numpy as np

from viewer.analysis.surface.density import find_neighborhoods
from viewer.analysis.surface.grid import PlanGrid, Samples, Surface
from viewer.analysis.surface.slopes import estimate_slopes, fit_plane
from viewer.core.arrays import Floats, Indices, Mask
from viewer.geo import rasters
from viewer.geo.interpolation import fill_by_pyramid, fill_harmonically

_SAMPLES_PER_BIN, _MIN_RESAMPLED_BIN = 5, 1.4
# Random points leave a square of 5 by 5 spacings empty with a probability of 1e-11.
_GAP_RADIUS_SPACINGS = 2.5
_MAX_WINDOW_RATIO = 1.2
_DEVIATION_PER_MEDIAN = 1.48
_NOISE_SAMPLE_COUNT = 4000


def fit_surface(samples: Samples, grid: PlanGrid, bin_size: float | None) -> Surface:
    """Average `samples` in bins of `bin_size` cells, or of a size that suits their density."""
    cells = samples.find_cells(grid.shape[1])
    counts = np.bincount(cells, minlength=grid.is_inside.size).reshape(grid.shape)
    spacings = _estimate_spacings(samples, cells, counts)
    radii = np.ceil(_GAP_RADIUS_SPACINGS * spacings).astype(np.intp)
    is_measured = ~rasters.rasterize_squares(rasters.count_in_squares(counts, radii) == 0, radii)
    is_inside = grid.contains(samples)
    if bin_size is None:
        bin_size = math.sqrt(_SAMPLES_PER_BIN) * float(np.median(spacings[is_measured]))
        # Resampling from bins that are barely wider than the cells would only blur the surface.
        bin_size = bin_size if bin_size > _MIN_RESAMPLED_BIN else 1

    # An outline often follows a wall, so the samples outside it must not be averaged with those inside.
    # They matter only as the rim of a gap.
    heights, has_gaps = np.zeros((3, *grid.shape), np.float32), not is_measured[grid.is_inside].all()
    for subset, domain in [
        (samples[is_inside], grid.is_inside),
        *[(samples[~is_inside], ~grid.is_inside)] * has_gaps,
    ]:
        if len(subset) < 2:
            is_measured &= ~domain
        else:
            np.copyto(heights, _interpolate_halves(subset, is_measured & domain, bin_size), where=domain)
    noise = _measure_noise(samples[is_inside], heights[0])
    return Surface(heights, is_measured & (grid.is_inside | has_gaps), bin_size, noise)


def _estimate_spacings(samples: Samples, cells: Indices, counts: Indices) -> Floats:
    """Return the spacing of the samples near each cell. `cells` and `counts` locate `samples` on the grid."""
    sums = np.bincount(cells, find_neighborhoods(samples, counts.shape).spacings, counts.size)
    spacings = sums.reshape(counts.shape) / np.maximum(counts, 1)
    # A block at a gap's rim may be mostly empty. A window around the sample itself is at least half full.
    radii = np.ceil(2 * spacings).astype(np.intp)
    window_spacings = (2 * radii + 1) / np.sqrt(np.maximum(rasters.count_in_squares(counts, radii), 1))
    return fill_by_pyramid(np.minimum(spacings, _MAX_WINDOW_RATIO * window_spacings), counts > 0)


def _interpolate_halves(samples: Samples, domain: Mask, bin_size: float) -> Floats:
    """Return the heights that all of `samples` give, and those that each half gives."""
    row_count, column_count = (int(side / bin_size) + 1 for side in domain.shape)
    bins = samples.find_cells(column_count, bin_size)
    # Harmonic interpolation is level at a free edge, so it is applied to the residuals from a plane.
    x_slope, y_slope, offset = fit_plane(samples.x, samples.y, samples.z)
    columns = [
        None,
        samples.z - (x_slope * samples.x + y_slope * samples.y + offset),
        *(np.modf(coordinate / bin_size)[0] - 0.5 for coordinate in (samples.x, samples.y)),
    ]
    bins[1::2] += row_count * column_count
    sums = np.array(
        [np.bincount(bins, column, 2 * row_count * column_count) for column in columns], np.float32
    )
    first, second = sums.reshape(4, 2, row_count, column_count).swapaxes(0, 1)

    bin_domain = np.zeros((row_count, column_count), bool)
    bin_domain[tuple(((indices + 0.5) / bin_size).astype(np.intp) for indices in np.nonzero(domain))] = True
    bin_domain, slopes, surfaces = rasters.dilate(bin_domain, 1), None, []
    for counts, *totals in (first + second, first, second):
        means, x_offsets, y_offsets = totals / np.where(counts > 0, counts, np.nan)
        # A bin's mean holds at its samples' centroid, and is extrapolated along the slope to its center.
        slopes = np.nan_to_num(estimate_slopes(means, bin_size)) * bin_size if slopes is None else slopes
        centered = means - slopes[0] * x_offsets - slopes[1] * y_offsets
        surfaces.append(fill_harmonically(centered[None], counts > 0, bin_domain)[0])
    y, x = np.ogrid[0.5 : domain.shape[0], 0.5 : domain.shape[1]]
    plane = (x_slope * x + y_slope * y + offset).astype(np.float32)
    return rasters.resample(np.array(surfaces), bin_size, domain.shape) + plane


def _measure_noise(samples: Samples, heights: Floats) -> float:
    if not len(samples):
        return 0
    samples = samples[:: len(samples) // _NOISE_SAMPLE_COUNT + 1]
    rows, columns = samples.y.astype(np.intp), samples.x.astype(np.intp)
    x_slopes, y_slopes = np.nan_to_num(estimate_slopes(heights, 1))[:, rows, columns]
    fitted = heights[rows, columns] + x_slopes * (samples.x % 1 - 0.5) + y_slopes * (samples.y % 1 - 0.5)
    return _DEVIATION_PER_MEDIAN * float(np.median(np.abs(samples.z - fitted)))
