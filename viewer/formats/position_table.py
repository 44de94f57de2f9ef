"""Reads a text table of positions with the parser that text scans use."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from viewer.core import limits
from viewer.core.arrays import Floats, compute_lengths
from viewer.core.errors import DataError, prefix_errors
from viewer.document.values import Position, parse_position
from viewer.formats.text_reader import TableReader
from viewer.formats.text_rows import find_rows
from viewer.formats.text_tables import Columns, get_meters_per_unit, match_columns, split_cells, trim_cells
from viewer.geo.coordinates import Coordinates
from viewer.geo.inversion import compute_jacobian, invert_conversion
from viewer.geo.site import Site

_EXPECTED_HEADER = "x, y and z; easting, northing and elevation; or lon, lat and height"
_GRID_TOLERANCE = 0.001


@dataclass(frozen=True)
class PositionTable:
    path: Path
    header: list[str]
    rows: list[list[str]]
    positions: list[Position]
    """Geodetic coordinates are converted to world positions. Other coordinates are unchanged."""
    separator: str
    decimal_mark: str
    columns: Columns
    warnings: list[str]

    def get_world_positions(self, site: Site, coordinates: Coordinates) -> list[Position]:
        """Return `positions` in world coordinates. On the globe, `coordinates` defines the map grid."""
        if self.columns.is_geodetic:
            return self.positions
        with prefix_errors(self.path):
            if site.is_on_globe and self.columns.is_grid:
                return list(map(parse_position, self._convert_from_grid(site, coordinates)))
            systems = site.source_systems
            data_unit_meters = (
                1 if site.is_on_globe else systems[0].height_metres if systems and systems[0] else None
            )
            unit_meters = (
                data_unit_meters or _parse_unit(self.columns.horizontal_unit or self.columns.height_unit) or 1
            )
            return list(map(parse_position, self._rescale_positions(unit_meters, unit_meters)))

    def _rescale_positions(self, horizontal_unit_meters: float, height_unit_meters: float) -> Floats:
        """Return `positions` in the given units. A column that declares no unit is not scaled."""
        horizontal_scale = (
            _parse_unit(self.columns.horizontal_unit) or horizontal_unit_meters
        ) / horizontal_unit_meters
        height_scale = (_parse_unit(self.columns.height_unit) or height_unit_meters) / height_unit_meters
        # Headers write "ft" for international and US survey feet, which differ by meters at typical grid
        # coordinates.
        horizontal_scale = 1 if abs(horizontal_scale - 1) < 1e-5 else horizontal_scale
        return np.array(self.positions) * [horizontal_scale, horizontal_scale, height_scale]

    def _convert_from_grid(self, site: Site, coordinates: Coordinates) -> Floats:
        if coordinates.is_geographic:
            raise DataError(
                "it has eastings and northings, but the data has no projected CRS; specify one with --crs"
            )
        horizontal_unit_meters = get_meters_per_unit(coordinates.grid_unit) or 1
        targets = self._rescale_positions(horizontal_unit_meters, coordinates.vertical_unit.meters)
        jacobian = compute_jacobian(coordinates, site.centre, np.ones(3))
        world_positions = invert_conversion(coordinates, targets, site.centre, jacobian)
        if not (is_solved := compute_lengths(coordinates(world_positions) - targets) < _GRID_TOLERANCE).all():
            outlier = targets[~is_solved][0].tolist()
            raise DataError(
                f"its position {outlier} is far from the data in {coordinates.system}; check --crs"
            )
        return world_positions


def read_position_table(path: Path) -> PositionTable:
    """Read the table at `path`.

    The header names the coordinate columns, among any others. A table of only three columns needs no header.
    """
    with prefix_errors(path):
        if (byte_count := path.stat().st_size) > limits.MAX_POSITION_TABLE_BYTES:
            raise DataError(
                f"has {byte_count:,} bytes; expected at most {limits.MAX_POSITION_TABLE_BYTES // 2**20} MB"
            )
        if (rows := find_rows(path)) is None:
            raise DataError(f"has 0 places; expected lines with numbers like 1234.5 for {_EXPECTED_HEADER}")
        header = rows.header or ["x", "y", "z"]
        if rows.header is None:
            if (unknown_header := rows.find_unknown_header()) is not None:
                raise DataError(
                    f"its header must name {_EXPECTED_HEADER}, one column each, not {unknown_header}"
                )
            if (cell_count := len(trim_cells(rows.first_cells[0]))) != len(header):
                raise DataError(
                    f"line {len(rows.preamble) + 1} has {cell_count} cells; "
                    f"expected 3, or a header that names {_EXPECTED_HEADER}"
                )
        rows.validate_header(header)
        columns = match_columns(header)
        assert columns
        reader, column_count = TableReader(rows, columns.fields["position"]), len(rows.first_cells[0])
        table, positions = list[list[str]](), list[Position]()
        try:
            # The other cells are copied to the output, so undecodable characters must not be replaced.
            for block in reader.read_blocks(errors="strict"):
                if len(table) + len(block.numbers) > (max_rows := limits.MAX_POSITION_TABLE_ROWS):
                    raise DataError(f"has over {max_rows:,} places; give 1 to {max_rows:,}")
                table += [split_cells(line, rows.separator) for line in block.rows]
                positions += [_create_position(numbers, columns) for numbers in block.numbers.tolist()]
        except UnicodeError:
            raise DataError("is not UTF-8 text; save it as CSV UTF-8") from None
        header = (header + [""] * column_count)[:column_count]
        decimal_mark = reader.number_format.decimal_mark
        warnings = [f"{path.name}: {warning}" for warning in reader.warnings]
        return PositionTable(path, header, table, positions, rows.separator, decimal_mark, columns, warnings)


def _create_position(numbers: list[float], columns: Columns) -> Position:
    x, y, z = numbers
    if not columns.is_geodetic:
        return x, y, z
    height = z * (_parse_unit(columns.height_unit) or 1)
    try:
        return parse_position(f"geo:{x!r},{y!r},{height!r}")
    except ValueError as error:
        raise DataError(f"a row has longitude {x:g} and latitude {y:g}; expected {error}") from None


def _parse_unit(unit: str) -> float | None:
    """Return the length of `unit` in meters, or None if it is empty."""
    if unit and not get_meters_per_unit(unit):
        raise DataError(f"its unit {unit[:40]!r} is not known; expected m, cm, mm, ft or us-ft")
    return get_meters_per_unit(unit)
