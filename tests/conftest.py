"""Defines the fixtures that all test directories share."""

import os
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import moderngl
import pytest

import viewer
from viewer.gpu import shaders
from viewer.gpu.device import Device
from viewer.gpu.gpu import Gpu

PLAIN_OPTIONS = {
    "size": (320, 240),
    "shadows": "off",
    "edl": False,
    "background": "#000000",
    "antialias": False,
}


@pytest.fixture(autouse=True)
def _isolate_cache_and_state(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TILEVIEW_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.setenv("TILEVIEW_STATE", str(tmp_path_factory.mktemp("state")))


@pytest.fixture(autouse=True)
def _require_shader_inputs(monkeypatch):
    """Fail on llvmpipe if a uniform has no value, since Mesa keeps only those that a shader reads."""

    def report_absent_input(name):
        assert "llvmpipe" not in moderngl.get_context().info["GL_RENDERER"], f"{name} has no value"

    monkeypatch.setattr(shaders, "report_absent_input", report_absent_input)


@pytest.fixture
def corpus():
    if "TILEVIEW_CORPUS" not in os.environ:
        pytest.skip("TILEVIEW_CORPUS is not set; expected a directory of real tilesets")
    return Path(os.environ["TILEVIEW_CORPUS"])


@pytest.fixture
def open_scene():
    """Open scenes that draw the files' own colors on black, and check for OpenGL errors on teardown."""

    def assert_no_gl_error(scene):
        with scene.engine.resources.gpu.make_current() as ctx:
            assert ctx.error == "GL_NO_ERROR"

    with ExitStack() as stack:

        def open_sources(*sources, **options):
            scene = stack.enter_context(viewer.open(*sources, **PLAIN_OPTIONS | options))
            stack.callback(assert_no_gl_error, scene)
            return scene

        yield open_sources


@pytest.fixture
def limit_device(monkeypatch):
    def set_limits(**limits):
        detect_device = Device.from_context
        monkeypatch.setattr(Device, "from_context", lambda ctx: replace(detect_device(ctx), **limits))

    return set_limits


@pytest.fixture(scope="session")
def has_compute():
    gpu = Gpu()
    gpu.close()
    return gpu.device.has_compute


@pytest.fixture(params=["compute", "GL_POINTS"])
def each_rasterizer(request, limit_device, has_compute):
    if request.param == "GL_POINTS":
        limit_device(has_compute=False)
    elif not has_compute:
        pytest.skip("this driver has no compute shaders")


@pytest.fixture
def tileview(tmp_path):
    """Run the `tileview` command in a subprocess that has no display, with `tmp_path` as its directory."""

    def run_command(*arguments, **variables):
        environment = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
        environment |= {"PYTHONPATH": str(Path(viewer.__file__).parents[1]), **variables}
        command = [sys.executable, "-m", "viewer", *map(str, arguments)]
        return subprocess.run(
            command, capture_output=True, text=True, cwd=tmp_path, env=environment, timeout=120
        )

    return run_command
