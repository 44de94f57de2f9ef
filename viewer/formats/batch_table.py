"""Reads batch tables, which have one named column per property and one row per feature."""

from typing import Any

import msgspec
import numpy as np

from viewer.core.arrays import Array, Bytes
from viewer.core.errors import DataError
from viewer.formats.decoding import convert_value, view_array
from viewer.formats.failures import FailureCollector

COMPONENT_TYPES = {
    "BYTE": "i1",
    "UNSIGNED_BYTE": "u1",
    "SHORT": "<i2",
    "UNSIGNED_SHORT": "<u2",
    "INT": "<i4",
    "UNSIGNED_INT": "<u4",
    "INT64": "<i8",
    "UNSIGNED_INT64": "<u8",
    "FLOAT": "<f4",
    "DOUBLE": "<f8",
}
COMPONENT_COUNTS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}
_RESERVED_KEYS = ("extensions", "extras", "HIERARCHY")


class _BinaryColumn(msgspec.Struct, rename="camel"):
    component_type: str
    type: str = "SCALAR"
    byte_offset: int = 0


def read_batch_table(
    table: dict[str, Any],
    body: Bytes,
    row_count: int,
    decompressed: dict[str, Array],
    failures: FailureCollector,
) -> dict[str, Array]:
    """Return the readable columns. Those in `decompressed` come from a Draco stream, not from `body`."""
    columns = {}
    for name, entry in table.items():
        if name not in _RESERVED_KEYS:
            with failures.isolate(f"property {name!r}"):
                columns[name] = _read_column(name, entry, body, row_count, decompressed.get(name))
    return columns


def _read_column(name: str, entry: Any, body: Bytes, row_count: int, decompressed: Array | None) -> Array:
    if isinstance(entry, list):
        if len(entry) < row_count:
            raise DataError(f"the batch table has {len(entry):,} values of {name!r}; expected {row_count:,}")
        is_numeric = set(map(type, entry)) <= {int, float}
        return np.array(entry[:row_count]) if is_numeric else np.fromiter(entry, object, row_count)
    column = convert_value(entry, _BinaryColumn, f"the batch table's {name!r}")
    if column.component_type not in COMPONENT_TYPES or column.type not in COMPONENT_COUNTS:
        raise DataError(
            f"the batch table's {name!r} has componentType {column.component_type[:20]!r} and type "
            f"{column.type[:20]!r}; expected a numeric component type, and SCALAR, VEC2, VEC3 or VEC4"
        )
    dtype, width = COMPONENT_TYPES[column.component_type], COMPONENT_COUNTS[column.type]
    if decompressed is None:
        values = view_array(body, column.byte_offset, row_count, width, dtype, f"the batch table's {name!r}")
    else:
        values = decompressed.astype(dtype)
    return values[:, 0] if width == 1 else values
