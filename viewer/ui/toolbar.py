"""Draws a button for each command that has a `toolbar_label`, grouped by menu."""

from itertools import groupby

from imgui_bundle import imgui

from viewer.app.application import Application
from viewer.ui.bindings import draw_command_button


def draw_toolbar(app: Application, max_width: float) -> None:
    """A group that would extend beyond `max_width` starts a new row."""
    style, group_spacing = imgui.get_style(), imgui.get_font_size()
    commands, row_width = (command for command in app.commands if command.toolbar_label), 0.0
    for _, group_commands in groupby(commands, lambda command: command.menu_path[0]):
        group = list(group_commands)
        widths = (imgui.calc_text_size(each.toolbar_label).x + 2 * style.frame_padding.x for each in group)
        group_width = sum(widths) + (len(group) - 1) * style.item_spacing.x
        if row_width and row_width + group_spacing + group_width <= max_width:
            imgui.same_line(spacing=group_spacing)
            row_width += group_spacing + group_width
        else:
            row_width = group_width
        for index, command in enumerate(group):
            if index:
                imgui.same_line()
            draw_command_button(app, command.id, command.toolbar_label)
