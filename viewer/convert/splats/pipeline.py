"""Converts splat files to a tileset with levels of detail.

A sample determines the tile tree. One pass then writes every splat to a scratch file, keyed by its leaf, and
the tiles are built from that file, children first. Only a few batches or tiles are in memory at a time.
"""

import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from viewer.convert.splats.inputs import SplatPart
from viewer.convert.splats.levels import Branch, add_top_levels, build_leaf, build_parent
from viewer.convert.splats.options import SplatOptions
from viewer.convert.splats.partition import Partition, Region
from viewer.convert.splats.precision import split_by_precision
from viewer.convert.splats.sampling import InputFiles, Sample, compute_outline, take_samples
from viewer.convert.splats.scratch_store import ScratchStore
from viewer.convert.splats.tileset_writer import Tile, create_root_tile, write_tile, write_tileset
from viewer.core import diagnostics
from viewer.core.child_process import get_cpu_count
from viewer.core.errors import prefix_errors
from viewer.core.tasks import ProgressCallback
from viewer.formats.splats import Splats, report_invalid_splats

type SplatFlags = tuple[bool, bool]
"""The pair (`is_antialiased`, `is_linear`). All splats in a tile have the same flags."""

_BATCH_SPLAT_COUNT = 1 << 17
_WORKER_COUNT = min(get_cpu_count(), 6)
_PROGRESS_INTERVAL_SECONDS = 0.1


def convert_splats(
    inputs: Sequence[Path], output_directory: Path, options: SplatOptions, on_progress: ProgressCallback
) -> list[str]:
    """Write a tileset to the existing empty `output_directory`, and return warnings about omitted data.

    `on_progress` runs on the calling thread, and may raise an exception to cancel the conversion.
    """
    with diagnostics.collect_diagnostics() as log:
        _write_conversion(inputs, output_directory, options, on_progress)
    warnings = [f"{failure.tile}: {failure.cause}" for failure in sorted(set(log.failures))]
    return warnings + [detail for code, detail in log.violations.items() if code == "splat-not-a-number"]


def _write_conversion(
    inputs: Sequence[Path], output_directory: Path, options: SplatOptions, on_progress: ProgressCallback
) -> None:
    on_progress("Sampling", 0, len(inputs))
    files = InputFiles(inputs, options.up_axis)
    samples = take_samples(files, lambda index: on_progress("Sampling", index, len(inputs)))
    partitions, outline = _build_partitions(samples), compute_outline(samples)
    splat_count = sum(sample.total_count for sample in samples)
    del samples
    with closing(ScratchStore(output_directory)) as store, _create_thread_pool() as pool:
        _sort_into_leaves(
            files, partitions, store, pool, lambda read_count: on_progress("Reading", read_count, splat_count)
        )
        files.get_parts.cache_clear()
        top_tiles = _write_tiles(output_directory, partitions, store, pool, on_progress)
    root = create_root_tile(top_tiles)
    write_tileset(output_directory, root, files.frame, options.compute_transform(outline), outline)


def write_splat_preview(path: Path, output_directory: Path, options: SplatOptions) -> None:
    """Write a single tile that approximates the file at `path`, with the transform of a full conversion."""
    files = InputFiles([path], options.up_axis)
    samples = take_samples(files, lambda _: None)
    parts = [
        part
        for sample in samples
        if len(sample.splats.positions)
        for part in split_by_precision(sample.compensate_coverage())
    ]
    root = write_tile(output_directory, "preview.glb", parts)
    outline = compute_outline(samples)
    write_tileset(output_directory, root, files.frame, options.compute_transform(outline), outline)


def _get_flags(splats: Splats) -> SplatFlags:
    return splats.is_antialiased, splats.is_linear


def _build_partitions(samples: Sequence[Sample]) -> dict[SplatFlags, Partition]:
    samples_by_flags = defaultdict[SplatFlags, list[Sample]](list)
    for sample in samples:
        samples_by_flags[_get_flags(sample.splats)].append(sample)
    return {
        flags: Partition.from_sample(
            np.concatenate([sample.splats.positions for sample in group]),
            np.concatenate([sample.splats.sizes for sample in group]),
            np.concatenate([np.full(len(sample.splats.positions), sample.weight) for sample in group]),
        )
        for flags, group in samples_by_flags.items()
    }


def _sort_into_leaves(
    files: InputFiles,
    partitions: dict[SplatFlags, Partition],
    store: ScratchStore,
    pool: ThreadPoolExecutor,
    on_read: Callable[[int], None],
) -> None:
    def sort_batch(path: Path, part: SplatPart, batch: range, sequence_number: int) -> int:
        with prefix_errors(path):
            splats = files.read_valid_splats(part, np.arange(batch.start, batch.stop))
        for region, indices in partitions[_get_flags(splats)].assign_to_leaves(splats, seed=sequence_number):
            store.add_splats(region, splats[indices], sequence_number)
        return len(batch) - len(splats.positions)

    read_count, sequence_numbers = 0, itertools.count(1)
    for path in files.paths:
        with prefix_errors(path):
            parts = files.get_parts(path)
        batches = [
            (part, range(part.count)[batch_start : batch_start + _BATCH_SPLAT_COUNT])
            for part in parts
            for batch_start in range(0, part.count, _BATCH_SPLAT_COUNT)
        ]
        futures = [pool.submit(sort_batch, path, *batch, next(sequence_numbers)) for batch in batches]
        invalid_count = 0
        for future, (_, batch) in zip(futures, batches, strict=True):
            invalid_count += _wait_for_result(future, partial(on_read, read_count))
            read_count += len(batch)
        with prefix_errors(path):
            report_invalid_splats(invalid_count, sum(part.count for part in parts), str(path))
    on_read(read_count)


def _write_tiles(
    output_directory: Path,
    partitions: dict[SplatFlags, Partition],
    store: ScratchStore,
    pool: ThreadPoolExecutor,
    on_progress: ProgressCallback,
) -> list[Tile]:
    """Write all tiles, and return the top-level ones.

    Children are submitted before their parent, so few results stay in memory and the pool cannot deadlock.
    """
    futures, names = deque[Future[Branch]](), map(str, itertools.count())

    def build_branch(region: Region, name: str, child_futures: list[Future[Branch]], is_top: bool) -> Branch:
        if not child_futures:
            branch = build_leaf(output_directory, name, store.read_splats(region))
        elif len(child_futures) == 1:
            branch = child_futures[0].result()
        else:
            branch = build_parent(output_directory, name, [future.result() for future in child_futures])
        return add_top_levels(output_directory, name, branch) if is_top else branch

    def submit_subtree(region: Region, depth: int) -> Future[Branch] | None:
        child_futures = [future for child in region.children if (future := submit_subtree(child, depth + 1))]
        if not child_futures and region not in store:
            return None
        futures.append(pool.submit(build_branch, region, next(names), child_futures, is_top=depth <= 1))
        return futures[-1]

    top_futures = [
        future for partition in partitions.values() if (future := submit_subtree(partition.root, 0))
    ]
    tile_count = len(futures)
    while futures:
        _wait_for_result(
            futures.popleft(),
            partial(on_progress, "Writing tiles", tile_count - len(futures) - 1, tile_count),
        )
    on_progress("Writing tiles", tile_count, tile_count)
    return [tile for future in top_futures for tile in future.result().tiles]


def _wait_for_result[T](future: Future[T], on_wait: Callable[[], None]) -> T:
    on_wait()
    while not wait([future], _PROGRESS_INTERVAL_SECONDS).done:
        on_wait()
    return future.result()


@contextmanager
def _create_thread_pool() -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(_WORKER_COUNT, "convert")
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
