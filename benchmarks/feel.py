"""Orbits a source in the real window with default settings, by mouse events on a virtual display.

It prints the frame rate in motion, and how soon after each stop the frame is complete, and then smooth.
"""

import argparse
import os
import subprocess
import threading
import time
from itertools import pairwise
from typing import Any

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # As the command does.

import numpy as np
from virtual_display import run_virtual_display

from viewer.app.startup import open_workspace
from viewer.core.clock import get_process_uptime_ms
from viewer.document.settings import Settings

_STEP_COUNT, _STEP_SECONDS = 400, 0.01


def send_mouse_events(*steps: str) -> None:
    subprocess.run(["xdotool", *" ".join(steps).split()], check=True)


def measure_orbits(window: Any, frame_times: list[float]) -> None:
    """`frame_times` receives the time at which each new frame is shown."""

    def wait_until_smooth() -> float:
        """Return the time at which the last anti-aliasing frame was drawn."""
        time.sleep(0.3)
        while not window.app.pacer.is_settled or window.app.viewport.can_refine:
            time.sleep(0.02)
        smooth_time = time.perf_counter()
        time.sleep(0.2)
        return smooth_time

    try:
        wait_until_smooth()
        print(
            "| View | Frames a second | 95% of frames within, ms | Resolution | Complete, ms | Smooth, ms |"
        )
        print("|---" * 6 + "|")
        for name, clicks in (("Whole", 0), ("Nearer", 4), ("Close", 6)):
            send_mouse_events("mousemove 640 400", *["click 4 sleep 0.05"] * clicks)
            wait_until_smooth()
            started, offsets = time.perf_counter(), [2] * (_STEP_COUNT // 3) + [-2] * (2 * _STEP_COUNT // 3)
            send_mouse_events(
                "mousedown 1", *(f"mousemove_relative -- {px} 0 sleep {_STEP_SECONDS}" for px in offsets)
            )
            stopped, size = time.perf_counter(), window.app.viewport.plan.view.size
            send_mouse_events("mouseup 1")
            smooth_ms = 1000 * (wait_until_smooth() - stopped)
            intervals = [b - a for a, b in pairwise(frame_times) if started < a < b < stopped]
            rate, slow_ms = len(intervals) / sum(intervals), 1000 * np.percentile(intervals, 95)
            complete_ms = 1000 * (frame_times[-1] - stopped)
            cells = f"{rate:.1f} | {slow_ms:.0f} | {size[0]}x{size[1]} | {complete_ms:.0f} | {smooth_ms:.0f}"
            print(f"| {name} | {cells} |", flush=True)
    finally:
        window.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    sources = [parser.parse_args().source]
    with run_virtual_display():
        workspace = open_workspace(sources, None, Settings(), is_interactive=True)
        from viewer.ui.window import Window

        window, frame_times, frame_count = Window(workspace, [], fits_camera=True), list[float](), 0
        swap_buffers, pacer = window.native.swap_buffers, window.app.pacer

        def swap_and_record_time() -> None:
            nonlocal frame_count
            swap_buffers()
            if frame_count != pacer.frame_count and len(workspace.viewport.plan.selection.tiles):
                if not frame_times:
                    print(f"First image {get_process_uptime_ms():.0f} ms after the process started\n")
                frame_count = pacer.frame_count
                frame_times.append(time.perf_counter())

        window.native.swap_buffers = swap_and_record_time  # type: ignore[method-assign]
        threading.Thread(target=measure_orbits, args=(window, frame_times), daemon=True).start()
        window.run()


if __name__ == "__main__":
    main()
