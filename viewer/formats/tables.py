"""Reads the feature table and batch table at the start of a 3D Tiles 1.0 tile."""

import itertools
import struct
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
import numpy as np

from viewer.core import diagnostics, limits
from viewer.core.arrays import Array, Bytes, Floats
from viewer.core.errors import DataError
from viewer.formats.batch_table import COMPONENT_TYPES
from viewer.formats.decoding import (
    check_tile_limit,
    convert_value,
    decode_json,
    decode_octahedral,
    replace_non_finite,
    slice_bytes,
    view_array,
)

_VECTOR_SEMANTICS = ("POSITION", "NORMAL", "NORMAL_UP", "NORMAL_RIGHT", "SCALE_NON_UNIFORM", "RTC_CENTER")
_LAYOUTS = {
    **dict.fromkeys((*_VECTOR_SEMANTICS, "QUANTIZED_VOLUME_OFFSET", "QUANTIZED_VOLUME_SCALE"), (3, "<f4")),
    **dict.fromkeys(("POINTS_LENGTH", "INSTANCES_LENGTH", "BATCH_LENGTH"), (1, "<u4")),
    **dict.fromkeys(("NORMAL_UP_OCT32P", "NORMAL_RIGHT_OCT32P"), (2, "<u2")),
    **dict.fromkeys(("RGBA", "CONSTANT_RGBA"), (4, "u1")),
    **dict.fromkeys(("RGB565", "BATCH_ID"), (1, "<u2")),
    "POSITION_QUANTIZED": (3, "<u2"),
    "RGB": (3, "u1"),
    "NORMAL_OCT16P": (2, "u1"),
    "SCALE": (1, "<f4"),
}
type _Vector = Annotated[list[float], msgspec.Meta(min_length=1, max_length=4)]


class _Reference(msgspec.Struct, rename="camel"):
    byte_offset: int = 0
    component_type: str = ""


class FeatureTable:
    """The feature table of a tile. `count` must be set before a per-feature column is read."""

    def __init__(self, text: Bytes, body: Bytes) -> None:
        self.entries = decode_table_json(text, "feature table")
        self.body, self.count = body, 0
        self.decompressed: dict[str, Array] = {}

    def read_count(self, name: str) -> int:
        count = float(self.read_global(name)[0])
        if count < 0 or count % 1:
            raise DataError(f"the feature table's {name} is {count:g}; expected a non-negative integer")
        check_tile_limit(int(count), limits.MAX_TILE_POINTS, f"as {name}")
        return int(count)

    def read_global(self, name: str) -> Floats:
        """Return the tile-wide value `name`, which is either inline in the JSON or in the binary body."""
        if name not in self.entries:
            raise DataError(f"the feature table has no {name}")
        entry = self.entries[name]
        # msgspec analyzes a union type in every call, so the usual entries bypass it.
        components = entry if isinstance(entry, list) else [entry]
        if len(components) != _LAYOUTS[name][0] or not set(map(type, components)) <= {int, float}:
            entry_type: Any = float | _Vector | _Reference
            entry = convert_value(entry, entry_type, f"the tile's {name}")
        value = self._read_binary(name, 1)[0] if isinstance(entry, _Reference) else entry
        return _validate_width(name, np.array(value, float, ndmin=1))

    def read_column(self, name: str) -> Array | None:
        """Return the semantic `name` with one row per feature, or `None` if the table lacks it."""
        if name in self.decompressed:
            return _validate_width(name, self.decompressed[name])
        return self._read_binary(name, self.count) if self.entries.get(name) is not None else None

    def read_rtc_center(self) -> Floats:
        return self.read_global("RTC_CENTER") if self.entries.get("RTC_CENTER") else np.zeros(3)

    def read_positions(self) -> tuple[Floats, Floats]:
        """Return the features' offsets, and the origin that they are relative to."""
        if (positions := self.read_column("POSITION")) is not None:
            return positions, self.read_rtc_center()
        if (quantized := self.read_column("POSITION_QUANTIZED")) is not None:
            scale = self.read_global("QUANTIZED_VOLUME_SCALE") / 65535
            return quantized * scale, self.read_rtc_center() + self.read_global("QUANTIZED_VOLUME_OFFSET")
        raise DataError("the feature table has no POSITION or POSITION_QUANTIZED")

    def read_directions(self, name: str, octahedral_suffix: str) -> Floats | None:
        if (vectors := self.read_column(name)) is not None:
            return vectors
        if (octahedral := self.read_column(name + octahedral_suffix)) is None:
            return None
        return decode_octahedral(octahedral, np.iinfo(_LAYOUTS[name + octahedral_suffix][1]).max)

    def _read_binary(self, name: str, count: int) -> Array:
        reference = convert_value(self.entries[name], _Reference, f"the tile's {name}")
        width, dtype = _LAYOUTS[name]
        if name == "BATCH_ID":
            dtype = COMPONENT_TYPES.get(reference.component_type, dtype)
        return view_array(self.body, reference.byte_offset, count, width, dtype, name)


@dataclass(frozen=True, eq=False)
class TileSections:
    feature_table: FeatureTable
    batch_json: Bytes
    batch_body: Bytes
    payload: Bytes


def read_header_fields(data: Bytes, count: int) -> tuple[int, ...]:
    """Return the `count` uint32 fields that follow a tile's magic number, version and byte length."""
    version, byte_length, *fields = struct.unpack(
        f"<{count + 2}I", slice_bytes(data, 4, 4 * count + 8, "the header")
    )
    if version != 1:
        raise DataError(f"{bytes(data[:4]).decode()} version {version} is not supported; expected 1")
    if byte_length != len(data):
        diagnostics.record_violation(
            "byte-length", f"the header's byteLength is {byte_length:,}, but the tile has {len(data):,} bytes"
        )
    return tuple(fields)


def split_tile(
    data: Bytes, header_size: int, sizes: tuple[int, ...], required_count: int = 4
) -> TileSections:
    """Split `data` into tables of the given `sizes`. Only the first `required_count` must be complete."""
    starts = list(itertools.accumulate(sizes, initial=header_size))
    slice_bytes(data, 0, starts[required_count], "the tile")
    if len(data) % 8 or any(end % 8 for end, size in zip(starts[1:], sizes, strict=True) if size):
        diagnostics.record_violation(
            "padding", "the tile's tables, or the tile itself, do not end on 8-byte boundaries"
        )
    parts = [memoryview(data)[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
    return TileSections(FeatureTable(*parts[:2]), *parts[2:])


def decode_table_json(text: Bytes, description: str) -> dict[str, Any]:
    if not (text := bytes(text).strip(b" \0")):
        return {}
    table = decode_json(replace_non_finite(text), dict, description)
    if isinstance(extensions := table.get("extensions"), dict):
        diagnostics.record_extensions(*extensions)
    return table


def _validate_width(name: str, values: Array) -> Array:
    if values.shape[-1] != _LAYOUTS[name][0]:
        raise DataError(f"{name} has {values.shape[-1]} components; expected {_LAYOUTS[name][0]}")
    return values
