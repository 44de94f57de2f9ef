"""Draws a frame straight to the color buffer if lighting would leave its colors as they are.

That is the case for photogrammetry with default settings, and for colored points with the effects off.
Omitting the G-buffer and the lighting pass then saves about half of the frame.
"""

from contextlib import nullcontext

import moderngl
import numpy as np

from viewer.gpu import raw
from viewer.gpu.shaders import ShaderInputs
from viewer.render.meshes import MeshDrawParameters, MeshOutput
from viewer.render.point_list import PointDrawParameters
from viewer.render.point_surfaces import get_surfel_inputs
from viewer.render.points import PointRasterizer
from viewer.render.render_pass import FrameContext, RenderPass
from viewer.render.resources import RenderResources
from viewer.render.sky import get_background_inputs, get_sun_intensity
from viewer.style.color_mapping import maps_meshes


class UnlitPass(RenderPass):
    """Its target has the finished image. See `FrameDepths` for its depths."""

    inputs = ("shadow_maps", "analysis_overlay")
    outputs = ("color_buffer", "unlit_buffer")

    def __init__(self, resources: RenderResources) -> None:
        super().__init__(resources)
        self._point_rasterizer = PointRasterizer(self.pool, resources.batcher)

    def is_enabled(self, context: FrameContext) -> bool:
        plan, tree = context.plan, self.resources.tree
        settings, tiles = plan.settings, plan.selection.tiles
        has_points, has_meshes = tree.point_counts[tiles].any(), tree.has_meshes[tiles]
        defines = context.get_shader_inputs("analysis_overlay").defines
        needs_gbuffer = (
            plan.cascades
            or plan.ground_plane
            or settings.wireframe
            or settings.bounding_volumes
            or "SIGHTLINES" in defines
            or "SUN_HOURS" in defines
            or plan.selection.fallback_levels.any()
            or tree.splat_counts[tiles].any()
            or tree.has_blending[tiles].any()
            or (plan.receives_shadows.any() and get_sun_intensity(plan) < 1)
        )
        shades_points = has_points and (
            settings.edl
            or get_surfel_inputs(context)
            or self.resources.content_statistics.summary.needs_shading
        )
        shades_meshes = has_meshes.any() and (
            maps_meshes(plan.color_mapping) or not tree.is_fully_baked[tiles[has_meshes]].all()
        )
        return bool(has_points or has_meshes.any()) and not (needs_gbuffer or shades_points or shades_meshes)

    def execute(self, context: FrameContext) -> None:
        plan, ctx = context.plan, self.gpu.ctx
        selection, rows = plan.selection, np.arange(len(plan.selection.tiles))
        has_points = self.resources.tree.point_counts[selection.tiles].any()
        # A shader that writes no depth allows the early depth test. A reversed float is as precise.
        is_reversed = not has_points and plan.view.is_perspective and self.gpu.device.has_clip_control
        target = self._get_target(plan.view.size, is_reversed)
        points = PointDrawParameters(
            context.projection,
            target,
            plan.settings.point_size,
            is_caster=False,
            color_mapping=plan.color_mapping,
            decimates=plan.is_coarse,
            is_unlit=True,
        )
        depth_inputs = ShaderInputs(defines={"REVERSED_DEPTH": 1} if is_reversed else {})
        with raw.reverse_depth(ctx) if is_reversed else nullcontext():
            if has_points:
                self._point_rasterizer.draw_tiles(points, selection, rows, plan.receives_shadows)
            else:
                raw.clear_depth(target, 0 if is_reversed else 1)
            ctx.enable_only(moderngl.DEPTH_TEST)
            meshes = MeshDrawParameters(
                MeshOutput.UNLIT,
                context.projection,
                target,
                points.output_inputs | depth_inputs,
                plan,
                context.sample,
            )
            self.resources.mesh_rasterizer.draw_tiles(meshes, selection, rows, plan.receives_shadows)

            summary = self.resources.content_statistics.summary
            inputs = context.get_shader_inputs("shadow_maps") | get_background_inputs(
                plan, summary.has_points
            )
            target.use()
            ctx.depth_func = "=="
            self.gpu.draw_fullscreen(
                "background.frag", (inputs | depth_inputs).with_defines(SHADOW_CATCHER=False)
            )
            ctx.depth_func = "<"
        ctx.enable_only(moderngl.NOTHING)
        context.set_output("color_buffer", target)
        context.set_output("unlit_buffer", target)

    def _get_target(self, size: tuple[int, int], is_reversed: bool) -> moderngl.Framebuffer:
        def create_framebuffer() -> moderngl.Framebuffer:
            textures = [self.gpu.create_texture(size, 4, "f1")]
            depth = self.gpu.ctx.depth_renderbuffer(size)
            if is_reversed:
                raw.use_float_depth(depth)
            else:
                textures.append(self.gpu.create_texture(size, 1, "f4"))
            return self.gpu.ctx.framebuffer(textures, depth)

        return self.pool.get_framebuffer(
            "reversed" if is_reversed else "logarithmic", size, create_framebuffer
        )
