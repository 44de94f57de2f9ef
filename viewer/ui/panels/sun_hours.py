"""Draws the day, the area and the legend of the sun map."""

from imgui_bundle import imgui

from viewer.app.application import Application
from viewer.app.tools.sun_area import SunAreaTool
from viewer.document.settings import Settings
from viewer.document.values import DISTANCE_RANGE, NumberRange, SunArea, parse_date
from viewer.reports import sight_and_sun
from viewer.reports.legend import create_sun_legend
from viewer.ui import legends, widgets
from viewer.ui.bindings import change_settings, draw_command_button, draw_command_checkbox


def draw_panel(app: Application) -> None:
    if not app.engine.location:
        widgets.draw_note("Give the data's location in the Sun panel first.")
        return
    draw_command_checkbox(app, "sun.map")
    if not app.settings.sun_hours:
        return
    if day := widgets.draw_text_field("Day", str(app.settings.sun_hours), parse_date, "Year-month-day."):
        change_settings(app, sun_hours=day)
    draw_command_button(app, SunAreaTool.get_command_id())
    if area := app.settings.sun_area:
        _draw_area(app, area)
    if sun_map := app.engine.overlays.sun_map:
        legends.draw_legend(create_sun_legend(sun_map))
        widgets.draw_result(sight_and_sun.format_sun_map(sun_map, app.engine.site.unit))


def _draw_area(app: Application, area: SunArea) -> None:
    site, tooltip = app.engine.site, Settings.sun_area.help
    imgui.same_line()
    if widgets.draw_button("Everywhere"):
        change_settings(app, sun_area=None)
    min_radius = max(site.bulk_radius / 200, DISTANCE_RANGE.low)
    limits = NumberRange(min_radius, min(max(site.bulk_radius, 1), DISTANCE_RANGE.high))
    if radius := widgets.draw_slider("Radius", area.radius, limits, f"%.1f {site.unit}", tooltip, True):
        change_settings(app, sun_area=area._replace(radius=radius))
