"""Commands that add keyframes, and that preview and export the fly-through."""

from typing import TYPE_CHECKING

from viewer.app.commands.command import Command
from viewer.document.keyframe import Keyframe

if TYPE_CHECKING:
    from viewer.app.application import Application


def has_fly_through(app: Application) -> bool:
    return len(app.document.get_objects(Keyframe)) >= 2


def _toggle_preview(app: Application) -> None:
    if app.flight_preview.is_playing:
        app.flight_preview.stop()
    else:
        app.flight_preview.start(app.exports.create_fly_through(), app.exports.fps)


COMMANDS = [
    Command(
        "keyframe.add",
        "Add a keyframe",
        ("Keyframes",),
        lambda app: app.add_object("Add keyframe", Keyframe(app.camera)),
        "A fly-through passes through the current view. Add it twice to pause",
    ),
    Command(
        "view.fly_through",
        "Preview",
        ("View", "Fly-through"),
        _toggle_preview,
        "Play the fly-through in the window. Esc stops it",
        is_enabled=has_fly_through,
        is_checked=lambda app: app.flight_preview.is_playing,
    ),
    Command(
        "export.fly_through",
        "Save the fly-through",
        ("File", "Export"),
        lambda app: app.exports.export_fly_through(),
        "Save every frame fully loaded, in the current directory",
        is_enabled=has_fly_through,
    ),
]
