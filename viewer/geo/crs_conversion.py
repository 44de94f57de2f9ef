"""Converts WGS 84 longitude, latitude and height to another CRS. This module is slow to import."""

import re
from collections.abc import Callable

import numpy as np
from pyproj import CRS, Transformer
from pyproj.enums import TransformDirection
from pyproj.exceptions import ProjError

from viewer.core.arrays import Floats
from viewer.geo.geographic_bounds import GeographicBounds
from viewer.geo.proj import WGS_84_3D, find_transformations

type Converter = Callable[[Floats, Floats, Floats], Floats]


def invert_pipeline(pipeline: str) -> Converter | None:
    """Return a converter to the x and y that `pipeline` takes, or None if PROJ cannot invert it.

    A tileset supplies `pipeline`, so one that names a path or a URL is not run.
    """
    if re.search(r"[/\\:~]", pipeline):
        return None
    try:
        transformer = Transformer.from_pipeline(pipeline)
    except ProjError:
        return None

    def convert_positions(longitudes: Floats, latitudes: Floats, heights: Floats) -> Floats:
        estimate = _transform(transformer, longitudes, latitudes, heights, TransformDirection.INVERSE)
        # PROJ's inverse of a datum shift has an error of about a millimeter, which one Newton step removes.
        x, y, _ = _transform(transformer, estimate[0], estimate[1], heights)
        round_trip = _transform(transformer, x, y, heights, TransformDirection.INVERSE)
        with np.errstate(invalid="ignore"):
            return (estimate + np.nan_to_num(estimate - round_trip, posinf=0, neginf=0))[:2]

    return convert_positions if transformer.has_inverse else None


def find_height_converter(compound: CRS, bounds: GeographicBounds) -> Converter | None:
    """Return a converter to meters above the datum of `compound`, or None if its grid is not installed."""
    transformers = find_transformations(WGS_84_3D, compound, bounds).transformers
    if not transformers:
        return None
    axis = compound.axis_info[-1]
    meters_per_unit = axis.unit_conversion_factor * (-1 if axis.direction == "down" else 1)
    return lambda *geodetic: _transform(transformers[0], *geodetic)[2] * meters_per_unit


def _transform(
    transformer: Transformer,
    x: Floats,
    y: Floats,
    z: Floats,
    direction: TransformDirection = TransformDirection.FORWARD,
) -> Floats:
    """Transform arrays of any shape. They are passed as lists, since pyproj treats size 1 as a scalar."""
    x_list, y_list, z_list = (np.ravel(axis).tolist() for axis in (x, y, z))
    columns = transformer.transform(x_list, y_list, z_list, direction=direction)
    return np.reshape(columns, (3, *np.shape(x)))
