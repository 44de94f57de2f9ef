"""Tests anti-aliasing and the `supersample` setting, which share one mechanism."""

from dataclasses import replace

import numpy as np
import pytest

import viewer
from tests.builders import (
    RED,
    build_box,
    build_grid_tile,
    build_point_cloud,
    build_tile,
    create_top_camera,
    write_tileset,
)
from tests.mesh_builders import build_rectangle_tile
from tests.scene_helpers import read_image
from viewer.geo.view import View
from viewer.render.accumulation import Sample


@pytest.mark.parametrize("ortho_height", [None, 64])
@pytest.mark.parametrize("factor", [2, 3, 4])
def test_edge_has_expected_coverage_and_keeps_its_color(tmp_path, open_scene, factor, ortho_height):
    # A unit is a pixel, so the right edge covers 0.3 of column 42.
    path = write_tileset(tmp_path, build_rectangle_tile((-10, 10.3), (-10, 10), color=RED))
    camera = replace(create_top_camera(fov_y=2 * np.degrees(np.arctan(0.32))), ortho_height=ortho_height)
    scene = open_scene(path, size=(64, 64), camera=camera, background="transparent", supersample=factor)
    row = scene.render()[32]
    assert row[21:23, 3].tolist() == [0, 255]
    assert row[42, 3] / 255 == pytest.approx(0.3, abs=0.51 / factor**2)
    assert np.abs(row[42, :3].astype(int) - RED).max() <= 4


def test_fixed_size_points_keep_their_size(tmp_path, open_scene, each_rasterizer):
    points = [[x, y, 0] for x in np.linspace(-30, 30, 7) for y in np.linspace(-30, 31, 7)]
    path = write_tileset(
        tmp_path, build_tile(build_box((-31, 31), (-31, 31), (0, 0)), build_point_cloud(points))
    )
    scene = open_scene(path, camera=create_top_camera(), point_size="6px")
    original = scene.render()[..., 0]
    scene.settings.supersample = 3
    supersampled = scene.render()[..., 0]
    assert supersampled.mean() == pytest.approx(original.mean(), rel=0.08)
    assert len(np.unique(supersampled)) > 5 > len(np.unique(original))
    assert np.array_equal(read_image(scene)[..., 0], supersampled)


def test_eye_dome_lighting_keeps_its_strength(tmp_path, open_scene):
    roof = build_grid_tile((-10, 10), (-10, 10), 20, 0.2)
    ground = build_grid_tile((-60, 60), (-60, 60), 0, 0.4)
    path = write_tileset(
        tmp_path, build_tile(build_box((-60, 60), (-60, 60), (0, 20)), None, 100, [roof, ground])
    )
    scene = open_scene(path, size=(160, 160), camera=create_top_camera(), edl=True)
    original = (255 - scene.render()[..., 0]).sum(dtype=int)
    scene.settings.supersample = 2
    assert original > 1000
    assert (255 - scene.render()[..., 0]).sum(dtype=int) == pytest.approx(original, rel=0.2)


@pytest.mark.parametrize("value", [0, 5, 1.5, "many"])
def test_invalid_factors_are_rejected(value):
    with pytest.raises(viewer.UsageError, match="--supersample"):
        viewer.open(supersample=value)


def compute_psnr(first, second):
    return 10 * np.log10(255**2 / np.mean((first[..., :3] - second[..., :3].astype(float)) ** 2))


@pytest.mark.parametrize("count", [5, 9, 17])
def test_samples_start_at_the_center_and_cover_each_row_and_column_once(count):
    view = View.from_camera(replace(create_top_camera(), ortho_height=64), (64, 64))
    cells = [(Sample(index, count).jitter_view(view).origin - view.origin) * count for index in range(count)]
    assert not cells[0].any()
    for axis in (0, 1):
        assert sorted(np.rint(cells)[:, axis]) == list(range(-(count // 2), count // 2 + 1))


def test_the_default_image_is_close_to_a_supersampled_one():
    with viewer.open(size=(320, 180)) as scene:
        default = scene.render()
        assert np.array_equal(scene.render(), default)
        scene.settings.supersample = 4
        reference = scene.render()
        scene.settings.supersample, scene.settings.antialias = 1, False
        assert compute_psnr(scene.render(), reference) < 32 < 35 < compute_psnr(default, reference)


def test_picks_do_not_depend_on_antialiasing(tmp_path, open_scene):
    path = write_tileset(tmp_path, build_rectangle_tile((-30, 30), (-30, 30)))
    positions = []
    for antialias in (False, True):
        scene = open_scene(path, camera=create_top_camera(), antialias=antialias)
        scene.render()
        positions.append(scene.pick(170, 100).position.tolist())
    assert positions[0] == positions[1]


def test_a_new_frame_keeps_nothing_of_the_accumulated_one(tmp_path, open_scene):
    path = write_tileset(tmp_path, build_rectangle_tile((-10, 10), (-10, 10)))
    scene = open_scene(path, camera=create_top_camera(), antialias=True)
    scene.render()
    scene.camera = create_top_camera(30)
    assert np.array_equal(scene.render(), open_scene(path, camera=scene.camera, antialias=True).render())


def test_a_penumbra_widens_with_the_distance_from_the_caster(tmp_path, open_scene):
    def measure_penumbra_px(caster_height, antialias):
        # The sun is in the west at 45 degrees, so the shadow's eastern edge is at x = 0.
        caster = build_rectangle_tile((-20 - caster_height, -caster_height), (-20, 20), caster_height)
        tiles = [build_rectangle_tile((-70, 20), (-20, 20)), caster]
        root = build_tile(build_box((-70, 20), (-20, 20), (0, caster_height)), None, 100, tiles)
        camera = replace(create_top_camera(), ortho_height=6)
        options = {"shadows": "on", "sun": (270, 45), "antialias": antialias}
        row = open_scene(write_tileset(tmp_path, root), camera=camera, **options).render()[120, 60:260, 0]
        return np.count_nonzero((row > int(row[0]) + 8) & (row < row[-1] - 8))

    hard, near, far = (measure_penumbra_px(*each) for each in ((30, False), (3, True), (30, True)))
    assert far > 1.5 * max(hard, near)
