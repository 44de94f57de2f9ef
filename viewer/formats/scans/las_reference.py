"""Reads the spatial reference of a LAS file from its WKT or its GeoTIFF keys.

laspy is not used, because it reads only the horizontal EPSG code from the keys.
"""

import math
import re
import struct
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from pyproj import CRS, Transformer
from pyproj.crs import CoordinateOperation, Datum, GeographicCRS, ProjectedCRS
from pyproj.database import get_units_map
from pyproj.exceptions import CRSError, ProjError

from viewer.formats.las_header import PROJECTION, LasHeader
from viewer.formats.scans.spatial_reference import SpatialReference, create_vertical_crs
from viewer.geo.proj import is_same_grid
from viewer.geo.units import METERS_PER_UNIT

type ProjectionRecords = dict[int, bytes]
type GeoKeys = dict[int, Any]

_WKT_RECORD, _KEY_DIRECTORY_RECORD, _DOUBLE_PARAMS_RECORD, _ASCII_PARAMS_RECORD = 2112, 34735, 34736, 34737
_MODEL_KEY, _GEOGRAPHIC_KEY, _DATUM_KEY = 1024, 2048, 2050
_PROJECTED_KEY, _PROJECTION_KEY, _METHOD_KEY, _LINEAR_UNIT_KEY = 3072, 3074, 3075, 3076
_VERTICAL_KEY, _VERTICAL_NAME_KEY, _VERTICAL_DATUM_KEY, _VERTICAL_UNIT_KEY = 4096, 4097, 4098, 4099
_PROJECTED_MODEL = 1
# This is about 10 m, which tolerates rounded parameters and confusion of the international and US feet.
_TOLERANCE_DEGREES = 1e-4
_PROJ_METHODS = {1: "tmerc", 8: "lcc", 9: "lcc", 10: "laea", 11: "aea", 16: "sterea", 18: "cass"}
# Writers store the same parameter under the key for a natural origin, a false origin or a center.
_PARAMETER_KEYS = {
    "lat_1": (3078, 3081),
    "lat_2": (3079,),
    "lon_0": (3080, 3084, 3088),
    "lat_0": (3081, 3085, 3089),
    "x_0": (3082, 3086, 3090),
    "y_0": (3083, 3087, 3091),
    "k_0": (3092, 3093),
}
# GeoTIFF 1.0 uses codes of ellipsoids and datums where later versions use codes of vertical CRSs.
_ELLIPSOID_CODES, _DATUM_CODES = range(5001, 5034), range(5101, 5107)


def read_reference(header: LasHeader, warnings: list[str]) -> SpatialReference:
    """Return the spatial reference that `header` declares, and append any problem to `warnings`.

    If the WKT and the keys conflict, `header.uses_wkt` selects one. Otherwise the more detailed WKT is used.
    """
    parsers: list[Callable[[ProjectionRecords], SpatialReference]] = [
        _parse_wkt,
        _parse_horizontal_keys,
        _parse_vertical_keys,
    ]
    references, has_failed = [], False
    for parse in parsers:
        try:
            references.append(parse(header.records[PROJECTION]))
        except CRSError, KeyError, TypeError, ValueError, struct.error:
            references.append(SpatialReference())
            has_failed = True
    from_wkt, from_keys = references[0], references[1].apply_defaults(references[2])
    reference = from_wkt.apply_defaults(from_keys)
    if conflict := _find_conflict(from_wkt, from_keys, header):
        reference = reference if header.uses_wkt else from_keys.apply_defaults(from_wkt)
        warnings.append(
            f"its WKT declares {conflict[0].name} and its GeoTIFF keys declare {conflict[1].name}; "
            f"its global encoding selects the {'WKT' if header.uses_wkt else 'keys'}"
        )
    if has_failed and reference.horizontal_crs is None:
        warnings.append("its coordinate system cannot be parsed")
    return reference


def _find_conflict(
    from_wkt: SpatialReference, from_keys: SpatialReference, header: LasHeader
) -> tuple[CRS, CRS] | None:
    """Return the pair of CRSs in which the references differ. CRS names vary too much to be compared."""
    wkt_crs, keys_crs = from_wkt.horizontal_crs, from_keys.horizontal_crs
    if wkt_crs and keys_crs and not is_same_grid(wkt_crs, keys_crs):
        center = [(minimum + maximum) / 2 for minimum, maximum in zip(*header.bounds, strict=True)]
        first, second = (_unproject_position(reference, center) for reference in (from_wkt, from_keys))
        is_same_position = np.allclose(first, second, rtol=0, atol=_TOLERANCE_DEGREES)
        if not is_same_position or _have_different_codes(wkt_crs.geodetic_crs, keys_crs.geodetic_crs):
            return wkt_crs, keys_crs
    wkt_crs, keys_crs = from_wkt.vertical_crs, from_keys.vertical_crs
    if wkt_crs and keys_crs and _have_different_codes(wkt_crs.datum, keys_crs.datum):
        return wkt_crs, keys_crs
    return None


def _have_different_codes(*objects: CRS | Datum | None) -> bool:
    codes = [item.to_json_dict().get("id", {}).get("code") if item else None for item in objects]
    return all(codes) and len(set(codes)) > 1


def _unproject_position(reference: SpatialReference, position: list[float]) -> tuple[float, float]:
    crs, scale = reference.horizontal_crs, reference.axis_scales[0]
    assert crs
    try:
        transformer = Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True)
    except ProjError:
        return math.inf, math.inf
    return transformer.transform(position[0] * scale, position[1] * scale)


def _parse_wkt(records: ProjectionRecords) -> SpatialReference:
    wkt = records.get(_WKT_RECORD, b"").decode(errors="replace").partition("\0")[0]
    if "[" not in wkt:
        return SpatialReference()
    reference = SpatialReference.from_crs(CRS(wkt))
    # Some writers nest the vertical CRS inside the horizontal one, where PROJ ignores it.
    nested_match = re.search(r'VERT_?CS\["([^"]*)"(.*?)UNIT\["([^"]*)",\s*(\d+\.?\d*)', wkt, re.DOTALL)
    if reference.height_unit_meters or not nested_match:
        return reference
    name, datum_wkt, unit_name, unit_length = nested_match.groups()
    code_match = re.search(r'"EPSG",\s*"?(\d+)', datum_wkt)
    vertical_crs = create_vertical_crs(name, int(code_match[1]) if code_match else None)
    unit_meters = float(unit_length)
    if re.search("(?i)foot|feet", unit_name):  # The same writers also store an incorrect unit length.
        unit_meters = METERS_PER_UNIT["us-ft" if "us" in unit_name.lower() else "ft"]
    vertical = SpatialReference.from_vertical_crs(vertical_crs)
    return reference.apply_defaults(replace(vertical, height_unit_meters=unit_meters))


def _parse_geo_keys(records: ProjectionRecords) -> GeoKeys:
    keys: GeoKeys = {}
    entries = struct.iter_unpack("<4H", records.get(_KEY_DIRECTORY_RECORD, b"")[8:])
    for key, record_id, count, value in entries:
        if record_id == _DOUBLE_PARAMS_RECORD:
            keys[key] = struct.unpack_from("<d", records.get(record_id, b""), 8 * value)[0]
        elif record_id == _ASCII_PARAMS_RECORD:
            keys[key] = records.get(record_id, b"")[value : value + count].decode("latin-1").strip("|\0 ")
        elif 0 < value < 32767:  # The other values mean "undefined" and "user-defined".
            keys[key] = value
    return keys


def _get_unit_meters(unit_code: int | None) -> float | None:
    meters_by_code = {int(unit.code): unit.conv_factor for unit in get_units_map("EPSG", "linear").values()}
    return meters_by_code.get(unit_code or 0)


def _parse_horizontal_keys(records: ProjectionRecords) -> SpatialReference:
    keys = _parse_geo_keys(records)
    unit_meters = _get_unit_meters(keys.get(_LINEAR_UNIT_KEY))
    if _PROJECTED_KEY in keys:
        reference = SpatialReference.from_crs(CRS.from_epsg(keys[_PROJECTED_KEY]))
        return replace(reference, horizontal_unit_meters=unit_meters)
    if keys.keys().isdisjoint((_GEOGRAPHIC_KEY, _DATUM_KEY, _PROJECTION_KEY, _METHOD_KEY)):
        return SpatialReference(horizontal_unit_meters=unit_meters)
    if _GEOGRAPHIC_KEY in keys:
        geodetic_crs = CRS.from_epsg(keys[_GEOGRAPHIC_KEY])
    else:
        geodetic_crs = GeographicCRS(datum=Datum.from_epsg(keys[_DATUM_KEY]))
    if keys.get(_MODEL_KEY) == _PROJECTED_MODEL or _PROJECTION_KEY in keys or _METHOD_KEY in keys:
        projection = _create_projection(keys, unit_meters or 1)
        projected_crs = ProjectedCRS(projection, "the file's own grid", geodetic_crs=geodetic_crs)
        return SpatialReference(CRS(projected_crs.to_wkt()), horizontal_unit_meters=unit_meters)
    return SpatialReference.from_crs(CRS(geodetic_crs.to_wkt()))


def _create_projection(keys: GeoKeys, unit_meters: float) -> CoordinateOperation | None:
    if _PROJECTION_KEY in keys:
        return CoordinateOperation.from_epsg(keys[_PROJECTION_KEY])
    parameters = {
        name: keys[key] * (unit_meters if name in ("x_0", "y_0") else 1)
        for name, candidate_keys in _PARAMETER_KEYS.items()
        for key in reversed(candidate_keys)
        if key in keys
    }
    return CRS(proj=_PROJ_METHODS[keys[_METHOD_KEY]], **parameters).coordinate_operation


def _parse_vertical_keys(records: ProjectionRecords) -> SpatialReference:
    keys = _parse_geo_keys(records)
    code, name = keys.get(_VERTICAL_KEY), keys.get(_VERTICAL_NAME_KEY, "")
    reference = SpatialReference(height_unit_meters=_get_unit_meters(keys.get(_VERTICAL_UNIT_KEY)))
    if code in _ELLIPSOID_CODES:
        return replace(reference, is_ellipsoidal=True)
    datum_code = code if code in _DATUM_CODES else keys.get(_VERTICAL_DATUM_KEY)
    try:
        if code and code not in _DATUM_CODES:
            crs = CRS.from_epsg(code)
            axis = crs.axis_info[-1]
            unit_meters = reference.height_unit_meters or axis.unit_conversion_factor
            return SpatialReference(
                vertical_crs=crs if crs.is_vertical else None,
                is_ellipsoidal=not crs.is_vertical,
                height_unit_meters=-unit_meters if axis.direction == "down" else unit_meters,
            )
        if not (name or datum_code):
            return reference
        vertical_crs = create_vertical_crs(name, datum_code)
        return reference.apply_defaults(SpatialReference.from_vertical_crs(vertical_crs))
    except CRSError:  # An unknown code does not imply that the heights are ellipsoidal.
        name = name or f"vertical datum {code or datum_code}"
        return replace(reference, vertical_crs=create_vertical_crs(name, None))
