"""Sums the sizes of tiles that share resources, and counts each resource once."""

from collections import Counter
from collections.abc import Hashable, Mapping

import numpy as np

from viewer.core.arrays import Indices

type SharedSizes = Mapping[Hashable, int]
"""The sizes of shared resources, by key."""


class SharedSizeCounter:
    """The `size` of a tile includes its `shared_sizes`."""

    def __init__(self) -> None:
        self.total = 0
        self._entries: dict[int, tuple[int, SharedSizes]] = {}
        self._reference_counts = Counter[Hashable]()

    @property
    def tiles(self) -> Indices:
        return np.fromiter(self._entries, np.int64)

    def get_added_size(self, size: int, shared_sizes: SharedSizes) -> int:
        """Return how much a tile of `size` would add to `total`."""
        return size - sum(
            shared_size for key, shared_size in shared_sizes.items() if key in self._reference_counts
        )

    def add_tile(self, tile: int, size: int, shared_sizes: SharedSizes) -> None:
        self.total += self.get_added_size(size, shared_sizes)
        self._entries[tile] = size, shared_sizes
        self._reference_counts.update(shared_sizes.keys())

    def remove_tile(self, tile: int) -> list[Hashable]:
        """Remove `tile`, and return the keys of the resources that no tile uses any more."""
        size, shared_sizes = self._entries.pop(tile)
        self._reference_counts.subtract(shared_sizes.keys())
        unused = [key for key in shared_sizes if not self._reference_counts[key]]
        for key in unused:
            del self._reference_counts[key]
        self.total -= self.get_added_size(size, shared_sizes)
        return unused
