"""Writes a point cloud as pnts tiles with additive refinement, storing each point once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from viewer.convert.scans.merged_cloud import MergedCloud, compute_bounds
from viewer.core.arrays import Array, Floats, Indices, compute_lengths
from viewer.core.errors import ViewerError
from viewer.core.threads import map_in_threads
from viewer.formats.pnts import write_pnts

type OctreeNodes = Mapping[str, Indices]
"""The record indices of each octree node, by name. The root is "", and each level appends one digit."""

# A leaf with fewer points is merged into its parent.
_MIN_LEAF_POINTS = 1000
_MAX_TILES_PER_FILE = 2000
_MIN_EXTENT = 1e-3
# At the default screen-space error of 16, a tile then refines once its points are 1.6 pixels apart.
_ERROR_PER_SPACING = 10


@dataclass(frozen=True)
class _Subtree:
    tile: dict[str, Any]
    min_corner: Floats
    max_corner: Floats
    tile_count: int


def write_single_tile(output_directory: Path, cloud: MergedCloud, records: Array) -> None:
    nodes = {"": np.arange(len(records))}
    write_tileset(output_directory, cloud, records, nodes, 0, lambda written_count: None)


def write_tileset(
    output_directory: Path,
    cloud: MergedCloud,
    records: Array,
    nodes: OctreeNodes,
    root_spacing: float,
    on_written: Callable[[int], None],
) -> None:
    """Write the tiles of `nodes`, and call `on_written` with the running point count after each tile."""
    diagonal = max(float(compute_lengths(cloud.max_corner - cloud.min_corner)), _MIN_EXTENT)
    merged_leaves = {name: _list_merged_leaves(nodes, name) for name in nodes}
    merged_names = {leaf for leaves in merged_leaves.values() for leaf in leaves}
    contents = {
        name: [nodes[node] for node in (name, *leaves)]
        for name, leaves in merged_leaves.items()
        if name not in merged_names
    }
    content_corners = _write_contents(output_directory, cloud, records, contents, on_written)

    def write_subtree(name: str) -> _Subtree:
        children = [child for child in _list_children(nodes, name) if child not in merged_names]
        subtrees = list(map(write_subtree, children))
        corners = [corner for subtree in subtrees for corner in (subtree.min_corner, subtree.max_corner)]
        geometric_error = _ERROR_PER_SPACING * root_spacing / 2 ** len(name) if name else diagonal
        tile: dict[str, Any] = {"geometricError": geometric_error if subtrees else 0}
        if name in nodes:
            tile["content"] = {"uri": _get_content_uri(name)}
            corners += content_corners[name]
        min_corner, max_corner = np.min(corners, axis=0), np.max(corners, axis=0)
        center = (min_corner + max_corner) / 2
        # The margin makes a box contain its children's boxes even if they are flat.
        half_axes = np.diag((max_corner - min_corner) / 2 + _MIN_EXTENT)
        tile["boundingVolume"] = {"box": [*center.tolist(), *half_axes.ravel().tolist()]}
        if subtrees:
            tile["children"] = [child.tile for child in subtrees]
        subtree = _Subtree(tile, min_corner, max_corner, 1 + sum(child.tile_count for child in subtrees))
        if name and subtree.tile_count > _MAX_TILES_PER_FILE:
            return _write_external_tileset(output_directory, name, subtree)
        return subtree

    root = write_subtree("").tile | {"transform": cloud.transform.T.ravel().tolist()}
    extras = msgspec.to_builtins(cloud.inputs.create_extras())
    asset = {"extras": extras} if extras else {}
    _write_tileset_json(output_directory / "tileset.json", root, 2 * diagonal, asset)


def _list_children(nodes: OctreeNodes, name: str) -> list[str]:
    return [child for digit in "01234567" if (child := name + digit) in nodes]


def _list_merged_leaves(nodes: OctreeNodes, name: str) -> list[str]:
    return [
        child
        for child in _list_children(nodes, name)
        if len(nodes[child]) < _MIN_LEAF_POINTS and not _list_children(nodes, child)
    ]


def _get_content_uri(name: str) -> str:
    return f"points/r{name}.pnts"


def _write_contents(
    output_directory: Path,
    cloud: MergedCloud,
    records: Array,
    contents: dict[str, list[Indices]],
    on_written: Callable[[int], None],
) -> dict[str, list[Floats]]:
    """Write a tile with the records of each of `contents`, and return their corners by name."""
    is_written, written_count, corners = np.zeros(cloud.point_count, bool), 0, {}
    (output_directory / "points").mkdir()

    def write_content(name: str) -> list[Floats]:
        indices = np.sort(np.concatenate(contents[name])).astype(np.intp)
        points = cloud.create_tile_points(records, indices)
        (output_directory / _get_content_uri(name)).write_bytes(write_pnts(points))
        is_written[indices] = True
        return [points.origin + corner for corner in compute_bounds(points.positions)]

    # Tiles that are near each other share pages of `records`.
    names = sorted(contents)
    for name, corners[name] in zip(names, map_in_threads(write_content, names), strict=True):
        on_written(written_count := written_count + sum(map(len, contents[name])))
    if written_count != cloud.point_count or not is_written.all():
        raise ViewerError(
            f"the octree has {is_written.sum():,} of {cloud.point_count:,} points, "
            f"as {written_count:,} indices; expected each point exactly once"
        )
    return corners


def _write_external_tileset(output_directory: Path, name: str, subtree: _Subtree) -> _Subtree:
    """Write `subtree` to a file that is loaded on demand, and return a tile that refers to that file."""
    geometric_error, uri = 2 * subtree.tile["geometricError"], f"r{name}.json"
    _write_tileset_json(output_directory / uri, subtree.tile, geometric_error, {})
    tile = {
        "boundingVolume": subtree.tile["boundingVolume"],
        "geometricError": geometric_error,
        "content": {"uri": uri},
    }
    return _Subtree(tile, subtree.min_corner, subtree.max_corner, 1)


def _write_tileset_json(
    path: Path, root: dict[str, Any], geometric_error: float, asset: dict[str, Any]
) -> None:
    tileset = {
        "asset": {"version": "1.0"} | asset,
        "geometricError": geometric_error,
        "root": root | {"refine": "ADD"},
    }
    path.write_bytes(msgspec.json.encode(tileset))
