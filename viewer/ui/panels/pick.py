"""Draws the picked point, splat or feature, and the choice of coordinate system and unit."""

from imgui_bundle import imgui

from viewer.analysis.picking import Hit
from viewer.app.application import Application
from viewer.app.tools.pick import PickTool
from viewer.document.settings import Settings
from viewer.geo.coordinates import Coordinates
from viewer.geo.units import METERS_PER_UNIT
from viewer.reports import measurement_text
from viewer.ui import widgets
from viewer.ui.bindings import change_settings, draw_command_button
from viewer.ui.fonts import prepare_text

_LABEL_EMS = 7


def draw_panel(app: Application) -> None:
    tool, coordinates = app.tools.get_tool(PickTool), app.engine.coordinates
    draw_command_button(app, tool.get_command_id())
    imgui.same_line()
    if widgets.draw_button("Grid and units", "Choose the coordinate system and the unit of length."):
        imgui.open_popup("Grid")
    imgui.set_next_window_pos(imgui.get_cursor_screen_pos(), imgui.Cond_.appearing)
    imgui.set_next_window_size(imgui.ImVec2(17 * imgui.get_font_size(), 0))
    if imgui.begin_popup("Grid"):
        _draw_grid_options(app)
        imgui.end_popup()
    if not (hit := tool.hit):
        return
    _draw_hit(hit, coordinates)
    if widgets.draw_button("Copy", "Copy all of this as text."):
        imgui.set_clipboard_text(measurement_text.format_hit(hit, coordinates))
        app.notifications.show_message("Copied")
    imgui.same_line()
    draw_command_button(app, "pick.keep")
    imgui.same_line()
    if widgets.draw_button("Clear", "Discard this pick."):
        tool.clear_hit()


def _draw_hit(hit: Hit, coordinates: Coordinates) -> None:
    widgets.draw_table(measurement_text.format_position_rows(hit.position, coordinates), _LABEL_EMS)
    if coordinates.is_on_globe:
        _draw_coordinate_system(coordinates)
    if hit.kind == "ground":
        widgets.draw_note("On the ground plane.")
        return
    rows = measurement_text.format_attribute_rows(hit) | {"Tile": "/".join(hit.tile.split("/")[-3:])}
    for name, value in rows.items():
        if imgui.calc_text_size(prepare_text(name)).x < (_LABEL_EMS - 1) * imgui.get_font_size():
            widgets.draw_table({name: value}, _LABEL_EMS)
        else:
            widgets.draw_text(f"{name}: {value}")
    widgets.add_tooltip(hit.tile)


def _draw_grid_options(app: Application) -> None:
    if app.engine.site.is_on_globe:
        text, setting = (app.settings.crs or "").removeprefix("EPSG:"), Settings.crs
        code = widgets.draw_text_field(
            "EPSG", text, lambda typed: typed and setting.parse_value(typed), setting.help
        )
        if code is not None:
            change_settings(app, crs=code or None)
    widgets.draw_label("Units")
    tooltip = f"{Settings.units.help} Click again for the data's own."
    for unit in METERS_PER_UNIT:
        if widgets.draw_button(unit, tooltip, unit == app.engine.coordinates.unit, width_ems=2.9):
            change_settings(app, units=None if unit == app.settings.units else unit)
        imgui.same_line()
    imgui.new_line()
    _draw_coordinate_system(app.engine.coordinates)


def _draw_coordinate_system(coordinates: Coordinates) -> None:
    widgets.draw_note(f"{coordinates.system}. Height datum: {coordinates.datum}.")
    for warning in coordinates.remarks:
        widgets.draw_note(warning)
