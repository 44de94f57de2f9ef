"""Writes the tile contents and the `tileset.json` of a splat tileset."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from viewer.core.arrays import Floats, compute_lengths
from viewer.core.errors import prefix_errors
from viewer.formats.gltf_splats_writer import EXTENSIONS, write_splat_glb
from viewer.formats.splats import Splats

DEFAULT_SSE = 16
"""The screen-space error at which CesiumJS and automatic detail both refine."""
# Splats are drawn to three standard deviations, and quantization can increase a scale by 3%.
_BOUNDS_STANDARD_DEVIATIONS = 3.1
_RELATIVE_BOUNDS_MARGIN = 1e-6


@dataclass(frozen=True, eq=False)
class Tile:
    """Describes a written tile. `bounds` has the minimum and maximum corners, in the splats' local frame."""

    bounds: Floats
    geometric_error: float = 0
    uri: str = ""
    children: Sequence[Tile] = field(default_factory=tuple)

    def to_json(self, frame: Floats) -> dict[str, Any]:
        low, high = self.bounds
        half_extents = (high - low) / 2 + _RELATIVE_BOUNDS_MARGIN * (high - low).max()
        box = np.vstack([(low + high) / 2, np.diag(half_extents)]) @ frame[:3, :3].T
        children = [child.to_json(frame) for child in self.children]
        return (
            {"boundingVolume": {"box": (box.ravel() + 0.0).tolist()}, "geometricError": self.geometric_error}
            | ({"content": {"uri": self.uri}} if self.uri else {})
            | ({"children": children} if children else {})
        )


def write_tile(
    output_directory: Path,
    uri: str,
    parts: Sequence[Splats],
    geometric_error: float = 0,
    children: Sequence[Tile] = (),
) -> Tile:
    _write_file(output_directory / uri, write_splat_glb(parts))
    return Tile(
        _merge_bounds([*map(_compute_bounds, parts), *(child.bounds for child in children)]),
        geometric_error,
        uri,
        children,
    )


def create_root_tile(tiles: Sequence[Tile]) -> Tile:
    """Return the only one of `tiles`, or else an empty parent that always refines to them."""
    if len(tiles) == 1:
        return tiles[0]
    bounds = _merge_bounds([tile.bounds for tile in tiles])
    return Tile(bounds, _compute_empty_tile_error(bounds, tiles), children=tiles)


def write_tileset(
    output_directory: Path, root: Tile, frame: Floats, transform: Floats, outline: Floats | None = None
) -> None:
    """Write `tileset.json` to `output_directory`.

    `frame` rotates the splats' local coordinates to z-up, and `transform` is the root transform. The root
    volume must contain every outlier, so `outline` stores the bounds of the bulk for the default view.
    """
    transform_json = (
        {} if np.array_equal(transform, np.eye(4)) else {"transform": transform.T.ravel().tolist()}
    )
    extras = {} if outline is None else {"extras": {"outline": outline.tolist()}}
    tileset = {
        "asset": {"version": "1.1"} | extras,
        # CesiumJS detects a splat tileset by this extension.
        "extensions": {
            "3DTILES_content_gltf": {"extensionsUsed": EXTENSIONS, "extensionsRequired": EXTENSIONS}
        },
        "extensionsUsed": ["3DTILES_content_gltf"],
        "geometricError": _compute_empty_tile_error(root.bounds, [root]),
        "root": transform_json | {"refine": "REPLACE"} | root.to_json(frame),
    }
    _write_file(
        output_directory / "tileset.json",
        json.dumps(tileset, separators=(",", ":"), allow_nan=False).encode(),
    )


def _compute_empty_tile_error(bounds: Floats, tiles: Sequence[Tile]) -> float:
    """Return a geometric error large enough that `tiles` are drawn whenever they cover a pixel."""
    return max(
        DEFAULT_SSE * float(compute_lengths(bounds[1] - bounds[0])),
        *(2 * tile.geometric_error for tile in tiles),
        1e-9,
    )


def _compute_bounds(splats: Splats) -> Floats:
    radii = _BOUNDS_STANDARD_DEVIATIONS * splats.sizes[:, None]
    return np.array([(splats.positions - radii).min(axis=0), (splats.positions + radii).max(axis=0)])


def _merge_bounds(bounds: Sequence[Floats]) -> Floats:
    corners = np.concatenate(bounds)
    return np.array([corners.min(axis=0), corners.max(axis=0)])


def _write_file(path: Path, data: bytes) -> None:
    with prefix_errors(path):
        # Ancestors are not created, because deleting the output directory cancels a conversion.
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(data)
