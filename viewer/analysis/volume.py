"""Computes cut and fill between the surface model and a base, inside an outline."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from viewer.analysis.basic_measurements import measure_area
from viewer.analysis.context import AnalysisContext
from viewer.analysis.progress import run_stage
from viewer.analysis.surface.gaps import fill_gaps
from viewer.analysis.surface.grid import PlanGrid, Surface
from viewer.analysis.surface.layers import estimate_sum_error, group_agreeing_surfaces, merge_surfaces
from viewer.analysis.surface.model import LayerSurface, build_layer_surface
from viewer.core.arrays import Floats, Mask
from viewer.core.diagnostics import Failure
from viewer.core.errors import UsageError
from viewer.core.tasks import TaskSteps
from viewer.document.measurement import Measurement
from viewer.geo import asprs, planar, rasters
from viewer.style.visibility_filter import VisibilityFilter

# An outline must enclose this fraction of the square of its longer side.
_MIN_AREA_FRACTION = 1 / 3000
_WEIGHTS_PER_STEP = 100_000
_COVERAGE_FACTOR = 3
# Halving the samples raises a bias from noise by √2, so the bias is 1 / (√2 - 1) times that rise.
_BIAS_PER_HALVING = 2.5
# Cells that the outline cuts are weighted in quarters, and lengths are rounded to single precision.
_RELATIVE_GRID_ERROR = 0.001


@dataclass(frozen=True)
class Volume:
    """Lengths are in meters. `docs/volumes.md` defines each field."""

    area: float
    cut: float = 0
    fill: float = 0
    net: float = 0
    uncertainty: float = 0
    coverage: float = 0
    interpolated: float = 0
    cell: float = 0
    points: int = 0
    excluded: dict[str, int] = field(default_factory=dict)
    layers: list[str] = field(default_factory=list)
    by_layer: list[Volume] = field(default_factory=list)
    failed: list[Failure] = field(default_factory=list)
    filtered_by: list[str] = field(default_factory=list)


def measure_volume(context: AnalysisContext, measurement: Measurement) -> TaskSteps[Volume]:
    """Return the cut and fill between the layers' surface and `measurement.base`, inside its outline."""
    points, is_on_globe = np.array(measurement.points), context.site.is_on_globe
    area = measure_area(points, is_on_globe).area
    frame = planar.TangentFrame.from_positions(points, is_on_globe)
    outline = frame.to_local(points)
    if area <= (min_area := _MIN_AREA_FRACTION * np.ptp(outline[:, :2], axis=0).max() ** 2):
        raise UsageError(f"points enclose an area of {area:g}; expected more than {min_area:g}")
    grid = PlanGrid.from_outline(frame, outline, measurement.cell)
    base = yield from _compute_base(measurement.base, grid)

    excluded_classes = (
        asprs.NON_SURFACE_CLASSES if measurement.exclude_classes is None else measurement.exclude_classes
    )
    layers, parts = context.select_layers(measurement.layers), []
    for index, layer in enumerate(layers):
        steps = build_layer_surface(context, layer, grid, measurement.cell, excluded_classes)
        if part := (yield from run_stage(steps, "Computing the volume", index, len(layers))):
            parts.append(part)
    visibility_filter = context.visibility_filter
    empty = Volume(area, failed=sorted(context.failed), filtered_by=visibility_filter.active_settings)
    if not parts:
        return empty

    def measure_group(indices: list[int], takes_highest: bool) -> Volume:
        members = [parts[index] for index in indices]
        surface = merge_surfaces([each.surface for each in members], takes_highest)
        volume = _integrate(empty, surface, base, grid, visibility_filter, measurement.base)
        return _describe_sources(volume, members)

    groups = group_agreeing_surfaces([part.surface for part in parts], grid.is_inside)
    volumes: dict[tuple[int, ...], Volume] = {}
    for group in dict.fromkeys(map(tuple, groups)):
        yield None
        volumes[group] = measure_group(list(group), takes_highest=False)
    if len(volumes) == 1:
        return volumes[group]
    if measurement.layers is not None:
        primary = measure_group(list(range(len(parts))), takes_highest=True)
    else:
        anchor_index = next(
            (index for index, part in enumerate(parts) if part.layer.id in measurement.anchors), 0
        )
        primary = volumes[tuple(groups[anchor_index])]
    return replace(primary, by_layer=list(volumes.values()))


def _compute_base(base: str | float, grid: PlanGrid) -> TaskSteps[Floats]:
    """Return the base's height at each cell inside the outline, in the units of a `Surface`."""
    outline, centers = grid.outline, grid.get_centers(grid.is_inside)
    if base == "outline":
        parts = []
        for batch in np.array_split(centers, len(centers) * len(outline) // _WEIGHTS_PER_STEP + 1):
            parts.append(planar.interpolate_outline_heights(outline, batch))
            yield None
        heights = np.concatenate(parts)
    elif base == "plane":
        *slopes, offset = np.linalg.lstsq(np.insert(outline[:, :2], 2, 1, axis=1), outline[:, 2])[0]
        heights = centers @ slopes + offset
    else:
        levels: dict[object, Any] = {"lowest": outline[:, 2].min(), "highest": outline[:, 2].max()}
        heights = np.full(len(centers), levels.get(base, base))
    raster = np.zeros(grid.shape)
    raster[grid.is_inside] = (heights - grid.frame.height) / grid.cell_size
    return raster


def _integrate(
    empty: Volume,
    surface: Surface,
    base: Floats,
    grid: PlanGrid,
    visibility_filter: VisibilityFilter,
    base_kind: str | float,
) -> Volume:
    """Return `empty` with the cut, fill and uncertainty of `surface` against `base`."""
    filled = fill_gaps(surface, grid.is_inside)
    has_height = np.isfinite(filled.heights)
    heights = np.where(has_height, filled.heights, base)
    fractions = (
        grid.inside_fractions
        / grid.inside_fractions.sum()
        * _find_unclipped(heights, grid, visibility_filter)
    )
    measured, interpolated = (
        fractions * each for each in (surface.is_measured, has_height & ~surface.is_measured)
    )
    cut, fill = _sum_cut_and_fill(heights - base, fractions)

    full, *halves = (_sum_cut_and_fill(each - base, measured) for each in surface.heights)
    bias = _BIAS_PER_HALVING * np.abs(np.mean(halves, axis=0) - full).max()
    # Averaging cancels some cut against fill, by about as much as one more round of it does.
    smoothed = rasters.average_windows(
        surface.heights[0] - base, measured > 0, math.ceil(surface.bin_size / 2)
    )
    bias = max(bias, np.abs(_sum_cut_and_fill(smoothed, measured) - full).max())
    base_error = _estimate_base_error(surface, grid, base_kind) if isinstance(base_kind, str) else 0
    known_fraction = float(measured.sum() + interpolated.sum())
    random_error = math.hypot(
        estimate_sum_error(surface.heights, measured, surface.bin_size), base_error * known_fraction
    )
    # Beyond the data nothing is counted, although it may be as deep as the rest.
    missing_error = (cut + fill) * fractions[~has_height].sum() / max(known_fraction, 1e-9)
    error = _COVERAGE_FACTOR * random_error + bias + (filled.errors * fractions).sum() + missing_error
    scale = empty.area * grid.cell_size
    return replace(
        empty,
        cut=float(cut * scale),
        fill=float(fill * scale),
        net=float((cut - fill) * scale),
        uncertainty=float((error + _RELATIVE_GRID_ERROR * (cut + fill)) * scale),
        coverage=round(float(measured.sum()), 6),
        interpolated=round(float(interpolated.sum()), 6),
        cell=surface.bin_size * grid.cell_size,
    )


def _estimate_base_error(surface: Surface, grid: PlanGrid, base_kind: str) -> float:
    """Return the standard deviation of a base through the outline's corners, which have the scan's noise."""
    if base_kind in ("lowest", "highest"):
        return surface.noise
    # Corners that were picked from above share a bias, which their number does not reduce.
    columns, rows = ((grid.outline[:, :2] - grid.origin) / grid.cell_size).astype(int).T
    nearby = rasters.average_windows(surface.heights[0], surface.is_measured & grid.is_inside, 2)
    offsets = (grid.outline[:, 2] - grid.frame.height) / grid.cell_size - nearby[rows, columns]
    offsets = offsets[np.abs(offsets) < 4 * surface.noise]
    bias = abs(float(offsets.sum())) / len(grid.outline)
    return math.hypot(surface.noise / math.sqrt(len(grid.outline)), bias / _COVERAGE_FACTOR)


def _sum_cut_and_fill(depths: Floats, weights: Floats) -> Floats:
    return np.array([np.vdot(np.maximum(sign * depths, 0), weights) for sign in (1, -1)])


def _find_unclipped(heights: Floats, grid: PlanGrid, visibility_filter: VisibilityFilter) -> Mask:
    """Return the cells whose surface the clip keeps, so that what it removed is not interpolated."""
    is_kept = grid.is_inside.copy()
    if visibility_filter.clip:
        positions = np.column_stack(
            [grid.get_centers(is_kept), heights[is_kept] * grid.cell_size + grid.frame.height]
        )
        is_kept[grid.is_inside] = visibility_filter.contains_positions(grid.frame.to_world(positions))
    return is_kept


def _describe_sources(volume: Volume, parts: list[LayerSurface]) -> Volume:
    excluded = sum((part.excluded_counts for part in parts), Counter[str]())
    names, point_count = [part.layer.name for part in parts], sum(part.point_count for part in parts)
    return replace(volume, points=point_count, excluded=dict(excluded), layers=names)
