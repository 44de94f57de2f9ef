"""Opens, edits, saves and reopens files in the real window."""

import json

import viewer
from tests.builders import RED, WHITE, match_color
from tests.layer_builders import write_ground_tileset, write_strip_tileset
from tests.server_helpers import create_protected_server
from viewer.app.recent_files import read_recent_files


def test_open_edit_save_and_reopen(driver, tmp_path):
    driver.start_window(write_strip_tileset(tmp_path / "strip"))
    assert match_color(driver.grab_screen(), RED).any()
    driver.press_keys("Ctrl+O")
    driver.enter_text(write_ground_tileset(tmp_path / "ground"))
    driver.wait_until_idle()
    opened = driver.take_screenshot()
    assert match_color(opened, WHITE).any() and not match_color(opened, RED).any()

    driver.click_widget("Points/Size", 0.15)
    driver.press_keys("M")
    driver.click_pixel((500, 350))
    driver.click_pixel((600, 400))
    driver.press_keys("Enter", "Ctrl+S")
    driver.enter_text("job.json")
    driver.wait_until_idle()
    saved = driver.take_screenshot()
    assert match_color(saved, WHITE).sum() < match_color(opened, WHITE).sum()
    assert [each["kind"] for each in json.loads((tmp_path / "job.json").read_text())["measurements"]] == [
        "distance"
    ]

    write_ground_tileset(tmp_path / "ground", RED)
    driver.wait_until(lambda: match_color(driver.grab_screen(), RED).mean() > 0.01)
    driver.wait_until_idle()
    driver.press_keys("M")
    driver.click_pixel((600, 400))
    driver.click_pixel((500, 350))  # The line is not ended.
    recovery_path = driver.terminate_window().partition("kept in ")[2].strip()
    with viewer.open(recovery_path) as recovered:
        assert len(recovered.measurements) == 2

    write_ground_tileset(tmp_path / "ground")
    driver.start_window("job.json", options=())
    assert (driver.take_screenshot() == saved).all()


def test_the_window_asks_for_the_credentials_of_a_view(driver, tmp_path):
    with create_protected_server(write_ground_tileset(tmp_path / "ground", RED).parent) as server:
        measurement = {"kind": "distance", "points": [[0, 0, 0], [3, 4, 0]]}
        view = {"layers": [{"source": f"{server.url}/tileset.json"}], "measurements": [measurement]}
        (view_path := tmp_path / "view.json").write_text(json.dumps({"tileview_view": 1} | view))
        driver.start_window(view_path)
        driver.locate_widget("Dialog/Credentials")
        driver.enter_text("key=SECRET")
        driver.wait_until_idle()
        assert match_color(driver.grab_screen(), RED).any()
        driver.press_keys("Ctrl+S")
        driver.wait_until(lambda: "camera" in view_path.read_text())
    saved = json.loads(view_path.read_text())
    assert [layer["source"] for layer in saved["layers"]] == [f"{server.url}/tileset.json"]
    assert len(saved["measurements"]) == 1
    assert "SECRET" not in view_path.read_text() + "".join(read_recent_files())
