"""Rasterizes points into the G-buffer or into a depth map.

Small points are scattered to one pixel each, by a compute shader where available and otherwise as GL_POINTS.
A fullscreen pass then dilates them to their footprints. Larger points are drawn as sprites or, if they
form surfaces, as surfels. See `viewer/render/point_surfaces.py`.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import moderngl
import numpy as np

from viewer.content.point_pages import PAGE_POINTS
from viewer.core.arrays import Floats, Indices, Mask
from viewer.gpu import raw
from viewer.gpu.resource_pool import ResourcePool
from viewer.gpu.shaders import ShaderInputs
from viewer.render.compute_point_list import ComputeListBuilder, ComputePointList
from viewer.render.cpu_point_list import CpuPointList, build_point_list
from viewer.render.point_list import (
    SCATTERED,
    SPRITE_QUADS,
    SPRITES,
    SURFEL_METHODS,
    SURFEL_QUADS,
    PointDrawParameters,
)
from viewer.render.point_scatter import PointList, PointScatterer
from viewer.render.tile_batcher import TileBatcher
from viewer.streaming.selection import Selection

_DEPTH_FUNC_ALWAYS = "1"
# Below this, NumPy costs under a millisecond more, and spares the GPU every draw method that has no pages.
MIN_COMPUTE_LIST_POINTS = 1_000_000


@dataclass(eq=False)
class PointDrawResult:
    """A draw list that was built on the GPU is not read back, so its values here are upper bounds."""

    diameters: Floats = field(default_factory=lambda: np.zeros(0))
    """The point diameter of each drawn page in world units, which only a list from the CPU gives."""
    is_decimated: bool = False
    """Whether any points were skipped."""
    max_diameter_px: float = 0
    """An estimate of the largest projected diameter."""
    diameter_inputs: ShaderInputs = field(default_factory=ShaderInputs)
    """Any inputs from which `shaders/points_fill.frag` reads a lower `max_diameter_px`."""
    surfel_rows: dict[int, list[Indices]] = field(
        default_factory=lambda: {each: [] for each in SURFEL_METHODS}
    )
    """By draw method, the rows of the selection that have surfels. A row may repeat."""


class PointRasterizer:
    """An instance draws either casters or the G-buffer, whose scatter targets differ."""

    def __init__(self, pool: ResourcePool, batcher: TileBatcher) -> None:
        self._gpu, self._pool, self._batcher = pool.gpu, pool, batcher
        self._scatterer = PointScatterer(pool)
        self._pending_dilation: ShaderInputs | None = None
        self._is_target_stale = False

    def draw_tiles(
        self, parameters: PointDrawParameters, selection: Selection, rows: Indices, receives_shadows: Mask
    ) -> PointDrawResult:
        """Draw the points in `rows` of `selection`. `receives_shadows` is indexed by row of `selection`."""
        point_counts, result = self._batcher.tree.point_counts[selection.tiles], PointDrawResult()
        rows, has_stencil = rows[point_counts[rows] > 0], parameters.stencil is not None
        self._pending_dilation, self._is_target_stale = None, parameters.overwrites_target
        if not self._builds_on_gpu(parameters, int(point_counts.sum())):
            for cpu_list in self._iter_cpu_lists(parameters, selection, rows, receives_shadows, has_stencil):
                self._draw_pages(parameters, cpu_list)
                _record_cpu_list(result, cpu_list)
        elif pages := self._builder.build_list(parameters, selection, rows, receives_shadows, has_stencil):
            self._draw_pages(parameters, pages)
            result.is_decimated, result.max_diameter_px = parameters.decimates, math.inf
            result.diameter_inputs = self._builder.diameter_inputs
        # Casters are dilated once, after the last batch, so that a depth map is independent of the budget.
        self._dilate_points(parameters)
        return result

    def blend_surfels(
        self,
        parameters: PointDrawParameters,
        selection: Selection,
        receives_shadows: Mask,
        results: list[PointDrawResult],
        inputs: ShaderInputs,
    ) -> None:
        """Draw the surfels of `results` again, with `shaders/points_blend.frag` and its `inputs`."""
        inputs, point_counts = (
            inputs.with_defines(BLENDS=True),
            self._batcher.tree.point_counts[selection.tiles],
        )
        parameters.target.use()
        if self._builds_on_gpu(parameters, int(point_counts.sum())):
            rows = point_counts.nonzero()[0]
            if pages := self._builder.build_list(parameters, selection, rows, receives_shadows, True):
                for method in SURFEL_METHODS:
                    self._draw_large_points(pages, method, "points_blend.frag", inputs)
            return
        # One method at a time keeps the order of the floating-point sums independent of the budget.
        for method in SURFEL_METHODS:
            has_surfels = np.zeros(len(selection.tiles), bool)
            for surfel_rows in (each for result in results for each in result.surfel_rows[method]):
                has_surfels[surfel_rows] = True
            for cpu_list in self._iter_cpu_lists(
                parameters, selection, has_surfels.nonzero()[0], receives_shadows, True
            ):
                parameters.target.use()
                self._draw_large_points(cpu_list, method, "points_blend.frag", inputs)

    @cached_property
    def _builder(self) -> ComputeListBuilder:
        return ComputeListBuilder(self._pool, self._batcher)

    def _builds_on_gpu(self, parameters: PointDrawParameters, selected_point_count: int) -> bool:
        """The result is the same for all draws of a selection into one target."""
        device = self._gpu.device
        is_supported = device.has_compute and self._batcher.has_one_batch and not parameters.is_for_analysis
        return is_supported and not device.is_software and selected_point_count >= MIN_COMPUTE_LIST_POINTS

    def _iter_cpu_lists(
        self,
        parameters: PointDrawParameters,
        selection: Selection,
        rows: Indices,
        receives_shadows: Mask,
        has_stencil: bool,
    ) -> Iterator[CpuPointList]:
        batcher, device = self._batcher, self._gpu.device
        for pages in batcher.iter_page_batches(selection, rows, parameters.projection.view, has_stencil):
            if cpu_list := build_point_list(batcher, device, parameters, selection, pages, receives_shadows):
                yield cpu_list

    def _draw_pages(self, parameters: PointDrawParameters, pages: PointList) -> None:
        self._gpu.ctx.enable_only(moderngl.DEPTH_TEST | moderngl.PROGRAM_POINT_SIZE)
        output_inputs = parameters.output_inputs
        if pages.has_method(SCATTERED):
            scatter_outputs = self._scatterer.scatter_points(
                parameters, pages, clears=not self._pending_dilation
            )
            self._pending_dilation = pages.inputs | output_inputs | scatter_outputs
        if not parameters.is_caster:
            self._dilate_points(parameters)
        parameters.target.use()
        for method in (SPRITES, SPRITE_QUADS):
            self._draw_large_points(pages, method, "points_sprite.frag", output_inputs)
        for method in SURFEL_METHODS:
            self._draw_large_points(pages, method, "points_surfel.frag", output_inputs)

    def _draw_large_points(
        self, pages: PointList, method: int, fragment_filename: str, inputs: ShaderInputs
    ) -> None:
        """Draw those of `pages` that have `method`, which is not SCATTERED."""
        if not pages.has_method(method):
            return
        uses_quads = method in (SPRITE_QUADS, SURFEL_QUADS)
        stages = "points_surfel.vert" if method in SURFEL_METHODS else "points_sprite.vert", fragment_filename
        mode, vertices_per_point = (moderngl.TRIANGLES, 6) if uses_quads else (moderngl.POINTS, 1)
        inputs = (pages.inputs | inputs).with_defines(QUADS=uses_quads)
        if isinstance(pages, ComputePointList):  # The command's first vertex selects the first row.
            self._gpu.draw_vertices(
                stages, mode, pages.commands, inputs.with_uniforms(first_row=0), 1 + method
            )
        else:
            start, end = pages.method_starts[method : method + 2]
            vertex_count = (end - start) * PAGE_POINTS * vertices_per_point
            self._gpu.draw_vertices(stages, mode, vertex_count, inputs.with_uniforms(first_row=start))

    def _dilate_points(self, parameters: PointDrawParameters) -> None:
        if self._pending_dilation:
            parameters.target.use()
            self._gpu.ctx.depth_func = _DEPTH_FUNC_ALWAYS if self._is_target_stale else "<"
            self._gpu.draw_fullscreen("points_dilate.frag", self._pending_dilation)
            self._gpu.ctx.depth_func = "<"
        elif self._is_target_stale and parameters.is_unlit:
            raw.clear_depth(parameters.target, 1)
        elif self._is_target_stale:
            raw.clear_integer_framebuffer(parameters.target, 0)
        self._pending_dilation, self._is_target_stale = None, False


def _record_cpu_list(result: PointDrawResult, pages: CpuPointList) -> None:
    starts = pages.method_starts
    result.diameters = np.concatenate([result.diameters, pages.diameters])
    result.is_decimated |= starts[-1] > starts[SCATTERED + 1]
    result.max_diameter_px = max(result.max_diameter_px, float(pages.diameters_px.max()))
    for method, rows in result.surfel_rows.items():
        rows.append(pages.pages.rows[starts[method] : starts[method + 1]])
