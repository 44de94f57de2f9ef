"""Picks, measures and exports in the real window."""

import csv

import pytest

from tests.builders import (
    RED,
    build_box,
    build_grid_tile,
    build_tile,
    create_top_camera,
    project_to_pixels,
    write_tileset,
)
from viewer.core.atomic_files import write_json


def to_pixel(position):
    [x], [y] = project_to_pixels(create_top_camera(), (1000, 700), position)
    return x, y


def test_measure_drag_and_export(driver, tmp_path):
    parts = [
        build_grid_tile((-20.5, 20.5), (-20.5, 20.5), 0, 1),
        build_grid_tile((2.5, 9.5), (2.5, 9.5), 6, 1, RED),
    ]
    path = write_tileset(
        tmp_path / "data", build_tile(build_box((-21, 21), (-21, 21), (0, 6)), None, 9, parts)
    )
    write_json(tmp_path / "camera.json", create_top_camera().to_json())
    driver.start_window(path, "--camera", "camera.json", "--no-edl", "--shadows", "off")

    def click_positions(*positions):
        for position in positions:
            driver.click_pixel(to_pixel(position))
        driver.wait_until_idle()

    driver.press_keys("H")
    click_positions((-5, 5, 0), (6, 6, 6))
    driver.click_widget("Measure/Volume")
    click_positions((-4, -4, 0), (16, -4, 0), (16, 16, 0), (-4, 16, 0), (-4, -4, 0))
    driver.press_keys("M")
    click_positions((-15, -10, 0), (-9, -2, 0), (-12, 15, 0))
    driver.press_keys("Backspace", "Enter")
    driver.wait_until_idle()
    driver.drag_pointer([to_pixel(each) for each in ((-9, -2, 0), (-5, -4, 0), (-3, -5, 0))])
    driver.press_keys("X")
    click_positions((-10, 6, 0), (15, 6, 0))
    driver.press_keys("F9")
    table_path = driver.wait_until(lambda: next(tmp_path.glob("measurements-*.csv"), None))
    height, volume, distance, section = csv.DictReader(table_path.read_text().splitlines())
    assert (height["vertical"], distance["length"], section["points"]) == ("6.0", "13.0", "33")
    # The roof and the ground below it are averaged.
    assert volume["area"] == "400.0" and float(volume["cut"]) == pytest.approx(49 * 3, rel=0.3)
    driver.terminate_window()
