"""Reads the instanced model (i3dm) tile format of 3D Tiles 1.0."""

import numpy as np

from viewer.core import limits
from viewer.core.arrays import Bytes, Floats
from viewer.formats.b3dm import create_batch_table_reader
from viewer.formats.buffers import read_referenced_file
from viewer.formats.decoding import check_tile_limit
from viewer.formats.gltf_content import ContentPart, read_gltf
from viewer.formats.tables import FeatureTable, read_header_fields, split_tile
from viewer.geo import ellipsoid
from viewer.transport.source import File


def read_i3dm(file: File, data: Bytes, up_axis: str) -> list[ContentPart]:
    *sizes, is_embedded = read_header_fields(data, 5)
    sections = split_tile(data, 32, tuple(sizes))
    feature_table, model = sections.feature_table, sections.payload
    feature_table.count = feature_table.read_count("INSTANCES_LENGTH")
    check_tile_limit(feature_table.count, limits.MAX_TILE_INSTANCES, "instances")
    if not feature_table.count:
        return []
    copies, stored_ids = _read_instance_transforms(feature_table), feature_table.read_column("BATCH_ID")
    batch_ids = np.arange(feature_table.count) if stored_ids is None else stored_ids[:, 0].astype(np.int64)
    if not is_embedded:
        file = read_referenced_file(file, bytes(model).strip(b" \0").decode(errors="replace"))
        model = file.data
    return read_gltf(
        file,
        model,
        up_axis,
        copies,
        {"BATCHID": batch_ids},
        create_batch_table_reader(sections, int(batch_ids.max()) + 1),
    )


def _read_instance_transforms(feature_table: FeatureTable) -> Floats:
    offsets, origin = feature_table.read_positions()
    transforms = np.tile(np.eye(4), (feature_table.count, 1, 1))
    transforms[:, :3, 3] = origin + offsets
    right, up = (feature_table.read_directions(name, "_OCT32P") for name in ("NORMAL_RIGHT", "NORMAL_UP"))
    if right is not None and up is not None:
        transforms[:, :3, :3] = np.stack([right, up, np.cross(right, up)], axis=2)
    elif feature_table.entries.get("EAST_NORTH_UP"):
        transforms[:, :3, :3] = ellipsoid.compute_enu_axes(*ellipsoid.to_geodetic(origin + offsets)[:2]).mT
    for name in ("SCALE", "SCALE_NON_UNIFORM"):
        if (scales := feature_table.read_column(name)) is not None:
            transforms[:, :3, :3] *= scales[:, None]
    return transforms
