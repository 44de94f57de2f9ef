"""Lists the mouse controls and the shortcuts of all commands."""

from viewer.app.application import Application
from viewer.ui import widgets
from viewer.ui.scene_input import NAVIGATION_HELP


def draw_panel(app: Application) -> None:
    shortcuts = {shortcut: command.title for shortcut, command in app.commands.by_shortcut.items()}
    widgets.draw_table(NAVIGATION_HELP | shortcuts, label_ems=9)
