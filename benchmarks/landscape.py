"""Generates the point or mesh tiles of a landscape on demand, as a quadtree of any depth."""

import json
import struct
from dataclasses import dataclass

import numpy as np

from viewer import Camera
from viewer.core.arrays import Floats

_LEAF_POINT_SPACING = 0.25
_MAX_HEIGHT = 60
_SUBTREE_LEVEL_COUNT = 3


def compute_heights(x: Floats, y: Floats) -> Floats:
    return 45 * np.sin(x / 310) * np.cos(y / 270) + 14 * np.sin(x / 37 + 1) * np.sin(y / 41)


def encode_pnts(positions: Floats, center: list[float]) -> bytes:
    """`positions` are relative to `center`. No point is black, so that holes differ from the ground."""
    x, y, z = (positions + center).T
    colors = np.column_stack([120 + z, 150 + 30 * np.sin(x / 9) * np.sin(y / 11), 110 - z / 2])
    feature_table = {
        "POINTS_LENGTH": len(positions),
        "RTC_CENTER": center,
        "POSITION": {"byteOffset": 0},
        "RGB": {"byteOffset": 12 * len(positions)},
    }
    table_json = json.dumps(feature_table).encode().ljust(228)
    body = positions.astype("f4").tobytes() + colors.astype("u1").tobytes()
    body += bytes(-len(body) % 8)
    header = struct.pack("<4s6I", b"pnts", 1, 256 + len(body), len(table_json), len(body), 0, 0)
    return header + table_json + body


def encode_grid_glb(positions: Floats, center: list[float]) -> bytes:
    """Return a mesh with normals. `positions` are indexed by row, column and axis, relative to `center`."""
    side = len(positions)
    normals = np.cross(*np.gradient(positions, axis=(1, 0)))
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    corners = np.arange(side**2).reshape(side, side)[:-1, :-1].reshape(-1, 1)
    indices = (corners + np.array([0, 1, side + 1, 0, side + 1, side])).astype("u2")
    to_y_up = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
    vertices = (np.stack([positions, normals]).reshape(2, -1, 3) @ to_y_up).astype("f4")
    binary = vertices.tobytes() + indices.tobytes()
    vectors = {"bufferView": 0, "componentType": 5126, "count": side**2, "type": "VEC3"}
    document = {
        "asset": {"version": "2.0"},
        "buffers": [{"byteLength": len(binary)}],
        "bufferViews": [
            {"buffer": 0, "byteLength": vertices.nbytes, "byteStride": 12},
            {"buffer": 0, "byteOffset": vertices.nbytes, "byteLength": indices.nbytes},
        ],
        "accessors": [
            vectors | {"min": vertices[0].min(axis=0).tolist(), "max": vertices[0].max(axis=0).tolist()},
            vectors | {"byteOffset": vertices[0].nbytes},
            {"bufferView": 1, "componentType": 5123, "count": indices.size, "type": "SCALAR"},
        ],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0, "NORMAL": 1}, "indices": 2}]}],
        "nodes": [{"mesh": 0, "translation": (center @ to_y_up).tolist()}],
        "scenes": [{"nodes": [0]}],
    }
    text = json.dumps(document).encode()
    text += b" " * (-len(text) % 4)
    chunks = (
        struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(binary), b"BIN") + binary
    )
    return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks


@dataclass(frozen=True)
class Landscape:
    level_count: int
    points_per_side: int
    """The number of points, or of vertices, along each side of a tile."""
    suffix: str = "pnts"
    """The format of an explicit tileset's own content files, which is "pnts" or "glb"."""

    @property
    def side_length(self) -> float:
        return _LEAF_POINT_SPACING * self.points_per_side * 2 ** (self.level_count - 1)

    @property
    def leaf_point_count(self) -> int:
        return round(self.side_length / _LEAF_POINT_SPACING) ** 2

    def encode_file(self, name: str) -> bytes:
        """Return the tileset, subtree or content that has the file name `name`."""
        if name == "explicit.json":
            return self.encode_explicit_tileset()
        if name == "tileset.json":
            tiling = {
                "subdivisionScheme": "QUADTREE",
                "subtreeLevels": _SUBTREE_LEVEL_COUNT,
                "availableLevels": self.level_count,
                "subtrees": {"uri": "{level}-{x}-{y}.subtree"},
            }
            root = self._create_tile(0, 0, 0) | {
                "content": {"uri": "{level}-{x}-{y}.pnts"},
                "implicitTiling": tiling,
            }
            return self._encode_tileset(root)
        stem, _, suffix = name.partition(".")
        if suffix == "subtree":
            all_available = {"constant": 1}
            keys = ("tileAvailability", "childSubtreeAvailability")
            return json.dumps(
                dict.fromkeys(keys, all_available) | {"contentAvailability": [all_available]}
            ).encode()
        level, column, row = map(int, stem.split("-"))
        return (self._encode_mesh if suffix == "glb" else self._encode_points)(level, column, row)

    def list_content_names(self) -> list[str]:
        return [
            f"{level}-{x}-{y}.{self.suffix}"
            for level in range(self.level_count)
            for x, y in np.ndindex(2**level, 2**level)
        ]

    def encode_explicit_tileset(self, shares_content: bool = False) -> bytes:
        """Return the whole tree as one file.

        With `shares_content`, all tiles of a level are translations of that level's `encode_flat_tile`.
        """

        def create_subtree(level: int, x: int, y: int) -> dict[str, object]:
            tile = self._create_tile(level, x, y) | {"content": {"uri": f"{level}-{x}-{y}.{self.suffix}"}}
            if shares_content:
                translation = np.eye(4)
                translation[3, :2] = np.array([x % 2, y % 2]) * self.side_length / 2**level
                tile = self._create_tile(level, 0, 0) | {"content": {"uri": f"{level}.pnts"}}
                tile |= {
                    "transform": translation.ravel().tolist(),
                    "extras": {"name": f"Level {level}, cell {x}, {y}"},
                }
            if level + 1 == self.level_count:
                return tile
            children = [create_subtree(level + 1, 2 * x + i, 2 * y + j) for j in (0, 1) for i in (0, 1)]
            return tile | {"children": children}

        return self._encode_tileset(create_subtree(0, 0, 0))

    def encode_flat_tile(self, level: int) -> bytes:
        return self._encode_points(level, 0, 0, height_scale=0)

    def create_camera(self, x: float, y: float, heading: float, altitude: float, pitch: float) -> Camera:
        """`heading` and `pitch` are in radians, and `altitude` is measured from the top of the bounds."""
        direction = np.cos(pitch) * np.sin(heading), np.cos(pitch) * np.cos(heading), np.sin(pitch)
        return Camera((x, y, _MAX_HEIGHT + altitude), direction, (0, 0, 1), 50)

    def _encode_tileset(self, root: dict[str, object]) -> bytes:
        document = {"asset": {"version": "1.1"}, "geometricError": self.side_length, "root": root}
        return json.dumps(document).encode()

    def _create_tile(self, level: int, x: int, y: int) -> dict[str, object]:
        half_size = self.side_length / 2 ** (level + 1)
        center = [(2 * x + 1) * half_size, (2 * y + 1) * half_size, 0]
        box = [*center, half_size, 0, 0, 0, half_size, 0, 0, 0, _MAX_HEIGHT]
        return {
            "boundingVolume": {"box": box},
            "geometricError": 8 * half_size / self.points_per_side,
            "refine": "REPLACE",
        }

    def _encode_points(self, level: int, column: int, row: int, height_scale: float = 1) -> bytes:
        tile_size = self.side_length / 2**level
        offsets = (np.arange(self.points_per_side) + 0.5) * tile_size / self.points_per_side
        x, y = (each.ravel() for each in np.meshgrid(offsets, offsets))
        corner = [column * tile_size, row * tile_size, 0.0]
        return encode_pnts(
            np.column_stack([x, y, height_scale * compute_heights(x + corner[0], y + corner[1])]), corner
        )

    def _encode_mesh(self, level: int, column: int, row: int) -> bytes:
        tile_size = self.side_length / 2**level
        x, y = np.meshgrid(*[np.linspace(0, tile_size, self.points_per_side)] * 2)
        corner = [column * tile_size, row * tile_size, 0.0]
        return encode_grid_glb(np.dstack([x, y, compute_heights(x + corner[0], y + corner[1])]), corner)
