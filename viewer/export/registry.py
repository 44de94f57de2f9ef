"""Lists the export formats. A new format is a module that defines an `Exporter`, and one entry here."""

from collections.abc import Sequence
from pathlib import Path

from viewer.core.errors import UsageError
from viewer.export import measurement_csv, measurement_geojson, section_csv
from viewer.export.exporter import Exporter
from viewer.export.tables import MeasurementTable, SectionTable

MEASUREMENT_EXPORTERS: list[Exporter[MeasurementTable]] = [
    measurement_csv.EXPORTER,
    measurement_geojson.EXPORTER,
]
SECTION_EXPORTERS: list[Exporter[SectionTable]] = [
    section_csv.EXPORTER,
]


def get_measurement_exporter(path: Path) -> Exporter[MeasurementTable]:
    """Return the exporter for the suffix of `path`, or raise `UsageError` if there is none."""
    if exporter := _find_exporter(MEASUREMENT_EXPORTERS, path):
        return exporter
    expected = " or ".join(each.suffixes[0] for each in MEASUREMENT_EXPORTERS)
    raise UsageError(f"{path}: the suffix is {path.suffix!r}; expected {expected} for measurements")


def get_section_exporter(path: Path) -> Exporter[SectionTable]:
    """Return the exporter for the suffix of `path`, or the CSV exporter if there is none."""
    return _find_exporter(SECTION_EXPORTERS, path) or section_csv.EXPORTER


def _find_exporter[T](exporters: Sequence[Exporter[T]], path: Path) -> Exporter[T] | None:
    return next((exporter for exporter in exporters if path.suffix.lower() in exporter.suffixes), None)
