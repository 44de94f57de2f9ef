"""Divides the scattering of points among a software renderer's threads, by bands of pixel columns.

No two threads write the same pixel, so `shaders/points_scatter_bands.comp` needs no atomics and one pass.
"""

import os

import numpy as np

from viewer.core.arrays import Array, Floats, Indices
from viewer.geo.view import View
from viewer.gpu.resource_pool import ResourcePool
from viewer.gpu.shaders import ShaderInputs

BAND_COUNT = min(os.process_cpu_count() or 1, 16)
# llvmpipe ends an invocation's loops after 65,535 iterations in all. A page takes at most 1 + 64 * (1 + 8).
_PAGES_PER_DISPATCH = 112
# This covers the target's border and the rounding of single precision.
_MARGIN_PX = 3


class BandScatterer:
    def __init__(self, pool: ResourcePool) -> None:
        self._gpu, self._table = pool.gpu, pool.create_table((1, "u4"))

    def scatter_pages(
        self,
        view: View,
        centers: Floats,
        radii: Floats,
        levels: Indices,
        first_row: int,
        inputs: ShaderInputs,
    ) -> None:
        """Scatter the pages from `first_row` on, which have these spheres and decimation `levels`."""
        table, max_entry_count = build_band_table(view, centers, radii, levels, BAND_COUNT, first_row)
        self._table.write_entries(table)
        inputs |= ShaderInputs(
            {"band_table": self._table.textures[0]}, {"PAGES_PER_DISPATCH": _PAGES_PER_DISPATCH}
        )
        first_entries = range(0, max_entry_count, _PAGES_PER_DISPATCH)
        self._gpu.dispatch_sequence(
            "points_scatter_bands.comp", BAND_COUNT, inputs, "first_entry", first_entries
        )


def build_band_table(
    view: View, centers: Floats, radii: Floats, levels: Indices, band_count: int, first_row: int = 0
) -> tuple[Array, int]:
    """Return the shader's `band_table` for spheres in view space, and the most entries of any band."""
    x, depths, width = centers[:, 0], centers[:, 2], view.size[0] + 2
    near_scales, far_scales = (view.get_pixels_per_unit(depths + offsets) for offsets in (-radii, radii))
    lefts = np.minimum((x - radii) * near_scales, (x - radii) * far_scales) + (width / 2 - _MARGIN_PX)
    rights = np.maximum((x + radii) * near_scales, (x + radii) * far_scales) + (width / 2 + _MARGIN_PX)
    # The bands have equal numbers of pages.
    middles = np.sort(lefts.clip(0, width - 1) + rights.clip(0, width - 1))
    edges = [0, *(middles[np.arange(1, band_count) * len(middles) // band_count] // 2).tolist(), width]
    words = (first_row + np.arange(len(levels))) << 3 | levels
    entries = [words[(rights >= edges[band]) & (lefts < edges[band + 1])] for band in range(band_count)]
    starts = np.cumsum([4 * band_count, *map(len, entries)])
    headers = np.column_stack([edges[:-1], edges[1:], starts[:-1], starts[1:]])
    return np.concatenate([headers.ravel(), *entries]).astype(np.uint32), max(map(len, entries))
