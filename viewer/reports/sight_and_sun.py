"""Formats the results of sight and sun analyses as lines of text and as tables."""

from dataclasses import asdict
from typing import Any

import numpy as np

from viewer.analysis.line_of_sight import LineOfSight
from viewer.analysis.sun_hours import MAP_STEP_MINUTES, SunHours
from viewer.analysis.viewshed import Viewshed
from viewer.formats.position_table import PositionTable
from viewer.formats.scan_record import format_named_messages
from viewer.render.analysis_overlay import SunMap
from viewer.reports.csv_text import format_csv
from viewer.streaming.layer import Layer

_CSV_COLUMNS = ("hours", "daylight_hours", "left_data_hours", "scanned", "resolution")
_MIN_REPORTED_FRACTION = 0.005
_FILTER_WARNINGS = {
    "clip": "What is outside the clip was left out, and blocks nothing.",
    "hide_classes": "Points of the hidden classes were left out, and block nothing.",
}


def format_line_of_sight(result: LineOfSight, unit: str) -> list[str]:
    lines = [f"Clear over {result.length:,.2f} {unit}."]
    if result.blocked_at:
        position = ", ".join(f"{value:.2f}" for value in result.blocked_at)
        lines = [
            f"Blocked after {result.blocked_distance:,.2f} of {result.length:,.2f} {unit}, at {position}."
        ]
    if result.left_data:
        lines.append(
            f"The line leaves the data for {result.unscanned_length:,.1f} {unit}; "
            "what stands there is unknown."
        )
    return [*lines, f"Resolution: {result.resolution:.2g} {unit}.", *_list_warnings(result)]


def format_viewshed(result: Viewshed, unit: str) -> list[str]:
    lines = ["No ground was scanned in range."]
    if result.visible_share is not None:
        total_area = result.visible_area + result.hidden_area
        lines = [
            f"{result.visible_share:.1%} of the scanned ground in range is visible: "
            f"{result.visible_area:,.0f} of {total_area:,.0f} {unit}².",
            f"Target height: {result.target_height:g} {unit} above the ground.",
        ]
    for number, observer in enumerate(result.observers, 1):
        if observer.visible_share is None:
            continue
        resolution = f"{observer.resolution:.2g} {unit}"
        lines.append(f"Observer {number} sees {observer.visible_share:.1%}, resolved to {resolution}.")
        if observer.unknown_share >= _MIN_REPORTED_FRACTION:
            lines[-1] += f" {observer.unknown_share:.0%} of its range is unscanned, and unknown."
    return [*lines, *_list_warnings(result)]


def format_sun_map(sun_map: SunMap, unit: str) -> list[str]:
    hours = sun_map.hours[np.isfinite(sun_map.hours)]
    if not len(hours):
        return ["Nothing was scanned in the area of the sun-hours map."]
    return [
        f"On {sun_map.day}, roofs and ground get a mean "
        f"{hours.mean():.1f} of {sun_map.daylight_hours:.1f} hours of sun.",
        f"Cells of {sun_map.cell:.2g} {unit}, steps of {MAP_STEP_MINUTES} minutes.",
        "Only what was scanned casts shade.",
        *_list_warnings(sun_map),
    ]


def format_sun_hours(result: SunHours, unit: str) -> list[str]:
    lines = [f"{result.hours:.2f} hours of direct sun, of {result.daylight_hours:.2f} hours of daylight."]
    if not result.scanned:
        lines.append("Nothing was scanned below this position, so what shades it is unknown.")
    if result.left_data_hours:
        lines.append(
            f"For {result.left_data_hours:.2f} of them the ray leaves by the side of the data, "
            "where more may be in its way."
        )
    resolution = f"Resolution: {result.resolution:.2g} {unit} and {result.step_minutes} minutes."
    return [*lines, resolution, *_list_warnings(result)]


def create_sun_records(table: PositionTable, results: list[SunHours]) -> list[dict[str, Any]]:
    """Return the fields of each of `results`, with its row of `table` under the key "columns"."""
    return [
        asdict(result) | {"columns": dict(zip(table.header, row, strict=True))}
        for row, result in zip(table.rows, results, strict=True)
    ]


def format_sun_csv(table: PositionTable, results: list[SunHours]) -> str:
    """Return `table` as CSV in its own dialect, with columns for `results` appended."""
    filters = {"filtered_by": " ".join(results[0].filtered_by)} if results and results[0].filtered_by else {}
    rows = []
    for row, result in zip(table.rows, results, strict=True):
        values = (str(getattr(result, name)).replace(".", table.decimal_mark) for name in _CSV_COLUMNS)
        rows.append([*row, *values, len(result.failed), *filters.values()])
    return format_csv([*table.header, *_CSV_COLUMNS, "failed_tiles", *filters], rows, table.separator)


def list_conversion_warnings(layers: list[Layer]) -> list[str]:
    """Return what the conversion of the visible `layers` omitted, and an analysis therefore ignored."""
    return format_named_messages(
        (layer.title, warning) for layer in layers if layer.visible for warning in layer.scan_record.warnings
    )


def _list_warnings(result: LineOfSight | Viewshed | SunHours | SunMap) -> list[str]:
    lines = [_FILTER_WARNINGS[name] for name in result.filtered_by]
    if result.failed:
        lines.append(
            f"This may be wrong: {len(result.failed):,} of the tiles that could matter failed to load."
        )
    return lines
