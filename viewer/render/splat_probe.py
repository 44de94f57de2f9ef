"""Samples the projected splats that cover one pixel."""

from collections.abc import Callable

import moderngl
import numpy as np

from viewer.core.arrays import Floats
from viewer.gpu.resource_pool import ResourcePool
from viewer.render.splat_bins import BIN_SIZE
from viewer.render.splat_projection import ProjectedSplats

# The ID is the low word of `order`, so that splats at one distance are ordered as they are drawn.
_SAMPLE_DTYPE = np.dtype([("order", "<u8"), ("alpha_and_depth", "<f4", 2)])
_INITIAL_CAPACITY = 1024
_MIN_PICKABLE_OPACITY, _MIN_OCCLUDING_OPACITY = 0.2, 0.5


class SplatProbe:
    def __init__(self, pool: ResourcePool) -> None:
        self._gpu = pool.gpu
        self._id_table, self._sample_table = pool.create_table((1, "u4")), pool.create_table((2, "f4"))
        # The first entry holds the count.
        byte_count = _SAMPLE_DTYPE.itemsize * (1 + _INITIAL_CAPACITY)
        self._buffer = pool.add_resource(pool.gpu.ctx.buffer(reserve=byte_count))

    def start_sampling(self, splats: ProjectedSplats, x: int, y: int) -> Callable[[], Floats | None]:
        """Return a function that returns rows of alpha and depth for the `splats` at a pixel, nearest first.

        It returns None if the buffer was too small, which has then grown.
        """
        if not self._gpu.device.sorts_splats_on_gpu:
            samples = self._sample_sorted_splats(splats, x, y)
            return lambda: samples
        inputs = splats.shader_inputs.with_uniforms(
            probed_pixel=(x + 0.5, y + 0.5), line_count=splats.line_count, splat_samples=self._buffer
        )
        self._buffer.write(bytes(4))
        self._gpu.dispatch_compute("splats_probe.comp", splats.line_count, inputs)
        return self._read_samples

    def _read_samples(self) -> Floats | None:
        content = self._buffer.read()
        sample_count = int.from_bytes(content[:4], "little")
        samples = np.frombuffer(content, _SAMPLE_DTYPE)[1 : 1 + sample_count]
        if len(samples) < sample_count:
            self._buffer.orphan(_SAMPLE_DTYPE.itemsize * 2 * sample_count)
            return None
        return samples["alpha_and_depth"][samples["order"].argsort()]

    def _sample_sorted_splats(self, splats: ProjectedSplats, x: int, y: int) -> Floats:
        """Use the order and the bins that the CPU already has from drawing."""
        left, bottom, right, top = splats.sorted_on_cpu.bin_rectangles.T
        column, row = x // BIN_SIZE[0], y // BIN_SIZE[1]
        ids = splats.sorted_on_cpu.ids[(left <= column) & (column <= right) & (bottom <= row) & (row <= top)]
        if not len(ids):
            return np.zeros((0, 2))
        self._id_table.write_entries(ids)
        self._sample_table.reserve(len(ids))
        line_count = self._sample_table.bind_lines(len(ids))
        self._gpu.ctx.enable_only(moderngl.NOTHING)
        inputs = splats.shader_inputs.with_uniforms(
            sorted_ids=self._id_table.textures[0], probed_pixel=(x + 0.5, y + 0.5), id_count=len(ids)
        )
        self._gpu.draw_fullscreen("splats_probe.frag", inputs)
        return self._sample_table.read_column(0, line_count)[: len(ids)]


def find_splat_depth(samples: Floats, opaque_depth: float | None) -> float | None:
    """Return the depth at which the `samples` of a pixel reach half of their total opacity.

    Only the splats in front of `opaque_depth` count. Return None if they are too transparent.
    """
    if not len(samples):
        return None
    alphas, depths = samples.T
    opacities = 1 - np.cumprod(1 - alphas * (depths < (opaque_depth or np.inf)))
    if opacities[-1] < (_MIN_OCCLUDING_OPACITY if opaque_depth else _MIN_PICKABLE_OPACITY):
        return None
    return float(depths[np.searchsorted(opacities, opacities[-1] / 2)])
