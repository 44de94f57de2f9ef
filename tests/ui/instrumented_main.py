"""Runs the `tileview` command, and writes the window's state to a file after each frame.

    python -m tests.ui.instrumented_main STATE_FILE [ARGUMENT...]

The state counts the presses of the Pause key. Since events arrive in order, a driver that presses it can
tell when the window has handled all earlier input.
"""

import json
import sys
from pathlib import Path

from imgui_bundle import imgui

from viewer.cli import main
from viewer.ui.widget_registry import REGISTRY
from viewer.ui.window import Window


def instrument_window(state_path):
    run_frame, sync_count = Window.run_frame, 0

    def run_frame_and_write_state(window):
        nonlocal sync_count
        delay = run_frame(window)
        sync_count += imgui.is_key_released(imgui.Key.pause)
        state = {"widgets": REGISTRY.widgets, "is_idle": window.app.is_idle, "sync_count": sync_count}
        (temporary_path := state_path.with_suffix(".tmp")).write_text(json.dumps(state))
        temporary_path.replace(state_path)
        return delay

    Window.run_frame, REGISTRY.is_enabled = run_frame_and_write_state, True


if __name__ == "__main__":
    instrument_window(Path(sys.argv.pop(1)))
    main()
