"""Draws splats as quads: for depth maps, and for the camera on a hardware GPU or without compute shaders."""

import moderngl

from viewer.gpu.resource_pool import ResourcePool
from viewer.gpu.shaders import ShaderInputs
from viewer.gpu.texture_table import LINE_LENGTH
from viewer.render.splat_projection import ProjectedSplats
from viewer.render.translucency_buffer import clear_translucency

# The blend factors for a target whose alpha is the accumulated transmittance.
FRONT_TO_BACK = moderngl.DST_ALPHA, moderngl.ONE, moderngl.ZERO, moderngl.ONE_MINUS_SRC_ALPHA


class QuadRasterizer:
    def __init__(self, pool: ResourcePool) -> None:
        self._gpu, self._id_table = pool.gpu, pool.create_table((1, "u4"))

    def blend_splats(
        self,
        splats: ProjectedSplats,
        target: moderngl.Framebuffer,
        depth_test: ShaderInputs,
        accumulates: bool,
    ) -> None:
        """Blend `splats` behind the contents of `target` if it `accumulates`, or else overwrite it.

        `depth_test` has the inputs of `shaders/include/slab.glsl`.
        """
        if not accumulates:
            clear_translucency(target)
        vertices, inputs = self._sort_splats(splats)
        inputs = (inputs | depth_test).with_defines(IS_CASTER=False)
        with self._gpu.enable_blending(*FRONT_TO_BACK):
            self._draw_quads(target, "splats_quad.frag", vertices, inputs)

    def draw_casters(
        self, splats: ProjectedSplats, target: moderngl.Framebuffer, grid_offset: tuple[int, int]
    ) -> None:
        """Draw the depth samples of `splats`. See `CasterRasterizer.draw_splats`."""
        vertices: int | moderngl.Buffer
        if self._gpu.device.sorts_splats_on_gpu:
            # The order does not matter, so the vertex shader takes every entry and drops the culled ones.
            vertices = 6 * LINE_LENGTH * splats.line_count
            inputs = splats.shader_inputs.with_defines(UNSORTED=True)
        else:
            vertices, inputs = self._sort_splats(splats)
        inputs |= ShaderInputs(
            {"grid_offset": grid_offset}, {"IS_CASTER": True, "PERSPECTIVE": splats.is_perspective}
        )
        with self._gpu.enable_blending(moderngl.ONE, moderngl.ONE, equation=moderngl.MIN):
            self._draw_quads(target, "splats_caster.frag", vertices, inputs)

    def _sort_splats(self, splats: ProjectedSplats) -> tuple[int | moderngl.Buffer, ShaderInputs]:
        """Return the vertex count or indirect command, and the inputs, that draw `splats` nearest first."""
        vertices: int | moderngl.Buffer
        if self._gpu.device.sorts_splats_on_gpu:
            vertices, id_table = splats.sorted_on_gpu.draw_command, splats.sorted_on_gpu.pairs
        else:
            vertices, id_table = 6 * len(splats.sorted_on_cpu.ids), self._id_table
            id_table.write_entries(splats.sorted_on_cpu.ids)
        order = ShaderInputs({"sorted_ids": id_table.textures[0]}, {"UNSORTED": False})
        return vertices, splats.shader_inputs | order

    def _draw_quads(
        self,
        target: moderngl.Framebuffer,
        fragment_filename: str,
        vertices: int | moderngl.Buffer,
        inputs: ShaderInputs,
    ) -> None:
        if vertices:
            target.use()
            stages = ("splats_quad.vert", fragment_filename)
            self._gpu.draw_vertices(stages, moderngl.TRIANGLES, vertices, inputs)
