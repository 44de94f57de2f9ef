"""Commands that move the camera, and that show or hide the panels."""

from typing import TYPE_CHECKING

from viewer.app import camera_operations
from viewer.app.commands.command import Command

if TYPE_CHECKING:
    from viewer.app.application import Application

_MENU = ("View",)


def _create_side_command(side: str, title: str, shortcut: str) -> Command:
    return Command(
        f"view.{side}",
        title,
        _MENU,
        lambda app: camera_operations.look_from_side(app.workspace, side),
        shortcuts=(shortcut,),
        toolbar_label=side.title(),
    )


def _toggle_panels(app: Application) -> None:
    app.shows_panels = not app.shows_panels


COMMANDS = [
    Command(
        "view.frame_all",
        "Frame all",
        _MENU,
        lambda app: camera_operations.frame_layers(app.workspace),
        "Fit everything in the view",
        shortcuts=("F",),
    ),
    _create_side_command("top", "From the top", "7"),
    _create_side_command("front", "From the south", "1"),
    _create_side_command("side", "From the east", "3"),
    Command(
        "view.orthographic",
        "Orthographic",
        _MENU,
        lambda app: camera_operations.set_orthographic(app.workspace, not app.camera.ortho_height),
        "No perspective, so the scale is the same everywhere",
        shortcuts=("5",),
        is_checked=lambda app: app.camera.ortho_height,
        toolbar_label="Ortho",
    ),
    Command("view.panels", "Hide or show the panels", _MENU, _toggle_panels, shortcuts=("Tab",)),
]
