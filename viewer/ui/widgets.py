"""Draws text and controls with tooltips, and records each control in the widget registry."""

import math
from collections.abc import Callable, Sequence

from imgui_bundle import imgui

from viewer.document.values import NumberRange
from viewer.ui.fonts import prepare_text
from viewer.ui.widget_registry import REGISTRY

_LABEL_EMS = 5.6
_TOOLTIP_FLAGS = imgui.HoveredFlags_.delay_short | imgui.HoveredFlags_.allow_when_disabled
FULL_WIDTH = -1.0
"""The `width_ems` of a button that fills the rest of its row."""

enter_scope = REGISTRY.enter_scope


# Text. It is safe for text from files, since none of it is interpreted as a format or a widget's ID.


def draw_text(text: str, color: imgui.ImVec4 | None = None) -> None:
    imgui.push_style_color(imgui.Col_.text, color or imgui.get_style_color_vec4(imgui.Col_.text))
    imgui.push_text_wrap_pos(0)
    imgui.text_unformatted(prepare_text(text))
    imgui.pop_text_wrap_pos()
    imgui.pop_style_color()


def draw_unwrapped_text(text: str) -> None:
    imgui.text_unformatted(prepare_text(text))


def draw_note(text: str) -> None:
    draw_text(text, imgui.get_style_color_vec4(imgui.Col_.text_disabled))


def draw_result(lines: list[str]) -> None:
    """Draw the first line as the result, and the others as notes."""
    draw_text(lines[0])
    for line in lines[1:]:
        draw_note(line)


def draw_table(rows: dict[str, str], label_ems: float) -> None:
    for label, value in rows.items():
        draw_note(label)
        imgui.same_line(label_ems * imgui.get_font_size())
        draw_text(value)


def draw_progress_bar(fraction: float, width: float = -1) -> None:
    imgui.progress_bar(fraction, imgui.ImVec2(width, imgui.get_font_size() / 3), "")


def draw_label(label: str, width_ems: float = _LABEL_EMS) -> str:
    """Start a row with `label` on the left, and return the ID for the control that fills the rest."""
    imgui.align_text_to_frame_padding()
    imgui.text_unformatted(label)
    imgui.same_line(width_ems * imgui.get_font_size() + imgui.get_style().window_padding.x)
    imgui.set_next_item_width(-1)
    return f"##{label}"


def add_tooltip(text: str) -> None:
    """Show `text` while the last item is hovered."""
    if text and imgui.is_item_hovered(_TOOLTIP_FLAGS) and imgui.begin_tooltip():
        imgui.push_text_wrap_pos(22 * imgui.get_font_size())
        imgui.text_unformatted(prepare_text(text))
        imgui.pop_text_wrap_pos()
        imgui.end_tooltip()


# Controls that return whether they were clicked, or whether they are open.


def draw_button(label: str, tooltip: str = "", is_checked: bool = False, width_ems: float = 0) -> bool:
    width = (
        imgui.get_content_region_avail().x if width_ems == FULL_WIDTH else width_ems * imgui.get_font_size()
    )
    color = imgui.Col_.button_active if is_checked else imgui.Col_.button
    imgui.push_style_color(imgui.Col_.button, imgui.get_style_color_vec4(color))
    is_clicked = imgui.button(label, imgui.ImVec2(width, 0))
    imgui.pop_style_color()
    finish_control("button", label, tooltip)
    return is_clicked


def draw_checkbox(label: str, is_checked: bool, tooltip: str = "") -> bool:
    is_clicked, _ = imgui.checkbox(label, is_checked)
    finish_control("checkbox", label, tooltip)
    return is_clicked


def draw_selectable(label: str, is_selected: bool = False, tooltip: str = "", flags: int = 0) -> bool:
    is_clicked, _ = imgui.selectable(label, is_selected, flags)
    finish_control("selectable", label, tooltip)
    return is_clicked


def draw_header(label: str, starts_open: bool) -> bool:
    is_open = imgui.collapsing_header(label, imgui.TreeNodeFlags_.default_open if starts_open else 0)
    finish_control("header", label)
    return is_open


def begin_combo(label: str, preview: str, tooltip: str) -> bool:
    """Call `imgui.end_combo` if this returns True."""
    if imgui.begin_combo(draw_label(label), preview, imgui.ComboFlags_.height_large):
        return True
    finish_control("combo", label, tooltip)
    return False


# Controls that return the new value if it was changed, or else None.


def draw_slider(
    label: str,
    value: float,
    limits: NumberRange,
    value_format: str,
    tooltip: str,
    is_logarithmic: bool = False,
) -> float | None:
    flags = imgui.SliderFlags_.always_clamp | (imgui.SliderFlags_.logarithmic if is_logarithmic else 0)
    accepts_typing = "%" in value_format  # Otherwise the displayed text is not the slider's number.
    flags |= 0 if accepts_typing else imgui.SliderFlags_.no_input
    is_changed, value = imgui.slider_float(
        draw_label(label), value, limits.low, limits.high, value_format, flags
    )
    finish_control("slider", label, tooltip + " Ctrl-click to type a value." * accepts_typing)
    # ImGui accepts a typed "nan", and its clamping lets that through.
    return min(max(value, limits.low), limits.high) if is_changed and math.isfinite(value) else None


def draw_drag_fields(
    label: str, values: Sequence[float], speed: float, limits: NumberRange, value_format: str, tooltip: str
) -> list[float] | None:
    """Draw one or three numbers that change by `speed` for each pixel that they are dragged."""
    options = speed, limits.low, limits.high, value_format, imgui.SliderFlags_.always_clamp
    if len(values) == 3:
        is_changed, new_values = imgui.drag_float3(draw_label(label, 3), list(values), *options)
    else:
        is_changed, *new_values = imgui.drag_float(draw_label(label, 3), values[0], *options)
    finish_control("slider", label, f"{tooltip} Drag, or double-click to type.")
    return new_values if is_changed and all(map(math.isfinite, new_values)) else None


def draw_text_field[T](
    label: str, text: str, parse: Callable[[str], T], tooltip: str, hint: str = "", flags: int = 0
) -> T | None:
    """Text that `parse` rejects with a `ValueError` does not count as a change."""
    is_changed, text = imgui.input_text_with_hint(draw_label(label), hint, text, flags)
    finish_control("text", label, tooltip)
    try:
        return parse(text) if is_changed else None
    except ValueError:
        return None


def finish_control(kind: str, label: str, tooltip: str = "") -> None:
    """Record the last item, and add its tooltip. Call this after any control that is drawn directly."""
    REGISTRY.record_last_item(kind, label)
    add_tooltip(tooltip)
