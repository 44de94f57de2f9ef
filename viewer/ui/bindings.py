"""Binds controls to commands and settings, so that one gesture on a control is one undo entry."""

from collections.abc import Hashable
from typing import Any

from imgui_bundle import imgui

from viewer.app.application import Application
from viewer.document.settings import Setting
from viewer.ui import widgets


def get_merge_key() -> Hashable:
    """Return the ID of the control that is being dragged or typed in, or None if there is none."""
    return imgui.internal.get_active_id() or None


def change_settings(app: Application, **values: Any) -> None:
    app.change_settings(get_merge_key(), **values)


def draw_setting_checkbox(app: Application, label: str, setting: Setting[bool]) -> None:
    value = getattr(app.settings, setting.name)
    if widgets.draw_checkbox(label, value, setting.help):
        app.change_settings(None, **{setting.name: not value})


def draw_command_button(app: Application, command_id: str, label: str = "", width_ems: float = 0) -> bool:
    """Draw a button with `label`, or else the command's title. Return whether it ran the command."""
    command = app.commands.get_command(command_id)
    imgui.begin_disabled(not command.is_enabled(app))
    is_checked = bool(command.is_checked(app))
    is_clicked = widgets.draw_button(
        label or command.title, command.format_tooltip(app), is_checked, width_ems
    )
    imgui.end_disabled()
    if is_clicked:
        app.execute_command(command_id)
    return is_clicked


def draw_command_checkbox(app: Application, command_id: str) -> None:
    command = app.commands.get_command(command_id)
    if widgets.draw_checkbox(command.title, bool(command.is_checked(app)), command.format_tooltip(app)):
        app.execute_command(command_id)
