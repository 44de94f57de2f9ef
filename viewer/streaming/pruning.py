"""Drops the files of the tile tree that were not visited recently, which bounds its memory."""

from collections.abc import Callable

import numpy as np

from viewer.core.arrays import ensure_capacity
from viewer.streaming.page_table import PageTable
from viewer.streaming.traversal import Traversal
from viewer.streaming.tree import RETIRED, TileTree

_MAX_UNPRUNED_TILE_COUNT = 10_000
_MIN_IDLE_ROUNDS = 16
_FILES_PER_ROUND = 1


class TreePruner:
    """Dropped rows are reused, so data that is keyed by tile must check `TileTree.generations`."""

    def __init__(
        self, tree: TileTree, page_table: PageTable, get_pending_tiles: Callable[[], set[int]]
    ) -> None:
        self._tree, self._page_table, self._get_pending_tiles = tree, page_table, get_pending_tiles
        self.dropped_file_count = self._round = self._file_count = 0
        self._last_visit_rounds = np.zeros(0, np.int64)

    def prune_tree(self, traversals: list[Traversal]) -> None:
        """Drop retired and idle files, but no tile that `traversals` visit.

        That includes tiles below the error threshold, which would oscillate if their sizes were discarded.
        """
        tree = self._tree
        self._round += 1
        self._last_visit_rounds = ensure_capacity(self._last_visit_rounds, len(tree.states))
        for traversal in traversals:
            self._last_visit_rounds[traversal.tiles] = self._round
        if tree.is_retained:
            return
        if tree.retired_files and not any(tree.layers[tile] == RETIRED for tile in self._get_pending_tiles()):
            for root in tree.retired_files[::-1]:
                self._drop_file(root)
        if tree.tile_count > _MAX_UNPRUNED_TILE_COUNT:
            self._drop_idle_files()

    def _drop_idle_files(self) -> None:
        tree, roots = self._tree, self._tree.file_roots
        # The limit exceeds the number of files added since the last round, so that the tree can shrink.
        max_count, self._file_count = _FILES_PER_ROUND + max(len(roots) - self._file_count, 0), len(roots)
        roots = roots[(tree.depths[roots] > 1) & (tree.layers[roots] != RETIRED)]
        ages = self._round - self._last_visit_rounds[tree.parents[roots]]
        idle = np.flatnonzero(ages > _MIN_IDLE_ROUNDS)
        for root in roots[idle[np.argsort(-ages[idle])[:max_count]]].tolist():
            rows, parent = tree.get_file_rows(root), int(tree.parents[root])
            if (
                self._page_table.is_resident(rows).any()
                or any(rows.start <= tile < rows.stop or tile == parent for tile in self._get_pending_tiles())
                or not tree.is_droppable(root)
            ):
                self._last_visit_rounds[parent] = self._round - _MIN_IDLE_ROUNDS  # Retry it last.
            else:
                self._drop_file(root)
                self._file_count -= 1

    def _drop_file(self, root: int) -> None:
        rows = self._tree.get_file_rows(root)
        for tile in (rows.start + np.flatnonzero(self._page_table.is_resident(rows))).tolist():
            self._page_table.evict_tile(tile)
        self._tree.drop_file(root)
        self.dropped_file_count += 1
