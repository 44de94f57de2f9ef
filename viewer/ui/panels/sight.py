"""Draws the controls and the results of the observers and of the line of sight."""

from imgui_bundle import imgui

from viewer.app.application import Application
from viewer.app.tools.observer import ObserverTool
from viewer.app.tools.sight_line import SightLineTool
from viewer.core.errors import UsageError
from viewer.document.observer import Observer
from viewer.document.values import DISTANCE_RANGE, FIELD_OF_VIEW, TARGET_HEIGHT, NumberRange
from viewer.reports import sight_and_sun
from viewer.ui import theme, widgets
from viewer.ui.bindings import change_settings, draw_command_button, get_merge_key


def draw_panel(app: Application) -> None:
    unit = app.engine.site.unit
    draw_command_button(app, ObserverTool.get_command_id())
    imgui.same_line()
    draw_command_button(app, SightLineTool.get_command_id())
    if observer := app.tools.get_tool(ObserverTool).current:
        _draw_observer(app, observer)
        _draw_target_height(app)
    if viewshed := app.engine.overlays.viewshed:
        widgets.draw_result(sight_and_sun.format_viewshed(viewshed, unit))
    if line := app.tools.get_tool(SightLineTool).current:
        imgui.separator()
        if isinstance(outcome := app.get_outcome(line), UsageError):
            widgets.draw_text(f"Not tested: {outcome}.", theme.WARNING_COLOR)
        elif outcome:
            widgets.draw_result(sight_and_sun.format_line_of_sight(outcome, unit))
        draw_command_button(app, "sight_line.remove")


def _draw_observer(app: Application, observer: Observer) -> None:
    tool, observers = app.tools.get_tool(ObserverTool), app.document.get_objects(Observer)
    radius, unit, parameters = app.engine.site.bulk_radius, app.engine.site.unit, observer.parameters
    number = [each.id for each in observers].index(observer.id) + 1
    widgets.draw_note(f"Observer {number} of {len(observers)}. Drag a marker to move it.")
    limits, tooltip = NumberRange(0, max(radius / 2, 2)), "Above the surface that was clicked."
    height = widgets.draw_slider(
        "Eye height", tool.get_eye_height(observer), limits, f"%.2f {unit}", tooltip, True
    )
    if height is not None:
        tool.set_eye_height(observer, height, get_merge_key())
    limits = NumberRange(max(radius / 500, DISTANCE_RANGE.low), min(max(3 * radius, 1), DISTANCE_RANGE.high))
    if distance := widgets.draw_slider("Range", parameters.range, limits, f"%.1f {unit}", "In plan.", True):
        tool.change_parameters(observer, get_merge_key(), range=distance)
    if fov := widgets.draw_slider("Field", parameters.fov, FIELD_OF_VIEW, "%.0f°", "The width of the view."):
        tool.change_parameters(observer, get_merge_key(), fov=fov)
    if parameters.fov < FIELD_OF_VIEW.high:
        limits, tooltip = NumberRange(0, 359), "Clockwise from north."
        if (
            heading := widgets.draw_slider("Heading", parameters.heading % 360, limits, "%.0f°", tooltip)
        ) is not None:
            tool.change_parameters(observer, get_merge_key(), heading=heading)
    draw_command_button(app, "observer.remove")


def _draw_target_height(app: Application) -> None:
    site, tooltip = app.engine.site, "How far above the ground a target stands, for all observers."
    limits = NumberRange(0, min(max(site.bulk_radius / 2, 2), TARGET_HEIGHT.high))
    height = widgets.draw_slider(
        "Target", app.settings.target_height, limits, f"%.2f {site.unit}", tooltip, True
    )
    if height is not None:
        change_settings(app, target_height=height)
