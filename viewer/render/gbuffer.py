"""Draws the nearest opaque surface of each pixel into the G-buffer. See `shaders/include/gbuffer.glsl`."""

import moderngl
import numpy as np

from viewer.gpu import raw
from viewer.gpu.gpu import Attachment
from viewer.gpu.shaders import ShaderInputs
from viewer.render.meshes import MeshDrawParameters, MeshOutput
from viewer.render.point_list import PointDrawParameters
from viewer.render.point_surfaces import SurfaceBuilder, get_surfel_inputs
from viewer.render.points import PointRasterizer
from viewer.render.render_pass import FrameContext, RenderPass
from viewer.render.resources import RenderResources


class GBufferPass(RenderPass):
    inputs = ("unlit_buffer",)
    outputs = ("gbuffer",)

    def __init__(self, resources: RenderResources) -> None:
        super().__init__(resources)
        self._point_rasterizer = PointRasterizer(self.pool, resources.batcher)
        self._surface_builder = SurfaceBuilder(self.pool, self._point_rasterizer)

    def is_enabled(self, context: FrameContext) -> bool:
        tree, tiles = self.resources.tree, context.plan.selection.tiles
        has_surfaces = tree.point_counts[tiles].any() or tree.has_meshes[tiles].any()
        return bool(has_surfaces) and "unlit_buffer" not in context.targets

    def execute(self, context: FrameContext) -> None:
        """Draw the regular tiles, and then each level of fallback tiles, masked by the earlier levels."""
        plan, projection, selection = context.plan, context.projection, context.plan.selection
        target = self.pool.get_target("gbuffer", plan.view.size, 4, "u4", has_depth=True)
        if selection.fallback_levels.all():
            raw.clear_integer_framebuffer(target, 0)
        surfel_inputs, results = get_surfel_inputs(context), []
        for level in sorted(set(selection.fallback_levels.tolist())):
            rows = np.flatnonzero(selection.fallback_levels == level)
            points = PointDrawParameters(
                projection,
                target,
                plan.settings.point_size,
                is_caster=False,
                stencil=self._copy_stencil_ids(target) if level else None,
                color_mapping=plan.color_mapping,
                decimates=plan.is_coarse,
                surfel_inputs=surfel_inputs,
            )
            results.append(self._point_rasterizer.draw_tiles(points, selection, rows, plan.receives_shadows))
            self.gpu.ctx.enable_only(moderngl.DEPTH_TEST)
            meshes = MeshDrawParameters(
                MeshOutput.GBUFFER, projection, target, points.output_inputs, plan, context.sample
            )
            self.resources.mesh_rasterizer.draw_tiles(meshes, selection, rows, plan.receives_shadows)
        if surfel_inputs:
            target = self._surface_builder.build_surfaces(context, points, results)
        context.set_output("gbuffer", target)

    def _copy_stencil_ids(self, gbuffer: moderngl.Framebuffer) -> Attachment:
        """Return a copy of the stencil IDs in `gbuffer`, because a draw call cannot read its own target."""
        stencil = self.pool.get_target("stencil", gbuffer.size, 1, "u4")
        stencil.use()
        self.gpu.draw_fullscreen("stencil_copy.frag", ShaderInputs({"gbuffer": gbuffer.color_attachments[0]}))
        return stencil.color_attachments[0]
