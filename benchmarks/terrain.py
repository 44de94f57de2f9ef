"""Generates a textured mesh like a photogrammetry export: a REPLACE quadtree of 1,365 unlit tiles."""

import io
import json
import struct
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from viewer.core.arrays import Floats
from viewer.geo import ellipsoid

_SIDE_LENGTH, _LEVEL_COUNT = 2000.0, 6
_CELLS_PER_SIDE, _TEXTURE_SIZE = 32, 256
_AXES, _ORIGIN = ellipsoid.compute_enu_axes(0.15, 0.8), ellipsoid.to_ecef(0.15, 0.8, 900)


def generate_terrain(output_directory: Path) -> Path:
    """Return the path of the tileset, and write it unless it exists."""
    directory = output_directory / "terrain"
    tileset = directory / "tileset.json"
    if not tileset.exists():
        directory.mkdir(exist_ok=True)
        transform = np.vstack([np.column_stack([_AXES.T, _ORIGIN]), [0, 0, 0, 1]]).T.ravel().tolist()
        root = _write_tile(directory, 0, 0, 0) | {"refine": "REPLACE", "transform": transform}
        tileset.write_text(json.dumps({"asset": {"version": "1.1"}, "geometricError": 4000, "root": root}))
    return tileset


def _compute_heights(x: Floats, y: Floats) -> Floats:
    waves = (
        np.sin(x * 2**octave / 310 + 2 * octave + np.sin(y * 2**octave / 420))
        * np.cos(y * 2**octave / 270 + octave)
        / 2**octave
        for octave in range(6)
    )
    return 70 * np.sum(list(waves), axis=0)


def _write_tile(directory: Path, level: int, column: int, row: int) -> dict[str, Any]:
    """Write the contents of a tile and of its descendants, and return the tile's JSON."""
    tile_size = _SIDE_LENGTH / 2**level

    def create_grid(count: int) -> tuple[Floats, Floats, Floats]:
        v, u = np.indices((count, count)) / (count - 1)
        return (
            np.stack([u, v], axis=-1),
            (column + u) * tile_size - _SIDE_LENGTH / 2,
            (row + v) * tile_size - _SIDE_LENGTH / 2,
        )

    uvs, x, y = create_grid(_CELLS_PER_SIDE + 1)
    z, texel_heights = _compute_heights(x, y), _compute_heights(*create_grid(_TEXTURE_SIZE)[1:])
    noise = np.random.default_rng([level, column, row]).normal(0, 9, (_TEXTURE_SIZE, _TEXTURE_SIZE, 1))
    colors = (
        np.array([110, 130, 80])
        + texel_heights[..., None] * [0.6, 0.3, 0.5]
        + 14 * np.sin(texel_heights)[..., None]
        + noise
    )
    name = f"{level}-{column}-{row}.glb"
    (directory / name).write_bytes(
        _encode_glb(np.stack([x, z, -y], axis=-1).reshape(-1, 3), uvs.reshape(-1, 2), colors)
    )
    half_axes = np.diag([tile_size / 2, tile_size / 2, np.ptp(texel_heights) / 2 + 1]).ravel().tolist()
    is_leaf = level == _LEVEL_COUNT - 1
    children = (
        []
        if is_leaf
        else [_write_tile(directory, level + 1, 2 * column + i, 2 * row + j) for i in (0, 1) for j in (0, 1)]
    )
    return {
        "boundingVolume": {
            "box": [x.mean(), y.mean(), (texel_heights.min() + texel_heights.max()) / 2, *half_axes]
        },
        "geometricError": 0 if is_leaf else tile_size / 6,
        "content": {"uri": name},
    } | ({"children": children} if children else {})


def _encode_glb(positions: Floats, uvs: Floats, colors: Floats) -> bytes:
    corners = np.arange((_CELLS_PER_SIDE + 1) ** 2).reshape(_CELLS_PER_SIDE + 1, -1)[:-1, :-1].reshape(-1, 1)
    indices = (
        corners + np.array([0, 1, _CELLS_PER_SIDE + 2, 0, _CELLS_PER_SIDE + 2, _CELLS_PER_SIDE + 1])
    ).astype("u2")
    Image.fromarray(colors.clip(0, 255).astype("u1")).save(image := io.BytesIO(), "JPEG", quality=80)
    blocks = [
        positions.astype("f4").tobytes(),
        uvs.astype("f4").tobytes(),
        indices.tobytes(),
        image.getvalue(),
    ]
    offsets = np.cumsum([0, *map(len, blocks)]).tolist()
    bounds = {"min": positions.min(axis=0).tolist(), "max": positions.max(axis=0).tolist()}
    document = {
        "asset": {"version": "2.0"},
        "extensionsUsed": ["KHR_materials_unlit"],
        "buffers": [{"byteLength": offsets[-1]}],
        "bufferViews": [
            {"buffer": 0, "byteOffset": offset, "byteLength": len(block)}
            for offset, block in zip(offsets, blocks, strict=False)
        ],
        "accessors": [
            {"bufferView": 0, "componentType": 5126, "count": len(positions), "type": "VEC3"} | bounds,
            {"bufferView": 1, "componentType": 5126, "count": len(uvs), "type": "VEC2"},
            {"bufferView": 2, "componentType": 5123, "count": indices.size, "type": "SCALAR"},
        ],
        "images": [{"bufferView": 3, "mimeType": "image/jpeg"}],
        "samplers": [{"minFilter": 9987, "magFilter": 9729, "wrapS": 33071, "wrapT": 33071}],
        "textures": [{"source": 0, "sampler": 0}],
        "materials": [
            {
                "pbrMetallicRoughness": {"baseColorTexture": {"index": 0}},
                "extensions": {"KHR_materials_unlit": {}},
            }
        ],
        "meshes": [
            {"primitives": [{"attributes": {"POSITION": 0, "TEXCOORD_0": 1}, "indices": 2, "material": 0}]}
        ],
        "nodes": [{"mesh": 0}],
        "scenes": [{"nodes": [0]}],
        "scene": 0,
    }
    json_chunk, binary = json.dumps(document).encode(), b"".join(blocks)
    json_chunk, binary = json_chunk + b" " * (-len(json_chunk) % 4), binary + bytes(-len(binary) % 4)
    chunks = (
        struct.pack("<I4s", len(json_chunk), b"JSON")
        + json_chunk
        + struct.pack("<I4s", len(binary), b"BIN\0")
        + binary
    )
    return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks
