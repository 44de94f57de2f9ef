"""Reads back the points of resident pages, after the visibility filter. See `shaders/points_export.frag`."""

import moderngl
import numpy as np

from viewer.content.point_pages import PAGE_POINTS
from viewer.core.arrays import Floats, Indices
from viewer.geo.view import View
from viewer.gpu.gpu import Gpu
from viewer.gpu.texture_table import TextureTable
from viewer.render.draw_list import ResidentPages
from viewer.render.projection import Projection
from viewer.render.tile_batcher import TileBatcher
from viewer.streaming.selection import Selection

_PAGES_PER_PASS = 1024


def export_points(
    gpu: Gpu, batcher: TileBatcher, view: View, selection: Selection, pages: ResidentPages
) -> tuple[list[Floats], Indices]:
    """Return blocks of the visible points of `pages`, and how many of them each page has.

    A block's columns are x, y and z in the space of `view`, and a spare one.
    """
    table, blocks, counts = TextureTable(gpu, (4, "f4")), [], np.zeros(len(pages), int)
    try:
        for start in range(0, len(pages), _PAGES_PER_PASS):
            indices = np.arange(start, min(start + _PAGES_PER_PASS, len(pages)))
            inputs = (
                Projection(view, 0, 1).shader_inputs
                | batcher.style_binder.upload_style(view, selection, None)
                | batcher.upload_draw_list(selection, pages[indices], 0, np.zeros(len(selection.tiles), bool))
            ).with_uniforms(row_count=len(indices), anchor_up=np.zeros(3))
            table.reserve(entry_count := len(indices) * PAGE_POINTS)
            line_count = table.bind_lines(entry_count)
            gpu.ctx.enable_only(moderngl.NOTHING)
            gpu.draw_fullscreen("points_export.frag", inputs)
            entries = table.read_column(0, line_count)[:entry_count]
            is_visible = entries[:, 3] > 0
            blocks.append(entries.compress(is_visible, axis=0))
            counts[indices] = is_visible.reshape(-1, PAGE_POINTS).sum(axis=1)
    finally:
        table.release()
    return blocks, counts
