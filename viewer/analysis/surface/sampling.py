"""Collects one layer's samples on a plan grid, in memory that does not grow with the data."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from viewer.analysis.surface.grid import OVERSAMPLING, PlanGrid, Samples
from viewer.content.attributes import CLASSIFICATION, get_numeric_columns
from viewer.core.arrays import Array, Indices, Mask
from viewer.core.tasks import TaskSteps
from viewer.geo import asprs, triangles
from viewer.streaming.tile_reader import VolumePredicate, WorldMesh, WorldPart, WorldPoints
from viewer.style.visibility_filter import VisibilityFilter

_POINTS_PER_STEP = 1 << 16


class Sampler:
    """Keeps one random point and the top of the meshes in each raster cell.

    Equal areas thus have equal weight, however much denser one part of a scan is than another.
    """

    def __init__(
        self,
        grid: PlanGrid,
        predicate: VolumePredicate,
        visibility_filter: VisibilityFilter,
        excluded_classes: Sequence[int],
    ) -> None:
        self._grid, self._predicate = grid, predicate
        self._visibility_filter, self._excluded_classes = visibility_filter, excluded_classes
        self._random = np.random.default_rng(0)
        cell_count = grid.raster_shape[0] * grid.raster_shape[1]
        self._priorities, self._point_counts = np.zeros(cell_count, np.float32), np.zeros(cell_count, np.intp)
        self._positions, self._mesh_tops = np.zeros((3, cell_count), np.float32), np.full(cell_count, np.nan)
        self.excluded_counts = Counter[str]()
        """The points inside the outline that were excluded, by reason."""

    def add_part(self, part: WorldPart) -> TaskSteps[None]:
        """Add `part` in steps, none of which waits for tiles."""
        if isinstance(part, WorldPoints):
            columns = get_numeric_columns(part.attributes)
            for start in range(0, len(part.positions), _POINTS_PER_STEP):
                block = slice(start, start + _POINTS_PER_STEP)
                flags = {
                    name: columns[name][block] for name in (CLASSIFICATION, "withheld") if name in columns
                }
                self._add_points(part.positions[block], flags)
                yield None
        elif part.part.indices.shape[1] == 3:
            yield from self._add_mesh(part)

    def get_point_samples(self) -> Samples:
        cells = np.flatnonzero(self._point_counts)
        x, y, z = self._positions.take(cells, axis=1)
        return Samples(x, y, z, self._point_counts[cells])

    def get_mesh_samples(self) -> Samples:
        cells = np.flatnonzero(np.isfinite(self._mesh_tops))
        y, x = ((np.array(np.divmod(cells, self._grid.raster_shape[1])) + 0.5) / OVERSAMPLING).astype(
            np.float32
        )
        return Samples(x, y, self._mesh_tops[cells].astype(np.float32), np.zeros(len(cells), np.intp))

    def _add_points(self, world_positions: Array, flags: dict[str, Array]) -> None:
        grid = self._grid
        offsets = (
            grid.frame.to_local(world_positions).T - np.array([*grid.origin, grid.frame.height])[:, None]
        )
        positions = (offsets / grid.cell_size).astype(np.float32, order="C")
        x, y, _ = positions
        is_kept = (x >= 0) & (x < grid.shape[1]) & (y >= 0) & (y < grid.shape[0])
        rows = np.flatnonzero(is_kept & self._visibility_filter.contains_positions(world_positions, flags))
        column, row = (OVERSAMPLING * positions[:2].take(rows, axis=1)).astype(np.intp)
        cells = row * grid.raster_shape[1] + column
        if flags:
            is_kept = self._exclude_points({name: values[rows] for name, values in flags.items()}, cells)
            rows, cells = rows[is_kept], cells[is_kept]
        priorities = self._random.random(len(rows), np.float32)
        np.maximum.at(self._priorities, cells, priorities)
        np.add.at(self._point_counts, cells, 1)
        is_selected = priorities == self._priorities[cells]
        self._positions[:, cells[is_selected]] = positions.take(rows[is_selected], axis=1)

    def _exclude_points(self, flags: dict[str, Array], cells: Indices) -> Mask:
        """Count the points that `flags` exclude, and return which points remain."""
        is_kept = flags["withheld"] == 0 if "withheld" in flags else np.ones(len(cells), bool)
        is_inside = self._grid.raster_is_inside.ravel()[cells]
        self.excluded_counts["withheld"] += int(np.count_nonzero(is_inside & ~is_kept))
        for code in self._excluded_classes if CLASSIFICATION in flags else ():
            is_excluded = is_kept & (flags[CLASSIFICATION] == code)
            self.excluded_counts[asprs.get_class_name(code)] += int(np.count_nonzero(is_inside & is_excluded))
            is_kept &= ~is_excluded
        return is_kept

    def _add_mesh(self, mesh: WorldMesh) -> TaskSteps[None]:
        grid, raster_cell_size = self._grid, self._grid.cell_size / OVERSAMPLING
        for _, corners in mesh.iter_primitives(self._predicate):
            corners = grid.frame.to_local(corners)
            corners[..., :2] = (corners[..., :2] - grid.origin) / raster_cell_size - 0.5
            for indices, heights in triangles.rasterize_triangles(corners, grid.raster_shape):
                if self._visibility_filter.clip:
                    positions = np.column_stack([(indices + 0.5) * raster_cell_size + grid.origin, heights])
                    heights = np.where(
                        self._visibility_filter.contains_positions(grid.frame.to_world(positions)),
                        heights,
                        np.nan,
                    )
                cells = indices[:, 1] * grid.raster_shape[1] + indices[:, 0]
                np.fmax.at(self._mesh_tops, cells, (heights - grid.frame.height) / grid.cell_size)
                yield None
