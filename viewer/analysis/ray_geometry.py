"""Collects the points and triangles of selected tiles as arrays, in the space of a view, for ray casting."""

from collections import defaultdict

import numpy as np

from viewer.analysis.context import AnalysisContext
from viewer.content.pages import NO_CHILD, POINTS
from viewer.core.arrays import Floats, Indices, concatenate_ranges
from viewer.core.tasks import TaskSteps
from viewer.formats.meshes import Mesh
from viewer.geo.view import View
from viewer.render.point_export import export_points
from viewer.render.point_list import DEFAULT_DIAMETER_PX, DIAMETER_TO_SPACING_RATIO
from viewer.streaming.selection import Selection
from viewer.streaming.tile_reader import WorldMesh
from viewer.streaming.tree import TileTree

_TILES_PER_READ = 32
_TESTS_PER_BLOCK = 1 << 16
# A point is in a child's volume if it is within this many of its spacings, as in `child_assignment.py`.
_MAX_CHILD_DISTANCE_SPACINGS = 2


def collect_points(
    context: AnalysisContext, view: View, selection: Selection, max_count: int
) -> Floats | None:
    """Return the x, y, z and radius of each visible point of `selection` whose page is in `view`.

    Return None if those pages have more than `max_count` points.
    """
    tree, resources = context.streamer.tree, context.resources
    rows = np.flatnonzero((tree.point_counts[selection.tiles] > 0) & (selection.fallback_levels == 0))
    blocks: list[Floats] = [np.zeros((0, 4), np.float32)]
    page_columns = []
    for pages in resources.batcher.iter_page_batches(selection, rows, view):
        page_spacings = pages.get_world_lengths("spacing")
        max_spacings = np.nan_to_num(np.maximum(selection.spacings[pages.rows], page_spacings), posinf=0)
        radii = pages.get_world_lengths("radius") + 3 * max_spacings
        indices = np.flatnonzero(
            view.intersects_spheres(pages.centers, radii) & (pages.get_column("kind") == POINTS)
        )
        if sum(map(len, blocks)) + pages.get_column("count")[indices].sum(dtype=int) > max_count:
            return None
        new_blocks, counts = export_points(resources.gpu, resources.batcher, view, selection, pages[indices])
        blocks += new_blocks
        page_columns.append(
            (pages.rows[indices], pages.get_column("child")[indices], page_spacings[indices], counts)
        )
    points = np.concatenate(blocks)
    del blocks
    if not len(points):
        return points
    sizer = _PointSizer(tree, view, selection, points)
    sizer.write_radii(*map(np.concatenate, zip(*page_columns, strict=True)))
    return points.compress(points[:, 3] > 0, axis=0)


def collect_triangles(
    context: AnalysisContext, view: View, selection: Selection
) -> TaskSteps[tuple[Floats, list[int]]]:
    """Return the opaque triangles of `selection`, and its tiles whose meshes only a rasterizer can draw."""
    has_meshes = context.streamer.tree.has_meshes[selection.tiles]
    tiles = selection.tiles[has_meshes & (selection.fallback_levels == 0)].tolist()
    blocks, unsupported_tiles = [np.zeros((0, 3, 3), np.float32)], []
    for start in range(0, len(tiles), _TILES_PER_READ):
        batch = tiles[start : start + _TILES_PER_READ]
        for tile, geometry in zip(batch, (yield from context.tile_reader.load_tiles(batch)), strict=True):
            meshes = [part for part in geometry.parts if isinstance(part, WorldMesh)]
            if geometry.failures or not all(_has_opaque_triangles(mesh.part) for mesh in meshes):
                unsupported_tiles.append(tile)
                continue
            for mesh in meshes:
                for _, corners in mesh.iter_primitives(view.intersects_volumes):
                    blocks.append(view.to_view(corners.reshape(-1, 3)).astype(np.float32).reshape(-1, 3, 3))
        yield None
    return np.concatenate(blocks), unsupported_tiles


def _has_opaque_triangles(mesh: Mesh) -> bool:
    texture = mesh.material.texture
    has_alpha = mesh.colors[:, 3].min() < 1 or bool(texture and texture.image.has_alpha)
    return mesh.indices.shape[1] == 3 and not (has_alpha and mesh.material.alpha_mode != "OPAQUE")


class _PointSizer:
    """Sizes each point of an ADD parent by the finest tile that contains it.

    A rasterizer sizes a whole page by the finest tile in view below it. Here that would make the result for
    one position depend on the tiles that other positions need.
    """

    def __init__(self, tree: TileTree, view: View, selection: Selection, points: Floats) -> None:
        self._tree, self._view, self._selection, self._points = tree, view, selection, points
        self._rows = {tile: row for row, tile in enumerate(selection.tiles.tolist())}
        traversal = selection.traversal
        self._refined_tiles = traversal.tiles[traversal.child_error_ratios > 1]
        children = tree.get_children(selection.tiles)
        rows = np.arange(len(selection.tiles)).repeat(tree.child_counts[selection.tiles])
        slots = selection.get_child_slots(rows, tree.sibling_indices[children])
        self._is_culled = np.zeros(len(selection.is_gap), bool)
        self._is_culled[slots] = ~view.intersects_volumes(tree.volumes[children])
        # By slot, the child that takes over its points because finer tiles follow, or -1.
        self._next_tiles = np.full(len(selection.is_gap), -1)
        covers_parent = np.isfinite(selection.finest_spacings[slots]) | ~np.isin(children, selection.tiles)
        self._next_tiles[slots] = np.where(
            covers_parent & np.isin(children, self._refined_tiles), children, -1
        )
        # By tile, its ancestors' points in it: their indices, typical spacings and sparse pages' spacings.
        self._pending = defaultdict[int, list[tuple[Indices, Floats, Floats]]](list)

    def write_radii(self, rows: Indices, siblings: Indices, page_spacings: Floats, counts: Indices) -> None:
        """Fill the last column of the points. Each argument has a value for each of their pages, in order."""
        slots, spacings = self._selection.get_child_slots(rows, siblings), self._selection.spacings[rows]
        self._points[:, 3] = (
            self._compute_radii(slots, spacings, page_spacings).astype(np.float32).repeat(counts)
        )
        starts, next_tiles = counts.cumsum() - counts, self._next_tiles[slots]
        for tile in np.unique(next_tiles[next_tiles >= 0]).tolist():
            pages = np.flatnonzero(next_tiles == tile)
            indices = concatenate_ranges(starts[pages], counts[pages])
            self._pending[tile].append(
                (indices, spacings[pages].repeat(counts[pages]), page_spacings[pages].repeat(counts[pages]))
            )
        for tile in self._selection.traversal.tiles.tolist():
            if tile in self._pending:
                self._distribute_points(
                    tile, *map(np.concatenate, zip(*self._pending.pop(tile), strict=True))
                )

    def _distribute_points(
        self, tile: int, indices: Indices, spacings: Floats, page_spacings: Floats
    ) -> None:
        """Size the points at `indices` as if they were those of `tile`, and pass them on to its children."""
        children, row = self._tree.get_children(np.array([tile])), self._rows.get(tile)
        if row is not None:
            spacings = np.minimum(spacings, self._selection.spacings[row])
        siblings = self._find_siblings(children, indices, spacings)
        if row is None:
            # A tile without content has no slots. The last entries are for NO_CHILD.
            is_culled = np.append(~self._view.intersects_volumes(self._tree.volumes[children]), False)
            self._points[indices, 3] = self._to_radii(spacings) * ~is_culled[siblings]
            next_tiles = np.append(children, -1)[siblings]
        else:
            slots = self._selection.get_child_slots(row, siblings)
            self._points[indices, 3] = self._compute_radii(slots, spacings, page_spacings)
            next_tiles = self._next_tiles[slots]
        for child in children.tolist():
            if len(members := np.flatnonzero(next_tiles == child)):
                self._pending[child].append((indices[members], spacings[members], page_spacings[members]))

    def _find_siblings(self, children: Indices, indices: Indices, spacings: Floats) -> Indices:
        """Return the index in `children` of the one that contains each point at `indices`, or NO_CHILD."""
        siblings, volumes = np.full(len(indices), NO_CHILD), self._tree.volumes[children]
        block_size = 1 + _TESTS_PER_BLOCK // max(len(children), 1)
        for start in range(0, len(indices) if len(children) else 0, block_size):
            block = slice(start, start + block_size)
            positions = self._view.origin + self._points[indices[block], :3] @ self._view.axes
            distances = volumes.compute_signed_distances(np.ascontiguousarray(positions.T))
            is_inside = distances.min(axis=0) <= _MAX_CHILD_DISTANCE_SPACINGS * spacings[block]
            siblings[block] = np.where(is_inside, distances.argmin(axis=0), NO_CHILD)
        return siblings

    def _compute_radii(self, slots: Indices, spacings: Floats, page_spacings: Floats) -> Floats:
        """In the slot of a culled child the radius is 0, since a parent's points would grow into the view."""
        spacings = np.minimum(spacings, self._selection.finest_spacings[slots])
        limits = np.maximum(self._selection.max_sparse_spacings[slots], spacings)
        spacings = np.where(page_spacings > 0, np.minimum(page_spacings, limits), spacings)
        return self._to_radii(spacings) * ~self._is_culled[slots]

    def _to_radii(self, spacings: Floats) -> Floats:
        default_diameter = DEFAULT_DIAMETER_PX / self._view.scale
        return np.where(np.isfinite(spacings), spacings * DIAMETER_TO_SPACING_RATIO, default_diameter) / 2
