"""Shades each pixel once: sunlight, shadows, relief, the ground plane, the sky and translucency."""

import moderngl

from viewer.gpu.shaders import ShaderInputs
from viewer.render.ground_plane import get_ground_inputs
from viewer.render.mesh_lighting import get_mesh_lighting_inputs
from viewer.render.render_pass import FrameContext, RenderPass
from viewer.render.sky import get_background_inputs


class LightingPass(RenderPass):
    inputs = ("shadow_maps", "analysis_overlay", "gbuffer", "relief", "translucency_buffer")
    outputs = ("color_buffer",)

    def is_enabled(self, context: FrameContext) -> bool:
        return "unlit_buffer" not in context.targets

    def execute(self, context: FrameContext) -> None:
        plan, summary = context.plan, self.resources.content_statistics.summary
        view, site, settings = plan.view, plan.site, plan.settings
        uniforms = {
            "height_origin": view.to_view(site.ground_center),
            "height_range": plan.height_range,
            "edl_radius_px": max(1, round(view.size[1] / 900)),
        }
        defines: dict[str, int] = {
            "UNLIT_POINTS_ONLY": not summary.needs_shading,
            "EDL": settings.edl and bool(self.resources.tree.point_counts[plan.selection.tiles].any()),
        }
        target = self.pool.get_target("color_buffer", view.size, 4, "f1")
        target.use()
        self.gpu.ctx.enable_only(moderngl.NOTHING)
        inputs = (
            context.get_shader_inputs(*self.inputs)
            | get_background_inputs(plan, summary.has_points)
            | get_ground_inputs(plan)
            | get_mesh_lighting_inputs(self.resources.tree, plan)
            | ShaderInputs(uniforms, defines)
        )
        self.gpu.draw_fullscreen("lighting.frag", inputs)
        context.set_output("color_buffer", target)
