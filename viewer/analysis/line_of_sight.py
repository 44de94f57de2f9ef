"""Computes whether the line between two positions is clear."""

import math
from dataclasses import dataclass

import numpy as np

from viewer.analysis.context import AnalysisContext, round_position
from viewer.analysis.depth_views import create_parallel_view, create_view_through_site
from viewer.analysis.local_surface import fit_local_surfaces, offset_from_surfaces
from viewer.analysis.samplers import DepthMapSampler
from viewer.core.arrays import Floats, compute_lengths, normalize_vectors
from viewer.core.diagnostics import Failure
from viewer.core.tasks import Progress, TaskSteps
from viewer.streaming.cascades import compute_light_axes

_DESCRIPTION = "Computing the line of sight"
_MAX_GROUND_TRACK_CELLS = 1024


@dataclass(frozen=True)
class LineOfSight:
    visible: bool
    blocked_at: list[float] | None
    blocked_distance: float | None
    length: float
    resolution: float
    left_data: bool
    unscanned_length: float
    """The length of the line, up to where it is blocked, that has no content or ground plane below it."""
    failed: list[Failure]
    filtered_by: list[str]


def compute_line_of_sight(context: AnalysisContext, start: Floats, end: Floats) -> TaskSteps[LineOfSight]:
    """Return whether and where content blocks the line from `start` to `end`."""
    texel_size, length = context.min_texel_size, float(compute_lengths(end - start))
    ray_start, ray_end = yield from _offset_endpoints(context, start, end)
    yield Progress(_DESCRIPTION, 1, 3)
    ray, depth = ray_end - ray_start, math.inf
    resolution = max(texel_size, *compute_lengths(np.subtract([ray_start, ray_end], [start, end])).tolist())
    if length > texel_size and (ray_length := float(compute_lengths(ray))) > texel_size:
        axes = compute_light_axes(-normalize_vectors(ray), context.site.axes)
        view = create_parallel_view(ray_start, axes, texel_size, (1, 1), 0, ray_length)
        depth_map = yield from context.render_depth(view, hangs_points=True)
        depth = float(depth_map.depths[0, 0])
        if context.ground_plane:
            fraction = float(context.ground_plane.find_crossings(ray_start, ray))
            depth = min(depth, fraction * ray_length) if fraction <= 1 else depth
        resolution = max(resolution, depth_map.point_radius, depth_map.position_tolerance)
    yield Progress(_DESCRIPTION, 2, 3)
    is_blocked = math.isfinite(depth)
    stop = ray_start + depth * normalize_vectors(ray) if is_blocked else ray_end
    unscanned_length = yield from _measure_unscanned_length(context, ray_start, stop)
    return LineOfSight(
        visible=not is_blocked,
        blocked_at=round_position(stop) if is_blocked else None,
        blocked_distance=round(float(compute_lengths(stop - start)), 4) if is_blocked else None,
        length=round(length, 4),
        resolution=round(resolution, 4),
        left_data=unscanned_length > max(4 * resolution, length / 200),
        unscanned_length=round(unscanned_length, 4),
        failed=sorted(context.failed),
        filtered_by=context.visibility_filter.active_settings,
    )


def _offset_endpoints(context: AnalysisContext, start: Floats, end: Floats) -> TaskSteps[Floats]:
    """Return `start` and `end`, each moved clear of the surfaces that it is on."""
    positions, direction = np.array([start, end]), normalize_vectors(end - start)
    for position in positions:
        context.validate_position(position)
    sampler = DepthMapSampler(context, context.min_texel_size)
    fits = yield from fit_local_surfaces(sampler, positions)
    endpoints = yield from offset_from_surfaces(sampler, fits, np.array([direction, -direction]))
    # If both moved to an enclosed side, they are on the outside of one object.
    if endpoints.is_on_enclosed_side.all():
        endpoints = yield from offset_from_surfaces(sampler, fits, None)
    return endpoints.positions


def _measure_unscanned_length(context: AnalysisContext, start: Floats, end: Floats) -> TaskSteps[float]:
    """Return how much of the line from `start` to `end` has no content below it."""
    up, ray, texel_size = context.up, end - start, context.min_texel_size
    ground_track = ray - (ray @ up) * up
    track_length = float(compute_lengths(ground_track))
    forward = normalize_vectors(ground_track) if track_length > texel_size else context.site.axes[0]
    cell_size = max(track_length / _MAX_GROUND_TRACK_CELLS, texel_size)
    cell_count, axes = max(round(track_length / cell_size), 1), np.stack([forward, np.cross(up, forward), up])
    view = create_view_through_site(context.site, (start + end) / 2, axes, cell_size, (cell_count, 3))
    lowest = yield from context.render_depth(view)
    fractions = (np.arange(cell_count) + 0.5) / cell_count - 0.5
    ray_heights = (ray @ up) * fractions if cell_count > 1 else abs(ray @ up) / 2
    tolerance = 3 * (cell_size + lowest.point_radius + lowest.position_tolerance)
    is_scanned = lowest.depths.min(axis=0) < ray_heights + tolerance
    if plane := context.ground_plane:
        positions = (start + end) / 2 + fractions[:, None] * ray
        is_scanned |= plane.contains_in_plan(positions) & (plane.compute_heights(positions) > -tolerance)
    return float((1 - is_scanned.mean()) * compute_lengths(ray))
