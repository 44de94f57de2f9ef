"""Creates the window and runs its loop, which sleeps until there is input or work."""

import ctypes
import math
import os
import signal
import time
import warnings
from collections.abc import Hashable, Sequence
from typing import Any

# imgui_bundle comes first, so that glfw loads the same library as ImGui's backend.
from imgui_bundle import imgui

# isort: split
import glfw
from moderngl_window.context.glfw.window import Window as GlfwWindow

from viewer.app.application import Application
from viewer.app.camera_operations import frame_layers
from viewer.app.frame_pacing import GPU_POLL_SECONDS
from viewer.app.startup import attach_gpu
from viewer.app.workspace import Workspace
from viewer.core import limits
from viewer.core.diagnostics import Failure
from viewer.core.errors import ViewerError, escape_control_characters
from viewer.gpu.context import Version, negotiate_version
from viewer.ui.bindings import get_merge_key
from viewer.ui.dialogs import DialogView
from viewer.ui.keyboard import execute_shortcuts
from viewer.ui.layout import draw_layout
from viewer.ui.scene_input import SceneInput
from viewer.ui.theme import apply_theme, scale_theme
from viewer.ui.widget_registry import REGISTRY

# After an event, ImGui needs a few frames to update its layout, and shows tooltips after a delay.
_LAYOUT_FRAME_COUNT = 2
_TOOLTIP_DELAY_SECONDS = 0.4
_SIGNAL_CHECK_SECONDS = 0.5
# A longer delay before the next frame means that the application has finished its work.
_MAX_BUSY_DELAY_SECONDS = 0.25


def run_window(workspace: Workspace, sources: Sequence[str], fits_camera: bool) -> list[Failure]:
    """Show `workspace`, which has no GPU yet, until the window closes. Return its failures at that time.

    `sources` are what it was opened from. With `fits_camera`, the camera is fitted to the window's real
    size, unless one of them is a saved view. The workspace is closed at the end.
    """
    return Window(workspace, sources, fits_camera).run()


class Window:
    def __init__(self, workspace: Workspace, sources: Sequence[str], fits_camera: bool) -> None:
        self.native = _create_native_window(workspace)
        self.handle = self.native._window
        self.app = Application(attach_gpu(workspace, self.native.ctx))
        self._scene_input, self._dialogs = SceneInput(self.app), DialogView(self.app.files)
        self._pending_frame_count = _LAYOUT_FRAME_COUNT
        self._is_busy = self._is_tooltip_due = self._is_terminated = False
        self._dropped_paths: list[str] = []
        self._title, self._ui_scale = "", 0.0
        self._merge_key: Hashable = None
        self._sync_image_size()
        self.app.files.record_opened_sources(sources)
        if fits_camera and not self.app.files.view_path:
            frame_layers(workspace)

        glfw.set_window_refresh_callback(self.handle, lambda _: self.request_frames())
        glfw.set_framebuffer_size_callback(self.handle, lambda *_: self.request_frames())
        glfw.set_window_content_scale_callback(self.handle, lambda *_: self.request_frames())
        glfw.set_drop_callback(self.handle, self.receive_drop)
        self._imgui_context = imgui.create_context()
        imgui.get_io().set_ini_filename("")
        apply_theme()
        imgui.backends.glfw_init_for_opengl(ctypes.cast(self.handle, ctypes.c_void_p).value or 0, True)
        imgui.backends.opengl3_init("#version 330")
        for number in signal.Signals:
            # SIGHUP means that the terminal has closed. Under `nohup` it stays ignored.
            if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda *_: self.terminate())

    def run(self) -> list[Failure]:
        """Run the loop until the window closes, and return the failures at that time."""
        try:
            while not self.should_close:
                self.wait_for_events(self.run_frame())
            return self.app.engine.failures
        finally:
            self.destroy()

    def terminate(self) -> None:
        """End the loop without asking about unsaved edits, which `destroy` keeps in a recovery view."""
        self._is_terminated = True

    def destroy(self) -> None:
        try:
            self.app.close()
        finally:
            imgui.backends.opengl3_shutdown()
            imgui.backends.glfw_shutdown()
            imgui.destroy_context()
            self.native.destroy()

    @property
    def should_close(self) -> bool:
        return self._is_terminated or self.app.files.should_close

    @property
    def has_input(self) -> bool:
        return len(self._imgui_context.input_events_queue) > 0

    def request_frames(self) -> None:
        self._pending_frame_count, self._is_tooltip_due = _LAYOUT_FRAME_COUNT, True

    def receive_drop(self, _: object, paths: Any, *__: object) -> None:
        self._dropped_paths += paths
        self.request_frames()

    def get_framebuffer_size(self) -> tuple[int, int]:
        """Query GLFW, because moderngl-window's copy misses a move to a monitor of another scale."""
        width, height = glfw.get_framebuffer_size(self.handle)
        return width, height

    def run_frame(self) -> float | None:
        """Handle input and draw. Return the seconds until the next frame, or None to wait for input."""
        app = self.app
        if self.native.is_closing:
            self.native.is_closing = False
            app.files.request_close()
            self.request_frames()
        if not self._sync_image_size():
            glfw.wait_events_timeout(_SIGNAL_CHECK_SECONDS)
            return None
        if self.has_input:
            app.pacer.record_input()
        self._sync_ui_scale()
        imgui.backends.opengl3_new_frame()
        imgui.backends.glfw_new_frame()
        imgui.new_frame()
        REGISTRY.start_frame()
        if paths := self._dropped_paths:
            self._dropped_paths = []
            app.files.open_dropped_files(paths)
        self._scene_input.update()
        execute_shortcuts(app)
        delay = app.update()
        draw_layout(app, self._dialogs)
        if (merge_key := get_merge_key()) != self._merge_key:
            if self._merge_key is not None:
                app.store.end_merging()
            self._merge_key = merge_key
        imgui.render()
        if (title := _format_title(app.workspace)) != self._title:
            self.native.title = self._title = title
        self.present_frame()
        was_busy, self._is_busy = self._is_busy, delay is not None and delay <= _MAX_BUSY_DELAY_SECONDS
        if was_busy and not self._is_busy:  # The result of a task may change the size of a panel.
            self._pending_frame_count = max(self._pending_frame_count, 1)
        if app.positions.end_frame():
            delay = GPU_POLL_SECONDS if delay is None else min(delay, GPU_POLL_SECONDS)
        if self._pending_frame_count or app.navigation.is_flying:
            self._pending_frame_count = max(self._pending_frame_count - 1, 0)
            return 0
        return delay

    def present_frame(self) -> None:
        self.app.viewport.renderer.present_frame(self.get_framebuffer_size())
        imgui.backends.opengl3_render_draw_data(imgui.get_draw_data())
        self.native.swap_buffers()

    def wait_for_events(self, timeout_seconds: float | None) -> None:
        """Sleep until there is input, a watched file has changed, or `timeout_seconds` have passed."""
        seconds = math.inf if timeout_seconds is None else timeout_seconds
        if self._is_tooltip_due and seconds > 0:
            seconds, self._is_tooltip_due = min(seconds, _TOOLTIP_DELAY_SECONDS), False
        deadline = time.perf_counter() + seconds
        while not (
            self._pending_frame_count or self.has_input or self.native.is_closing or self.should_close
        ):
            if (remaining_seconds := deadline - time.perf_counter()) <= 0:
                return
            glfw.wait_events_timeout(min(remaining_seconds, _SIGNAL_CHECK_SECONDS))
            if self.app.files.reload_changed_layers():
                self.request_frames()
        if self.has_input:
            self.request_frames()

    def _sync_ui_scale(self) -> None:
        """Scale the panels by the part of the monitor's scale that the framebuffer does not apply."""
        pixels_per_point = max(self.get_framebuffer_size()[0], 1) / max(
            glfw.get_window_size(self.handle)[0], 1
        )
        if (scale := glfw.get_window_content_scale(self.handle)[0] / pixels_per_point) != self._ui_scale:
            scale_theme(scale)
            self._ui_scale = scale

    def _sync_image_size(self) -> bool:
        """Give the viewport the framebuffer's size. Return False if that is empty, as when minimized."""
        width, height = (min(side, limits.MAX_IMAGE_SIZE) for side in self.get_framebuffer_size())
        if min(width, height) < 1:
            return False
        if (width, height) != self.app.settings.size:
            self.app.store.set_image_size((width, height))
            self.app.workspace.sync_engine()
        return True


def _format_title(workspace: Workspace) -> str:
    return escape_control_characters(
        f"{', '.join(layer.title for layer in workspace.engine.layers)} - tileview"
    )


def _create_native_window(workspace: Workspace) -> GlfwWindow:
    with warnings.catch_warnings(record=True, action="always") as glfw_errors:
        if not glfw.init():
            raise ViewerError(
                f"{_describe_missing_display()}; `tileview render -o FILE.png` needs no display"
            )

        def create_window(version: Version) -> GlfwWindow:
            try:
                return GlfwWindow(
                    title=_format_title(workspace), gl_version=version, size=workspace.settings.size
                )
            except ValueError as error:
                raise ViewerError(glfw_errors[-1].message if glfw_errors else error) from error

        window = negotiate_version(create_window)
    window.exit_key = None
    return window


def _describe_missing_display() -> str:
    if display := os.environ.get("DISPLAY"):
        return f"the X display DISPLAY={display} cannot be opened"
    if os.environ.get("WAYLAND_DISPLAY"):
        # imgui-bundle's wheels build GLFW for X11 only.
        return "the window needs XWayland, and this Wayland session has none: install or enable it"
    return "there is no display for a window"
