"""Animates the sun through a day, and the camera through the keyframes."""

import time
from datetime import datetime, timedelta

from viewer.app.workspace import Workspace
from viewer.geo.camera import Camera
from viewer.geo.sun import compute_sun_angles

_HOURS_PER_SECOND = 1
_MAX_STEP_SECONDS = 0.25
_NIGHT_STEP = timedelta(minutes=10)


class DayPlayback:
    """Repeats the daylight hours of the `time` setting's day. One playback is one undo entry."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.is_playing = self._has_undo_entry = False
        self._updated_at = 0.0

    def toggle(self) -> None:
        self.is_playing, self._has_undo_entry = not self.is_playing, False
        self._updated_at = time.perf_counter()

    def stop(self) -> None:
        self.is_playing = False

    def update(self) -> None:
        workspace, now = self._workspace, time.perf_counter()
        seconds, self._updated_at = min(now - self._updated_at, _MAX_STEP_SECONDS), now
        if not (self.is_playing and workspace.settings.time and workspace.engine.location):
            self.stop()
            return
        step = timedelta(hours=seconds * _HOURS_PER_SECOND)
        next_time = _advance_time(workspace.settings.time, step, workspace.engine.location)
        # A merge key is not used, because any other edit during playback would end the merging.
        if self._has_undo_entry:
            workspace.amend_document(lambda document: document.change_settings(time=next_time))
        else:
            workspace.apply_edit("Play the day", lambda document: document.change_settings(time=next_time))
            self._has_undo_entry = True


class FlightPreview:
    """Moves the workspace's camera through a list of cameras in real time."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._cameras: list[Camera] = []
        self._fps = self._started_at = 0.0

    @property
    def is_playing(self) -> bool:
        return bool(self._cameras)

    def start(self, cameras: list[Camera], fps: float) -> None:
        self._cameras, self._fps, self._started_at = cameras, fps, time.perf_counter()

    def stop(self) -> None:
        self._cameras = []

    def update(self) -> None:
        if self._cameras:
            index = int((time.perf_counter() - self._started_at) * self._fps)
            self._workspace.set_camera(self._cameras[min(index, len(self._cameras) - 1)])
            if index >= len(self._cameras):
                self.stop()


def _advance_time(start: datetime, step: timedelta, location: tuple[float, float]) -> datetime:
    """Return the first time from `start + step` at which the sun is up, wrapping around within the day."""
    current = start
    for _ in range(timedelta(days=1) // _NIGHT_STEP):
        current = (current + step).replace(start.year, start.month, start.day)
        if compute_sun_angles(current, *location)[1] > 0:
            break
        step = _NIGHT_STEP
    return current
