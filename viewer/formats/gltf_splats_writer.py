"""Encodes splats as SPZ-compressed glTF, in the layout that Cesium ion uses."""

import json
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from viewer.formats.gltf_schema import POINTS
from viewer.formats.gltf_splats import SPLATTING_EXTENSION
from viewer.formats.splats import Splats
from viewer.formats.spz_writer import fit_to_spz_range, quantize_positions, write_spz
from viewer.geo.transforms import UP_AXES, create_axis_transform

_SPZ_EXTENSION, _UNLIT_EXTENSION = f"{SPLATTING_EXTENSION}_compression_spz_2", "KHR_materials_unlit"
EXTENSIONS = [SPLATTING_EXTENSION, _SPZ_EXTENSION]
_UNSIGNED_BYTE, _FLOAT = 5121, 5126
_Z_UP_TO_Y_UP = create_axis_transform(UP_AXES["Y"]).T


def write_splat_glb(parts: Sequence[Splats]) -> bytes:
    """Return a GLB with one node for each of `parts`, which must be valid. CesiumJS draws only the first."""
    binary = b""
    accessors, buffer_views, meshes, nodes = (list[dict[str, Any]]() for _ in range(4))
    for index, splats in enumerate(map(fit_to_spz_range, parts)):
        payload, attributes = write_spz(splats), _build_accessors(splats)
        splatting = {
            "kernel": "ellipse",
            "colorSpace": "lin_rec709_display" if splats.is_linear else "srgb_rec709_display",
            "extensions": {_SPZ_EXTENSION: {"bufferView": index}},
        }
        primitive = {
            "attributes": {
                name: accessor_index for accessor_index, name in enumerate(attributes, len(accessors))
            },
            "material": 0,
            "mode": POINTS,
            "extensions": {SPLATTING_EXTENSION: splatting},
        }
        accessors += attributes.values()
        buffer_views.append({"buffer": 0, "byteOffset": len(binary), "byteLength": len(payload)})
        meshes.append({"primitives": [primitive]})
        nodes.append({"mesh": index, "matrix": (_Z_UP_TO_Y_UP @ splats.transform).T.ravel().tolist()})
        binary += payload
    document = {
        "asset": {"version": "2.0", "generator": "tileview"},
        "extensionsUsed": [*EXTENSIONS, _UNLIT_EXTENSION],
        "extensionsRequired": EXTENSIONS,
        "accessors": accessors,
        "buffers": [{"byteLength": len(binary)}],
        "bufferViews": buffer_views,
        "materials": [{"extensions": {_UNLIT_EXTENSION: {}}}],
        "meshes": meshes,
        "nodes": nodes,
        "scenes": [{"nodes": list(range(len(nodes)))}],
        "scene": 0,
    }
    text = json.dumps(document, separators=(",", ":"), allow_nan=False).encode()
    chunks = _build_chunk(b"JSON", text, b" ") + _build_chunk(b"BIN\0", binary, b"\0")
    return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks


def _build_accessors(splats: Splats) -> dict[str, dict[str, Any]]:
    """Return accessors by attribute name. They describe the decoded SPZ payload and have no buffer view."""
    float_accessor: dict[str, Any] = {"componentType": _FLOAT, "count": len(splats.positions)}
    corners = np.array([splats.positions.min(axis=0), splats.positions.max(axis=0)])
    low, high = quantize_positions(corners).tolist()
    return {
        "POSITION": float_accessor | {"type": "VEC3", "min": low, "max": high},
        "COLOR_0": float_accessor | {"type": "VEC4", "componentType": _UNSIGNED_BYTE, "normalized": True},
        f"{SPLATTING_EXTENSION}:SCALE": float_accessor | {"type": "VEC3"},
        f"{SPLATTING_EXTENSION}:ROTATION": float_accessor | {"type": "VEC4"},
        f"{SPLATTING_EXTENSION}:OPACITY": float_accessor | {"type": "SCALAR"},
    } | {
        f"{SPLATTING_EXTENSION}:SH_DEGREE_{degree}_COEF_{index}": float_accessor | {"type": "VEC3"}
        for degree in range(splats.harmonics.degree + 1)
        for index in range(2 * degree + 1)
    }


def _build_chunk(chunk_type: bytes, data: bytes, padding: bytes) -> bytes:
    data += padding * (-len(data) % 4)
    return struct.pack("<I4s", len(data), chunk_type) + data
