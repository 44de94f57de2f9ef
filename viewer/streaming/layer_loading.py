"""Opens a `LayerSource` as a layer of the tile tree, in a task that does not block its thread."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from viewer.core.errors import DataError
from viewer.core.tasks import TaskSteps
from viewer.document.layer_spec import LayerSpec
from viewer.geo import ellipsoid
from viewer.geo.site import is_bulk_on_globe
from viewer.geo.volumes import BoundingVolumes
from viewer.layers.source import LayerSource
from viewer.streaming.bulk_search import Bulk, find_bulk
from viewer.streaming.decoding import DecodeResult, decode_tiles, get_worker_count, record_result
from viewer.streaming.layer import Layer, SourceBounds, compute_geometry, get_center, place_layer
from viewer.streaming.streamer import Streamer
from viewer.streaming.tree import UNREAD, TileTree

if TYPE_CHECKING:
    from viewer.layers.converted_source import ConvertedSource

_MAX_EARTH_SIZED_TILE_COUNT = 16


def load_layer(
    streamer: Streamer,
    source: LayerSource,
    spec: LayerSpec,
    up_axis: str | None,
    converted_source: ConvertedSource | None = None,
) -> TaskSteps[Layer]:
    """Add `source` to the tree of `streamer`, measure its bounds, and return it placed as `spec` says.

    The tiles that this decodes are passed on to `streamer`. If the task fails or is canceled, the layer's
    rows are retired. The caller closes `source` in every case.
    """
    tree = streamer.tree
    name = str(converted_source.key.path) if converted_source else source.name
    source_tile, decoded_tiles = tree.add_layer(source, (up_axis or "").upper()), dict[int, DecodeResult]()
    try:
        with tree.retain_rows():
            extent = yield from _find_extent(tree, source_tile, decoded_tiles, name)
            is_single_file = source_tile in decoded_tiles
            root = source_tile if is_single_file else int(tree.get_children(np.array([source_tile]))[0])
            bounds = yield from _measure_bounds(tree, root, extent, decoded_tiles)
        geometry, tileset = compute_geometry(bounds), tree.get_tileset(root)
        layer = Layer(
            spec=replace(
                spec,
                source=name if source.uri.startswith("file:") else spec.source,
                crs=converted_source.key.crs if converted_source else None,
            ),
            source=source,
            converted_source=converted_source,
            name=name,
            key=int(tree.layers[root]),
            root=root,
            is_splat_file=(
                not converted_source.key.is_scan if converted_source else bool(tree.splat_counts[source_tile])
            ),
            loaded_up_axis=up_axis,
            source_bounds=bounds,
            default_pivot=get_center(geometry),
            height_datum=tileset.height_datum,
            scan_record=tileset.scan_record,
            geometry=geometry,
        )
        if spec.placement:
            layer = place_layer(tree, layer, spec.placement)
    except BaseException:
        tree.retire_layer(source_tile)
        raise
    streamer.loader.ensure_workers(get_worker_count(source.is_remote))
    for tile, result in decoded_tiles.items():
        streamer.add_result(tile, result)
    return layer


def _measure_bounds(
    tree: TileTree, root: int, extent: BoundingVolumes, decoded_tiles: dict[int, DecodeResult]
) -> TaskSteps[SourceBounds]:
    declared_outline = tree.get_tileset(root).outline
    if declared_outline is None:
        corners = extent.compute_corners()
        bulk = (yield from find_bulk(tree, root, decoded_tiles)) or Bulk(corners, corners)
    else:
        bulk = Bulk(declared_outline, declared_outline)
    is_on_globe = is_bulk_on_globe(bulk.outline, extent, tree.get_parent_context(root).transform)
    return SourceBounds(extent if declared_outline is None else None, bulk, is_on_globe)


def _find_extent(
    tree: TileTree, source_tile: int, decoded_tiles: dict[int, DecodeResult], name: str
) -> TaskSteps[BoundingVolumes]:
    """Return the union of the topmost meaningful volumes, and of the content of the tiles above them."""
    volume_rows, queue = [], [source_tile]
    for tile in queue:
        volume = tree.volumes[[tile]]
        is_unbounded = np.isinf(volume.rounding_radii[0])
        # Some exporters give their top tiles the whole Earth as a volume, whatever their content.
        is_earth_sized = volume.radii[0] > ellipsoid.RADIUS and len(queue) <= _MAX_EARTH_SIZED_TILE_COUNT
        if (is_unbounded or is_earth_sized) and tree.states[tile] == UNREAD:
            result = (yield from decode_tiles(tree, [tile]))[tile]
            if content := record_result(tree, tile, result):
                decoded_tiles[tile] = result
                box = BoundingVolumes.from_points(content.outline_positions[None], np.eye(3)[None])
                volume_rows.append(box.rows)
        if is_unbounded or (is_earth_sized and (tree.child_counts[tile] or tile in decoded_tiles)):
            queue += tree.get_children(np.array([tile])).tolist()
        else:
            volume_rows.append(volume.rows)
    if volume_rows:
        volumes = BoundingVolumes(np.concatenate(volume_rows))
        return volumes if len(volumes) == 1 else volumes.compute_union(np.eye(3))
    for failure in (failure for tile in queue for failure in tree.failures.get(tile, ())):
        raise DataError(f"{failure.tile}: {failure.cause}")
    raise DataError(f"{name}: it has neither a bounding volume nor anything to draw")
