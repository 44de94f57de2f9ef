"""Commands that open, save and reload files."""

from viewer.app.commands.command import Command
from viewer.app.file_manager import Dialog

_MENU = ("File",)

COMMANDS = [
    Command(
        "file.open",
        "Open",
        _MENU,
        lambda app: app.files.show_dialog(Dialog.OPEN),
        "Open a tileset, splat file, URL or saved view, or drop one on the window",
        shortcuts=("Ctrl+O",),
        toolbar_label="Open",
    ),
    Command(
        "file.save", "Save the view", _MENU, lambda app: app.files.save_current_view(), shortcuts=("Ctrl+S",)
    ),
    Command(
        "file.save_as",
        "Save the view as",
        _MENU,
        lambda app: app.files.show_dialog(Dialog.SAVE),
        "Save the layers, camera, settings and measurements in one file. Ctrl+S saves to the same file again",
        toolbar_label="Save view",
    ),
    Command(
        "file.reload",
        "Reload",
        _MENU,
        lambda app: app.files.reload_layers(app.engine.layers),
        shortcuts=("F5",),
    ),
    Command(
        "file.retry",
        "Try again",
        _MENU,
        lambda app: app.files.retry_failures(),
        "Load the failed tiles and the missing layers again",
    ),
]
