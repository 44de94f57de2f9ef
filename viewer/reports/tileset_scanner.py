"""Reads every tile of a source once, without OpenGL and in bounded memory."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from viewer.core.arrays import Indices
from viewer.core.errors import DataError
from viewer.core.tasks import ProgressCallback
from viewer.geo.site import Site, fit_enu_box, is_bulk_on_globe, is_root_on_globe
from viewer.geo.volumes import BoundingVolumes
from viewer.layers.registry import create_layer_source
from viewer.reports.tile_scan import TileScan, scan_deferred_points, scan_tile
from viewer.streaming.content_bounds import ContentBounds, find_bulk_positions, stack_bounds
from viewer.streaming.decoding import attach_tilesets, get_worker_count
from viewer.streaming.loader import BatchJob, TileLoader
from viewer.streaming.tree import UNREAD, TileTree
from viewer.transport.source import Source

_MAX_QUEUED_TILES = 2048
_WAIT_TIMEOUT_SECONDS = 0.05


class TilesetScanner:
    """Builds the whole tile tree of a source. Tile 0 is the source itself; a tileset's root is its child."""

    def __init__(self, transport: Source) -> None:
        self._source = create_layer_source(transport)
        self.tree = TileTree()
        self.tree.add_layer(self._source)
        self._bounds: list[ContentBounds] = []

    @property
    def root(self) -> int:
        return min(1, self.tree.row_count - 1)

    def read_tiles(self, on_progress: ProgressCallback) -> Iterator[tuple[int, TileScan]]:
        """Decode every tile, yield it with its result, and finally close the source."""
        tree, read_count = self.tree, 0
        worker_count = get_worker_count(self._source.is_remote)
        batch_job = BatchJob(partial(scan_deferred_points, tree), lambda tile: self._source.is_remote)
        loader = TileLoader(partial(scan_tile, tree), lambda scan: scan.byte_count, worker_count, batch_job)
        try:
            while len(unread := np.flatnonzero(tree.states[: tree.row_count] == UNREAD)):
                on_progress("Reading", read_count, read_count + len(unread))
                loader.request_tiles(unread[:_MAX_QUEUED_TILES].tolist())
                loader.wait_for_results(_WAIT_TIMEOUT_SECONDS)
                for tile, result in loader.get_results().items():
                    tree.record_size(tile, result.size, attach_tilesets(tree, tile, result))
                    self._bounds += [content.bounds for content in result.contents.values()]
                    yield tile, result
                    loader.discard_result(tile)
                    read_count += 1
        finally:
            self._source.close()
            loader.close()

    def require_readable(self) -> None:
        """Raise `DataError` if the source itself could not be read."""
        if self.tree.row_count == 1 and not self.tree.costs[0]:
            for failure in self.tree.failures.get(0, ()):
                raise DataError(f"{failure.tile}: {failure.cause}")

    def compute_site(self) -> Site | None:
        """Return a site whose box is the bulk of all content or, if there is none, the root's volume."""
        tree, tileset = self.tree, self.tree.get_tileset(self.root)
        extent, transform = tree.volumes[[self.root]], tree.get_parent_context(self.root).transform
        outline = tileset.outline
        if outline is None and self._bounds:
            outline = find_bulk_positions([stack_bounds(self._bounds)])
        if np.isinf(extent.rounding_radii[0]):
            bounded = tree.volumes[np.flatnonzero(np.isfinite(tree.volumes.rounding_radii[: tree.row_count]))]
            if outline is not None:
                bounded = BoundingVolumes.from_spheres(outline, 0)
            if not len(bounded):
                return None
            extent = bounded.compute_union(np.eye(3))
        if outline is None:
            is_on_globe = is_root_on_globe(extent, transform)
        else:
            is_on_globe = is_bulk_on_globe(outline, extent, transform)
            extent = fit_enu_box(outline, is_on_globe)
        return Site.from_volumes(extent, is_on_globe, tileset.height_datum, (tileset.scan_record.system,))

    def compute_levels(self) -> Indices:
        """Return each tile's level, or -1 for one that only refers to another file and so is that root."""
        tree = self.tree
        parents, depths = tree.parents[: tree.row_count], tree.depths[: tree.row_count]
        levels = np.zeros(tree.row_count, int)
        is_file_root = np.isin(np.arange(tree.row_count), tree.file_roots)
        for depth in range(1, depths.max() + 1):
            is_at_depth = depths == depth
            levels[is_at_depth] = levels[parents[is_at_depth]] + ~is_file_root[is_at_depth]
        referrers = parents[is_file_root & (parents >= 0)]
        levels[referrers[tree.costs[referrers] == 0]] = -1
        return levels
