"""Chooses the length and the label of the scale bar."""

import math
from typing import NamedTuple

from viewer.app.application import Application
from viewer.geo.coordinates import Coordinates


class ScaleBar(NamedTuple):
    pixel_length: float
    label: str


def measure_scale_bar(app: Application, max_pixel_length: float) -> ScaleBar | None:
    """Return the scale at the center of the view, or None if a perspective view shows nothing there."""
    view, engine = app.viewport.view, app.engine
    center = view.size[0] / 2, view.size[1] / 2
    position = (
        app.positions.poll_position("center", center) if view.is_perspective else engine.site.bulk_center
    )
    if position is None:
        return None
    pixel_size = view.get_pixel_size(position)
    length, label = fit_scale_bar(max_pixel_length * pixel_size, engine.coordinates)
    return ScaleBar(length / pixel_size, label + " at centre" * view.is_perspective)


def fit_scale_bar(max_length: float, coordinates: Coordinates) -> tuple[float, str]:
    """Return a world length of at most `max_length` that is round in `coordinates.unit`, and its label."""
    length, unit = round_length(max_length / coordinates.meters_per_unit), coordinates.unit
    label = f"{length / 1000:,.10g} km" if length >= 1000 and unit == "m" else f"{length:,.10g} {unit}"
    return length * coordinates.meters_per_unit, label


def round_length(max_length: float) -> float:
    """Return the largest of 1, 2 or 5 times a power of ten that is at most `max_length`."""
    power = 10.0 ** math.floor(math.log10(max_length))
    return power * max(factor for factor in (1, 2, 5) if factor * power <= max_length * (1 + 1e-9))
