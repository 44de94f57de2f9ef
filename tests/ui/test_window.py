"""Navigates and uses the panels in the real window, with real mouse and key events."""

import numpy as np
import pytest

import viewer
from tests.analysis.wall_scenes import write_wall_scene
from tests.builders import (
    RED,
    WHITE,
    build_box,
    build_grid_tile,
    build_tile,
    create_top_camera,
    match_color,
    write_tileset,
)
from viewer.core.atomic_files import write_json

RED_CHANNEL, GREEN_CHANNEL = 0, 1


def measure_red_patch(image):
    """Return the center of the red pixels as (x, y), and their count."""
    rows, columns = np.nonzero(match_color(image, RED))
    return np.array([columns.mean(), rows.mean()]), len(rows)


def count_shadow_pixels(image):
    """The ground is white where it is lit, the patch is red and the background is black."""
    return ((image[..., 1] > 50) & (image[..., 1] < 220)).sum()


def find_tinted_pixels(image, channel):
    colors = image[..., :3].astype(int)
    return colors[..., channel] > colors[..., 1 - channel] + 40


def test_navigate_change_settings_and_undo(driver, tmp_path):
    parts = [build_grid_tile((-20, 20), (-20, 20), 0, 0.25), build_grid_tile((8, 12), (4, 8), 6, 0.1, RED)]
    path = write_tileset(
        tmp_path / "data", build_tile(build_box((-20, 20), (-20, 20), (0, 6)), None, 9, parts)
    )
    write_json(tmp_path / "camera.json", create_top_camera().to_json())
    driver.start_window(path, "--camera", "camera.json", "--no-edl")

    first = driver.take_screenshot()
    options = {"size": (1000, 700), "edl": False, "background": "#000000", "antialias": False}
    with viewer.open(path, camera=create_top_camera(), **options) as scene:
        assert (scene.render() == first).all(), "expected the API's image, without the panels"
    center, area = measure_red_patch(first)

    driver.move_pointer(center)
    driver.scroll_wheel(3)
    zoomed_center, zoomed_area = measure_red_patch(driver.take_screenshot())
    assert np.allclose(zoomed_center, center, atol=2)
    assert zoomed_area == pytest.approx(area / 0.82**6, rel=0.1)

    pointer = center + np.array([60, 40])
    driver.drag_pointer([center, pointer], button=1)
    panned_center, _ = measure_red_patch(driver.take_screenshot())
    assert np.allclose(panned_center, zoomed_center + np.array([60, 40]), atol=2)

    driver.drag_pointer([pointer, pointer + np.array([50, -180])])
    orbited_center, orbited_area = measure_red_patch(driver.take_screenshot())
    assert np.allclose(orbited_center, panned_center, atol=3) and orbited_area < 0.9 * zoomed_area

    with driver.hold_keys("S"):
        driver.advance_frame()
    assert measure_red_patch(driver.take_screenshot())[1] < 0.99 * orbited_area

    driver.press_keys("F", "F12")
    framed = driver.read_saved_image()
    assert not match_color(framed[[0, -1]], WHITE).any() and match_color(framed, WHITE).mean() > 0.2

    driver.click_widget("Casts shadows")
    driver.click_widget("Screenshot")
    assert count_shadow_pixels(framed) > 500 and count_shadow_pixels(driver.read_saved_image()) == 0
    driver.drag_widget("Points/Size", 0.9, 0.5, 0.2, 0.05)
    small_points = driver.take_screenshot()
    assert match_color(small_points, WHITE).sum() < match_color(framed, WHITE).sum() / 2

    driver.press_keys("Ctrl+Z")
    driver.click_widget("Toolbar/Undo")
    assert (driver.take_screenshot() == framed).all()
    driver.press_keys("Ctrl+Shift+Z", "Ctrl+Y")
    assert (driver.take_screenshot() == small_points).all()

    assert len(list(tmp_path.glob("tileview-*.png"))) == 10
    driver.terminate_window()


def test_place_and_drag_an_observer_then_map_the_sun(driver, tmp_path):
    write_json(tmp_path / "camera.json", create_top_camera(height=120).to_json())
    path = write_wall_scene(tmp_path / "yard")
    driver.start_window(path, "--camera", "camera.json", "--location", "10,48")

    driver.click_widget("Add observer")
    driver.click_pixel((400, 350))
    west = driver.take_screenshot()
    assert (
        find_tinted_pixels(west, GREEN_CHANNEL)[350, 450] and find_tinted_pixels(west, RED_CHANNEL)[350, 560]
    )
    driver.drag_pointer([(399, 350), (520, 350), (600, 350)])
    east = driver.take_screenshot()
    assert (
        find_tinted_pixels(east, RED_CHANNEL)[350, 450] and find_tinted_pixels(east, GREEN_CHANNEL)[350, 560]
    )
    east_count, west_count = ((image[..., :3].sum(axis=2) > 100).sum() for image in (east, west))
    assert east_count == west_count, "the drag must not orbit"

    driver.click_widget("Remove the observer")
    assert not find_tinted_pixels(driver.take_screenshot(), GREEN_CHANNEL).any()
    driver.click_widget("Map a day's sun")
    red, green, blue, _ = driver.take_screenshot()[350, 300].astype(int)
    assert red > green > blue
    driver.wait_until_asleep()
