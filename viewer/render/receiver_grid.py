"""Bounds the positions that are tested against a depth map, so that casters in front of none are culled."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from viewer.core.arrays import Floats
from viewer.geo import rasters
from viewer.geo.view import View

_MAX_SIDE_CELLS, _MIN_CELL_PX = 256, 4
_MAX_RADIUS_CELLS = 24


@dataclass(frozen=True, eq=False)
class ReceiverGrid:
    """A coarse grid over a parallel view. `shaders/include/receiver_grid.glsl` reads it."""

    cell_px: int
    max_depths: Floats
    """By radius in cells, row and column: the greatest depth of any receiver within that radius."""

    @classmethod
    def from_spheres(cls, view: View, centers: Floats, radius: float) -> Self:
        """The receivers lie in spheres of `radius` around the world positions `centers`."""
        cell_px = max(math.ceil(max(view.size) / _MAX_SIDE_CELLS), _MIN_CELL_PX)
        positions, cell_counts = view.to_view(centers), -(-np.array(view.size) // cell_px)
        cells = (positions[:, :2] * view.scale + np.divide(view.size, 2)) / cell_px
        columns, rows = cells.clip(0, cell_counts - 1).astype(int).T
        depths = np.full(cell_counts[::-1], -np.inf, np.float32)
        np.maximum.at(depths, (rows, columns), (positions[:, 2] + radius).astype(np.float32))
        levels = [rasters.dilate(depths, math.ceil(radius * view.scale / cell_px))]
        for _ in range(_MAX_RADIUS_CELLS):
            levels.append(rasters.dilate(levels[-1], 1))
        return cls(cell_px, np.array(levels))
