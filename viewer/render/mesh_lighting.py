"""Selects the parts of `shaders/include/mesh_lighting.glsl` that a frame needs."""

from viewer.gpu.shaders import ShaderInputs
from viewer.streaming.frame_plan import FramePlan
from viewer.streaming.tree import TileTree
from viewer.style.color_mapping import maps_meshes


def get_mesh_lighting_inputs(tree: TileTree, plan: FramePlan) -> ShaderInputs:
    tiles = plan.selection.tiles
    is_mapped = maps_meshes(plan.color_mapping)
    has_faces = bool((tree.has_meshes if is_mapped else tree.has_untextured_meshes)[tiles].any())
    defines: dict[str, int] = {
        "MESH_FACES": has_faces,
        "MESH_EDGES": has_faces and plan.settings.edl and not plan.is_coarse,
        "MESH_REFLECTIONS": not is_mapped and bool(tree.has_glossy_meshes[tiles].any()),
        "CAPTURE_SHADOWS": plan.has_capture_maps or plan.capture_layers.is_self_shadowed,
        "HAS_CAPTURE_MAPS": plan.has_capture_maps,
    }
    return ShaderInputs(defines=defines)
