"""Sorts splats by distance on the GPU, with the radix sort in `shaders/include/radix.glsl`."""

from dataclasses import dataclass

import moderngl
import numpy as np

from viewer.gpu.resource_pool import ResourcePool
from viewer.gpu.shaders import ShaderInputs
from viewer.gpu.texture_table import LINE_LENGTH, TextureTable

_DIGIT_BITS = 8
_RADIX = 1 << _DIGIT_BITS


@dataclass(frozen=True, eq=False)
class GpuSortResult:
    """The visible splats, nearest first. It is valid until its sorter runs again."""

    pairs: TextureTable
    """The ID and key of each splat."""
    draw_command: moderngl.Buffer
    """An indirect draw of six vertices for each splat. The splat count is not read back."""


class SplatSorter:
    def __init__(self, pool: ResourcePool) -> None:
        self._gpu, self._histograms = pool.gpu, pool.create_table((1, "u4"))
        self._pair_tables = pool.create_table((2, "u4")), pool.create_table((2, "u4"))
        self._draw_command = pool.add_resource(pool.gpu.ctx.buffer(np.array([0, 1, 0, 0, 0], np.uint32)))

    def sort_keys(self, keys: moderngl.Texture, line_count: int) -> GpuSortResult:
        """Sort the entries in the first `line_count` (at least 1) lines of `keys` by their second word."""
        self._histograms.reserve(_RADIX * (line_count + 1))
        for index, shift in enumerate(range(0, 32, _DIGIT_BITS)):
            target = self._pair_tables[index % 2]
            target.reserve(line_count * LINE_LENGTH)
            uniforms = {
                "pairs": keys,
                "line_count": line_count,
                "digit_shift": shift,
                "histograms": self._histograms.textures[0],
                "sorted_pairs": target.textures[0],
                "draw_command": self._draw_command,
            }
            inputs = ShaderInputs(uniforms, {"FIRST_BYTE": index == 0})
            self._gpu.dispatch_compute("splats_sort_count.comp", line_count, inputs)
            self._gpu.dispatch_compute("splats_sort_scan.comp", _RADIX, inputs.with_defines(FIRST_BYTE=False))
            self._gpu.dispatch_compute("splats_sort_scatter.comp", line_count, inputs)
            keys = target.textures[0]
        return GpuSortResult(target, self._draw_command)
