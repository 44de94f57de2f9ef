"""Transforms a scan's coordinates to ECEF (Earth-centered, Earth-fixed) coordinates."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from pyproj import CRS, Transformer, network
from pyproj.enums import TransformDirection
from pyproj.exceptions import ProjError

from viewer.core.arrays import Floats, Mask, compute_lengths
from viewer.core.errors import DataError
from viewer.formats.scans.geoid import select_geoid_model
from viewer.formats.scans.options import GeoidOption, ScanOptions
from viewer.formats.scans.spatial_reference import SpatialReference, parse_reference
from viewer.geo import ellipsoid
from viewer.geo.datums import ELLIPSOIDAL
from viewer.geo.geographic_bounds import GeographicBounds, unwrap_longitudes
from viewer.geo.proj import WGS_84, is_same_grid, select_operation

_MAX_SURFACE_DISTANCE_METERS = 100_000
# A point is an outlier if it is this many times farther from the median than the 90th percentile.
_OUTLIER_FACTOR = 10
_CRS_HINT = "; if that coordinate system is incorrect, convert the file with --crs and --override-crs"


class Georeference:
    """A callable that transforms a file's positions to ECEF, with one operation for all of `bounds`."""

    def __init__(self, reference: SpatialReference, bounds: GeographicBounds, geoid: GeoidOption) -> None:
        assert reference.horizontal_crs
        self.reference, self.bounds, self._crs = reference, bounds, reference.horizontal_crs
        self.operation = select_operation(reference.horizontal_crs, bounds)
        self._transformer = Transformer.from_pipeline(self.operation.pipeline)
        self._geoid_model = select_geoid_model(reference, bounds, geoid)

    @property
    def world_datum(self) -> str:
        """The datum to which the heights of the ECEF positions actually refer."""
        return ELLIPSOIDAL if self._geoid_model else self.reference.height_datum

    def evaluate_geoid(self, longitudes: Floats, latitudes: Floats) -> Floats | None:
        """Return the geoid heights at `longitudes` and `latitudes` in WGS 84, or None without a model."""
        if not self._geoid_model:
            return None
        x, y = self._transformer.transform(longitudes, latitudes, direction=TransformDirection.INVERSE)
        return self._geoid_model(x, y, longitudes, latitudes)

    def __call__(self, positions: Floats) -> Floats:
        if len(positions) == 1:  # pyproj would treat arrays of length 1 as scalars.
            return self(np.repeat(positions, 2, axis=0))[:1]
        x, y, heights = (positions * self.reference.axis_scales).T
        transformed = self._transformer.transform(x, y, heights)
        if self._crs.is_geocentric:
            return np.stack(transformed, axis=1)
        # The transformed height is not used: a TOWGS84 shift would treat a geoid height as ellipsoidal.
        longitudes, latitudes, _ = transformed
        _require_inside(_is_valid_geodetic(longitudes, latitudes), positions, self._crs.name, _CRS_HINT)
        if self._geoid_model:
            heights = heights + self._geoid_model(x, y, longitudes, latitudes)
            _require_inside(np.isfinite(heights), positions, "the geoid grid")
        return ellipsoid.to_ecef(np.radians(longitudes), np.radians(latitudes), heights)


def estimate_bounds(reference: SpatialReference, positions: Floats) -> GeographicBounds:
    """Return the geographic bounds of `positions`, a sample in file coordinates, excluding outliers."""
    crs = reference.horizontal_crs
    assert crs
    network.set_network_enabled(False)
    if crs.is_geocentric:
        longitudes, latitudes = np.degrees(ellipsoid.to_geodetic(positions)[:2])
    else:
        x, y, _ = (positions * reference.axis_scales).T.tolist()
        longitudes, latitudes = np.array(_create_approximate_transformer(crs).transform(x, y))
        _require_inside(_is_valid_geodetic(longitudes, latitudes), positions, crs.name, _CRS_HINT)
    longitudes = unwrap_longitudes(longitudes, longitudes[len(longitudes) // 2])
    distances = np.hypot(longitudes - np.median(longitudes), latitudes - np.median(latitudes))
    is_inlier = distances <= _OUTLIER_FACTOR * np.quantile(distances, 0.9)
    return GeographicBounds.from_points(longitudes[is_inlier], latitudes[is_inlier])


def resolve_reference(
    declared: SpatialReference, position: Floats, options: ScanOptions, warnings: list[str], notes: list[str]
) -> SpatialReference:
    """Combine a file's `declared` reference with `options`, and append messages to `warnings` and `notes`.

    A declared CRS is ignored if `position`, a typical position of the file, is impossible in it.
    """
    crs = declared.horizontal_crs
    if crs and crs.is_geocentric:
        if abs(compute_lengths(position) - ellipsoid.RADIUS) > _MAX_SURFACE_DISTANCE_METERS:
            warnings.append("it declares ECEF coordinates, but its points are far from the Earth's surface")
            declared = SpatialReference()
    elif crs and crs.is_geographic and not options.override_crs:
        longitude, latitude = np.degrees(position[:2] * crs.axis_info[0].unit_conversion_factor)
        if not _is_valid_geodetic(longitude, latitude):
            warnings.append(
                f"it declares longitude and latitude in {crs.name}, but x {position[0]:.10g}, "
                f"y {position[1]:.10g} cannot be degrees, so that is ignored; --crs sets the correct system"
            )
            declared = replace(declared, horizontal_crs=None)
    if not options.crs:
        return declared
    requested = parse_reference(options.crs)
    if options.override_crs:
        return requested
    crs = declared.horizontal_crs
    if crs and requested.horizontal_crs and not is_same_grid(crs, requested.horizontal_crs):
        notes.append(f"its declared {crs.name} is used, not --crs; convert's --override-crs overrides it")
        return declared
    return declared.apply_defaults(requested)


@lru_cache(maxsize=16)
def _create_approximate_transformer(crs: CRS) -> Transformer:
    """Return a transformer from `crs` to WGS 84. The lookup can take longer than reading a file."""
    try:
        return Transformer.from_crs(crs, WGS_84, always_xy=True)
    except ProjError:
        raise DataError(
            f"PROJ cannot transform {crs.name} to WGS 84; pass --crs and --override-crs"
        ) from None


def _is_valid_geodetic(longitudes: Floats, latitudes: Floats) -> Mask:
    return (np.abs(longitudes) <= 360) & (np.abs(latitudes) <= 90)


def _require_inside(is_inside: Mask, positions: Floats, domain_name: str, hint: str = "") -> None:
    if not is_inside.all():
        x, y, _ = positions[~is_inside][0]
        raise DataError(f"its point at x {x:.10g}, y {y:.10g} is outside {domain_name}{hint}")
