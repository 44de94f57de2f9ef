"""The rows of `waits.py` that time analyses and measurements, through the API."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from datasets import AUTZEN
from features import assign_settings, create_feature_inputs, measure_seconds
from large_inputs import generate_explicit_tileset, generate_splat_file, generate_tile
from terrain import generate_terrain

import viewer
from viewer.analysis.ground import create_ground, render_heights
from viewer.core.arrays import Floats

_LOCATION = "-123,44"
_LONGEST_DAY = "2026-06-21"
_POSITION_COUNT = 10_000


def sample_surface(source: Path, position_count: int) -> Floats:
    """Return random world positions on the topmost surface of the whole of `source`."""
    with viewer.open(source, location=_LOCATION) as scene:
        steps = render_heights(scene.engine.create_analysis_context(), None, 2048, is_topmost=True)
        ground = create_ground(scene.run_task(steps), scene.site.axes)
    return ground.origin + np.random.default_rng(0).choice(ground.probes.offsets, position_count, False)


def time_sun_table(source: Path) -> float:
    """Time the sun hours of a table on the longest day, including opening `source` and loading its tiles."""
    positions, start_time = sample_surface(source, _POSITION_COUNT), time.perf_counter()
    with viewer.open(source, location=_LOCATION) as scene:
        scene.sun_hours(_LONGEST_DAY, positions.tolist())
        return time.perf_counter() - start_time


def time_overlay(source: Path, feature: str) -> float:
    """Time a `feature` of `features.py`, and one image that shows it, in a scene that has loaded."""
    with viewer.open(source, location=_LOCATION) as scene:
        scene.render()
        settings = create_feature_inputs(scene.viewport)[0][feature]
        return measure_seconds(partial(assign_settings, scene, settings)) + measure_seconds(scene.render)


def time_measurements(count: int, times_opening: bool, data_directory: Path, output_directory: Path) -> float:
    """Time `count` calls of `measure` or, with `times_opening`, opening the view that they result in."""
    source = generate_tile(output_directory, 100_000)
    lines = np.random.default_rng(0).uniform(0, (1000, 1000, 50), (count, 2, 3))
    with viewer.open(source) as scene, tempfile.TemporaryDirectory() as directory:
        seconds = measure_seconds(lambda: [scene.measure("distance", line) for line in lines])
        if not times_opening:
            return seconds
        scene.save(view_path := Path(directory, "view.json"))
        start_time = time.perf_counter()
        with viewer.open(view_path) as reopened:
            for measurement in reopened.measurements:
                reopened.result_of(measurement)
            return time.perf_counter() - start_time


CASES: dict[str, Callable[[Path, Path], float]] = {
    "Sun hours at 10,000 positions on Autzen": lambda data, _: time_sun_table(AUTZEN.find_file([data])),
    "Sun hours at 10,000 positions on a terrain mesh": lambda _, output: time_sun_table(
        generate_terrain(output)
    ),
    "Sun map on 1 M splats": lambda data, output: time_overlay(
        generate_splat_file([data], output, 1_000_000), "sun hours"
    ),
    "Viewshed on a 100 MB tileset.json": lambda _, output: time_overlay(
        generate_explicit_tileset(output), "sightline"
    ),
    "Adding 2,000 measurements": partial(time_measurements, 2000, False),
    "Adding 4,000 measurements": partial(time_measurements, 4000, False),
    "Opening a view with 2,000 measurements": partial(time_measurements, 2000, True),
}
