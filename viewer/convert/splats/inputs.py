"""Reads the splats of a file by index. Binary PLY and `.splat` files of any size are read on demand."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from viewer.convert.splat_headers import is_splat_file
from viewer.core.arrays import Array, Indices, concatenate_ranges
from viewer.core.errors import DataError
from viewer.formats import ply
from viewer.formats.content import read_content
from viewer.formats.dot_splat import DOT_SPLAT_DTYPE, count_dot_splats, decode_dot_splats
from viewer.formats.splat_ply import PER_SPLAT_ELEMENTS, count_ply_splats, decode_ply_splats
from viewer.formats.splats import Splats
from viewer.formats.tiles import InheritedState
from viewer.geo.transforms import UP_AXES, create_axis_transform
from viewer.transport.decompression import GZIP_MAGIC
from viewer.transport.source import Source

# Longer runs would need fewer reads, but would cluster the sample in a spatially sorted file.
_SAMPLE_RUN_LENGTH = 4


@dataclass(frozen=True, eq=False)
class SplatPart:
    """Represents splats that share a transform. `read_splats` is thread-safe and takes ascending indices."""

    count: int
    read_splats: Callable[[Indices], Splats]

    def sample_indices(self, target_count: int) -> Indices:
        """Return a deterministic stratified sample of about `target_count` indices."""
        if self.count <= target_count:
            return np.arange(self.count)
        run_length = _SAMPLE_RUN_LENGTH if self.count > 2 * _SAMPLE_RUN_LENGTH * target_count else 1
        edges = np.linspace(0, self.count // run_length, -(-target_count // run_length) + 1).astype(int)
        starts = np.random.default_rng(0).integers(edges[:-1], edges[1:]) * run_length
        return concatenate_ranges(starts, np.full(len(starts), run_length))


def open_parts(path: Path, up_axis: str) -> list[SplatPart]:
    """Return the non-empty parts of the file at `path`. An empty `up_axis` selects the format's default."""
    if part := _open_random_access(path):
        parts = [_override_up_axis(part, up_axis) if up_axis else part]
    else:
        parts = [
            SplatPart(len(splats.positions), splats.__getitem__) for splats in _decode_file(path, up_axis)
        ]
    if not (parts := [part for part in parts if part.count]):
        raise DataError("it contains no splats")
    return parts


def _decode_file(path: Path, up_axis: str) -> list[Splats]:
    with closing(Source(path)) as source, np.errstate(all="ignore"):
        content = read_content(source.read(source.uri), InheritedState(up_axis=up_axis))
    if not isinstance(content, list) or not is_splat_file(path):
        raise DataError("not a splat file")
    parts = [part for part in content if isinstance(part, Splats)]
    if len(parts) < len(content):
        raise DataError("it has meshes or points in addition to splats, and converting it would lose them")
    return parts


def _override_up_axis(part: SplatPart, up_axis: str) -> SplatPart:
    transform = create_axis_transform(UP_AXES[up_axis])
    return SplatPart(part.count, lambda indices: replace(part.read_splats(indices), transform=transform))


def _open_random_access(path: Path) -> SplatPart | None:
    if not path.is_file():
        raise DataError("not a file" if path.exists() else "no such file")
    with path.open("rb") as file:
        prefix = file.read(ply.MAX_HEADER_BYTES)
    if prefix.startswith(ply.MAGICS):
        header = ply.read_ply_header(prefix)
        return None if header.is_text else _open_binary_ply(path, header)
    if path.suffix.lower() == ".splat" and not prefix.startswith(GZIP_MAGIC):
        count = count_dot_splats(path.stat().st_size)
        return SplatPart(
            count, lambda indices: decode_dot_splats(_read_records(path, 0, DOT_SPLAT_DTYPE, indices))
        )
    return None


def _open_binary_ply(path: Path, header: ply.Header) -> SplatPart:
    count, file_size = count_ply_splats(header), path.stat().st_size
    offsets, end = {}, header.size
    for element in header.elements:
        offsets[element], end = end, end + element.count * element.dtype.itemsize
    if end > file_size:
        raise DataError(f"truncated: the PLY has {file_size:,} bytes; expected at least {end:,}")
    chunks = {
        element.name: _read_records(path, offset, element.dtype, np.arange(element.count))
        for element, offset in offsets.items()
        if element.name == "chunk"
    }

    def read_splats(indices: Indices) -> Splats:
        tables = {
            element.name: _read_records(path, offset, element.dtype, indices)
            for element, offset in offsets.items()
            if element.name in PER_SPLAT_ELEMENTS
        }
        with np.errstate(all="ignore"):
            return decode_ply_splats(header, tables | chunks, indices)

    return SplatPart(count, read_splats)


def _read_records(path: Path, table_offset: int, dtype: np.dtype[np.void], indices: Indices) -> Array:
    """Return the records at `indices`, with one read per run of consecutive indices.

    A memory map is not used, because it would crash the process if the file were truncated.
    """
    data, record_size = np.empty(len(indices) * dtype.itemsize, np.uint8), dtype.itemsize
    run_starts = np.flatnonzero(np.diff(indices, prepend=-2) != 1)
    edges, view = (np.append(run_starts, len(indices)) * record_size).tolist(), data.data
    with path.open("rb", buffering=0) as file:
        for offset, begin, end in zip(
            (table_offset + indices[run_starts] * record_size).tolist(), edges, edges[1:], strict=False
        ):
            file.seek(offset)
            while begin < end:
                if not (byte_count := file.readinto(view[begin:end])):
                    raise DataError("truncated while it was being read")
                begin += byte_count
    return data.view(dtype)
