"""Checks that one gesture is one undo entry, and that an edit's consequences are undone with it."""

import threading
from dataclasses import replace

import pytest

from tests.app.helpers import click_positions, drag_positions, undo_all, update_until, update_until_idle
from tests.builders import RED, create_top_camera, match_color
from tests.layer_builders import write_ground_tileset, write_strip_tileset
from tests.scan_builders import generate_scan_positions, write_las
from tests.splat_builders import build_dot_splat, create_random_gaussians
from viewer.app import application
from viewer.app.commands.command import Command, CommandRegistry
from viewer.app.layer_operations import remove_layer
from viewer.app.tools.layer_placement import LayerPlacementTool
from viewer.app.tools.overlay import Label
from viewer.app.tools.tool import Tool
from viewer.core.tasks import run_in_thread
from viewer.document.measurement import Measurement
from viewer.document.observer import Observer


@pytest.fixture
def app(open_app, tmp_path):
    sources = write_ground_tileset(tmp_path / "ground"), write_strip_tileset(tmp_path / "strip")
    return open_app(*sources, camera=create_top_camera(), location="10,48")


@pytest.fixture
def feet_scan(tmp_path):
    return write_las(
        tmp_path / "feet.las", generate_scan_positions(300, (636_000, 850_000, 400)), "EPSG:2994"
    )


def test_a_drag_is_one_entry_and_anchors_the_observer_to_its_new_layer(app):
    ground, strip = app.engine.layers
    app.execute_command("tool.observer")
    click_positions(app, (-10, 0, 0))
    update_until(app, lambda: app.settings.sightline)
    for end, layer in (((0, 5, 5), strip), ((10, 0, 0), ground)):
        drag_positions(app, app.settings.sightline[0].eye, (-5, -5, 0), (5, 9, 0), end)
        update_until(app, lambda: not app.operations.tasks)
        assert app.document.get_objects(Observer)[0].anchor == layer.id
    assert undo_all(app) == ["Add observer", "Move observer", "Move observer"]


def test_playing_the_day_is_one_entry_despite_other_edits(app):
    app.execute_command("sun.true_sun")
    first_time = app.settings.time
    app.execute_command("sun.play")
    for size in (2, 3, 4):
        app.update()
        app.change_settings("slider", point_size=size)
    assert app.settings.time > first_time
    assert undo_all(app) == ["Change time", "Play the day", "Change point size"]
    assert not (app.day_playback.is_playing or app.store.is_modified)


def test_a_moved_layer_shows_in_the_next_frame_with_its_measurement(app):
    app.execute_command("tool.distance")
    click_positions(app, (0, -6, 5), (0, 6, 5))
    app.execute_command("edit.confirm")
    update_until_idle(app)
    [before], columns = app.document.get_objects(Measurement), []
    for east in (5, 10, 15):
        app.tools.get_tool(LayerPlacementTool).change_placement(
            app.engine.layers[1], "drag", move=(east, 0, 0)
        )
        app.update()
        with app.engine.resources.gpu.make_current():
            columns.append(match_color(app.viewport.renderer.read_image(), RED).nonzero()[1].mean())
    assert 160 < columns[0] < columns[1] < columns[2]
    assert app.document.get_objects(Measurement)[0].points[0][0] == pytest.approx(before.points[0][0] + 15)
    assert undo_all(app) == ["Add distance", "Move layer"]


def test_undo_cancels_an_edit_that_is_still_reading_tiles(app, monkeypatch):
    may_finish = threading.Event()
    monkeypatch.setattr(app.viewport, "pick_pixel", lambda x, y: run_in_thread(lambda _: may_finish.wait(60)))
    app.change_settings(ground=True)
    app.execute_command("tool.distance")
    click_positions(app, (-10, 0, 0), (10, 0, 0))
    app.execute_command("edit.confirm")
    assert app.commands.get_command("edit.undo").format_tooltip(app) == "Undo: Adding the distance (Ctrl+Z)."
    app.execute_command("edit.undo")
    may_finish.set()
    assert not (app.operations.tasks or app.tools.list_unfinished_objects())
    assert undo_all(app) == ["Change ground"]


def test_a_color_range_is_converted_with_the_unit_and_restored_with_it(open_app, feet_scan):
    app = open_app(feet_scan, color_by="height", color_range="400,500")
    app.change_settings(units="m")
    for command_id, expected in (
        (None, (121.92, 152.4)),
        ("edit.undo", (400, 500)),
        ("edit.redo", (121.92, 152.4)),
    ):
        if command_id:
            app.execute_command(command_id)
        app.update()
        assert app.settings.color_range == expected
    assert undo_all(app) == ["Change units"]


def test_the_ground_height_is_converted_with_the_unit_and_restored_with_it(open_app, feet_scan):
    app = open_app(feet_scan, ground_height=400)
    app.change_settings(units="m")
    app.update()
    assert app.settings.ground_height == 121.92
    app.execute_command("edit.undo")
    app.update()
    assert app.settings.ground_height == 400


def test_the_sun_and_the_observers_return_with_their_layer(open_app, feet_scan, tmp_path):
    app = open_app(feet_scan, write_ground_tileset(tmp_path / "ground"), time="2024-06-01T12:00Z")
    app.change_settings(sightline=[(app.engine.site.bulk_center, 10)])
    update_until(app, lambda: not app.operations.tasks)
    document = app.document
    remove_layer(app.workspace, app.engine.layers[0].id)
    app.update()
    assert not (app.settings.time or app.settings.sightline) and "turned off" in app.notifications.message
    app.execute_command("edit.undo")
    assert app.engine.layer_set.is_loading
    update_until_idle(app)
    assert app.document == document and app.engine.overlays.viewshed


def test_a_layer_that_cannot_follow_an_edit_is_reported(open_app, tmp_path):
    (path := tmp_path / "capture.splat").write_bytes(build_dot_splat(create_random_gaussians(50, degree=0)))
    app = open_app(path)
    path.unlink()
    app.tools.get_tool(LayerPlacementTool).set_up_axis(app.engine.layers[0], "x")
    update_until_idle(app)
    assert "no such file" in app.notifications.message and len(app.engine.layers) == 1


def test_a_registered_tool_gets_a_command_a_shortcut_clicks_and_an_overlay(open_app, tmp_path, monkeypatch):
    class LabelTool(Tool):
        id, title, prompt, shortcut = "label", "Label", "Click a surface", "L"

        def reset(self):
            self.labels = []

        def handle_click(self, pixel):
            self.labels.append(Label(self.app.viewport.read_position(*pixel), "Here"))

        def describe_overlay(self):
            return self.labels

    monkeypatch.setattr(application, "TOOL_TYPES", [*application.TOOL_TYPES, LabelTool])
    app = open_app(write_ground_tileset(tmp_path), camera=create_top_camera())
    app.execute_command(app.commands.by_shortcut["L"].id)
    click_positions(app, (5, 5, 0))
    label, tooltip = app.tools.describe_overlay()
    assert label.position == pytest.approx((5, 5, 0), abs=0.5) and tooltip.text.startswith(LabelTool.prompt)


def test_two_commands_cannot_share_an_id_or_a_shortcut():
    command = Command("first", "First", ("Edit",), print, shortcuts=("K",))
    for other in (replace(command, id="second"), replace(command, shortcuts=())):
        with pytest.raises(ValueError, match="already used by 'first'"):
            CommandRegistry([command, other])
