"""Maps tiles to the pages of the GPU cache."""

from collections.abc import Callable

import numpy as np

from viewer.content.pages import PAGE_DTYPE
from viewer.content.shared_sizes import SharedSizeCounter, SharedSizes
from viewer.core.arrays import Array, Indices, Mask, concatenate_ranges, ensure_capacity
from viewer.streaming.range_allocator import RangeAllocator

_INITIAL_ROW_COUNT = 1 << 16
_COUNT_BITS = 10


class PageTable:
    """Allocates the cache's page slots, and evicts the least recently used tiles when it is full.

    A tile's slots can be anywhere, but its *entries* in `columns` are contiguous.
    """

    def __init__(self, capacity: int, on_evict: Callable[[int], None] = lambda tile: None) -> None:
        self.capacity, self._on_evict = capacity, on_evict
        self.columns = {
            name: np.zeros((0, *PAGE_DTYPE[name].shape), PAGE_DTYPE[name].base)
            for name in PAGE_DTYPE.names or ()
        }
        """The fields of PAGE_DTYPE as columns, and each page's "slot_and_count", as the shaders read it."""
        self.columns["slot_and_count"] = np.zeros(0, np.uint32)
        self.revision = 0
        """It increases with each allocation and eviction."""
        self._size_counter, self._allocator = SharedSizeCounter(), RangeAllocator()
        self._is_allocated, self._is_resident = np.zeros((2, 0), bool)
        self._used_slot_count = self._full_slot_count = 0
        """The number of allocated slots, and a number of leading slots that are all allocated."""
        self._last_pin_rounds, self._first_entries, self._page_counts, self._revisions = np.zeros(
            (4, 0), np.int64
        )
        self._pin_round = 0
        self._eviction_queue: list[int] | None = None

    @property
    def used_page_count(self) -> int:
        return self._size_counter.total

    def has_capacity(self, cost: int, shared: SharedSizes) -> bool:
        return self.used_page_count + self._size_counter.get_added_size(cost, shared) <= self.capacity

    def reserve_tiles(self, tile_count: int) -> None:
        if tile_count > len(self._is_resident):
            self._is_resident = ensure_capacity(self._is_resident, tile_count)
            self._last_pin_rounds, self._first_entries, self._page_counts, self._revisions = (
                ensure_capacity(column, tile_count)
                for column in (self._last_pin_rounds, self._first_entries, self._page_counts, self._revisions)
            )

    def is_resident(self, tiles: Indices | slice) -> Mask:
        return self._is_resident[tiles]

    def pin_tiles(self, tiles: Indices) -> None:
        """Protect `tiles` from eviction, and unpin all others."""
        self._pin_round += 1
        self._last_pin_rounds[tiles], self._eviction_queue = self._pin_round, None

    def is_pinned(self, tile: int) -> bool:
        return bool(self._last_pin_rounds[tile] == self._pin_round)

    def allocate_tile(self, tile: int, pages: Array, cost: int, shared: SharedSizes) -> Indices | None:
        """Return slots for the `pages` of `tile`, or None if the pinned tiles leave fewer than `cost`."""
        if not (self.has_capacity(cost, shared) or self._evict_until_fits(cost, shared)):
            return None
        self._size_counter.add_tile(tile, cost, shared)
        slots, entries = self._allocate_slots(len(pages)), self._allocator.allocate_range(len(pages))
        if entries.stop > len(self.columns["slot_and_count"]):
            row_count = max(entries.stop, _INITIAL_ROW_COUNT)
            self.columns = {name: ensure_capacity(column, row_count) for name, column in self.columns.items()}
        for name in PAGE_DTYPE.names or ():
            self.columns[name][entries] = pages[name]
        self.columns["slot_and_count"][entries] = slots << _COUNT_BITS | pages["count"]
        self.revision += 1
        self._is_resident[tile], self._revisions[tile] = True, self.revision
        self._first_entries[tile], self._page_counts[tile] = entries.start, len(pages)
        if self._eviction_queue is not None and not self.is_pinned(tile):
            self._eviction_queue.append(tile)
        return slots

    def evict_tile(self, tile: int) -> None:
        if not self._is_resident[tile]:
            return
        first, count = int(self._first_entries[tile]), int(self._page_counts[tile])
        slots = self.columns["slot_and_count"][first : first + count] >> _COUNT_BITS
        self._is_allocated[slots] = self._is_resident[tile] = False
        self._full_slot_count = int(slots.min(initial=self._full_slot_count))
        self.revision += 1
        self._allocator.free_range(slice(first, first + count))
        self._size_counter.remove_tile(tile)
        self._used_slot_count, self._page_counts[tile] = self._used_slot_count - count, 0
        self._on_evict(tile)

    def set_capacity(self, capacity: int) -> None:
        for tile in self._size_counter.tiles.tolist():
            self.evict_tile(tile)
        self.capacity = capacity

    def get_entries(self, tiles: Indices) -> tuple[Indices, Indices]:
        """Return the current entries of `tiles`, and the number of entries of each.

        The order depends on `tiles` alone, not on their slots, so that images are reproducible.
        """
        first_entries, counts = self.get_entry_ranges(tiles)
        return concatenate_ranges(first_entries, counts), counts

    def get_entry_ranges(self, tiles: Indices) -> tuple[Indices, Indices]:
        """Return the first entry and the number of entries of each of `tiles`."""
        return self._first_entries[tiles], self._page_counts[tiles]

    def get_allocation_revisions(self, tiles: Indices) -> Indices:
        """Return the `revision` at which each of `tiles` was last allocated."""
        return self._revisions[tiles]

    def _allocate_slots(self, count: int) -> Indices:
        """Return the lowest `count` free slots, which are all below the new number of used slots."""
        self._used_slot_count += count
        self._is_allocated = ensure_capacity(self._is_allocated, self._used_slot_count)
        start = self._full_slot_count
        slots = start + (~self._is_allocated[start : self._used_slot_count]).nonzero()[0][:count]
        self._is_allocated[slots] = True
        self._full_slot_count = int(slots[-1]) + 1 if count else start
        return slots

    def _evict_until_fits(self, cost: int, shared: SharedSizes) -> bool:
        if self._eviction_queue is None:
            tiles = self._size_counter.tiles
            tiles = tiles[self._last_pin_rounds[tiles] < self._pin_round]
            self._eviction_queue = tiles[np.argsort(-self._last_pin_rounds[tiles], kind="stable")].tolist()
        while self._eviction_queue:
            self.evict_tile(self._eviction_queue.pop())
            if self.has_capacity(cost, shared):
                return True
        return False
