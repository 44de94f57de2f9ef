"""Draws the color mode, its legend and the list of point classes."""

from collections.abc import Sequence

from imgui_bundle import imgui

from viewer.app.application import Application
from viewer.core.errors import escape_control_characters
from viewer.document.settings import Setting, Settings
from viewer.geo import asprs
from viewer.reports.legend import create_color_legend
from viewer.streaming.color_modes import list_color_modes
from viewer.style import palettes
from viewer.style.color_mapping import RGB, ColorMappingKind
from viewer.ui import legends, widgets
from viewer.ui.bindings import change_settings


def draw_panel(app: Application) -> None:
    streamer, plan = app.engine.streamer, app.viewport.plan
    kind = plan.color_mapping.kind if plan.color_mapping else None
    if name := _draw_menu("Colour by", app.settings.color_by, list_color_modes(streamer), Settings.color_by):
        change_settings(app, color_by=name, color_range=None)
    if kind != ColorMappingKind.CLASS and (legend := create_color_legend(plan, streamer)):
        if kind == ColorMappingKind.HEIGHT:
            widgets.draw_note(legend.title)
        legends.draw_legend(legend)
        if legend.ramp is not None:
            _draw_ramp_controls(app, legend.value_range)
    hidden_classes = set(app.settings.hide_classes or ())
    if classes := sorted(streamer.content_statistics.summary.classes | hidden_classes):
        _draw_classes(app, classes, hidden_classes, shows_swatches=kind == ColorMappingKind.CLASS)


def _draw_menu(label: str, current: str, names: Sequence[str], setting: Setting[str]) -> str | None:
    """Return the one of `names` that was selected in place of `current`."""
    selected = None
    if widgets.begin_combo(label, _format_name(current), setting.help):
        for index, name in enumerate(names):
            if widgets.draw_selectable(f"{_format_name(name)}##{index}", name == current) and name != current:
                selected = name
        imgui.end_combo()
    return selected


def _format_name(name: str) -> str:
    """A "##" in a name from a file must not be interpreted as the start of a widget's ID."""
    return (
        "Own colours (RGB)"
        if name == RGB
        else escape_control_characters(name).capitalize().replace("#", "# ")
    )


def _draw_ramp_controls(app: Application, legend_range: tuple[float, float]) -> None:
    settings, setting = app.settings, Settings.color_range
    if name := _draw_menu("Colours", settings.color_map, list(palettes.COLOR_MAPS), Settings.color_map):
        change_settings(app, color_map=name)
    text = ", ".join(f"{end:.10g}" if settings.color_range else f"{end:.6g}" for end in legend_range)
    if color_range := widgets.draw_text_field("Range", text, setting.parse, setting.help):
        change_settings(app, color_range=color_range)
    if settings.color_range and widgets.draw_button("Fit the range", "Take it from the data again."):
        change_settings(app, color_range=None)


def _draw_classes(
    app: Application, classes: list[int], hidden_classes: set[int], shows_swatches: bool
) -> None:
    if shows_swatches:
        imgui.set_next_item_open(True, imgui.Cond_.once)
    suffix = f", {len(hidden_classes)} hidden" if hidden_classes else ""
    is_open = imgui.tree_node(f"Classes{suffix}###classes{shows_swatches}")
    widgets.finish_control(
        "tree", "Classes", "Choose which classes of points show. Hidden ones cast no shadow."
    )
    if not is_open:
        return
    imgui.unindent()
    imgui.push_style_var_y(imgui.StyleVar_.frame_padding, 0)
    for code in classes:
        if shows_swatches:
            legends.draw_swatch(palettes.get_class_palette()[code])
        label, tooltip = asprs.get_class_label(code), "Ctrl-click to show only this class."
        if widgets.draw_checkbox(label, code not in hidden_classes, tooltip):
            new_hidden = set(classes) - {code} if imgui.get_io().key_ctrl else hidden_classes ^ {code}
            change_settings(app, hide_classes=new_hidden or None)
    imgui.pop_style_var()
    if hidden_classes and widgets.draw_button("Show all", "Hide no class."):
        change_settings(app, hide_classes=None)
    imgui.indent()
    imgui.tree_pop()
