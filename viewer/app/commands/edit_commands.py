"""Commands that undo, redo, confirm and cancel."""

from typing import TYPE_CHECKING

from viewer.app.commands.command import Command
from viewer.app.operations import OperationQueue

if TYPE_CHECKING:
    from viewer.app.application import Application

_MENU = ("Edit",)


def _get_undo_label(app: Application) -> str | None:
    pending_edits = app.operations.get_queued_tasks(OperationQueue.EDITS)
    return pending_edits[-1].title if pending_edits else app.store.undo_label


def _undo_edit(app: Application) -> None:
    """Cancel the last edit if it is still reading tiles, or else revert it."""
    _stop_continuous_edits(app)
    if pending_edits := app.operations.get_queued_tasks(OperationQueue.EDITS):
        app.operations.cancel_task(pending_edits[-1])
    else:
        app.workspace.undo()


def _redo_edit(app: Application) -> None:
    _stop_continuous_edits(app)
    app.workspace.redo()


def _stop_continuous_edits(app: Application) -> None:
    app.day_playback.stop()
    app.tools.cancel_drag()


def _cancel_activity(app: Application) -> None:
    """Cancel the dialog, export, preview, tool or slow operations, whichever is active first."""
    if app.files.dialog:
        app.files.cancel_dialog()
    elif app.exports.current:
        app.exports.cancel_export()
    elif app.flight_preview.is_playing:
        app.flight_preview.stop()
    elif app.tools.active:
        app.tools.activate_tool(None)
    else:
        app.exports.cancel_export()
        for task in [*app.operations.slow_tasks, *app.engine.layer_set.load_tasks]:
            app.operations.cancel_task(task)


COMMANDS = [
    Command(
        "edit.undo",
        "Undo",
        _MENU,
        _undo_edit,
        lambda app: f"Undo: {label}" if (label := _get_undo_label(app)) else "There is nothing to undo",
        shortcuts=("Ctrl+Z",),
        is_enabled=_get_undo_label,
        toolbar_label="Undo",
        repeats=True,
    ),
    Command(
        "edit.redo",
        "Redo",
        _MENU,
        _redo_edit,
        lambda app: f"Redo: {label}" if (label := app.store.redo_label) else "There is nothing to redo",
        shortcuts=("Ctrl+Shift+Z", "Ctrl+Y"),
        is_enabled=lambda app: app.store.redo_label,
        toolbar_label="Redo",
        repeats=True,
    ),
    Command(
        "edit.confirm",
        "End the line or outline",
        _MENU,
        lambda app: app.tools.activate_tool(None),
        shortcuts=("Enter",),
        is_enabled=lambda app: app.tools.active and app.tools.active.has_points,
    ),
    Command(
        "edit.remove_last_point",
        "Remove the last point",
        _MENU,
        lambda app: app.tools.active.remove_last_point() if app.tools.active else None,
        shortcuts=("Backspace",),
        is_enabled=lambda app: app.tools.active and app.tools.active.has_points,
        repeats=True,
    ),
    Command(
        "edit.cancel",
        "End the tool, or cancel",
        _MENU,
        _cancel_activity,
        shortcuts=("Esc",),
        works_while_modal=True,
    ),
]
