"""Stores the tiles of all layers as columns, to which external tilesets and subtrees are attached.

A source describes its tiles in *layer space*. The columns are in world space, and are derived from the
layer-space values and the layer's transform, so that moving a layer reads nothing.
"""

import itertools
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from viewer.content.page_layout import TileContext
from viewer.content.pages import ContentSize, PackedContent
from viewer.content.shared_sizes import SharedSizes
from viewer.core import limits
from viewer.core.arrays import Array, Floats, Indices, Mask, concatenate_ranges, ensure_capacity
from viewer.core.diagnostics import Failure
from viewer.core.errors import DataError
from viewer.formats.tiles import InheritedState, Tileset
from viewer.geo.transforms import compute_max_scales
from viewer.geo.volumes import BoundingVolumes
from viewer.layers.source import ContentKey, LayerSource, create_tileset
from viewer.streaming.range_allocator import RangeAllocator

# The states of a tile. READ means that its size and spacing are known, not that it is in the cache.
EMPTY, UNREAD, READ, FAILED = range(4)
NO_TILE = -1
RETIRED = -1
"""The layer key of a tile whose layer was removed or reloaded."""
_INITIAL_ROW_COUNT = 1 << 14


@dataclass(eq=False)
class _LayerRecord:
    key: int
    source: LayerSource
    source_tile: int = NO_TILE
    transform: Floats | None = None
    """From layer space to world space. None is the identity."""
    scale: float = 1


@dataclass(frozen=True, eq=False)
class _FileRecord:
    """One tileset file or subtree, and the rows of its tiles."""

    tileset: Tileset
    rows: slice
    layer: _LayerRecord
    uri_chain: tuple[str, ...]
    """The URIs of the files that lead to this one, and its own."""


class TileTree:
    """The tiles of a file occupy a range of rows, which is reused once the file is dropped.

    A tile is identified by its row. Unused rows are zeros.
    """

    def __init__(self) -> None:
        self.tile_count = 0
        self.revision = 0
        """It increases with every change."""
        self.generation = 0
        """It increases whenever a file is dropped."""
        self.failures: dict[int, list[Failure]] = {}
        self.layer_transforms: dict[int, Floats] = {}
        """By layer key, the transforms from layer space to world space that are not the identity."""
        self.retired_files: list[int] = []
        self.volumes = BoundingVolumes(np.zeros((0, BoundingVolumes.COLUMN_COUNT)))
        # Where `declared_errors` is zero above the leaves, `errors` has an estimate.
        self.errors, self.declared_errors, self.spacings = np.zeros((3, 0))
        # The spacing of a tile's sparsest surface, and the area that all of its points sample.
        self.sparse_spacings, self.point_areas = np.zeros((2, 0))
        # The `MeshResolution` of a tile that its children replace, or else zeros.
        self.mesh_areas, self.triangle_sizes, self.texel_sizes = np.zeros((3, 0))
        # The area of the parent's surface that is inside this tile's volume, and the area that is near it.
        self.parent_areas = np.zeros((0, 2))
        self.states = np.zeros(0, np.int8)
        self.is_additive, self.is_scattered = np.zeros((2, 0), bool)
        # Whether an ancestor's content stays drawn, so that this tile may draw nothing.
        self.has_additive_ancestor = np.zeros(0, bool)
        # Whether neither this tile nor any descendant declares content.
        self.is_empty_subtree = np.zeros(0, bool)
        # Whether it is an ADD tile without content, below its file's root, that declares its own error.
        self.is_group = np.zeros(0, bool)
        self.has_meshes, self.has_blending = np.zeros((2, 0), bool)
        # Whether any of its content is a mesh with baked lighting, and whether all of it is.
        self.has_baked_meshes, self.is_fully_baked = np.zeros((2, 0), bool)
        # Whether any of its materials has `is_untextured`, and whether any has `is_glossy`.
        self.has_untextured_meshes, self.has_glossy_meshes = np.zeros((2, 0), bool)
        # The key of the tile's layer, which no other layer ever gets, or RETIRED.
        self.layers = np.zeros(0, np.int64)
        self.parents, self.depths, self.child_counts, self.sibling_indices = np.zeros((4, 0), np.int64)
        # The `revision` at the tile's last change, and at the last change of its layer's transform.
        self.revisions, self.transform_revisions = np.zeros((2, 0), np.int64)
        # The `generation` at which the row was last dropped. A reference that outlives a frame checks it.
        self.generations = np.zeros(0, np.int64)
        # The tile's size in the cache, in pages.
        self.costs = np.zeros(0, np.int64)
        self.point_counts, self.triangle_counts = np.zeros((2, 0), np.int64)
        self.splat_counts, self.linear_splat_counts = np.zeros((2, 0), np.int64)

        # The layer-space values of the columns that `_scale_measurements` writes.
        self._measured_lengths, self._measured_areas = np.zeros((0, 4)), np.zeros((0, 4))
        self._file_roots, self._first_children = np.zeros((2, 0), np.int64)
        # A tile's children are a range of rows, unless they come from more than one file.
        self._has_child_list, self._child_lists = np.zeros(0, bool), dict[int, Indices]()
        self._allocator, self._files = RangeAllocator(), dict[int, _FileRecord]()
        self._attached_files: set[tuple[int, str]] = set()
        self._reference_counts = Counter[str]()
        self._request_volumes: dict[int, Floats] = {}
        self._shared_costs: dict[int, SharedSizes] = {}
        self._layer_keys, self._retain_count = itertools.count(), 0
        self._reserve_rows(_INITIAL_ROW_COUNT)

    @property
    def row_count(self) -> int:
        """An upper bound on the tile indices."""
        return self._allocator.end

    @property
    def file_roots(self) -> Indices:
        return np.fromiter(self._files, np.int64)

    @property
    def has_request_volumes(self) -> bool:
        return bool(self._request_volumes)

    @property
    def is_retained(self) -> bool:
        return bool(self._retain_count)

    @contextmanager
    def retain_rows(self) -> Iterator[None]:
        """Suspend pruning, for a task that holds tile indices across frames."""
        self._retain_count += 1
        try:
            yield
        finally:
            self._retain_count -= 1

    def add_layer(self, source: LayerSource, up_axis: str = "") -> int:
        """Add a layer, and return its *source tile*: an unbounded tile that loads the root of `source`."""
        unbounded = BoundingVolumes.from_spheres(np.zeros((1, 3)), np.inf)
        tileset = create_tileset("", np.array([-1]), unbounded, np.zeros(1), [[source.uri]], False, up_axis)
        layer = _LayerRecord(next(self._layer_keys), source)
        layer.source_tile = self._append_file(tileset, layer, NO_TILE)
        return layer.source_tile

    def set_layer_transform(self, source_tile: int, matrix: Floats | None) -> None:
        """Set the transform from layer space to world space to the similarity `matrix`, or the identity."""
        layer, identity = self._get_file(source_tile).layer, np.eye(4)
        matrix = identity if matrix is None else matrix
        if np.array_equal(matrix, identity if layer.transform is None else layer.transform):
            return
        layer.scale = float(compute_max_scales(matrix))
        if np.array_equal(matrix, identity):
            layer.transform = None
            self.layer_transforms.pop(layer.key, None)
        else:
            layer.transform = self.layer_transforms[layer.key] = matrix.copy()
        for file in self._files.values():
            if file.layer is layer:
                self._transform_file(file)
                self._scale_measurements(file.rows, layer.scale)
                self._mark_changed(file.rows)
                self.transform_revisions[file.rows] = self.revision

    def retire_layer(self, source_tile: int) -> None:
        """Remove the layer of `source_tile`. Its rows stay allocated until its files are dropped."""
        layer = self._get_file(source_tile).layer
        for root, file in self._files.items():
            if file.layer is layer:
                self.layers[file.rows] = RETIRED
                self.retired_files.append(root)
                self._reference_counts[file.tileset.uri] -= 1
        self.layer_transforms.pop(layer.key, None)
        self.failures = {tile: each for tile, each in self.failures.items() if self.layers[tile] != RETIRED}

    def attach_tileset(self, parent: int, tileset: Tileset) -> None:
        """Attach an external tileset or a subtree under the tile `parent`, which refers to it."""
        if (parent, tileset.uri) in self._attached_files or self.layers[parent] == RETIRED:
            return
        parent_file = self._get_file(parent)
        if tileset.uri in parent_file.uri_chain:
            raise DataError("this tileset refers to itself, directly or through others")
        if self.depths[parent] + len(tileset.levels) >= limits.MAX_TREE_DEPTH:
            raise DataError(f"tiles are nested past the limit of {limits.MAX_TREE_DEPTH} levels")
        if self._reference_counts[tileset.uri] >= limits.MAX_TILESET_REFERENCES:
            raise DataError(f"it is referred to past the limit of {limits.MAX_TILESET_REFERENCES:,} times")
        self._attached_files.add((parent, tileset.uri))
        root = self._append_file(tileset, parent_file.layer, parent)
        if self.child_counts[parent]:
            self._child_lists[parent] = np.append(self._get_children_of_tile(parent), root)
            self._has_child_list[parent] = True
        self._first_children[parent], self.sibling_indices[root] = root, self.child_counts[parent]
        self.child_counts[parent] += 1
        self.has_additive_ancestor[parent] = False
        self._mark_changed(parent)

    def drop_file(self, root: int) -> None:
        """Free the rows of the file of `root`. Unless it is retired, it is read again when next required."""
        file, parent = self._files.pop(root), int(self.parents[root])
        uri = file.tileset.uri
        self._attached_files.discard((parent, uri))
        if self.layers[root] == RETIRED:
            self.retired_files.remove(root)
        else:
            self.states[parent], self.child_counts[parent] = UNREAD, 0
            self.has_additive_ancestor[parent] = self.has_additive_ancestor[root]
            self._reference_counts[uri] -= 1
            self._mark_changed(parent)
        if not self._reference_counts[uri]:
            del self._reference_counts[uri]
        for by_tile in (self._child_lists, self._request_volumes, self._shared_costs):
            for tile in [tile for tile in by_tile if self._file_roots[tile] == root]:
                del by_tile[tile]
        for column in (self.volumes.rows, *self._get_columns().values()):
            column[file.rows] = 0
        self.generation += 1
        self.generations[file.rows] = self.generation
        self._mark_changed(file.rows)
        self._allocator.free_range(file.rows)
        self.tile_count -= len(file.tileset.parents)

    def is_droppable(self, root: int) -> bool:
        """Return whether reading the parent of `root` again would restore all state of its file."""
        rows, parent = self.get_file_rows(root), self.parents[root]
        is_only_content = self.states[parent] == EMPTY and self.child_counts[parent] == 1
        file_parents = self.parents[self.file_roots]
        return bool(
            is_only_content
            and not any(rows.start <= tile < rows.stop or tile == parent for tile in self.failures)
            and not ((file_parents >= rows.start) & (file_parents < rows.stop)).any()
        )

    def find_dropped_tiles(self, since_generation: int) -> set[int]:
        """Return the rows that were dropped after `generation` had the value `since_generation`."""
        if since_generation == self.generation:
            return set()
        return set(np.flatnonzero(self.generations[: self.row_count] > since_generation).tolist())

    def record_result(self, tile: int, content: PackedContent | None, failures: list[Failure]) -> None:
        """Store the state, size and measurements of the decoded `tile`."""
        self.record_size(tile, content.size if content else ContentSize(), failures)
        self._shared_costs.pop(tile, None)
        if content and content.shared_costs:
            self._shared_costs[tile] = content.shared_costs
        if content:
            self._record_properties(tile, content)
            self._record_measurements(tile, content)

    def record_size(self, tile: int, size: ContentSize, failures: list[Failure]) -> None:
        """Store the state and `size` of `tile`, which is all that a report needs."""
        self.states[tile] = READ if size.cost else FAILED if failures else EMPTY
        self.costs[tile], self.point_counts[tile], self.splat_counts[tile], self.triangle_counts[tile] = size
        self._mark_changed(tile)
        self.failures.pop(tile, None)
        if failures and self.layers[tile] != RETIRED:
            self.failures[tile] = failures

    def needs_mesh_resolution(self, tile: int) -> bool:
        """Return whether the children of `tile` are a finer version of its content."""
        return bool(self.child_counts[tile] and not self.is_additive[tile])

    def reset_failed_tiles(self) -> list[int]:
        """Mark all tiles with failures as unread, and return them."""
        tiles = list(self.failures)
        self.states[tiles] = UNREAD
        self._mark_changed(tiles)
        self.failures.clear()
        return tiles

    def compute_incremental_costs(self, tiles: Indices) -> Indices:
        """Return the pages that each of `tiles` adds to a cache that holds the tiles before it."""
        costs, counted_keys = self.costs[tiles], set[Hashable]()
        if self._shared_costs:
            for index, tile in enumerate(tiles.tolist()):
                for key, cost in self._shared_costs.get(tile, {}).items():
                    if key in counted_keys:
                        costs[index] -= cost
                    counted_keys.add(key)
        return costs

    def get_children(self, tiles: Indices) -> Indices:
        counts = self.child_counts[tiles]
        children = concatenate_ranges(self._first_children[tiles], counts)
        if self._child_lists:
            ends = counts.cumsum()
            for index in np.flatnonzero(self._has_child_list[tiles]).tolist():
                children[ends[index] - counts[index] : ends[index]] = self._child_lists[tiles[index]]
        return children

    def find_unrequested_tiles(self, camera_position: Floats) -> Indices:
        """Return the tiles whose viewer request volumes do not contain `camera_position`."""
        volumes = BoundingVolumes(np.concatenate(list(self._request_volumes.values())))
        return np.array(list(self._request_volumes))[volumes.compute_distances(camera_position) > 0]

    def get_file_rows(self, tile: int) -> slice:
        """Return the rows of all tiles of the file that describes `tile`."""
        return self._get_file(tile).rows

    def get_tileset(self, tile: int) -> Tileset:
        return self._get_file(tile).tileset

    def get_source(self, tile: int) -> LayerSource:
        return self._get_file(tile).layer.source

    def get_source_tile(self, tile: int) -> int:
        """Return the tile that `add_layer` returned for the layer of `tile`."""
        return self._get_file(tile).layer.source_tile

    def get_layer_transform(self, tile: int) -> Floats | None:
        """Return the transform from the layer space of `tile` to world space, or None for the identity."""
        return self._get_file(tile).layer.transform

    def get_content_keys(self, tile: int) -> list[ContentKey]:
        file = self._get_file(tile)
        return file.tileset.get_references(tile - file.rows.start)

    def get_name(self, tile: int, key: ContentKey | None = None) -> str:
        """Return the display name of the content `key` of `tile`, of its first content, or of its file."""
        if self.parents[tile] == NO_TILE:
            return self.get_source(tile).name
        if key is None:
            key = next(iter(self.get_content_keys(tile)), None)
        return self.get_source(tile).get_name(self.get_tileset(tile), key)

    def get_transform(self, tile: int) -> Floats:
        """Return the transform from the coordinates of `tile` to layer space."""
        file = self._get_file(tile)
        return file.tileset.transforms[tile - file.rows.start]

    def get_parent_context(self, tile: int) -> InheritedState:
        """Return the layer-space state that the content of `tile` inherits."""
        return InheritedState(
            self.get_transform(tile), self.is_additive[tile], self.get_tileset(tile).up_axis
        )

    def get_tile_context(self, tile: int) -> TileContext:
        """Return the transform of `tile` and the volumes of its children, in layer space."""
        children = self._get_children_of_tile(tile)
        rows, file_roots = np.empty((len(children), BoundingVolumes.COLUMN_COUNT)), self._file_roots[children]
        for root in set(file_roots.tolist()):
            is_in_file = file_roots == root
            rows[is_in_file] = self._files[root].tileset.volumes.rows[children[is_in_file] - root]
        return TileContext(self.get_transform(tile), BoundingVolumes(rows), self._is_detail_level(tile))

    def _get_children_of_tile(self, tile: int) -> Indices:
        first = int(self._first_children[tile])
        is_listed = self._has_child_list[tile]
        return (
            self._child_lists[tile] if is_listed else np.arange(first, first + int(self.child_counts[tile]))
        )

    def _is_detail_level(self, tile: int) -> bool:
        """Return whether `tile` is replaced by its children, or replaces an ancestor in its file."""
        file, parent = self._get_file(tile), int(self.parents[tile])
        while file.rows.start <= parent < file.rows.stop and not self.is_additive[parent]:
            if file.tileset.has_content[parent - file.rows.start]:
                return True
            parent = int(self.parents[parent])
        return self.needs_mesh_resolution(tile)

    def _get_file(self, tile: int) -> _FileRecord:
        return self._files[self._file_roots.item(tile)]

    def _append_file(self, tileset: Tileset, layer: _LayerRecord, parent: int) -> int:
        """Allocate and fill rows for `tileset` under the tile `parent`, and return its root."""
        tile_count, has_content = len(tileset.parents), tileset.has_content
        rows = self._allocator.allocate_range(tile_count)
        root = rows.start
        self._reserve_rows(rows.stop)
        child_counts = np.bincount(tileset.parents[1:], minlength=tile_count)
        first_children = 1 + np.cumsum(child_counts) - child_counts
        self._file_roots[rows], self.layers[rows] = root, layer.key
        self.declared_errors[rows], self.is_additive[rows] = tileset.geometric_errors, tileset.is_additive
        self.states[rows], self.child_counts[rows] = np.where(has_content, UNREAD, EMPTY), child_counts
        self._first_children[rows] = root + first_children
        self.sibling_indices[rows][1:] = np.arange(1, tile_count) - first_children[tileset.parents[1:]]
        self.parents[rows], self.parents[root] = root + tileset.parents, parent
        uri_chain: tuple[str, ...] = ()
        if parent != NO_TILE:
            self.has_additive_ancestor[root] = self.has_additive_ancestor[parent]
            self.depths[root], uri_chain = self.depths[parent] + 1, self._get_file(parent).uri_chain
        has_additive_ancestor, depths = self.has_additive_ancestor[rows], self.depths[rows]
        for level in tileset.levels[1:]:
            parents = tileset.parents[level]
            has_additive_ancestor[level] = np.where(
                has_content[parents], tileset.is_additive[parents], has_additive_ancestor[parents]
            )
            depths[level] = depths[parents] + 1
        self.is_empty_subtree[rows] = _find_empty_subtrees(tileset)
        self.is_group[rows] = (
            tileset.is_additive & ~has_content & ~has_additive_ancestor & (tileset.geometric_errors > 0)
        )
        self.is_group[root] = False
        self._files[root] = file = _FileRecord(tileset, rows, layer, (*uri_chain, tileset.uri))
        self._transform_file(file)
        self._reference_counts[tileset.uri] += 1
        self.tile_count += tile_count
        self._mark_changed(rows)
        return root

    def _transform_file(self, file: _FileRecord) -> None:
        """Write the world-space volumes and errors of the tiles of `file`."""
        tileset, rows, transform = file.tileset, file.rows, file.layer.transform

        def to_world_rows(volumes: BoundingVolumes) -> Floats:
            return (volumes if transform is None else volumes.apply_transform(transform)).rows

        self.volumes.rows[rows] = to_world_rows(tileset.volumes)
        errors = tileset.geometric_errors * file.layer.scale
        # An error of zero above the leaves would hide all descendants, so it is estimated from the radius.
        is_unrefinable = errors <= 0
        is_unrefinable &= np.bincount(tileset.parents[1:], minlength=len(errors)) > 0
        self.errors[rows] = errors
        self.errors[rows][is_unrefinable] = np.minimum(
            self.volumes[rows].radii[is_unrefinable] / 8, limits.MAX_COORDINATE
        )
        for index, volume in tileset.request_volumes.items():
            self._request_volumes[rows.start + index] = to_world_rows(volume)

    def _record_properties(self, tile: int, content: PackedContent) -> None:
        counts = content.pages["count"]
        self.linear_splat_counts[tile] = sum(counts[content.pages["is_linear"]].tolist())
        self.is_scattered[tile] = any(content.pages["is_scattered"].tolist())
        self.has_meshes[tile] = bool(content.batches)
        self.has_blending[tile] = any(batch.material.alpha_mode == "BLEND" for batch in content.batches)
        is_baked = [batch.material.is_baked for batch in content.batches]
        self.has_baked_meshes[tile], self.is_fully_baked[tile] = (
            any(is_baked),
            all(is_baked) and not len(counts),
        )
        self.has_untextured_meshes[tile] = any(batch.material.is_untextured for batch in content.batches)
        self.has_glossy_meshes[tile] = any(batch.material.is_glossy for batch in content.batches)

    def _record_measurements(self, tile: int, content: PackedContent) -> None:
        lengths, areas, scale = self._measured_lengths, self._measured_areas, self._get_file(tile).layer.scale
        lengths[tile, :2], areas[tile, 0] = (content.spacing, content.sparse_spacing), content.point_area
        if self.needs_mesh_resolution(tile):
            resolution = content.mesh_resolution
            lengths[tile, 2:] = resolution.triangle_size, resolution.texel_size
            areas[tile, 1] = resolution.area
        self._scale_measurements(tile, scale)
        if len(child_areas := content.child_areas):
            children = self._get_children_of_tile(tile)[: len(child_areas)]
            areas[children, 2:], self.parent_areas[children] = child_areas, child_areas * scale**2

    def _scale_measurements(self, rows: int | slice, scale: float) -> None:
        """Write the world-space lengths and areas that were measured in the content of `rows`."""
        lengths, areas = self._measured_lengths[rows] * scale, self._measured_areas[rows] * scale**2
        self.spacings[rows], self.sparse_spacings[rows] = lengths[..., 0], lengths[..., 1]
        self.triangle_sizes[rows], self.texel_sizes[rows] = lengths[..., 2], lengths[..., 3]
        self.point_areas[rows], self.mesh_areas[rows] = areas[..., 0], areas[..., 1]
        self.parent_areas[rows] = areas[..., 2:]

    def _mark_changed(self, rows: int | slice | list[int]) -> None:
        self.revision += 1
        self.revisions[rows] = self.revision

    def _get_columns(self) -> dict[str, Array]:
        return {name: column for name, column in vars(self).items() if isinstance(column, np.ndarray)}

    def _reserve_rows(self, row_count: int) -> None:
        if row_count > len(self.volumes):
            self.volumes = BoundingVolumes(ensure_capacity(self.volumes.rows, row_count))
            for name, column in self._get_columns().items():
                setattr(self, name, ensure_capacity(column, row_count))


def _find_empty_subtrees(tileset: Tileset) -> Mask:
    is_empty = ~tileset.has_content
    for level in reversed(tileset.levels[1:]):
        is_empty[tileset.parents[level][~is_empty[level]]] = False
    return is_empty
