"""Defines the original coordinate system of a converted scan, as its tileset records it."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from viewer.core.arrays import Floats
from viewer.geo.geographic_bounds import GeographicBounds

type _Label = Annotated[str, Meta(max_length=200)]
type _UnitMeters = Annotated[float, Meta(ge=1e-9, le=1e9)]
type _Degrees = Annotated[float, Meta(ge=-720, le=720)]
type _Row = Annotated[tuple[Annotated[float, Meta(ge=-1e5, le=1e5)], ...], Meta(min_length=1)]


class GeoidSamples(Struct, frozen=True, cache_hash=True):
    """The height of a vertical datum above the ellipsoid, in meters, on a regular grid over `bounds`."""

    bounds: tuple[_Degrees, _Degrees, _Degrees, _Degrees]
    rows: Annotated[tuple[_Row, ...], Meta(min_length=1)]
    """The rows run from south to north, and each row from west to east."""

    def __post_init__(self) -> None:
        if len(row_lengths := set(map(len, self.rows))) > 1:
            raise ValueError(f"rows have lengths {sorted(row_lengths)}; expected a rectangular grid")

    def interpolate_heights(self, longitudes: Floats, latitudes: Floats) -> Floats:
        """Interpolate bilinearly. Outside `bounds`, the value at the nearest edge is returned."""
        bounds, grid = GeographicBounds(*self.bounds), np.pad(self.rows, (0, 1), "edge")
        longitudes, latitudes = bounds.clamp_points(longitudes, latitudes)
        x = np.interp(longitudes, [bounds.west, bounds.east], [0, grid.shape[1] - 2])
        y = np.interp(latitudes, [bounds.south, bounds.north], [0, grid.shape[0] - 2])
        column, row = x.astype(int), y.astype(int)
        south, north = (
            grid[index, column] * (1 - x % 1) + grid[index, column + 1] * (x % 1) for index in (row, row + 1)
        )
        return south * (1 - y % 1) + north * (y % 1)


class SourceSystem(Struct, frozen=True, rename="camel", omit_defaults=True, cache_hash=True):
    """The CRS of a scan. The field names, in camel case, are keys in the converted tileset."""

    name: _Label
    height_datum: _Label
    height_metres: _UnitMeters
    """This is the length of the file's vertical unit."""
    grid_metres: _UnitMeters | None = None
    """This is the length of the file's horizontal unit, or None for longitude and latitude."""
    code: _Label = ""
    """This is the EPSG code of the horizontal CRS, if it has one and the file uses that CRS's unit."""
    pipeline: Annotated[str, Meta(max_length=10_000)] = ""
    """This PROJ pipeline maps the file's x and y to WGS 84 degrees. It is empty for local coordinates."""
    geoid: GeoidSamples | None = None
    """These are the offsets that the conversion added to the file's heights, if any."""

    @property
    def label(self) -> str:
        return f"{self.name}, {self.code}" if self.code else self.name


def interpolate_geoid(grids: Sequence[GeoidSamples], longitudes: Floats, latitudes: Floats) -> Floats:
    """Return the geoid's height at each point, from the nearest of `grids`."""
    distances = [GeographicBounds(*grid.bounds).measure_distances(longitudes, latitudes) for grid in grids]
    heights = np.array([grid.interpolate_heights(longitudes, latitudes) for grid in grids])
    return np.take_along_axis(heights, np.argmin(distances, axis=0, keepdims=True), axis=0)[0]
