"""Projects splats to ellipses, and sorts the visible ones of all tiles and layers by distance."""

from dataclasses import dataclass
from functools import cached_property

import moderngl
import numpy as np

from viewer.content.pages import SPLATS
from viewer.content.splat_pages import PAGE_SPLATS
from viewer.core.arrays import Array, Indices, Mask
from viewer.geo.view import View
from viewer.gpu.resource_pool import ResourcePool
from viewer.gpu.shaders import ShaderInputs
from viewer.gpu.texture_table import LINE_LENGTH, TextureTable
from viewer.render.draw_list import ResidentPages
from viewer.render.parallel_sort import sort_in_parallel
from viewer.render.projection import Projection
from viewer.render.splat_keys import THREADS_PER_GROUP
from viewer.render.splat_sort import GpuSortResult, SplatSorter
from viewer.render.tile_batcher import TileBatcher
from viewer.streaming.selection import Selection
from viewer.style.color_mapping import ColorMapping

_CULLED_KEY = 0xFFFFFFFF
_COLUMN_NAMES = "splat_centers", "splat_shapes", "splat_keys"
_OUTPUT_NAMES = "centers_out", "shapes_out", "keys_out"


@dataclass(frozen=True, eq=False)
class SplatDrawParameters:
    projection: Projection
    selection: Selection
    receives_shadows: Mask
    scale: float
    shader_inputs: ShaderInputs
    color_mapping: ColorMapping | None = None


@dataclass(frozen=True, eq=False)
class CpuSortResult:
    """The visible splats, nearest first."""

    ids: Array
    """Each splat's index in the table of projected splats."""
    bin_rectangles: Array
    """The bins that each splat overlaps, as four bytes: left, bottom, right and top, inclusive."""


@dataclass(frozen=True, eq=False)
class ProjectedSplats:
    """A table of projected splats, including culled ones. It is valid until its projector runs again.

    Both sorts are lazy, and give the same order.
    """

    table: TextureTable
    line_count: int
    shader_inputs: ShaderInputs
    """The uniforms of the projection and of `shaders/include/ellipse.glsl`."""
    is_perspective: bool
    sorter: SplatSorter

    @cached_property
    def bins_and_keys(self) -> Array:
        """The last column of the table, read back from the GPU."""
        return self.table.read_column(2, self.line_count)

    @cached_property
    def sorted_on_cpu(self) -> CpuSortResult:
        bin_rectangles, distances = self.bins_and_keys.T
        ids = np.flatnonzero(distances != _CULLED_KEY)
        # Positive floats have the same order as their bits, and sorting keys is much faster than argsort.
        keys = distances[ids].astype(np.int64) << 32 | ids
        sort_in_parallel(keys)
        ids = keys.astype(np.uint32)
        return CpuSortResult(ids, bin_rectangles.take(ids).view(np.uint8).reshape(-1, 4))

    @cached_property
    def sorted_on_gpu(self) -> GpuSortResult:
        return self.sorter.sort_keys(self.table.textures[2], self.line_count)


class SplatProjector:
    """Writes a table entry for each splat, from a compute shader or else from a fragment shader.

    With `packs_ellipses`, which needs compute shaders, an ellipse takes one texel. See `pack_ellipse` in
    `shaders/include/ellipse.glsl`.
    """

    def __init__(self, pool: ResourcePool, batcher: TileBatcher, packs_ellipses: bool = False) -> None:
        self._gpu, self._batcher = pool.gpu, batcher
        self._table = pool.create_table((1 if packs_ellipses else 4, "f4"), (4, "u4"), (2, "u4"))
        self._table_format = ShaderInputs(defines={"PACKED_ELLIPSES": 1} if packs_ellipses else {})
        self._sorter = SplatSorter(pool)

    def project_splats(self, parameters: SplatDrawParameters) -> ProjectedSplats:
        selection = parameters.selection
        splat_counts = self._batcher.tree.splat_counts[selection.tiles] * ~selection.is_covered_by_fallback
        # This is only an estimate, because a partly filled page takes as many entries as a full one.
        self._table.reserve(int(splat_counts.sum() * 1.1))
        while (line_count := self._write_table(parameters, np.flatnonzero(splat_counts))) is None:
            self._table.reserve(2 * self._table.capacity)
        columns = dict(zip(_COLUMN_NAMES, self._table.textures, strict=True))
        inputs = ShaderInputs(parameters.projection.shader_inputs.uniforms | columns) | self._table_format
        return ProjectedSplats(
            self._table, line_count, inputs, parameters.projection.view.is_perspective, self._sorter
        )

    def _write_table(self, parameters: SplatDrawParameters, rows: Indices) -> int | None:
        """Project the splats in `rows`. Return the line count, or None if the table is too small."""
        view, first_line = parameters.projection.view, 0
        for pages in self._batcher.iter_page_batches(parameters.selection, rows, view):
            is_visible, kinds = _intersects_view(pages, view, parameters.scale), pages.get_column("kind")
            for degree, splats_per_page in enumerate(PAGE_SPLATS):
                if not len(indices := np.flatnonzero(is_visible & (kinds == SPLATS + degree))):
                    continue
                if not (line_count := self._table.bind_lines(len(indices) * splats_per_page, first_line)):
                    return None
                self._project_pages(parameters, pages[indices], degree, first_line, line_count)
                first_line += line_count
        return first_line

    def _project_pages(
        self,
        parameters: SplatDrawParameters,
        pages: ResidentPages,
        degree: int,
        first_line: int,
        line_count: int,
    ) -> None:
        """Project `pages`, whose spherical harmonics have `degree`, into the bound lines of the table."""
        projection, selection, batcher = parameters.projection, parameters.selection, self._batcher
        inputs = (
            projection.shader_inputs
            | parameters.shader_inputs
            | self._table_format
            | batcher.style_binder.upload_style(projection.view, selection, parameters.color_mapping, pages)
            | batcher.upload_draw_list(selection, pages, 0, parameters.receives_shadows)
            | ShaderInputs(
                {"first_line": first_line, "row_count": len(pages), "splat_scale": parameters.scale},
                {"DEGREE": degree, "PAGE_SPLATS": PAGE_SPLATS[degree]},
            )
        )
        if not self._gpu.device.has_compute:
            self._gpu.ctx.enable_only(moderngl.NOTHING)
            self._gpu.draw_fullscreen("splats_project.frag", inputs)
            return
        # On a CPU, one vector of threads loops over a page, and so reads its header only once.
        thread_count = THREADS_PER_GROUP if self._gpu.device.is_software else PAGE_SPLATS[degree]
        outputs = dict(zip(_OUTPUT_NAMES, self._table.textures, strict=True))
        inputs |= ShaderInputs(outputs | {"line_count": line_count}, {"THREAD_COUNT": thread_count})
        page_count = -(-line_count * LINE_LENGTH // PAGE_SPLATS[degree])
        self._gpu.dispatch_compute("splats_project.comp", page_count, inputs)


def _intersects_view(pages: ResidentPages, view: View, splat_scale: float) -> Mask:
    radii = pages.get_world_lengths("radius")
    # The half-pixel low-pass filter widens even the smallest splat.
    filter_margins = 2 / view.get_pixels_per_unit(pages.centers[:, 2] + radii)
    # Perspective stretches an ellipse at the edge of the image beyond the outline of its bounding sphere.
    splat_extents = 1.5 * splat_scale * pages.get_world_lengths("splat_radius")
    return view.intersects_spheres(pages.centers, radii + splat_extents + filter_margins)
