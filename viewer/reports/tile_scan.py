"""Reads tiles for a report, on a worker thread."""

import operator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from viewer.content.pages import PAGE_BYTES, ContentSize
from viewer.content.point_pages import find_visible_points
from viewer.core import limits
from viewer.formats.gltf_content import ContentPart
from viewer.formats.points import Points
from viewer.layers.source import ContentKey
from viewer.reports.content_scan import ContentScan, scan_clouds, scan_packed_content
from viewer.streaming.decoding import (
    ReadResult,
    describe_failure,
    get_single_cloud,
    merge_contents,
    pack_parts,
    read_tile,
)
from viewer.streaming.tree import TileTree

# Measuring takes about 90 bytes a point, whereas packing divides a larger tile into chunks.
_MAX_UNPACKED_POINTS = 1 << 20


@dataclass(eq=False)
class TileScan(ReadResult):
    parts: list[ContentPart] = field(default_factory=list)
    contents: dict[ContentKey, ContentScan] = field(default_factory=dict)
    """The contents that have something to draw."""
    size: ContentSize = field(default_factory=ContentSize)
    deferred_points: list[tuple[ContentKey, Points]] = field(default_factory=list)
    """The contents that `scan_deferred_points` measures."""

    @property
    def byte_count(self) -> int:
        """The size in the GPU cache."""
        return self.size.cost * PAGE_BYTES

    def add_content(self, key: ContentKey, parts: list[ContentPart], scan: ContentScan | None) -> None:
        self.parts += parts
        if scan:
            self.contents[key] = scan
            self.size = ContentSize(*map(operator.add, self.size, scan.size, strict=True))


def scan_tile(tree: TileTree, tile: int) -> TileScan:
    """Read `tile` in strict mode, and measure its contents except the `deferred_points`."""
    result = TileScan()

    def scan_content(key: ContentKey, parts: list[ContentPart]) -> None:
        if (points := get_single_cloud(parts)) and len(points.positions) <= _MAX_UNPACKED_POINTS:
            result.deferred_points.append((key, points))
        else:
            result.add_content(key, parts, _pack_and_scan(tree, tile, parts))

    read_tile(tree, tile, result, scan_content, strict=True)
    return result


@np.errstate(all="ignore")
def scan_deferred_points(tree: TileTree, results: dict[int, TileScan]) -> None:
    """Measure the `deferred_points` of all `results`, which are by tile, in one batch."""
    contents = [(tile, *each) for tile, result in results.items() for each in result.deferred_points]
    scans: dict[int, ContentScan | None] = {}
    with suppress(Exception):  # Packing each content then attributes the error to its tile.
        scans = _scan_unpacked(tree, [tile for tile, _, _ in contents], [points for _, _, points in contents])
    for index, (tile, key, points) in enumerate(contents):
        try:
            results[tile].add_content(key, [points], scans.get(index) or _pack_and_scan(tree, tile, [points]))
        except Exception as error:
            results[tile].failures.append(describe_failure(tree.get_name(tile, key), error))


def _scan_unpacked(tree: TileTree, tiles: list[int], inputs: list[Points]) -> dict[int, ContentScan | None]:
    """Return the results of `scan_clouds` by index, for the `inputs` that have visible points."""
    clouds = {}
    for index, points in enumerate(inputs):
        is_visible = find_visible_points(points)
        positions = points.positions if is_visible is None else points.positions[is_visible]
        if len(positions) and all(abs(each) <= limits.MAX_COORDINATE for each in points.origin.tolist()):
            clouds[index] = positions
    if not clouds:
        return {}
    tiles = [tiles[index] for index in clouds]
    transforms = np.array(list(map(tree.get_transform, tiles)))
    transforms[:, :3, 3:] += (
        transforms[:, :3, :3] @ np.array([inputs[index].origin for index in clouds])[..., None]
    )
    scans = scan_clouds(list(clouds.values()), transforms, tree.volumes[tiles].axes)
    return dict(zip(clouds, scans, strict=True))


def _pack_and_scan(tree: TileTree, tile: int, parts: list[ContentPart]) -> ContentScan | None:
    content = merge_contents(pack_parts(parts, tree.get_tile_context(tile)))
    return scan_packed_content(content, tree.volumes[[tile]].axes[0]) if content else None
