"""Converts world positions to display coordinates: a scan's own system, a selected grid, or WGS 84."""

import math
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from viewer.core.arrays import Floats
from viewer.geo import ellipsoid
from viewer.geo.datums import ELLIPSOIDAL, describe_datum, get_datum_label
from viewer.geo.geographic_bounds import GeographicBounds
from viewer.geo.site import UNKNOWN_UNIT, Site
from viewer.geo.source_system import SourceSystem, interpolate_geoid
from viewer.geo.units import Unit, get_unit, identify_unit

if TYPE_CHECKING:
    from viewer.geo.crs_conversion import Converter

type SourceSystems = tuple[SourceSystem | None, ...]

DEGREES = "°"
_GEOGRAPHIC_AXES, _GRID_AXES = ("longitude", "latitude", "height"), ("easting", "northing", "height")
_METER = get_unit("m")


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Calling an instance converts world positions to x and y in `grid_unit` and z in `height_unit`."""

    system: str = "WGS 84"
    axis_names: tuple[str, str, str] = _GEOGRAPHIC_AXES
    grid_unit: str = DEGREES
    """On the globe this is always the unit of `system`, regardless of `linear_unit`."""
    datum: str = ELLIPSOIDAL
    """This labels the vertical datum of the heights."""
    linear_unit: Unit = _METER
    vertical_unit: Unit = _METER
    is_on_globe: bool = True
    remarks: tuple[str, ...] = ()
    convert_positions: Converter | None = None
    convert_heights: Converter | None = None

    @property
    def unit(self) -> str:
        """This is the name of the unit of lengths, areas and volumes."""
        return self.linear_unit.name

    @property
    def meters_per_unit(self) -> float:
        """This is the length of `unit` in world units, which are meters on the globe."""
        return self.linear_unit.meters

    @property
    def height_unit(self) -> str:
        return self.vertical_unit.name

    @property
    def is_geographic(self) -> bool:
        return self.axis_names == _GEOGRAPHIC_AXES

    def __call__(self, positions: ArrayLike) -> Floats:
        values = np.array(positions, float)
        if not self.is_on_globe:
            return values / self.meters_per_unit
        longitudes, latitudes, heights = ellipsoid.to_geodetic(values)
        geodetic = np.degrees(longitudes), np.degrees(latitudes), heights
        x, y = self.convert_positions(*geodetic) if self.convert_positions else geodetic[:2]
        z = self.convert_heights(*geodetic) if self.convert_heights else heights
        return np.stack([x, y, z / self.vertical_unit.meters], axis=-1)

    def get_height_shift(self, position: ArrayLike) -> float:
        """Return the offset in meters from a world height to a height above `datum`, at `position`."""
        if not self.convert_heights:
            return 0
        longitude, latitude, height = ellipsoid.to_geodetic(np.array(position, float))
        shift = self.convert_heights(np.degrees(longitude), np.degrees(latitude), height) - height
        return float(shift) if math.isfinite(shift) else 0  # PROJ returns infinity far outside a grid.

    def to_display_height(self, world_height: float, position: ArrayLike) -> float:
        """Return `world_height` in `height_unit` above `datum`, which is evaluated at `position`."""
        return (world_height + self.get_height_shift(position)) / self.vertical_unit.meters

    def to_world_height(self, display_height: float, position: ArrayLike) -> float:
        """Invert `to_display_height`."""
        return display_height * self.vertical_unit.meters - self.get_height_shift(position)


def parse_epsg_code(value: Any) -> str:
    """Return `value` as "EPSG:N" for a projected or geographic CRS, or "EPSG:N+M" with a vertical CRS."""
    expected = "the EPSG code of a grid, such as 26910, or 26910+5703 with a height datum"
    if not (
        codes := re.fullmatch(r"(?:EPSG:)?(\d{4,6})(?:\+(?:EPSG:)?(\d{4,6}))?", str(value).strip().upper())
    ):
        raise ValueError(expected)
    import pyproj

    try:
        crs = pyproj.CRS(code := "EPSG:" + "+".join(filter(None, codes.groups())))
    except pyproj.exceptions.CRSError:
        raise ValueError(expected) from None
    if not (crs.is_projected or crs.is_geographic):
        raise ValueError(expected)
    return code


def get_site_coordinates(site: Site, code: str | None, unit: str | None) -> Coordinates:
    """Return the coordinates of `site` for the settings `crs` and `units`."""
    return create_coordinates(site.location, code, unit, site.height_datum, site.source_systems)


@lru_cache(maxsize=8)
def create_coordinates(
    location: tuple[float, float] | None,
    code: str | None,
    unit: str | None,
    world_datum: str = "",
    sources: SourceSystems = (),
) -> Coordinates:
    """Return the display coordinates at `location`, which is None for data that is not on the globe.

    If `code` or `unit` is None, that of the first of `sources` applies. If `world_datum` is set, world
    heights are above that datum instead of the ellipsoid, and are not converted.
    """
    if location is None:
        return _create_local(code, unit, sources)
    bounds, source = GeographicBounds.from_points(*location), next(filter(None, sources), None)
    coordinates = Coordinates(datum=world_datum or ELLIPSOIDAL)
    if source and (code is None or code == source.code):
        coordinates = _apply_source_heights(_apply_source_grid(coordinates, source), sources)
    elif code:
        coordinates = _apply_code(coordinates, code, bounds, sources)
    return (
        replace(coordinates, linear_unit=get_unit(unit), vertical_unit=get_unit(unit))
        if unit
        else coordinates
    )


def _create_local(code: str | None, unit: str | None, sources: SourceSystems) -> Coordinates:
    warnings = [f"The data is not on the globe, so {code} is not applied."] * bool(code)
    declared_units = {source.height_metres if source else None for source in sources}
    data_unit_meters = declared_units.pop() if len(declared_units) == 1 else None
    if unit:
        display_unit = Unit(unit, get_unit(unit).meters / (data_unit_meters or 1))
        if not data_unit_meters:
            warnings.append("The data declares no unit, so it is assumed to be in metres.")
    else:
        display_unit = Unit(identify_unit(data_unit_meters).name if data_unit_meters else UNKNOWN_UNIT, 1)
    axes = "x", "y", "z"
    return Coordinates(
        "The data's own",
        axes,
        display_unit.name,
        "data's own zero",
        display_unit,
        display_unit,
        False,
        (*warnings,),
    )


def _apply_source_grid(base: Coordinates, source: SourceSystem) -> Coordinates:
    from viewer.geo.crs_conversion import invert_pipeline

    vertical_unit = identify_unit(source.height_metres)
    linear_unit = identify_unit(source.grid_metres) if source.grid_metres else vertical_unit
    if converter := invert_pipeline(source.pipeline):
        axis_names, grid_unit = (
            (_GRID_AXES, linear_unit.name) if source.grid_metres else (_GEOGRAPHIC_AXES, DEGREES)
        )
        base = replace(
            base, system=source.label, axis_names=axis_names, grid_unit=grid_unit, convert_positions=converter
        )
    else:
        base = _add_warning(
            base, f"Coordinates are not in {source.name}: PROJ cannot run the conversion's pipeline here."
        )
    return replace(base, linear_unit=linear_unit, vertical_unit=vertical_unit)


def _apply_source_heights(base: Coordinates, sources: SourceSystems) -> Coordinates:
    """Invert the geoid shifts of the conversions, if all `sources` have the same vertical datum."""
    shifted = [source for source in sources if source and source.geoid]
    datums = {source.height_datum for source in shifted}
    if not shifted or base.datum != ELLIPSOIDAL:
        return base
    if len(shifted) < len(sources) or len(datums) > 1:
        return _add_warning(base, "Heights are ellipsoidal, since the layers' files do not share a datum.")
    grids = [source.geoid for source in shifted if source.geoid]

    def convert_heights(longitudes: Floats, latitudes: Floats, heights: Floats) -> Floats:
        return heights - interpolate_geoid(grids, longitudes, latitudes)

    return replace(base, datum=datums.pop(), convert_heights=convert_heights)


def _apply_code(
    base: Coordinates, code: str, bounds: GeographicBounds, sources: SourceSystems
) -> Coordinates:
    from pyproj import CRS

    from viewer.geo.crs_conversion import find_height_converter

    grid_code, _, vertical_code = code.partition("+")
    source = next((source for source in sources if source and source.code == grid_code), None)
    base = _apply_source_grid(base, source) if source else base
    if not base.convert_positions:
        base = _apply_grid_code(replace(base, remarks=()), grid_code, bounds)
    if not vertical_code:
        return base
    vertical = (compound := CRS(code)).sub_crs_list[1]
    datum = get_datum_label(vertical.name)
    base = replace(base, vertical_unit=identify_unit(vertical.axis_info[0].unit_conversion_factor))
    if (with_source_heights := _apply_source_heights(base, sources)).datum == datum:
        return with_source_heights
    if base.datum != ELLIPSOIDAL:
        datum_description = describe_datum(base.datum)
        return _add_warning(
            base, f"Heights are the data's own ({datum_description}), and are not converted to {datum}."
        )
    if converter := find_height_converter(compound, bounds):
        return replace(base, datum=datum, convert_heights=converter)
    return _add_warning(base, f"Heights are ellipsoidal, not {datum}: PROJ has no geoid grid for it here.")


def _apply_grid_code(base: Coordinates, code: str, bounds: GeographicBounds) -> Coordinates:
    from pyproj import CRS
    from pyproj.exceptions import ProjError

    from viewer.geo.crs_conversion import invert_pipeline
    from viewer.geo.proj import is_in_area_of_use, select_operation

    crs = CRS(code).to_2d()
    try:
        operation = select_operation(crs, bounds)
    except ProjError:  # PROJ does not implement every EPSG projection method.
        operation = None
    if not (operation and (converter := invert_pipeline(operation.pipeline))):
        return _add_warning(base, f"Coordinates are not in {crs.name}: PROJ cannot convert to it.")
    if not is_in_area_of_use(crs, *bounds.center):
        base = _add_warning(
            base, f"{crs.name} is used outside its area of use, so its coordinates are distorted."
        )
    elif operation.description:
        base = _add_warning(base, f"The shift from WGS 84 is {operation.description}.")
    base = replace(base, system=f"{crs.name}, {code}", convert_positions=converter)
    if not crs.is_projected:
        return base
    unit = identify_unit(crs.axis_info[0].unit_conversion_factor)
    return replace(base, axis_names=_GRID_AXES, grid_unit=unit.name, linear_unit=unit, vertical_unit=unit)


def _add_warning(coordinates: Coordinates, warning: str) -> Coordinates:
    return replace(coordinates, remarks=(*coordinates.remarks, warning))
