"""Generates square sites with any number of points or splats. The tiles of a level share one small file."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
from landscape import encode_pnts

from viewer.core.arrays import Floats
from viewer.formats.gltf_splats_writer import write_splat_glb
from viewer.formats.splats import Harmonics, Splats

SIDE_LENGTH = 1024.0
_HILL_HEIGHT = 6
_MAX_TILE_POINTS, _MAX_TILE_SPLATS = 150_000, 100_000

type TileEncoder = Callable[[np.random.Generator, Floats, float], bytes]
"""Takes a generator, positions and their mean spacing, and returns the content of a tile."""


def generate_point_site(output_directory: Path, point_count: int) -> Path:
    directory = output_directory / f"card-points-{point_count}"
    return _write_quadtree(directory, point_count, _MAX_TILE_POINTS, "pnts", _encode_points)


def generate_splat_site(output_directory: Path, splat_count: int) -> Path:
    directory = output_directory / f"card-splats-{splat_count}"
    return _write_quadtree(directory, splat_count, _MAX_TILE_SPLATS, "glb", _encode_splats)


def _encode_points(random: np.random.Generator, positions: Floats, spacing: float) -> bytes:
    return encode_pnts(positions, [0, 0, 0])


def _encode_splats(random: np.random.Generator, positions: Floats, spacing: float) -> bytes:
    """The splats have spherical harmonics of degree 3, and a log-normal spread of sizes as in a capture."""
    count = len(positions)
    splats = Splats(
        positions.astype(np.float32),
        rotations=random.normal(size=(count, 4)).astype(np.float32),
        scales=(spacing * random.lognormal(0, 0.8, (count, 3))).astype(np.float32),
        opacities=random.uniform(0.1, 1, count).astype(np.float32),
        colors=(0.5 + positions[:, 2:] / _HILL_HEIGHT * [0.4, 0.2, -0.3]).astype(np.float32),
        harmonics=Harmonics.from_values(random.normal(0, 0.05, (count, 15, 3))),
    )
    return write_splat_glb([splats])


def _write_quadtree(
    directory: Path, total_count: int, max_tile_count: int, suffix: str, encode_tile: TileEncoder
) -> Path:
    """Write an ADD quadtree with at least `total_count` elements, all of which any view of it selects."""
    level_count = 1
    while (count_per_tile := -(-total_count // (4**level_count // 3))) > max_tile_count:
        level_count += 1
    directory.mkdir(parents=True, exist_ok=True)
    random, leaf_size = np.random.default_rng(0), SIDE_LENGTH / 2 ** (level_count - 1)
    for level in range(level_count):
        xy = random.random((count_per_tile, 2)) * SIDE_LENGTH / 2**level
        positions = np.column_stack([xy, _HILL_HEIGHT * np.sin(xy * 2 * np.pi / leaf_size).prod(axis=1)])
        content = encode_tile(random, positions, SIDE_LENGTH / total_count**0.5)
        (directory / f"{level}.{suffix}").write_bytes(content)

    def create_tile(level: int, column: int, row: int) -> dict[str, object]:
        half_size, transform = SIDE_LENGTH / 2 ** (level + 1), np.eye(4)
        transform[3, :2] = 2 * half_size * column, 2 * half_size * row
        half_axes = np.diag([half_size, half_size, _HILL_HEIGHT]).ravel().tolist()
        tile = {
            "boundingVolume": {"box": [half_size, half_size, 0, *half_axes]},
            "content": {"uri": f"{level}.{suffix}"},
            "geometricError": 10 * SIDE_LENGTH,
            "refine": "ADD",
            "transform": transform.ravel().tolist(),
        }
        if level + 1 == level_count:
            return tile
        return tile | {"children": [create_tile(level + 1, *cell) for cell in np.ndindex(2, 2)]}

    tileset = {"asset": {"version": "1.1"}, "geometricError": 10 * SIDE_LENGTH, "root": create_tile(0, 0, 0)}
    (path := directory / "tileset.json").write_text(json.dumps(tileset))
    return path
