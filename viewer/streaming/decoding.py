"""Decodes a tile, on a worker thread, to GPU data or to the tilesets that it refers to."""

import logging
import math
import os
import threading
import time
from collections.abc import Callable
from concurrent import futures
from dataclasses import dataclass, field
from functools import partial, reduce

import numpy as np

from viewer.content.attributes import INTENSITY, PointAttributes
from viewer.content.mesh_baking import mark_baked_batches
from viewer.content.mesh_batches import pack_meshes
from viewer.content.page_layout import TileContext
from viewer.content.pages import PAGE_BYTES, PAGE_DTYPE, PAGE_TEXELS, PackedContent
from viewer.content.point_pages import pack_clouds, pack_points
from viewer.content.splat_pages import pack_splats
from viewer.core.diagnostics import Diagnostics, Failure, collect_diagnostics
from viewer.core.errors import DataError, ViewerError
from viewer.core.tasks import Blocked, TaskSteps
from viewer.formats.gltf_content import ContentPart
from viewer.formats.meshes import Mesh
from viewer.formats.points import Points
from viewer.formats.splats import Splats
from viewer.formats.tiles import Tileset
from viewer.layers.source import ContentKey
from viewer.streaming.tree import NO_TILE, TileTree

_REMOTE_WORKER_COUNT = 24
_DECODER_COUNT = min(max(os.cpu_count() or 1, 2), 8)
_POLL_SECONDS = 0.05
_MAX_DEFERRED_POINTS = 4096
# Many workers may wait for a server, but more concurrent decoders than this would only contend for the CPU.
_decoder_semaphore = threading.Semaphore(_DECODER_COUNT)


@dataclass(eq=False)
class ReadResult:
    """What reading a tile produces besides its content."""

    tilesets: list[Tileset] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    diagnostics: dict[str, Diagnostics] = field(default_factory=dict)
    """By file name, those with violations or extensions. It is filled only in strict mode."""


@dataclass(eq=False)
class DecodeResult(ReadResult):
    content: PackedContent | None = None
    deferred_points: Points | None = None
    """The tile's only content, until `pack_deferred_points` replaces it by `content`."""


def decode_tile(
    tree: TileTree, tile: int, active_attribute: str = INTENSITY, may_defer: bool = False
) -> DecodeResult:
    """Read `tile` and pack it in layer space, with the point attribute `active_attribute`.

    With `may_defer`, a small point cloud is left for `pack_deferred_points`.
    """
    result, contents = DecodeResult(), list[PackedContent]()

    def pack_content(key: ContentKey, parts: list[ContentPart]) -> None:
        points = get_single_cloud(parts) if may_defer and len(tree.get_content_keys(tile)) == 1 else None
        if points and len(points.positions) <= _MAX_DEFERRED_POINTS:
            result.deferred_points = points
        else:
            contents.extend(pack_parts(parts, tree.get_tile_context(tile), active_attribute))

    read_tile(tree, tile, result, pack_content)
    result.content = merge_contents(contents)
    if result.content and tree.needs_mesh_resolution(tile):
        _ = result.content.mesh_resolution  # Cache it on the worker thread.
    return result


def pack_deferred_points(tree: TileTree, results: dict[int, DecodeResult], active_attribute: str) -> None:
    """Pack the `deferred_points` of all `results`, which are by tile, in one batch."""
    clouds = {tile: result.deferred_points for tile, result in results.items() if result.deferred_points}
    if not clouds:
        return
    try:
        with _decoder_semaphore, np.errstate(all="ignore"):
            contexts = list(map(tree.get_tile_context, clouds))
            contents = pack_clouds(list(clouds.values()), contexts, active_attribute)
    except Exception as error:
        if len(clouds) > 1:  # Find the tile that has failed.
            for tile in clouds:
                pack_deferred_points(tree, {tile: results[tile]}, active_attribute)
            return
        [tile], contents = clouds, [None]
        results[tile].failures.append(describe_failure(tree.get_name(tile), error))
    for tile, content in zip(clouds, contents, strict=True):
        results[tile].content, results[tile].deferred_points = content, None


def get_single_cloud(parts: list[ContentPart]) -> Points | None:
    return parts[0] if len(parts) == 1 and isinstance(parts[0], Points) else None


def describe_failure(name: str, error: Exception) -> Failure:
    """Return the failure of the file `name`. Any `error` is one, since a worker thread must not die."""
    if isinstance(error, ViewerError):
        return Failure(name, str(error))
    logging.getLogger(__name__).debug("decoding failed", exc_info=error)
    return Failure(name, f"could not be decoded ({type(error).__name__}: {error})")


def decode_tiles(
    tree: TileTree, tiles: list[int], timeout_seconds: float = math.inf
) -> TaskSteps[dict[int, DecodeResult]]:
    """Decode each of `tiles` on its own thread, and return the results that arrive in `timeout_seconds`."""
    deadline, jobs = time.perf_counter() + timeout_seconds, {}

    def run_job(tile: int, job: futures.Future[DecodeResult]) -> None:
        try:
            job.set_result(decode_tile(tree, tile))
        except BaseException as error:
            job.set_exception(error)

    for tile in tiles:
        jobs[tile] = futures.Future[DecodeResult]()
        # Unlike an executor's threads, a daemon does not delay the exit after a cancellation.
        threading.Thread(target=run_job, args=(tile, jobs[tile]), daemon=True).start()
    while not all(job.done() for job in jobs.values()) and time.perf_counter() < deadline:
        yield Blocked(partial(futures.wait, jobs.values(), _POLL_SECONDS))
    return {tile: job.result() for tile, job in jobs.items() if job.done()}


def read_tile(
    tree: TileTree,
    tile: int,
    result: ReadResult,
    consume: Callable[[ContentKey, list[ContentPart]], None],
    strict: bool = False,
) -> None:
    """Pass each content of `tile` to `consume`, and add its child tilesets and failures to `result`.

    A content that fails does not affect the other contents of the tile.
    """
    source, state = tree.get_source(tile), tree.get_parent_context(tile)
    for key in tree.get_content_keys(tile):
        # Corrupt files cause many kinds of overflow, so the decoded values are validated instead.
        with collect_diagnostics(strict) as diagnostics, np.errstate(all="ignore"):
            try:
                if tree.parents[tile] == NO_TILE:
                    decode = source.load_root(state)
                else:
                    decode = source.load_content(tree.get_tileset(tile), key, state)
                with _decoder_semaphore:
                    if isinstance(content := decode(), Tileset):
                        result.tilesets.append(content)
                    else:
                        consume(key, content)
            except Exception as error:
                diagnostics.failures.append(describe_failure(tree.get_name(tile, key), error))
        result.failures += diagnostics.failures
        if strict and (diagnostics.violations or diagnostics.extensions):
            result.diagnostics[tree.get_name(tile, key)] = diagnostics


def attach_tilesets(tree: TileTree, tile: int, result: ReadResult) -> list[Failure]:
    """Attach the tilesets of `result` under `tile`, and return all failures of the tile."""
    failures = list(result.failures)
    for tileset in result.tilesets:
        try:
            tree.attach_tileset(tile, tileset)
        except DataError as error:
            failures.append(Failure(tree.get_source(tile).get_name(tileset, None), str(error)))
    return failures


def record_result(
    tree: TileTree, tile: int, result: DecodeResult, capacity: float = math.inf
) -> PackedContent | None:
    """Store `result` in `tree`, and return its content unless that exceeds `capacity` pages."""
    content, failures = result.content, attach_tilesets(tree, tile, result)
    if content and content.cost > capacity:
        megabytes = math.ceil(get_content_bytes(result) / 2**20)
        cause = f"needs {megabytes} MB by itself, more than --gpu-memory allows"
        content, failures = None, [Failure(tree.get_name(tile), cause)]
    tree.record_result(tile, content, failures)
    return content


def get_worker_count(is_remote: bool) -> int:
    return _REMOTE_WORKER_COUNT if is_remote else _DECODER_COUNT


def get_content_bytes(result: DecodeResult) -> int:
    return result.content.cost * PAGE_BYTES if result.content else 0


def pack_parts(
    parts: list[ContentPart], context: TileContext, active_attribute: str = INTENSITY
) -> list[PackedContent]:
    contents: list[PackedContent | None] = []
    for points in (part for part in parts if isinstance(part, Points)):
        contents += pack_points(points, context, active_attribute)
    contents += [pack_splats(part, context) for part in parts if isinstance(part, Splats)]
    meshes = [part for part in parts if isinstance(part, Mesh) and not _is_invisible(part)]
    if batches := pack_meshes(meshes, context.transform):
        batches = mark_baked_batches(batches, context.is_detail_level)
        sample = np.concatenate([batch.sample_positions() for batch in batches])
        pages, texels = np.zeros(0, PAGE_DTYPE), np.zeros((0, PAGE_TEXELS), np.int64)
        areas = np.zeros((len(context.child_volumes), 2))
        contents.append(PackedContent(pages, texels, np.inf, sample, sample, areas, batches, is_unlit=False))
    return [content for content in contents if content]


def _is_invisible(mesh: Mesh) -> bool:
    """Return whether the vertex colors hide all of `mesh`. A texture can only lower their alpha."""
    alpha, material = mesh.colors[:, 3].max(initial=0), mesh.material
    return bool({"MASK": alpha < material.alpha_cutoff, "BLEND": alpha == 0}.get(material.alpha_mode))


def merge_contents(contents: list[PackedContent]) -> PackedContent | None:
    if len(contents) < 2:
        return contents[0] if contents else None
    return PackedContent(
        np.concatenate([content.pages for content in contents]),
        np.concatenate([content.texels for content in contents]),
        min(content.spacing for content in contents),
        np.concatenate([content.outline_positions for content in contents]),
        np.concatenate([content.sample_positions for content in contents]),
        np.sum([content.child_areas for content in contents], axis=0),
        [batch for content in contents for batch in content.batches],
        reduce(PointAttributes.__or__, (content.attributes for content in contents)),
        all(content.is_unlit for content in contents),
    )
