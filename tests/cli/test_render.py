"""Tests the output files, error messages and exit codes of `tileview render`."""

import json
import sys

import numpy as np
import pytest
from PIL import Image

import viewer
from tests.builders import (
    GREEN,
    build_box,
    build_grid_tile,
    build_point_cloud,
    build_point_grid,
    build_tile,
    create_top_camera,
    match_color,
    write_tileset,
)

UNLIT_OPTIONS = ("--size", "160x120", "--shadows", "off", "--no-edl")


@pytest.fixture
def tileset(tmp_path):
    return write_tileset(tmp_path / "data", build_grid_tile((-20, 20), (-20, 20), 0, 0.5, GREEN))


def read_png(path):
    return np.array(Image.open(path))


def test_the_command_and_the_api_give_the_same_image(tileview, tmp_path):
    options = ("--size", "300x200", "--sun", "-40,25", "--ground", "--point-size", "1.5")
    result = tileview("render", "-o", "new/demo.png", *options)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    with viewer.open(size=(300, 200), sun=(-40, 25), ground=True, point_size=1.5) as scene:
        assert (scene.render() == read_png(tmp_path / "new/demo.png")).all()


def test_a_camera_path_saves_one_frame_per_camera_and_statistics(tileview, tmp_path, tileset):
    cameras = [create_top_camera(height=height).to_json() for height in (200, 100, 60)]
    (tmp_path / "path.json").write_text(json.dumps(cameras))
    result = tileview(
        "render", tileset, "--path", "path.json", "-o", "frames", "--stats", "s.json", *UNLIT_OPTIONS
    )
    assert result.returncode == 0
    areas = [match_color(read_png(path), GREEN).sum() for path in sorted((tmp_path / "frames").iterdir())]
    assert len(areas) == 3 and areas[1] == pytest.approx(4 * areas[0], rel=0.15) and areas[2] > areas[1]
    report = json.loads((tmp_path / "s.json").read_text())
    assert report["selected_median"] == {"tiles": 1, "points": 6400, "splats": 0, "triangles": 0}
    assert 0 < report["first_picture_ms"] <= report["loaded_ms"]
    assert 0 < report["frame_ms"]["median"] <= report["frame_ms"]["p95"]
    assert report["renderer"] and report["gpu_bytes"] > 0 and report["failed"] == []


def test_missing_and_truncated_tiles_are_reported_and_the_others_are_drawn(tileview, tmp_path):
    volume, points = (
        build_box((-20, 20), (-20, 20), (0, 0)),
        build_point_cloud(build_point_grid((-20, 20), (-20, 20), 0, 1), GREEN),
    )
    children = [
        build_tile(volume, content)
        for content in (points, "missing%1B[2J.pnts", ("truncated.pnts", points[:999]))
    ]
    path = write_tileset(tmp_path / "data", build_tile(volume, None, 9, children))
    result = tileview("render", path, "-o", "out.png", "--stats", "s.json", *UNLIT_OPTIONS)
    assert result.returncode == 3
    missing_line, truncated_line = result.stderr.splitlines()
    assert "missing\\x1b[2J.pnts: no such file" in missing_line
    assert "truncated.pnts: truncated" in truncated_line
    assert match_color(read_png(tmp_path / "out.png"), GREEN).any()
    assert len(json.loads((tmp_path / "s.json").read_text())["failed"]) == 2


@pytest.mark.parametrize(
    ("arguments", "expected_code", "expected_text"),
    [
        ("render broken.json -o out.png", 1, "broken.json: not a valid"),
        ("render absent -o out.png", 1, "absent: no such file"),
        ("render data -o out.png --camera broken.json", 1, "broken.json: not a valid camera"),
        ("render data -o broken.json/out.png", 1, "out.png"),
        ("render data", 2, "-o"),
        ("render data -o data/tileset.json", 2, ".png"),
        ("render data -o out.png --stats data/tileset.json", 2, "would replace"),
        ("render data -o out.png --stats data/tileset-0.pnts", 2, "would replace"),
        ("render data -o out.png --stats out.png", 2, "of its own"),
        ("data -o out.png", 2, "tileview render"),
        ("render data -o out.png --size 99999x10", 2, "--size"),
        ("render data -o out.png --time 2026-06-21T12:00", 2, "UTC offset"),
        ("render data -o out.png --time 2026-06-21T12:00Z", 2, "--location"),
        ("render data -o out.png --time 2026-06-21T12:00Z --sun 1,2", 2, "not both"),
    ],
)
def test_errors_are_one_line_and_write_nothing(
    tileview, tmp_path, tileset, arguments, expected_code, expected_text
):
    (tmp_path / "broken.json").write_text('{"asset": ')
    original_files = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    result = tileview(*arguments.split())
    [line] = result.stderr.splitlines()
    assert result.returncode == expected_code and expected_text in line and "unexpected" not in line
    assert original_files == {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}


def test_a_camera_in_another_coordinate_system_is_reported(tileview, tmp_path):
    (tmp_path / "camera.json").write_text(json.dumps(create_top_camera().to_json()))
    result = tileview("render", "--camera", "camera.json", "-o", "out.png")
    assert result.returncode == 0 and "camera" in result.stderr


def test_debug_shows_the_traceback(tileview):
    assert "Traceback" in tileview("render", "absent", "-o", "out.png", "--debug").stderr


@pytest.mark.skipif(
    sys.platform != "linux", reason="the variables that hide the driver and display are Linux's"
)
def test_a_missing_opengl_driver_or_display_is_reported(tileview, tileset):
    result = tileview("render", tileset, "-o", "out.png", __EGL_VENDOR_LIBRARY_FILENAMES="/nonexistent")
    assert result.returncode == 1 and "apt-get install libegl1" in result.stderr
    result = tileview(tileset, XDG_RUNTIME_DIR="/nonexistent")
    assert result.returncode == 1 and "no display" in result.stderr
    result = tileview(tileset, WAYLAND_DISPLAY="wayland-absent")
    assert result.returncode == 1 and "needs XWayland" in result.stderr
