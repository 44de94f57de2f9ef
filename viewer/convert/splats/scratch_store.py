"""Stores splats in a temporary file, so that they are written in input order and read back by tile."""

import tempfile
import threading
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from viewer.core.arrays import Array
from viewer.core.errors import prefix_errors
from viewer.formats.splats import Harmonics, Splats

_COLUMNS = [
    ("positions", "f8", 3),
    ("rotations", "f4", 4),
    ("scales", "f4", 3),
    ("opacities", "f4", ()),
    ("colors", "f4", 3),
]


class ScratchStore:
    """Groups splats by key, and is thread-safe. Splats with one key must share their transform and flags."""

    def __init__(self, directory: Path) -> None:
        self._directory, self._lock = directory, threading.Lock()
        # The system's temporary directory is not used, because it is often in memory.
        with prefix_errors(directory):
            self._file = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115 (closed by close)
        self._runs = defaultdict[Hashable, list[tuple[int, int, int, int]]](list)
        self._templates: dict[Hashable, Splats] = {}
        self._file_size = self._max_coefficient_count = 0

    def __contains__(self, key: Hashable) -> bool:
        return key in self._runs

    def close(self) -> None:
        with prefix_errors(self._directory):
            self._file.close()

    def add_splats(self, key: Hashable, splats: Splats, sequence_number: int) -> None:
        """Append `splats`. Reads are ordered by `sequence_number`, so thread timing has no effect."""
        coefficient_count = splats.harmonics.quantized.shape[1]
        records = np.empty(len(splats.positions), _create_record_dtype(coefficient_count))
        for name, _, _ in _COLUMNS:
            records[name] = getattr(splats, name)
        records["step_sizes"], records["quantized"] = splats.harmonics.step_sizes, splats.harmonics.quantized
        with self._lock, prefix_errors(self._directory):
            if key not in self._templates:
                self._templates[key] = splats[np.arange(0)]
            self._runs[key].append((sequence_number, self._file_size, len(records), coefficient_count))
            self._max_coefficient_count = max(self._max_coefficient_count, coefficient_count)
            self._file.seek(self._file_size)
            self._file_size += self._file.write(records.view(np.uint8).data)

    def read_splats(self, key: Hashable) -> Splats:
        """Return the splats under `key`, padded to the highest harmonics degree under any key.

        CesiumJS requires all tiles to have the same degree.
        """
        records = np.concatenate([self._read_run(*run) for _, *run in sorted(self._runs[key])])
        harmonics = Harmonics(records["quantized"], records["step_sizes"])
        columns: dict[str, Any] = {name: np.ascontiguousarray(records[name]) for name, _, _ in _COLUMNS}
        return replace(self._templates[key], harmonics=harmonics, **columns)

    def _read_run(self, offset: int, count: int, coefficient_count: int) -> Array:
        dtype = _create_record_dtype(coefficient_count)
        with self._lock, prefix_errors(self._directory):
            self._file.seek(offset)
            records = np.frombuffer(self._file.read(count * dtype.itemsize), dtype)
        if coefficient_count == self._max_coefficient_count:
            return records
        # Harmonics are the last field, so trailing zeros supply the missing degrees.
        padded_dtype = _create_record_dtype(self._max_coefficient_count)
        rows = records.view(np.uint8).reshape(count, -1)
        return np.pad(rows, ((0, 0), (0, padded_dtype.itemsize - dtype.itemsize))).view(padded_dtype)[:, 0]


def _create_record_dtype(coefficient_count: int) -> np.dtype[np.void]:
    return np.dtype([*_COLUMNS, ("step_sizes", "f4"), ("quantized", "i1", (coefficient_count, 3))])
