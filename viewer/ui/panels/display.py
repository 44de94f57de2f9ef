"""Draws the controls of the background, relief shading and anti-aliasing."""

from imgui_bundle import imgui

from viewer.app.application import Application
from viewer.document.settings import Settings
from viewer.ui import widgets
from viewer.ui.bindings import change_settings, draw_setting_checkbox

_BACKGROUNDS = {"Sky": "sky", "Dark": "#161a22", "White": "#ffffff"}


def draw_panel(app: Application) -> None:
    for label, background in _BACKGROUNDS.items():
        if widgets.draw_button(label, f"{label} background.", app.settings.background == background):
            change_settings(app, background=background)
        imgui.same_line()
    color = app.settings.background_rgba[:3]
    is_changed, color = imgui.color_edit3("Other", list(color), imgui.ColorEditFlags_.no_inputs)  # type: ignore[assignment]
    widgets.finish_control("color", "Other", "Choose any background colour.")
    if is_changed:
        change_settings(
            app, background="#" + bytes(round(255 * min(max(each, 0), 1)) for each in color).hex()
        )
    draw_setting_checkbox(app, "Relief", Settings.edl)
    imgui.same_line()
    draw_setting_checkbox(app, "Anti-aliasing", Settings.antialias)
