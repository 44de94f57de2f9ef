"""Tests that measurements and observers move with the layer that they were placed on."""

import numpy as np
import pytest

import viewer
from tests.analysis.piles import SQUARE, sample_scan, write_points
from tests.analysis.wall_scenes import write_wall_scene
from tests.builders import build_tile, write_tileset
from tests.mesh_builders import build_rectangle_tile


@pytest.mark.parametrize("base", ["outline", 0.5])
@pytest.mark.parametrize(
    ("placement", "volume_factor"),
    [(viewer.Placement((0, 0, 1)), 1), (viewer.Placement((40, 5, -3), (30, 0, 0), 2), 8)],
)
def test_volume_moves_with_its_layer(open_scene, tmp_path, base, placement, volume_factor):
    scene = open_scene(write_points(tmp_path, sample_scan()))
    before = scene.measure("volume", SQUARE, base=base)
    [original] = scene.measurements
    scene.layers[0].placement = placement
    for measurement in (original, scene.measurements[0]):
        assert scene.result_of(measurement).net == pytest.approx(volume_factor * before.net, rel=0.002)
    scene.layers[0].placement = None
    assert np.array(scene.measurements[0].points) == pytest.approx(np.array(SQUARE), abs=1e-9)


def test_line_endpoints_keep_their_layers_after_removal_and_saving(open_scene, tmp_path):
    slab = build_rectangle_tile((-9, 9), (-9, 9), 0.5)
    paths = [
        write_points(tmp_path / "far", sample_scan(1) + np.array([99, 0, 0])),
        write_wall_scene(tmp_path / "wall", top=0, step=1),
        write_tileset(tmp_path / "slab", build_tile(slab["boundingVolume"], None, 9, [slab])),
    ]
    scene = open_scene(*paths)
    scene.measure("height", [(0.5, 0.5, 0), (1, 2, 0.5)])
    scene.remove(scene.layers[0])
    scene.save(tmp_path / "view.json")
    reopened = open_scene(tmp_path / "view.json")
    reopened.add(paths[1])[0].placement = viewer.Placement((0, 0, 50))
    reopened.layers[1].placement = viewer.Placement((0, 0, 2))
    assert reopened.measurements[0].points == ((0.5, 0.5, 0), (1, 2, 2.5))


def test_observer_moves_only_with_its_layer(open_scene, tmp_path):
    path = write_wall_scene(tmp_path / "wall", step=0.5)
    scene = open_scene(path, sightline="-10,0,2,25,90,60")
    before = scene.viewshed().visible_share
    scene.add(path)[0].placement = viewer.Placement((500, 0, 0))
    scene.save(tmp_path / "view.json")
    reopened = open_scene(tmp_path / "view.json")
    reopened.layers[0].placement = viewer.Placement((0, 0, 7), (90, 0, 0))
    assert reopened.viewshed().visible_share == pytest.approx(before, abs=0.01)
    [observer] = reopened.settings.sightline
    assert (*observer.eye, observer.heading) == pytest.approx((0, 10, 9, 180))
