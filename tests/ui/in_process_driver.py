"""Runs the real window in the test's own process, one frame at a time, with simulated ImGui events."""

import faulthandler

from imgui_bundle import imgui

# isort: split
import glfw

from tests.ui.window_driver import TIMEOUT_SECONDS, WindowDriver
from viewer.app.startup import open_workspace
from viewer.document.settings import Settings
from viewer.ui.widget_registry import REGISTRY
from viewer.ui.window import Window

_FRAMES_PER_PRESENTATION = 8
_KEY_NAMES = {"Ctrl": "mod_ctrl", "Shift": "mod_shift", "Alt": "mod_alt", "Esc": "escape"}


class WindowClosedError(Exception):
    """The window's loop has ended. This leaves the driver's `with` block, which suppresses it."""


class _FastWindow(Window):
    def present_frame(self):
        """Present only some frames, since that is most of the cost of an action on a software driver."""
        if imgui.get_frame_count() % _FRAMES_PER_PRESENTATION == 1:
            super().present_frame()
        else:
            glfw.poll_events()


class InProcessDriver(WindowDriver):
    """A frame that hangs ends the process, and one that leaves a GL error fails an assertion."""

    def __init__(self, *sources, **settings):
        sources, settings = list(map(str, sources)), Settings(**{"size": (900, 700)} | settings)
        REGISTRY.is_enabled = True
        self.window = _FastWindow(open_workspace(sources, None, settings, is_interactive=True), sources, True)
        self.app, self.io = self.window.app, imgui.get_io()
        # If the real pointer were outside the window, its position would override the simulated one.
        glfw.set_window_pos(self.window.handle, 0, 0)
        glfw.set_cursor_pos(self.window.handle, 0, 0)

    def __enter__(self):
        self.advance_frame()
        return self

    def __exit__(self, error_type, *_):
        self.window.destroy()
        faulthandler.cancel_dump_traceback_later()
        return error_type is WindowClosedError

    @property
    def widgets(self):
        return REGISTRY.widgets

    @property
    def is_idle(self):
        return self.app.is_idle

    def advance_frame(self):
        if self.window.should_close:
            raise WindowClosedError
        faulthandler.dump_traceback_later(TIMEOUT_SECONDS, exit=True, file=2)
        delay = self.window.run_frame()
        assert (error := self.window.native.ctx.error) == "GL_NO_ERROR", error
        self.window.wait_for_events(0 if delay == 0 else 0.001)

    def move_pointer(self, pixel):
        self.io.add_mouse_pos_event(*pixel)
        self._process_input()

    def set_button(self, button, is_down):
        self.io.add_mouse_button_event(button, is_down)
        self._process_input()

    def set_keys(self, names, is_down):
        for name in names:
            attribute = f"_{name}" if name.isdigit() else _KEY_NAMES.get(name, name.lower())
            self.io.add_key_event(getattr(imgui.Key, attribute), is_down)
        if names:
            self._process_input()

    def scroll_wheel(self, notches, horizontal_notches=0):
        self.io.add_mouse_wheel_event(horizontal_notches, notches)
        self._process_input()

    def type_text(self, text):
        self.io.add_input_characters_utf8(text)
        self._process_input()

    def drop_files(self, *paths):
        self.window.receive_drop(None, list(map(str, paths)))
        self.advance_frame()

    def request_close(self):
        self.window.native.close()
        self.advance_frame()

    def resize_window(self, size):
        glfw.set_window_size(self.window.handle, *size)
        self.advance_frame()

    def minimize_and_restore(self):
        """While a window is minimized, Windows also reports an empty framebuffer."""
        glfw.hide_window(self.window.handle)
        self.advance_frame()
        self.window.get_framebuffer_size = lambda: (0, 0)
        glfw.post_empty_event()
        self.advance_frame()
        del self.window.get_framebuffer_size
        glfw.show_window(self.window.handle)
        self.advance_frame()

    def _process_input(self):
        self.advance_frame()
        self.wait_until(lambda: not self.window.has_input)
