"""Draws the cascaded shadow maps into the quadrants of an atlas. See `shaders/include/shadows.glsl`."""

import math
from dataclasses import dataclass, replace

import moderngl
import numpy as np

from viewer.geo.site import MAX_DEPTH_RADIUS_RATIO
from viewer.gpu.shaders import ShaderInputs
from viewer.render.projection import Projection
from viewer.render.render_pass import FrameContext, RenderPass
from viewer.render.resources import RenderResources
from viewer.render.sky import get_sky_inputs, get_sun_elevation
from viewer.streaming.capture_layers import CaptureLayers
from viewer.streaming.cascades import MAX_CASCADE_COUNT, Cascade
from viewer.streaming.frame_plan import FramePlan
from viewer.streaming.selection import Selection

_MAX_GROUND_SLOPE = math.radians(12)


@dataclass(frozen=True, eq=False)
class _CachedShadowMap:
    cascade: Cascade
    casters: Selection
    caster_scales: tuple[float, float]
    projection: Projection
    is_decimated: bool
    omitted_captures: CaptureLayers | None
    """The layers that its copy in the upper half of the atlas omits, or None if it has no copy."""


class ShadowPass(RenderPass):
    """Redraws the maps whose fit, casters or sun changed. Its output also has the inputs of the sky."""

    outputs = ("shadow_maps",)

    def __init__(self, resources: RenderResources) -> None:
        super().__init__(resources)
        self._opaque_atlas: moderngl.Framebuffer | None = None
        self._splat_atlas: moderngl.Framebuffer | None = None
        self._map_size = self.redraw_count = 0
        self._maps_by_quadrant: dict[int, _CachedShadowMap] = {}

    def execute(self, context: FrameContext) -> None:
        plan, tree = context.plan, self.resources.tree
        has_points, has_meshes, has_splats = (
            any(column[casters.tiles].any() for _, casters in plan.cascades)
            for column in (tree.point_counts, tree.has_meshes, tree.splat_counts)
        )
        has_opaque = has_points or has_meshes
        self._allocate_atlases(plan.shadow_map_size, has_opaque, has_splats, plan.has_capture_maps)
        inputs = self._get_cascade_inputs(plan, self._update_maps(plan)) | _get_sun_inputs(plan)
        inputs = inputs.with_defines(OPAQUE_SHADOWS=has_opaque, SPLAT_SHADOWS=has_splats)
        context.set_output("shadow_maps", shader_inputs=inputs)

    def _allocate_atlases(self, map_size: int, has_opaque: bool, has_splats: bool, has_copies: bool) -> None:
        lacks_copies = has_copies and self._opaque_atlas and self._opaque_atlas.height < 4 * map_size
        if map_size != self._map_size or lacks_copies:
            self.pool.release()
            self._opaque_atlas = self._splat_atlas = None
            self._map_size, self._maps_by_quadrant = map_size, {}
        if has_opaque and self._opaque_atlas is None:
            size = 2 * map_size, (4 if has_copies else 2) * map_size
            self._opaque_atlas = self.pool.get_depth_target("opaque_atlas", size)
            self._maps_by_quadrant = {}
        if has_splats and self._splat_atlas is None:
            self._splat_atlas = self.pool.get_target("splat_atlas", (map_size, map_size), 4, "nu2")
            self._maps_by_quadrant = {}

    def _update_maps(self, plan: FramePlan) -> list[int]:
        """Draw the cascades of `plan` that are not cached, and return each cascade's quadrant."""
        cached_quadrants = [self._find_cached_quadrant(plan, *entry) for entry in plan.cascades]
        quadrants: list[int] = []
        for (cascade, casters), quadrant in zip(plan.cascades, cached_quadrants, strict=True):
            if quadrant is None:
                unused = sorted(set(range(MAX_CASCADE_COUNT)).difference(cached_quadrants, quadrants))
                quadrant = min(unused, key=lambda candidate: candidate in self._maps_by_quadrant)
                self._draw_map(plan, quadrant, cascade, casters)
            quadrants.append(quadrant)
        return quadrants

    def _find_cached_quadrant(self, plan: FramePlan, cascade: Cascade, casters: Selection) -> int | None:
        for quadrant, cached in self._maps_by_quadrant.items():
            if (
                cached.caster_scales == _get_caster_scales(plan)
                and (plan.is_coarse or not cached.is_decimated)
                and (not plan.has_capture_maps or cached.omitted_captures == plan.capture_layers)
                and cached.cascade.has_same_fit(cascade)
                # This is false after a caster's layer has moved, or its index was reused for another tile.
                and cached.casters.is_equivalent(casters)
            ):
                return quadrant
        return None

    def _draw_map(self, plan: FramePlan, quadrant: int, cascade: Cascade, casters: Selection) -> None:
        view, (left, bottom) = cascade.view, self._get_quadrant_origin(quadrant)
        projection = Projection(view, *self._compute_depth_range(plan, cascade, casters))
        rasterizer, settings, is_decimated = self.resources.caster_rasterizer, plan.settings, False
        captures = plan.capture_layers if plan.has_capture_maps else None
        if atlas := self._opaque_atlas:
            atlas.viewport = (left, bottom, *view.size)
            is_decimated = rasterizer.draw_opaque(
                projection, casters, atlas, settings.point_size, decimates=plan.is_coarse
            ).is_decimated
            if captures:
                atlas.viewport = (left, bottom + atlas.width, *view.size)
                rasterizer.draw_opaque(
                    projection, casters, atlas, settings.point_size, None, plan.is_coarse, captures
                )
        if atlas := self._splat_atlas:
            half_projection = replace(projection, view=view.reduce_resolution(2))
            atlas.viewport = (left // 2, bottom // 2, *half_projection.view.size)
            grid_offset = (cascade.grid_origin[0] - left) // 2, (cascade.grid_origin[1] - bottom) // 2
            rasterizer.draw_splats(half_projection, casters, atlas, settings.splat_scale, grid_offset)
        self._maps_by_quadrant[quadrant] = _CachedShadowMap(
            cascade, casters, _get_caster_scales(plan), projection, is_decimated, captures
        )
        self.redraw_count += 1

    def _get_quadrant_origin(self, quadrant: int) -> tuple[int, int]:
        return quadrant % 2 * self._map_size, quadrant // 2 * self._map_size

    def _compute_depth_range(
        self, plan: FramePlan, cascade: Cascade, casters: Selection
    ) -> tuple[float, float]:
        """Return near and far planes around `casters`, with a margin for content outside its volume."""
        volumes = self.resources.tree.volumes.gather_column_major(casters.tiles)
        if not len(volumes) or not np.isfinite(volumes.rounding_radii).all():
            volumes = plan.site.box
        low, high = volumes.compute_bounds(cascade.view.axes, cascade.view.origin)
        margin = max((high - low).max(), 1e-6)
        limit = MAX_DEPTH_RADIUS_RATIO * plan.site.bulk_radius
        center = cascade.view.to_view(plan.site.bulk_center)[2]
        near, far = max(low[2] - margin, center - limit), min(high[2] + margin, center + limit)
        return (near, far) if near < far else (low[2] - margin, high[2] + margin)

    def _get_cascade_inputs(self, plan: FramePlan, quadrants: list[int]) -> ShaderInputs:
        transforms, depths, rectangles = np.zeros((3, MAX_CASCADE_COUNT, 4))
        for index, ((cascade, _), quadrant) in enumerate(zip(plan.cascades, quadrants, strict=True)):
            projection, view = self._maps_by_quadrant[quadrant].projection, cascade.view
            camera, depth_range = view.to_view(plan.view.origin), projection.far - projection.near
            transforms[index, :3] = *(camera[:2] * view.scale + np.array(view.size) / 2), view.scale
            depths[index, :3] = camera[2] - projection.near, depth_range, min(cascade.max_distance, 1e30)
            rectangles[index] = *self._get_quadrant_origin(quadrant), *view.size
        uniforms = {
            "shadow_atlas": self._opaque_atlas and self._opaque_atlas.depth_attachment,
            "splat_shadow_atlas": self._splat_atlas and self._splat_atlas.color_attachments[0],
            "cascade_transforms": transforms,
            "cascade_depths": depths,
            "cascade_rectangles": rectangles,
        }
        return ShaderInputs(uniforms)


def _get_sun_inputs(plan: FramePlan) -> ShaderInputs:
    elevation = math.radians(max(get_sun_elevation(plan), 0))
    grazing_angle = max(elevation - _MAX_GROUND_SLOPE, elevation / 2, 1e-3)
    return get_sky_inputs(plan).with_uniforms(
        sun_axes=(plan.cascades[0][0].view.axes if plan.cascades else np.eye(3)) @ plan.view.axes.T,
        ground_slope=max(1 / math.tan(grazing_angle), 1.2),
    )


def _get_caster_scales(plan: FramePlan) -> tuple[float, float]:
    return plan.settings.point_size.multiplier, plan.settings.splat_scale
