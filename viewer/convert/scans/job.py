"""Reads, transforms and tiles scans, either in full or as a preview."""

import gc
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from viewer.convert.scans.extra import require_convert_extra
from viewer.convert.scans.merged_cloud import MergedCloud
from viewer.convert.scans.octree import sort_into_octree
from viewer.convert.scans.tileset import write_single_tile, write_tileset
from viewer.core.allocator import retain_freed_memory
from viewer.core.arrays import Array
from viewer.core.errors import DataError, ViewerError, prefix_errors
from viewer.core.tasks import ProgressCallback
from viewer.formats.scans.detection import find_scans
from viewer.formats.scans.options import ScanOptions
from viewer.formats.scans.readers import open_scan
from viewer.formats.scans.scan import RECORD_DTYPE, Scan, select_evenly
from viewer.formats.scans.spatial_reference import parse_reference

_MAX_SINGLE_TILE_POINTS = 50_000
_PROGRESS_STEPS = 1000
_MAX_PREVIEW_FILES = 32


def write_conversion(
    inputs: Sequence[Path], output_directory: Path, options: ScanOptions, on_progress: ProgressCallback
) -> list[str]:
    """Write the tileset of `inputs` to `output_directory`, and return messages for the user."""
    retain_freed_memory()
    cloud, spool_path = MergedCloud(options), output_directory / "scratch" / "records"
    scans = [scan for path in inputs for scan in _open_scans(path, _list_files(path, cloud), options, cloud)]

    def report_progress(index: int, fraction: float) -> None:
        on_progress("Reading points", int(_PROGRESS_STEPS * (index + fraction) / len(scans)), _PROGRESS_STEPS)

    spool_path.parent.mkdir()
    with spool_path.open("wb") as file:
        for index, scan in enumerate(scans):
            for records in cloud.add_scan(scan, _read_batches(scan, inputs, partial(report_progress, index))):
                file.write(records.data)
                if cloud.point_count > _MAX_SINGLE_TILE_POINTS:
                    require_convert_extra(f"a scan of over {_MAX_SINGLE_TILE_POINTS:,} points")
    _require_points(cloud, scans, inputs)
    _transform_spool_file(cloud, spool_path, on_progress)
    _write_tiles(cloud, spool_path, output_directory, on_progress)
    gc.collect()  # A reference cycle keeps the scratch files mapped, and Windows cannot remove a mapped file.
    shutil.rmtree(spool_path.parent)
    return cloud.inputs.list_messages()


def write_preview(
    path: Path, output_directory: Path, options: ScanOptions, on_progress: ProgressCallback
) -> bool:
    """Write a one-tile sample of `path` to `output_directory`, and return whether it has every point."""
    cloud, batches = MergedCloud(options), list[Array]()
    files = _list_files(path, cloud)
    scans = _open_scans(path, select_evenly(files, _MAX_PREVIEW_FILES), options, cloud)
    is_complete = len(files) <= _MAX_PREVIEW_FILES
    for scan in scans:
        sample = None
        with suppress(DataError), prefix_errors(scan.path):  # The full read below reports the error.
            sample = scan.read_sample(1 / len(scans))
        if sample is not None and len(sample):
            batches += cloud.add_scan(scan, [sample])
            is_complete = False
        else:
            batches += cloud.add_scan(scan, _read_batches(scan, [path], lambda fraction: None))
    _require_points(cloud, scans, [path])
    batches = list(cloud.transform_to_frame(batches))
    write_single_tile(output_directory, cloud, batches[0] if len(batches) == 1 else np.concatenate(batches))
    return is_complete


def _list_files(path: Path, cloud: MergedCloud) -> list[Path]:
    if not path.is_dir():
        return [path]
    files, omissions = find_scans(path)
    cloud.inputs.omissions |= omissions
    return files


def _open_scans(path: Path, files: Sequence[Path], options: ScanOptions, cloud: MergedCloud) -> list[Scan]:
    """Open the `files` of the input `path`. If `path` is a directory, unreadable files are skipped."""
    if options.crs:
        parse_reference(options.crs)  # An invalid value must raise UsageError, not a file's DataError.
    scans = []
    for file in files:
        try:
            with prefix_errors(file):
                scans.append(open_scan(file, options))
        except ViewerError as error:
            if file == path:
                raise
            cloud.inputs.omissions[file] = str(error).removeprefix(f"{file}: ")
    return scans


def _read_batches(scan: Scan, inputs: Sequence[Path], on_read: Callable[[float], None]) -> Iterator[Array]:
    """Yield the batches of `scan`. A DataError becomes a warning unless `scan` is itself one of `inputs`."""
    point_count = 0
    try:
        for records, fraction in scan.read_batches():
            on_read(fraction)
            point_count += len(records)
            yield records
    except DataError as error:
        if scan.path in inputs:
            raise
        suffix = f" after {point_count:,} points" if point_count else ""
        scan.warnings.append(f"skipped{suffix}: {error}")


def _transform_spool_file(cloud: MergedCloud, spool_path: Path, on_progress: ProgressCallback) -> None:
    with spool_path.open("r+b") as file:
        batches = (np.fromfile(file, RECORD_DTYPE, size) for size in cloud.batch_sizes)
        for records in cloud.transform_to_frame(batches):
            file.seek(-records.nbytes, os.SEEK_CUR)
            file.write(records.data)
            on_progress("Transforming points", file.tell() // RECORD_DTYPE.itemsize, cloud.point_count)


def _require_points(cloud: MergedCloud, scans: Sequence[Scan], inputs: Sequence[Path]) -> None:
    if cloud.point_count == 0 and (withheld_count := cloud.inputs.withheld_count):
        raise DataError(f"{inputs[0]}: all {withheld_count:,} points of the input are flagged as withheld")
    if cloud.point_count == 0:
        causes = [*cloud.inputs.omissions.values(), *(warning for scan in scans for warning in scan.warnings)]
        summary = "has no points" + (", and neither do the other inputs" if len(inputs) > 1 else "")
        raise DataError(f"{inputs[0]}: {'; '.join([*causes[:3], summary])}")


def _write_tiles(
    cloud: MergedCloud, spool_path: Path, output_directory: Path, on_progress: ProgressCallback
) -> None:
    records, point_count = np.asarray(np.memmap(spool_path, RECORD_DTYPE, "r")), cloud.point_count
    if point_count <= _MAX_SINGLE_TILE_POINTS:
        write_single_tile(output_directory, cloud, records)
        return
    on_progress("Sorting points", 0, point_count)
    nodes, spacing = sort_into_octree(
        spool_path,
        point_count,
        cloud.min_corner,
        cloud.max_corner,
        lambda completed: on_progress("Sorting points", completed, point_count),
    )
    write_tileset(
        output_directory,
        cloud,
        records,
        nodes,
        spacing,
        lambda completed: on_progress("Writing tiles", completed, point_count),
    )
