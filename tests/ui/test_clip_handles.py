"""Drags the clip's handles with real mouse events."""

import numpy as np
import pytest

from tests.builders import RED, build_grid_tile, match_color, write_tileset
from viewer import Camera
from viewer.core.atomic_files import write_json


@pytest.mark.parametrize("ortho_height", [None, 70])
def test_handles_resize_move_and_rotate_the_clip(driver, tmp_path, ortho_height):
    # Both projections show ten pixels for each unit.
    write_json(
        tmp_path / "camera.json", Camera((0, 0, 35), (0, 0, -1), (0, 1, 0), 90, ortho_height).to_json()
    )
    path = write_tileset(tmp_path / "data", build_grid_tile((-30, 30), (-30, 30), 0, 0.1, RED))
    driver.start_window(path, "--camera", "camera.json", "--no-edl", "--clip", "0,0,0,20,10,2")

    def measure_bounds():
        rows, columns = np.nonzero(match_color(driver.take_screenshot(), RED))
        return pytest.approx((columns.min(), columns.max(), rows.min(), rows.max()), abs=3)

    driver.drag_pointer([(400, 350), (360, 330)])
    assert measure_bounds() == (360, 600, 300, 400)
    driver.drag_pointer([(480, 350), (500, 400)])
    assert measure_bounds() == (380, 620, 350, 450)
    driver.drag_pointer([(656, 400), (600, 300), (500, 250)])
    assert measure_bounds() == (450, 550, 280, 520)
    driver.press_keys("Ctrl+Z")
    assert measure_bounds() == (380, 620, 350, 450)
