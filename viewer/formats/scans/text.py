"""Reads XYZ, CSV, TXT and PTS files, which have one point on each line."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pyproj import CRS

from viewer.core.arrays import Array, Floats
from viewer.core.errors import DataError
from viewer.formats.scans.options import ScanOptions
from viewer.formats.scans.scan import ATTRIBUTES, create_records
from viewer.formats.scans.spatial_reference import SpatialReference, parse_reference
from viewer.formats.text_columns import find_columns
from viewer.formats.text_reader import TableReader
from viewer.formats.text_rows import find_rows
from viewer.formats.text_tables import get_meters_per_unit

_SAMPLE_BYTES = 6 * 2**20
_SAMPLE_RUNS = 400
# Headers write "ft" for both the international and the US survey foot.
_FOOT_TOLERANCE = 1e-5


class TextScan:
    def __init__(self, path: Path, options: ScanOptions) -> None:
        if (rows := find_rows(path)) is None:
            raise DataError(
                "is not LAS, LAZ, E57, PLY, PTX, a splat file, or text with x, y and z on each line"
            )
        columns = find_columns(rows, options.columns)
        indices = [index for field_indices in columns.fields.values() for index in field_indices]
        self.path, self._reader = path, TableReader(rows, indices)
        self._fields = {
            field: list(map(indices.index, field_indices)) for field, field_indices in columns.fields.items()
        }
        self.attributes = tuple(name for name in ATTRIBUTES if name in columns.fields)
        self.warnings = self._reader.warnings
        self.withheld_count = 0
        requested_crs = parse_reference(options.crs).horizontal_crs if options.crs else None
        is_wgs_84 = columns.is_geodetic and not (requested_crs and requested_crs.is_geographic)
        horizontal_crs = CRS.from_epsg(4326) if is_wgs_84 else None
        height_unit_meters = get_meters_per_unit(columns.height_unit)
        if columns.height_unit and not height_unit_meters:
            self.warnings.append(f"its height unit, {columns.height_unit[:40]!r}, is unknown, and is ignored")
        horizontal_unit_meters = get_meters_per_unit(columns.horizontal_unit)
        if (
            requested_crs
            and requested_crs.is_projected
            and horizontal_unit_meters
            and not columns.is_geodetic
        ):
            axis = requested_crs.axis_info[0]
            if abs(horizontal_unit_meters / axis.unit_conversion_factor - 1) > _FOOT_TOLERANCE:
                self.warnings.append(
                    f"its x and y are labelled {columns.horizontal_unit!r}, but are read in the unit of "
                    f"{requested_crs.name}, {axis.unit_name}"
                )
        self.reference = SpatialReference(horizontal_crs, height_unit_meters=height_unit_meters)

    def read_batches(self) -> Iterator[tuple[Array, float]]:
        for block in self._reader.read_blocks():
            yield self._create_records(block.numbers), block.fraction_read

    def read_sample(self, fraction: float) -> Array | None:
        if self.path.stat().st_size <= 1.5 * _SAMPLE_BYTES * fraction:
            return None
        runs = list(
            self._reader.read_runs(int(_SAMPLE_RUNS * fraction), _SAMPLE_BYTES // _SAMPLE_RUNS // 2 * 2)
        )
        return self._create_records(np.vstack(runs)) if runs else None

    def _create_records(self, numbers: Floats) -> Array:
        classes, colors = (numbers[:, self._fields.get(name, [])] for name in ("classification", "color"))
        _require_valid(
            classes, (classes >= 0) & (classes <= 255) & (classes % 1 == 0), "a class from 0 to 255"
        )
        _require_valid(colors, (colors >= 0) & (colors <= 65535), "a color from 0 to 65,535")
        return create_records(numbers.T, self._fields)


def _require_valid(values: Floats, is_valid: Array, expected: str) -> None:
    if not is_valid.all():
        raise DataError(f"{values[~is_valid][0]:g} is not {expected}; --columns can skip its column with -")
