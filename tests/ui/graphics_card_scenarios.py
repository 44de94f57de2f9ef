"""Runs the real window on the paths of a graphics card, and records each OpenGL call that can block.

It needs a display, so `test_graphics_card.py` runs it in a subprocess.
"""

import moderngl
import numpy as np
import pytest

from tests.layer_builders import write_ground_tileset
from tests.render.test_splats import ROOF, write_caster_scene
from tests.ui.in_process_driver import InProcessDriver
from viewer.app.scale_bar import measure_scale_bar
from viewer.gpu.sync import Fence, TimerQuery


class SimulatedCard:
    """Reports no progress while `is_busy`. `blocking_calls` lists the calls that would have to wait."""

    def __init__(self, monkeypatch):
        self.is_busy, self.blocking_calls, self._monkeypatch = False, [], monkeypatch
        for gl_type, name in ((Fence, "is_signaled"), (TimerQuery, "is_available")):
            self._delay_property(gl_type, name)
        self._record_calls(moderngl.Context, "finish", lambda *_: True)
        self._record_calls(TimerQuery, "read_seconds", lambda *_: self.is_busy)
        self._record_calls(moderngl.Buffer, "read", lambda *_: self.is_busy)
        for gl_type in (moderngl.Framebuffer, moderngl.Texture):
            self._record_calls(gl_type, "read", lambda *_: True)
            self._record_calls(gl_type, "read_into", lambda target, *_: type(target) is not moderngl.Buffer)
        monkeypatch.setattr(
            moderngl.Query, "samples", property(lambda _: self.blocking_calls.append("samples"))
        )

    def _delay_property(self, gl_type, name):
        original = getattr(gl_type, name).fget
        self._monkeypatch.setattr(gl_type, name, property(lambda each: not self.is_busy and original(each)))

    def _record_calls(self, gl_type, name, blocks):
        original = getattr(gl_type, name)

        def record_call(instance, *arguments, **options):
            if blocks(*arguments):
                self.blocking_calls.append(f"{gl_type.__name__}.{name}")
            return original(instance, *arguments, **options)

        self._monkeypatch.setattr(gl_type, name, record_call)


@pytest.fixture(params=["points", "splats"])
def driver(request, tmp_path, limit_device, has_compute):
    if not has_compute:
        pytest.skip("this driver has no compute shaders")
    limit_device(is_software=False)
    source = (
        write_ground_tileset(tmp_path) if request.param == "points" else write_caster_scene(tmp_path, ROOF)
    )
    with InProcessDriver(source, antialias=False, size=(800, 500)) as driver:
        driver.move_pointer((400, 250))
        driver.wait_until_idle()
        yield driver


def test_orbiting_never_waits_for_the_card(driver, monkeypatch):
    app, card = driver.app, SimulatedCard(monkeypatch)
    driver.set_button(0, True)
    card.blocking_calls.clear()  # The press reads the pivot.
    for step in range(1, 3):
        frame_count, card.is_busy = app.pacer.frame_count, True
        for offset in range(4):
            driver.move_pointer((400 + 20 * step + 5 * offset, 250))
        assert app.pacer.frame_count == frame_count + 2 and not app.is_idle
        card.is_busy = False
        driver.wait_until_idle()
        assert app.viewport.is_frame_current and app.pacer.frame_seconds > 0
    assert card.blocking_calls == []


def test_the_scale_bar_follows_a_zoom_once_the_card_has_finished(driver, monkeypatch):
    app, card = driver.app, SimulatedCard(monkeypatch)
    before = app.positions.poll_position("center", (400, 250))
    card.is_busy = True
    app.navigation.pan_target(before, (390, 255))
    app.navigation.zoom_to_target(before, 2)
    assert driver.window.run_frame() is not None
    assert np.array_equal(app.positions.poll_position("center", (400, 250)), before)
    card.is_busy = False
    driver.wait_until(lambda: driver.window.run_frame() is None)
    after = app.positions.poll_position("center", (400, 250))
    assert card.blocking_calls == [] and measure_scale_bar(app, 100)
    assert app.viewport.view.project(after) == pytest.approx((400, 250)) and not np.allclose(after, before)
    app.viewport.draw_frame()
    assert np.array_equal(after, app.viewport.read_position(400, 250))
