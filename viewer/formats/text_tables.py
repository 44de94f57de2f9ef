"""Detects a text table's encoding, splits its cells and matches its column names."""

import codecs
import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from viewer.geo.units import METERS_PER_UNIT

type ColumnAliases = Sequence[set[str]]

_HEIGHT_ALIASES = {"z", "h", "height", "elevation", "elev", "altitude", "alt"}
_WORLD_ALIASES: ColumnAliases = ({"x"}, {"y"}, {"z"})
_GRID_ALIASES: ColumnAliases = ({"x", "easting", "east", "e"}, {"y", "northing", "north", "n"})
_GEODETIC_ALIASES: ColumnAliases = ({"lon", "long", "lng", "longitude"}, {"lat", "latitude"})
_ATTRIBUTE_ALIASES = {
    "color": tuple({name, name[0], f"{name[0]}f", f"diffuse_{name}"} for name in ("red", "green", "blue")),
    "intensity": ({"i", "intensity", "scalar_intensity"},),
    "classification": ({"class", "classification", "scalar_classification"},),
}
_METERS_BY_UNIT_NAME = {
    **dict.fromkeys(("m", "metre", "metres", "meter", "meters"), 1.0),
    **dict.fromkeys(("ft", "foot", "feet"), METERS_PER_UNIT["ft"]),
    **dict.fromkeys(("usft", "ftus", "usfeet", "ussurveyfoot", "ussurveyfeet"), METERS_PER_UNIT["us-ft"]),
    "cm": 0.01,
    "mm": 0.001,
}


@dataclass(frozen=True)
class Columns:
    fields: dict[str, list[int]]
    """The column indices of the position, and of the color and each attribute that the table has."""
    is_geodetic: bool
    is_grid: bool
    """Whether the position is named as an easting and a northing."""
    horizontal_unit: str
    height_unit: str


def detect_encoding(path: Path) -> str:
    with path.open("rb") as file:
        return "utf-16" if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig"


def split_cells(line: str, separator: str) -> list[str]:
    """Return the stripped cells of `line`. A `separator` that is a space matches any run of whitespace."""
    normalized = " ".join(line.split()) if separator == " " else line
    try:
        cells = next(csv.reader([normalized], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # With this separator, a line break lies outside the quotes.
        cells = [line]
    return [cell.strip() for cell in cells]


def trim_cells(cells: list[str]) -> list[str]:
    """Return `cells` without the empty ones at the end."""
    return cells[: max((index + 1 for index, cell in enumerate(cells) if cell), default=0)]


def match_columns(header: Sequence[str]) -> Columns | None:
    """Return the meaning of the columns, or None unless `header` names each coordinate exactly once."""
    names, units = zip(*map(_split_heading, header), strict=True) if header else ((), ())
    candidates = (
        _WORLD_ALIASES,
        (*_GRID_ALIASES, _HEIGHT_ALIASES),
        (*_GEODETIC_ALIASES, {"height", "h", "z"}),
        (*_GEODETIC_ALIASES, _HEIGHT_ALIASES),
    )
    for aliases in candidates:
        if position := _find_indices(names, aliases):
            x, _, z = position
            fields, is_geodetic = {"position": position}, aliases[0] is _GEODETIC_ALIASES[0]
            is_grid = not is_geodetic and names[x] != "x"
            return Columns(fields | find_attribute_columns(names), is_geodetic, is_grid, units[x], units[z])
    return None


def find_attribute_columns(names: Sequence[str]) -> dict[str, list[int]]:
    return {
        field: indices
        for field, aliases in _ATTRIBUTE_ALIASES.items()
        if (indices := _find_indices(names, aliases))
    }


def get_meters_per_unit(unit: str) -> float | None:
    return _METERS_BY_UNIT_NAME.get(re.sub(r"[-_. ()\[\]]", "", unit.lower()))


def _find_indices(header: Sequence[str], aliases: ColumnAliases) -> list[int]:
    """Return one column index per set in `aliases`, or an empty list unless each set matches exactly once."""
    candidates = [[index for index, name in enumerate(header) if name.lower() in names] for names in aliases]
    return [matches[0] for matches in candidates] if all(len(matches) == 1 for matches in candidates) else []


def _split_heading(heading: str) -> tuple[str, str]:
    """Return the name and unit in `heading`. `Z (ft)`, `Z[ft]` and `Z_ft` all give ("z", "ft")."""
    text = heading.strip().lower()[:200]
    match = re.fullmatch(r"(.*?)\s*(?:[(\[](.*)[)\]]|[_ ](m|ft|deg))?", text, re.DOTALL)
    assert match
    return match[1], match[2] or match[3] or ""
