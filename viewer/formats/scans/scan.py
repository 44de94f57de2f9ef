"""Defines the interface of the scan readers, and the point record that they produce."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from viewer.core.arrays import Array
from viewer.formats.scans.spatial_reference import SpatialReference

# Colors keep the file's values, because their range is known only after every point has been read.
RECORD_DTYPE = np.dtype(
    [("position", "f8", 3), ("color", "f4", 3), ("intensity", "f4"), ("classification", "u1")]
)
ATTRIBUTES = ("intensity", "classification")
DEFAULT_GRAY = 170
SAMPLE_POINTS = 250_000
_VALUE_RANGES = {"color": (0, 65535), "intensity": (-1e30, 1e30), "classification": (0, 255)}


class Scan(Protocol):
    path: Path
    reference: SpatialReference
    attributes: tuple[str, ...]
    """The subset of `ATTRIBUTES` that the file has."""
    warnings: list[str]
    """What was skipped or assumed. The list is complete once `read_batches` is exhausted."""
    withheld_count: int
    """The number of points that `read_batches` has skipped because the file flags them as withheld."""

    def read_batches(self) -> Iterator[tuple[Array, float]]:
        """Yield the points that are not withheld as `RECORD_DTYPE` batches, each with the fraction read."""

    def read_sample(self, fraction: float) -> Array | None:
        """Return a sample of the file for `fraction` of a preview, or None if it should be read in full."""


def create_records(columns: Sequence[Array] | Array, fields: Mapping[str, list[int]]) -> Array:
    """Return records of clamped values. `fields` maps each record field to its indices in `columns`."""
    records = np.zeros(len(columns[0]), RECORD_DTYPE)
    with np.errstate(all="ignore"):
        for field, indices in fields.items():
            values = np.stack([columns[index] for index in indices], axis=1)
            if field in _VALUE_RANGES:
                values = np.nan_to_num(values.astype(np.float32)).clip(*_VALUE_RANGES[field])
            records[field] = values.reshape(records[field].shape)
    return records


def select_evenly[T](items: Sequence[T], max_count: int) -> list[T]:
    """Return up to `max_count` of `items`, evenly spaced from the first to the last."""
    indices = np.linspace(0, len(items) - 1, min(max_count, len(items))).round().astype(int)
    return [items[index] for index in indices]
