"""Draws legends in panels."""

from itertools import pairwise

from imgui_bundle import ImVec2, ImVec4, imgui

from viewer.core.arrays import Floats
from viewer.reports.legend import Legend
from viewer.style import palettes
from viewer.ui import widgets

# A ramp is drawn as linear gradients between this many colors.
_STOP_COUNT = 17


def draw_legend(legend: Legend) -> None:
    if legend.ramp is not None:
        _draw_ramp(legend, legend.ramp)
    max_x = imgui.get_cursor_screen_pos().x + imgui.get_content_region_avail().x
    for index, (label, color) in enumerate(legend.swatches.items()):
        if index and imgui.get_item_rect_max().x + 3 * imgui.get_font_size() < max_x:
            imgui.same_line()
        draw_swatch(color)
        widgets.draw_text(label)


def draw_swatch(color: Floats) -> None:
    """Draw a square of `color`. The next item follows it on the same line."""
    corner, size = imgui.get_cursor_screen_pos(), imgui.get_font_size()
    imgui.get_window_draw_list().add_rect_filled(
        corner, corner + ImVec2(size, size), _pack_color(color), size / 5
    )
    imgui.dummy(ImVec2(size, size))
    imgui.same_line(spacing=size / 3)


def _draw_ramp(legend: Legend, ramp: Floats) -> None:
    corner, width = imgui.get_cursor_screen_pos(), imgui.get_content_region_avail().x
    draw_list, step, em = imgui.get_window_draw_list(), width / (_STOP_COUNT - 1), imgui.get_font_size()
    colors = map(_pack_color, palettes.interpolate_stops(ramp, _STOP_COUNT))
    for index, (start_color, end_color) in enumerate(pairwise(colors)):
        start = ImVec2(corner.x + index * step, corner.y)
        draw_list.add_rect_filled_multi_color(
            start, start + ImVec2(step, em), start_color, end_color, end_color, start_color
        )
    for fraction, label in legend.ticks:
        position = ImVec2(corner.x + fraction * (width - imgui.calc_text_size(label).x), corner.y + 1.1 * em)
        draw_list.add_text(position, imgui.get_color_u32(imgui.Col_.text), label)
    imgui.dummy(ImVec2(width, 2.1 * em))
    widgets.add_tooltip(legend.title)


def _pack_color(color: Floats) -> int:
    red, green, blue = color.tolist()
    return imgui.get_color_u32(ImVec4(red, green, blue, 1))
