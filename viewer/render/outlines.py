"""Draws lines over the shaded image: the wireframes of meshes, and the bounding volumes of tiles."""

from typing import Any

import moderngl
import numpy as np

from viewer.geo.wireframe import build_wireframe
from viewer.gpu.shaders import ShaderInputs, bind_uniforms
from viewer.render.render_pass import FrameContext, RenderPass
from viewer.streaming.frame_plan import FramePlan
from viewer.streaming.tile_roles import TileRole, get_tile_roles

# Neighboring tiles share edges, so the rarer roles are drawn last.
ROLE_COLORS = {
    TileRole.DRAWN: (0.4, 0.8, 1.0),
    TileRole.SHADOW_ONLY: (1.0, 0.4, 0.8),
    TileRole.FALLBACK: (1.0, 0.6, 0.2),
}
WIREFRAME_COLOR = (0.0, 0.6, 0.4)
_STAGES = ("outline.vert", "outline.frag")


class OutlinePass(RenderPass):
    inputs = ("gbuffer", "color_buffer")
    outputs = ("color_buffer",)

    def is_enabled(self, context: FrameContext) -> bool:
        return context.plan.settings.wireframe or context.plan.settings.bounding_volumes

    def execute(self, context: FrameContext) -> None:
        plan, target = context.plan, context.targets["color_buffer"]
        inputs = context.get_shader_inputs("gbuffer")
        self.gpu.ctx.enable_only(moderngl.NOTHING)
        if plan.settings.wireframe:
            self._draw_wireframes(plan, target, inputs.with_defines(WIREFRAME=True))
        if plan.settings.bounding_volumes:
            self._draw_bounding_volumes(plan, target, inputs.with_defines(WIREFRAME=False))

    def _draw_wireframes(self, plan: FramePlan, target: moderngl.Framebuffer, inputs: ShaderInputs) -> None:
        batcher, tree, view, selection = (
            self.resources.batcher,
            self.resources.tree,
            plan.view,
            plan.selection,
        )
        inputs |= batcher.style_binder.upload_style(view, selection, None)
        program = self.gpu.get_program(_STAGES, inputs.defines)
        origin_uniform: Any = program["mesh_origin"]
        axes_uniform: Any = program["mesh_axes"]
        for rows in batcher.iter_row_batches(selection, np.flatnonzero(tree.has_meshes[selection.tiles])):
            target.use()
            uniforms = inputs.uniforms | {"line_color": WIREFRAME_COLOR}
            bind_uniforms(program, uniforms, deferred=("mesh_origin", "mesh_axes"))
            self.gpu.ctx.wireframe = True
            try:
                for tile in selection.tiles[rows].tolist():
                    transform = tree.layer_transforms.get(int(tree.layers[tile]), np.eye(4))
                    linear, translation = transform[:3, :3], transform[:3, 3]
                    axes_uniform.value = tuple((view.axes @ linear).T.flat)
                    for drawable in batcher.get_drawables(tile):
                        origin_uniform.value = tuple(view.to_view(linear @ drawable.origin + translation))
                        drawable.draw(program)
            finally:
                self.gpu.ctx.wireframe = False

    def _draw_bounding_volumes(
        self, plan: FramePlan, target: moderngl.Framebuffer, inputs: ShaderInputs
    ) -> None:
        program, roles = self.gpu.get_program(_STAGES, inputs.defines), get_tile_roles(plan)
        target.use()
        for role, color in ROLE_COLORS.items():
            tiles = [tile for tile in roles if roles[tile] == role]
            if len(endpoints := build_wireframe(self.resources.tree.volumes[tiles])):
                buffer = self.gpu.ctx.buffer(plan.view.to_view(endpoints).astype(np.float32).tobytes())
                vertex_array = self.gpu.ctx.vertex_array(program, [(buffer, "3f", "position")])
                bind_uniforms(program, inputs.uniforms | {"line_color": color})
                vertex_array.render(moderngl.LINES)
                vertex_array.release()
                buffer.release()
