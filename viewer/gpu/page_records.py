"""Mirrors the page table in a storage buffer, for `shaders/include/point_candidates.glsl`."""

import moderngl
import numpy as np

from viewer.core.arrays import Indices, ensure_capacity
from viewer.streaming.page_table import PageTable

_RECORD_DTYPE = np.dtype(
    [
        ("center", "f8", 3),
        ("value_low", "f8"),
        *((name, "f4") for name in ("value_step", "radius", "spacing", "step")),
        ("slot_and_count", "u4"),
        ("child", "i4"),
        ("is_ambiguous", "u4"),
        ("kind", "u4"),
    ]
)


class PageRecords:
    """A tile's records are uploaded when a pass first needs them, so small views upload none."""

    def __init__(self, ctx: moderngl.Context, page_table: PageTable) -> None:
        self._ctx, self._page_table = ctx, page_table
        self.buffer = ctx.buffer(reserve=_RECORD_DTYPE.itemsize)
        self._uploaded_revisions = np.zeros(0, np.int64)

    def upload_tiles(self, tiles: Indices) -> None:
        """Make the records of the resident `tiles` current."""
        table = self._page_table
        self._uploaded_revisions = ensure_capacity(self._uploaded_revisions, int(tiles.max(initial=0)) + 1)
        stale_tiles = tiles[self._uploaded_revisions[tiles] != table.get_allocation_revisions(tiles)]
        if not len(stale_tiles):
            return
        self._uploaded_revisions[stale_tiles] = table.get_allocation_revisions(stale_tiles)
        first_entries, page_counts = table.get_entry_ranges(stale_tiles)
        self._reserve_records(int((first_entries + page_counts).max()))
        entries = table.get_entries(stale_tiles)[0]
        records = np.empty(len(entries), _RECORD_DTYPE)
        for name in _RECORD_DTYPE.names or ():
            records[name] = table.columns[name].take(entries, axis=0)
        run_starts = np.flatnonzero(np.diff(entries, prepend=-2) != 1).tolist()
        for start, stop in zip(run_starts, [*run_starts[1:], len(entries)], strict=False):
            self.buffer.write(records[start:stop], int(entries[start]) * _RECORD_DTYPE.itemsize)

    def _reserve_records(self, record_count: int) -> None:
        if (byte_count := record_count * _RECORD_DTYPE.itemsize) > self.buffer.size:
            larger_buffer = self._ctx.buffer(reserve=byte_count * 3 // 2)
            self._ctx.copy_buffer(larger_buffer, self.buffer)
            self.buffer.release()
            self.buffer = larger_buffer
