"""Blends GPU-sorted splats in compute shaders, without the graphics pipeline and without a readback.

A strip is a column or a row of bins. Its mask has a bit for each sorted splat that overlaps it, and a bin's
splats are the intersection of two masks. Unlike a list for each bin, the masks have a size that is known in
advance, whatever the sizes of the splats.
"""

import moderngl

from viewer.gpu.resource_pool import ResourcePool
from viewer.gpu.shaders import ShaderInputs
from viewer.gpu.texture_table import LINE_LENGTH
from viewer.render.splat_bins import count_bins
from viewer.render.splat_projection import ProjectedSplats
from viewer.render.translucency_buffer import get_translucency_inputs

_RANKS_PER_TEXEL = 128


class StripRasterizer:
    def __init__(self, pool: ResourcePool) -> None:
        self._gpu, self._mask_table = pool.gpu, pool.create_table((4, "u4"))
        self._masked_splats: ProjectedSplats | None = None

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
        column_count, row_count = count_bins(target.size)
        self._mask_table.reserve(
            (column_count + row_count) * splats.line_count * LINE_LENGTH // _RANKS_PER_TEXEL
        )
        inputs = splats.shader_inputs.with_uniforms(
            sorted_ids=splats.sorted_on_gpu.pairs.textures[0],
            draw_command=splats.sorted_on_gpu.draw_command,
            strip_masks=self._mask_table.textures[0],
            line_count=splats.line_count,
            bin_counts=(column_count, row_count),
        )
        # The slabs of one frame share its masks.
        if splats is not self._masked_splats:
            self._gpu.dispatch_compute("splats_strips.comp", splats.line_count, inputs)
            self._masked_splats = splats
        inputs |= depth_test | get_translucency_inputs(target).with_defines(ACCUMULATES=accumulates)
        self._gpu.dispatch_compute("splats_blend_strips.comp", column_count * row_count, inputs)
