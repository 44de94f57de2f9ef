"""Opens, watches, saves and recovers files in an application."""

import threading
import time
from pathlib import Path

import pytest

from tests.app.helpers import click_positions, update_until, update_until_idle
from tests.builders import create_top_camera
from tests.layer_builders import write_ground_tileset, write_strip_tileset
from tests.transport.server import Server, block_until_shutdown, respond_with
from viewer.app import file_watcher, operations
from viewer.app.file_manager import Dialog
from viewer.app.file_watcher import FileWatcher
from viewer.app.recent_files import read_recent_files
from viewer.app.view_files import read_view
from viewer.document.measurement import Measurement


@pytest.fixture
def app(open_app, tmp_path):
    return open_app(write_ground_tileset(tmp_path / "ground"), camera=create_top_camera())


def list_titles(app):
    return [layer.title for layer in app.engine.layers]


def read_recovery_document():
    [path] = [name for name in read_recent_files() if Path(name).name.startswith("unsaved-")]
    return read_view(path).document


def delay_response(server, path, event):
    """Make `server` answer for the file `path` only once `event` is set."""

    def respond(handler):
        event.wait(60)
        respond_with((server.directory / path).read_bytes())(handler)

    server.routes[f"/{path}"] = respond


def test_a_changed_tile_is_reported_once_it_stops_changing(app, tmp_path, monkeypatch):
    monkeypatch.setattr(file_watcher, "_POLL_INTERVAL_SECONDS", 0)
    watcher, [tile_path] = FileWatcher(app.viewport), (tmp_path / "ground").glob("*.pnts")
    for _ in range(3):  # Reloading reuses the indices of tiles.
        assert watcher.poll_changed_layers() == []
        tile_path.write_bytes(tile_path.read_bytes() + bytes(8))
        assert [watcher.poll_changed_layers() for _ in range(3)] == [[], app.engine.layers, []]
        app.execute_command("file.reload")
        update_until_idle(app)


def test_any_unsaved_edit_prompts_on_close(app):
    app.execute_command("clip.box")
    app.files.request_close()
    assert (app.files.dialog, app.files.should_close) == (Dialog.CLOSE, False)
    app.execute_command("edit.cancel")
    app.execute_command("edit.undo")
    app.execute_command("view.front")
    app.files.request_close()
    assert (app.files.dialog, app.files.should_close) == (None, True)


def test_frames_continue_while_a_server_is_silent_and_escape_cancels(app, monkeypatch):
    monkeypatch.setattr(operations, "PROGRESS_DELAY_SECONDS", 0)
    with Server() as server:
        server.routes["/tileset.json"] = block_until_shutdown
        started_at, frame_count = time.monotonic(), app.pacer.frame_count
        task = app.files.open_sources([f"{server.url}/tileset.json"], adds_layers=False)
        update_until(app, server.request_received.is_set)
        app.execute_command("view.front")
        app.update()
        assert app.pacer.frame_count > frame_count and app.operations.slow_tasks == [task]
        app.execute_command("edit.cancel")
        update_until_idle(app)
        assert time.monotonic() - started_at < 10
    assert (list_titles(app), app.notifications.message) == (["ground"], "Opening was canceled")


def test_layer_operations_run_in_order_and_keep_edits_made_meanwhile(app, tmp_path):
    write_strip_tileset(tmp_path / "remote")
    with Server(tmp_path) as server:
        delay_response(server, "remote/tileset.json", may_respond := threading.Event())
        app.files.open_sources([f"{server.url}/remote/tileset.json"], adds_layers=False)
        app.files.open_dropped_files([str(write_strip_tileset(tmp_path / "dropped"))])
        update_until(app, server.request_received.is_set)
        app.change_settings(ground=True)
        app.execute_command("tool.distance")
        click_positions(app, (0, 0, 0), (10, 0, 0))
        may_respond.set()
        update_until_idle(app)
    assert list_titles(app) == ["remote", "dropped"] and not app.tools.active
    assert not (app.settings.ground or app.document.get_objects(Measurement))
    recovered = read_recovery_document()
    assert recovered.settings.ground and len(recovered.get_objects(Measurement)) == 1


def test_a_source_that_cannot_be_opened_leaves_the_edits_and_their_history(app):
    app.change_settings(ground=True)
    app.files.open_sources(["absent"], adds_layers=False)
    update_until_idle(app)
    assert "absent" in app.notifications.message and not read_recent_files()
    assert app.store.is_modified and app.store.undo_label == "Change ground"


def test_closing_keeps_a_measurement_whose_picks_are_unfinished(app):
    app.execute_command("tool.distance")
    click_positions(app, (0, 0, 0), (10, 0, 0))
    app.execute_command("edit.confirm")
    app.close()
    [measurement] = read_recovery_document().get_objects(Measurement)
    assert measurement.points[1] == pytest.approx((10, 0, 0), abs=0.5)
