"""Opens, saves and closes the window's document. Unsaved edits are never dropped without a copy."""

import os
import tempfile
from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any

from viewer.app import layer_operations
from viewer.app.file_watcher import FileStamp, FileWatcher, read_file_stamp
from viewer.app.notifications import print_message
from viewer.app.operations import OperationQueue, describe_error, wait_until
from viewer.app.recent_files import add_recent_files
from viewer.app.view_files import is_view_file, write_view
from viewer.core.bundled import DEMO_DIRECTORIES
from viewer.core.directories import get_state_directory
from viewer.core.errors import UsageError, ViewerError
from viewer.core.tasks import Task, TaskState, TaskSteps, run_in_thread
from viewer.document.document import Document
from viewer.engine.layer_loader import CREDENTIALS_HINT
from viewer.streaming.layer import Layer
from viewer.transport import uris

if TYPE_CHECKING:
    from viewer.app.application import Application


class Dialog(StrEnum):
    """Each value is the dialog's title."""

    OPEN = "Open"
    SAVE = "Save view"
    CLOSE = "Unsaved changes"
    CREDENTIALS = "Credentials"


class FileManager:
    def __init__(self, app: Application) -> None:
        self._app, self._watcher = app, FileWatcher(app.viewport)
        self.view_path: Path | None = None
        """The view file that was last opened or saved."""
        self.dialog: Dialog | None = None
        self.dialog_task: Task[Any] | None = None
        """The operation that `dialog` started. The dialog closes if it succeeds, or else shows its error."""
        self.dialog_error = ""
        self.protected_url = ""
        """The layer whose credentials the dialog asks for."""
        self.should_close = False
        self._view_stamp: FileStamp = None
        self._protected_urls: list[str] = []
        self._closes_after_saving = False

    @property
    def has_unsaved_edits(self) -> bool:
        return self._app.store.is_modified or bool(self._app.tools.list_unfinished_objects())

    def update(self) -> None:
        if (task := self.dialog_task) and task.is_done:
            self.dialog_task = None
            self.dialog_error = describe_error(task.error) if task.state == TaskState.FAILED else ""
            if task.state == TaskState.SUCCEEDED:
                self.should_close |= self._closes_after_saving
                self.show_dialog(None)
        if not self.dialog and self._protected_urls:
            self.protected_url = self._protected_urls.pop(0)
            self.show_dialog(Dialog.CREDENTIALS)

    def show_dialog(self, dialog: Dialog | None) -> None:
        """Replace the current dialog, whose operation continues. None shows no dialog."""
        self._closes_after_saving = (self.dialog, dialog) == (Dialog.CLOSE, Dialog.SAVE)
        self.dialog, self.dialog_task, self.dialog_error = dialog, None, ""

    def cancel_dialog(self) -> None:
        if self.dialog_task:
            self._app.operations.cancel_task(self.dialog_task)
        self.show_dialog(None)

    # Opening

    def open_sources(self, sources: Sequence[str], adds_layers: bool) -> Task[None]:
        """Replace the document by `sources`, or add them as layers. A saved view always replaces it."""
        return self._start_layer_operation("Opening", self._open_sources(sources, adds_layers))

    def open_dropped_files(self, paths: Sequence[str]) -> Task[None]:
        """Add `paths` as layers once no export is running. They replace the demo."""

        def open_files() -> TaskSteps[None]:
            yield from wait_until(lambda: not self._app.exports.current)
            is_demo = [Path(layer.name).parent for layer in self._app.engine.layers] == DEMO_DIRECTORIES
            yield from self._open_sources(paths, adds_layers=not is_demo)

        return self._start_layer_operation("Opening", open_files())

    def supply_credentials(self, url: str, credentials: str) -> Task[None]:
        """Open the missing layer at `url`. `credentials` is its query, or the whole URL."""

        def open_layer() -> TaskSteps[None]:
            source = credentials if uris.is_http(credentials) else f"{url}?{credentials.lstrip('?')}"
            if not uris.adds_credentials(source, url):
                raise UsageError(f"expected a query such as key=SECRET, or {url} with its query or login")
            yield from layer_operations.add_layers(self._app.workspace, [source])

        return self._start_layer_operation("Opening", open_layer())

    def record_opened_sources(self, sources: Sequence[str]) -> None:
        """Add `sources` to the recent list. A view among them becomes `view_path`."""
        add_recent_files(sources)
        if view_paths := [Path(source) for source in sources if is_view_file(source)]:
            self._set_view_path(view_paths[0])
            missing = self._app.engine.layer_set.missing.values()
            self._protected_urls = sorted({each.tile for each in missing if CREDENTIALS_HINT in each.cause})

    def reload_layers(self, layers: Sequence[Layer]) -> Task[None]:
        def reload() -> TaskSteps[None]:
            yield from layer_operations.reload_layers(self._app.workspace, [layer.id for layer in layers])
            self._app.notifications.show_message(f"Reloaded {', '.join(layer.title for layer in layers)}")

        return self._start_layer_operation("Reloading", reload())

    def reload_changed_layers(self) -> bool:
        """Start to reload the layers whose files have changed, and return whether there are any."""
        if self._app.exports.current or self._app.operations.get_queued_tasks(OperationQueue.LAYERS):
            return False
        if layers := self._watcher.poll_changed_layers():
            self.reload_layers(layers)
        return bool(layers)

    def retry_failures(self) -> Task[None]:
        def retry() -> TaskSteps[None]:
            self._app.pacer.invalidate_frame()
            yield from layer_operations.retry_failures(self._app.workspace)

        return self._start_layer_operation("Retrying", retry())

    # Saving and closing

    def would_overwrite(self, path: Path) -> bool:
        """Return whether `path` is a file other than the view as this window last read or wrote it."""
        is_own_view = path == self.view_path and read_file_stamp(str(path)) == self._view_stamp
        return os.path.isfile(path) and not is_own_view  # noqa: PTH113 (is_file() raises if access is denied)

    def save_current_view(self) -> None:
        """Save to `view_path`. Ask for a path if there is none, or if another program has written to it."""
        if self.view_path and not self.would_overwrite(self.view_path):
            self.save_view(self.view_path)
        else:
            self.show_dialog(Dialog.SAVE)

    def save_view(self, path: Path) -> Task[None]:
        """Finish the active tool, and write the document once the pending edits have been applied."""
        self._app.tools.activate_tool(None)
        return self._app.operations.start_operation("Saving", self._save_view(path))

    def request_close(self) -> None:
        if self.has_unsaved_edits:
            self.show_dialog(Dialog.CLOSE)
        else:
            self.should_close = True

    def discard_and_close(self) -> None:
        self._app.reset_interaction()
        self._app.store.mark_saved()
        self.should_close = True

    def write_recovery_view(self) -> None:
        """Save any unsaved edits, with the tools' unfinished objects, to a new file in the recent list."""
        if not self.has_unsaved_edits:
            return
        app = self._app
        path = self._write_to_any_directory(app.document.add_objects(*app.tools.list_unfinished_objects()))
        app.store.mark_saved()
        add_recent_files([str(path)])
        app.notifications.show_message(message := f"The unsaved changes were kept in {path}")
        print_message(message)

    def _start_layer_operation(self, title: str, steps: TaskSteps[None]) -> Task[None]:
        return self._app.operations.start_operation(title, steps, OperationQueue.LAYERS)

    def _open_sources(self, sources: Sequence[str], adds_layers: bool) -> TaskSteps[None]:
        workspace = self._app.workspace
        if adds_layers and not (yield from run_in_thread(lambda _: any(map(is_view_file, sources)))):
            yield from layer_operations.add_layers(workspace, sources)
        else:
            yield from layer_operations.replace_sources(workspace, sources, self._release_document)
            # A view whose sun cannot be computed loses its time, so it must not become `view_path`.
            workspace.engine.compute_sun_angles(workspace.settings)
        self.record_opened_sources(sources)

    def _release_document(self) -> None:
        """Run just before the document is replaced, so that edits made during the load are kept too."""
        self.write_recovery_view()
        self._app.reset_interaction()
        self.view_path, self._protected_urls = None, []

    def _save_view(self, path: Path) -> TaskSteps[None]:
        app = self._app
        yield from wait_until(lambda: not app.operations.get_queued_tasks(OperationQueue.EDITS))
        yield from app.workspace.anchor_objects()
        write_view(path, app.document, app.engine.site)
        app.store.mark_saved()
        self._set_view_path(path)
        add_recent_files([str(path)])
        has_query = any(layer.source.is_remote and "?" in layer.source.uri for layer in app.engine.layers)
        app.notifications.show_message(f"Saved {self.view_path}" + ", without its URLs' queries" * has_query)

    def _set_view_path(self, path: Path) -> None:
        self.view_path, self._view_stamp = path.absolute(), read_file_stamp(str(path))

    def _write_to_any_directory(self, document: Document) -> Path:
        name = f"unsaved-{datetime.now():%Y%m%d-%H%M%S-%f}-{os.getpid()}.view.json"
        for get_directory in (get_state_directory, Path.cwd, tempfile.gettempdir):
            try:
                write_view(path := Path(get_directory(), name), document, self._app.engine.site)
                return path
            except (ViewerError, OSError) as error:
                last_error = error
        raise ViewerError(f"the unsaved changes could not be written to any directory: {last_error}")
