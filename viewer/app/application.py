"""Everything that the window does, apart from drawing widgets and reading input devices."""

from collections.abc import Hashable
from typing import Any

from viewer.app.commands.command import CommandRegistry
from viewer.app.commands.registry import COMMANDS
from viewer.app.edit_consequences import EditConsequences
from viewer.app.export_manager import ExportManager
from viewer.app.file_manager import FileManager
from viewer.app.frame_pacing import TILE_POLL_SECONDS, FramePacer
from viewer.app.navigation import Navigation
from viewer.app.notifications import Notifications
from viewer.app.operations import OperationQueue, OperationRunner, describe_error
from viewer.app.playback import DayPlayback, FlightPreview
from viewer.app.position_poller import PositionPoller
from viewer.app.tools.controller import ToolController
from viewer.app.tools.registry import TOOL_TYPES
from viewer.app.workspace import Workspace
from viewer.core.errors import UsageError
from viewer.document.base import DocumentObject, ObjectId
from viewer.document.document import Document
from viewer.document.settings import Settings
from viewer.document.store import DocumentStore, Edit
from viewer.engine.engine import Engine
from viewer.engine.viewport import Viewport
from viewer.geo.camera import Camera

_FOREGROUND_SECONDS = 0.1
_BACKGROUND_SECONDS = 0.02
_BACKGROUND_POLL_SECONDS = 0.02


class Application:
    """Drives a workspace that has a GPU. Call `update` once per frame, after that frame's input.

    The editing methods show a rejected edit as a notification instead of raising an error.
    """

    def __init__(self, workspace: Workspace) -> None:
        self.workspace: Workspace = workspace
        self.store: DocumentStore = workspace.store
        self.engine: Engine = workspace.engine
        self.viewport: Viewport = workspace.viewport
        self.notifications: Notifications = Notifications()
        self.operations: OperationRunner = OperationRunner(self.engine.scheduler, self.notifications)
        self.pacer: FramePacer = FramePacer(self.viewport)
        self.positions: PositionPoller = PositionPoller(self.viewport)
        self.navigation: Navigation = Navigation(workspace)
        self.day_playback: DayPlayback = DayPlayback(workspace)
        self.flight_preview: FlightPreview = FlightPreview(workspace)
        self.files: FileManager = FileManager(self)
        self.exports: ExportManager = ExportManager(self)
        self.tools: ToolController = ToolController(tool_type(self) for tool_type in TOOL_TYPES)
        self.commands = CommandRegistry([*COMMANDS, *self.tools.list_commands()])
        self.shows_panels = True
        self._consequences = EditConsequences(self)

    def close(self) -> None:
        """Keep any unsaved edits in a recovery view, and close the workspace."""
        try:
            self.files.write_recovery_view()
        finally:
            self.exports.cancel_export()
            for task in self.operations.tasks:
                task.cancel()
            self.workspace.close()

    @property
    def document(self) -> Document:
        return self.store.document

    @property
    def settings(self) -> Settings:
        return self.store.document.settings

    @property
    def camera(self) -> Camera:
        return self.store.document.camera

    @property
    def is_modal(self) -> bool:
        """Whether a dialog or an export blocks other input."""
        return bool(self.files.dialog or self.exports.current)

    @property
    def is_idle(self) -> bool:
        """Whether the frame is complete, and no task is running or waiting to start."""
        has_tasks = self.engine.scheduler.tasks or self.exports.pending_screenshot_count
        is_drawing = self.viewport.can_refine or self.pacer.has_pending_frames
        return self.pacer.is_settled and not (has_tasks or self.files.dialog_task or is_drawing)

    def update(self) -> float | None:
        """Advance tasks, and draw a frame if one is due.

        Return the seconds until the next call is needed, or None if nothing changes without input.
        """
        layer_set = self.engine.layer_set
        self.engine.scheduler.poll_background_tasks(_BACKGROUND_SECONDS)
        self.workspace.sync_engine()
        while layer_set.reload_errors:
            self.notifications.show_message(describe_error(layer_set.reload_errors.pop(0)))
        self._consequences.update()
        self.files.update()
        delay = self._draw_or_run_tasks()
        self.exports.update()
        self.tools.update()
        delays = [
            delay,
            0 if self.exports.current and delay is None else None,
            _BACKGROUND_POLL_SECONDS if self.operations.tasks or layer_set.is_loading else None,
            self.notifications.remaining_seconds or None,
        ]
        return min((each for each in delays if each is not None), default=None)

    def execute_command(self, command_id: str) -> None:
        """Run a command, unless it is disabled."""
        command = self.commands.get_command(command_id)
        if command.is_enabled(self):
            with self.notifications.report_errors():
                command.execute(self)

    def reset_interaction(self) -> None:
        """Discard everything that refers to the current document, before it is replaced."""
        layer_tasks = self.operations.get_queued_tasks(OperationQueue.LAYERS)
        for task in self.operations.tasks:
            if task not in layer_tasks:
                task.cancel()
        self.tools.reset()
        self.day_playback.stop()
        self.flight_preview.stop()

    # Editing

    def apply_edit(self, label: str, edit: Edit, merge_key: Hashable = None) -> None:
        with self.notifications.report_errors():
            self.workspace.apply_edit(label, edit, merge_key)

    def change_settings(self, merge_key: Hashable = None, **values: Any) -> None:
        with self.notifications.report_errors():
            self.workspace.change_settings(merge_key, **values)

    def add_object(self, label: str, new_object: DocumentObject) -> None:
        """Add `new_object` to the document, and select it."""
        object_id = self.document.next_id
        self.apply_edit(label, lambda document: document.add_objects(new_object))
        self.select_object(type(new_object), object_id)

    def update_object(
        self, label: str, target: DocumentObject, merge_key: Hashable = None, **fields: Any
    ) -> None:
        self.apply_edit(label, lambda document: document.update_object(target.id, **fields), merge_key)

    def remove_objects(self, label: str, *targets: DocumentObject) -> None:
        self.apply_edit(label, lambda document: document.remove_objects(*(each.id for each in targets)))

    def select_object(self, object_type: type[DocumentObject], object_id: ObjectId | None) -> None:
        """Select one object of `object_type`, or none. The selection of other types is unchanged."""
        others = [
            each.id for each in self.store.get_selected(DocumentObject) if type(each) is not object_type
        ]
        self.store.select_objects(*others, object_id)

    # Results

    def get_outcome(self, target: DocumentObject) -> Any:
        """Return the result of the analysis of `target`, a `UsageError` if it failed, or None until then."""
        task = self.engine.analyses.get_task(target.id)
        if task and task.error:
            return (
                task.error if isinstance(task.error, UsageError) else UsageError(describe_error(task.error))
            )
        return task.result if task else None

    def compute_sun_angles(self) -> tuple[float, float]:
        return self.engine.compute_sun_angles(self._get_drawable_settings())

    def _get_drawable_settings(self) -> Settings:
        """The document's `time` has no location while the layer that gives one is loading."""
        settings = self.viewport.settings
        return settings.replace(time=None) if settings.time and not self.engine.location else settings

    def _draw_or_run_tasks(self) -> float | None:
        """Frames and foreground tasks alternate, since each may need the whole tile cache.

        An export has priority over frames, and frames have priority over analyses.
        """
        scheduler = self.engine.scheduler
        self.flight_preview.update()
        if not scheduler.foreground_task:
            self.day_playback.update()
        self.viewport.settings = self._get_drawable_settings()
        is_playing = self.flight_preview.is_playing
        if self.exports.current or (scheduler.foreground_task and self.pacer.is_settled and not is_playing):
            return TILE_POLL_SECONDS if scheduler.run_for(_FOREGROUND_SECONDS) else 0
        delay = self.pacer.update()
        if scheduler.foreground_task and not is_playing:
            return delay or 0
        return 0 if is_playing or self.day_playback.is_playing else delay
