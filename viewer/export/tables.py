"""Defines the inputs of the measurement and section exporters, and the conversions that they share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from viewer.analysis.measurements import Outcome, Result
from viewer.analysis.section import Section
from viewer.analysis.volume import Volume
from viewer.core.arrays import Floats
from viewer.core.errors import UsageError
from viewer.document.measurement import Measurement, MeasurementKind
from viewer.engine.engine import Engine
from viewer.geo.coordinates import DEGREES, Coordinates
from viewer.geo.site import Site
from viewer.reports import measurement_text

type Record = dict[str, Any]


@dataclass(frozen=True, eq=False)
class SectionTable:
    section: Section
    coordinates: Coordinates


@dataclass(frozen=True, eq=False)
class MeasurementTable:
    outcomes: Sequence[tuple[Measurement, Outcome]]
    site: Site
    coordinates: Coordinates
    """The coordinate system and the units that the user sees."""
    crs: str | None
    """The `crs` setting, for a format whose geometry is in that system's own units."""

    def iter_records(self) -> Iterator[tuple[Measurement, Record]]:
        """Yield a record of values for each measurement, or several for a volume whose layers disagree."""
        for measurement, outcome in self.outcomes:
            identity = {"name": measurement.name, "kind": str(measurement.kind)}
            if isinstance(outcome, UsageError):
                yield measurement, identity | {"problem": str(outcome)}
                continue
            for result in measurement_text.split_by_layer(outcome):
                yield measurement, identity | _create_record(measurement, result, self.coordinates)


def create_measurement_table(
    engine: Engine, outcomes: Sequence[tuple[Measurement, Outcome]]
) -> MeasurementTable:
    return MeasurementTable(outcomes, engine.site, engine.coordinates, engine.document.settings.crs)


def get_geometry_type(measurement: Measurement) -> str:
    """Return the name of the Simple Features geometry type of `measurement`."""
    if measurement.kind.is_outline:
        return "Polygon"
    return "Point" if measurement.kind == MeasurementKind.POINT else "LineString"


def get_grid_unit_name(coordinates: Coordinates) -> str:
    return "degree" if coordinates.grid_unit == DEGREES else coordinates.grid_unit


def convert_positions(coordinates: Coordinates, positions: ArrayLike) -> Floats:
    """Return the world `positions` in `coordinates`, rounded to 4 decimals, or to 10 for degrees."""
    scales = np.array([1e10, 1e10, 1e4]) if coordinates.is_geographic else 1e4
    return np.rint(coordinates(positions) * scales) / scales + 0.0  # Adding zero turns -0.0 into 0.0.


def _create_record(measurement: Measurement, result: Result, coordinates: Coordinates) -> Record:
    quantities = measurement_text.get_quantities(measurement, result, coordinates)
    record: Record = {name: round(quantity.value, 4) for name, quantity in quantities.items()}
    if isinstance(result, Volume):
        record["layers"] = measurement_text.describe_layers(result)
        record["excluded"] = measurement_text.describe_excluded(result)
        base, corner = measurement.base, measurement.points[0]
        record["base"] = (
            base if isinstance(base, str) else round(coordinates.to_display_height(base, corner), 4)
        )
    if isinstance(result, Volume | Section):
        record["filtered_by"] = " ".join(result.filtered_by)
    if isinstance(result, Section):
        record["width"] = round(measurement.width / coordinates.meters_per_unit, 4)
    return record | {"failed_tiles": len(measurement_text.get_failed_tiles(result)), "unit": coordinates.unit}
