"""Gives the rasterizers access to the selected tiles, in batches that fit the tile cache."""

from collections.abc import Iterator, Sequence

from viewer.core.arrays import Floats, Indices, Mask
from viewer.geo.view import View
from viewer.gpu.gpu import Gpu
from viewer.gpu.mesh_store import Drawable
from viewer.gpu.page_records import PageRecords
from viewer.gpu.shaders import ShaderInputs
from viewer.gpu.tile_resources import TileResources
from viewer.render.draw_list import DrawList, ResidentPages, find_pages
from viewer.render.layer_transforms import get_tile_transforms
from viewer.render.styling import StyleBinder
from viewer.streaming.selection import Selection
from viewer.streaming.streamer import Streamer


class TileBatcher:
    def __init__(self, gpu: Gpu, streamer: Streamer, tile_resources: TileResources) -> None:
        self.tree, self.style_binder = streamer.tree, StyleBinder(gpu, streamer.tree)
        self._streamer, self._tile_resources, self._draw_list = streamer, tile_resources, DrawList(gpu)
        self.page_table, self.page_records = streamer.page_table, PageRecords(gpu.ctx, streamer.page_table)

    @property
    def has_one_batch(self) -> bool:
        """Whether all selected tiles fit in the cache together."""
        return not self._streamer.is_over_capacity

    @property
    def page_store_inputs(self) -> ShaderInputs:
        return self._tile_resources.page_store.shader_inputs

    def iter_row_batches(self, selection: Selection, rows: Indices) -> Iterator[Indices]:
        """Yield `rows` of `selection` in runs, each of which is resident until the next is requested.

        There is only one run unless the tiles exceed the capacity of the cache.
        """
        if len(rows):
            for batch in self._streamer.iter_batches(selection.tiles[rows]):
                yield rows[batch]

    def iter_page_batches(
        self, selection: Selection, rows: Indices, view: View, has_stencil: bool = False
    ) -> Iterator[ResidentPages]:
        """Yield the pages of each run of `iter_row_batches`, with their centers in the space of `view`."""
        transforms = get_tile_transforms(self.tree, selection.tiles)
        for batch_rows in self.iter_row_batches(selection, rows):
            yield find_pages(self.page_table, selection, batch_rows, transforms, view, has_stencil)

    def get_drawables(self, tile: int) -> Sequence[Drawable]:
        return self._tile_resources.mesh_store.drawables.get(tile, ())

    def upload_draw_list(
        self,
        selection: Selection,
        pages: ResidentPages,
        point_diameters: Floats | float,
        receives_shadows: Mask,
    ) -> ShaderInputs:
        """Return the inputs of `shaders/include/draw_list.glsl`, which are valid until the next call."""
        inputs = self._draw_list.upload_pages(selection, pages, point_diameters, receives_shadows)
        return inputs | self.page_store_inputs
