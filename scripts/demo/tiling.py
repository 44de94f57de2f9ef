"""Writes a point cloud as a 3D Tiles 1.0 quadtree of Draco-compressed pnts tiles with additive refinement."""

import json
import struct
from pathlib import Path
from typing import Any

import DracoPy
import numpy as np

from demo.shapes import SPACING, PointCloud, select_one_per_voxel
from viewer.core.arrays import Array, Floats, Indices, compute_lengths

_LEVEL_COUNT = 4
_ERROR_PER_SPACING = 6
# A parent's points are drawn together with its descendants', so all tiles share one quantization grid.
_QUANTIZATION_STEP = SPACING / 4
# This step is imperceptible, but reduces the file size because Draco stores colors losslessly.
_COLOR_STEP = 3
_DRACO_EXTENSION = "3DTILES_draco_point_compression"
_HEADER = struct.Struct("<4s6I")


def write_tileset(cloud: PointCloud, transform: Floats, output_directory: Path) -> int:
    """Write `cloud` to `output_directory` with the root `transform`, and return the number of points."""
    output_directory.mkdir(parents=True, exist_ok=True)
    for stale in output_directory.glob("r*.pnts"):
        stale.unlink()
    cells = np.rint(cloud.positions / _QUANTIZATION_STEP).astype(np.int64)
    # Draco merges equal points, which would leave a tile with fewer than it declares.
    unique_indices = select_one_per_voxel(cells * _QUANTIZATION_STEP, _QUANTIZATION_STEP)
    cells, cloud = cells[unique_indices], cloud.select_points(unique_indices)
    colors = (np.rint(cloud.colors / _COLOR_STEP) * _COLOR_STEP).clip(0, 255).astype(np.uint8)
    root = _write_tile(cells, colors, output_directory, "r")
    tileset = {
        "asset": {"version": "1.0"},
        "extensionsUsed": [_DRACO_EXTENSION],
        "extensionsRequired": [_DRACO_EXTENSION],
        "geometricError": round(float(compute_lengths(np.ptp(cloud.positions, axis=0))), 1),
        "root": {"transform": transform.T.ravel().tolist(), "refine": "ADD"} | root,
    }
    (output_directory / "tileset.json").write_text(json.dumps(tileset, separators=(",", ":")) + "\n")
    return len(cells)


def _write_tile(cells: Indices, colors: Array, output_directory: Path, name: str) -> dict[str, Any]:
    """Write a tile and its descendants, and return its JSON. `name` is "r" and one quadrant per level."""
    levels_below = _LEVEL_COUNT - len(name)
    spacing = SPACING * 2**levels_below
    is_in_tile = np.zeros(len(cells), bool)
    is_in_tile[select_one_per_voxel(cells * _QUANTIZATION_STEP, spacing) if levels_below else slice(None)] = (
        True
    )
    (output_directory / f"{name}.pnts").write_bytes(_encode_pnts(cells[is_in_tile], colors[is_in_tile]))

    low, high = cells.min(axis=0), cells.max(axis=0)
    half_axes = np.diag((high - low + 1) / 2)
    tile: dict[str, Any] = {
        "boundingVolume": {
            "box": (np.append((low + high) / 2, half_axes) * _QUANTIZATION_STEP).round(4).tolist()
        },
        "geometricError": round(_ERROR_PER_SPACING * spacing, 2) if levels_below else 0,
        "content": {"uri": f"{name}.pnts"},
    }
    if levels_below:
        cells, colors = cells[~is_in_tile], colors[~is_in_tile]
        quadrants = (cells[:, :2] > (low + high)[:2] / 2) @ np.array([1, 2])
        tile["children"] = [
            _write_tile(
                cells[quadrants == quadrant],
                colors[quadrants == quadrant],
                output_directory,
                f"{name}{quadrant}",
            )
            for quadrant in np.unique(quadrants)
        ]
    return tile


def _encode_pnts(cells: Indices, colors: Array) -> bytes:
    stream = _encode_draco(cells, colors)
    features = {
        "POINTS_LENGTH": len(cells),
        "POSITION": {"byteOffset": 0},
        "RGB": {"byteOffset": 0},
        "extensions": {
            _DRACO_EXTENSION: {
                "properties": {"POSITION": 0, "RGB": 1},
                "byteOffset": 0,
                "byteLength": len(stream),
            }
        },
    }
    text = json.dumps(features, separators=(",", ":")).encode()
    text += b" " * (-(_HEADER.size + len(text)) % 8)
    body = stream + bytes(-len(stream) % 8)
    return (
        _HEADER.pack(b"pnts", 1, _HEADER.size + len(text) + len(body), len(text), len(body), 0, 0)
        + text
        + body
    )


def _encode_draco(cells: Indices, colors: Array) -> bytes:
    """Return the smaller Draco encoding: the k-d tree, or deltas along rows, which suit the flat sea."""
    bits = max(1, int(np.ptp(cells, axis=0).max()).bit_length())
    order = np.lexsort((cells[:, 2], cells[:, 0], cells[:, 1] // round(SPACING / _QUANTIZATION_STEP)))
    streams = (
        DracoPy.encode(
            cells[order] * _QUANTIZATION_STEP,
            colors=colors[order],
            quantization_bits=bits,
            quantization_range=(2**bits - 1) * _QUANTIZATION_STEP,
            quantization_origin=(cells.min(axis=0) * _QUANTIZATION_STEP).tolist(),
            compression_level=10,
            preserve_order=preserve_order,
        )
        for preserve_order in (False, True)
    )
    return min(streams, key=len)
