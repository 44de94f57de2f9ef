"""Parses the header and variable-length records of a LAS or LAZ file.

laspy is not used, because it rejects a whole file for one undecodable record and allocates any length that a
record declares.
"""

import os
import struct
from dataclasses import dataclass, field
from typing import BinaryIO

from viewer.core import limits
from viewer.core.errors import DataError

MAGIC = b"LASF"
PROJECTION, LASZIP, COPC, _SPEC_USER_ID = b"LASF_Projection", b"laszip encoded", b"copc", b"LASF_Spec"

_COMMON_HEADER = struct.Struct("<6xH17xB68xHIIBHI5I3d3d6d")
_EXTENDED_HEADER = struct.Struct("<QQIQ15Q")
_VLR_HEADER, _EVLR_HEADER = struct.Struct("<2x16sHH32x"), struct.Struct("<2x16sHQ32x")
_POINT_SIZES = (20, 28, 26, 34, 57, 63, 30, 36, 38, 59, 67)
_EXTRA_BYTES_ID, _DESCRIPTOR_BYTES = 4, 192
_EXTRA_TYPE_SIZES = (1, 1, 2, 2, 4, 4, 8, 8, 4, 8)
_WKT_BIT, _FORMAT_MASK = 0x10, 0x3F
_MAX_RECORD_BYTES, _MAX_RECORD_COUNT = 1 << 20, 1 << 16


@dataclass
class LasHeader:
    point_format: int
    point_size: int
    is_compressed: bool
    uses_wkt: bool
    """The global encoding's bit that selects WKT over GeoTIFF keys."""
    point_count: int
    return_count: int
    """The sum of the point counts by return."""
    scales: tuple[float, ...]
    offsets: tuple[float, ...]
    bounds: tuple[tuple[float, ...], tuple[float, ...]]
    """The declared minimum and maximum, which are often incorrect."""
    data_start: int
    data_end: int
    records: dict[bytes, dict[int, bytes]] = field(
        default_factory=lambda: {PROJECTION: {}, LASZIP: {}, COPC: {}, _SPEC_USER_ID: {}}
    )
    """The data of the records that tileview uses, by user ID and record ID."""


def read_las_header(file: BinaryIO, warnings: list[str]) -> LasHeader:
    """Return the header of `file`. Records that cannot be read are named in `warnings`."""
    file_size = file.seek(0, os.SEEK_END)
    file.seek(0)
    data = file.read(_COMMON_HEADER.size + _EXTENDED_HEADER.size).ljust(
        _COMMON_HEADER.size + _EXTENDED_HEADER.size, b"\0"
    )
    values = _COMMON_HEADER.unpack_from(data)
    encoding, minor_version, header_size, data_start, vlr_count, format_id, point_size = values[:7]
    if file_size < max(_COMMON_HEADER.size, data_start):
        raise DataError(f"is cut short: its {file_size:,} bytes end before the first point")
    if not _COMMON_HEADER.size <= header_size <= data_start:
        raise DataError(f"is not valid LAS: its header size is {header_size}, with points at {data_start}")
    point_count, return_count = values[7], sum(values[8:13])
    waveform_start, evlr_start, evlr_count, extended_count, *counts_by_return = _EXTENDED_HEADER.unpack_from(
        data, _COMMON_HEADER.size
    )
    if minor_version >= 4 and header_size >= len(data):
        point_count, return_count = extended_count or point_count, sum(counts_by_return) or return_count
    else:
        evlr_count = 0
    if minor_version < 3 or header_size < _COMMON_HEADER.size + 8:
        waveform_start = 0
    section_starts = (evlr_start if evlr_count else 0, waveform_start)
    header = LasHeader(
        point_format=format_id & _FORMAT_MASK,
        point_size=point_size,
        is_compressed=format_id > _FORMAT_MASK,
        uses_wkt=bool(encoding & _WKT_BIT),
        point_count=point_count,
        return_count=return_count,
        scales=values[13:16],
        offsets=values[16:19],
        bounds=(values[20::2], values[19::2]),
        data_start=data_start,
        data_end=min([file_size, *(start for start in section_starts if start >= data_start)]),
    )
    _validate_header(header)
    for name, layout, count, byte_range in (
        ("variable-length", _VLR_HEADER, vlr_count, range(header_size, data_start)),
        ("extended", _EVLR_HEADER, evlr_count, range(max(evlr_start, data_start), file_size)),
    ):
        if unread_count := count - _read_records(file, layout, count, byte_range, header):
            warnings.append(f"{unread_count:,} of its {count:,} {name} records cannot be read")
    stored_size = point_size - _POINT_SIZES[header.point_format]
    if (
        declared_size := _sum_extra_bytes(header.records[_SPEC_USER_ID].get(_EXTRA_BYTES_ID, b""))
    ) > stored_size:
        warnings.append(
            f"its extra bytes are left out: their record declares {declared_size} a point, "
            f"but each point has {stored_size}"
        )
    return header


def _sum_extra_bytes(descriptors: bytes) -> int:
    """Return the number of extra bytes per point that `descriptors` declare.

    Type 0 has its size in the next byte. Types above 10 are arrays of two or three values of types 1 to 10.
    """
    return sum(
        _EXTRA_TYPE_SIZES[(data_type - 1) % 10] * ((data_type + 9) // 10) if data_type else size
        for data_type, size in zip(
            descriptors[2::_DESCRIPTOR_BYTES], descriptors[3::_DESCRIPTOR_BYTES], strict=False
        )
    )


def _validate_header(header: LasHeader) -> None:
    if header.point_format >= len(_POINT_SIZES):
        raise DataError(f"is not valid LAS: its point format is {header.point_format}; expected 0 to 10")
    if header.point_size < (min_size := _POINT_SIZES[header.point_format]):
        raise DataError(
            f"is not valid LAS: its point size is {header.point_size}; expected {min_size} or more"
        )
    if not all(abs(value) <= limits.MAX_COORDINATE for value in (*header.scales, *header.offsets)):
        raise DataError(f"its header's scales or offsets are not valid: {header.scales}, {header.offsets}")


def _read_records(
    file: BinaryIO, layout: struct.Struct, count: int, byte_range: range, header: LasHeader
) -> int:
    """Store records from `byte_range` in `header`, and return how many of `count` fit in it."""
    offset = byte_range.start
    for index in range(min(count, _MAX_RECORD_COUNT)):
        if offset + layout.size > byte_range.stop:
            return index
        file.seek(offset)
        user_id, record_id, length = layout.unpack(file.read(layout.size))
        offset += layout.size + length
        if offset > byte_range.stop:
            return index
        records = header.records.get(user_id.partition(b"\0")[0])
        if records is not None and length <= _MAX_RECORD_BYTES:
            records[record_id] = file.read(length)
    return min(count, _MAX_RECORD_COUNT)
