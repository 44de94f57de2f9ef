"""Selects PROJ's coordinate operations for an area. This module is slow to import."""

import math
import warnings
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from pyproj import CRS, Transformer
from pyproj.enums import TransformDirection
from pyproj.transformer import AreaOfInterest, TransformerGroup

from viewer.geo.geographic_bounds import GeographicBounds, unwrap_longitudes

if TYPE_CHECKING:
    from pyproj._crs import AreaOfUse

WGS_84, WGS_84_3D, ECEF = "EPSG:4326", "EPSG:4979", "EPSG:4978"
# Scans may extend slightly beyond their zone, and areas of use are rounded to 0.01 degrees.
_ZONE_MARGIN_DEGREES, _AREA_MARGIN_DEGREES = 1, 0.02


@dataclass(frozen=True)
class Operation:
    """One fixed operation to WGS 84. PROJ's default transformer would select one for each point."""

    pipeline: str
    """The pipeline outputs longitude and latitude in degrees or, from a geocentric CRS, ECEF meters."""
    description: str = ""
    """This phrase names the datum shift and its accuracy. It is empty if there is no shift."""
    is_reliable: bool = True
    """This is false for a ballpark operation, and for one that is used outside its area of use."""


def find_transformations(
    source: CRS | str, target: CRS | str, bounds: GeographicBounds | None
) -> TransformerGroup:
    """Return the transformations whose area intersects `bounds`, best first, excluding ballpark ones."""
    area = None
    if bounds:
        west, east = unwrap_longitudes([bounds.west, bounds.east], 0).tolist()
        area = AreaOfInterest(west, bounds.south, east, bounds.north)
    with warnings.catch_warnings(action="ignore"):  # pyproj warns about grids that are not installed.
        return TransformerGroup(source, target, always_xy=True, area_of_interest=area, allow_ballpark=False)


@lru_cache(maxsize=16)
def select_operation(crs: CRS, bounds: GeographicBounds) -> Operation:
    """Return the most accurate installed operation from `crs` to WGS 84 that covers all of `bounds`.

    The fallbacks are the one with the largest overlap, the one with the nearest area, and a ballpark one.
    """
    if crs.is_bound or not crs.is_projected or not crs.geodetic_crs:
        return _select_datum_shift(crs, bounds)
    # From a projected system, PROJ offers only the shifts whose areas intersect that system's own.
    shift = _select_datum_shift(crs.geodetic_crs, bounds)
    unprojection = Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True)
    return replace(shift, pipeline=join_pipelines(unprojection.definition, shift.pipeline))


def join_pipelines(*pipelines: str) -> str:
    """Return one PROJ pipeline that runs `pipelines`, which may also be single operations, in order."""
    return " step ".join(
        ["proj=pipeline", *(pipeline.removeprefix("proj=pipeline step ") for pipeline in pipelines)]
    )


def is_same_grid(first: CRS, second: CRS) -> bool:
    """Compare two horizontal systems, ignoring axis order, which WKT 1 often omits."""
    first, second = (crs.source_crs if crs.is_bound and crs.source_crs else crs for crs in (first, second))
    if not (first.is_projected and second.is_projected and first.geodetic_crs):
        return first.equals(second, ignore_axis_order=True)
    first_axes, second_axes = (
        sorted((axis.direction, round(axis.unit_conversion_factor, 9)) for axis in crs.axis_info)
        for crs in (first, second)
    )
    return (
        first_axes == second_axes
        and first.coordinate_operation == second.coordinate_operation
        and first.geodetic_crs.equals(second.geodetic_crs, ignore_axis_order=True)
    )


def identify_code(crs: CRS) -> str:
    """Return the code of `crs`, such as "EPSG:26910", or an empty string if it has none."""
    crs = crs.source_crs if crs.is_bound and crs.source_crs else crs
    for match in crs.list_authority("EPSG", min_confidence=25):
        if match.confidence >= 70 or is_same_grid(crs, CRS.from_epsg(match.code)):
            return f"EPSG:{match.code}"
    return ""


def is_on_wgs_84(crs: CRS) -> bool:
    datum = (crs.geodetic_crs or crs).datum
    return bool(datum and datum.name.startswith("World Geodetic System 1984"))


def is_in_area_of_use(crs: CRS, longitude: float, latitude: float) -> bool:
    return _measure_distance(crs.area_of_use, longitude, latitude) <= _ZONE_MARGIN_DEGREES


def _select_datum_shift(crs: CRS, bounds: GeographicBounds) -> Operation:
    target = ECEF if crs.is_geocentric else WGS_84
    datum = (crs.geodetic_crs or crs).name

    def list_usable(group: TransformerGroup) -> list[Transformer]:
        return [
            transformer
            for transformer in group.transformers
            if crs.is_geocentric or _is_defined_over(transformer, bounds)
        ]

    def rank_by_distance(transformer: Transformer) -> tuple[float, float]:
        return _measure_distance(transformer.area_of_use, *bounds.center), _get_accuracy(transformer)

    usable = list_usable(group := find_transformations(crs, target, bounds))
    covering = [
        transformer
        for transformer in usable
        if _measure_distance(transformer.area_of_use, *bounds.get_corners()) <= _AREA_MARGIN_DEGREES
    ]
    if covering:
        best = min(covering, key=_get_accuracy)
        if best.accuracy == 0 or is_on_wgs_84(crs):
            return Operation(best.definition)
        return Operation(best.definition, _describe_shift(best) + _describe_missing_grids(group, best))
    # A datum's offset from WGS 84 varies far less between its regions than the offset itself.
    if nearby := usable or sorted(list_usable(find_transformations(crs, target, None)), key=rank_by_distance):
        return Operation(
            nearby[0].definition,
            f"{_describe_shift(nearby[0])} in its own area and of unknown accuracy here: no transformation "
            f"from {datum} covers the data, so the nearest replaces PROJ's ballpark one",
            is_reliable=False,
        )
    with warnings.catch_warnings(action="ignore"):
        fallbacks = TransformerGroup(crs, target, always_xy=True).transformers
    ballparks = (transformer for transformer in fallbacks if "ballpark" in transformer.description.lower())
    ballpark = next(ballparks, None) or Transformer.from_crs(crs, target, always_xy=True)
    return Operation(
        ballpark.definition,
        "a ballpark transformation of unknown accuracy, which may be hundreds of metres off: "
        f"PROJ has no other from {datum}",
        is_reliable=False,
    )


def _is_defined_over(transformer: Transformer, bounds: GeographicBounds) -> bool:
    """Return whether `transformer` is finite at the corners of `bounds`. A grid may not cover its area."""
    if "grids=" not in transformer.definition:
        return True
    longitudes, latitudes = bounds.get_corners()
    corners = transformer.transform(longitudes, latitudes, direction=TransformDirection.INVERSE)
    return bool(np.isfinite(corners).all())


def _get_bounds(area: AreaOfUse) -> GeographicBounds:
    return GeographicBounds(area.west, area.south, area.east + 360 * (area.east < area.west), area.north)


def _measure_distance(area: AreaOfUse | None, longitudes: ArrayLike, latitudes: ArrayLike) -> float:
    """Return the arc in degrees from `area` to the farthest of the points."""
    return float(_get_bounds(area).measure_distances(longitudes, latitudes).max()) if area else 0


def _get_accuracy(transformer: Transformer) -> float:
    return transformer.accuracy if transformer.accuracy >= 0 else math.inf


def _get_shift_name(transformer: Transformer) -> str:
    steps = [step.name for step in transformer.operations or () if step.type_name != "Conversion"]
    return " + ".join(steps) or transformer.description


def _describe_shift(transformer: Transformer) -> str:
    accuracy = transformer.accuracy
    phrase = f"accurate to about {accuracy:g} m" if accuracy >= 0 else "whose accuracy is not stated"
    return f"{_get_shift_name(transformer)}, {phrase}"


def _describe_missing_grids(group: TransformerGroup, selected: Transformer) -> str:
    for operation in group.unavailable_operations:
        grids = [grid.short_name for grid in operation.grids if not grid.available]
        if grids and 0 <= operation.accuracy < _get_accuracy(selected):
            return f" ({operation.accuracy:g} m with PROJ's grid {' and '.join(grids)})"
    return ""
