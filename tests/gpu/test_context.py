"""Tests version negotiation and device selection, with simulated drivers on top of the real one."""

import sys

import moderngl
import pytest

import viewer
from viewer.gpu import context

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only EGL has a choice of devices")


@pytest.fixture
def simulate_devices(monkeypatch):
    """Each device is a name and a maximum version. Like NVIDIA's driver, it returns the exact version."""
    create_context = moderngl.create_context
    real_index = next(iter(context.list_devices()))
    monkeypatch.delenv("TILEVIEW_DEVICE", raising=False)

    def set_devices(*devices):
        def create_simulated_context(require, device_index, **options):
            name, max_version = devices[device_index]
            if require > max_version:
                raise Exception(f"eglCreateContext failed on {name}")
            ctx = create_context(require, device_index=real_index, **options)
            ctx.version_code, ctx.info["GL_RENDERER"] = require, name
            return ctx

        monkeypatch.setattr(moderngl, "create_context", create_simulated_context)
        monkeypatch.setattr(context, "_count_egl_devices", lambda: len(devices))

    return set_devices


@pytest.mark.parametrize(
    ("max_version", "rasterizer"), [(460, "compute"), (410, "GL_POINTS"), (330, "GL_POINTS")]
)
def test_driver_that_returns_exact_version_gets_best_supported_path(
    simulate_devices, open_scene, max_version, rasterizer
):
    simulate_devices(("GeForce", max_version))
    scene = open_scene()
    assert scene.engine.resources.gpu.ctx.version_code == min(max_version, 430)
    assert scene.engine.resources.gpu.device.rasterizer == rasterizer
    assert scene.render()[..., :3].std() > 20


MIXED_DEVICES = ("no driver", 0), ("llvmpipe", 450), ("Radeon", 460), ("GeForce", 460)


@pytest.mark.parametrize(
    ("devices", "choice", "expected"),
    [
        (MIXED_DEVICES, None, "Radeon"),
        (MIXED_DEVICES, "geforce", "GeForce"),
        (MIXED_DEVICES, 1, "llvmpipe"),
        (MIXED_DEVICES, "3", "GeForce"),
        ((("llvmpipe", 450), ("no driver", 0), ("softpipe", 330)), None, "llvmpipe"),
    ],
)
def test_hardware_is_preferred_unless_device_is_specified(
    simulate_devices, open_scene, devices, choice, expected
):
    simulate_devices(*devices)
    scene = open_scene(device=choice)
    assert scene.engine.resources.gpu.device.name == expected
    assert scene.render()[..., :3].std() > 20


def test_device_keyword_overrides_environment_variable(simulate_devices, open_scene, monkeypatch):
    simulate_devices(*MIXED_DEVICES)
    monkeypatch.setenv("TILEVIEW_DEVICE", "GeForce")
    assert [open_scene(device=choice).engine.resources.gpu.device.name for choice in (None, 2)] == [
        "GeForce",
        "Radeon",
    ]


def test_unknown_device_error_lists_usable_devices(simulate_devices):
    simulate_devices(*MIXED_DEVICES)
    with pytest.raises(viewer.UsageError, match=r"is '0'.* 1 \(llvmpipe\), 2 \(Radeon\), 3 \(GeForce\)"):
        viewer.open(device=0)


def test_driver_error_is_reported_if_no_device_is_usable(simulate_devices):
    simulate_devices(("old card", 210))
    with pytest.raises(viewer.ViewerError, match=r"OpenGL 3\.3 or later .*failed on old card"):
        viewer.open()


def test_listed_device_renders(tileview, tmp_path):
    index, name, _ = tileview("devices").stdout.splitlines()[-1].split("  ")
    result = tileview("render", "-o", "a.png", "--stats", "a.json", "--size", "64x64", "--device", index)
    assert result.returncode == 0
    assert name in (tmp_path / "a.json").read_text()
