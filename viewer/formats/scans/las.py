"""Reads LAS, LAZ and COPC files.

The header's point count is checked against the data, and its bounds are never used to filter points.
"""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import laspy
import numpy as np
from laspy.copc import load_octree_for_query

from viewer.core.arrays import Array, split_into_blocks
from viewer.core.errors import DataError
from viewer.formats.las_header import COPC, read_las_header
from viewer.formats.laz import Chunk, LazDecoder
from viewer.formats.scans.las_reference import read_reference
from viewer.formats.scans.scan import ATTRIBUTES, RECORD_DTYPE, SAMPLE_POINTS, select_evenly

_BATCH_POINTS = 1_000_000
_BATCH_BYTES = 1 << 27
_MAX_UNSAMPLED_POINTS = 500_000
_SAMPLE_POINTS = SAMPLE_POINTS
# Each run of a sample costs one seek.
_SAMPLE_RUNS_LAS, _SAMPLE_RUNS_LAZ = 2000, 250


class LasScan:
    def __init__(self, path: Path) -> None:
        self.path, self.attributes = path, tuple(ATTRIBUTES)
        self.warnings: list[str] = []
        self.withheld_count = 0
        with path.open("rb") as file:
            self._header = header = read_las_header(file, self.warnings)
        self._decoder = LazDecoder(header) if header.is_compressed else None
        self._format = laspy.PointFormat(header.point_format)
        self._batch_points = min(_BATCH_POINTS, _BATCH_BYTES // header.point_size)
        self._corrupt_chunks: list[Chunk] = []
        self.reference = read_reference(header, self.warnings)

    def read_batches(self) -> Iterator[tuple[Array, float]]:
        read_count = 0
        with self.path.open("rb") as file:
            for rows in self._read_rows(file):
                records, read_count = self._create_records(rows), read_count + len(rows)
                self.withheld_count += len(rows) - len(records)
                yield records, read_count / max(self._point_count, read_count, 1)
        skipped_count = sum(chunk.point_count for chunk in self._corrupt_chunks)
        if skipped_count:
            self.warnings.append(
                f"{skipped_count:,} points are skipped, because {len(self._corrupt_chunks):,} of its chunks "
                f"cannot be decoded, the first at byte {self._corrupt_chunks[0].offset:,}"
            )
        if (stored_count := read_count + skipped_count) != (declared_count := self._header.point_count):
            cause = "; it may be truncated or corrupt" if stored_count < declared_count else ""
            self.warnings.append(
                f"its header declares {declared_count:,} points, but it has {stored_count:,}{cause}"
            )

    def read_sample(self, fraction: float) -> Array | None:
        max_count, sample_count = int(_MAX_UNSAMPLED_POINTS * fraction), int(_SAMPLE_POINTS * fraction)
        is_count_known = self._point_count or self._header.data_end <= max_count
        if is_count_known and self._point_count <= max_count:
            return None
        if self._header.records[COPC] and (records := self._read_top_levels(max_count)) is not None:
            return records
        with self.path.open("rb") as file:
            runs = [self._create_records(rows) for rows in self._read_runs(file, sample_count, fraction)]
        return np.concatenate(runs) if runs else None

    @cached_property
    def _chunks(self) -> list[Chunk] | None:
        with self.path.open("rb") as file:
            return self._decoder.find_chunks(file, self.warnings) if self._decoder else None

    @cached_property
    def _point_count(self) -> int:
        header = self._header
        if self._decoder:
            chunks = self._chunks
            return header.point_count if chunks is None else sum(chunk.point_count for chunk in chunks)
        # Writers that crash or cannot seek leave an incorrect count. The data size overrides that count
        # if it is a multiple of the point size.
        count, trailing_bytes = divmod(header.data_end - header.data_start, header.point_size)
        if trailing_bytes and not 0 < header.point_count <= count:
            self.warnings.append(
                f"is truncated: its last point has only {trailing_bytes} bytes, and is skipped"
            )
        elif trailing_bytes and count > header.point_count:
            ignored_bytes = trailing_bytes + (count - header.point_count) * header.point_size
            self.warnings.append(
                f"{ignored_bytes:,} bytes after the points that its header declares are ignored"
            )
        return min(count, header.point_count) if trailing_bytes and header.point_count else count

    def _read_rows(self, file: BinaryIO) -> Iterator[Array]:
        """Yield every stored point as a row of bytes."""
        if not self._decoder:
            for start in range(0, self._point_count, self._batch_points):
                yield self._read_uncompressed(file, start, min(self._batch_points, self._point_count - start))
        elif self._chunks is None:
            yield from self._decoder.decode_sequentially(file, self._batch_points)
        else:
            group: list[Chunk] = []
            group_point_count = 0
            for chunk in self._chunks:
                if group_point_count + chunk.point_count > self._batch_points:
                    yield from self._decode_valid_chunks(file, group)
                    group, group_point_count = [], 0
                group.append(chunk)
                group_point_count += chunk.point_count
            yield from self._decode_valid_chunks(file, group)

    def _read_uncompressed(self, file: BinaryIO, start: int, count: int) -> Array:
        size = self._header.point_size
        file.seek(self._header.data_start + start * size)
        data = file.read(count * size)
        return np.frombuffer(data, np.uint8, len(data) // size * size).reshape(-1, size)

    def _decode_valid_chunks(self, file: BinaryIO, chunks: Sequence[Chunk]) -> Iterator[Array]:
        """Yield the rows of the valid `chunks`, and add the others to `_corrupt_chunks`."""
        assert self._decoder
        if not chunks:
            return
        try:
            rows = self._decoder.decode_chunks(file, chunks)
        except DataError:
            if len(chunks) == 1:
                self._corrupt_chunks += chunks
                return
            for chunk in chunks:
                yield from self._decode_valid_chunks(file, [chunk])
            return
        # LAZ has no checksum. A chunk is decoded again only if its last point is outside the header's bounds.
        counts = [chunk.point_count for chunk in chunks]
        last_points = self._view_points(rows[np.cumsum(counts) - 1])
        last_positions = np.array([last_points[name] for name in "xyz"]).T
        min_corner, max_corner = np.array(self._header.bounds)
        is_outside = ((last_positions < min_corner - 1) | (last_positions > max_corner + 1)).any(axis=1)
        is_suspect = is_outside & (min_corner < max_corner).any()
        is_corrupt = [
            bool(suspect) and self._decoder.has_unread_bytes(file, chunk)
            for chunk, suspect in zip(chunks, is_suspect, strict=True)
        ]
        self._corrupt_chunks += [chunk for chunk, corrupt in zip(chunks, is_corrupt, strict=True) if corrupt]
        yield rows[~np.repeat(is_corrupt, counts)] if any(is_corrupt) else rows

    def _read_runs(self, file: BinaryIO, sample_count: int, fraction: float) -> Iterator[Array]:
        """Yield evenly spaced runs of points. Compressed data can be read only from a chunk's start."""
        if not self._decoder:
            run_count = int(_SAMPLE_RUNS_LAS * fraction)
            starts = np.linspace(0, self._point_count, run_count, endpoint=False, dtype=int).tolist()
            run_points = min(sample_count, self._point_count, self._batch_points) // run_count
            yield np.vstack([self._read_uncompressed(file, start, run_points) for start in starts])
        elif self._chunks is None:
            yield from itertools.islice(self._decoder.decode_sequentially(file, sample_count), 1)
        elif chunks := select_evenly(self._chunks, int(_SAMPLE_RUNS_LAZ * fraction)):
            for chunk in chunks:
                run = chunk._replace(point_count=min(chunk.point_count, sample_count // len(chunks)))
                with suppress(DataError):  # The conversion reports corrupt chunks.
                    yield self._decoder.decode_chunks(file, [run])

    def _read_top_levels(self, max_count: int) -> Array | None:
        """Return the top levels of a COPC octree, or None if laspy fails on it in any way."""
        with suppress(Exception), self.path.open("rb") as file, laspy.CopcReader(file) as reader:
            level_count = accepted_count = 0
            while True:
                nodes = load_octree_for_query(
                    file, reader.copc_info, reader.root_page, None, range(level_count + 1)
                )
                count = sum(node.point_count for node in nodes)
                if count > max_count or count == accepted_count:
                    return _convert_points(reader.query(level=range(level_count))) if accepted_count else None
                level_count, accepted_count = level_count + 1, count
        return None

    def _view_points(self, rows: Array) -> Any:
        """Return a laspy view of `rows` without their extra bytes, whose descriptors may be invalid."""
        points = rows[:, : self._format.size].view(self._format.dtype())[:, 0]
        scales, offsets = np.array(self._header.scales), np.array(self._header.offsets)
        return laspy.ScaleAwarePointRecord(points, self._format, scales, offsets)

    def _create_records(self, rows: Array) -> Array:
        records, count = np.empty(len(rows), RECORD_DTYPE), 0
        # Each field is a pass over the records, so a block of them stays in the CPU cache.
        for block in split_into_blocks(len(rows)):
            block_records = _convert_points(self._view_points(rows[block]))
            records[count:][: len(block_records)].view(np.uint8)[:] = block_records.view(np.uint8)
            count += len(block_records)
        return records[:count]


def _convert_points(points: Any) -> Array:
    """Return records of the `points` that are not withheld, in legacy and extended point formats alike."""
    records = np.zeros(len(points), RECORD_DTYPE)
    for axis, name in enumerate("xyz"):
        records["position"][:, axis] = getattr(points, name)
    if "red" in points.point_format.dimension_names:
        for channel, name in enumerate(("red", "green", "blue")):
            records["color"][:, channel] = points[name]
    for name in ATTRIBUTES:
        records[name] = points[name]
    is_withheld = np.asarray(points["withheld"], bool)
    return records[~is_withheld] if is_withheld.any() else records
