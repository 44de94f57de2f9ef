"""Describes the source coordinate system of scans, so that their original coordinates can be shown."""

import math
from collections.abc import Sequence

import numpy as np

from viewer.formats.scans.georeference import Georeference
from viewer.formats.scans.spatial_reference import SpatialReference
from viewer.geo.datums import ELLIPSOIDAL, UNKNOWN_DATUM
from viewer.geo.geographic_bounds import GeographicBounds
from viewer.geo.proj import identify_code, join_pipelines
from viewer.geo.source_system import GeoidSamples, SourceSystem
from viewer.geo.units import identify_unit

# This is about 200 m. Published geoid grids are at least five times coarser.
_GEOID_STEP_DEGREES = 0.002
_MAX_GEOID_STEPS = 64
_MAX_LABEL_LENGTH = 200


def describe_local_system(references: Sequence[SpatialReference]) -> SourceSystem | None:
    """Return the system of scans that are not georeferenced, if all their axes share one declared unit."""
    units = {
        unit_meters
        for reference in references
        for unit_meters in (
            reference.horizontal_unit_meters,
            reference.height_unit_meters or reference.horizontal_unit_meters,
        )
    }
    unit_meters = units.pop() if len(units) == 1 else None
    return SourceSystem("local", UNKNOWN_DATUM, unit_meters, unit_meters) if unit_meters else None


def describe_source_system(georeferences: Sequence[Georeference]) -> SourceSystem | None:
    """Return the first scan's system. Its height datum is recorded only if every scan shares it."""
    first = georeferences[0]
    crs, projected_unit_meters = first.reference.horizontal_crs, first.reference.projected_unit_meters
    horizontal_scale, _, height_unit_meters = first.reference.axis_scales
    assert crs
    if crs.is_geocentric:
        return None
    name, pipeline, code = crs.name, first.operation.pipeline, ""
    if projected_unit_meters and not math.isclose(horizontal_scale, 1, rel_tol=1e-9):
        name += f", in {identify_unit(projected_unit_meters).name}"
        scaling = f"proj=affine s11={horizontal_scale!r} s22={horizontal_scale!r}"
        pipeline = join_pipelines(scaling, pipeline)
    else:
        code = identify_code(crs)
    datum, geoid = get_world_datum(georeferences), None
    if (
        len(
            {
                (georeference.reference.height_datum, georeference.world_datum)
                for georeference in georeferences
            }
        )
        == 1
    ):
        datum = first.reference.height_datum
        geoid = _sample_geoid(
            first, GeographicBounds.from_union([georeference.bounds for georeference in georeferences])
        )
    return SourceSystem(
        name[:_MAX_LABEL_LENGTH],
        datum[:_MAX_LABEL_LENGTH],
        abs(height_unit_meters),
        projected_unit_meters,
        code,
        pipeline,
        geoid,
    )


def get_world_datum(georeferences: Sequence[Georeference]) -> str:
    """Return the label of the height datums of the world coordinates that `georeferences` produce."""
    return " and ".join(sorted({georeference.world_datum for georeference in georeferences})) or ELLIPSOIDAL


def _sample_geoid(georeference: Georeference, bounds: GeographicBounds) -> GeoidSamples | None:
    """Sample the geoid over `bounds`, so that the scan's heights can be shown without its geoid grid."""
    axes = [
        np.linspace(
            minimum, maximum, 2 + min(int((maximum - minimum) / _GEOID_STEP_DEGREES), _MAX_GEOID_STEPS - 1)
        )
        for minimum, maximum in ((bounds.west, bounds.east), (bounds.south, bounds.north))
    ]
    longitudes, latitudes = np.meshgrid(*axes)
    heights = georeference.evaluate_geoid(longitudes.ravel(), latitudes.ravel())
    if heights is None or not (is_defined := np.isfinite(heights)).any():
        return None
    for index in np.flatnonzero(~is_defined):  # The bounds' corners may lie outside the geoid grid.
        distances = np.hypot(longitudes - longitudes.flat[index], latitudes - latitudes.flat[index]).ravel()
        heights[index] = heights[is_defined][distances[is_defined].argmin()]
    rows = heights.reshape(longitudes.shape).round(5) if np.ptp(heights) else heights[:1, None]
    return GeoidSamples((*bounds,), tuple(map(tuple, rows.tolist())))
