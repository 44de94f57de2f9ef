"""Turns the points in the G-buffer into continuous surfaces: closes pinholes, and blends surfels.

The surfels in the G-buffer are the visibility pass of surface splatting. See `shaders/points_blend.frag`.
"""

from dataclasses import replace

import moderngl

from viewer.gpu.gpu import release_framebuffers
from viewer.gpu.resource_pool import ResourcePool
from viewer.gpu.shaders import ShaderInputs
from viewer.render.point_list import PointDrawParameters
from viewer.render.points import PointDrawResult, PointRasterizer
from viewer.render.render_pass import FrameContext
from viewer.style.color_mapping import ColorMappingKind

# Smaller surfels are too many for what blending them shows.
_MIN_BLENDED_PX = 5
_CATEGORICAL_KINDS = (ColorMappingKind.BY_TILE, ColorMappingKind.CLASS)


def get_surfel_inputs(context: FrameContext) -> ShaderInputs | None:
    """Return `PointDrawParameters.surfel_inputs`, or None if points are drawn as plain discs.

    Discs keep exact colors. They are also used in coarse frames, where surfels would halve the frame rate.
    """
    plan, settings = context.plan, context.plan.settings
    if plan.is_coarse or not (settings.point_size.closes_gaps and (settings.edl or settings.antialias)):
        return None
    uniforms = {"up": plan.view.axes @ plan.site.axes[2]}
    return context.get_shader_inputs() | ShaderInputs(uniforms, {"BLENDS": False})


class SurfaceBuilder:
    def __init__(self, pool: ResourcePool, rasterizer: PointRasterizer) -> None:
        self._gpu, self._pool, self._rasterizer = pool.gpu, pool, rasterizer

    def build_surfaces(
        self, context: FrameContext, parameters: PointDrawParameters, results: list[PointDrawResult]
    ) -> moderngl.Framebuffer:
        """Return a G-buffer with the surfaces of `parameters.target`, which the draws of `results` filled."""
        plan, gbuffer = context.plan, parameters.target
        max_px = min(max(result.max_diameter_px for result in results), gbuffer.height)
        if not max_px:
            return gbuffer
        inputs = context.get_shader_inputs().with_uniforms(
            max_radius_px=max_px / 2, min_blended_radius_px=_MIN_BLENDED_PX / 2
        )
        for result in results:
            inputs |= result.diameter_inputs
        filled = self._pool.get_target("filled_gbuffer", gbuffer.size, 4, "u4")
        filled.use()
        self._gpu.ctx.enable_only(moderngl.NOTHING)
        self._gpu.draw_fullscreen(
            "points_fill.frag", inputs.with_uniforms(gbuffer=gbuffer.color_attachments[0])
        )
        if max_px <= _MIN_BLENDED_PX:
            return filled

        sums, inputs = (
            self._get_sum_target(gbuffer),
            inputs.with_uniforms(gbuffer=filled.color_attachments[0]),
        )
        sums.clear()
        blend_parameters = replace(parameters, target=sums, min_diameter_px=_MIN_BLENDED_PX)
        with self._gpu.enable_blending(moderngl.ONE, moderngl.ONE):
            self._gpu.ctx.enable(moderngl.DEPTH_TEST | moderngl.PROGRAM_POINT_SIZE)
            self._rasterizer.blend_surfels(
                blend_parameters, plan.selection, plan.receives_shadows, results, inputs
            )
        gbuffer.use()
        inputs = inputs.with_uniforms(
            color_sums=sums.color_attachments[0],
            geometry_sums=sums.color_attachments[1],
            blends_colors=not (plan.color_mapping and plan.color_mapping.kind in _CATEGORICAL_KINDS),
        )
        self._gpu.draw_fullscreen("points_resolve.frag", inputs)
        return gbuffer

    def _get_sum_target(self, gbuffer: moderngl.Framebuffer) -> moderngl.Framebuffer:
        """Return a target that tests against the depth buffer of `gbuffer`, and never writes to it."""

        def create_framebuffer() -> moderngl.Framebuffer:
            textures = [self._gpu.create_texture(gbuffer.size, 4, "f4") for _ in range(2)]
            target = self._gpu.ctx.framebuffer(textures, gbuffer.depth_attachment)
            target.depth_mask = False
            return target

        target = self._pool.framebuffers.get("surfel_sums")
        if target and target.depth_attachment is not gbuffer.depth_attachment:
            release_framebuffers(self._pool.framebuffers.pop("surfel_sums"))
        return self._pool.get_framebuffer("surfel_sums", gbuffer.size, create_framebuffer)
