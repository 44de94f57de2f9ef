"""Injects faults into the real window. `test_window_stress.py` runs these tests on a virtual display."""

import resource
import shutil
import signal
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from imgui_bundle import imgui

import viewer
from tests.app.helpers import undo_all
from tests.layer_builders import write_ground_tileset, write_strip_tileset
from tests.scan_builders import generate_scan_positions, write_las
from tests.stress.sample_data import RestartableServer, lower_preview_thresholds, write_nested_tileset
from tests.ui.in_process_driver import InProcessDriver
from viewer import Measurement
from viewer.app.file_manager import Dialog
from viewer.app.view_files import read_view, write_view
from viewer.document.layer_spec import LayerSpec
from viewer.layers.converted_source import ConvertedSource
from viewer.reports.status import compute_frame_statistics
from viewer.transport import http_client
from viewer.ui.window import glfw

LINE = Measurement("distance", [(0, 0, 0), (1, 0, 0)], "Line")


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def ground(tmp_path):
    return write_ground_tileset(tmp_path / "ground")


def open_window(*sources, **settings):
    return InProcessDriver(*sources, **{"shadows": "off", "edl": False, "antialias": False} | settings)


def read_measurements(view_path):
    return read_view(view_path).document.get_objects(Measurement)


@contextmanager
def simulate_full_disk():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_layer_whose_file_is_gone_follows_the_slider(ground):
    with open_window(ground) as driver:
        driver.wait_until_idle()
        ground.unlink()
        driver.click_widget("ground/Edit")
        driver.move_pointer(start := driver.locate_widget("ground/Move", 0.1))
        east_positions = []
        for _ in range(2):
            driver.set_button(0, True)
            for offset in (20, 40):
                driver.move_pointer((start[0] + offset, start[1]))
                east_positions.append(driver.app.engine.layers[0].bulk.centers[0, 0])
            driver.set_button(0, False)
            driver.move_pointer(start := (start[0] - 10, start[1]))
        assert 0 < east_positions[0] < east_positions[1] < east_positions[2] < east_positions[3]
        assert undo_all(driver.app) == ["Move layer", "Move layer"]


def test_names_that_are_too_long_for_the_system_are_refused(ground):
    with open_window(ground) as driver:
        files = driver.app.files
        for shortcut in ("Ctrl+O", "Ctrl+S"):
            driver.press_keys(shortcut)
            driver.enter_text("x" * 300)
            assert "xxx" in driver.wait_until(lambda: files.dialog_error) and files.dialog
            driver.press_keys("Esc")
            assert not files.dialog


def test_the_image_and_the_panels_follow_the_monitor_scale(ground, monkeypatch):
    with open_window(ground, size=(400, 300)) as driver:

        def move_to_monitor(framebuffer_size, content_scale):
            monkeypatch.setattr(glfw, "get_framebuffer_size", lambda _: framebuffer_size)
            monkeypatch.setattr(glfw, "get_window_content_scale", lambda _: (content_scale, content_scale))
            driver.advance_frame()
            style = imgui.get_style()
            return driver.app.viewport.settings.size, style.font_scale_dpi, style.frame_padding.x

        # macOS scales the framebuffer with no resize. Windows and X11 leave the scaling to the panels.
        assert move_to_monitor((800, 600), 2) == ((800, 600), 1, 7)
        assert move_to_monitor((400, 300), 1.5) == ((400, 300), 1.5, 10)
        assert move_to_monitor((400, 300), 1) == ((400, 300), 1, 7)
        assert not driver.app.store.is_modified


def test_nan_is_not_accepted_as_a_number(ground):
    with open_window(ground) as driver:
        for button_name, field_name in (("Frame all", "Sun/Azimuth"), ("ground/Edit", "ground/Scale")):
            driver.click_widget(button_name)
            with driver.hold_keys("Ctrl"):
                driver.click_widget(field_name)
            assert driver.io.want_text_input
            driver.enter_text("nan")
        assert not driver.app.store.is_modified


def test_the_true_sun_is_turned_off_with_the_last_layer_on_the_globe(ground, tmp_path):
    scan = write_las(tmp_path / "scan.las", generate_scan_positions(100), "EPSG:32610")
    with open_window(scan, ground, time="2024-06-01T12:00Z") as driver:
        app = driver.app
        driver.click_widget("scan.las/Edit")
        driver.click_widget("scan.las/Remove")
        driver.advance_frame()
        assert len(app.engine.layers) == 1 and app.settings.time is None
        driver.press_keys("Ctrl+Z")
        driver.wait_until_idle()
        assert len(app.engine.layers) == 2 and app.viewport.settings.time


def test_a_server_that_restarts_is_used_again(tmp_path, monkeypatch):
    monkeypatch.setattr(http_client, "INITIAL_BACKOFF_SECONDS", 0)
    write_nested_tileset(tmp_path / "nested", levels=1)
    with RestartableServer(tmp_path) as server, open_window(f"{server.url}/nested/tileset.json") as driver:
        app = driver.app

        def read_final_image():
            driver.wait_until_idle()
            return app.viewport.renderer.read_image()

        complete_image = read_final_image()
        server.stop()
        app.change_settings(gpu_memory=100)  # This empties the cache.
        assert (read_final_image() != complete_image).any() and app.engine.failures
        server.start()
        driver.click_widget("Try again")
        assert (read_final_image() == complete_image).all() and not app.engine.failures


def test_a_close_request_leaves_a_draft_unchanged_until_it_is_saved(ground):
    with open_window(ground) as driver:
        app = driver.app
        driver.wait_until_idle()
        driver.press_keys("M")
        for x in (420, 480):
            driver.click_pixel((x, 350))
        driver.request_close()
        assert app.files.dialog == Dialog.CLOSE
        driver.click_widget("Dialog/Cancel")
        assert app.tools.active.has_points and not app.document.get_objects(Measurement)
        driver.request_close()
        driver.click_widget("Dialog/Save view...")
        driver.enter_text("job.json")
        driver.wait_until(lambda: False)
    assert len(read_measurements("job.json")) == 1


def test_a_view_is_not_overwritten_without_confirmation(ground, tmp_path):
    """This holds for a view that another process has changed, and after a view that opened only in part."""
    with viewer.open(ground) as scene:
        scene.save(path := tmp_path / "job.json")
    text = path.read_text().replace('"settings": {', '"settings": {"time": "2024-06-01T12:00Z"')
    Path("timed.json").write_text(text)
    with open_window(path) as driver:
        app = driver.app
        write_view(path, read_view(path).document.add_objects(LINE))
        driver.press_keys("Ctrl+S")
        assert read_measurements(path) == (LINE,)
        driver.click_widget("Replace the existing file")
        driver.wait_until_idle()
        assert not read_measurements(path)
        driver.drop_files("timed.json")
        driver.wait_until_idle()
        assert "--location" in app.notifications.message and app.files.view_path is None


def test_a_full_disk_loses_no_edit_and_leaves_no_file(ground, tmp_path, monkeypatch):
    path = tmp_path / "job.json"
    with open_window(ground) as driver:
        app = driver.app
        app.files.save_view(path)
        driver.wait_until_idle()
        saved_bytes, paths = path.read_bytes(), set(tmp_path.iterdir())
        app.add_object("Add distance", LINE)
        with (
            simulate_full_disk(),
            Path("/dev/full").open("w", buffering=1) as log,
            monkeypatch.context() as patch,
        ):
            patch.setattr(sys, "stdout", log)
            for command_id in (
                "file.save",
                "export.screenshot",
                "export.turntable",
                "export.measurements.csv",
                None,
            ):
                app.notifications.show_message("")
                app.execute_command(command_id) if command_id else app.files.open_sources([str(path)], False)
                driver.wait_until_idle()
                message = app.notifications.message
                assert "too large" in message or "ffmpeg failed: File size limit" in message
            with pytest.raises(OSError):
                log.close()
        assert (path.read_bytes(), set(tmp_path.iterdir())) == (saved_bytes, paths)
        assert app.document.get_objects(Measurement) == (LINE,) and app.store.is_modified


def test_edits_survive_a_closed_terminal_and_unusable_directories(ground, tmp_path, monkeypatch):
    monkeypatch.setenv("TILEVIEW_STATE", str(ground / "state"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (working_directory := tmp_path / "deleted").mkdir()
    monkeypatch.chdir(working_directory)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    with open_window(ground) as driver:
        working_directory.rmdir()
        driver.press_keys("Ctrl+S")
        driver.app.add_object("Add distance", LINE)
        signal.raise_signal(signal.SIGHUP)
        driver.wait_until(lambda: False)
    [recovery_path] = tmp_path.glob("unsaved-*")
    assert read_measurements(recovery_path) == (LINE,)


def test_an_export_fails_when_its_layers_change(ground, tmp_path):
    with open_window(ground) as driver:
        app = driver.app
        app.exports.animation_suffix, strip = "", write_strip_tileset(tmp_path / "strip")
        app.execute_command("export.turntable")
        driver.locate_widget("Saving/Cancel")
        app.files.open_sources([str(strip)], adds_layers=False)
        driver.wait_until(lambda: not app.exports.current)
        assert "layers" in app.notifications.message and not list(tmp_path.glob("tileview-*"))


def test_a_conversion_is_canceled_and_then_repeated(tmp_path, monkeypatch):
    lower_preview_thresholds(monkeypatch)
    monkeypatch.setenv("TILEVIEW_CACHE", str(cache_directory := tmp_path / "a cache #1"))
    scan = write_las(tmp_path / "scan.las", generate_scan_positions(9000), "EPSG:32610")
    write_tileset = ConvertedSource._write_tileset

    def report_progress_forever(source, output_directory, on_progress):
        while True:
            on_progress("Reading points", 1, 3)
            time.sleep(0.01)

    monkeypatch.setattr(ConvertedSource, "_write_tileset", report_progress_forever)
    with open_window(scan) as driver:
        app = driver.app
        app.files.save_view(tmp_path / "job.json")
        driver.click_widget("Status/Cancel")
        driver.wait_until_idle()
        monkeypatch.setattr(ConvertedSource, "_write_tileset", write_tileset)
        assert (
            "cancel" in app.engine.failures[0].cause and compute_frame_statistics(app.viewport).points < 9000
        )
        shutil.rmtree(cache_directory)
        driver.click_widget("Try again")
        driver.press_keys("F12")
        driver.wait_until(lambda: app.notifications.message.endswith(".png"))
        assert not app.engine.failures and compute_frame_statistics(app.viewport).points == 9000
    assert read_view("job.json").document.get_objects(LayerSpec)[0].source == str(scan)
