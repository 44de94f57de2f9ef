"""Defines the fixed-size pages in which the GPU cache stores tile content."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from viewer.content.attributes import PointAttributes
from viewer.content.mesh_batches import MeshBatch, compute_gpu_bytes, get_texture_sizes
from viewer.content.mesh_resolution import MeshResolution, measure_resolution
from viewer.content.shared_sizes import SharedSizes
from viewer.core.arrays import Array, Floats

PAGE_TEXELS = 1024
PAGE_BYTES = PAGE_TEXELS * 8
NO_CHILD = -1

# The kinds of page. That of splats is SPLATS plus their degree of spherical harmonics.
POINTS, SPLATS = 0, 1

# The metadata of a page. Lengths are in layer space.
#   center, radius             the bounding sphere of the positions
#   step                       the quantization step of the positions, which are offsets from the center
#   splat_radius, splat_width  the largest radius and the median width of the splats
#   value_low, value_step      the origin and the quantization step of the active attribute
#   spacing                    zero, unless the points are much sparser or denser than those of their tile
#   child, is_ambiguous        `ChildAssignment.children` and `is_ambiguous`, which all elements share
#   is_linear                  whether the colors of the splats are linear
#   is_scattered               whether the points of the tile fill a volume, as noise does
PAGE_DTYPE = np.dtype(
    [
        ("center", "f8", 3),
        ("value_low", "f8"),
        ("value_step", "f4"),
        ("radius", "f4"),
        ("splat_radius", "f4"),
        ("splat_width", "f4"),
        ("spacing", "f4"),
        ("step", "f4"),
        ("count", "u4"),
        ("child", "i4"),
        ("is_ambiguous", "?"),
        ("kind", "u1"),
        ("is_linear", "?"),
        ("is_scattered", "?"),
    ],
    align=True,
)


class ContentSize(NamedTuple):
    cost: int = 0
    """The size in the cache, in pages."""
    point_count: int = 0
    splat_count: int = 0
    triangle_count: int = 0


@dataclass(frozen=True, eq=False)
class PackedContent:
    """A tile in layer space, ready to upload. `texels` has a row of 64-bit texels for each of `pages`."""

    pages: Array
    texels: Array
    spacing: float
    outline_positions: Floats
    """Positions that bound the content. For splats, they bound only the bulk."""
    sample_positions: Floats
    """Actual positions from all of the content."""
    child_areas: Floats
    """See `ChildAssignment.areas`."""
    batches: list[MeshBatch] = field(default_factory=list)
    attributes: PointAttributes = field(default_factory=PointAttributes)
    is_unlit: bool = True
    """Whether every opaque part has its own color, and has no normals for lighting."""

    @property
    def sparse_spacing(self) -> float:
        """The spacing of the sparsest surface in the tile."""
        return max([self.spacing, *self.pages["spacing"].tolist()])

    @property
    def point_area(self) -> float:
        """The area of the surface that the points sample."""
        columns = (self.pages[name].tolist() for name in ("kind", "count", "spacing"))
        areas = (
            count * (spacing or self.spacing) ** 2
            for kind, count, spacing in zip(*columns, strict=True)
            if kind == POINTS
        )
        return sum(filter(math.isfinite, areas))

    @cached_property
    def size(self) -> ContentSize:
        counts, triangle_count = self.pages["count"], sum(batch.triangle_count for batch in self.batches)
        splat_count = sum(counts[self.pages["kind"] != POINTS].tolist())
        return ContentSize(self.cost, sum(counts.tolist()) - splat_count, splat_count, triangle_count)

    @cached_property
    def mesh_resolution(self) -> MeshResolution:
        return measure_resolution(self.batches)

    @cached_property
    def cost(self) -> int:
        """Its size in the cache, in pages."""
        return len(self.pages) + -(-compute_gpu_bytes(self.batches) // PAGE_BYTES)

    @cached_property
    def shared_costs(self) -> SharedSizes:
        """The parts of `cost` that count once for all tiles that share them."""
        return {key: size // PAGE_BYTES for key, size in get_texture_sizes(self.batches).items()}
