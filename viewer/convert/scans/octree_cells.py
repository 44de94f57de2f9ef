"""Defines the points that the octree is built from, and distributes them to a node's children.

A set of points has the rows x, y, z and record index. A coordinate is a 32-bit fraction of the root's cube,
so that its bits, from the highest, select the child at each depth.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from viewer.core.arrays import Array, Mask

COORDINATE_BITS = 32
INDEX_ROW = 3
# The minimum distance between a node's points, relative to its side. This is py3dtiles' own value.
RELATIVE_SPACING = 3**0.5 / 125
_REMOVED = 8


@dataclass(frozen=True)
class StoredNode:
    """A node whose points, with those of its descendants, are in a scratch file."""

    name: str
    path: Path
    point_count: int

    def read_batches(self, max_count: int) -> Iterator[Array]:
        """Yield the points, and then delete the file."""
        with self.path.open("rb") as file:
            for start in range(0, self.point_count, max_count):
                rows = np.fromfile(file, np.uint32, 4 * min(max_count, self.point_count - start))
                yield np.ascontiguousarray(rows.reshape(-1, 4).T)
        self.path.unlink()


def split_into_octants(
    points: Array, depth: int, is_removed: Mask | None = None
) -> Iterator[tuple[int, Array]]:
    """Yield the digit and the points of each child of a node at `depth`, except those that `is_removed`."""
    x, y, z = (points[:INDEX_ROW] & 1 << COORDINATE_BITS - 1 - depth).astype(bool).view(np.uint8)
    digits = 4 * x + 2 * y + z
    if is_removed is not None:
        digits[is_removed] = _REMOVED
    for digit in range(8):
        if len(columns := (digits == digit).nonzero()[0]):
            yield digit, points.take(columns, axis=1)


def store_children(name: str, octants: Iterable[tuple[int, Array]], directory: Path) -> list[StoredNode]:
    """Append each of `octants` to the file in `directory` of that child of the node `name`."""
    counts: dict[str, int] = {}
    for digit, points in octants:
        child = f"{name}{digit}"
        with (directory / child).open("ab") as file:
            file.write(np.stack(list(points), axis=1).data)
        counts[child] = counts.get(child, 0) + points.shape[1]
    return [StoredNode(child, directory / child, count) for child, count in counts.items()]
