"""Encodes measurements as GeoJSON."""

import json
from typing import Any

import numpy as np

from viewer.document.measurement import Measurement
from viewer.export.exporter import Exporter
from viewer.export.tables import MeasurementTable, convert_positions, get_geometry_type
from viewer.geo import planar
from viewer.geo.coordinates import Coordinates, create_coordinates


def encode_measurements(table: MeasurementTable) -> bytes:
    """Return a feature collection whose geometry is in WGS 84 and meters, as RFC 7946 requires.

    Heights that are not known to be ellipsoidal cannot be converted, so each feature names their datum.
    """
    coordinates = create_coordinates(table.site.location, None, "m", table.site.height_datum)
    labels = {
        "height_datum": table.coordinates.datum,
        "height_unit": table.coordinates.height_unit,
        "geometry_height_datum": coordinates.datum,
    }
    features = [
        {
            "type": "Feature",
            "geometry": _create_geometry(measurement, coordinates),
            "properties": record | labels,
        }
        for measurement, record in table.iter_records()
    ]
    collection = {"type": "FeatureCollection", "system": coordinates.system, "features": features}
    return json.dumps(collection, indent=2).encode() + b"\n"


def _create_geometry(measurement: Measurement, coordinates: Coordinates) -> dict[str, Any]:
    points, geometry_type = np.array(measurement.points), get_geometry_type(measurement)
    positions = convert_positions(coordinates, points).tolist()
    if geometry_type == "Polygon":
        corners = planar.TangentFrame.from_positions(points, coordinates.is_on_globe).to_local(points)
        is_counterclockwise = planar.compute_signed_area(corners) > 0
        positions = [[*positions, positions[0]][:: 1 if is_counterclockwise else -1]]
    return {"type": geometry_type, "coordinates": positions[0] if geometry_type == "Point" else positions}


EXPORTER = Exporter("GeoJSON", (".geojson", ".json"), encode_measurements)
