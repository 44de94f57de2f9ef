"""Repeats the camera's traversal for a new view in one batch, while it visits the same tiles.

`traverse_tree` makes dozens of NumPy calls for each level. In slow motion the result seldom changes, and it
is cheaper to confirm that by testing all of the same tiles at once.
"""

from dataclasses import replace

import numpy as np

from viewer.core.arrays import Indices
from viewer.geo.view import View
from viewer.streaming.traversal import Traversal, TraversalOptions, compute_pixels_per_unit, traverse_tree
from viewer.streaming.tree import TileTree


class CameraTraverser:
    """Gives the results of `traverse_tree`. Consecutive results with the same tiles share their `tiles`."""

    def __init__(self, tree: TileTree) -> None:
        self._tree = tree
        self._key: object = None
        self._previous: Traversal | None = None
        self._batch: _TileBatch | None = None

    def invalidate_traversal(self) -> None:
        self._key = None

    def traverse_tree(self, roots: Indices, options: TraversalOptions) -> Traversal:
        tree = self._tree
        key = tree.revision, roots.tolist(), options.sse, options.visibility_filter
        if key != self._key or tree.has_request_volumes:
            self._key, self._previous, self._batch = key, None, None
        if self._batch and (traversal := self._batch.repeat_traversal(options.view)):
            return traversal
        traversal, previous, self._batch = traverse_tree(tree, roots, options), self._previous, None
        # A batch is prepared only after a repetition, so that fast motion does not pay for failed attempts.
        if previous and np.array_equal(previous.tiles, traversal.tiles):
            traversal = replace(traversal, tiles=previous.tiles)
            self._batch = _TileBatch(tree, traversal)
        self._previous = traversal
        return traversal


class _TileBatch:
    """The tiles that `traversal` tested, whether or not it visited them."""

    def __init__(self, tree: TileTree, traversal: Traversal) -> None:
        self._traversal = traversal
        tiles, self._parents, self._parent_errors, errors, self._is_visited = map(
            np.concatenate, zip(*traversal.tested_levels, strict=True)
        )
        self._volumes, self._visited = tree.volumes.gather_column_major(tiles), self._is_visited.nonzero()[0]
        self._errors, self._is_refined = errors[self._visited], traversal.child_error_ratios > 1
        self._is_included = traversal.visibility_filter.intersects_volumes(self._volumes)
        self._level_parents = [(level, traversal.parents[level]) for level in traversal.levels[1:]]

    def repeat_traversal(self, view: View) -> Traversal | None:
        """Return the traversal for `view`, or None if that visits or refines other tiles."""
        scales = np.broadcast_to(compute_pixels_per_unit(view, self._volumes), self._is_visited.shape)
        ratios = self._parent_errors * scales
        # The last element is for the roots, whose parent is -1.
        child_ratios = np.full(len(self._visited) + 1, np.inf)
        np.minimum(ratios[self._visited], self._errors * scales[self._visited], out=child_ratios[:-1])
        for level, parents in self._level_parents:
            np.minimum(child_ratios[level], child_ratios[parents], out=child_ratios[level])
        if ((child_ratios[:-1] > 1) != self._is_refined).any():
            return None
        np.minimum(ratios, child_ratios[self._parents], out=ratios)
        is_visited = (ratios > 1) & self._is_included & view.intersects_volumes(self._volumes)
        if (is_visited != self._is_visited).any():
            return None
        return replace(
            self._traversal, error_ratios=ratios[self._visited], child_error_ratios=child_ratios[:-1]
        )
