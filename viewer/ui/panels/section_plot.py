"""Draws the plot of a cross-section along the bottom of the window."""

from functools import lru_cache

import numpy as np
from imgui_bundle import ImVec2, ImVec4, imgui, implot

from viewer.analysis.section import Section
from viewer.app.application import Application
from viewer.core.arrays import Floats
from viewer.document.measurement import Measurement
from viewer.geo.coordinates import Coordinates
from viewer.ui import theme, widgets

_MAX_POINT_COUNT = 15_000
_POINT_COLOR = ImVec4(1.0, 0.85, 0.31, 1)
_WINDOW_FLAGS = (
    imgui.WindowFlags_.no_decoration
    | imgui.WindowFlags_.no_move
    | imgui.WindowFlags_.no_focus_on_appearing
    | imgui.WindowFlags_.no_bring_to_front_on_focus
)
_PLOT_FLAGS = (
    implot.Flags_.no_legend | implot.Flags_.no_menus | implot.Flags_.no_title | implot.Flags_.no_frame
)


def draw_section_window(app: Application, measurement: Measurement, section: Section) -> None:
    screen, em, coordinates = imgui.get_io().display_size, imgui.get_font_size(), app.engine.coordinates
    width = screen.x - 2 * (theme.SIDEBAR_EMS + 2 * theme.MARGIN_EMS) * em
    imgui.set_next_window_pos(ImVec2(screen.x / 2, screen.y - theme.MARGIN_EMS * em), pivot=ImVec2(0.5, 1))
    imgui.set_next_window_size(ImVec2(max(width, 20 * em), min(17 * em, screen.y / 2)))
    imgui.begin("Section", flags=_WINDOW_FLAGS)
    if widgets.draw_button("Save CSV", "Save every point of the section in the current directory."):
        app.exports.export_section(section)
    imgui.same_line()
    if widgets.draw_button("Close", "Hide the plot. The section stays in the list."):
        app.select_object(Measurement, None)
    imgui.same_line()
    widgets.draw_note(f"{measurement.name}. Height datum: {coordinates.datum}.")
    widgets.add_tooltip("Drag the plot to pan, turn the wheel to zoom, and double-click to fit.")
    if len(section.stations):
        _draw_plot(section, coordinates)
    else:
        widgets.draw_text("Nothing lies in the corridor. Make it wider.")
    imgui.end()


def _draw_plot(section: Section, coordinates: Coordinates) -> None:
    if implot.get_current_context() is None:
        implot.create_context()
        implot.get_style().fit_padding = ImVec2(0.02, 0.15)
    # The axes are fitted only in the first frame that shows a section, so that the user's zoom is kept.
    storage, key, data_hash = imgui.get_state_storage(), imgui.get_id("Fitted"), hash((section, coordinates))
    if storage.get_int(key) != data_hash % 2**31:
        storage.set_int(key, data_hash % 2**31)
        implot.set_next_axes_to_fit()
    if implot.begin_plot("Section", ImVec2(-1, -1), _PLOT_FLAGS):
        implot.setup_axes(f"From A to B ({coordinates.unit})", f"Height ({coordinates.height_unit})")
        size = imgui.get_font_size() / 12
        spec = implot.Spec(
            marker=implot.Marker_.square, marker_size=size, marker_fill_color=_POINT_COLOR, line_weight=0
        )
        spec.marker_line_color = ImVec4(0, 0, 0, 0)
        implot.plot_scatter("Points", *_sample_points(section, coordinates), spec)
        implot.end_plot()


@lru_cache(maxsize=1)
def _sample_points(section: Section, coordinates: Coordinates) -> tuple[Floats, Floats]:
    """Return the stations and heights of an even sample that includes the highest and the lowest point."""
    rows = np.arange(0, len(section.stations), len(section.stations) // _MAX_POINT_COUNT + 1)
    rows = np.append(rows, [section.heights.argmin(), section.heights.argmax()])
    heights = coordinates(section.positions[rows])[:, 2].copy()
    return section.stations[rows] / coordinates.meters_per_unit, heights
