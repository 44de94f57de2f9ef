"""Describes how heights, attributes, classes or tiles map to the colors of a palette."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

import numpy as np

from viewer.core.arrays import Array, Floats, Indices, compute_lengths
from viewer.document.settings import Settings
from viewer.geo import ellipsoid
from viewer.geo.site import Site
from viewer.geo.volumes import BoundingVolumes
from viewer.style.height_scale import HeightScale, ValueRange
from viewer.style.palettes import PALETTE_SIZE

RGB, HEIGHT, LEVEL, TILE = BUILT_IN_COLOR_MODES = ("rgb", "height", "level", "tile")


class ColorMappingKind(IntEnum):
    """The color mapping shader uses the same values."""

    HEIGHT, BY_TILE, VALUE, CLASS = range(4)


class TileColumns(Protocol):
    """The columns of the tile tree that determine the color of a tile."""

    @property
    def parents(self) -> Array: ...
    @property
    def depths(self) -> Array: ...
    @property
    def volumes(self) -> BoundingVolumes: ...


@dataclass(frozen=True, eq=False)
class ColorMapping:
    name: str
    kind: ColorMappingKind
    palette: Floats
    site: Site
    value_range: ValueRange = (0, 1)

    def get_palette_indices(self, tree: TileColumns, tiles: Indices) -> Indices:
        """Return a palette index for each of `tiles`, which is independent of the order of loading."""
        # A tileset's root is a child of the source tile, but a single content file is the source tile.
        levels = tree.depths[tiles] - (tree.parents[tiles] >= 0)
        if self.name == LEVEL:
            return levels % PALETTE_SIZE
        seeds = tree.volumes[tiles].centers @ [12.9898, 78.233, 37.719]
        return (np.sin(seeds + levels) * 43758.5453 % 1 * PALETTE_SIZE).astype(int) % PALETTE_SIZE


def maps_meshes(color_mapping: ColorMapping | None) -> bool:
    """Return whether `color_mapping` colors meshes. The other kinds need the attributes of points."""
    kinds = ColorMappingKind.HEIGHT, ColorMappingKind.BY_TILE
    return color_mapping is not None and color_mapping.kind in kinds


def get_world_color_range(site: Site, settings: Settings) -> ValueRange | None:
    """Return `settings.color_range`, with heights converted to those of world coordinates."""
    if settings.color_range and settings.color_by == HEIGHT:
        return HeightScale.from_settings(site, settings).to_world_range(settings.color_range)
    return settings.color_range


def get_display_color_range(
    site: Site, settings: Settings, world_range: ValueRange | None
) -> ValueRange | None:
    """Return the `color_range` setting for which `get_world_color_range` returns `world_range`."""
    if world_range and settings.color_by == HEIGHT:
        return HeightScale.from_settings(site, settings).to_display_range(world_range)
    return world_range


def get_height_reference(site: Site) -> tuple[float, float]:
    """Return the height of the center of `site`, and the curvature of level surfaces there."""
    if site.is_on_globe:
        return float(ellipsoid.to_geodetic(site.bulk_center)[2]), 1 / ellipsoid.RADIUS
    return float(site.bulk_center[2]), 0


def compute_heights(positions: Floats, site: Site) -> Floats:
    """Return the heights of `positions`, as the color mapping shader computes them.

    On the globe they are above the ellipsoid, which is approximated by a sphere. Elsewhere they are z.
    """
    (center_height, curvature), offsets = get_height_reference(site), positions - site.bulk_center
    rise = 2 * offsets @ site.axes[2] + curvature * compute_lengths(offsets) ** 2
    return center_height + rise / (1 + np.sqrt(np.maximum(1 + curvature * rise, 0)))
