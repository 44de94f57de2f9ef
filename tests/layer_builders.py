"""Writes two small tilesets that are easy to tell apart when they are layers of one scene."""

import numpy as np

from tests.builders import RED, WHITE, build_box, build_grid_tile, build_tile, write_tileset
from tests.mesh_builders import build_rectangle_tile
from tests.splat_builders import build_splat_glb, create_uniform_gaussians


def write_ground_tileset(directory, color=WHITE):
    """Write 6,400 points on a 40 by 40 square that is centered on the origin. Return the tileset's path."""
    return write_tileset(directory, build_grid_tile((-20, 20), (-20, 20), 0, 0.5, color))


def write_strip_tileset(directory, kind="points"):
    """Write a red strip, 2 wide in x and 16 long in y, centered on (0, 0, 5). Return the tileset's path.

    `kind` is "points", "mesh" or "splats".
    """
    x, y = (-1, 1), (-8, 8)
    if kind == "splats":
        splats = create_uniform_gaussians([(0, north, 5) for north in np.arange(-8, 8.1, 0.1)], RED, 0.5)
        root = build_tile(build_box(x, y, (4, 6)), build_splat_glb(splats))
    else:
        root = build_rectangle_tile(x, y, 5, RED) if kind == "mesh" else build_grid_tile(x, y, 5, 0.2, RED)
    return write_tileset(directory, root)
