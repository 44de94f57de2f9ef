"""Lists the panels of the two sidebars, from top to bottom."""

from collections.abc import Callable
from typing import NamedTuple

from viewer.app.application import Application
from viewer.ui.panels import (
    clip,
    color,
    controls,
    detail,
    display,
    export,
    layers,
    measurements,
    pick,
    points,
    sight,
    splats,
    statistics,
    sun,
    sun_hours,
    tiling,
)


class Panel(NamedTuple):
    title: str
    draw: Callable[[Application], None]
    starts_open: bool = True
    is_available: Callable[[Application], bool] = lambda app: True


LEFT_PANELS = [
    Panel("Layers", layers.draw_panel),
    Panel("Points", points.draw_panel, is_available=points.has_points),
    Panel("Colour", color.draw_panel),
    Panel("Splats", splats.draw_panel, is_available=splats.has_splats),
    Panel("Sun", sun.draw_panel),
    Panel("Display", display.draw_panel),
    Panel("Detail", detail.draw_panel),
    Panel("Statistics", statistics.draw_panel, starts_open=False),
    Panel("Controls", controls.draw_panel, starts_open=False),
]
RIGHT_PANELS = [
    Panel("Sight", sight.draw_panel),
    Panel("Sun hours", sun_hours.draw_panel),
    Panel("Pick", pick.draw_panel),
    Panel("Measure", measurements.draw_panel),
    Panel("Clip", clip.draw_panel),
    Panel("Present", export.draw_panel, starts_open=False),
    Panel("Tiling", tiling.draw_panel, starts_open=False),
]
