"""Draws the compass and the scale bar. Each extends up and to the right from its `corner`."""

import numpy as np
from imgui_bundle import ImVec2, imgui

from viewer.app.application import Application
from viewer.app.scale_bar import measure_scale_bar
from viewer.app.tools.overlay import Color
from viewer.core.arrays import normalize_vectors
from viewer.engine.viewport import Viewport
from viewer.ui.scene_overlay import OUTLINE_COLOR, PACKED_COLORS

_WHITE, _RED = PACKED_COLORS[Color.WHITE], PACKED_COLORS[Color.RED]


def draw_compass(viewport: Viewport, corner: ImVec2) -> None:
    draw_list, em = imgui.get_background_draw_list(), imgui.get_font_size()
    right = viewport.engine.site.axes[:2] @ viewport.camera.axes[0]
    north = normalize_vectors(np.array([right[1], -right[0]]))

    def get_point(north_ems: float, east_ems: float) -> ImVec2:
        x, y = em * (north_ems * north + east_ems * np.array([-north[1], north[0]]))
        return ImVec2(corner.x + 1.7 * em + x, corner.y - 1.7 * em + y)

    draw_list.add_circle_filled(get_point(0, 0), 1.7 * em, OUTLINE_COLOR)
    for tip, color in ((0.7, _RED), (-0.7, _WHITE)):
        draw_list.add_triangle_filled(get_point(tip, 0), get_point(0, 0.25), get_point(0, -0.25), color)
    center, size = get_point(1.15, 0), imgui.calc_text_size("N")
    draw_list.add_text(ImVec2(center.x - size.x / 2, center.y - size.y / 2), _WHITE, "N")


def draw_scale_bar(app: Application, corner: ImVec2) -> None:
    draw_list, em = imgui.get_background_draw_list(), imgui.get_font_size()
    pixels_per_point = imgui.get_io().display_framebuffer_scale.x
    if not (bar := measure_scale_bar(app, 8 * em * pixels_per_point)):
        return
    left, bottom, width = corner.x + em / 2, corner.y, bar.pixel_length / pixels_per_point
    right = left + max(width, imgui.calc_text_size(bar.label).x) + em / 2
    draw_list.add_rect_filled(
        ImVec2(corner.x, bottom - 2.2 * em), ImVec2(right, bottom), OUTLINE_COLOR, em / 3
    )
    draw_list.add_text(ImVec2(left, bottom - 2 * em), _WHITE, bar.label)
    draw_list.add_rect_filled(
        ImVec2(left, bottom - 0.7 * em), ImVec2(left + width, bottom - 0.45 * em), _WHITE
    )
