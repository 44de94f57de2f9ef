"""Reads and writes the point cloud (pnts) tile format of 3D Tiles 1.0."""

import struct
from typing import Any

import msgspec
import numpy as np

from viewer.core.arrays import Array, Bytes
from viewer.core.errors import DataError
from viewer.formats.batch_table import COMPONENT_TYPES, read_batch_table
from viewer.formats.decoding import convert_value, slice_bytes
from viewer.formats.draco import decode_draco
from viewer.formats.failures import FailureCollector
from viewer.formats.points import Points
from viewer.formats.tables import FeatureTable, decode_table_json, read_header_fields, split_tile

_HEADER_BYTES = 28


class _Draco(msgspec.Struct, rename="camel"):
    properties: dict[str, int] = {}
    byte_offset: int = 0
    byte_length: int = 0


class _Extensions(msgspec.Struct):
    draco: _Draco = msgspec.field(name="3DTILES_draco_point_compression", default_factory=_Draco)


def read_pnts(data: Bytes, file_name: str = "") -> Points:
    """Decode the tile in `data`. Unreadable attributes are skipped, and reported under `file_name`."""
    sections = split_tile(data, _HEADER_BYTES, read_header_fields(data, 4), required_count=2)
    feature_table = sections.feature_table
    feature_table.count = feature_table.read_count("POINTS_LENGTH")
    if feature_table.count == 0:
        return Points(np.empty((0, 3)))
    failures, batch_table, attributes = FailureCollector(), dict[str, Any](), dict[str, Array]()
    colors = normals = None
    with failures.isolate("the batch table"):
        batch_table = decode_table_json(sections.batch_json, "batch table")
    batch_columns = _decompress_tables(feature_table, batch_table)
    positions, origin = feature_table.read_positions()
    with failures.isolate("the color"):
        colors = _read_colors(feature_table)
    with failures.isolate("the normal"):
        normals = feature_table.read_directions("NORMAL", "_OCT16P")
    with failures.isolate("BATCH_ID"):
        attributes = _read_attributes(
            feature_table, batch_table, sections.batch_body, batch_columns, failures
        )
    failures.report(file_name)
    return Points(positions, origin, colors, normals, attributes)


def write_pnts(points: Points) -> bytes:
    """Encode the positions, RGB colors and scalar attributes of `points` as a tile."""
    columns: dict[str, Array] = {"POSITION": points.positions.astype("<f4")}
    if points.colors is not None:
        columns["RGB"] = points.colors
    feature_json, feature_body = _pack_columns(columns)
    feature_json |= {"POINTS_LENGTH": len(points.positions), "RTC_CENTER": points.origin.tolist()}
    batch_json, batch_body = _pack_columns(points.attributes)
    type_names = {np.dtype(dtype): name for name, dtype in COMPONENT_TYPES.items()}
    for name, column in points.attributes.items():
        batch_json[name] |= {"componentType": type_names[column.dtype], "type": "SCALAR"}
    sections = [
        _pad_bytes(msgspec.json.encode(feature_json), b" ", start=_HEADER_BYTES),
        feature_body,
        _pad_bytes(msgspec.json.encode(batch_json), b" ") if batch_json else b"",
        batch_body,
    ]
    sizes = [len(section) for section in sections]
    return b"".join([struct.pack("<4s6I", b"pnts", 1, _HEADER_BYTES + sum(sizes), *sizes), *sections])


def _pack_columns(columns: dict[str, Array]) -> tuple[dict[str, Any], bytes]:
    references, body = {}, b""
    for name, column in columns.items():
        references[name] = {"byteOffset": len(body)}
        body += _pad_bytes(column.tobytes(), b"\0")
    return references, body


def _pad_bytes(data: bytes, fill: bytes, start: int = 0) -> bytes:
    return data + fill * (-(start + len(data)) % 8)


def _decompress_tables(feature_table: FeatureTable, batch_table: dict[str, Any]) -> dict[str, Array]:
    """Decode the Draco stream that both tables share, and return the batch table's columns.

    The feature table's columns are stored in `feature_table.decompressed`.
    """
    if not (feature_table.entries.get("extensions") or batch_table.get("extensions")):
        return {}
    stream, batch_extension = (
        convert_value(table.get("extensions") or {}, _Extensions, "the tile's extensions").draco
        for table in (feature_table.entries, batch_table)
    )
    if not stream.properties:
        return {}
    data = slice_bytes(feature_table.body, stream.byte_offset, stream.byte_length, "the Draco data")
    batch_attribute_ids = {
        f"batch {name}": unique_id for name, unique_id in batch_extension.properties.items()
    }
    feature_table.decompressed, _ = decode_draco(
        data, stream.properties | batch_attribute_ids, feature_table.count
    )
    if any(len(column) != feature_table.count for column in feature_table.decompressed.values()):
        raise DataError(f"a Draco attribute has the wrong length; expected {feature_table.count:,} points")
    return {name: feature_table.decompressed[f"batch {name}"] for name in batch_extension.properties}


def _read_colors(feature_table: FeatureTable) -> Array | None:
    for name in ("RGBA", "RGB"):
        if (colors := feature_table.read_column(name)) is not None:
            return colors.astype(np.uint8, copy=False)
    if (packed := feature_table.read_column("RGB565")) is not None:
        channel_masks = np.array([31, 63, 31])
        return np.rint((packed.astype(int) >> [11, 5, 0] & channel_masks) * (255 / channel_masks)).astype(
            np.uint8
        )
    if feature_table.entries.get("CONSTANT_RGBA"):
        color = feature_table.read_global("CONSTANT_RGBA").clip(0, 255).astype(np.uint8)
        return np.broadcast_to(color, (feature_table.count, 4))
    return None


def _read_attributes(
    feature_table: FeatureTable,
    batch_table: dict[str, Any],
    body: Bytes,
    decompressed: dict[str, Array],
    failures: FailureCollector,
) -> dict[str, Array]:
    if (id_column := feature_table.read_column("BATCH_ID")) is None:
        return read_batch_table(batch_table, body, feature_table.count, decompressed, failures)
    batch_ids = id_column[:, 0].astype(np.int64)
    if batch_ids.min() < 0:
        raise DataError(f"a BATCH_ID is {batch_ids.min()}; expected 0 or more")
    columns = read_batch_table(batch_table, body, int(batch_ids.max()) + 1, {}, failures)
    return {"BATCH_ID": batch_ids} | {name: column[batch_ids] for name, column in columns.items()}
