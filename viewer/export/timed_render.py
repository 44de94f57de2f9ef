"""Renders a list of cameras for the `render` command, and times each frame."""

import math
import statistics
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from viewer.core.clock import get_process_uptime_ms
from viewer.core.errors import UsageError, prefix_errors
from viewer.core.tasks import ProgressCallback
from viewer.engine.viewport import Viewport
from viewer.export.frame_writers import FrameWriter
from viewer.export.images import resolve_image
from viewer.geo.camera import Camera
from viewer.reports.status import compute_frame_statistics


def render_frames(
    viewport: Viewport,
    cameras: list[Camera],
    write_frame: FrameWriter | None,
    on_progress: ProgressCallback,
    times_first_image: bool,
) -> dict[str, Any]:
    """Load each camera's view untimed, then time one selection and one draw. Return the `--stats` report."""
    engine, frame_ms, counts = viewport.engine, list[float](), []
    first_image_ms = loaded_ms = 0.0

    def report_loading(description: str, completed: float, total: float) -> None:
        nonlocal first_image_ms
        if not frame_ms:
            on_progress(description, completed, total)
        is_partial = viewport.tile_request.pending_count and len(viewport.plan.selection.tiles)
        if times_first_image and not first_image_ms and is_partial:
            viewport.draw_frame()
            first_image_ms = get_process_uptime_ms()

    for viewport.camera in cameras:
        engine.scheduler.run_until_complete(viewport.load_view(), report_loading)
        # The timed frame must not profit from the traversals that loaded its tiles.
        viewport.tile_request.camera_traverser.invalidate_traversal()
        start_time = time.perf_counter()
        viewport.update_plan(is_exact=True)
        viewport.draw_frame()
        frame_ms.append((time.perf_counter() - start_time) * 1000)
        loaded_ms = loaded_ms or get_process_uptime_ms()
        first_image_ms = first_image_ms or loaded_ms
        counts.append(compute_frame_statistics(viewport))
        if write_frame:
            write_frame(engine.scheduler.run_until_complete(resolve_image(viewport)))
        on_progress("Drawing", len(frame_ms), len(cameras))

    device, viewshed = engine.resources.gpu.device, engine.overlays.viewshed
    return {
        "renderer": device.name,
        "rasteriser": device.rasterizer,
        "frames": len(frame_ms),
        "first_picture_ms": round(first_image_ms),
        "loaded_ms": round(loaded_ms),
        "frame_ms": {
            "median": round(statistics.median(frame_ms), 1),
            "mean": round(statistics.mean(frame_ms), 1),
            "p95": round(sorted(frame_ms)[math.ceil(0.95 * len(frame_ms)) - 1], 1),
        },
        "selected_median": {
            kind: statistics.median(getattr(count, kind) for count in counts)
            for kind in ("tiles", "points", "splats", "triangles")
        },
        "gpu_bytes": max(count.gpu_bytes for count in counts),
        "viewshed": viewshed and asdict(viewshed),
        "failed": [asdict(failure) for failure in engine.failures],
    }


def validate_report_path(report_path: Path, image_path: Path | None) -> None:
    """Allow a report to replace only another report, so that `--stats tileset.json` destroys nothing."""
    if report_path.is_dir() or (image_path and report_path.resolve() == image_path.resolve()):
        raise UsageError(f"--stats needs a file of its own, not {report_path}")
    with prefix_errors(report_path):
        if not report_path.is_file():
            return
        with report_path.open("rb") as existing:
            start = existing.read(64)
    if start.strip() and b'"renderer"' not in start:
        raise UsageError(f"--stats would replace {report_path}, which is not an earlier report")
