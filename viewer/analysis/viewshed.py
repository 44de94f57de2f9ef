"""Renders a cube of depths around each observer, and computes how much ground is visible in them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from viewer.analysis.context import AnalysisContext, round_position
from viewer.analysis.ground import GroundGrid, find_observed_ground, find_roofs, render_heights
from viewer.analysis.horizon import HeightRasterPair, compute_horizon
from viewer.analysis.local_surface import fit_local_surfaces, offset_from_surfaces
from viewer.analysis.samplers import DepthMapSampler
from viewer.core.arrays import Floats, Indices, compute_lengths
from viewer.core.diagnostics import Failure
from viewer.core.tasks import Progress, TaskSteps
from viewer.document.values import ObserverParameters, SunArea
from viewer.geo.ground_plane import GroundPlane
from viewer.geo.site import Site
from viewer.geo.view import DepthView
from viewer.render.analysis_overlay import FACE_AXES, FACE_SIZE, ObserverDepthCube
from viewer.render.depth_queries import DepthMap

_DESCRIPTION = "Computing the viewshed"
_GROUND_SIDE_CELLS, _NEAR_SIDE_CELLS, _NEAR_RANGE_FRACTION = 640, 384, 0.15
_PREVIEW_FACE_SIZE = 192
# The field of view, in degrees, above which each face is needed: ahead, right, behind, left, above, below.
_MIN_FACE_FOVS = (0, 89, 269, 89, 0, 0)


@dataclass(frozen=True)
class ObserverVisibility:
    eye: list[float]
    visible_share: float | None
    """The visible fraction of the scanned ground in range, or None if there is no such ground."""
    unknown_share: float
    """The fraction of the whole area in range that was not scanned."""
    resolution: float


@dataclass(frozen=True)
class Viewshed:
    visible_share: float | None
    """The fraction of the scanned ground in range of any observer that is visible to any observer."""
    visible_area: float
    hidden_area: float
    observers: list[ObserverVisibility]
    failed: list[Failure]
    filtered_by: list[str]
    target_height: float


@dataclass(frozen=True, eq=False, kw_only=True)
class FullDetailDepthCube(ObserverDepthCube):
    """A depth cube at full detail, with the ground in its range."""

    ground: GroundGrid
    horizon_rasters: tuple[HeightRasterPair, ...]
    """The inputs of `horizon`, coarse to fine. There are none for splats, which have no exact height."""


def render_preview_cube(
    context: AnalysisContext, observer: ObserverParameters, target_height: float
) -> ObserverDepthCube:
    """Render a coarse cube at once from the loaded tiles, for an `observer` that is being dragged."""
    eye, axes = np.array(observer.eye), _get_observer_axes(context.site, observer)
    views = _create_face_views(context.site, observer, eye, _PREVIEW_FACE_SIZE)
    faces = {
        face: _add_ground_plane(context.ground_plane, context.render_loaded_depth(view), observer.range)
        for face, view in views.items()
    }
    return ObserverDepthCube(observer, eye, axes, _PREVIEW_FACE_SIZE, faces, target_height)


def compute_viewshed(
    context: AnalysisContext,
    observers: Sequence[ObserverParameters],
    target_height: float,
    cached_cubes: Iterable[FullDetailDepthCube] = (),
) -> TaskSteps[tuple[list[FullDetailDepthCube], Viewshed]]:
    """Return a depth cube for each of `observers`, and how much ground they see at `target_height`.

    A cube in `cached_cubes` is reused for its observer, even if it has another target height.
    """
    cubes_by_observer, cubes = {cube.observer: cube for cube in cached_cubes}, []
    for index, observer in enumerate(observers):
        yield Progress(_DESCRIPTION, index, len(observers) + 1)
        if (cube := cubes_by_observer.get(observer)) is None:
            cube = yield from _render_cube(context, observer, target_height)
        elif cube.target_height != target_height:
            cube = _update_horizon(context, replace(cube, target_height=target_height))
        cubes.append(cube)
    yield Progress(_DESCRIPTION, len(observers), len(observers) + 1)

    visibilities, visible_area, scanned_area = [], 0.0, 0.0
    grids = [(cube.ground.probes, cube.ground.origin) for cube in cubes]
    masks = context.resources.depth_queries.query_observers(grids, context.site.axes, cubes)
    for index, (cube, (in_range_bits, visible_bits)) in enumerate(zip(cubes, masks, strict=True)):
        is_in_range, cell_area = in_range_bits >> index & 1 > 0, cube.ground.cell_size**2
        # Where ranges overlap, only the first observer's grid counts the ground.
        is_counted = is_in_range & (in_range_bits % 2**index == 0)
        scanned_area += is_counted.sum() * cell_area
        visible_area += np.count_nonzero(visible_bits[is_counted]) * cell_area
        visibilities.append(_summarize_observer(cube, visible_bits[is_in_range] >> index & 1))
    return cubes, Viewshed(
        visible_share=round(float(visible_area / scanned_area), 4) if scanned_area else None,
        visible_area=round(float(visible_area), 2),
        hidden_area=round(float(scanned_area - visible_area), 2),
        observers=visibilities,
        failed=sorted(context.failed),
        filtered_by=context.visibility_filter.active_settings,
        target_height=target_height,
    )


def _summarize_observer(cube: FullDetailDepthCube, visible_flags: Indices) -> ObserverVisibility:
    """Return the result for one observer. `visible_flags` has a 0 or 1 for each ground cell in its range."""
    observer, ground = cube.observer, cube.ground
    displacement = float(compute_lengths(cube.eye - observer.eye))
    surface_error = float(np.max(ground.probes.point_radii + ground.probes.position_tolerances))
    sector_area = math.radians(observer.fov) / 2 * observer.range**2
    return ObserverVisibility(
        eye=round_position(np.array(observer.eye)),
        visible_share=round(float(visible_flags.mean()), 4) if len(visible_flags) else None,
        unknown_share=round(max(1 - len(visible_flags) * ground.cell_size**2 / sector_area, 0), 3),
        resolution=round(
            max(ground.cell_size, 2 * observer.range / FACE_SIZE, surface_error, displacement), 4
        ),
    )


def _render_cube(
    context: AnalysisContext, observer: ObserverParameters, target_height: float
) -> TaskSteps[FullDetailDepthCube]:
    site, axes = context.site, _get_observer_axes(context.site, observer)
    sampler = DepthMapSampler(context, context.min_texel_size)
    fits = yield from fit_local_surfaces(sampler, np.array([observer.eye]))
    [eye] = (
        yield from offset_from_surfaces(sampler, fits, axes[2:] if observer.fov < 360 else None)
    ).positions
    faces = {}
    for face, view in _create_face_views(site, observer, eye, FACE_SIZE).items():
        depth_map = yield from context.render_depth(view, hangs_points=True)
        faces[face] = _add_ground_plane(context.ground_plane, depth_map, observer.range)
    far = yield from _render_raster_pair(context, observer, 1, _GROUND_SIDE_CELLS)
    ground = find_observed_ground(far.top, far.bottom, site.axes, _is_indoors(far, eye, site.axes))
    rasters: tuple[HeightRasterPair, ...] = ()
    if not far.top.position_tolerance:
        rasters = (
            far,
            (yield from _render_raster_pair(context, observer, _NEAR_RANGE_FRACTION, _NEAR_SIDE_CELLS)),
        )
    cube = FullDetailDepthCube(
        observer, eye, axes, FACE_SIZE, faces, target_height, ground=ground, horizon_rasters=rasters
    )
    return _update_horizon(context, cube)


def _add_ground_plane(plane: GroundPlane | None, depth_map: DepthMap, max_range: float) -> Floats:
    """Return the depths of a cube face, with `plane` where it can occlude a target above it.

    That needs an eye below the plane, or a target beyond the horizon.
    """
    view = depth_map.view
    if not plane or 2 * plane.compute_heights(view.origin) >= plane.curvature * max_range**2:
        return depth_map.depths
    directions = view.compute_pixel_offsets() @ view.axes[:2] + view.axes[2]
    return np.minimum(depth_map.depths, plane.find_crossings(view.origin, directions), dtype=np.float32)


def _update_horizon(context: AnalysisContext, cube: FullDetailDepthCube) -> FullDetailDepthCube:
    """Return `cube` with the horizon table for its target height."""
    if not cube.horizon_rasters:
        return cube
    horizon = compute_horizon(
        cube, cube.horizon_rasters, cube.ground, context.site.axes, context.min_texel_size
    )
    return replace(cube, horizon=horizon)


def _render_raster_pair(
    context: AnalysisContext, observer: ObserverParameters, range_fraction: float, side_cells: int
) -> TaskSteps[HeightRasterPair]:
    area = SunArea(observer.eye, range_fraction * observer.range)
    top = bottom = yield from render_heights(context, area, side_cells, is_topmost=True)
    if not top.position_tolerance:
        bottom = yield from render_heights(context, area, side_cells, is_topmost=False)
    return HeightRasterPair(area.radius, top, bottom)


def _is_indoors(rasters: HeightRasterPair, eye: Floats, site_axes: Floats) -> bool:
    """Return whether `eye` is between a floor and its roof."""
    top, bottom = rasters.top, rasters.bottom
    cell, height = top.find_cells(eye, site_axes, np.zeros(2)), (eye - top.origin) @ site_axes[2]
    is_between = bottom.heights.take(cell) < height < top.heights.take(cell)
    return bool(is_between and find_roofs(top, bottom).take(cell))


def _get_observer_axes(site: Site, observer: ObserverParameters) -> Floats:
    """Return the right, up and forward directions of `observer`, as rows."""
    right, forward = (site.get_direction(observer.heading + offset, 0) for offset in (90, 0))
    return np.stack([right, site.axes[2], forward])


def _create_face_views(
    site: Site, observer: ObserverParameters, eye: Floats, face_size: int
) -> dict[int, DepthView]:
    """Return a view for each face of the cube that is in the field of view of `observer`."""
    axes, size = _get_observer_axes(site, observer), (face_size, face_size)
    # The range is measured in plan, so it does not limit the faces above and below.
    site_depth = float(compute_lengths(site.centre - eye)) + 2 * site.radius
    return {
        face: DepthView(
            eye,
            FACE_AXES[face] @ axes,
            face_size / 2,
            size,
            True,
            0,
            observer.range if face < 4 else site_depth,
        )
        for face, min_fov in enumerate(_MIN_FACE_FOVS)
        if observer.fov > min_fov
    }
