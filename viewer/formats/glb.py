"""Reads the GLB container and node transforms, which glTF models, tilesets and subtrees share."""

import struct
from typing import Any

import numpy as np

from viewer.core import diagnostics
from viewer.core.arrays import Bytes, Floats
from viewer.core.errors import DataError
from viewer.formats.decoding import decode_json, slice_bytes
from viewer.formats.gltf_schema import GltfObject, Transformed
from viewer.geo.transforms import compose_transforms

TILESET_EXTENSION = "3DTILES_tileset"


class RootExtensions(GltfObject):
    extensions: dict[str, Any] = {}


def is_gltf_tileset(data: Bytes) -> bool:
    """Return whether the glTF or GLB in `data` is a 3D Tiles 2.0 tileset."""
    text = bytes(split_glb(data)[0])
    return (
        TILESET_EXTENSION.encode() in text
        and TILESET_EXTENSION in decode_json(text, RootExtensions, "glTF").extensions
    )


def split_glb(data: Bytes) -> tuple[Bytes, Bytes]:
    """Return the JSON and binary chunks. `data` that is not GLB is all JSON."""
    if data[:4] != b"glTF":
        return data, b""
    version, _, text_length = struct.unpack("<3I", slice_bytes(data, 4, 12, "the header"))
    if version not in (1, 2):
        raise DataError(f"glTF version {version} is not supported; expected 1 or 2")
    text, end = slice_bytes(data, 20, text_length, "the JSON chunk"), 20 + text_length
    if text_length % 4:
        diagnostics.record_violation("padding", "the JSON chunk is not padded to 4 bytes")
    if version == 1 or len(data) < end + 8:
        return text, memoryview(data)[end:]
    return text, slice_bytes(data, end + 8, int.from_bytes(data[end : end + 4], "little"), "the binary chunk")


def get_node_transform(node: Transformed) -> Floats:
    if node.matrix:
        return np.reshape(node.matrix, (4, 4)).T
    components = (node.translation, node.rotation, node.scale)
    return compose_transforms(
        1, *(np.array([component], float) if component else None for component in components)
    )[0]
