"""Runs the `tileview` command on a virtual display, and sends it real X11 events with xdotool."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageGrab

import viewer
from tests.ui.window_driver import WindowDriver

_KEY_NAMES = {"Enter": "Return", "Esc": "Escape", "Backspace": "BackSpace"}
_DEFAULT_OPTIONS = "--size", "1000x700", "--background", "#000000", "--no-antialias"
_BUTTONS = {0: 1, 1: 3, 2: 2}


@contextmanager
def start_virtual_display(size="1000x700"):
    """Yield the environment for a process that uses a new Xvfb display."""
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", f"{size}x24", "-dpi", "96", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        environment = {name: value for name, value in os.environ.items() if name != "WAYLAND_DISPLAY"}
        display, root = f":{server.stdout.readline().strip()}", str(Path(viewer.__file__).parents[1])
        try:
            yield environment | {"DISPLAY": display, "PYTHONPATH": root}
        finally:
            server.terminate()


class XdotoolDriver(WindowDriver):
    def __init__(self, environment, working_directory, state_path):
        self._environment, self._working_directory, self._state_path = (
            environment,
            working_directory,
            state_path,
        )
        self.process = None

    def start_window(self, *arguments, options=_DEFAULT_OPTIONS):
        """Run the command with `arguments` and `options`, and wait until its window is idle."""
        self.kill_window()
        self._state_path.unlink(missing_ok=True)
        self.process = subprocess.Popen(
            [
                sys.executable,
                "-m",
                "tests.ui.instrumented_main",
                *map(str, (self._state_path, *arguments, *options)),
            ],
            cwd=self._working_directory,
            env=self._environment | {"no_proxy": "*"},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self._wait_for_state(lambda state: state["is_idle"])

    def terminate_window(self):
        """Send SIGTERM, check that the command ends cleanly, and return the rest of its output."""
        self.process.terminate()
        assert (self.process.wait(30), self.process.stderr.read()) == (0, "")
        return self.process.stdout.read()

    def kill_window(self):
        if self.process:
            with self.process:
                self.process.kill()

    @property
    def widgets(self):
        return self._read_state()["widgets"]

    @property
    def is_idle(self):
        return self._read_state()["is_idle"]

    def advance_frame(self):
        time.sleep(0.02)
        self._send_events()

    def wait_until_idle(self):
        """This sends no events while it waits, since input postpones anti-aliasing."""
        self.advance_frame()
        self._wait_for_state(lambda state: state["is_idle"])

    def move_pointer(self, pixel):
        self._send_events("mousemove", round(pixel[0]), round(pixel[1]))

    def set_button(self, button, is_down):
        self._send_events("mousedown" if is_down else "mouseup", _BUTTONS[button])

    def set_keys(self, names, is_down):
        self._send_events("keydown" if is_down else "keyup", "+".join(map(_to_keysym, names)))

    def press_keys(self, *shortcuts):
        """Each key is released at once, so that a slow frame cannot make it repeat."""
        self._send_events("key", *("+".join(map(_to_keysym, each.split("+"))) for each in shortcuts))

    def scroll_wheel(self, notches):
        for _ in range(abs(notches)):
            self._send_events("click", 4 if notches > 0 else 5)

    def type_text(self, text):
        self._send_events("type", "--delay", 2, "--args", 1, text)

    def grab_screen(self):
        return np.array(ImageGrab.grab(xdisplay=self._environment["DISPLAY"]))

    def take_screenshot(self):
        self.press_keys("F12")
        return self.read_saved_image()

    def read_saved_image(self):
        """Return the next image whose path the command prints."""
        return np.array(Image.open(self.process.stdout.readline().removeprefix("Saved ").strip()))

    def uses_no_processor_time(self):
        """Return whether the process sleeps for a whole second."""
        ticks = self._read_processor_ticks()
        time.sleep(1)
        return self._read_processor_ticks() == ticks

    def wait_until_asleep(self):
        """Unlike `wait_until`, this sends no events, which would wake the window."""
        self._wait_for_state(lambda state: self.uses_no_processor_time())

    def _read_processor_ticks(self):
        return sum(map(int, Path(f"/proc/{self.process.pid}/stat").read_text().split()[13:15]))

    def _send_events(self, *arguments):
        sync_count = self._read_state()["sync_count"]
        for command in filter(None, (arguments, ("key", "--delay", 0, "Pause"))):
            subprocess.run(["xdotool", *map(str, command)], env=self._environment, check=True)
        self._wait_for_state(lambda state: state["sync_count"] > sync_count)

    def _read_state(self):
        return json.loads(self._state_path.read_text())

    def _wait_for_state(self, condition):
        deadline = time.monotonic() + 60
        while not (self._state_path.exists() and condition(self._read_state())):
            assert self.process.poll() is None, self.process.stderr.read()
            assert time.monotonic() < deadline, "timed out"
            time.sleep(0.005)


def _to_keysym(name):
    return _KEY_NAMES.get(name) or (name if name[1:].isdigit() or name == "Tab" else name.lower())
