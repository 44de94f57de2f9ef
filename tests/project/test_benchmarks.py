"""Runs the benchmarks that need no data set or browser, at their smallest sizes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.builders import build_grid_tile, write_tileset

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read /proc")


def run_benchmark(name, *arguments):
    command = [sys.executable, ROOT / "benchmarks" / name, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True)


def test_any_tileset_is_timed_from_cameras_that_circle_its_content(tmp_path):
    tileset = write_tileset(tmp_path, build_grid_tile((100, 160), (0, 80), 0, 0.4))
    result = run_benchmark("compare.py", tileset, "--no-peers", "--output", tmp_path)
    assert result.returncode == 0 and "| 0.03 M points, 1 tiles |" in result.stdout, result.stderr
    cameras = json.loads((tmp_path / "results/tileset-0/cameras.json").read_text())
    offsets = np.array([camera["position"] for camera in cameras]) - (130, 40, 0)
    distances = np.linalg.norm(offsets, axis=1)
    assert len(cameras) == 12 and (distances.min(), distances.max()) == pytest.approx((12.5, 70), rel=0.03)
    assert offsets[:, 2] / distances == pytest.approx(0.5, abs=0.02)


def test_a_missing_data_set_is_skipped_with_its_origin(tmp_path):
    result = run_benchmark(
        "compare.py", "--only=dji-terra", "--no-peers", "--data", tmp_path, "--output", tmp_path
    )
    assert result.returncode == 0 and "azman1101/test-3d" in result.stderr


def test_the_card_benchmark_draws_all_generated_points_in_each_variant(tmp_path):
    options = "--only=points", "--scale=0.0001", "--frames=2", "--size=160x90", f"--output={tmp_path}"
    result = run_benchmark("card.py", *options)
    assert result.returncode == 0 and result.stdout.count("| 0.02 M points |") == 4, result.stderr
