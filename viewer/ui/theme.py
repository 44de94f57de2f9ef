"""Defines the font, the colors and the metrics of the panels."""

from pathlib import Path

import imgui_bundle
from imgui_bundle import imgui

from viewer.ui.fonts import clear_font_cache

FONT_PX = 15
SIDEBAR_EMS, MARGIN_EMS = 18, 0.6
FIXED_WINDOW_FLAGS = (
    imgui.WindowFlags_.no_title_bar
    | imgui.WindowFlags_.no_move
    | imgui.WindowFlags_.always_auto_resize
    | imgui.WindowFlags_.no_nav
)
WARNING_COLOR = imgui.ImVec4(1.0, 0.68, 0.36, 1)
ERROR_COLOR = imgui.ImVec4(1.0, 0.36, 0.36, 1)
_ACCENT = (0.33, 0.62, 0.95)
_SCALED_FIELDS = [
    "window_rounding",
    "popup_rounding",
    "frame_rounding",
    "grab_rounding",
    "window_padding",
    "frame_padding",
    "item_spacing",
    "item_inner_spacing",
    "cell_padding",
    "indent_spacing",
    "scrollbar_size",
    "scrollbar_rounding",
    "grab_min_size",
    "font_scale_dpi",
]
_COLORS = {
    (0.90, 0.92, 0.95, 1.0): ("text",),
    (0.58, 0.62, 0.69, 1.0): ("text_disabled",),
    (0.10, 0.115, 0.145, 0.94): ("window_bg",),
    (0.13, 0.15, 0.19, 1.0): ("popup_bg", "title_bg_active"),
    (1.0, 1.0, 1.0, 0.08): ("border", "frame_bg", "separator"),
    (1.0, 1.0, 1.0, 0.05): ("header",),
    (1.0, 1.0, 1.0, 0.12): ("button", "frame_bg_hovered", "header_hovered"),
    (0.0, 0.0, 0.0, 0.0): ("scrollbar_bg",),
    (0.04, 0.05, 0.07, 0.6): ("modal_window_dim_bg",),
    (*_ACCENT, 0.35): ("button_hovered", "frame_bg_active", "header_active"),
    (*_ACCENT, 0.6): ("button_active", "slider_grab"),
    (*_ACCENT, 1.0): ("check_mark", "slider_grab_active", "plot_histogram", "plot_lines"),
}


def apply_theme() -> None:
    font = Path(imgui_bundle.__file__).parent / "assets" / "fonts" / "Roboto" / "Roboto-Regular.ttf"
    imgui.get_io().fonts.add_font_from_file_ttf(str(font), FONT_PX)
    clear_font_cache()
    for color, names in _COLORS.items():
        for name in names:
            imgui.get_style().set_color_(getattr(imgui.Col_, name), imgui.ImVec4(*color))


def scale_theme(scale: float) -> None:
    """Set the font size and the metrics to `scale` times their base values, whatever they were before."""
    style = imgui.Style()
    style.window_rounding = style.popup_rounding = 8
    style.frame_rounding = style.grab_rounding = 4
    style.window_padding = imgui.ImVec2(10, 10)
    style.frame_padding = imgui.ImVec2(7, 4)
    style.item_spacing = imgui.ImVec2(7, 5)
    style.scrollbar_size = 10
    style.scale_all_sizes(scale)
    style.font_scale_dpi = scale
    # ImGui's own scaling truncates, so repeating it on the live style would shrink the metrics.
    for name in _SCALED_FIELDS:
        setattr(imgui.get_style(), name, getattr(style, name))
