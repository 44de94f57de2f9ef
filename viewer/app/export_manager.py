"""Exports images, animations and tables from the window into the current directory."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from viewer.analysis.section import Section
from viewer.app.notifications import print_message
from viewer.app.operations import OperationQueue, describe_error, wait_until
from viewer.core.errors import ViewerError
from viewer.core.tasks import Task, TaskState, TaskSteps, run_in_thread
from viewer.document.keyframe import Keyframe
from viewer.document.measurement import Measurement
from viewer.document.settings import Settings
from viewer.export import animation
from viewer.export.frame_writers import find_ffmpeg
from viewer.export.registry import get_measurement_exporter, get_section_exporter
from viewer.export.tables import SectionTable, create_measurement_table
from viewer.export.unique_paths import find_unused_path
from viewer.geo.camera import Camera

if TYPE_CHECKING:
    from viewer.app.application import Application

IMAGE_SIZES = {"Window": None, "HD": (1920, 1080), "4K": (3840, 2160), "8K": (7680, 4320)}


class RunningExport(NamedTuple):
    task: Task[Path]
    size: tuple[int, int]
    started_at: float


class ExportManager:
    """An image or an animation is rendered in a viewport of its own, one export at a time."""

    def __init__(self, app: Application) -> None:
        self._app = app
        self.size: tuple[int, int] | None = None
        """None is the size of the window."""
        self.is_transparent = False
        self.seconds, self.fps = animation.DEFAULT_SECONDS, animation.DEFAULT_FPS
        self.has_ffmpeg = find_ffmpeg() is not None
        self.animation_suffix = ".mp4" if self.has_ffmpeg else ""
        """An empty suffix writes a directory of frames."""
        self.current: RunningExport | None = None
        self.pending_screenshot_count = 0

    def update(self) -> None:
        """Start a requested screenshot once the view is complete. Until then the window stays usable."""
        if self.current or not self.pending_screenshot_count:
            return
        app, engine = self._app, self._app.engine
        tasks = [*app.operations.tasks, *engine.layer_set.tasks, *engine.overlays.tasks]
        if app.viewport.tile_request.pending_count or not all(task.is_done for task in tasks):
            app.notifications.show_message("The screenshot will be saved once the view has loaded")
        else:
            self.pending_screenshot_count -= 1
            self.export_image()

    def request_screenshot(self) -> None:
        self.pending_screenshot_count += 1

    def export_image(self) -> None:
        app, settings = self._app, self._create_settings()
        self._start_export(
            "image",
            settings,
            animation.export_image(app.engine, app.camera, settings, Path(), app.viewport.frozen_view),
        )

    def export_turntable(self) -> None:
        app, pivot = self._app, self._app.viewport.read_focus()
        cameras = animation.create_turntable(app.camera, app.engine.site, pivot, self.seconds, self.fps)
        self._export_animation("turntable", cameras)

    def export_fly_through(self) -> None:
        self._export_animation("fly-through", self.create_fly_through())

    def create_fly_through(self) -> list[Camera]:
        keyframes = [keyframe.camera for keyframe in self._app.document.get_objects(Keyframe)]
        return animation.create_fly_through(keyframes, self._app.engine.site, self.seconds, self.fps)

    def cancel_export(self) -> None:
        self.pending_screenshot_count = 0
        if self.current:
            self.current.task.cancel()

    def export_measurements(self, suffix: str) -> Task[None]:
        """Write all measurements, once their results have been computed."""
        app = self._app

        def is_ready() -> bool:
            outcomes = map(app.get_outcome, app.document.get_objects(Measurement))
            has_pending_edits = app.operations.get_queued_tasks(OperationQueue.EDITS)
            return not has_pending_edits and all(outcome is not None for outcome in outcomes)

        def write_measurements() -> TaskSteps[None]:
            yield from wait_until(is_ready)
            outcomes = [(each, app.get_outcome(each)) for each in app.document.get_objects(Measurement)]
            table = create_measurement_table(app.engine, outcomes)
            yield from self._write_table(
                "measurements", suffix, lambda path: get_measurement_exporter(path).write(path, table, False)
            )

        return app.operations.start_operation("Exporting the measurements", write_measurements())

    def export_section(self, section: Section) -> Task[None]:
        table = SectionTable(section, self._app.engine.coordinates)
        steps = self._write_table(
            "section", ".csv", lambda path: get_section_exporter(path).write(path, table, False)
        )
        return self._app.operations.start_operation("Exporting the section", steps)

    def _write_table(self, stem: str, suffix: str, write: Callable[[Path], object]) -> TaskSteps[None]:
        try:
            path = find_unused_path(Path(), stem, suffix)
            yield from run_in_thread(lambda _: write(path), joins_on_cancel=True)
        except (ViewerError, OSError) as error:
            raise ViewerError(f"Nothing was saved: {error}") from error
        self._app.notifications.show_message(f"Saved {path}")

    def _create_settings(self) -> Settings:
        settings = self._app.viewport.settings
        settings = settings.replace(size=self.size or settings.size)
        return settings.replace(background="transparent") if self.is_transparent else settings

    def _export_animation(self, name: str, cameras: list[Camera]) -> None:
        settings, engine = self._create_settings(), self._app.engine
        steps = animation.export_animation(
            engine, cameras, settings, Path(), self.animation_suffix, self.fps, self._app.viewport.frozen_view
        )
        self._start_export(name, settings, steps)

    def _start_export(self, name: str, settings: Settings, steps: TaskSteps[Path]) -> None:
        if self.current:
            self.current.task.cancel()
        self._app.flight_preview.stop()
        task = Task(f"Saving the {name}", steps, on_done=partial(self._finish_export, name))
        self.current = RunningExport(task, settings.size, time.perf_counter())
        self._app.engine.scheduler.submit(task, is_urgent=True)

    def _finish_export(self, name: str, task: Task[Path]) -> None:
        self.current, warning = None, ""
        if task.state == TaskState.SUCCEEDED:
            message, failure_count = f"Saved {task.result}", len(self._app.engine.failures)
            warning = f". Failed tiles: {failure_count:,}" if failure_count else ""
        elif task.state == TaskState.CANCELED:
            message = f"The {name} was canceled"
        else:
            message = f"The {name} was not saved: {describe_error(task.error)}"
        self._app.notifications.show_message(message + warning)
        print_message(message)
