"""Draws the controls of the sun, by angles or by date and time, and of the ground plane."""

import calendar
from datetime import datetime, timedelta

from imgui_bundle import imgui

from viewer.app.application import Application
from viewer.document.settings import Settings
from viewer.document.values import AZIMUTH, ELEVATION, NumberRange, parse_date
from viewer.geo.ground_plane import GroundPlane
from viewer.style.height_scale import HeightScale
from viewer.ui import widgets
from viewer.ui.bindings import (
    change_settings,
    draw_command_button,
    draw_command_checkbox,
    draw_setting_checkbox,
)


def draw_panel(app: Application) -> None:
    if not app.engine.site.is_on_globe:
        text, setting = ",".join(f"{degrees:g}" for degrees in app.settings.location or ()), Settings.location
        if location := widgets.draw_text_field("Lon,lat", text, setting.parse, setting.help):
            change_settings(app, location=location)
    if app.engine.location:
        draw_command_checkbox(app, "sun.true_sun")
        if time := app.settings.time:
            imgui.same_line()
            draw_command_button(app, "sun.play")
            _draw_date_and_time(app, time)
    (azimuth, elevation), tooltip = app.compute_sun_angles(), Settings.sun.help
    angle = widgets.draw_slider("Azimuth", azimuth % 360, NumberRange(0, AZIMUTH.high), "%.0f°", tooltip)
    if angle is not None:
        change_settings(app, sun=(min(angle, 359.9), elevation))
    angle = widgets.draw_slider("Elevation", elevation, NumberRange(0, ELEVATION.high), "%.0f°", tooltip)
    if angle is not None:
        change_settings(app, sun=(azimuth, angle))
    draw_setting_checkbox(app, "Ground plane", Settings.ground)
    if plane := app.engine.ground_plane:
        _draw_ground_height(app, plane)


def _draw_ground_height(app: Application, plane: GroundPlane) -> None:
    """An empty field means the automatic height, which it shows as its hint."""
    scale, height = HeightScale.from_settings(app.engine.site, app.settings), app.settings.ground_height
    shown_height = scale.to_display_height(plane.world_height)
    text = widgets.draw_text_field(
        "Height",
        "" if height is None else f"{height:.10g}",
        _validate_ground_height,
        "The height of the ground plane, as picks show it. Leave it empty for the base of the data.",
        hint=f"{shown_height:z.2f} {scale.coordinates.height_unit} (automatic)",
    )
    if text is not None:
        change_settings(app, ground=True, ground_height=text or None)


def _validate_ground_height(text: str) -> str:
    if text := text.strip():
        Settings.ground_height.parse(text)
    return text


def _draw_date_and_time(app: Application, time: datetime) -> None:
    if date := widgets.draw_text_field("Date", time.date().isoformat(), parse_date, "Year-month-day."):
        change_settings(app, time=datetime.combine(date, time.timetz()))
    day, limits = time.timetuple().tm_yday, NumberRange(1, 365 + calendar.isleap(time.year))
    if new_day := widgets.draw_slider("Day", day, limits, f"{time:%d %B}", "The day of the year."):
        change_settings(app, time=time + timedelta(days=round(new_day) - day))
    midnight = time.replace(hour=0, minute=0, second=0, microsecond=0)
    hours = (time - midnight) / timedelta(hours=1)
    new_hours = widgets.draw_slider(
        "Time", hours, NumberRange(0, 23.99), f"{time:%H:%M %Z}", Settings.time.help
    )
    if new_hours is not None:
        change_settings(app, time=midnight + timedelta(minutes=int(new_hours * 60)))
