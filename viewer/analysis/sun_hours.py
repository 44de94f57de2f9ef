"""Computes hours of direct sun, at positions or over an area, by testing each interval of the day."""

import math
from dataclasses import dataclass, replace
from datetime import date
from typing import NamedTuple

import numpy as np

from viewer.analysis.context import AnalysisContext, round_position
from viewer.analysis.depth_views import create_sun_view
from viewer.analysis.ground import MIN_LEVEL_COSINE, create_ground, render_heights
from viewer.analysis.local_surface import find_floors, fit_local_surfaces, offset_from_surfaces
from viewer.analysis.ray_sampler import open_ray_sampler
from viewer.analysis.samplers import ContentSampler, DepthMapSampler
from viewer.core.arrays import Floats, Indices, Mask, compute_lengths
from viewer.core.diagnostics import Failure
from viewer.core.tasks import Progress, TaskSteps
from viewer.document.values import SunArea
from viewer.geo.sun import sample_daylight
from viewer.geo.volumes import BoundingVolumes
from viewer.render.analysis_overlay import SunMap
from viewer.render.depth_queries import Probes
from viewer.render.receiver_grid import ReceiverGrid

POSITION_STEP_MINUTES, MAP_STEP_MINUTES = 5, 10
_DESCRIPTION = "Computing sun hours"
_MAP_SIDE_CELLS = 1024
_GROUP_SIDE_TEXELS = 512
# Rays are cast in single precision, from the center of a region of this size.
_REGION_SIDE_TEXELS = 1 << 16
_POSITIONS_PER_BATCH = 512
_VOXEL_SIDE_TEXELS = 4
# Finer depth maps would only draw the same splats larger, at a cost that is proportional to their area.
_MAX_TEXELS_PER_TOLERANCE = 6


@dataclass(frozen=True)
class SunHours:
    hours: float
    daylight_hours: float
    position: list[float]
    resolution: float
    step_minutes: int
    scanned: bool
    """Whether there is any content, or the ground plane, below `position`."""
    left_data_hours: float
    """The part of `hours` in which the ray exits by a side of the data, beyond which it may be blocked."""
    failed: list[Failure]
    filtered_by: list[str]


class _SunPath(NamedTuple):
    """The duration of each interval of daylight, and the direction to the sun during it."""

    hours: Floats
    directions: Floats


def compute_sun_hours(context: AnalysisContext, day: date, positions: Floats) -> TaskSteps[list[SunHours]]:
    """Return the hours of sun on `day` at each of `positions`."""
    sun_path, texel_size = _sample_sun_path(context, day, POSITION_STEP_MINUTES), 2 * context.min_texel_size
    context.validate_positions(positions)
    yield Progress(_DESCRIPTION, 0, len(positions))
    results = yield from _compute_with_rays(context, sun_path, positions, texel_size)
    # Nearby positions share their depth maps.
    remaining = np.array([index for index in range(len(positions)) if index not in results], int)
    cells = np.floor((positions[remaining] - context.site.centre) / (_GROUP_SIDE_TEXELS * texel_size))
    for members in (remaining[group] for group in _group_by_cell(cells)):
        # A tile that fails for one group is not reported for the others.
        sampler = DepthMapSampler(replace(context, failed=set(context.failed)), texel_size)
        group_results = yield from _compute_batch(sampler, sun_path, positions[members])
        results.update(zip(members.tolist(), group_results, strict=True))
        yield Progress(_DESCRIPTION, len(results), len(positions))
    return [results[index] for index in range(len(positions))]


def compute_sun_map(context: AnalysisContext, day: date, area: SunArea | None) -> TaskSteps[SunMap]:
    """Return the hours of sun on `day` on the topmost surface of `area`, or else of the whole site."""
    sun_path, site = _sample_sun_path(context, day, MAP_STEP_MINUTES), context.site
    raster = yield from render_heights(context, area, _MAP_SIDE_CELLS, is_topmost=True)
    ground = create_ground(raster, site.axes)
    probes, totals = ground.probes, np.zeros(len(ground.probes.offsets))
    if len(totals):
        corners = BoundingVolumes.from_points(
            ground.origin + probes.offsets[None], site.axes
        ).compute_corners()
        texel_size = max(ground.cell_size, raster.position_tolerance / _MAX_TEXELS_PER_TOLERANCE)
        receivers, radius = _bound_probes(probes, texel_size)
        receivers += ground.origin
        for index, (duration, direction) in enumerate(zip(*sun_path, strict=True)):
            view = create_sun_view(site, direction, corners, texel_size, probes)
            # Only splats cost enough to be culled.
            grid = ReceiverGrid.from_spheres(view, receivers, radius) if raster.position_tolerance else None
            depth_map = yield from context.render_depth(view, hangs_points=True, receivers=grid)
            depth_queries = context.resources.depth_queries
            totals += duration * depth_queries.compute_visibility(
                probes, ground.origin, context.up, depth_map
            )
            yield Progress(_DESCRIPTION, index + 1, len(sun_path.hours))
    hours, heights = np.full((2, *ground.is_scanned.shape), np.nan)
    hours[ground.is_scanned], heights[ground.is_scanned] = totals, probes.offsets @ context.up
    return SunMap(
        hours=hours,
        heights=heights,
        corner=ground.origin - np.array(ground.is_scanned.shape[::-1]) * ground.cell_size / 2 @ site.axes[:2],
        cell=ground.cell_size,
        position_tolerance=float(raster.point_radius + raster.position_tolerance),
        day=day,
        daylight_hours=float(sun_path.hours.sum()),
        failed=sorted(context.failed),
        filtered_by=context.visibility_filter.active_settings,
    )


def probe_sun_map(
    context: AnalysisContext, sun_map: SunMap, position: Floats, position_tolerance: float = 0
) -> float | None:
    """Return the hours that `sun_map` shows within `position_tolerance` of `position`, or None."""
    resources = context.resources
    probe = Probes(np.zeros((1, 3)), np.zeros((1, 3)), 0, position_tolerance)
    with resources.gpu.make_current():
        hours = float(resources.depth_queries.sample_sun_map(probe, position, context.site.axes, sun_map)[0])
    return hours if hours >= 0 else None


def _sample_sun_path(context: AnalysisContext, day: date, step_minutes: int) -> _SunPath:
    intervals = sample_daylight(day, *context.require_location(), step_minutes)
    directions = [context.site.get_direction(azimuth, elevation) for _, azimuth, elevation in intervals]
    return _SunPath(np.array([hours for hours, *_ in intervals]), np.reshape(directions, (-1, 3)))


def _bound_probes(probes: Probes, texel_size: float) -> tuple[Floats, float]:
    """Return the offsets and the radius of far fewer spheres, which contain all that `probes` test."""
    voxel_size = _VOXEL_SIDE_TEXELS * texel_size
    voxels = np.rint(probes.offsets / voxel_size)
    indices = (voxels - voxels.min(axis=0)).astype(np.int64).T
    keys = np.ravel_multi_index(tuple(indices), indices.max(axis=1) + 1)
    centers = voxels[np.unique(keys, return_index=True)[1]] * voxel_size
    # This bounds the offsets of `is_visible_in_map` in `visibility.glsl`.
    max_offset = float(
        np.max(2.5 * texel_size + 3.25 * probes.point_radii + 1.5 * probes.position_tolerances)
    )
    return centers, math.sqrt(3) / 2 * voxel_size + max_offset


def _group_by_cell(cells: Floats) -> list[Indices]:
    """Return the indices of each set of equal rows of `cells`."""
    groups = np.unique(cells, axis=0, return_inverse=True)[1].ravel()
    return [*np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum())[:-1]]


def _compute_with_rays(
    context: AnalysisContext, sun_path: _SunPath, positions: Floats, texel_size: float
) -> TaskSteps[dict[int, SunHours]]:
    """Return the results by index in `positions`, without those that need depth maps."""
    site, region_size, results = context.site, _REGION_SIDE_TEXELS * texel_size, dict[int, SunHours]()
    regions = np.rint((positions - site.centre) @ site.axes.T / region_size)
    groups = _group_by_cell(regions)
    while groups:
        members = groups.pop()
        origin = site.centre + region_size * regions[members[0]] @ site.axes
        with open_ray_sampler(
            context, origin, texel_size, positions[members], sun_path.directions
        ) as sampler:
            needs_depth_maps = yield from sampler.load_geometry()
            if needs_depth_maps is None:
                coordinates = sampler.view.to_view(positions[members])
                coordinates = coordinates[:, np.ptp(coordinates, axis=0).argmax()]
                if np.ptp(coordinates) > _GROUP_SIDE_TEXELS * texel_size:
                    is_low = coordinates < (coordinates.min() + coordinates.max()) / 2
                    groups += [members[is_low], members[~is_low]]
                continue
            members = members[~needs_depth_maps]
            for start in range(0, len(members), _POSITIONS_PER_BATCH):
                batch = members[start : start + _POSITIONS_PER_BATCH]
                batch_results = yield from _compute_batch(sampler, sun_path, positions[batch])
                results.update(zip(batch.tolist(), batch_results, strict=True))
                yield Progress(_DESCRIPTION, len(results), len(positions))
    return results


def _compute_batch(
    sampler: ContentSampler, sun_path: _SunPath, positions: Floats
) -> TaskSteps[list[SunHours]]:
    context, origin = sampler.context, positions[0]
    fits = yield from fit_local_surfaces(sampler, positions)
    moved = yield from offset_from_surfaces(sampler, fits, None)
    is_scanned, is_underground = context.compare_with_ground_plane(moved.positions)
    is_scanned[~is_scanned] = yield from find_floors(sampler, moved.positions[~is_scanned])

    # A probe goes back onto its surface, since the test offsets it only as far as each interval needs.
    planes, displacements = moved.contact_planes, moved.positions - positions
    heights = np.vecdot(displacements, planes.normals) + planes.signed_distances
    offsets = moved.positions - origin - planes.normals * heights[:, None]
    # A position on a free-standing wall has a probe on each side, and is lit if either probe is.
    rows = np.append(np.arange(len(positions)), np.flatnonzero(moved.is_two_sided))
    normals, is_on_surface = (
        np.vstack([planes.normals, -planes.normals[moved.is_two_sided]]),
        planes.exists[rows],
    )
    point_radii, tolerances = (
        each[rows] * is_on_surface for each in (fits.point_radii, fits.position_tolerances)
    )
    # A plane that is fitted to a thick layer of splats tilts by degrees, and would face away from a low sun.
    normals[(tolerances > 0) & (normals @ context.up > MIN_LEVEL_COSINE)] = 0
    probes = Probes(offsets[rows], normals, point_radii, tolerances)
    is_probe_lit = yield from sampler.compute_sun_visibility(
        probes, origin, is_on_surface, sun_path.directions
    )
    is_lit, is_back_lit = np.split(is_probe_lit.T, [len(positions)])
    is_lit[moved.is_two_sided] |= is_back_lit
    is_lit[is_underground] = False

    hours = is_lit * sun_path.hours
    side_exit_hours = hours * _find_side_exits(context.site.box, positions, sun_path.directions)
    errors = np.max([fits.point_radii, fits.position_tolerances, compute_lengths(displacements)], axis=0)
    return [
        SunHours(
            hours=round(float(hours[index].sum()), 2),
            daylight_hours=round(float(sun_path.hours.sum()), 2),
            position=round_position(position),
            resolution=round(max(sampler.texel_size, float(errors[index])), 4),
            step_minutes=POSITION_STEP_MINUTES,
            scanned=bool(is_scanned[index]),
            left_data_hours=round(float(side_exit_hours[index].sum()), 2),
            failed=sorted(context.failed),
            filtered_by=context.visibility_filter.active_settings,
        )
        for index, position in enumerate(positions)
    ]


def _find_side_exits(box: BoundingVolumes, positions: Floats, directions: Floats) -> Mask:
    """Return, by position and direction, whether a ray crosses a side of `box` before its top."""
    axes, half_extents = box.axes[0], box.half_extents[0]
    starts, local_directions = (positions - box.centers[0]) @ axes.T, directions @ axes.T
    lengths = np.maximum(half_extents[2] - starts[:, 2:], 0) / local_directions[:, 2]
    east, north = (np.abs(starts[:, [axis]] + local_directions[:, axis] * lengths) for axis in (0, 1))
    return np.asarray((east > half_extents[0]) | (north > half_extents[1]))
