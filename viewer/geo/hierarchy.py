"""Builds a bounding volume hierarchy: an octree over Morton codes, with a tight box at each node."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from viewer.core.arrays import SPREAD_BITS, Array, Floats, Indices, split_into_blocks

LEAF_FLAG, COUNT_BITS = 1 << 31, 5
_INDEX_BITS = 24
MAX_PRIMITIVE_COUNT = 1 << _INDEX_BITS
_MAX_CELL, _MAX_COORDINATE = len(SPREAD_BITS) - 1, 0xFFFF
_POWERS_OF_EIGHT = 8 ** np.arange(21)

type BoundsFunction = Callable[[Floats, int], tuple[Floats, Floats]]
"""Takes primitives and an axis, and returns the minimum and maximum coordinate of each."""


@dataclass(frozen=True, eq=False)
class Hierarchy:
    primitives: Floats
    nodes: Array
    """Four words for each node, in depth-first order.

    The first three have the minimum and the maximum along an axis in their low and high halves. The last is
    the index of the first node after the subtree or, with `LEAF_FLAG`, the index of the leaf's first
    primitive above `COUNT_BITS` bits for their count.
    """
    origin: Floats
    steps: Floats
    """A node's coordinates are multiples of these, from `origin`."""


def build_hierarchy(
    primitives: Floats, centers: Floats, compute_bounds: BoundsFunction, max_leaf_size: int
) -> Hierarchy:
    """Build over 1 to `MAX_PRIMITIVE_COUNT` `primitives`. `max_leaf_size` must fit in `COUNT_BITS`."""
    keys = _sort_by_morton_code(centers)
    levels = _split_ranges(keys, max_leaf_size)
    primitives = primitives.take(keys & MAX_PRIMITIVE_COUNT - 1, axis=0)
    starts, ends, child_counts = map(np.concatenate, zip(*levels, strict=True))
    # The nodes are now in breadth-first order, in which the children of a level are the next level.
    boundaries = np.cumsum([0, *(len(level[0]) for level in levels)]).tolist()
    families = []
    for first, middle, last in zip(boundaries, boundaries[1:], boundaries[2:], strict=False):
        parents = first + np.flatnonzero(child_counts[first:middle])
        families.append(
            (parents, slice(middle, last), child_counts[parents].cumsum() - child_counts[parents])
        )

    sizes, preorder = np.ones(len(starts), np.int32), np.zeros(len(starts), np.int32)
    for parents, children, first_children in reversed(families):
        sizes[parents] += np.add.reduceat(sizes[children], first_children)
    for parents, children, first_children in families:
        offsets = sizes[children].cumsum() - sizes[children]
        first_offsets = preorder[parents] + 1 - offsets[first_children]
        preorder[children] = offsets + first_offsets.repeat(child_counts[parents])
    order = np.empty_like(preorder)
    order[preorder] = np.arange(len(order))
    leaves = order[child_counts[order] == 0]

    nodes, (origin, steps) = np.empty((len(order), 4), np.uint32), np.empty((2, 3))
    leaf_links = LEAF_FLAG | starts << COUNT_BITS | ends - starts
    nodes[:, 3] = np.where(child_counts, preorder + sizes, leaf_links)[order]
    for axis in range(3):
        low, high = bounds = np.empty((2, len(order)), np.float32)
        for values, reduction, primitive_values in zip(
            bounds, (np.minimum, np.maximum), compute_bounds(primitives, axis), strict=True
        ):
            values[leaves] = reduction.reduceat(primitive_values, starts[leaves])
            for parents, children, first_children in reversed(families):
                values[parents] = reduction.reduceat(values[children], first_children)
        origin[axis], steps[axis] = low[0], max(float(high[0]) - float(low[0]), 1e-6) / (_MAX_COORDINATE - 1)
        low, high = (bounds.take(order, axis=1) - origin[axis]) / steps[axis]
        nodes[:, axis] = low.astype(np.uint32) | np.ceil(high).astype(np.uint32) << 16
    return Hierarchy(primitives, nodes, origin, steps)


def _sort_by_morton_code(centers: Floats) -> Indices:
    """Return a sorted key for each of `centers`: its Morton code, above its index."""
    blocks = split_into_blocks(len(centers))
    extremes = np.array([[(axis.min(), axis.max()) for axis in centers[block].T] for block in blocks])
    low, high = extremes[..., 0].min(axis=0), extremes[..., 1].max(axis=0)
    scale, keys = _MAX_CELL / max(float((high - low).max()), 1e-9), np.arange(len(centers))
    for axis in range(3):
        spread_bits = SPREAD_BITS << _INDEX_BITS + axis
        for block in blocks:
            keys[block] |= spread_bits.take(((centers[block, axis] - low[axis]) * scale).astype(np.int32))
    keys.sort()
    return keys


def _split_ranges(keys: Indices, max_leaf_size: int) -> list[tuple[Indices, Indices, Indices]]:
    """For each level, return the start and the end in `keys` of each node, and its child count."""
    starts, ends, levels = np.array([0]), np.array([len(keys)]), []
    while len(starts):
        parents, child_counts = np.flatnonzero(ends - starts > max_leaf_size), np.zeros_like(starts)
        levels.append((starts, ends, child_counts))
        first_keys = keys[starts[parents]]
        # A node splits at the first octal digit in which its keys differ, so none has only one child.
        shifts = 3 * (np.searchsorted(_POWERS_OF_EIGHT, first_keys ^ keys[ends[parents] - 1], "right") - 1)
        prefixes = first_keys >> shifts & ~7
        inner_edges = np.searchsorted(keys, prefixes[:, None] + np.arange(1, 8) << shifts[:, None])
        edges = np.column_stack([starts[parents], inner_edges, ends[parents]])
        is_occupied = edges[:, 1:] > edges[:, :-1]
        child_counts[parents] = is_occupied.sum(axis=1)
        starts, ends = edges[:, :-1][is_occupied], edges[:, 1:][is_occupied]
    return levels
