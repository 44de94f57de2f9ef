"""Computes ambient occlusion and slope shading from the G-buffer's depths, at half resolution."""

import math

import moderngl
import numpy as np

from viewer.core.arrays import Floats, normalize_vectors
from viewer.render.render_pass import FrameContext, RenderPass
from viewer.render.sky import get_sun_elevation
from viewer.streaming.frame_plan import FramePlan
from viewer.style.color_mapping import maps_meshes

# Slopes are lit from the sun's azimuth, but from an elevation at which they are distinguishable.
_MIN_LIGHT_ELEVATION, _MAX_LIGHT_ELEVATION = 30, 50


class ReliefPass(RenderPass):
    """Its output has the ambient occlusion factor in red, and the slope factor times 128/255 in green."""

    inputs = ("gbuffer",)
    outputs = ("relief",)

    def is_enabled(self, context: FrameContext) -> bool:
        plan = context.plan
        is_baked = self.resources.tree.is_fully_baked[plan.selection.tiles].all()
        needs_relief = not is_baked or maps_meshes(plan.color_mapping)
        return plan.settings.edl and "gbuffer" in context.targets and needs_relief

    def execute(self, context: FrameContext) -> None:
        plan = context.plan
        size = (plan.view.size[0] + 1) // 2, (plan.view.size[1] + 1) // 2
        inputs = context.get_shader_inputs(*self.inputs).with_uniforms(
            up=plan.view.axes @ plan.site.axes[2], slope_light=plan.view.axes @ _get_slope_light(plan)
        )
        self.gpu.ctx.enable_only(moderngl.NOTHING)
        stages = (("relief_depth", 2, "f4"), ("relief_samples", 4, "f4"), ("relief_blur", 4, "f1"))
        for name, component_count, dtype in stages:
            target = self.pool.get_target(name, size, component_count, dtype)
            target.use()
            self.gpu.draw_fullscreen(f"{name}.frag", inputs)
            inputs = inputs.with_uniforms(**{name: target.color_attachments[0]})
        [texture] = target.color_attachments
        assert isinstance(texture, moderngl.Texture)
        texture.filter, texture.repeat_x, texture.repeat_y = (moderngl.LINEAR, moderngl.LINEAR), False, False
        context.set_output("relief", target)


def _get_slope_light(plan: FramePlan) -> Floats:
    """Return the world direction of the light for slope shading."""
    _, north, up = plan.site.axes
    # The small offset gives a sun at the zenith an azimuth.
    horizontal = normalize_vectors(plan.sun - up * (plan.sun @ up) - 1e-6 * north)
    elevation = math.radians(np.clip(get_sun_elevation(plan), _MIN_LIGHT_ELEVATION, _MAX_LIGHT_ELEVATION))
    return horizontal * math.cos(elevation) + up * math.sin(elevation)
