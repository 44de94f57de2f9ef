"""Reads the batched model (b3dm) tile format of 3D Tiles 1.0."""

import numpy as np

from viewer.core import diagnostics
from viewer.core.arrays import Array, Bytes
from viewer.formats.batch_table import read_batch_table
from viewer.formats.failures import FailureCollector
from viewer.formats.gltf_content import ContentPart, read_gltf
from viewer.formats.meshes import PropertyTableReader, require_complete_tables
from viewer.formats.tables import TileSections, decode_table_json, read_header_fields, split_tile
from viewer.transport.source import File

# JSON or a magic number, read as a length field, is at least this. It identifies the drafts' short headers.
_MIN_TEXT_AS_LENGTH = 0x22000000


def read_b3dm(file: File, data: Bytes, up_axis: str) -> list[ContentPart]:
    fields = read_header_fields(data, 4)
    if max(fields[2:]) < _MIN_TEXT_AS_LENGTH:
        sections = split_tile(data, 28, fields)
        feature_count = (
            sections.feature_table.read_count("BATCH_LENGTH")
            if "BATCH_LENGTH" in sections.feature_table.entries
            else 0
        )
    else:
        diagnostics.record_violation(
            "b3dm-old-header", "the b3dm header has a layout that predates 3D Tiles 1.0"
        )
        if fields[2] >= _MIN_TEXT_AS_LENGTH:
            feature_count, sections = fields[0], split_tile(data, 20, (0, 0, fields[1], 0))
        else:
            feature_count, sections = fields[2], split_tile(data, 24, (0, 0, *fields[:2]))
    if not len(sections.payload) and int.from_bytes(data[8:12], "little") == len(data):
        return []
    rtc_transform = np.eye(4)
    rtc_transform[:3, 3] = sections.feature_table.read_rtc_center()
    return read_gltf(
        file,
        sections.payload,
        up_axis,
        rtc_transform[None],
        read_tables=create_batch_table_reader(sections, feature_count),
    )


def create_batch_table_reader(sections: TileSections, count: int) -> PropertyTableReader | None:
    """Return a function that decodes `count` rows of the batch table, or `None` if the tile has no table."""
    if not len(sections.batch_json):
        return None

    def read_tables() -> list[dict[str, Array]]:
        table, failures = decode_table_json(sections.batch_json, "batch table"), FailureCollector()
        columns = read_batch_table(table, sections.batch_body, count, {}, failures)
        return require_complete_tables([columns], failures)

    return read_tables
