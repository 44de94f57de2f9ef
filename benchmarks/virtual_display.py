"""Runs an Xvfb display for the benchmarks that open the window."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def run_virtual_display() -> Iterator[None]:
    """Start a 1280x720 display, and point `DISPLAY` at it."""
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1280x720x24", "-dpi", "96", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        assert server.stdout
        os.environ["DISPLAY"] = f":{server.stdout.readline().strip()}"
        os.environ.pop("WAYLAND_DISPLAY", None)
        try:
            yield
        finally:
            server.terminate()
