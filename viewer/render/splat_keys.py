"""Sorts splats into bins on a software renderer. A key is a bin's index, above the rank of a splat in it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from viewer.core.arrays import Array, Indices
from viewer.gpu.resource_pool import ResourcePool
from viewer.gpu.shaders import ShaderInputs
from viewer.gpu.texture_table import LINE_LENGTH
from viewer.render.parallel_sort import sort_in_parallel

THREADS_PER_GROUP = 8
"""The lanes of a vector in llvmpipe."""
_KEYS_PER_THREAD = 128


@dataclass(frozen=True, eq=False)
class DepthSlice:
    ranks: slice
    """Its splats in the order of all splats. The ranks in its keys count from the start of this range."""
    keys: Array
    """A key for each bin that each splat overlaps, sorted."""
    bin_bounds: Indices
    """The index of each bin's first key, and then the key count."""
    shader_inputs: ShaderInputs
    """The uniforms that split a key into its parts."""


class SplatBinner:
    def __init__(self, pool: ResourcePool) -> None:
        self._gpu, self._job_table = pool.gpu, pool.create_table((2, "u4"))
        self._rectangle_table, self._key_table = pool.create_table((1, "u4")), pool.create_table((1, "u4"))

    def iter_slices(
        self, rectangles: Array, column_count: int, row_count: int, max_key_count: int
    ) -> Iterator[DepthSlice]:
        """Yield slices of `rectangles`, which is `CpuSortResult.bin_rectangles`, front to back.

        A slice has at most `max_key_count` keys, unless it has only one splat.
        """
        bin_count, words = column_count * row_count, rectangles.view(np.uint32)[:, 0]
        rank_bits = 32 - bin_count.bit_length()
        inputs = ShaderInputs({"rank_bits": rank_bits, "bin_column_count": column_count})
        # One subtraction gives both right - left and top - bottom, in the two low bytes.
        spans = (words >> 16) - words
        key_offsets = np.zeros(len(words) + 1, np.int64)
        key_offsets[1:] = ((spans & 255) + 1) * ((spans >> 8 & 255) + 1)
        np.cumsum(key_offsets, out=key_offsets)
        start = 0
        while start < len(words):
            stop = int(np.searchsorted(key_offsets, key_offsets[start] + max_key_count, "right")) - 1
            stop = min(max(stop, start + 1), start + 2**rank_bits)
            keys = self._generate_keys(words[start:stop], key_offsets[start : stop + 1], inputs)
            sort_in_parallel(keys)
            bounds = np.searchsorted(keys, np.arange(bin_count + 1, dtype=np.uint32) << rank_bits)
            yield DepthSlice(slice(start, stop), keys, bounds, inputs)
            start = stop

    def _generate_keys(self, rectangles: Array, key_offsets: Indices, inputs: ShaderInputs) -> Array:
        """`key_offsets` has the running key count before each of `rectangles`, and after the last."""
        first_keys = np.arange(key_offsets[0], key_offsets[-1], _KEYS_PER_THREAD)
        ranks = np.searchsorted(key_offsets, first_keys, "right") - 1
        key_count = int(key_offsets[-1] - key_offsets[0])
        self._job_table.write_entries(np.column_stack([ranks, first_keys - key_offsets[ranks]]).astype("u4"))
        self._rectangle_table.write_entries(rectangles)
        self._key_table.reserve(key_count)
        uniforms = {
            "bin_rectangles": self._rectangle_table.textures[0],
            "key_jobs": self._job_table.textures[0],
            "job_count": len(ranks),
            "keys": self._key_table.textures[0],
        }
        inputs |= ShaderInputs(uniforms, {"KEYS_PER_THREAD": _KEYS_PER_THREAD})
        self._gpu.dispatch_compute("splats_keys.comp", -(-len(ranks) // THREADS_PER_GROUP), inputs)
        return self._key_table.read_column(0, -(-key_count // LINE_LENGTH))[:key_count, 0]
