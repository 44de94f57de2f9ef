"""Selects the tiles to draw, from those that a view requires and those that are loaded."""

from dataclasses import dataclass, field, fields

import numpy as np

from viewer.content.pages import NO_CHILD
from viewer.core.arrays import Floats, Indices, Mask
from viewer.streaming.point_sizes import compute_drawn_spacings
from viewer.streaming.traversal import Traversal
from viewer.streaming.tree import EMPTY, FAILED, TileTree
from viewer.style.visibility_filter import VisibilityFilter


@dataclass(frozen=True, eq=False)
class Selection:
    """The tiles to draw, with one row for each.

    A *fallback* is a REPLACE tile that is drawn where descendants are missing. Its fallback level is one more
    than the highest of its descendants, and that of other tiles is 0. Its descendants have the stencil IDs
    above its own and below its stencil end.

    A tile has one *child slot* for the region outside all of its children, and then one for each child.
    """

    tiles: Indices
    generations: Indices
    transform_revisions: Indices
    spacings: Floats
    fallback_levels: Indices
    stencil_ids: Indices
    stencil_ends: Indices
    is_covered_by_fallback: Mask
    """Whether a fallback also covers this tile's region, because a tile between the two is missing."""
    child_slot_starts: Indices
    """The index of each tile's first child slot in the next three arrays."""
    finest_spacings: Floats
    """The finest spacing drawn in a child slot, to which an ADD parent's points shrink there."""
    max_sparse_spacings: Floats
    """The maximum spacing of a sparse page in a child slot."""
    is_gap: Mask
    """Whether a child slot is uncovered, so that a fallback must fill it."""
    traversal: Traversal = field(compare=False)
    is_available: Mask = field(compare=False)
    tree_revision: int = field(compare=False)

    @property
    def visibility_filter(self) -> VisibilityFilter:
        """The filter that every pass applies to these tiles."""
        return self.traversal.visibility_filter

    def get_child_slots(self, rows: Indices | int, sibling_indices: Indices) -> Indices:
        """Return the child slots of the tiles in `rows`. Each of `sibling_indices` may be NO_CHILD."""
        return self.child_slot_starts[rows] + sibling_indices - NO_CHILD

    def is_current(self, tree: TileTree) -> bool:
        """Return whether none of the tiles was dropped or moved since it was selected."""
        if tree.revision == self.tree_revision:
            return True
        return np.array_equal(tree.generations[self.tiles], self.generations) and np.array_equal(
            tree.transform_revisions[self.tiles], self.transform_revisions
        )

    def is_equivalent(self, other: Selection) -> bool:
        """Return whether `other` draws the same content in the same way."""
        names = (each.name for each in fields(self) if each.compare)
        return self is other or (
            self.visibility_filter == other.visibility_filter
            and all(np.array_equal(getattr(self, name), getattr(other, name)) for name in names)
        )


def select_tiles(tree: TileTree, traversal: Traversal, is_available: Mask) -> Selection:
    """Select from `traversal`. `is_available` says for each of its tiles whether its content can be drawn."""
    tiles, parents, levels = traversal.tiles, traversal.parents, traversal.levels
    states, is_usable = tree.states[tiles], is_available & traversal.is_required
    # Children cover the region of a tile that they replace, and of one that has no content.
    is_replaced = (states == EMPTY) | (traversal.is_refined & (~tree.is_additive[tiles] | (states == FAILED)))

    is_missing = traversal.is_required & ~is_usable
    is_gap, (has_child_gap, is_covered) = is_missing & ~is_replaced, np.zeros((2, len(tiles)), bool)
    for level in reversed(levels[1:] if is_gap.any() else []):
        is_gap[level] |= is_missing[level] & has_child_gap[level]
        has_child_gap[parents[level][is_gap[level]]] = True
    is_fallback = is_usable & is_replaced & has_child_gap
    is_drawn = (is_usable & ~is_replaced) | is_fallback

    fallback_levels, stencil_ids, stencil_ends = np.zeros((3, len(tiles)), np.int64)
    if is_fallback.any():
        for level in reversed(levels):
            fallback_levels[level] += is_fallback[level]
            if level.start:
                np.maximum.at(fallback_levels, parents[level], fallback_levels[level])
        stencil_ids[:], stencil_ends[:] = _compute_preorder_intervals(traversal)
        for level in levels[1:]:
            is_covered[level] = is_covered[parents[level]] | (is_fallback[parents[level]] & is_gap[level])
    spacings = compute_drawn_spacings(tree, traversal, is_usable, is_drawn)

    slot_counts = (tree.child_counts[tiles] + 1) * is_drawn
    slot_starts, slot_count = slot_counts.cumsum() - slot_counts, slot_counts.sum()
    rows, children = is_drawn.nonzero()[0], (is_drawn[parents] & (parents >= 0)).nonzero()[0]
    slots = slot_starts[parents[children]] + tree.sibling_indices[tiles[children]] - NO_CHILD
    finest_spacings, is_slot_gap = np.full(slot_count, np.inf), np.zeros(slot_count, bool)
    finest_spacings[slots] = spacings.finest[children]
    is_slot_gap[slots], is_slot_gap[slot_starts[rows]] = is_gap[children], True
    max_sparse_spacings = spacings.sparse_limits.repeat(slot_counts)
    max_sparse_spacings[slots] = np.minimum(max_sparse_spacings[slots], spacings.coarsest[children])
    drawn_tiles = tiles[rows]
    return Selection(
        tiles=drawn_tiles,
        generations=tree.generations[drawn_tiles],
        transform_revisions=tree.transform_revisions[drawn_tiles],
        spacings=spacings.typical[rows],
        fallback_levels=(fallback_levels * is_fallback)[rows],
        stencil_ids=stencil_ids[rows],
        stencil_ends=stencil_ends[rows],
        is_covered_by_fallback=is_covered[rows],
        child_slot_starts=slot_starts[rows],
        finest_spacings=finest_spacings,
        max_sparse_spacings=max_sparse_spacings,
        is_gap=is_slot_gap,
        traversal=traversal,
        is_available=is_available,
        tree_revision=tree.revision,
    )


def _compute_preorder_intervals(traversal: Traversal) -> tuple[Indices, Indices]:
    """Number the tiles depth first from 1, and return each tile's number and the first past its subtree."""
    sizes = np.ones(len(traversal.tiles), np.int64)
    for level in reversed(traversal.levels[1:]):
        np.add.at(sizes, traversal.parents[level], sizes[level])
    numbers = np.zeros_like(sizes)
    for level in traversal.levels:
        parents, offsets = traversal.parents[level], np.cumsum(sizes[level]) - sizes[level]
        first_sibling_offsets = offsets[np.searchsorted(parents, parents)]
        numbers[level] = (numbers[parents] if level.start else 0) + 1 + offsets - first_sibling_offsets
    return numbers, numbers + sizes
