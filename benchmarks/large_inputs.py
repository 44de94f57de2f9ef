"""Generates inputs of extreme sizes. Each generator returns a source, and reuses one that exists."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from convert_points import write_scan
from convert_splats import CAPTURES, write_ply
from landscape import Landscape, compute_heights, encode_pnts


def _write_if_missing(path: Path, write_file: Callable[[Path], object]) -> Path:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_file(partial_path := path.with_stem("partial"))
        partial_path.rename(path)
    return path


def generate_tile(output_directory: Path, point_count: int = 20_000_000) -> Path:
    def write_tile(path: Path) -> None:
        x, y = np.random.default_rng(0).random((2, point_count), np.float32) * 1000
        path.write_bytes(encode_pnts(np.column_stack([x, y, compute_heights(x, y)]), [0, 0, 0]))

    return _write_if_missing(output_directory / f"tile-{point_count}.pnts", write_tile)


def generate_explicit_tileset(output_directory: Path, level_count: int = 10) -> Path:
    """A `level_count` of 10 gives 349,525 tiles in over 100 MB of JSON."""
    landscape = Landscape(level_count, points_per_side=32)

    def write_tileset(path: Path) -> None:
        for level in range(level_count):
            (path.parent / f"{level}.pnts").write_bytes(landscape.encode_flat_tile(level))
        path.write_bytes(landscape.encode_explicit_tileset(shares_content=True))

    return _write_if_missing(output_directory / f"tree-{level_count}" / "tileset.json", write_tileset)


def generate_small_tiles(output_directory: Path, suffix: str, level_count: int = 8) -> Path:
    """Write a file for each tile, with 1,024 points as "pnts" or 242 triangles as "glb".

    A `level_count` of 8 gives 21,845 tiles.
    """
    landscape = Landscape(level_count, {"pnts": 32, "glb": 12}[suffix], suffix)

    def write_tileset(path: Path) -> None:
        for name in landscape.list_content_names():
            (path.parent / name).write_bytes(landscape.encode_file(name))
        path.write_bytes(landscape.encode_explicit_tileset())

    return _write_if_missing(output_directory / f"{suffix}-{level_count}" / "tileset.json", write_tileset)


def generate_splat_file(
    data_directories: list[Path], output_directory: Path, splat_count: int = 10_000_000
) -> Path:
    return _write_if_missing(
        output_directory / f"splats-{splat_count}.ply",
        lambda path: write_ply(data_directories, list(CAPTURES), splat_count, path),
    )


def generate_scan(output_directory: Path, point_count: int = 20_000_000) -> Path:
    return _write_if_missing(
        output_directory / f"scan-{point_count}.laz", lambda path: write_scan(path, point_count)
    )
