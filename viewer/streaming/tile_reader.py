"""Reads the geometry of tiles from their source, as world-space doubles.

The GPU's copies are quantized and have no metadata, so measurements and picks use these instead.
"""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from viewer.core.arrays import Array, Floats, Indices, Mask, split_into_blocks
from viewer.core.diagnostics import Failure
from viewer.core.tasks import Progress, TaskSteps, await_future
from viewer.formats.gltf_content import ContentPart
from viewer.formats.meshes import Mesh
from viewer.formats.points import Points
from viewer.formats.splats import Splats
from viewer.geo.transforms import compute_max_scales
from viewer.geo.volumes import BoundingVolumes
from viewer.layers.source import ContentKey
from viewer.streaming.decoding import ReadResult, attach_tilesets, read_tile
from viewer.streaming.tree import EMPTY, TileTree

_MAX_CACHE_BYTES = 128 << 20
_BYTES_PER_POSITION = 64
_WORKER_COUNT = 4
_MIN_OPACITY = 0.1
_PRIMITIVES_PER_BATCH = 200_000
# Progress assumes this many more tiles than are queued, because descendants are queued late.
_UNDISCOVERED_TILE_COUNT = 8

type VolumePredicate = Callable[[BoundingVolumes], Mask]
"""Returns which volumes may intersect the region of interest."""


@dataclass(frozen=True, eq=False)
class WorldPoints:
    """Points or splat centers, without the nearly transparent ones. `rows` are their indices in `part`."""

    file: str
    part: Points | Splats
    rows: Indices
    positions: Floats
    attributes: dict[str, Array]

    def get_colors(self, indices: Array) -> Array | None:
        """Return the sRGB bytes of the points at `indices`, or None if they have no color."""
        if self.part.colors is None:
            return None
        colors = self.part.colors[self.rows[indices], :3]
        return colors if isinstance(self.part, Points) else np.rint(colors.clip(0, 1) * 255).astype(np.uint8)


@dataclass(frozen=True, eq=False)
class WorldMesh:
    file: str
    part: Mesh
    instance_transforms: Floats

    def iter_primitives(self, predicate: VolumePredicate) -> Iterator[tuple[Indices, Floats]]:
        """Yield batches of the instances that pass `predicate`, with the vertices of their primitives."""
        vertices, indices = self.part.positions[:, :3].astype(float), self.part.indices
        linear, translations = self.instance_transforms[:, :3, :3], self.instance_transforms[:, :3, 3]
        low, high = vertices.min(axis=0), vertices.max(axis=0)
        radii = np.linalg.norm(high - low) / 2 * compute_max_scales(self.instance_transforms)
        spheres = BoundingVolumes.from_spheres(linear @ ((low + high) / 2) + translations, radii)
        instances = np.flatnonzero(predicate(spheres))
        batch_size = max(_PRIMITIVES_PER_BATCH // len(indices), 1)
        for start in range(0, len(instances), batch_size):
            batch = instances[start : start + batch_size]
            world_vertices = vertices @ linear[batch].mT + translations[batch, None]
            yield batch, world_vertices[:, indices].reshape(-1, indices.shape[1], 3)


type WorldPart = WorldPoints | WorldMesh


@dataclass(eq=False)
class TileGeometry(ReadResult):
    parts: list[WorldPart] = field(default_factory=list)

    @property
    def byte_count(self) -> int:
        return _BYTES_PER_POSITION * sum(len(each.part.positions) for each in self.parts)


type _CacheKey = tuple[int, int, int]
"""A tile, its generation and its transform revision."""


class TileReader:
    """It caches the tiles that were read last, because a pick is usually near the previous one."""

    def __init__(self, tree: TileTree) -> None:
        self.tree = tree
        self._cache: dict[_CacheKey, TileGeometry] = {}

    def load_tiles(self, tiles: list[int]) -> TaskSteps[list[TileGeometry]]:
        """Read `tiles` in parallel, and return their geometry in the same order."""
        with self._open_executor() as executor:
            results = []
            for key, future in [self._submit_read(executor, tile) for tile in tiles]:
                results.append(self._cache_geometry(key, (yield from await_future(future))))
            return results

    def visit_parts(
        self,
        roots: Indices,
        predicate: VolumePredicate,
        consume: Callable[[WorldPart], TaskSteps[None]],
        failures: set[Failure],
    ) -> TaskSteps[None]:
        """Pass to `consume` the full-detail content under `roots` whose volumes pass `predicate`.

        The order is deterministic, and only a few tiles are in memory at once. Tiles that cannot be read are
        added to `failures`.
        """
        tree, read_count, fraction = self.tree, 0, 0.0
        queue = deque(self._filter_tiles(roots, predicate))
        reads = deque[tuple[int, _CacheKey, Future[TileGeometry]]]()
        with self._open_executor() as executor:
            while queue or reads:
                while queue and len(reads) < 2 * _WORKER_COUNT:
                    tile = queue.popleft()
                    if tree.states[tile] == EMPTY or self._is_replaced(tile):
                        queue += self._filter_tiles(tree.get_children(np.array([tile])), predicate)
                    else:
                        reads.append((tile, *self._submit_read(executor, tile)))
                if not reads:
                    break
                tile, key, future = reads.popleft()
                geometry = self._cache_geometry(key, (yield from await_future(future)))
                failures.update(attach_tilesets(tree, tile, geometry))
                queue += self._filter_tiles(tree.get_children(np.array([tile])), predicate)
                for part in () if self._is_replaced(tile) else geometry.parts:
                    yield from consume(part)
                read_count += 1
                total_count = read_count + len(queue) + len(reads) + _UNDISCOVERED_TILE_COUNT
                fraction = max(fraction, read_count / total_count)
                yield Progress("Reading tiles", fraction)

    @contextmanager
    def _open_executor(self) -> Iterator[ThreadPoolExecutor]:
        """Provide worker threads, and keep tile indices valid while they are in use."""
        executor = ThreadPoolExecutor(_WORKER_COUNT)
        try:
            with self.tree.retain_rows():
                yield executor
        finally:
            executor.shutdown(wait=False, cancel_futures=True)

    def _filter_tiles(self, tiles: Indices, predicate: VolumePredicate) -> list[int]:
        tiles = tiles[~self.tree.is_empty_subtree[tiles]]
        return tiles[predicate(self.tree.volumes[tiles])].tolist() if len(tiles) else []

    def _is_replaced(self, tile: int) -> bool:
        tree = self.tree
        return not (
            tree.is_additive[tile] or tree.is_empty_subtree[tree.get_children(np.array([tile]))].all()
        )

    def _submit_read(self, executor: ThreadPoolExecutor, tile: int) -> tuple[_CacheKey, Future[TileGeometry]]:
        tree = self.tree
        key = tile, int(tree.generations[tile]), int(tree.transform_revisions[tile])
        if key not in self._cache:
            return key, executor.submit(_read_geometry, tree, tile, tree.get_layer_transform(tile))
        future = Future[TileGeometry]()
        future.set_result(self._cache[key])
        return key, future

    def _cache_geometry(self, key: _CacheKey, geometry: TileGeometry) -> TileGeometry:
        """Make `geometry` the most recent entry. Stale entries never match, and are evicted in turn."""
        cache = self._cache
        cache.pop(key, None)
        if geometry.parts and not geometry.failures:
            cache[key] = geometry
        while len(cache) > 1 and sum(each.byte_count for each in cache.values()) > _MAX_CACHE_BYTES:
            del cache[next(iter(cache))]
        return geometry


def _read_geometry(tree: TileTree, tile: int, layer_transform: Floats | None) -> TileGeometry:
    geometry, transform = TileGeometry(), tree.get_parent_context(tile).transform
    if layer_transform is not None:
        transform = layer_transform @ transform

    def add_parts(key: ContentKey, parts: list[ContentPart]) -> None:
        name = tree.get_name(tile, key)
        geometry.parts += [_transform_part(name, part, transform) for part in parts if _has_elements(part)]

    read_tile(tree, tile, geometry, add_parts)
    return geometry


def _has_elements(part: ContentPart) -> bool:
    return bool(len(part.indices if isinstance(part, Mesh) else part.positions))


def _transform_part(file: str, part: ContentPart, transform: Floats) -> WorldPart:
    if isinstance(part, Mesh):
        return WorldMesh(file, part, transform @ part.instance_transforms)
    rows: Indices = np.arange(len(part.positions))
    origin: Floats = np.zeros(3)
    if isinstance(part, Splats):
        transform, attributes = transform @ part.transform, {"opacity": part.opacities}
        rows = rows[part.opacities >= _MIN_OPACITY]
    else:
        origin, attributes = part.origin, part.attributes
        if part.colors is not None and part.colors.shape[1] == 4:
            rows = rows[part.colors[:, 3] >= 255 * _MIN_OPACITY]
    visible = rows if len(rows) < len(part.positions) else slice(None)
    local_positions, positions = part.positions[visible], np.empty((len(rows), 3))
    for block in split_into_blocks(len(rows)):
        offsets = local_positions[block].astype(float) + origin
        positions[block] = np.einsum("nj,ij->ni", offsets, transform[:3, :3]) + transform[:3, 3]
    attributes = {name: column[visible] for name, column in attributes.items()}
    return WorldPoints(file, part, rows, positions, attributes)
