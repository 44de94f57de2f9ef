"""Tests turntables, fly-throughs and video encoding."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import viewer
from tests.builders import RED, create_top_camera, write_tileset
from tests.mesh_builders import build_rectangle_tile

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
needs_scripts = pytest.mark.skipif(os.name == "nt", reason="the fake ffmpeg is a script")


@pytest.fixture
def tileset_path(tmp_path_factory):
    return write_tileset(
        tmp_path_factory.mktemp("data"), build_rectangle_tile((-30, 30), (-20, 20), color=RED)
    )


@pytest.fixture
def fake_ffmpeg(tmp_path_factory, monkeypatch):
    def install(code):
        program = tmp_path_factory.mktemp("bin") / "ffmpeg"
        program.write_text(f"#!{sys.executable}\nimport sys\n{code}")
        program.chmod(0o755)
        monkeypatch.setenv("PATH", str(program.parent))

    return install


def test_command_and_api_render_same_fly_through(tmp_path, tileset_path, tileview):
    keyframes = [create_top_camera(), create_top_camera(20, 5, 60)]
    (tmp_path / "keyframes.json").write_text(json.dumps([keyframe.to_json() for keyframe in keyframes]))
    options = "--path keyframes.json --seconds 1 --fps 4 --size 48x32 --supersample 2 -o command"
    assert tileview("render", tileset_path, *options.split()).returncode == 0
    with viewer.open(tileset_path, size=(48, 32), supersample=2) as scene:
        before = scene.camera
        viewer.save_film(scene, viewer.fly_through(scene, keyframes, seconds=1, fps=4), tmp_path / "api")
        assert scene.camera is before
    command, api = ([p.read_bytes() for p in sorted((tmp_path / n).iterdir())] for n in ("command", "api"))
    assert command == api and len(set(api)) == 4


def test_turntable_orbits_view_center(tmp_path, tileset_path, open_scene):
    scene = open_scene(
        tileset_path, size=(64, 64), camera=viewer.Camera((25, -40, 40), (0, 1, -1), (0, 0, 1))
    )
    halfway = viewer.turntable(scene, seconds=1, fps=4)[2]
    assert halfway.position == pytest.approx((25, 40, 40), abs=2)


@needs_ffmpeg
@pytest.mark.parametrize("name", ["-y a:b%d.mp4", "turn.webm"])
def test_video_has_every_frame_with_correct_colors(tmp_path, tileset_path, tileview, name):
    options = "--turntable --seconds 1 --fps 5 --size 63x47 --shadows off"
    process = tileview("render", tileset_path, *options.split(), f"--output={name}")
    assert process.returncode == 0, process.stderr
    assert list(tmp_path.iterdir()) == [tmp_path / name]
    subprocess.run(["ffmpeg", "-v", "error", "-i", f"file:{name}", "%d.png"], cwd=tmp_path, check=True)
    frames = [np.array(Image.open(path), int) for path in tmp_path.glob("*.png")]
    assert len(frames) == 5 and all(np.abs(frame[24, 32, :3] - RED).max() < 9 for frame in frames)


def test_missing_ffmpeg_is_reported(tmp_path, tileset_path, tileview):
    process = tileview("render", tileset_path, "--turntable", "--size", "8x8", "-o", "turn.mp4", PATH="")
    assert process.returncode == 1 and "needs ffmpeg" in process.stderr and not list(tmp_path.iterdir())


@needs_scripts
@pytest.mark.parametrize("read_statement", ["", "sys.stdin.buffer.read()"])
def test_failed_encoding_preserves_existing_file(
    tmp_path, tileset_path, open_scene, fake_ffmpeg, read_statement
):
    scene, video = open_scene(tileset_path), tmp_path / "old.mp4"
    video.write_text("old")
    write_statement = "open(sys.argv[-1].removeprefix('file:'), 'w').write('partial')"
    fake_ffmpeg(f"{read_statement}\n{write_statement}\nsys.exit('disk full')")
    with pytest.raises(viewer.ViewerError, match=r"old\.mp4: ffmpeg failed: disk full"):
        viewer.save_film(scene, [scene.camera] * 3, video)
    assert list(tmp_path.iterdir()) == [tmp_path / "old.mp4"] and video.read_text() == "old"


@needs_scripts
def test_interrupted_encoding_leaves_no_file(tmp_path, tileset_path, open_scene, fake_ffmpeg):
    def interrupt(fraction):
        if fraction > 0.5:
            raise KeyboardInterrupt

    scene = open_scene(tileset_path)
    fake_ffmpeg("sys.stdin.buffer.read()")
    with pytest.raises(KeyboardInterrupt):
        viewer.save_film(scene, [scene.camera] * 3, tmp_path / "new.mp4", on_progress=interrupt)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "options",
    ["--seconds 2 -o a.png", "--turntable -o a.gif", "--turntable --fps 0", "--turntable --seconds nan"],
)
def test_invalid_options_exit_with_usage_error(tmp_path, tileset_path, tileview, options):
    assert tileview("render", tileset_path, "--size", "8x8", *options.split()).returncode == 2
    assert not list(tmp_path.iterdir())
