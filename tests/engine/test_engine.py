"""The engine follows edits and their reversal with no more work than they need."""

import shutil

import numpy as np
import pytest

import viewer
from tests.analysis.piles import SQUARE, sample_scan, write_points
from tests.builders import GREEN, RED, build_grid_tile, create_top_camera, match_color, write_tileset
from viewer.engine.viewport import Viewport
from viewer.export.animation import export_animation
from viewer.export.images import render_image


def write_square(directory, color, left=-20):
    return write_tileset(directory, build_grid_tile((left, left + 20), (-10, 10), 0, 0.5, color))


@pytest.fixture
def scene(tmp_path, open_scene):
    paths = write_square(tmp_path / "red", RED), write_square(tmp_path / "green", GREEN, 0)
    return open_scene(*paths, camera=create_top_camera())


def test_undo_and_redo_restore_each_image(scene, tmp_path):
    edits = [
        lambda: setattr(scene.layers[0], "placement", viewer.Placement((0, 9, 0), (30, 0, 0))),
        lambda: setattr(scene.settings, "clip", "0,0,0,30,30,0"),
        lambda: scene.remove(scene.layers[1]),
        lambda: scene.add(write_square(tmp_path / "third", GREEN, -10)),
        lambda: setattr(scene.layers[0], "visible", False),
        lambda: setattr(scene.settings, "sightline", "0,0,5,8"),
    ]
    images = [scene.render()]
    for edit in edits:
        edit()
        images.append(scene.render())
        assert (images[-1] != images[-2]).any()
    for step, expected_images in ((scene.undo, images[-2::-1]), (scene.redo, images[1:])):
        for expected in expected_images:
            step()
            assert (scene.render() == expected).all()


def test_a_removed_layer_whose_files_are_gone_returns_as_missing(scene, tmp_path):
    scene.remove(scene.layers[1])
    shutil.rmtree(tmp_path / "green")
    scene.undo()
    assert [failure.cause for failure in scene.failed] == ["no such file"]
    write_square(tmp_path / "green", GREEN, 0)
    scene.retry_failed()
    assert match_color(scene.render(), GREEN).any() and not scene.failed


def test_a_second_viewport_has_its_own_size_camera_and_layers(scene):
    expected = scene.render()
    settings = scene.viewport.settings.replace(size=(100, 80))
    with Viewport(scene.engine, create_top_camera(10), settings, [scene.layers[1].id]) as viewport:
        image = scene.run_task(render_image(viewport))
    assert image.shape == (80, 100, 4) and not match_color(image, RED).any()
    assert (image[40, 50, :3] == GREEN).all()
    assert scene.viewport.is_frame_current
    assert (scene.run_task(scene.viewport.resolve_image()) == expected).all()


def test_an_export_fails_and_leaves_nothing_if_a_layer_changes(scene, tmp_path):
    (output_directory := tmp_path / "output").mkdir()
    steps = export_animation(
        scene.engine, [scene.camera] * 3, scene.viewport.settings, output_directory, "", 1
    )
    while not list(output_directory.glob("*/*.png")):
        next(steps)
    scene.layers[0].visible = False
    with pytest.raises(viewer.ViewerError, match="layers or the memory budget changed"):
        scene.run_task(steps)
    assert list(output_directory.iterdir()) == []


def test_a_result_is_recomputed_only_when_its_inputs_change(tmp_path, open_scene):
    scene = open_scene(write_points(tmp_path / "pile", sample_scan()), write_square(tmp_path / "hidden", RED))
    scene.layers[1].visible = False
    first = scene.measure("volume", SQUARE)
    scene.settings.sun = (10, 20)
    scene.layers[0].shadows = "cast"
    scene.layers[1].placement = viewer.Placement((0, 0, 5))
    scene.measurements[0] = viewer.Measurement(**vars(scene.measurements[0]) | {"name": "Renamed"})
    assert scene.result_of(scene.measurements[0]) is first
    scene.settings.clip = (np.mean(SQUARE, axis=0), 0, 0, 1)
    assert scene.result_of(scene.measurements[0]).net < first.net
