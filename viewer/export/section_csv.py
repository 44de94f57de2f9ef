"""Encodes a section as CSV, with one row per point."""

import numpy as np

from viewer.export.exporter import Exporter
from viewer.export.tables import SectionTable, convert_positions, get_grid_unit_name
from viewer.reports.csv_text import format_csv


def encode_section(table: SectionTable) -> bytes:
    section, coordinates = table.section, table.coordinates
    distances = np.array([section.stations, section.offsets]) / coordinates.meters_per_unit
    columns = [
        *distances.round(4).tolist(),
        *convert_positions(coordinates, section.positions).T.tolist(),
        *(column.tolist() for column in section.attributes.values()),
    ]
    labels = {
        "unit": coordinates.unit,
        "system": coordinates.system,
        "height_datum": coordinates.datum,
        "grid_unit": get_grid_unit_name(coordinates),
        "height_unit": coordinates.height_unit,
    }
    header = ["station", "offset", *coordinates.axis_names, *section.attributes, *labels]
    return format_csv(header, ((*row, *labels.values()) for row in zip(*columns, strict=True))).encode()


EXPORTER = Exporter("CSV", (".csv",), encode_section)
