"""Builds simple scenes with known analysis results, as points, meshes or splats."""

import numpy as np

from tests.builders import (
    build_box,
    build_glb,
    build_point_cloud,
    build_point_grid,
    build_tile,
    write_tileset,
)
from tests.mesh_builders import build_corners, build_material, build_mesh_parts
from tests.splat_builders import build_splat_glb, create_uniform_gaussians

GRAY = (128, 128, 128)
GROUND_BOUNDS = (-40, 40), (-40, 40)
CONTENT_KINDS = ["points", "mesh", "splats"]


def sample_wall(x, y, top, step):
    """Return points on a vertical wall at `x` that spans the range `y`, up to the height `top`."""
    grid = build_point_grid(y, (0, top), x, step)
    return grid[:, [2, 0, 1]] + [0, 0, step / 2]


def build_surface_tile(kind, positions, rectangle, step):
    volume = build_box(*zip(positions.min(axis=0) - step, positions.max(axis=0) + step, strict=True))
    if kind == "mesh":
        return build_tile(
            volume, build_glb(*build_mesh_parts(rectangle, build_material(GRAY, doubleSided=True)))
        )
    if kind == "splats":
        return build_tile(volume, build_splat_glb(create_uniform_gaussians(positions, GRAY, 0.6 * step)))
    return build_tile(volume, build_point_cloud(positions, GRAY))


def write_wall_scene(directory, kind="points", step=0.2, wall_step=None, top=3, extra_tiles=()):
    """Write a tileset of level ground with a wall of height `top` at x = 0, and return its path."""
    wall_step = wall_step or step
    tiles = [
        build_surface_tile(
            kind, build_point_grid(*GROUND_BOUNDS, 0, step), build_corners(*GROUND_BOUNDS), step
        ),
        *extra_tiles,
    ]
    if top:
        wall = build_corners(GROUND_BOUNDS[1], (0, top))[:, [2, 0, 1]]
        tiles.append(
            build_surface_tile(kind, sample_wall(0, GROUND_BOUNDS[1], top, wall_step), wall, wall_step)
        )
    return write_tileset(
        directory, build_tile(build_box(*GROUND_BOUNDS, (-1, 12)), error=1000, children=tiles)
    )


def create_house(kind):
    """Return a tile for each face of a closed cube of side 10, the floor first."""
    grid, rectangle = build_point_grid((0, 10), (0, 10), 0, 0.2), build_corners((0, 10), (0, 10))
    faces = [
        (np.roll(np.eye(3, dtype="f4"), shift, axis=1), offset) for shift in range(3) for offset in (0, 10)
    ]
    return [
        build_surface_tile(kind, grid @ axes + offset * axes[2], rectangle @ axes + offset * axes[2], 0.2)
        for axes, offset in faces
    ]
