"""Draws each layer's visibility, shadow mode, placement and up axis."""

from imgui_bundle import imgui

from viewer.app.application import Application
from viewer.app.camera_operations import frame_layers
from viewer.app.layer_operations import remove_layer
from viewer.app.tools.layer_placement import LayerPlacementTool
from viewer.document.layer_spec import LayerSpec
from viewer.document.settings import Settings
from viewer.document.values import UP_AXES, NumberRange, ShadowMode
from viewer.geo.placement import Placement
from viewer.reports.status import list_placement_notes, list_view_warnings
from viewer.streaming.layer import Layer
from viewer.ui import theme, widgets
from viewer.ui.bindings import draw_command_button, get_merge_key

_MOVE_LIMITS, _TURN_LIMITS, _SCALE_LIMITS = (
    NumberRange(-1e7, 1e7),
    NumberRange(-360, 360),
    NumberRange(1e-4, 1e4),
)


def draw_panel(app: Application) -> None:
    for layer in app.engine.layers:
        with widgets.enter_scope(layer.title, layer.id):
            imgui.begin_disabled(layer is app.engine.layer_set.placeholder)
            _draw_layer(app, layer)
            imgui.end_disabled()
    for warning in list_view_warnings(app.viewport):
        widgets.draw_text(warning, theme.WARNING_COLOR)
    for note in list_placement_notes(app.engine.layers):
        widgets.draw_note(note)


def _draw_layer(app: Application, layer: Layer) -> None:
    _draw_title_row(app, layer)
    mode = layer.spec.get_shadow_mode(app.settings)
    casts = mode.casts != widgets.draw_checkbox("Casts shadows", mode.casts, "This layer blocks the sun.")
    imgui.same_line()
    receives = mode.receives != widgets.draw_checkbox(
        "Receives", mode.receives, "Shadows fall on this layer."
    )
    if (new_mode := ShadowMode.from_flags(casts, receives)) != mode:
        app.update_object("Change layer shadows", layer.spec, shadows=new_mode)
    if layer.is_splat_file:
        _draw_up_axis(app, layer)


def _draw_title_row(app: Application, layer: Layer) -> None:
    """The row is only as tall as a line of text, so that many layers fit."""
    imgui.push_style_var_y(imgui.StyleVar_.frame_padding, 0)
    if widgets.draw_checkbox("##Visible", layer.visible, "Show this layer."):
        app.update_object(
            "Hide layer" if layer.visible else "Show layer", layer.spec, visible=not layer.visible
        )
    imgui.same_line()
    if widgets.draw_button("Zoom", "Fit this layer in the view."):
        frame_layers(app.workspace, [layer.id])
    imgui.same_line()
    if widgets.draw_button("Edit", "Move, turn, scale or remove this layer."):
        app.select_object(LayerSpec, layer.id)
        imgui.open_popup("Edit")
    imgui.same_line()
    widgets.draw_text(layer.title)
    widgets.add_tooltip(layer.name)
    imgui.pop_style_var()
    imgui.set_next_window_size(imgui.ImVec2(21 * imgui.get_font_size(), 0))
    if imgui.begin_popup("Edit"):
        _draw_placement(app, layer)
        imgui.end_popup()


def _draw_placement(app: Application, layer: Layer) -> None:
    tool, placement = app.tools.get_tool(LayerPlacementTool), layer.spec.placement or Placement()
    speed, tooltip = float(layer.bulk.radii[0]) / 200, "East, north and up."
    if move := widgets.draw_drag_fields("Move", placement.move, speed, _MOVE_LIMITS, "%.3f", tooltip):
        tool.change_placement(layer, get_merge_key(), move=move)
    tooltip = "Clockwise from above; the north end up; the east side down."
    if turn := widgets.draw_drag_fields("Turn", placement.turn, 0.25, _TURN_LIMITS, "%.2f°", tooltip):
        tool.change_placement(layer, get_merge_key(), turn=turn)
    speed, tooltip = placement.scale / 200, "About the layer's center."
    if scale := widgets.draw_drag_fields("Scale", [placement.scale], speed, _SCALE_LIMITS, "%.4f", tooltip):
        tool.change_placement(layer, get_merge_key(), scale=scale[0])
    if draw_command_button(app, tool.get_command_id()):
        imgui.close_current_popup()
    imgui.same_line()
    if widgets.draw_button("Reset", "Return it to where its file has it."):
        tool.reset_placement(layer)
    if len(app.engine.layers) > 1:
        imgui.same_line()
        if widgets.draw_button("Remove", "Take it out of the scene. Its files stay."):
            remove_layer(app.workspace, layer.id)
            imgui.close_current_popup()


def _draw_up_axis(app: Application, layer: Layer) -> None:
    current = layer.spec.get_up_axis(app.settings)
    widgets.draw_label("Up", width_ems=1.6)
    for axis in UP_AXES:
        if widgets.draw_button(axis, Settings.up_axis.help, axis == current, width_ems=2):
            app.tools.get_tool(LayerPlacementTool).set_up_axis(
                layer, None if axis == layer.spec.up_axis else axis
            )
        imgui.same_line()
    imgui.new_line()
