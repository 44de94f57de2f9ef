"""Arranges the sidebars, the tool bar and everything else that is drawn over the scene."""

from imgui_bundle import ImVec2, imgui

from viewer.app.application import Application
from viewer.ui import theme, widgets
from viewer.ui.bindings import draw_command_button
from viewer.ui.dialogs import DialogView
from viewer.ui.map_indicators import draw_compass, draw_scale_bar
from viewer.ui.panels import failures
from viewer.ui.panels.registry import LEFT_PANELS, RIGHT_PANELS, Panel
from viewer.ui.scene_overlay import draw_shapes
from viewer.ui.status import draw_export_progress, draw_status
from viewer.ui.toolbar import draw_toolbar


def draw_layout(app: Application, dialogs: DialogView) -> None:
    draw_shapes(app.viewport.view, app.tools.describe_overlay())
    if app.shows_panels:
        _draw_panels(app)
    dialogs.draw_dialog()
    draw_export_progress(app)
    draw_status(app)


def _draw_panels(app: Application) -> None:
    screen, em = imgui.get_io().display_size, imgui.get_font_size()
    margin, sidebar_width = theme.MARGIN_EMS * em, theme.SIDEBAR_EMS * em
    inner_left, bottom = sidebar_width + 2 * margin, screen.y - margin
    draw_compass(app.viewport, ImVec2(inner_left, bottom))
    draw_scale_bar(app, ImVec2(inner_left + 3.9 * em, bottom))
    for name, side, draw_content in (("Panels", 0, _draw_left_sidebar), ("Tools", 1, _draw_right_sidebar)):
        imgui.set_next_window_pos(
            ImVec2(margin + side * (screen.x - 2 * margin), margin), pivot=ImVec2(side, 0)
        )
        max_size = ImVec2(sidebar_width, max(bottom - margin, 1))
        imgui.set_next_window_size_constraints(ImVec2(sidebar_width, 0), max_size)
        imgui.begin(name, flags=theme.FIXED_WINDOW_FLAGS)
        draw_content(app)
        imgui.end()
    imgui.set_next_window_pos(ImVec2(screen.x / 2, margin), pivot=ImVec2(0.5, 0))
    imgui.begin("Toolbar", flags=theme.FIXED_WINDOW_FLAGS)
    with widgets.enter_scope("Toolbar"):
        draw_toolbar(app, screen.x - 2 * (inner_left + imgui.get_style().window_padding.x))
    imgui.end()


def _draw_left_sidebar(app: Application) -> None:
    half_width = (imgui.get_content_region_avail().x - imgui.get_style().item_spacing.x) / 2
    draw_command_button(app, "view.frame_all", width_ems=half_width / imgui.get_font_size())
    imgui.same_line()
    draw_command_button(app, "export.screenshot", width_ems=half_width / imgui.get_font_size())
    if (count := len(app.engine.failures)) and widgets.draw_header(f"Failed tiles: {count:,}###Failed", True):
        with widgets.enter_scope("Failed"):
            failures.draw_panel(app)
    _draw_panel_list(app, LEFT_PANELS)


def _draw_right_sidebar(app: Application) -> None:
    _draw_panel_list(app, RIGHT_PANELS)


def _draw_panel_list(app: Application, panels: list[Panel]) -> None:
    for panel in panels:
        if panel.is_available(app) and widgets.draw_header(panel.title, panel.starts_open):
            with widgets.enter_scope(panel.title):
                panel.draw(app)
