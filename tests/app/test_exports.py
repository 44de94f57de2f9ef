"""Exports images, animations and tables from an application."""

import csv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.app.helpers import click_positions, update_until, update_until_idle
from tests.builders import create_top_camera
from tests.layer_builders import write_ground_tileset
from viewer.document.keyframe import Keyframe


@pytest.fixture
def ground(tmp_path):
    return write_ground_tileset(tmp_path)


@pytest.fixture
def app(open_app, ground):
    return open_app(ground, size=(32, 24), camera=create_top_camera())


def test_export_options_affect_the_image_and_not_the_window(app, ground, open_scene):
    app.exports.size, app.exports.is_transparent = (96, 54), True
    app.exports.export_image()
    app.workspace.set_camera(camera := create_top_camera(x=500))
    while app.exports.current:
        app.update()
        assert app.viewport.camera is camera
        assert (app.viewport.settings.size, app.viewport.settings.background) == ((32, 24), "#000000")
    [path] = Path().iterdir()
    scene = open_scene(ground, camera=create_top_camera(), size=(96, 54), background="transparent")
    assert np.array_equal(Image.open(path), scene.render())


def test_a_fly_through_is_saved_as_frames(app):
    for x in (0, 30):
        app.add_object("Add keyframe", Keyframe(create_top_camera(x=x)))
    app.exports.seconds, app.exports.fps, app.exports.animation_suffix = 1, 3, ""
    app.execute_command("export.fly_through")
    update_until_idle(app)
    columns = [
        np.nonzero(np.array(Image.open(path))[..., 0])[1].mean() for path in sorted(Path().glob("*/*"))
    ]
    assert len(columns) == 3 and columns[0] > columns[1] > columns[2]


@pytest.mark.parametrize("command_id", ["export.screenshot", "export.turntable"])
def test_an_export_uses_the_frozen_selection(open_app, ground, command_id):
    app = open_app(ground, size=(32, 24), camera=create_top_camera(x=500))
    app.execute_command("view.freeze_selection")
    app.workspace.set_camera(create_top_camera())
    app.exports.seconds, app.exports.fps, app.exports.animation_suffix = 1, 2, ""
    app.execute_command(command_id)
    update_until_idle(app)
    assert not np.array(Image.open(min(Path().rglob("*.png"))))[..., :3].any()


def test_a_canceled_export_leaves_no_files(app):
    app.exports.seconds, app.exports.animation_suffix = 20, ""
    app.execute_command("export.turntable")
    update_until(app, lambda: any(Path().iterdir()))
    app.execute_command("edit.cancel")
    assert not any(Path().iterdir()) and not app.exports.current
    assert app.notifications.message == "The turntable was canceled"


def test_a_table_waits_for_the_measurement_that_was_just_clicked(open_app, ground):
    app = open_app(ground, camera=create_top_camera())
    app.execute_command("tool.volume")
    click_positions(app, (-10, -10, 0), (10, -10, 0), (10, 10, 0))
    app.execute_command("edit.confirm")
    app.execute_command("export.measurements.csv")
    update_until_idle(app)
    [row] = csv.DictReader(next(Path().glob("*.csv")).read_text().splitlines())
    assert float(row["area"]) == pytest.approx(200, rel=0.1)
