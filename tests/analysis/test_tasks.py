"""Tests how analyses behave as tasks: their progress, their yields and their reuse of cached inputs."""

from unittest.mock import patch

import numpy as np
import pytest

import viewer
from tests.analysis.piles import SQUARE, sample_scan, write_points
from tests.analysis.wall_scenes import write_wall_scene
from viewer.analysis.context import AnalysisContext
from viewer.analysis.measurements import compute_measurement
from viewer.analysis.nearest_layer import find_nearest_layer
from viewer.analysis.progress import run_stage
from viewer.analysis.viewshed import compute_viewshed
from viewer.core.tasks import Progress, TaskScheduler


def test_stage_scales_progress_and_never_decreases_it():
    def generate_steps():
        yield from (Progress("Inner", 1, 2), None, Progress("Inner", 1, 4))

    halfway = Progress("Outer", 1.5, 4)
    assert list(run_stage(generate_steps(), "Outer", 1, 4)) == [halfway, None, halfway]


def test_closing_stage_closes_inner_steps():
    inner = (None for _ in range(3))
    next(stage := run_stage(inner, "Outer"))
    stage.close()
    assert list(inner) == []


def test_volume_progress_increases_across_layers(open_scene, tmp_path):
    scene = open_scene(*(write_points(tmp_path / name, sample_scan(2)) for name in ("first", "second")))
    steps = compute_measurement(scene.engine.create_analysis_context(), viewer.Measurement("volume", SQUARE))
    fractions = [step.fraction for step in steps if isinstance(step, Progress)]
    assert fractions == sorted(fractions)
    assert fractions[0] < 0.5 < fractions[-1] <= 1


def test_analyses_that_read_no_tiles_never_yield(open_scene, tmp_path):
    scene = open_scene(write_points(tmp_path, sample_scan(2)))
    assert (
        list(compute_measurement(scene.engine.create_analysis_context(), viewer.Measurement("area", SQUARE)))
        == []
    )
    assert (
        list(find_nearest_layer(scene.engine.create_analysis_context(), scene.layers, np.array(SQUARE))) == []
    )


@pytest.mark.parametrize("kind", ["points", "splats"])
def test_new_target_height_reuses_depth_cubes(open_scene, tmp_path, kind):
    scene = open_scene(write_wall_scene(tmp_path, kind, step=0.5), sightline="-20,0,9,40,90,60")
    context, observers = scene.engine.create_analysis_context(), scene.settings.sightline
    run = TaskScheduler(context.resources.gpu.make_current).run_until_complete
    cubes, at_ground = run(compute_viewshed(context, observers, 0))
    _, expected = run(compute_viewshed(context, observers, 1.5))
    with patch.object(AnalysisContext, "render_depth", side_effect=AssertionError):
        _, actual = run(compute_viewshed(context, observers, 1.5, cubes))
    assert actual == expected
    assert actual.visible_share > at_ground.visible_share
