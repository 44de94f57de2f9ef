"""Finds the tiles that a view requires, and their priority, for the camera and for every shadow cascade.

A tile's *error ratio* is the factor by which the view is too coarse without it, and never exceeds that of its
parent. Requiring only the tiles whose ratio exceeds an *error threshold* therefore coarsens a view evenly.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from viewer.core.arrays import Floats, Indices, Mask
from viewer.geo.view import View
from viewer.geo.volumes import BoundingVolumes
from viewer.streaming.error_metric import AUTOMATIC_SSE, compute_relative_errors
from viewer.streaming.tree import EMPTY, FAILED, READ, TileTree
from viewer.style.visibility_filter import VisibilityFilter

# A tile with a higher error ratio has no coarser ancestor that could be drawn instead.
ESSENTIAL_ERROR_RATIO = 1e25
_UNBOUNDED_ERROR = 1e45
# After more consecutive failed levels the rest will fail too, so only the screen-space error refines further.
_MAX_FAILED_LEVELS = 2
_OFF_SCREEN_COARSENESS = 3


class TestedLevel(NamedTuple):
    """The roots, or the children of a level's refined tiles. `parents` indexes the visited tiles."""

    tiles: Indices
    parents: Indices
    parent_errors: Floats
    """The world length above a pixel of which each tile is required."""
    errors: Floats
    """The world length above a pixel of which each tile is refined, or 0 without children."""
    is_visited: Mask


@dataclass(frozen=True, eq=False)
class Traversal:
    """The visited tiles in breadth-first order. `parents` and `levels` index these same arrays."""

    tiles: Indices
    parents: Indices
    error_ratios: Floats
    child_error_ratios: Floats
    levels: list[slice]
    roots: Indices
    visibility_filter: VisibilityFilter
    tree_revision: int
    tested_levels: list[TestedLevel]
    error_threshold: float = 1

    @cached_property
    def is_required(self) -> Mask:
        return self.error_ratios > self.error_threshold

    @cached_property
    def is_refined(self) -> Mask:
        return self.child_error_ratios > self.error_threshold

    def requires_same_tiles(self, other: Traversal) -> bool:
        """Return whether `other` shares `tiles`, and requires and refines the same ones."""
        if self.tiles is not other.tiles:
            return False
        if self.error_ratios is other.error_ratios and self.error_threshold == other.error_threshold:
            return True
        return not ((self.is_required != other.is_required) | (self.is_refined != other.is_refined)).any()

    def raise_threshold(self, error_threshold: float) -> Traversal:
        """Return this traversal with a threshold of at least `error_threshold`."""
        if error_threshold > self.error_threshold:
            return replace(self, error_threshold=error_threshold)
        return self

    def is_reusable(self, tree: TileTree, roots: Indices, visibility_filter: VisibilityFilter) -> bool:
        """Return whether it is still valid for an unchanged secondary view, wherever the camera is now."""
        return (
            visibility_filter == self.visibility_filter
            and np.array_equal(roots, self.roots)
            and not (tree.has_request_volumes or _uses_camera_detail(tree, self.tiles).any())
            and tree.revisions[np.append(roots, self.tiles)].max(initial=0) <= self.tree_revision
        )


@dataclass(frozen=True, eq=False)
class TraversalOptions:
    """`view` is the camera's, which also sets the mesh detail of secondary views."""

    view: View
    sse: float | None
    """The maximum screen-space error in pixels, or None for automatic detail."""
    coarseness: float = 1
    visibility_filter: VisibilityFilter = field(default_factory=VisibilityFilter)
    max_mesh_sse: float = AUTOMATIC_SSE
    """The maximum screen-space error of a mesh in a secondary view, at automatic detail."""


def traverse_tree(
    tree: TileTree, roots: Indices, options: TraversalOptions, secondary_view: View | None = None
) -> Traversal:
    """Traverse from `roots` for the camera or, at automatic detail, for a `secondary_view` like the sun's."""
    view, excluded = secondary_view or options.view, _find_excluded_tiles(tree, options.view)
    tiles, parents = roots, np.full(len(roots), -1)
    max_ratios, parent_errors = np.full(len(roots), np.inf), np.full(len(roots), _UNBOUNDED_ERROR)
    # A mesh must cast from the level that the camera draws, or its two levels would shadow each other.
    parent_uses_camera: Mask | None = None
    failed_levels = np.zeros(len(roots), int)
    columns: list[tuple[Indices, Indices, Floats, Floats]] = []
    levels, tested_levels = [slice(0, 0)], []
    while len(tiles) or not columns:
        volumes, states = tree.volumes.gather_column_major(tiles), tree.states[tiles]
        errors = compute_relative_errors(tree, tiles, None if secondary_view else options.sse)
        scales = child_scales = compute_pixels_per_unit(view, volumes)
        uses_camera = _uses_camera_detail(tree, tiles) if secondary_view else None
        if uses_camera is not None and (parent_uses_camera is not None or uses_camera.any()):
            camera_scales = compute_pixels_per_unit(options.view, volumes) / options.coarseness
            camera_scales /= np.where(options.view.intersects_volumes(volumes), 1, _OFF_SCREEN_COARSENESS)
            if parent_uses_camera is not None:
                scales = np.where(parent_uses_camera, camera_scales, scales)
            child_scales = np.where(uses_camera, camera_scales, child_scales)
            camera_errors = compute_relative_errors(tree, tiles, options.sse, options.max_mesh_sse)
            errors = np.where(uses_camera, camera_errors, errors)
        else:
            uses_camera = None

        ratios = np.minimum(max_ratios, parent_errors * scales)
        is_visited = (ratios > 1) & view.intersects_volumes(volumes)
        child_counts = tree.child_counts[tiles] * ~tree.is_empty_subtree[tiles]
        if options.visibility_filter.clip:
            is_visited &= options.visibility_filter.intersects_volumes(volumes)
        if excluded:
            is_visited &= ~np.isin(tiles, excluded[0])
            child_counts *= ~np.isin(tiles, excluded[1])
        # Where neither a tile nor an ancestor draws anything, its children are always required.
        is_empty = states == EMPTY
        must_refine = is_empty & ~(tree.has_additive_ancestor[tiles] | tree.is_group[tiles])
        if tree.failures:
            # An unread tile counts as failed, so that requests do not depend on the order of loading.
            failed_levels = np.where(states == READ, 0, failed_levels + ~is_empty)
            must_refine |= (states == FAILED) & (failed_levels <= _MAX_FAILED_LEVELS)
        errors[must_refine] = _UNBOUNDED_ERROR
        refining_errors = np.where(child_counts, errors, 0)
        child_ratios = np.minimum(ratios, refining_errors * child_scales)
        tested_levels.append(TestedLevel(tiles, parents, parent_errors, refining_errors, is_visited))
        # The children of a REPLACE tile are required together, and those of an ADD tile individually.
        errors[~(tree.is_additive[tiles] | must_refine)] = np.inf

        visited = is_visited.nonzero()[0]
        child_ratios = child_ratios[visited]
        columns.append((tiles[visited], parents[visited], ratios[visited], child_ratios))
        levels.append(slice(levels[-1].stop, levels[-1].stop + len(visited)))
        refined = (child_ratios > 1).nonzero()[0]
        # For each child, the index of its parent among this level's visited tiles, and among all of them.
        visited_parents = refined.repeat(child_counts[visited[refined]])
        level_parents = visited[visited_parents]
        tiles, parents = tree.get_children(tiles[visited[refined]]), levels[-1].start + visited_parents
        max_ratios, parent_errors = child_ratios[visited_parents], errors[level_parents]
        parent_uses_camera = None if uses_camera is None else uses_camera[level_parents]
        failed_levels = failed_levels[level_parents] if tree.failures else failed_levels
    tiles, parents, ratios, child_ratios = map(np.concatenate, zip(*columns, strict=True))
    return Traversal(
        tiles,
        parents,
        ratios,
        child_ratios,
        levels[1:],
        roots,
        options.visibility_filter,
        tree.revision,
        tested_levels,
    )


def get_required_tiles(traversals: list[Traversal]) -> tuple[Indices, Floats]:
    """Return each tile that any of `traversals` requires, and its highest error ratio."""
    tiles = np.concatenate([each.tiles[each.is_required] for each in traversals])
    error_ratios = np.concatenate([each.error_ratios[each.is_required] for each in traversals])
    return (tiles, error_ratios) if len(traversals) == 1 else merge_duplicates(tiles, error_ratios)


def merge_duplicates(tiles: Indices, error_ratios: Floats) -> tuple[Indices, Floats]:
    """Return each of `tiles` once, with the highest of its `error_ratios`."""
    if not len(tiles):
        return tiles, error_ratios
    indices, index_by_tile = np.arange(len(tiles)), np.empty(tiles.max() + 1, np.int64)
    index_by_tile[tiles] = indices
    representatives, max_ratios = index_by_tile[tiles], error_ratios.copy()
    np.maximum.at(max_ratios, representatives, error_ratios)
    unique = (representatives == indices).nonzero()[0]
    return tiles[unique], max_ratios[unique]


def argsort_by_priority(error_ratios: Floats) -> Indices:
    return np.argsort(-error_ratios, kind="stable")


def _uses_camera_detail(tree: TileTree, tiles: Indices) -> Mask:
    """Return which `tiles` secondary views refine as the camera does, so that only what it draws casts."""
    return tree.has_meshes[tiles] | tree.is_group[tiles]


def compute_pixels_per_unit(view: View, volumes: BoundingVolumes) -> Floats | float:
    if view.is_perspective:
        return view.get_pixels_per_unit(volumes.compute_distances(view.origin))
    return view.scale


def _find_excluded_tiles(tree: TileTree, view: View) -> tuple[Indices, Indices] | None:
    """Return the tiles that their request volumes exclude, and the tiles whose children are all excluded."""
    if not tree.has_request_volumes:
        return None
    excluded = tree.find_unrequested_tiles(view.origin)
    parents, counts = np.unique(tree.parents[excluded], return_counts=True)
    return excluded, parents[counts == tree.child_counts[parents]]
