"""Defines the queries that the analysis of positions makes, and answers them with depth maps."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from viewer.analysis.context import AnalysisContext
from viewer.analysis.depth_views import create_parallel_view, create_sun_view, create_view_through_site
from viewer.core.arrays import Floats, Mask
from viewer.core.tasks import TaskSteps
from viewer.render.depth_queries import Probes

PATCH_SIDE_TEXELS = 24


class ContentSampler(Protocol):
    """Each method has a result for each of its world `positions` or `probes`."""

    @property
    def context(self) -> AnalysisContext: ...
    @property
    def texel_size(self) -> float: ...

    def measure_content(self, positions: Floats) -> TaskSteps[tuple[Floats, Floats]]:
        """Return the largest radius of the nearby points, and the thickness of a surface of splats there."""

    def sample_patches(self, positions: Floats, axes: Floats, radii: Floats) -> TaskSteps[Floats]:
        """Return a square of depths of the surfaces in each cube, which has `axes` and half sides `radii`."""

    def find_content(self, positions: Floats, is_above: bool, side_texels: int) -> TaskSteps[Mask]:
        """Return whether there is content above or below, in a column that is `side_texels` wide."""

    def compute_sun_visibility(
        self, probes: Probes, origin: Floats, is_on_surface: Mask, directions: Floats
    ) -> TaskSteps[Mask]:
        """Return which `probes` are lit, by direction. A probe that is on no surface always faces the sun."""


@dataclass(frozen=True, eq=False)
class DepthMapSampler:
    """It supports all content, but draws for each position and for each direction, so it suits only a few."""

    context: AnalysisContext
    texel_size: float

    def measure_content(self, positions: Floats) -> TaskSteps[tuple[Floats, Floats]]:
        (point_radii, tolerances), texel_size = np.empty((2, len(positions))), self.texel_size
        for index, position in enumerate(positions):
            axes = self.context.site.axes
            view = create_parallel_view(position, axes, texel_size, (16, 16), -8 * texel_size, 8 * texel_size)
            depth_map = yield from self.context.render_depth(view)
            point_radii[index] = depth_map.point_radii.max(initial=0)
            tolerances[index] = depth_map.position_tolerance
        return point_radii, tolerances

    def sample_patches(self, positions: Floats, axes: Floats, radii: Floats) -> TaskSteps[Floats]:
        size = PATCH_SIDE_TEXELS, PATCH_SIDE_TEXELS
        depths = np.empty((len(positions), *size), np.float32)
        for index, (position, radius) in enumerate(zip(positions, radii.tolist(), strict=True)):
            view = create_parallel_view(position, axes, 2 * radius / PATCH_SIDE_TEXELS, size, -radius, radius)
            depths[index] = (yield from self.context.render_depth(view, centers_only=True)).depths
        return depths

    def find_content(self, positions: Floats, is_above: bool, side_texels: int) -> TaskSteps[Mask]:
        site, is_found = self.context.site, np.empty(len(positions), bool)
        axes, size = site.axes * [[1], [1], [-1 if is_above else 1]], (side_texels, side_texels)
        for index, position in enumerate(positions):
            view = create_view_through_site(site, position, axes, self.texel_size, size)
            is_found[index] = (yield from self.context.render_depth(view)).depths.min() < 0
        return is_found

    def compute_sun_visibility(
        self, probes: Probes, origin: Floats, is_on_surface: Mask, directions: Floats
    ) -> TaskSteps[Mask]:
        context, is_lit = self.context, np.empty((len(directions), len(probes.offsets)), bool)
        for index, direction in enumerate(directions):
            facing = replace(probes, normals=np.where(is_on_surface[:, None], probes.normals, direction))
            view = create_sun_view(context.site, direction, origin + probes.offsets, self.texel_size, probes)
            depth_map = yield from context.render_depth(view, hangs_points=True)
            is_lit[index] = context.resources.depth_queries.compute_visibility(
                facing, origin, context.up, depth_map
            )
        return is_lit
