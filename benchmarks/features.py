"""Times every feature through the API, the command and the window, on small and large inputs.

An API or window time covers one feature in a loaded scene. A command time covers the whole process.
For the window, "open" is its first frame, and both "open" and "loaded" count from the start of the process.
Each interface starts with an empty conversion cache.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # The `tileview` command sets the same limit.

import datasets
import numpy as np
from convert_splats import run_in_subprocess
from large_inputs import generate_explicit_tileset, generate_scan, generate_splat_file, generate_tile
from memory import read_peak_rss_mb
from terrain import generate_terrain
from town import generate_town
from virtual_display import run_virtual_display

import viewer
from viewer.app.startup import open_workspace
from viewer.core.clock import get_process_uptime_ms
from viewer.document.measurement import Measurement, MeasurementKind
from viewer.document.settings import Settings
from viewer.engine.viewport import Viewport
from viewer.export.animation import create_turntable

type Timings = dict[str, float]
"""The value of each measured column."""
type FeatureSettings = dict[str, dict[str, str]]
"""For each feature, the settings that enable it."""

_COLUMNS = [
    *("open", "loaded", "peak MB", "frame in motion", "pick", "volume", "recolour", "clip", "sightline"),
    *("sun hours", "screenshot", "info", "check", "convert"),
]
_LOCATION = "-123,44"


def create_inputs(data_directories: list[Path], output_directory: Path) -> dict[str, Callable[[], Path]]:
    """Return a function for each input, which finds or generates it."""
    return {
        "small scan": partial(datasets.LONE_STAR_SCAN.find_file, data_directories),
        "small splats": partial(datasets.HOUSE_SPLATS.find_file, data_directories),
        "small meshes": partial(datasets.METADATA_SAMPLE.find_file, data_directories),
        "town": partial(generate_town, output_directory),
        "terrain": partial(generate_terrain, output_directory),
        "2 M tile": partial(generate_tile, output_directory, point_count=2_000_000),
        "20 M tile": partial(generate_tile, output_directory),
        "7 MB JSON": partial(generate_explicit_tileset, output_directory, level_count=8),
        "100 MB JSON": partial(generate_explicit_tileset, output_directory),
        "1 M splats": partial(generate_splat_file, data_directories, output_directory, splat_count=1_000_000),
        "10 M splats": partial(generate_splat_file, data_directories, output_directory),
        "2 M scan": partial(generate_scan, output_directory, point_count=2_000_000),
        "20 M scan": partial(generate_scan, output_directory),
    }


def create_feature_inputs(viewport: Viewport) -> tuple[FeatureSettings, Measurement]:
    """Return the settings of each feature and a volume measurement, around the center of the last frame."""
    site, center = viewport.engine.site, viewport.read_focus()
    radius = site.radius / 10

    def format_position(height: float) -> str:
        return ",".join(map(str, center + height * site.axes[2]))

    feature_settings = {
        "recolour": {"color_by": "height"},
        "clip": {"clip": f"{format_position(0)},{6 * radius},{6 * radius},0"},
        "sightline": {"sightline": f"{format_position(radius / 10)},{3 * radius}"},
        "sun hours": {"sun_hours": "2026-12-21", "sun_area": f"{format_position(0)},{radius}"},
    }
    corners = center + radius * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) @ site.axes[:2]
    return feature_settings, Measurement(MeasurementKind.VOLUME, tuple(corners))


def measure_seconds(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def assign_settings(scene: viewer.Scene, settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        setattr(scene.settings, name, value)


def time_api(source: Path) -> tuple[Timings, FeatureSettings]:
    start_time = time.perf_counter()
    with viewer.open(source, location=_LOCATION) as scene:
        timings = {"open": time.perf_counter() - start_time, "loaded": measure_seconds(scene.render)}
        timings["loaded"] += timings["open"]
        timings["peak MB"] = read_peak_rss_mb()
        feature_settings, volume = create_feature_inputs(scene.viewport)
        timings["pick"] = measure_seconds(lambda: scene.pick(640, 360))
        timings["volume"] = measure_seconds(lambda: scene.result_of(volume))
        timings["screenshot"] = measure_seconds(scene.render)
        for feature, settings in feature_settings.items():
            # The assignment is timed too, because it anchors an observer or a clip box to its layer.
            timings[feature] = measure_seconds(partial(assign_settings, scene, settings))
            timings[feature] += measure_seconds(scene.render)
            assign_settings(scene, dict.fromkeys(settings))
    return timings, feature_settings


def time_commands(source: Path, feature_settings: FeatureSettings) -> Timings:
    def time_command(*arguments: object) -> float:
        command = [sys.executable, "-m", "viewer", *map(str, arguments)]
        return measure_seconds(lambda: subprocess.run(command, capture_output=True, check=True))

    render_arguments = ["render", source, "-o", "image.png", f"--location={_LOCATION}"]
    timings = {"loaded": time_command(*render_arguments), "screenshot": time_command(*render_arguments)}
    for feature, settings in feature_settings.items():
        options = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
        timings[feature] = time_command(*render_arguments, *options)
    # For that input, `info` and `check` would read 349,525 tiles, which takes minutes.
    if not source.parent.name.startswith("tree-10"):
        timings |= {"info": time_command("info", source), "check": time_command("check", source)}
    if source.suffix in (".laz", ".ply", ".spz"):
        timings["convert"] = time_command("convert", source, "-o", "converted")
        shutil.rmtree("converted")
    return timings


def time_window(source: Path) -> Timings:
    timings: Timings = {}

    def wait_until_idle() -> Iterator[None]:
        yield
        while not app.is_idle:
            yield

    def time_feature(feature: str, start_feature: Callable[[], object]) -> Iterator[None]:
        start_time = time.perf_counter()
        start_feature()
        yield from wait_until_idle()
        timings[feature] = time.perf_counter() - start_time

    def run_features() -> Iterator[None]:
        """Use each feature in turn. The generator is resumed after each frame of the window."""
        while not (app.pacer.frame_count and len(viewport.plan.selection.tiles)):
            yield
        timings["open"] = get_process_uptime_ms() / 1000
        yield from wait_until_idle()
        timings["loaded"] = get_process_uptime_ms() / 1000
        feature_settings, volume = create_feature_inputs(viewport)
        timings["pick"] = measure_seconds(
            lambda: engine.scheduler.run_until_complete(viewport.pick_pixel(640, 360))
        )
        yield from time_feature("volume", lambda: app.add_object("Add measurement", volume))
        app.remove_objects("Remove measurement", *app.document.get_objects(Measurement))
        yield from time_feature("screenshot", app.exports.request_screenshot)
        for feature, settings in feature_settings.items():
            yield from time_feature(feature, partial(workspace.change_settings, **settings))
            workspace.change_settings(**dict.fromkeys(settings))
            yield from wait_until_idle()
        frame_times = []
        for camera in create_turntable(app.camera, engine.site, viewport.read_focus(), 4, 30)[:40]:
            workspace.set_camera(camera)
            yield
            frame_times.append(time.perf_counter())
        timings["frame in motion"] = float(np.median(np.diff(frame_times)))
        window.terminate()

    workspace = open_workspace([source], None, Settings(location=_LOCATION), is_interactive=True)
    with closing(workspace), redirect_stdout(None):
        # Like the command, this imports the GUI libraries while the first tiles decode.
        from viewer.ui.window import Window

        window = Window(workspace, [], fits_camera=True)
        app, engine, viewport = window.app, workspace.engine, workspace.viewport
        steps, swap_buffers = run_features(), window.native.swap_buffers

        def swap_buffers_and_step() -> None:
            swap_buffers()
            next(steps, None)
            if not (engine.streamer.pending_count or engine.layer_set.tasks):
                window.request_frames()

        window.native.swap_buffers = swap_buffers_and_step  # type: ignore[method-assign]
        window.run()
    return timings


def format_cell(value: float | None) -> str:
    return "" if value is None else f"{value:.{2 if value < 1 else 1 if value < 10 else 0}f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    datasets.add_data_option(parser)
    parser.add_argument("--only", nargs="+", choices=list(create_inputs([], Path())))
    parser.add_argument(
        "--ways", nargs="+", default=["command", "window"], help="the interfaces to time, besides the API"
    )
    datasets.add_output_option(parser)
    arguments = parser.parse_args()
    inputs = create_inputs(arguments.data, arguments.output)
    arguments.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as directory, run_virtual_display():
        os.chdir(directory)
        os.environ |= {"TILEVIEW_CACHE": f"{directory}/cache", "TILEVIEW_STATE": f"{directory}/state"}

        def print_row_and_clear_cache(name: str, interface: str, timings: Timings) -> None:
            cells = [format_cell(timings.get(column)) for column in _COLUMNS]
            print(f"| {name * (interface == 'API')} | {interface} | {' | '.join(cells)} |", flush=True)
            shutil.rmtree("cache", ignore_errors=True)

        print(f"| Input | Through | {' | '.join(_COLUMNS)} |", "|---" * (len(_COLUMNS) + 2) + "|", sep="\n")
        for name in arguments.only or inputs:
            try:
                source = inputs[name]()
            except datasets.MissingDatasetError as error:
                print(f"Skipped {name}: {error}", file=sys.stderr)
                continue
            timings, feature_settings = run_in_subprocess(time_api, source)
            print_row_and_clear_cache(name, "API", timings)
            if "command" in arguments.ways:
                print_row_and_clear_cache(name, "command", time_commands(source, feature_settings))
            if "window" in arguments.ways:
                print_row_and_clear_cache(name, "window", run_in_subprocess(time_window, source))


if __name__ == "__main__":
    main()
