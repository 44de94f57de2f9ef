"""Computes a scan's displacement from its legacy placement, so that old view files can be migrated.

The legacy placement let PROJ select a datum transformation separately for each point.
"""

from pathlib import Path

import numpy as np
from pyproj import Transformer
from pyproj.crs import CompoundCRS
from pyproj.exceptions import ProjError

from viewer.convert.scans import call_reader
from viewer.core.arrays import Floats, compute_lengths
from viewer.core.errors import ViewerError
from viewer.core.tasks import ProgressCallback
from viewer.formats.las_header import read_las_header
from viewer.formats.scans.detection import ScanFormat, detect_scan_format, is_scan
from viewer.formats.scans.georeference import Georeference, estimate_bounds, resolve_reference
from viewer.formats.scans.las_reference import read_reference
from viewer.formats.scans.options import ScanOptions
from viewer.formats.scans.readers import open_scan
from viewer.formats.scans.spatial_reference import SpatialReference
from viewer.geo import ellipsoid
from viewer.geo.geographic_bounds import GeographicBounds
from viewer.geo.inversion import Conversion, compute_jacobian, invert_conversion
from viewer.geo.proj import ECEF, find_transformations

_LEGACY_FORMATS = (ScanFormat.LAS, ScanFormat.LAZ, ScanFormat.TEXT)
_MAX_SAMPLE_POINTS = 1000
_MARGIN_FRACTION, _MARGIN_METERS = 0.1, 10
_NEGLIGIBLE_METERS = 1e-4


class ScanDisplacement:
    """Maps legacy world positions to current ones. `sample` has positions in the file's coordinates."""

    def __init__(self, legacy: Conversion, current: Conversion, sample: Floats, steps: Floats) -> None:
        self._legacy, self._current = legacy, current
        self._initial_guess = np.median(sample, axis=0)
        self._jacobian = compute_jacobian(legacy, self._initial_guess, steps)
        margins = _MARGIN_FRACTION * np.ptp(sample, axis=0) + _MARGIN_METERS / compute_lengths(self._jacobian)
        self._bounds = sample.min(axis=0) - margins, sample.max(axis=0) + margins
        left, _, right = np.linalg.svd(
            np.linalg.solve(self._jacobian, compute_jacobian(current, self._initial_guess, steps))
        )
        self.rotation: Floats = left @ right
        """The legacy-to-current rotation, which right-multiplies row vectors."""
        world_positions = legacy(sample)
        self.center: Floats = legacy(self._initial_guess[None])[0]
        self.radius = float(compute_lengths(world_positions - self.center).max()) + _MARGIN_METERS
        self.is_negligible = bool(
            compute_lengths(current(sample) - world_positions).max() < _NEGLIGIBLE_METERS
        )

    def move_positions(self, positions: Floats) -> Floats:
        """Return the current world positions of the legacy `positions`.

        A position outside the scan's bounds keeps its offset from the nearest position inside them.
        """
        if self.is_negligible:
            return positions
        nearest = self._find_nearest(positions)
        return self._current(nearest) + (positions - self._legacy(nearest)) @ self.rotation

    def measure_distance(self, position: Floats) -> float:
        """Return the distance from the legacy `position` to the scan's bounds."""
        return float(compute_lengths(position - self._legacy(self._find_nearest(position[None]))[0]))

    def _find_nearest(self, positions: Floats) -> Floats:
        return invert_conversion(self._legacy, positions, self._initial_guess, self._jacobian, self._bounds)


def find_displacement(path: Path, crs: str | None) -> ScanDisplacement | None:
    """Return None unless `path` is a readable, georeferenced scan. Opening its layer reports any error."""
    try:
        if not is_scan(path) or detect_scan_format(path) not in _LEGACY_FORMATS:
            return None
        options = ScanOptions(crs, geoid="prefer")
        declared_reference = open_scan(path, options).reference
        if declared_reference.horizontal_crs is None and crs is None:
            return None
        sample = np.array(call_reader(f"{__name__}:sample_positions", path, (path.absolute(), options)))
        if not len(sample):
            return None
        median_position = np.median(sample, axis=0)
        reference = resolve_reference(declared_reference, median_position, options, [], [])
        legacy_reference = resolve_reference(
            _read_legacy_reference(path, declared_reference), median_position, options, [], []
        )
        if reference.horizontal_crs is None or legacy_reference.horizontal_crs is None:
            return None
        current = Georeference(reference, estimate_bounds(reference, sample), "prefer")
        steps = np.array([1e-6, 1e-6, 1]) if reference.horizontal_crs.is_geographic else np.ones(3)
        return ScanDisplacement(
            _create_legacy_conversion(legacy_reference, median_position), current, sample, steps
        )
    except ViewerError, OSError, ProjError, np.linalg.LinAlgError:
        return None


def sample_positions(path: Path, options: ScanOptions, on_progress: ProgressCallback) -> list[list[float]]:
    """Return evenly spaced positions of the scan, plus the extreme positions of a larger sample."""
    scan = open_scan(path, options)
    sample = scan.read_sample(1)
    batches = (
        [records["position"] for records, _ in scan.read_batches()]
        if sample is None
        else [sample["position"]]
    )
    if not len(positions := np.vstack([np.empty((0, 3)), *batches])):
        return []
    extremes = positions[[*positions.argmin(axis=0), *positions.argmax(axis=0)]]
    return np.vstack([positions[:: len(positions) // _MAX_SAMPLE_POINTS + 1], extremes]).tolist()


def _read_legacy_reference(path: Path, declared_reference: SpatialReference) -> SpatialReference:
    """Return the legacy reference, in which WKT overrides GeoTIFF keys regardless of the global encoding."""
    if detect_scan_format(path) == ScanFormat.TEXT:
        return declared_reference
    with path.open("rb") as file:
        header = read_las_header(file, [])
    header.uses_wkt = True
    return read_reference(header, [])


def _create_legacy_conversion(reference: SpatialReference, median_position: Floats) -> Conversion:
    """Return the legacy conversion, which applies the datum shift and any installed geoid to heights."""
    assert reference.horizontal_crs
    scales = np.array(reference.axis_scales)
    transformer = Transformer.from_crs(reference.horizontal_crs, ECEF, always_xy=True)

    def convert_positions(positions: Floats) -> Floats:
        return np.array(transformer.transform(*(positions * scales).T.tolist())).T

    if (vertical_crs := reference.vertical_crs) and not reference.is_ellipsoidal:
        longitudes, latitudes = np.degrees(
            ellipsoid.to_geodetic(convert_positions(median_position[None]))[:2]
        )
        bounds = GeographicBounds.from_points(longitudes, latitudes)
        group = find_transformations(
            CompoundCRS("scan", [reference.horizontal_crs, vertical_crs]), ECEF, bounds
        )
        if group.transformers:
            transformer, axis = group.transformers[0], vertical_crs.axis_info[0]
            scales[2] /= axis.unit_conversion_factor * (-1 if axis.direction == "down" else 1)
    return convert_positions
