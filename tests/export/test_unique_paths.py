"""Tests that exports under generated names never overwrite a file or leave a partial one."""

import numpy as np
import pytest
from PIL import Image

from tests.builders import build_grid_tile, write_tileset
from viewer.export.animation import export_animation, export_image


@pytest.fixture
def scene(tmp_path_factory, open_scene):
    data = write_tileset(tmp_path_factory.mktemp("data"), build_grid_tile((0, 9), (0, 9), 0, 1))
    return open_scene(data, size=(16, 16))


def save_screenshot(scene, output_directory):
    return scene.run_task(export_image(scene.engine, scene.camera, scene.viewport.settings, output_directory))


def test_screenshots_never_overwrite(tmp_path, scene):
    saved = {save_screenshot(scene, tmp_path) for _ in range(5)}
    assert len(saved) == 5 and saved == set(tmp_path.iterdir())


@pytest.mark.parametrize("supersample", [1, 2])
def test_screenshot_equals_rendered_image(tmp_path, scene, supersample):
    scene.settings.supersample = supersample
    assert np.array_equal(Image.open(save_screenshot(scene, tmp_path)), scene.render())


def test_canceled_export_leaves_no_files(tmp_path, scene):
    steps = export_animation(scene.engine, [scene.camera] * 3, scene.viewport.settings, tmp_path, "", 30)
    while not list(tmp_path.glob("*/*.png")):
        next(steps)
    steps.close()
    assert not list(tmp_path.iterdir())
