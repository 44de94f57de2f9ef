"""Defines the plan grid of a surface model, and the samples and surfaces on it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from viewer.core.arrays import Array, Floats, Indices, Mask
from viewer.core.errors import UsageError
from viewer.geo import planar
from viewer.geo.rasters import dilate, sum_blocks

OVERSAMPLING = 2
"""Samples are collected on a raster with this many cells along each side of a grid cell."""
_DEFAULT_CELL_COUNT, _MAX_CELL_COUNT, _MAX_DEFAULT_SIDE = 320**2, 1024**2, 4096
# Data just outside an outline gives the outer boundary of a gap that crosses it.
_MARGIN_FRACTION = 0.04


@dataclass(frozen=True, eq=False)
class PlanGrid:
    """Covers `outline`, whose rows are x, y and height in `frame`. Row 0 is the southernmost."""

    frame: planar.TangentFrame
    outline: Floats
    origin: Floats
    cell_size: float
    shape: tuple[int, int]

    @classmethod
    def from_outline(
        cls, frame: planar.TangentFrame, outline: Floats, max_cell_size: float | None
    ) -> PlanGrid:
        spans = np.ptp(outline[:, :2], axis=0)
        margin = max(_MARGIN_FRACTION * spans.min(), 2 * spans.max() / _MAX_DEFAULT_SIDE)
        width, length = (spans + 2 * margin).tolist()
        cell_size = max(
            math.sqrt(width * length / _DEFAULT_CELL_COUNT), max(width, length) / _MAX_DEFAULT_SIDE
        )
        if max_cell_size and max_cell_size < (min_cell_size := math.sqrt(width * length / _MAX_CELL_COUNT)):
            # The extra 1% keeps the suggested size valid after it is rounded.
            raise UsageError(
                f"cell is {max_cell_size:g}; expected at least {1.01 * min_cell_size:.3g} for this outline"
            )
        cell_size = min(cell_size, max_cell_size or cell_size)
        shape = math.ceil(length / cell_size), math.ceil(width / cell_size)
        return cls(frame, outline, outline[:, :2].min(axis=0) - margin, cell_size, shape)

    @property
    def raster_shape(self) -> tuple[int, int]:
        return OVERSAMPLING * self.shape[0], OVERSAMPLING * self.shape[1]

    @cached_property
    def raster_is_inside(self) -> Mask:
        ys, xs = ((np.arange(count) + 0.5) * self.cell_size / OVERSAMPLING for count in self.raster_shape)
        return planar.rasterize_polygon(self.outline, xs + self.origin[0], ys + self.origin[1])

    @cached_property
    def inside_fractions(self) -> Floats:
        """The fraction of each cell that is inside the outline. Their sum is the outline's exact area."""
        fractions = sum_blocks(self.raster_is_inside.astype(float), OVERSAMPLING) / OVERSAMPLING**2
        is_edge = (fractions > 0) & dilate(fractions < 1, 1)
        area = abs(planar.compute_signed_area(self.outline[:, :2])) / self.cell_size**2
        fractions[is_edge] *= 1 + (area - fractions.sum()) / fractions[is_edge].sum()
        return fractions

    @cached_property
    def is_inside(self) -> Mask:
        return self.inside_fractions > 0

    def contains(self, samples: Samples) -> Mask:
        """Return which of `samples` are inside the outline."""
        return self.raster_is_inside.ravel()[samples.find_cells(self.raster_shape[1], 1 / OVERSAMPLING)]

    def get_centers(self, is_selected: Mask) -> Floats:
        """Return the plan x and y of the selected cells, one cell per row."""
        return (np.argwhere(is_selected)[:, ::-1] + 0.5) * self.cell_size + self.origin


@dataclass(frozen=True, eq=False)
class Samples:
    """`x` and `y` are in cells from the grid's origin, and `z` is in cells above the grid's tangent plane."""

    x: Floats
    y: Floats
    z: Floats
    point_counts: Array
    """The number of points that each sample was chosen from."""

    def __len__(self) -> int:
        return len(self.z)

    def __getitem__(self, selection: Mask | Indices | slice) -> Samples:
        return Samples(*(column[selection] for column in vars(self).values()))

    def find_cells(self, column_count: int, cell_size: float = 1) -> Indices:
        """Return each sample's flat index in a raster of `column_count` columns of `cell_size` cells."""
        return (self.y / cell_size).astype(np.intp) * column_count + (self.x / cell_size).astype(np.intp)


@dataclass(frozen=True, eq=False)
class Surface:
    """Heights and lengths are in cells, as in `Samples`."""

    heights: Floats
    """Three rasters: the estimate from all samples, and those from each half of them. Their differences
    measure the sampling error. They are valid only where `is_measured`."""
    is_measured: Mask
    bin_size: float
    """The side of the squares over which samples were averaged."""
    noise: float
    """The standard deviation of the samples about the surface."""
