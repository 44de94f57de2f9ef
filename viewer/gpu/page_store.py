"""Stores the resident pages in texture arrays, with a row of texels for each page."""

from bisect import bisect_right

import moderngl

from viewer.content.pages import PAGE_BYTES, PAGE_TEXELS
from viewer.core.arrays import Array, Indices
from viewer.core.errors import ViewerError
from viewer.gpu import raw
from viewer.gpu.gpu import Gpu
from viewer.gpu.shaders import ShaderInputs

_PAGES_PER_LAYER = 256
_LAYER_MEGABYTES = _PAGES_PER_LAYER * PAGE_BYTES // 2**20
_MAX_TEXTURE_LAYERS = 2048
# The layer at which each segment starts, and at which the last one ends.
_SEGMENT_BOUNDS = (0, 32, 256, 1024, 2048, 3072, 4096, 6144, 8192)
# The texture units of a shader stage that are left for its other inputs.
_RESERVED_UNIT_COUNT = 12
_INITIAL_LAYER_COUNT = 16
# Copying stalls a frame and briefly needs both textures, so a budget up to this size is reached in one step.
_SMALL_BUDGET_LAYERS = 128


def compute_page_capacity(megabytes: float) -> int:
    """Return the number of pages that fit in `megabytes`, rounded down to whole texture layers."""
    return int(megabytes) // _LAYER_MEGABYTES * _PAGES_PER_LAYER


def get_max_store_megabytes(gpu: Gpu) -> int:
    if gpu.device.is_software:
        return _MAX_TEXTURE_LAYERS * _LAYER_MEGABYTES
    unit_count = gpu.ctx.info["GL_MAX_TEXTURE_IMAGE_UNITS"] - _RESERVED_UNIT_COUNT
    return _SEGMENT_BOUNDS[: 1 + unit_count][-1] * _LAYER_MEGABYTES


class PageStore:
    """Grows on demand up to `capacity` pages, so that a small tileset does not allocate the whole budget.

    A graphics card adds another texture, a *segment*, and copies nothing. llvmpipe would fetch each texel
    from every segment, so there the only segment is copied into a larger one.
    """

    def __init__(self, gpu: Gpu, capacity: int) -> None:
        self._ctx, self._has_one_segment = gpu.ctx, gpu.device.is_software
        self._segments: list[moderngl.TextureArray] = []
        self.reset_storage(capacity)

    def reset_storage(self, capacity: int) -> None:
        while self._segments:
            self._segments.pop().release()
        layer_count = capacity // _PAGES_PER_LAYER
        starts = [0] if self._has_one_segment else [each for each in _SEGMENT_BOUNDS if each < layer_count]
        self._bounds = [*starts, layer_count]
        self.shader_inputs = ShaderInputs()
        """The inputs of `shaders/include/page_store.glsl`."""

    @property
    def byte_count(self) -> int:
        return sum(segment.layers for segment in self._segments) * _PAGES_PER_LAYER * PAGE_BYTES

    def write_pages(self, slots: Indices, texels: Array, shares_budget: bool) -> None:
        """Write a row of `texels` to each of the ascending `slots`, with one upload for each contiguous run.

        `shares_budget` is whether meshes use a part of the budget.
        """
        self._reserve_layers(int(slots[-1]) // _PAGES_PER_LAYER + 1, shares_budget)
        is_contiguous = (slots[1:] == slots[:-1] + 1) & (slots[1:] % _PAGES_PER_LAYER > 0)
        starts = [0, *(1 + (~is_contiguous).nonzero()[0]).tolist()]
        for start, stop in zip(starts, [*starts[1:], len(slots)], strict=True):
            layer, row = divmod(int(slots[start]), _PAGES_PER_LAYER)
            index = bisect_right(self._bounds, layer) - 1
            viewport = (0, row, layer - self._bounds[index], PAGE_TEXELS, stop - start, 1)
            self._segments[index].write(texels[start:stop], viewport=viewport)

    def _reserve_layers(self, min_layer_count: int, shares_budget: bool) -> None:
        segments, bounds = self._segments, self._bounds
        while (layer_count := sum(segment.layers for segment in segments)) < min_layer_count:
            if self._has_one_segment:
                self._enlarge_segment(min_layer_count, shares_budget)
            else:
                segments.append(self._allocate_texture(bounds[len(segments) + 1] - layer_count))
            # The shaders declare all segments that the capacity allows, so that growing compiles none.
            textures = segments + segments[:1] * (len(bounds) - 1 - len(segments))
            self.shader_inputs = ShaderInputs(
                {f"page_segment_{index}": texture for index, texture in enumerate(textures)},
                {f"SEGMENT_START_{index}": start for index, start in enumerate(bounds[1:-1], 1)},
            )

    def _enlarge_segment(self, min_layer_count: int, shares_budget: bool) -> None:
        max_layer_count = self._bounds[-1]
        if not self._segments:
            layer_count = min(_INITIAL_LAYER_COUNT, max_layer_count // 16)
        elif not shares_budget and max_layer_count <= _SMALL_BUDGET_LAYERS:
            layer_count = max_layer_count
        else:
            layer_count = min(2 * self._segments[0].layers, max_layer_count)
        texture = self._allocate_texture(max(layer_count, min_layer_count))
        for segment in self._segments:
            raw.copy_layers(segment, texture)
            segment.release()
        self._segments[:] = [texture]

    def _allocate_texture(self, layer_count: int) -> moderngl.TextureArray:
        texture = self._ctx.texture_array((PAGE_TEXELS, _PAGES_PER_LAYER, layer_count), 2, dtype="u4")
        if raw.is_out_of_memory():
            raise ViewerError(
                f"the GPU is out of memory for {layer_count * _LAYER_MEGABYTES:,} MB of the tile cache; "
                "decrease --gpu-memory"
            )
        texture.filter = (moderngl.NEAREST, moderngl.NEAREST)
        return texture
