"""The functions of the API that take a scene and produce camera paths, files or tile lists."""

from collections.abc import Callable, Sequence
from pathlib import Path

from numpy.typing import ArrayLike

from viewer.analysis.measurements import Outcome
from viewer.analysis.section import Section
from viewer.api.scene import Scene, adapt_fraction_callback, warn_about_failures
from viewer.core.errors import UsageError
from viewer.document.measurement import Measurement
from viewer.document.values import Location
from viewer.export.animation import (
    DEFAULT_FPS,
    DEFAULT_SECONDS,
    create_fly_through,
    create_turntable,
    write_animation,
)
from viewer.export.registry import get_measurement_exporter, get_section_exporter
from viewer.export.tables import SectionTable, create_measurement_table
from viewer.geo.camera import Camera
from viewer.reports.tiling import TileInfo, describe_tiles
from viewer.streaming.tile_roles import get_tile_roles


def turntable(
    scene: Scene, seconds: float = DEFAULT_SECONDS, fps: float = DEFAULT_FPS, pivot: ArrayLike | None = None
) -> list[Camera]:
    """Return one turn about the vertical through `pivot`, or else through the center of the view."""
    if pivot is None:
        scene.run_task(scene.viewport.load_view())
        scene.viewport.draw_frame()
        pivot = scene.viewport.read_focus()
    return create_turntable(scene.camera, scene.site, pivot, seconds, fps)


def fly_through(
    scene: Scene, keyframes: Sequence[Camera], seconds: float = DEFAULT_SECONDS, fps: float = DEFAULT_FPS
) -> list[Camera]:
    """Return a smooth path that reaches `keyframes` at even intervals."""
    return create_fly_through(list(keyframes), scene.site, seconds, fps)


def save_film(
    scene: Scene,
    cameras: Sequence[Camera],
    output: Location,
    fps: float = DEFAULT_FPS,
    on_progress: Callable[[float], None] = lambda fraction: None,
) -> None:
    """Save a frame for each of `cameras` to `output`, which is a directory, an .mp4 or a .webm file."""
    scene.viewport.cancel_loading()
    steps = write_animation(
        scene.engine, list(cameras), scene.viewport.settings, Path(output), fps, scene.frozen_view
    )
    scene.run_task(steps, adapt_fraction_callback(on_progress))
    warn_about_failures(scene.failed)


def save_measurements(scene: Scene, path: Location, overwrite: bool = False) -> None:
    """Write `scene.measurements` and their results to `path`, which is a `.csv` or `.geojson` file."""
    exporter, outcomes = get_measurement_exporter(Path(path)), list[tuple[Measurement, Outcome]]()
    for measurement in scene.measurements:
        try:
            outcomes.append((measurement, scene.result_of(measurement)))
        except UsageError as error:
            outcomes.append((measurement, error))
    exporter.write(Path(path), create_measurement_table(scene.engine, outcomes), overwrite)


def save_section(scene: Scene, section: Section, path: Location, overwrite: bool = False) -> None:
    """Write `section` to `path` as CSV, with one row per point."""
    get_section_exporter(Path(path)).write(Path(path), SectionTable(section, scene.coordinates), overwrite)


def selected_tiles(scene: Scene) -> list[TileInfo]:
    """Return the tiles that the fully loaded view of `scene` draws or takes shadows from."""
    scene.run_task(scene.viewport.load_view())
    plan, view = scene.viewport.plan, scene.frozen_view or scene.view
    return describe_tiles(scene.engine.streamer.tree, plan, view, sorted(get_tile_roles(plan)))
