"""Selects the points of octree nodes with py3dtiles' sampler. Import it only in a worker process.

py3dtiles compares a point with hundreds of others, so it receives only one point of each small voxel.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from py3dtiles.tilers.point.node.points_grid import Grid
from py3dtiles.typing import ExtraFieldsDescription

from viewer.convert.scans.octree_cells import (
    COORDINATE_BITS,
    INDEX_ROW,
    RELATIVE_SPACING,
    StoredNode,
    split_into_octants,
    store_children,
)
from viewer.core.allocator import retain_freed_memory
from viewer.core.arrays import Array, Indices, Mask

_MAX_LEAF_POINTS = 20_000
_MAX_IN_MEMORY_POINTS, _BATCH_POINTS = 2_000_000, 500_000
# With 128 voxels along a node's side, a voxel is 0.56 spacings wide.
_VOXEL_BITS = 7
_MAX_DEPTH = COORDINATE_BITS - _VOXEL_BITS
_GRID_FIELDS = [ExtraFieldsDescription("column", np.dtype(np.uint32))]

retain_freed_memory()
_columns_by_voxel = np.empty(1 << 3 * _VOXEL_BITS, np.uint32)


class SortedSubtree(NamedTuple):
    indices: dict[str, Indices]
    """The record indices of each finished node, by name."""
    remaining: list[StoredNode]


def sort_subtree(node: StoredNode) -> SortedSubtree:
    """Sort all levels of `node` or, if it has too many points for memory, only the first."""
    indices: dict[str, Indices] = {}
    if node.point_count > _MAX_IN_MEMORY_POINTS:
        octants = _split_node(node.name, node.point_count, node.read_batches(_BATCH_POINTS), indices)
        return SortedSubtree(indices, store_children(node.name, octants, node.path.parent))
    stack = [(node.name, points) for points in node.read_batches(node.point_count)]
    while stack:
        name, points = stack.pop()
        octants = _split_node(name, points.shape[1], [points], indices)
        stack += [(f"{name}{digit}", child_points) for digit, child_points in octants]
    return SortedSubtree(indices, [])


def _split_node(
    name: str, point_count: int, batches: Iterable[Array], indices: dict[str, Indices]
) -> Iterator[tuple[int, Array]]:
    """Add the points that the node `name` keeps to `indices`, and yield the others by octant."""
    if point_count < _MAX_LEAF_POINTS or len(name) > _MAX_DEPTH:
        indices[name] = np.concatenate([points[INDEX_ROW].copy() for points in batches])
        return
    grid, kept_indices = Grid(RELATIVE_SPACING, False, _GRID_FIELDS), []
    for points in batches:
        is_kept = _insert_points(grid, points, len(name))
        kept_indices.append(points[INDEX_ROW].compress(is_kept))
        yield from split_into_octants(points, len(name), is_kept)
    indices[name] = np.concatenate(kept_indices)


def _insert_points(grid: Grid, points: Array, depth: int) -> Mask:
    """Offer `points` to the `grid` of a node at `depth`, and return which of them it has accepted."""
    voxels, columns = np.zeros(points.shape[1], np.uint32), np.arange(points.shape[1], dtype=np.uint32)
    # With z in the highest bits, the voxels of level ground are adjacent in memory.
    for coordinates in points[:INDEX_ROW][::-1]:
        voxels <<= _VOXEL_BITS
        voxels |= coordinates << depth >> _MAX_DEPTH
    voxel_indices = voxels.astype(np.intp)
    _columns_by_voxel[voxel_indices] = columns
    is_accepted = _columns_by_voxel.take(voxel_indices) == columns
    candidates = is_accepted.nonzero()[0].astype(np.uint32)
    fractions = (points[:INDEX_ROW].take(candidates, axis=1) << depth).T.astype(np.float32, order="C")
    fractions /= 2**COORDINATE_BITS
    corner, inverse_size = np.zeros(3, np.float32), np.ones(3, np.float32)
    rejected = grid.insert(corner, inverse_size, fractions, None, {"column": candidates})[2]["column"]
    is_accepted[rejected] = False
    return is_accepted
