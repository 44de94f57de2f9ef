"""Decodes Draco streams with DracoPy.

Draco allocates whatever a stream declares, so the declared counts are validated first.
"""

import DracoPy

from viewer.core import limits
from viewer.core.arrays import Array, Bytes
from viewer.core.errors import DataError
from viewer.formats.decoding import check_tile_limit, slice_bytes
from viewer.formats.points import check_point_count

_POINT_CLOUD, _SEQUENTIAL, _METADATA_FLAG = 0, 0, 0x8000
_MAX_METADATA_ENTRIES = 1 << 16
_MAX_ATTRIBUTES = 256


def decode_draco(
    data: Bytes, ids: dict[str, int], expected_point_count: int | None = None
) -> tuple[dict[str, Array], Array | None]:
    """Return the attributes with the unique `ids`, by name, and the triangles if `data` is a mesh."""
    try:
        _validate_header(_Cursor(data), expected_point_count)
    except EOFError as error:
        raise DataError(f"corrupt Draco data ({error})") from error
    try:
        decoded = DracoPy.decode(bytes(data))
    except Exception as error:  # Its exceptions share no narrower base.
        raise DataError(f"corrupt Draco data ({error})") from error
    columns_by_id = {attribute["unique_id"]: attribute["data"] for attribute in decoded.attributes}
    for name, unique_id in ids.items():
        if columns_by_id.get(unique_id) is None:
            raise DataError(f"the Draco data has no attribute {name} with the unique ID {unique_id}")
    return {name: columns_by_id[unique_id] for name, unique_id in ids.items()}, getattr(
        decoded, "faces", None
    )


class _Cursor:
    def __init__(self, data: Bytes) -> None:
        self._data, self._offset = data, 0

    def read_bytes(self, size: int) -> Bytes:
        if self._offset + size > len(self._data):
            raise EOFError(f"the header needs {self._offset + size:,} bytes of {len(self._data):,}")
        self._offset += size
        return slice_bytes(self._data, self._offset - size, size, "the Draco header")

    def read_uint(self, size: int) -> int:
        return int.from_bytes(self.read_bytes(size), "little")

    def read_varint(self) -> int:
        value = 0
        for shift in range(0, 35, 7):
            byte = self.read_uint(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                break
        return value


def _validate_header(cursor: _Cursor, expected_point_count: int | None) -> None:
    if (magic := bytes(cursor.read_bytes(5))) != b"DRACO":
        raise DataError(f"corrupt Draco data (the magic number is {magic!r}; expected b'DRACO')")
    major, minor, geometry_type, method = cursor.read_bytes(4)
    if cursor.read_uint(2) & _METADATA_FLAG:
        _skip_metadata(cursor)
    if geometry_type != _POINT_CLOUD:
        element_count = _read_mesh_element_count(cursor, (major, minor), method)
        check_tile_limit(element_count, limits.MAX_TILE_MESH_ELEMENTS, "Draco vertices and triangles")
        return
    check_point_count(point_count := cursor.read_uint(4))
    if expected_point_count not in (None, point_count):
        raise DataError(f"the Draco data has {point_count:,} points; expected {expected_point_count:,}")
    if major >= 2 and cursor.read_uint(1):
        # A component is decoded to at least 4 bytes, whatever its declared type.
        decoded_bytes = 4 * point_count * _read_component_count(cursor)
        check_tile_limit(decoded_bytes, limits.MAX_TILE_DRACO_BYTES, "bytes of Draco attributes")


def _read_mesh_element_count(cursor: _Cursor, version: tuple[int, int], method: int) -> int:
    """Return the sum of the declared vertex and triangle counts."""
    has_varints = version >= ((2, 2) if method == _SEQUENTIAL else (2, 0))
    field_count = 2
    if method != _SEQUENTIAL:
        cursor.read_bytes(1)  # The Edgebreaker traversal type.
        field_count += version < (2, 2)
    return sum(cursor.read_varint() if has_varints else cursor.read_uint(4) for _ in range(field_count))


def _read_component_count(cursor: _Cursor) -> int:
    """Return the number of components in all attributes of one attribute decoder."""
    attribute_count, component_count = cursor.read_varint(), 0
    check_tile_limit(attribute_count, _MAX_ATTRIBUTES, "Draco attributes")
    for _ in range(attribute_count):
        component_count += cursor.read_bytes(4)[2]
        cursor.read_varint()
    return component_count


def _skip_metadata(cursor: _Cursor) -> None:
    """Advance past the metadata tree of each attribute, then past that of the geometry."""
    attribute_count, total_entry_count = cursor.read_varint(), 0
    for tree_index in range(attribute_count + 1):
        if tree_index < attribute_count:
            cursor.read_varint()
        pending_node_count = 1
        while pending_node_count:
            entry_count = cursor.read_varint()
            total_entry_count += entry_count + 1
            check_tile_limit(total_entry_count, _MAX_METADATA_ENTRIES, "Draco metadata entries")
            for _ in range(entry_count):
                cursor.read_bytes(cursor.read_uint(1))
                cursor.read_bytes(cursor.read_varint())
            pending_node_count += cursor.read_varint() - 1
            if pending_node_count:
                cursor.read_bytes(cursor.read_uint(1))  # The next node's name.
