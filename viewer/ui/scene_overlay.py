"""Draws the tools' lines, markers, labels and tooltips over the scene."""

from collections.abc import Iterable

from imgui_bundle import ImVec2, imgui

from viewer.app.tools.overlay import Color, Label, Line, Marker, Shape, ShapeBatch, Tooltip
from viewer.geo.view import View
from viewer.ui.fonts import prepare_text

OUTLINE_COLOR = 0xFF221A16
PACKED_COLORS = {
    Color.WHITE: 0xFFFFFFFF,
    Color.GREEN: 0xFF40E626,
    Color.RED: 0xFF2626F2,
    Color.YELLOW: 0xFF50D8FF,
}
# A label whose anchor is farther than this outside the window is not drawn.
_MAX_LABEL_EMS = 30


def draw_shapes(view: View, shapes: Iterable[Shape]) -> None:
    painter, unbatched = _Painter(view), list[Line | Marker | Label]()
    for shape in shapes:
        match shape:
            case Line() | Marker() | Label():
                unbatched.append(shape)
            case ShapeBatch():
                painter.draw_batch(ShapeBatch(unbatched))
                painter.draw_batch(shape)
                unbatched.clear()
            case Tooltip() if imgui.begin_tooltip():
                imgui.text_unformatted(prepare_text(shape.text))
                imgui.end_tooltip()
    painter.draw_batch(ShapeBatch(unbatched))


class _Painter:
    """Holds the state of one ImGui frame, which is too slow to query for each shape."""

    def __init__(self, view: View) -> None:
        self._view, self._draw_list, self._em = view, imgui.get_background_draw_list(), imgui.get_font_size()
        self._scale_x, self._scale_y = imgui.get_io().display_framebuffer_scale

    def draw_batch(self, batch: ShapeBatch) -> None:
        if not batch:
            return
        scale_x, scale_y = self._scale_x, self._scale_y
        for shape, (x, y), (end_x, end_y) in batch.project_shapes(
            self._view, _MAX_LABEL_EMS * self._em * scale_x
        ):
            if isinstance(shape, Line):
                start, end = ImVec2(x / scale_x, y / scale_y), ImVec2(end_x / scale_x, end_y / scale_y)
                self._draw_list.add_line(start, end, OUTLINE_COLOR, self._em / 3)
                self._draw_list.add_line(start, end, PACKED_COLORS[shape.color], self._em / 6)
            elif isinstance(shape, Marker):
                self._draw_marker(x / scale_x, y / scale_y, shape)
            elif shape.text:
                self._draw_label(x / scale_x, y / scale_y, shape.text)

    def _draw_marker(self, x: float, y: float, marker: Marker) -> None:
        center, radius = ImVec2(x, y), (0.6 if marker.label or marker.is_highlighted else 0.3) * self._em
        self._draw_list.add_circle_filled(center, radius + 0.1 * self._em, OUTLINE_COLOR)
        self._draw_list.add_circle_filled(center, radius, PACKED_COLORS[marker.color])
        if marker.label:
            size = imgui.calc_text_size(marker.label)
            self._draw_list.add_text(ImVec2(x - size.x / 2, y - size.y / 2), OUTLINE_COLOR, marker.label)

    def _draw_label(self, x: float, y: float, text: str) -> None:
        text = text if text.isascii() and text.isprintable() else prepare_text(text)
        size, em = imgui.calc_text_size(text), self._em
        width, height = size.x, size.y
        left, top = round(x - width / 2), round(y - height - 0.7 * em)
        low, high = (
            ImVec2(left - 0.35 * em, top - 0.15 * em),
            ImVec2(left + width + 0.35 * em, top + height + 0.15 * em),
        )
        self._draw_list.add_rect_filled(low, high, OUTLINE_COLOR, 0.3 * em)
        self._draw_list.add_text(ImVec2(left, top), PACKED_COLORS[Color.WHITE], text)
