"""Generates a scan of a town and converts it with py3dtiles alone, which writes thousands of small tiles."""

import subprocess
import sys
from pathlib import Path

import laspy
import numpy as np
from convert_points import PY3DTILES_SCRIPT
from pyproj import CRS

_POINT_COUNT, _SIDE_LENGTH, _BLOCK_SIZE = 8_000_000, 1200, 40


def generate_town(output_directory: Path) -> Path:
    """Return the path of the tileset, and write it unless it exists."""
    tileset = output_directory / "town" / "tileset.json"
    if not tileset.exists():
        _write_scan(scan := output_directory / "town.las")
        subprocess.run(
            [sys.executable, "-c", PY3DTILES_SCRIPT, scan, tileset.parent], check=True, stdout=sys.stderr
        )
        scan.unlink()
    return tileset


def _write_scan(path: Path) -> None:
    """Write a LAS file of a grid of buildings, with roofs and walls, on undulating ground."""
    random = np.random.default_rng(0)
    x, y = random.random((2, _POINT_COUNT)) * _SIDE_LENGTH
    block_indices = (x // _BLOCK_SIZE * (_SIDE_LENGTH // _BLOCK_SIZE) + y // _BLOCK_SIZE).astype(int)
    block_heights = random.uniform(5, 40, block_indices.max() + 1)
    block_colors = random.uniform(0.4, 1, (block_indices.max() + 1, 3))
    wall_distances = np.minimum(*(np.minimum(each % _BLOCK_SIZE, -each % _BLOCK_SIZE) for each in (x, y))) - 7
    height_fractions = np.where(wall_distances < 2, random.random(_POINT_COUNT), 1) * (wall_distances > 0)
    header = laspy.LasHeader(point_format=7, version="1.4")
    header.scales, header.offsets = [0.001] * 3, [500_000, 4_900_000, 0]
    header.add_crs(CRS(32610))
    las = laspy.LasData(header)
    las.x, las.y = x + header.offsets[0], y + header.offsets[1]
    las.z = 100 + 15 * np.sin(x / 130) * np.cos(y / 90) + block_heights[block_indices] * height_fractions
    colors = np.where(
        wall_distances[:, None] > 0,
        block_colors[block_indices] * (0.5 + height_fractions[:, None] / 2),
        [0.3, 0.4, 0.3],
    )
    las.red, las.green, las.blue = (65535 * colors).astype(np.uint16).T
    las.write(path)
