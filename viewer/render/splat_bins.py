"""Draws splats on a software renderer, from a sorted list per 32x32 bin and a bit mask per 8x4 tile."""

import os
from collections.abc import Callable

import moderngl
import numpy as np

from viewer.core.arrays import Array, Indices
from viewer.gpu import raw
from viewer.gpu.resource_pool import ResourcePool
from viewer.gpu.shaders import ShaderInputs
from viewer.gpu.texture_table import LINE_LENGTH
from viewer.render.splat_keys import THREADS_PER_GROUP, DepthSlice, SplatBinner
from viewer.render.splat_projection import ProjectedSplats
from viewer.render.splat_quads import QuadRasterizer
from viewer.render.translucency_buffer import (
    clear_translucency,
    get_translucency_inputs,
    read_max_transmittance,
)

BIN_SIZE = (32, 32)
MIN_TRANSMITTANCE = 0.004
# A splat's rectangle of bins has one byte for each side.
_MAX_BINS_PER_AXIS = 256
_TILES_PER_BIN = _KEYS_PER_WORD = 32
# Splats are processed in depth slices of at most this many keys, so that no buffer can overflow.
_MAX_KEYS_PER_SLICE = 1 << 21
# llvmpipe silently ends an invocation's loops after a total of 65,535 iterations.
_MAX_BIN_KEYS_PER_DISPATCH = 56_000
# The splats of this many consecutive tiles fit in a core's cache.
_TILES_PER_RUN = 1024


class BinRasterizer:
    def __init__(self, pool: ResourcePool) -> None:
        self._gpu, self._binner = pool.gpu, SplatBinner(pool)
        self._id_table, self._key_table = pool.create_table((1, "u4")), pool.create_table((1, "u4"))
        self._mask_table = pool.create_table((1, "u4"), (1, "u4"))
        self._list_table, self._quad_rasterizer = pool.create_table((2, "u4")), QuadRasterizer(pool)
        self._bin_job_table, self._tile_job_table = pool.create_table((4, "u4")), pool.create_table((4, "u4"))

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
        _ = splats.bins_and_keys
        if not accumulates:
            # The driver's threads clear while this one sorts. A readback would wait for them, so it is first.
            clear_translucency(target)
            raw.flush_commands()
        inputs = depth_test | get_translucency_inputs(target).with_defines(ACCUMULATES=accumulates)
        self._draw_slices(
            "splats_blend.comp",
            splats,
            target.size,
            inputs,
            lambda: read_max_transmittance(target) < MIN_TRANSMITTANCE,
        )

    def draw_casters(
        self, splats: ProjectedSplats, target: moderngl.Framebuffer, grid_offset: tuple[int, int]
    ) -> None:
        """Draw the depth samples of `splats` into a cleared viewport. See `CasterRasterizer.draw_splats`."""
        [texture], (left, bottom, width, height) = target.color_attachments, target.viewport
        if max(count_bins((width, height))) > _MAX_BINS_PER_AXIS:
            self._quad_rasterizer.draw_casters(splats, target, grid_offset)
            return
        uniforms = {"sample_depths": texture, "viewport_origin": (left, bottom), "grid_offset": grid_offset}
        defines: dict[str, int] = {
            "HAS_FLOAT_SAMPLES": texture.dtype == "f4",
            "PERSPECTIVE": splats.is_perspective,
        }
        inputs = ShaderInputs(uniforms, defines).with_defines(ACCUMULATES=False)
        self._draw_slices("splats_caster.comp", splats, (width, height), inputs, lambda: False)

    def _draw_slices(
        self,
        filename: str,
        splats: ProjectedSplats,
        size: tuple[int, int],
        inputs: ShaderInputs,
        is_saturated: Callable[[], bool],
    ) -> None:
        """Run the tile shader in `filename` on each depth slice, until the target `is_saturated`."""
        column_count, row_count = count_bins(size)
        bin_origins = np.indices((row_count, column_count)).reshape(2, -1)[::-1].T * BIN_SIZE
        ids, rectangles = splats.sorted_on_cpu.ids, splats.sorted_on_cpu.bin_rectangles
        for depth_slice in self._binner.iter_slices(rectangles, column_count, row_count, _MAX_KEYS_PER_SLICE):
            if depth_slice.ranks.start and is_saturated():
                break
            mask_inputs = self._build_tile_masks(ids, depth_slice, splats.shader_inputs)
            bounds = depth_slice.bin_bounds
            for offset in range(0, int(np.diff(bounds).max()), _MAX_BIN_KEYS_PER_DISPATCH):
                starts = bounds[:-1] + offset
                ends = np.minimum(starts + _MAX_BIN_KEYS_PER_DISPATCH, bounds[1:])
                bin_jobs = np.column_stack([bin_origins, starts, ends])[starts < ends]
                self._draw_tiles(
                    filename, self._build_tile_lists(bin_jobs, mask_inputs), mask_inputs | inputs
                )
                inputs = inputs.with_defines(ACCUMULATES=True)

    def _build_tile_masks(self, ids: Array, depth_slice: DepthSlice, inputs: ShaderInputs) -> ShaderInputs:
        """Compute the masks of `depth_slice` of the sorted `ids`, and return `inputs` with them added."""
        keys = depth_slice.keys
        self._id_table.write_entries(ids[depth_slice.ranks])
        self._key_table.write_entries(keys)
        self._mask_table.reserve(len(keys) + _KEYS_PER_WORD)
        binned_ids, tile_masks = self._mask_table.textures
        inputs = (inputs | depth_slice.shader_inputs).with_uniforms(
            sorted_ids=self._id_table.textures[0],
            keys=self._key_table.textures[0],
            key_count=len(keys),
            binned_ids=binned_ids,
            tile_masks=tile_masks,
        )
        group_count = -(-len(keys) // (THREADS_PER_GROUP * _KEYS_PER_WORD))
        self._gpu.dispatch_compute("splats_mask.comp", group_count, inputs)
        return inputs

    def _build_tile_lists(self, bin_jobs: Array, inputs: ShaderInputs) -> Array:
        """Return a row for each tile of `bin_jobs`: its pixel origin, list start and splat count.

        Each row of `bin_jobs` has the pixel origin of a bin, and the range of its keys to blend.
        """
        tile_count = _TILES_PER_BIN * len(bin_jobs)
        self._bin_job_table.write_entries(bin_jobs.astype(np.uint32))
        self._tile_job_table.reserve(tile_count)
        self._list_table.reserve(int(bin_jobs[-1, 3]) + tile_count)
        inputs = inputs.with_uniforms(
            bin_jobs=self._bin_job_table.textures[0],
            bin_count=len(bin_jobs),
            tile_lists=self._list_table.textures[0],
            tile_jobs=self._tile_job_table.textures[0],
        )
        self._gpu.dispatch_compute("splats_lists.comp", len(bin_jobs), inputs)
        return self._tile_job_table.read_column(0, -(-tile_count // LINE_LENGTH))[:tile_count]

    def _draw_tiles(self, filename: str, tile_jobs: Array, inputs: ShaderInputs) -> None:
        if not len(order := schedule_tiles(tile_jobs[:, 3], os.process_cpu_count() or 1)):
            return
        self._tile_job_table.write_entries(tile_jobs.take(order, axis=0))
        inputs = inputs.with_uniforms(
            tile_jobs=self._tile_job_table.textures[0],
            job_count=len(order),
            tile_lists=self._list_table.textures[0],
        )
        self._gpu.dispatch_compute(filename, -(-len(order) // THREADS_PER_GROUP), inputs)


def count_bins(size: tuple[int, int]) -> tuple[int, int]:
    """Return the numbers of columns and rows of bins that cover an image of `size` pixels."""
    return -(-size[0] // BIN_SIZE[0]), -(-size[1] // BIN_SIZE[1])


def schedule_tiles(splat_counts: Array, core_count: int) -> Indices:
    """Return the indices of the nonzero `splat_counts`, in the order in which to dispatch those tiles.

    A work group takes as long as its longest list, so nearby tiles are sorted by count. llvmpipe gives each
    core one contiguous range of work groups, so the groups are interleaved over `core_count` ranges.
    """
    tiles = np.flatnonzero(splat_counts)
    runs, counts = np.arange(len(tiles)) // _TILES_PER_RUN, splat_counts[tiles].astype(np.int64)
    tiles = np.sort(runs << 48 | counts << 32 | tiles) & 0xFFFFFFFF
    interleaved_count = len(tiles) - len(tiles) % (core_count * THREADS_PER_GROUP)
    groups = tiles[:interleaved_count].reshape(-1, core_count, THREADS_PER_GROUP)
    return np.concatenate([groups.swapaxes(0, 1).ravel(), tiles[interleaved_count:]])
