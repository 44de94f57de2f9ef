"""Reads ASCII and binary PLY point clouds."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from viewer.core.arrays import Array
from viewer.formats.scans.detection import read_point_ply_header
from viewer.formats.scans.scan import ATTRIBUTES, SAMPLE_POINTS, create_records
from viewer.formats.scans.spatial_reference import SpatialReference
from viewer.formats.text_lines import parse_number_lines, read_byte_lines
from viewer.formats.text_tables import find_attribute_columns

_BATCH_BYTES = 1 << 24
_BATCH_LINES = 100_000
_SAMPLE_RUNS = 500
_SAMPLE_STRIDE = 8


class PlyScan:
    def __init__(self, path: Path) -> None:
        header = read_point_ply_header(path)
        assert header
        self.path, self.reference, self.withheld_count = path, SpatialReference(), 0
        self._header = header
        self._preceding_elements = list(
            itertools.takewhile(lambda element: element.name != "vertex", header.elements)
        )
        self._vertices = header.elements[len(self._preceding_elements)]
        self._properties = names = self._vertices.dtype.names or ()
        self._fields = {"position": [names.index(axis) for axis in "xyz"]} | find_attribute_columns(names)
        self.attributes = tuple(name for name in ATTRIBUTES if name in self._fields)
        self.warnings = [f"its {header.face_count:,} faces are skipped"] if header.face_count else []
        self._data_offset = header.size + sum(
            element.count * element.dtype.itemsize for element in self._preceding_elements
        )

    def read_batches(self) -> Iterator[tuple[Array, float]]:
        read_count, declared_count = 0, self._vertices.count
        with self.path.open("rb") as file:
            for records in self._read_text(file) if self._header.is_text else self._read_binary(file):
                read_count += len(records)
                yield records, read_count / declared_count
        if read_count < declared_count:
            self.warnings.append(f"is truncated: it has {read_count:,} of its {declared_count:,} points")

    def read_sample(self, fraction: float) -> Array | None:
        sample_count, run_count = int(SAMPLE_POINTS * fraction), int(_SAMPLE_RUNS * fraction)
        if self._vertices.count <= 2 * sample_count:
            return None
        with self.path.open("rb") as file:
            if self._header.is_text:  # The end of the vertices can be found only by counting lines.
                lines = itertools.islice(
                    self._read_vertex_lines(file), 0, _SAMPLE_STRIDE * sample_count, _SAMPLE_STRIDE
                )
                return self._parse_lines(list(lines))
            starts = np.linspace(
                0, self._count_stored_vertices(), run_count, endpoint=False, dtype=int
            ).tolist()
            return np.concatenate(
                [self._read_run(file, start, sample_count // run_count) for start in starts]
            )

    def _count_stored_vertices(self) -> int:
        byte_count = max(self.path.stat().st_size - self._data_offset, 0)
        return min(self._vertices.count, byte_count // self._vertices.dtype.itemsize)

    def _read_binary(self, file: BinaryIO) -> Iterator[Array]:
        count, batch_points = self._count_stored_vertices(), _BATCH_BYTES // self._vertices.dtype.itemsize
        for start in range(0, count, batch_points):
            yield self._read_run(file, start, min(batch_points, count - start))

    def _read_run(self, file: BinaryIO, start: int, count: int) -> Array:
        dtype = self._vertices.dtype
        file.seek(min(self._data_offset + start * dtype.itemsize, self.path.stat().st_size))
        table = np.fromfile(file, dtype, count)
        return create_records([table[name] for name in self._properties], self._fields)

    def _read_vertex_lines(self, file: BinaryIO) -> Iterator[bytes]:
        file.seek(self._header.size)
        file_size = self.path.stat().st_size
        start = min(sum(element.count for element in self._preceding_elements), file_size)
        lines = filter(bytes.strip, read_byte_lines(file))
        return itertools.islice(lines, start, start + min(self._vertices.count, file_size))

    def _read_text(self, file: BinaryIO) -> Iterator[Array]:
        for batch in itertools.batched(self._read_vertex_lines(file), _BATCH_LINES, strict=False):
            last_line = batch[-1]
            is_truncated = not last_line.endswith(b"\n") and len(last_line.split()) < len(self._properties)
            yield self._parse_lines(batch[:-1] if is_truncated else batch)

    def _parse_lines(self, lines: Sequence[bytes]) -> Array:
        return create_records(parse_number_lines(lines, len(self._properties)).T, self._fields)
