"""Selects the geoid model that converts orthometric heights to ellipsoidal heights.

A missing grid is detected here, because PROJ would silently leave the heights unchanged.
"""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
from pyproj import CRS, Transformer
from pyproj.crs import CompoundCRS
from pyproj.exceptions import ProjError

from viewer.core.arrays import Floats
from viewer.core.errors import DataError, ViewerError
from viewer.formats.scans.options import GeoidOption
from viewer.formats.scans.spatial_reference import SpatialReference
from viewer.geo.geographic_bounds import GeographicBounds
from viewer.geo.proj import WGS_84_3D, find_transformations

type GeoidModel = Callable[[Floats, Floats, Floats, Floats], Floats]
"""Maps x and y in the scan's CRS, and WGS 84 longitudes and latitudes, to geoid heights in meters."""


class MissingGeoidError(DataError):
    def __init__(self, datum: str, grid: str | None) -> None:
        cause = "PROJ defines no geoid grid for them in this area"
        if grid:
            cause = f"their geoid grid, {grid}, is not installed for PROJ"
        super().__init__(
            f"its heights are {datum}, and {cause}. Pass --geoid GRID_FILE, --geoid METRES for the "
            "geoid's constant height above the ellipsoid, or --geoid keep to leave them unchanged"
        )


def select_geoid_model(
    reference: SpatialReference, bounds: GeographicBounds, geoid: GeoidOption
) -> GeoidModel | None:
    """Return the model that the option `geoid` selects, or None if heights are left unchanged."""
    if reference.is_ellipsoidal or geoid == "keep":
        return None
    if isinstance(geoid, Path):
        return _load_grid_file(geoid)
    if not isinstance(geoid, str):
        return lambda x, y, longitudes, latitudes: np.full(len(x), geoid)
    if reference.horizontal_crs is None or reference.vertical_crs is None:
        return None
    try:
        return _load_installed_grid(reference.horizontal_crs, reference.vertical_crs, bounds)
    except MissingGeoidError:
        if geoid == "require":
            raise
        return None


def _load_installed_grid(horizontal_crs: CRS, vertical_crs: CRS, bounds: GeographicBounds) -> GeoidModel:
    group = find_transformations(CompoundCRS("scan", [horizontal_crs, vertical_crs]), WGS_84_3D, bounds)
    if group.transformers:
        # The group's transformers are not thread-safe.
        transformer = Transformer.from_pipeline(group.transformers[0].definition)
        return lambda x, y, longitudes, latitudes: transformer.transform(x, y, np.zeros(len(x)))[2]
    # PROJ ranks long chains of obsolete geoids first, but users know the grid of the shortest chain.
    pipelines = (
        operation.to_proj4() or ""
        for operation in sorted(
            group.unavailable_operations, key=lambda operation: len(list(operation.grids))
        )
    )
    grid_match = re.search(r"vgridshift \+grids=(\S+)", " ".join(pipelines))
    raise MissingGeoidError(vertical_crs.name, grid_match[1] if grid_match else None)


def _load_grid_file(path: Path) -> GeoidModel:
    escaped_path = str(path.absolute()).replace('"', '""')
    try:
        transformer = Transformer.from_pipeline(f'+proj=vgridshift +grids="{escaped_path}" +multiplier=1')
    except ProjError:
        raise ViewerError(
            f"{path}: is not a geoid grid that PROJ can read, such as a GeoTIFF or GTX file"
        ) from None

    def evaluate_grid(x: Floats, y: Floats, longitudes: Floats, latitudes: Floats) -> Floats:
        return transformer.transform(longitudes, latitudes, np.zeros(len(x)))[2]

    return evaluate_grid
