"""Provides the inputs of `shaders/include/ground_plane.glsl`."""

from viewer.gpu.shaders import ShaderInputs
from viewer.streaming.frame_plan import FramePlan

_UNLIMITED_DEPTH = 1e30


def get_ground_inputs(plan: FramePlan) -> ShaderInputs:
    if not (plane := plan.ground_plane):
        return ShaderInputs(defines={"GROUND": False, "SHADOW_CATCHER": False})
    uniforms = {
        "ground_center": plan.view.to_view(plane.center),
        "ground_up": plan.view.axes @ plane.up,
        "ground_radius": plane.radius,
        "ground_curvature": plane.curvature,
        "ground_hiding_depth": plane.tolerance if plane.hides_content else _UNLIMITED_DEPTH,
    }
    return ShaderInputs(uniforms, {"GROUND": True, "SHADOW_CATCHER": plane.is_shadow_catcher})
