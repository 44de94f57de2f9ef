"""Tests the tilesets that py3dtiles writes, as an independent implementation of the format."""

import subprocess
import sys

import laspy
import numpy as np
import pytest

from tests.builders import RED, build_point_grid, create_top_camera, match_color, sample_colors
from tests.scene_helpers import get_statistics


@pytest.mark.parametrize("spec_version", ["1.0", "1.1"])
def test_converted_scan_draws_every_point_at_its_position(tmp_path, open_scene, spec_version):
    east, north = 500_000, 6_358_500
    positions = build_point_grid((east - 40, east + 40), (north - 30, north + 30), 20, 0.2)
    positions[:, 2] += np.random.default_rng(6).uniform(0, 0.2, len(positions))
    header = laspy.LasHeader(point_format=3)
    header.scales, header.offsets = [0.001] * 3, [east, north, 0]
    scan = laspy.LasData(header)
    scan.x, scan.y, scan.z = positions.T
    scan.red, scan.blue = (positions[:, 0] < east) * 65535, (positions[:, 0] > east) * (100 * 257)
    scan.write(tmp_path / "scan.las")
    convert = [sys.executable, "-c", "from py3dtiles.command_line import main; main()", "convert"]
    options = ["--out", tmp_path / "out", "--jobs", "1", "--spec-version", spec_version]
    subprocess.run([*convert, tmp_path / "scan.las", *options], check=True, capture_output=True, timeout=200)

    scene = open_scene(tmp_path / "out", camera=create_top_camera(east, north), sse=0.01)
    image = scene.render()
    assert not scene.failed and not scene.site.is_on_globe
    assert get_statistics(scene).points == len(positions)
    for color, (min_x, max_x) in {RED: (-39, -1), (0, 0, 100): (1, 39)}.items():
        probes = build_point_grid((east + min_x, east + max_x), (north - 29, north + 29), 20, 0.5)
        assert match_color(sample_colors(scene, image, probes), color).all()
