"""Reads Leica PTX files, which contain any number of gridded scans, each after a header with its pose."""

import itertools
import statistics
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from viewer.core.arrays import Array, Floats
from viewer.core.errors import DataError, prefix_errors
from viewer.formats.scans.scan import SAMPLE_POINTS, create_records
from viewer.formats.scans.spatial_reference import SpatialReference
from viewer.formats.text_lines import parse_number_lines, read_byte_lines

_HEADER_LINES, _MAX_COLUMN_COUNT = 10, 16
_TYPICAL_LINE_BYTES = 40
# A pose applies to all lines up to the next header, so a sample cannot seek.
_SAMPLE_STRIDE = 8
_FIELDS = {"position": [0, 1, 2], "intensity": [3], "color": [4, 5, 6]}


class PtxScan:
    def __init__(self, path: Path) -> None:
        self.path, self.reference, self.withheld_count = path, SpatialReference(), 0
        self.attributes: tuple[str, ...] = ("intensity",)
        self.warnings: list[str] = []

    def read_batches(self) -> Iterator[tuple[Array, float]]:
        return self._read_scans(1)

    def read_sample(self, fraction: float) -> Array | None:
        sample_count = int(SAMPLE_POINTS * fraction)
        if self.path.stat().st_size <= 2 * sample_count * _TYPICAL_LINE_BYTES:
            return None
        samples = []
        for records, _ in self._read_scans(_SAMPLE_STRIDE):
            samples.append(records)
            if sum(map(len, samples)) >= sample_count:
                break
        return np.concatenate(samples) if samples else None

    def _read_scans(self, stride: int) -> Iterator[tuple[Array, float]]:
        file_size = self.path.stat().st_size
        with self.path.open("rb") as file:
            lines = filter(bytes.strip, read_byte_lines(file))
            for scan_number in itertools.count(1):
                if not (header := list(itertools.islice(lines, _HEADER_LINES))):
                    return
                try:
                    with prefix_errors(f"scan {scan_number}"):
                        for records in _read_scan(header, lines, stride, file_size):
                            yield records, file.tell() / file_size
                except DataError as error:
                    self.warnings.append(f"{error}; the rest of the file is skipped")
                    return


def _read_scan(header: list[bytes], lines: Iterator[bytes], stride: int, file_size: int) -> Iterator[Array]:
    pose = parse_number_lines(header[6:], 4)
    has_counts = all(line.strip().isdigit() for line in header[:2])
    if len(header) < _HEADER_LINES or not has_counts or not np.isfinite(pose).all():
        raise DataError("its header does not have a column count, a row count and a pose")
    point_count, read_count = int(header[0].strip()[:20]) * int(header[1].strip()[:20]), 0
    point_lines = itertools.islice(lines, min(point_count, file_size))
    for batch in itertools.batched(point_lines, SAMPLE_POINTS, strict=False):
        read_count += len(batch)
        yield _parse_points(batch[::stride], pose)
    if read_count < point_count:
        raise DataError(f"is truncated: it has {read_count:,} of its {point_count:,} points")


def _parse_points(lines: tuple[bytes, ...], pose: Floats) -> Array:
    # A direction with no return is written as 0 0 0, with or without a color.
    return_lines = [line for line in lines if not line.startswith(b"0 0 0 ")]
    column_count = max(statistics.mode([len(line.split()) for line in return_lines[:9]] or [0]), 4)
    numbers = parse_number_lines(return_lines, min(column_count, _MAX_COLUMN_COUNT))
    numbers = numbers[numbers[:, :3].any(axis=1)]
    with np.errstate(all="ignore"):
        numbers[:, :3] = numbers[:, :3] @ pose[:3, :3] + pose[3, :3]
    fields = {name: indices for name, indices in _FIELDS.items() if indices[-1] < numbers.shape[1]}
    return create_records(numbers.T, fields)
