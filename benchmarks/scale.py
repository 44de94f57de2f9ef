"""Times tileview's Python code on a large tree, and flies over a billion points in a fixed memory budget."""

import argparse
import math
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest.mock import patch

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # The `tileview` command sets the same limit.

import moderngl
import numpy as np
from convert_splats import run_in_subprocess
from landscape import Landscape
from latency_server import serve_files
from memory import read_pss_mb

import viewer
from viewer.export.images import resolve_image
from viewer.gpu import raw

_FLIGHT_SPEED = 60
_HOLE_SIZE_PX = 8


def format_percentiles(seconds: list[float]) -> str:
    median, p99, maximum = np.percentile(seconds, [50, 99, 100]) * 1000
    return f"{median:.1f} ms at the median, {p99:.1f} at the 99th percentile, {maximum:.1f} at most"


def update_frame_plan(scene: viewer.Scene, coarseness: float = 1) -> None:
    """Do the engine's work before a frame is drawn, as the window does."""
    scene.workspace.sync_engine()
    scene.viewport.update_plan(coarseness=coarseness)


def time_python_per_frame() -> None:
    """Load every camera's tiles, stub the calls that rasterize, and time frames while the camera moves."""
    landscape = Landscape(level_count=10, points_per_side=64)
    cameras = [
        landscape.create_camera(3000 + 2 * step, 2000 + 2 * step, 0.5 + step / 250, 110, -0.5)
        for step in range(200)
    ]
    with (
        serve_files(landscape.encode_file) as url,
        viewer.open(f"{url}/explicit.json", camera=cameras[0], sse=3.5) as scene,
        ExitStack() as patches,
    ):
        viewport = scene.viewport
        for scene.camera in cameras:
            scene.run_task(viewport.load_view())
        viewport.draw_frame()
        for owner, name in (
            (moderngl.VertexArray, "render"),
            (moderngl.ComputeShader, "run"),
            (moderngl.Framebuffer, "clear"),
            (raw, "clear_integer_framebuffer"),
        ):
            patches.enter_context(patch.object(owner, name, lambda *_, **__: None))
        frame_seconds, tile_counts = [], []
        for scene.camera in cameras[::-1] + cameras:
            start_time = time.perf_counter()
            update_frame_plan(scene)
            viewport.draw_frame()
            frame_seconds.append(time.perf_counter() - start_time)
            tile_counts.append(len(viewport.plan.selection.tiles))
        tiles = f"{np.median(tile_counts):,.0f} tiles drawn of {scene.engine.streamer.tree.tile_count:,}"
        cascade_count = len(viewport.plan.cascades)
        print(f"Python per frame, {tiles}, {cascade_count} cascades: {format_percentiles(frame_seconds)}")


def time_flight(duration_seconds: float) -> None:
    landscape = Landscape(level_count=9, points_per_side=128)

    def create_camera(seconds: float) -> viewer.Camera:
        """Return a camera on a Lissajous curve, pitched down so that only ground is in view."""
        phase, center = seconds * _FLIGHT_SPEED / 2400, landscape.side_length / 2
        x, y = 2000 * math.sin(phase), 2000 * math.sin(1.3 * phase + 1)
        heading = math.atan2(math.cos(phase), 1.3 * math.cos(1.3 * phase + 1))
        return landscape.create_camera(center + x, center + y, heading, 70 + 40 * math.sin(seconds / 9), -0.7)

    options: dict[str, Any] = {"camera": create_camera(0), "gpu_memory": 256, "background": "transparent"}
    with serve_files(landscape.encode_file) as url, viewer.open(f"{url}/tileset.json", **options) as scene:
        viewport, streamer = scene.viewport, scene.engine.streamer
        scene.run_task(viewport.load_view())
        cpu_seconds, wall_seconds, pss_samples = list[float](), list[float](), list[int]()
        hole_frame_count = max_gpu_bytes = max_tile_count = 0
        start_time = time.perf_counter()
        while (elapsed_seconds := time.perf_counter() - start_time) < duration_seconds:
            scene.camera = create_camera(elapsed_seconds)
            cpu_start, wall_start = time.thread_time(), time.perf_counter()
            update_frame_plan(scene, coarseness=2)
            cpu_seconds.append(time.thread_time() - cpu_start)
            wall_seconds.append(time.perf_counter() - wall_start)
            viewport.draw_frame()
            alpha = scene.run_task(resolve_image(viewport))[..., 3]
            blocks = alpha.reshape(-1, _HOLE_SIZE_PX, alpha.shape[1] // _HOLE_SIZE_PX, _HOLE_SIZE_PX)
            hole_frame_count += not blocks.any(axis=(1, 3)).all()
            max_gpu_bytes = max(max_gpu_bytes, scene.engine.resources.tile_resources.byte_count)
            max_tile_count = max(max_tile_count, streamer.tree.tile_count)
            if elapsed_seconds > (len(pss_samples) + 0.99) * duration_seconds / 10:
                pss_samples.append(round(read_pss_mb(os.getpid())))
        print(
            f"{duration_seconds:g} s through {landscape.leaf_point_count:,} points: "
            f"{len(cpu_seconds):,} frames, {hole_frame_count} with a hole\n"
            f"  Cache at most {max_gpu_bytes / 2**20:.0f} MB. Process, MB, at each tenth: {pss_samples}\n"
            f"  At most {max_tile_count:,} tiles known; "
            f"{streamer.pruner.dropped_file_count:,} subtrees dropped\n"
            f"  Uploads and bookkeeping, processor time: {format_percentiles(cpu_seconds)}\n"
            "  The same by the clock, beside the decoders and the server: "
            f"{format_percentiles(wall_seconds)}\n"
            f"  {len(scene.failed)} tiles failed"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300, help="the duration of the flight")
    parser.add_argument("--only", nargs="+", choices=["python", "flight"], default=["python", "flight"])
    arguments = parser.parse_args()
    cases: dict[str, Callable[[], None]] = {
        "python": time_python_per_frame,
        "flight": partial(time_flight, arguments.seconds),
    }
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ["TILEVIEW_CACHE"] = cache_directory
        for name in arguments.only:
            run_in_subprocess(cases[name])


if __name__ == "__main__":
    main()
