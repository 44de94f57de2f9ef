"""Exports fully loaded images, turntables and fly-throughs through a viewport of their own."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from viewer.core.arrays import Array
from viewer.core.errors import UsageError, ViewerError
from viewer.core.tasks import Progress, Task, TaskSteps
from viewer.document.layer_spec import LayerSpec
from viewer.document.settings import Settings
from viewer.document.values import NumberRange, parse_option, parse_position
from viewer.engine.engine import Engine
from viewer.engine.viewport import Viewport
from viewer.export.frame_writers import open_frame_writer
from viewer.export.image_files import write_png
from viewer.export.images import render_image
from viewer.export.unique_paths import reserve_unique_path
from viewer.geo.camera import Camera
from viewer.geo.camera_paths import create_orbit_path, interpolate_keyframes
from viewer.geo.site import Site
from viewer.geo.view import View

SECONDS_RANGE, FPS_RANGE = NumberRange(0.1, 600), NumberRange(1, 120)
DEFAULT_SECONDS, DEFAULT_FPS = 10.0, 30.0
_LOADING_FRACTION = 0.3


def create_turntable(
    camera: Camera, site: Site, pivot: ArrayLike, seconds: float, fps: float
) -> list[Camera]:
    """Return a camera for each frame of one turn about the vertical through `pivot`."""
    center = np.array(parse_option("pivot", parse_position, pivot))
    return create_orbit_path(camera, center, site.get_up_vector(center), _count_frames(seconds, fps))


def create_fly_through(keyframes: Sequence[Camera], site: Site, seconds: float, fps: float) -> list[Camera]:
    """Return a camera for each frame of a smooth path that reaches `keyframes` at even intervals."""
    return interpolate_keyframes(keyframes, site, _count_frames(seconds, fps))


def export_image(
    engine: Engine,
    camera: Camera,
    settings: Settings,
    output_directory: Path,
    frozen_view: View | None = None,
) -> TaskSteps[Path]:
    """Save a PNG under a new name, and return its path. See `Viewport` for `frozen_view`."""
    with (
        reserve_unique_path(output_directory, ".png") as path,
        Viewport(engine, camera, settings, frozen_view=frozen_view) as viewport,
    ):
        write_png(path, (yield from _render_frame(viewport, 0, 1, _get_inputs(engine))))
    return path


def export_animation(
    engine: Engine,
    cameras: Sequence[Camera],
    settings: Settings,
    output_directory: Path,
    suffix: str,
    fps: float,
    frozen_view: View | None = None,
) -> TaskSteps[Path]:
    """Save a video or, if `suffix` is empty, a directory of frames under a new name, and return its path."""
    with reserve_unique_path(output_directory, suffix) as path:
        yield from write_animation(engine, cameras, settings, path, fps, frozen_view)
    return path


def write_animation(
    engine: Engine,
    cameras: Sequence[Camera],
    settings: Settings,
    output: Path,
    fps: float,
    frozen_view: View | None = None,
) -> TaskSteps[None]:
    if not cameras:
        raise UsageError("a film needs at least one camera")
    inputs = _get_inputs(engine)
    with (
        open_frame_writer(output, len(cameras), parse_option("--fps", FPS_RANGE, fps)) as write_frame,
        Viewport(engine, cameras[0], settings, frozen_view=frozen_view) as viewport,
    ):
        for index, viewport.camera in enumerate(cameras):
            write_frame((yield from _render_frame(viewport, index, len(cameras), inputs)))


def _render_frame(viewport: Viewport, index: int, frame_count: int, inputs: object) -> TaskSteps[Array]:
    """Render frame `index` of `frame_count`. It fails if the engine's `inputs` change in between steps."""

    def run_stage[T](steps: TaskSteps[T], start: float, end: float) -> TaskSteps[T]:
        task = Task("Rendering", steps)
        try:
            while not task.is_done:
                completed = index + start + (end - start) * task.progress.fraction
                yield Progress("Rendering", completed, frame_count)
                if _get_inputs(viewport.engine) != inputs:
                    raise ViewerError("the layers or the memory budget changed")
                if blocked := task.run_for(0):
                    yield blocked
        finally:
            task.cancel()
        return task.get_result()

    yield from run_stage(viewport.load_view(), 0, _LOADING_FRACTION)
    return (yield from run_stage(render_image(viewport), _LOADING_FRACTION, 1))


def _get_inputs(engine: Engine) -> object:
    """Return the parts of the document that an export shares with other viewports and cannot copy."""
    settings = engine.document.settings
    return engine.document.get_objects(LayerSpec), settings.gpu_memory, settings.up_axis


def _count_frames(seconds: float, fps: float) -> int:
    return max(
        round(parse_option("--seconds", SECONDS_RANGE, seconds) * parse_option("--fps", FPS_RANGE, fps)), 2
    )
