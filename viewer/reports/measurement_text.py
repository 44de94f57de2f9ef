"""Formats picks and measurements in the user's units, for the panels and for exported files."""

from typing import NamedTuple

from viewer.analysis.basic_measurements import Area, Distance
from viewer.analysis.measurements import Outcome, Result
from viewer.analysis.picking import Hit
from viewer.analysis.section import Section
from viewer.analysis.volume import Volume
from viewer.core.arrays import Floats
from viewer.core.diagnostics import Failure
from viewer.core.errors import UsageError, escape_control_characters
from viewer.document.measurement import Measurement, MeasurementKind
from viewer.geo.coordinates import Coordinates
from viewer.streaming.layer import get_title

_EXPONENT_SUFFIXES = {1: "", 2: "²", 3: "³"}


class Quantity(NamedTuple):
    value: float
    text: str


def get_quantities(measurement: Measurement, result: Result, coordinates: Coordinates) -> dict[str, Quantity]:
    """Return the quantities of `result` by name, in the units of `coordinates`. The primary one is first."""

    def convert_meters(meters: float, power: int = 1) -> Quantity:
        value = meters / coordinates.meters_per_unit**power
        decimals = 3 if power == 1 or abs(value) < 100 else 1
        return Quantity(value, f"{value:z,.{decimals}f} {coordinates.unit}{_EXPONENT_SUFFIXES[power]}")

    match result:
        case Distance(length, horizontal, vertical) if measurement.kind == MeasurementKind.HEIGHT:
            return {"vertical": convert_meters(vertical), "horizontal": convert_meters(horizontal)}
        case Distance(length, horizontal, vertical):
            return {
                "length": convert_meters(length),
                "horizontal": convert_meters(horizontal),
                "vertical": convert_meters(vertical),
            }
        case Area(area, perimeter):
            return {"area": convert_meters(area, 2), "perimeter": convert_meters(perimeter)}
        case Volume():
            return {
                "net": convert_meters(result.net, 3),
                "cut": convert_meters(result.cut, 3),
                "fill": convert_meters(result.fill, 3),
                "uncertainty": convert_meters(result.uncertainty, 3),
                "area": convert_meters(result.area, 2),
                "coverage": Quantity(result.coverage, f"{result.coverage:.1%}"),
                "interpolated": Quantity(result.interpolated, f"{result.interpolated:.1%}"),
                "cell": convert_meters(result.cell),
            }
        case Section():
            count = len(result.stations)
            return {"length": convert_meters(result.length), "points": Quantity(count, f"{count:,}")}
    height = float(coordinates(measurement.points[0])[2])
    return {"height": Quantity(height, f"{height:z,.3f} {coordinates.height_unit}")}


def format_summary(measurement: Measurement, outcome: Outcome | None, coordinates: Coordinates) -> str:
    """Return the primary quantity of `outcome`, or an empty string if there is no result."""
    if outcome is None or isinstance(outcome, UsageError):
        return ""
    results = split_by_layer(outcome)
    return " or ".join(
        next(iter(get_quantities(measurement, each, coordinates).values())).text for each in results
    )


def split_by_layer(result: Result) -> list[Result]:
    """Return `result`, followed by the results for the layers that disagree with its own."""
    if not isinstance(result, Volume):
        return [result]
    return [result, *(each for each in result.by_layer if each.layers != result.layers)]


def describe_layers(volume: Volume) -> str:
    return ", ".join(map(get_title, volume.layers))


def describe_excluded(volume: Volume) -> str:
    return "; ".join(f"{count} {reason}" for reason, count in volume.excluded.items())


def get_failed_tiles(result: Result) -> list[Failure]:
    return result.failed if isinstance(result, Volume | Section) else []


def list_warnings(result: Result) -> list[str]:
    lines = [f"Lacks {failure.tile}: {failure.cause}" for failure in get_failed_tiles(result)]
    if len(lines) > 2:
        lines = [f"Lacks {len(lines):,} tiles that failed to load."]
    if isinstance(result, Volume | Section) and result.filtered_by:
        lines.append("What is clipped or hidden does not count.")
    if isinstance(result, Volume) and (missing := 1 - result.coverage - result.interpolated) > 0.01:
        lines.append(f"{missing:.0%} of the outline is beyond the data, and adds nothing.")
    if isinstance(result, Volume) and result.by_layer:
        lines.append("The layers disagree by more than their noise, so each has a result of its own.")
    return lines


def format_position_rows(position: Floats, coordinates: Coordinates) -> dict[str, str]:
    """Return the coordinates of `position` by axis name, to a precision of about 0.1 mm."""
    x, y, height = coordinates(position)
    grid_format = "{:z.9f}{}" if coordinates.is_geographic else "{:z.4f} {}"
    texts = [grid_format.format(value, coordinates.grid_unit) for value in (x, y)]
    texts.append(f"{height:z.4f} {coordinates.height_unit}")
    return dict(zip(map(str.title, coordinates.axis_names), texts, strict=True))


def format_attribute_rows(hit: Hit) -> dict[str, str]:
    return {name: _format_value(value) for name, value in hit.attributes.items()}


def format_hit(hit: Hit, coordinates: Coordinates) -> str:
    """Return the properties of `hit` as two tab-separated columns, for the clipboard."""
    rows = [
        *format_position_rows(hit.position, coordinates).items(),
        ("System", coordinates.system),
        ("Height datum", coordinates.datum),
        ("World", ",".join(f"{value:.4f}" for value in hit.position)),
        *format_attribute_rows(hit).items(),
        ("Tile", hit.tile) if hit.tile else ("Surface", "Ground plane"),
    ]
    return "".join(
        f"{escape_control_characters(name)}\t{escape_control_characters(value)}\n" for name, value in rows
    )


def _format_value(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_format_value, value))
    return f"{value:.10g}" if isinstance(value, float) else str(value)
