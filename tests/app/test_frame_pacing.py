import time
from contextlib import closing

import pytest

from tests.app.helpers import update_until_idle
from tests.conftest import PLAIN_OPTIONS
from tests.layer_builders import write_ground_tileset
from viewer.app import frame_pacing
from viewer.app.application import Application
from viewer.app.frame_pacing import MotionDetail
from viewer.app.startup import attach_gpu, open_workspace
from viewer.document.settings import Settings
from viewer.gpu.sync import TimerQuery


@pytest.mark.parametrize(
    ("full_detail_seconds", "expected"), [(0.01, 1), (0.06, 2**0.5), (0.12, 2), (0.5, 4), (50, 16)]
)
def test_detail_in_motion_converges_to_the_finest_that_is_smooth(full_detail_seconds, expected):
    detail, history = MotionDetail(), []
    for seconds in [1] * 9 + [full_detail_seconds] * 40:
        detail.record_moving_frame(seconds / detail.coarseness**2)
        history.append(detail.coarseness)
    assert history[-10:] == pytest.approx([expected] * 10)


@pytest.mark.parametrize(("seconds_at_rest", "expected"), [(0.2, 1), (0.6, 4), (60, 16)])
def test_motion_starts_coarse_after_a_very_slow_frame(seconds_at_rest, expected):
    detail = MotionDetail()
    detail.record_resting_frame(seconds_at_rest)
    assert detail.coarseness == expected


def test_an_idle_application_draws_nothing_and_needs_no_update(open_app, tmp_path):
    app = open_app(write_ground_tileset(tmp_path))
    frame_count = app.pacer.frame_count
    assert (app.update(), app.pacer.frame_count) == (None, frame_count)
    app.change_settings(edl=True)
    update_until_idle(app)
    assert app.pacer.frame_count == frame_count + 1


def test_a_first_frame_that_is_drawn_while_tiles_load_is_coarse_and_is_replaced(tmp_path):
    settings = Settings(**PLAIN_OPTIONS | {"size": (320, 240)})
    workspace = open_workspace([write_ground_tileset(tmp_path)], None, settings, is_interactive=True)
    with closing(Application(attach_gpu(workspace))) as app:
        assert app.update() is not None
        assert app.viewport.drawn_plan.view.size == (160, 120) and not app.pacer.is_settled
        update_until_idle(app)
        assert app.viewport.drawn_plan.view.size == (320, 240) and app.pacer.is_settled


def test_the_image_at_rest_equals_a_saved_one_and_then_nothing_is_drawn(open_app, open_scene, tmp_path):
    path, options = write_ground_tileset(tmp_path), {"antialias": True, "edl": True, "background": "sky"}
    app = open_app(path, **options)
    with app.engine.resources.gpu.make_current():
        image = app.viewport.renderer.read_image()
    assert (image == open_scene(path, **options).render()).all()
    assert app.viewport.is_jittered and app.update() is None


def test_a_new_frame_is_presented_before_it_is_refined(open_app, tmp_path):
    app = open_app(write_ground_tileset(tmp_path))
    app.change_settings(antialias=True)
    assert app.update() == 0 and app.viewport.can_refine and not app.viewport.is_jittered
    update_until_idle(app)
    assert app.viewport.is_jittered


def test_detail_in_motion_follows_the_timer_queries_of_a_graphics_card(
    open_app, tmp_path, limit_device, monkeypatch
):
    limit_device(is_software=False)
    app, clock_seconds = open_app(write_ground_tileset(tmp_path)), time.perf_counter()
    monkeypatch.setattr(frame_pacing, "_REST_SECONDS", 1)
    # With a constant clock, only the queries contribute to a frame's duration.
    monkeypatch.setattr(time, "perf_counter", lambda: clock_seconds)
    monkeypatch.setattr(TimerQuery, "is_available", True)
    monkeypatch.setattr(
        TimerQuery, "read_seconds", lambda _: 0.12 * (app.viewport.plan.view.size[0] / 320) ** 2
    )
    for _ in range(30):
        app.navigation.look_around(0.001, 0)
        app.update()
    assert app.viewport.plan.view.size == (160, 120) and app.pacer.frame_seconds == pytest.approx(0.03)
