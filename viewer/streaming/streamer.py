"""Fills the tile cache with what all open requests require, within one budget."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Protocol, Self

import numpy as np

from viewer.content.attributes import INTENSITY
from viewer.content.pages import PackedContent
from viewer.core.arrays import Floats, Indices, Mask
from viewer.streaming.content_statistics import ContentStatistics
from viewer.streaming.decoding import (
    DecodeResult,
    decode_tile,
    get_content_bytes,
    pack_deferred_points,
    record_result,
)
from viewer.streaming.loader import BatchJob, TileLoader
from viewer.streaming.page_table import PageTable
from viewer.streaming.pruning import TreePruner
from viewer.streaming.retraversal import CameraTraverser
from viewer.streaming.selection import Selection, select_tiles
from viewer.streaming.traversal import Traversal, argsort_by_priority, get_required_tiles, merge_duplicates
from viewer.streaming.tree import READ, RETIRED, UNREAD, TileTree

_BATCH_TIMEOUT_SECONDS, _MAX_BATCH_TIMEOUT_SECONDS = 0.03, 0.3
# Planning takes about a twentieth of this for each requested tile.
_BATCH_TIMEOUT_PER_TILE = 20e-6


class TileStorage(Protocol):
    """The memory that holds the cached tiles."""

    def upload_tile(self, tile: int, slots: Indices, content: PackedContent) -> None: ...
    def evict_tile(self, tile: int) -> None: ...
    def set_capacity(self, capacity: int) -> None: ...


class TileRequest:
    """The tiles that one viewport or task requires. They are loaded and pinned until it is closed.

    If all open requests do not fit in the cache together, only the last one updated is served. So the owner
    of a request selects and draws its tiles before another request is updated.
    """

    def __init__(self, streamer: Streamer) -> None:
        self.streamer = streamer
        self.camera_traverser = CameraTraverser(streamer.tree)
        self.traversals: list[Traversal] = []
        self.requested_count = self.pending_count = 0
        """How many tiles the last `update` required, and how many of those were not loaded yet."""
        self._tiles: Indices = np.zeros(0, np.int64)
        self._error_ratios: Floats = np.zeros(0)
        self._generation = 0

    def update(self, traversals: list[Traversal], upload_seconds: float = math.inf) -> None:
        """Require the tiles of `traversals`, and upload decoded tiles for at most `upload_seconds`.

        If these tiles alone exceed the cache, they are read but not kept, and `iter_batches` loads them.
        """
        self.traversals, self._generation = traversals, self.streamer.tree.generation
        self._tiles, self._error_ratios = get_required_tiles(traversals)
        self.requested_count = len(self._tiles)
        self.pending_count = self.streamer.serve_request(self, upload_seconds)

    def get_tiles(self) -> tuple[Indices, Floats]:
        """Return the required tiles and their error ratios, without those removed since `update`."""
        tree, tiles = self.streamer.tree, self._tiles
        if tree.generation == self._generation and not tree.retired_files:
            return tiles, self._error_ratios
        is_current = (tree.generations[tiles] <= self._generation) & (tree.layers[tiles] != RETIRED)
        return tiles[is_current], self._error_ratios[is_current]

    def close(self) -> None:
        if self in self.streamer.requests:
            self.streamer.requests.remove(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Streamer:
    """A frame calls `receive_results`, `fit_to_budget`, `TileRequest.update` and `select_tiles`, in order."""

    def __init__(self, tree: TileTree, capacity: int) -> None:
        self.tree = tree
        self.storage: TileStorage | None = None
        self.page_table = PageTable(
            capacity, lambda tile: self.storage.evict_tile(tile) if self.storage else None
        )
        self.content_statistics, self._active_attribute = ContentStatistics(tree), INTENSITY
        self.loader = TileLoader(
            lambda tile: decode_tile(tree, tile, active_attribute=self._active_attribute, may_defer=True),
            get_content_bytes,
            batch_job=BatchJob(
                lambda results: pack_deferred_points(tree, results, self._active_attribute),
                lambda tile: tree.get_source(tile).is_remote,
            ),
        )
        self.pruner = TreePruner(tree, self.page_table, self.loader.get_pending_tiles)
        self.requests: list[TileRequest] = []
        self.requested_count = self.pending_count = 0
        """The totals of the requests that were last served."""
        self._upload_queue: dict[int, PackedContent] = {}
        self.is_over_capacity = False
        """Whether the last request exceeds the cache, so that `iter_batches` must load its tiles in turn."""

    def close(self) -> None:
        """Stop the worker threads. Close the sources first, so that no worker waits for a server."""
        self.loader.close()

    def create_request(self) -> TileRequest:
        self.requests.append(request := TileRequest(self))
        return request

    def set_capacity(self, capacity: int) -> None:
        """Empty the cache and resize it to `capacity` pages. Tiles that were too large are retried."""
        self.page_table.set_capacity(capacity)
        if self.storage:
            self.storage.set_capacity(capacity)
        self.retry_failed_tiles()

    def set_active_attribute(self, attribute: str) -> None:
        """Select the point attribute that is uploaded. Tiles with attributes are reloaded when required."""
        if attribute != self._active_attribute:
            self._active_attribute = attribute
            for tile in self.content_statistics.tiles_with_attributes:
                self.page_table.evict_tile(tile)

    def retry_failed_tiles(self) -> None:
        for tile in self.tree.reset_failed_tiles():
            self.page_table.evict_tile(tile)
            if self._upload_queue.pop(tile, None):
                self.loader.discard_result(tile)

    def receive_results(self, seconds: float = math.inf) -> None:
        """Record the workers' sizes, spacings, failures and external tilesets, for at most `seconds`."""
        deadline = time.perf_counter() + seconds
        for tile, result in self.loader.get_results().items():
            if tile in self._upload_queue:
                continue
            if content := record_result(self.tree, tile, result, self.page_table.capacity):
                self._upload_queue[tile] = content
                self.content_statistics.record_content(tile, content)
            else:
                self.loader.discard_result(tile)
            if time.perf_counter() > deadline:
                break
        self.page_table.reserve_tiles(len(self.tree.states))

    def fit_to_budget(
        self,
        traversals: list[Traversal],
        reserved_traversals: list[Traversal],
        budget_fraction: float,
        max_error_threshold: float,
    ) -> list[Traversal]:
        """Coarsen `traversals` until they and `reserved_traversals` fit in `budget_fraction` of the cache.

        An unread tile costs nothing. A known size never changes, so the error threshold converges, and to
        the same value for every order of loading.
        """
        tree, budget = self.tree, budget_fraction * self.page_table.capacity
        visited_cost = sum(tree.costs[each.tiles].sum() for each in (*reserved_traversals, *traversals))
        if not traversals or visited_cost <= budget:
            return traversals
        reserved = [
            replace(each, error_ratios=np.where(each.is_required, np.inf, 0)) for each in reserved_traversals
        ]
        tiles, error_ratios = get_required_tiles([*reserved, *traversals])
        order = np.argsort(-error_ratios)
        costs, error_ratios = tree.compute_incremental_costs(tiles[order]), error_ratios[order]
        excess_ratios = error_ratios[(costs.cumsum() > budget) & (costs > 0) & (error_ratios < np.inf)]
        threshold = min(excess_ratios[0], max_error_threshold) if len(excess_ratios) else 1
        return [traversal.raise_threshold(threshold) for traversal in traversals]

    def serve_request(self, request: TileRequest, upload_seconds: float) -> int:
        """Load the tiles of `request` and, if they fit too, those of all others. Return its pending count."""
        tiles, error_ratios = own_tiles, _ = request.get_tiles()
        self.is_over_capacity = not self._fits_in_cache(tiles)
        if not self.is_over_capacity and self.requests != [request]:
            others = (other.get_tiles() for other in self.requests if other is not request)
            union = merge_duplicates(*map(np.concatenate, zip((tiles, error_ratios), *others, strict=True)))
            if self._fits_in_cache(union[0]):
                tiles, error_ratios = union
        self._load_tiles(tiles, error_ratios, not self.is_over_capacity, upload_seconds)
        return self.pending_count if tiles is own_tiles else int(self._is_pending(own_tiles, True).sum())

    def prune_tree(self) -> None:
        """Drop retired layers, and files that no open request has visited recently."""
        self.pruner.prune_tree([traversal for request in self.requests for traversal in request.traversals])

    def select_tiles(self, traversal: Traversal, previous: Selection | None = None) -> Selection:
        """Select from the loaded tiles of `traversal`. Return `previous` if its inputs are unchanged."""
        tiles = traversal.tiles
        is_available = (
            self.tree.states[tiles] == READ if self.is_over_capacity else self.page_table.is_resident(tiles)
        )
        if (
            previous
            and previous.traversal.requires_same_tiles(traversal)
            and np.array_equal(is_available, previous.is_available)
        ):
            return previous
        return select_tiles(self.tree, traversal, is_available)

    def iter_batches(self, tiles: Indices) -> Iterator[slice]:
        """Split `tiles` into slices that fit in the cache, and load each slice before it is yielded."""
        if not self.is_over_capacity:
            yield slice(None)
            return
        start = 0
        while start < len(tiles):
            fits = np.cumsum(self.tree.compute_incremental_costs(tiles[start:])) <= self.page_table.capacity
            batch = slice(start, start + max(1, int(fits.sum())))
            while self._load_tiles(tiles[batch], np.ones(len(tiles[batch])), True, math.inf):
                self.wait_for_results()
                self.receive_results()
            yield batch
            start = batch.stop

    def add_result(self, tile: int, result: DecodeResult) -> None:
        """Accept a `result` that was decoded elsewhere, as if a worker had produced it."""
        self.loader.add_result(tile, result)

    def read_tiles_blocking(self, tiles: Indices) -> None:
        """Block until each of `tiles` is read or has failed."""
        while len(unread := tiles[self.tree.states[tiles] == UNREAD]):
            self.loader.request_tiles(unread.tolist())
            self.loader.wait_for_tile(int(unread[0]))
            self.receive_results()

    def wait_for_results(self) -> None:
        seconds = _BATCH_TIMEOUT_SECONDS + _BATCH_TIMEOUT_PER_TILE * self.requested_count
        self.loader.wait_for_results(min(seconds, _MAX_BATCH_TIMEOUT_SECONDS))

    def _fits_in_cache(self, tiles: Indices) -> bool:
        return int(self.tree.compute_incremental_costs(tiles).sum()) <= self.page_table.capacity

    def _is_pending(self, tiles: Indices, must_be_resident: bool) -> Mask:
        states = self.tree.states[tiles]
        is_evicted = (states == READ) & ~self.page_table.is_resident(tiles)
        return (states == UNREAD) | (must_be_resident & is_evicted)

    def _load_tiles(
        self, tiles: Indices, error_ratios: Floats, must_be_resident: bool, upload_seconds: float
    ) -> int:
        """Pin `tiles`, upload decoded tiles, and queue the pending ones. Return how many are pending."""
        self.page_table.pin_tiles(tiles)
        if self.storage:
            self._upload_tiles(self.storage, time.perf_counter() + upload_seconds)
        pending = self._is_pending(tiles, must_be_resident).nonzero()[0]
        self.loader.request_tiles(tiles[pending[argsort_by_priority(error_ratios[pending])]].tolist())
        self.requested_count, self.pending_count = len(tiles), len(pending)
        return len(pending)

    def _upload_tiles(self, storage: TileStorage, deadline: float) -> None:
        table = self.page_table
        for tile, content in list(self._upload_queue.items()):
            attributes = content.attributes
            is_outdated = attributes.samples and attributes.active_attribute != self._active_attribute
            # A tile that is no longer required may use free pages, but evicts nothing.
            may_allocate = table.is_pinned(tile) or table.has_capacity(content.cost, content.shared_costs)
            if may_allocate and not is_outdated:
                slots = table.allocate_tile(tile, content.pages, content.cost, content.shared_costs)
                if slots is not None:
                    storage.upload_tile(tile, slots, content)
            del self._upload_queue[tile]
            self.loader.discard_result(tile)
            if time.perf_counter() > deadline:
                break
