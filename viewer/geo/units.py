"""Defines and identifies units of length."""

import math
from typing import NamedTuple

METERS_PER_UNIT = {"m": 1.0, "ft": 0.3048, "us-ft": 1200 / 3937}
# The two feet differ by 2e-6, and files round them to as few as seven digits.
_RELATIVE_TOLERANCE = 2e-7


class Unit(NamedTuple):
    name: str
    meters: float


def get_unit(name: str) -> Unit:
    """Return the unit called `name`, which is a key of `METERS_PER_UNIT`."""
    return Unit(name, METERS_PER_UNIT[name])


def identify_unit(meters: float) -> Unit:
    """Return the unit that is `meters` long, with its name from `--units` or else from PROJ."""
    if name := _find_name(METERS_PER_UNIT, meters):
        return Unit(name, meters)
    from pyproj.database import get_units_map

    units = get_units_map("EPSG", "linear").values()
    lengths = {unit.proj_short_name or unit.name: unit.conv_factor for unit in units}
    return Unit(_find_name(lengths, meters) or f"({meters:.8g} m)", meters)


def _find_name(lengths: dict[str, float], meters: float) -> str | None:
    matches = (name for name in lengths if math.isclose(lengths[name], meters, rel_tol=_RELATIVE_TOLERANCE))
    return next(matches, None)
