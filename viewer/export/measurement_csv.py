"""Encodes measurements as CSV, with their geometry as WKT."""

from viewer.document.measurement import Measurement
from viewer.export.exporter import Exporter
from viewer.export.tables import MeasurementTable, convert_positions, get_geometry_type, get_grid_unit_name
from viewer.geo.coordinates import Coordinates, get_site_coordinates
from viewer.reports.csv_text import format_csv

_COLUMNS = (
    *("name", "kind", "length", "horizontal", "vertical", "area", "perimeter", "cut", "fill", "net"),
    *("coverage", "cell", "height", "points", "base", "width", "failed_tiles", "unit", "filtered_by"),
    *("problem", "system", "height_datum", "wkt", "grid_unit", "height_unit", "wkt_height_unit"),
    *("uncertainty", "interpolated", "layers", "excluded"),
)


def encode_measurements(table: MeasurementTable) -> bytes:
    """Return one row per record. On the globe, the WKT is in its system's units, not the display units."""
    coordinates = table.coordinates
    wkt_coordinates = (
        get_site_coordinates(table.site, table.crs, None) if table.site.is_on_globe else coordinates
    )
    labels = {
        "system": coordinates.system,
        "height_datum": coordinates.datum,
        "grid_unit": get_grid_unit_name(wkt_coordinates),
        "height_unit": coordinates.height_unit,
        "wkt_height_unit": wkt_coordinates.height_unit,
    }
    records = (
        record | labels | {"wkt": _format_wkt(measurement, wkt_coordinates)}
        for measurement, record in table.iter_records()
    )
    return format_csv(_COLUMNS, (map(record.get, _COLUMNS) for record in records)).encode()


def _format_wkt(measurement: Measurement, coordinates: Coordinates) -> str:
    vertices = [
        " ".join(map(str, row)) for row in convert_positions(coordinates, measurement.points).tolist()
    ]
    if measurement.kind.is_outline:
        return f"POLYGON Z (({', '.join([*vertices, vertices[0]])}))"
    return f"{get_geometry_type(measurement).upper()} Z ({', '.join(vertices)})"


EXPORTER = Exporter("CSV", (".csv",), encode_measurements)
