"""Draws the tile tree, the counts of selected tiles, and plots of frame time and cache use."""

from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath

import numpy as np
from imgui_bundle import ImVec2, ImVec4, imgui

from viewer.app.application import Application
from viewer.app.tools.tile_inspection import TileInspectionTool
from viewer.document.settings import Settings
from viewer.render.outlines import ROLE_COLORS
from viewer.reports.tiling import TileInfo, describe_tiles, flatten_tree, format_tile_rows
from viewer.streaming.tile_roles import get_tile_roles
from viewer.ui import theme, widgets
from viewer.ui.bindings import draw_command_checkbox, draw_setting_checkbox
from viewer.ui.scene_overlay import draw_shapes

_STATE_COLORS = {str(role): ImVec4(*color, 1) for role, color in ROLE_COLORS.items()} | {
    "failed": theme.ERROR_COLOR
}
_MAX_VISIBLE_ROWS = 9


def draw_panel(app: Application) -> None:
    tool = app.tools.get_tool(TileInspectionTool)
    draw_setting_checkbox(app, "Volumes", Settings.bounding_volumes)
    imgui.same_line()
    draw_setting_checkbox(app, "Wireframe", Settings.wireframe)
    draw_command_checkbox(app, "view.freeze_selection")
    tool.discard_stale_tiles()
    for role, count in sorted(Counter(get_tile_roles(app.viewport.plan).values()).items()):
        widgets.draw_text(f"{count:,} {role}", _STATE_COLORS[role])
    _draw_tree(app, tool)
    if tool.selected_tile is not None:
        draw_shapes(app.viewport.view, tool.describe_selected_tile())
        [info] = _describe_tiles(app, [tool.selected_tile])
        widgets.draw_text(info.uri)
        widgets.draw_table(format_tile_rows(info, app.engine.site.unit), label_ems=5)
        if widgets.draw_button("Zoom to", "Fill the view with this tile."):
            tool.frame_selected_tile()
        imgui.same_line()
        if widgets.draw_button("Copy URI", "Put this tile's URI on the clipboard."):
            imgui.set_clipboard_text(info.uri)
    _draw_plot("Frame time", tool.frame_milliseconds, "ms")
    _draw_plot("Cache use", tool.cache_megabytes, "MB")


def _describe_tiles(app: Application, tiles: list[int]) -> list[TileInfo]:
    viewport = app.viewport
    return describe_tiles(
        app.engine.streamer.tree, viewport.plan, viewport.frozen_view or viewport.view, tiles
    )


def _draw_tree(app: Application, tool: TileInspectionTool) -> None:
    rows = flatten_tree(app.engine.streamer.tree, app.engine.layers, tool.expanded_tiles)
    size = ImVec2(0, (min(len(rows), _MAX_VISIBLE_ROWS) + 0.6) * imgui.get_text_line_height_with_spacing())
    if imgui.begin_child(
        "tree", size, imgui.ChildFlags_.frame_style, imgui.WindowFlags_.horizontal_scrollbar
    ):
        clipper = imgui.ListClipper()
        clipper.begin(len(rows))
        while clipper.step():
            visible_rows = rows[clipper.display_start : clipper.display_end]
            infos = _describe_tiles(app, [tile for tile, _ in visible_rows])
            for (_, level), info in zip(visible_rows, infos, strict=True):
                _draw_row(tool, info, level, app.engine.site.unit)
    imgui.end_child()


def _draw_row(tool: TileInspectionTool, info: TileInfo, level: int, unit: str) -> None:
    node_flags, tile, name = imgui.TreeNodeFlags_, info.number, PurePath(info.uri).name
    flags = node_flags.no_tree_push_on_open | node_flags.open_on_arrow | node_flags.span_avail_width
    flags |= (0 if info.children else node_flags.leaf) | (
        node_flags.selected if tile == tool.selected_tile else 0
    )
    imgui.set_cursor_pos_x(imgui.get_cursor_pos_x() + level * 0.6 * imgui.get_font_size())
    imgui.set_next_item_open(tile in tool.expanded_tiles)
    imgui.tree_node_ex(f"##{tile}", flags)
    if imgui.is_item_toggled_open():
        tool.toggle_expanded(tile)
    elif imgui.is_item_clicked():
        tool.toggle_selected(tile)
    tooltip = "; ".join(f"{label}: {value}" for label, value in format_tile_rows(info, unit).items())
    widgets.finish_control("tree", name, tooltip)
    imgui.same_line()
    default_color = imgui.get_style_color_vec4(imgui.Col_.text_disabled)
    imgui.push_style_color(imgui.Col_.text, _STATE_COLORS.get(info.state, default_color))
    widgets.draw_unwrapped_text(name)
    imgui.pop_style_color()


def _draw_plot(title: str, values: Sequence[float], unit: str) -> None:
    widgets.draw_note(f"{title}: {values[-1]:,.0f} {unit}, at most {max(values):,.0f}")
    size, max_value = ImVec2(-1, 2.6 * imgui.get_font_size()), 1.1 * max(*values, 1)
    imgui.plot_lines(
        f"##{title}", np.array(values, np.float32), scale_min=0, scale_max=max_value, graph_size=size
    )
    widgets.add_tooltip(f"Over the last {len(values)} frames drawn.")
