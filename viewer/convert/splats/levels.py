"""Builds each region's tiles from the leaves up, and computes the geometric error of each parent."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from viewer.convert.splats.grid_cells import find_cell_size
from viewer.convert.splats.merging import merge_gaussians
from viewer.convert.splats.moments import Moments
from viewer.convert.splats.precision import split_by_precision
from viewer.convert.splats.tileset_writer import DEFAULT_SSE, Tile, write_tile
from viewer.formats.splats import Splats
from viewer.formats.spz_writer import MAX_DYNAMIC_RANGE

_REDUCTION_FACTOR = 5.3
_MAX_TOP_SPLAT_COUNT = 8000
_MIN_PIXEL_SIZE_RATIO = 1.25
_TRAINING_BLUR_PX2 = 0.3


@dataclass(frozen=True, eq=False)
class Branch:
    """Stores sibling tiles and the data that is needed to build their parent."""

    tiles: list[Tile]
    moments: Moments
    template: Splats
    """An empty set of splats with the transform and flags of the tiles."""
    pixel_size: float = 0
    """The smallest world-space pixel size for which the tiles have sufficient detail."""
    height: int = 0


def build_leaf(output_directory: Path, name: str, splats: Splats) -> Branch:
    tiles = [
        write_tile(output_directory, f"0/{name}{f'-{index}' if index else ''}.glb", [part])
        for index, part in enumerate(split_by_precision(splats))
    ]
    return Branch(tiles, Moments.from_splats(splats), splats[np.arange(0)])


def build_parent(output_directory: Path, name: str, children: Sequence[Branch]) -> Branch:
    template, tiles = children[0].template, [tile for child in children for tile in child.tiles]
    moments = Moments.concatenate([child.moments for child in children])
    target_count = max(int(len(moments) / _REDUCTION_FACTOR), 1)
    height = 1 + max(child.height for child in children)
    pixel_size = find_cell_size(moments, target_count, _compute_min_pixel_size(moments, children))
    blur_variance = 0 if template.is_antialiased else _TRAINING_BLUR_PX2 * pixel_size**2
    moments = merge_gaussians(moments, target_count, pixel_size, blur_variance)
    tile = write_tile(
        output_directory,
        f"{height}/{name}.glb",
        [moments.to_splats(template, blur_variance)],
        DEFAULT_SSE * pixel_size,
        tiles,
    )
    return Branch([tile], moments, template, pixel_size, height)


def add_top_levels(output_directory: Path, name: str, branch: Branch) -> Branch:
    """Add parents above `branch` until the top one is small enough for a first frame or a distant view."""
    while len(branch.moments) > _MAX_TOP_SPLAT_COUNT:
        branch = build_parent(output_directory, name, [branch])
    return branch


def _compute_min_pixel_size(moments: Moments, children: Sequence[Branch]) -> float:
    sizes = moments.sizes
    return max(
        _MIN_PIXEL_SIZE_RATIO * max(child.pixel_size for child in children),
        # Coincident splats fit in any cell, but differ in appearance by about their size.
        float(np.quantile(sizes, 0.25)) / 2,
        max(float(np.ptp(moments.means, axis=0).max()), float(sizes.max()), 1e-9) / MAX_DYNAMIC_RANGE,
    )
