"""Measures the rendering paths of a graphics card on generated data, with all of it in view.

The targets, for an H100 or H200: 100 G points/s with 200 million points, 6 million splats in 1 ms, and under
1 ms of Python in a frame. On a software renderer the same paths run, so pass a small --scale.

"Frame" is the wall clock of an orbit whose frames are submitted without waiting, divided by their number.
"GPU" is the median of a timer query. "Python" is the median processor time of this thread while it plans and
submits a frame, which includes the driver's work on that thread.
"""

import argparse
import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # The `tileview` command sets the same limit.

import datasets
import numpy as np
from card_inputs import SIDE_LENGTH, generate_point_site, generate_splat_site
from PIL import Image

import viewer
from viewer.document.values import parse_size
from viewer.engine.viewport import Viewport
from viewer.gpu.device import Device
from viewer.gpu.gpu import Gpu
from viewer.gpu.sync import TimerQuery
from viewer.render import points
from viewer.reports.status import compute_frame_statistics

_POINT_COUNT, _SPLAT_COUNT = 200_000_000, 6_000_000
_WARM_UP_FRAME_COUNT = 2
_PLAIN_SETTINGS = {"shadows": "off", "edl": False, "point_size": "1px", "background": "#000000"}


@dataclass(frozen=True)
class Variant:
    title: str
    settings: dict[str, Any] = field(default_factory=_PLAIN_SETTINGS.copy)
    select_path: Callable[[Gpu], AbstractContextManager[object]] = nullcontext


@contextmanager
def limit_device(gpu: Gpu, **limits: Any) -> Iterator[None]:
    with patch.object(gpu, "device", replace(gpu.device, **limits)):
        yield


_POINT_VARIANTS = [
    Variant("compute"),
    Variant("compute, default effects", {}),
    Variant(
        "compute, NumPy draw list",
        select_path=lambda _: patch.object(points, "MIN_COMPUTE_LIST_POINTS", math.inf),
    ),
    Variant("GL_POINTS", select_path=partial(limit_device, has_compute=False)),
]
_SPLAT_VARIANTS = [
    Variant("GPU sort"),
    Variant("GPU sort, compute blending", select_path=partial(limit_device, prefers_compute_splats=True)),
    Variant("GPU sort, default effects", {}),
    Variant("CPU sort", select_path=partial(limit_device, has_compute=False)),
]


def create_orbit(frame_count: int) -> list[viewer.Camera]:
    """Return cameras that each see the whole site."""
    center = np.array([0.5, 0.5, 0]) * SIDE_LENGTH
    angles = np.arange(frame_count) * 2 * np.pi / frame_count
    offsets = SIDE_LENGTH * np.column_stack([np.sin(angles), np.cos(angles), np.full(frame_count, 0.7)]) * 1.2
    return [viewer.Camera(center + offset, -offset, (0, 0, 1), 50) for offset in offsets]


def measure_orbit(viewport: Viewport, cameras: list[viewer.Camera]) -> tuple[float, float, float]:
    """Return the frame time, the GPU time and the Python time, in seconds."""
    for viewport.camera in cameras[-_WARM_UP_FRAME_COUNT:]:
        viewport.engine.scheduler.run_until_complete(viewport.load_view())
        viewport.draw_frame()
    with viewport.engine.resources.gpu.make_current() as ctx:
        queries, python_seconds = [TimerQuery() for _ in cameras], []
        start_time = time.perf_counter()
        for viewport.camera, query in zip(cameras, queries, strict=True):
            cpu_start_time = time.thread_time()
            viewport.update_plan()
            with query:
                viewport.draw_frame(waits=False)
                python_seconds.append(time.thread_time() - cpu_start_time)
        ctx.finish()
        frame_seconds = (time.perf_counter() - start_time) / len(cameras)
        gpu_seconds = [query.read_seconds() for query in queries]
    return frame_seconds, float(np.median(gpu_seconds)), float(np.median(python_seconds))


def measure_site(
    tileset: Path, primitive: str, variants: list[Variant], arguments: argparse.Namespace
) -> str:
    """Print a row for each of `variants`, and return the name of the device."""
    cameras = create_orbit(arguments.frames)
    options: dict[str, Any] = {"size": arguments.size, "sse": 1, "gpu_memory": 4096, "antialias": False}
    with viewer.open(tileset, camera=cameras[0], device=arguments.device, **options) as scene:
        engine, gpu = scene.engine, scene.engine.resources.gpu
        for index, variant in enumerate(variants):
            settings = scene.viewport.settings.replace(**variant.settings)
            with variant.select_path(gpu), Viewport(engine, cameras[0], settings) as viewport:
                seconds = measure_orbit(viewport, cameras)
                image = scene.run_task(viewport.resolve_image())
                count = getattr(compute_frame_statistics(viewport), primitive)
            Image.fromarray(image).save(arguments.output / f"card-{primitive}-{index}.png")
            times = " | ".join(f"{1000 * each:.2f}" for each in seconds)
            rate = count / seconds[0] / 1e9
            print(f"| {count / 1e6:.2f} M {primitive} | {variant.title} | {times} | {rate:.3g} |", flush=True)
        return gpu.device.name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the counts of points and splats")
    parser.add_argument("--size", type=parse_size, default=(1920, 1080), metavar="WxH")
    parser.add_argument("--frames", type=int, default=48, help="the number of frames in the orbit")
    parser.add_argument("--only", nargs="+", choices=["points", "splats"], default=["points", "splats"])
    parser.add_argument("--device", help="an index or a name from `tileview devices`")
    datasets.add_output_option(parser)
    arguments = parser.parse_args()
    if not (arguments.frames > 0 and _SPLAT_COUNT * arguments.scale >= 1):
        parser.error(f"--frames is {arguments.frames} and --scale is {arguments.scale}; expected over 0")
    cases = {
        "points": (generate_point_site, _POINT_COUNT, _POINT_VARIANTS),
        "splats": (generate_splat_site, _SPLAT_COUNT, _SPLAT_VARIANTS),
    }
    print("| Drawn | Variant | Frame, ms | GPU, ms | Python, ms | Billions a second |\n" + "|---" * 6 + "|")
    detect_device = Device.from_context
    with patch.object(Device, "from_context", lambda ctx: replace(detect_device(ctx), is_software=False)):
        for primitive in arguments.only:
            generate_site, count, variants = cases[primitive]
            tileset = generate_site(arguments.output, round(count * arguments.scale))
            device_name = measure_site(tileset, primitive, variants, arguments)
    print(f"\n{device_name}, {arguments.size[0]}x{arguments.size[1]}. Images: {arguments.output}")


if __name__ == "__main__":
    main()
