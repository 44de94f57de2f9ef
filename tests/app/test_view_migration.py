"""Tests that a legacy view keeps its objects on the same features of a directly opened scan."""

import json

import numpy as np
import pytest
from pyproj import Transformer

from tests.scan_builders import convert_in_process, generate_scan_positions, transform_to_ecef, write_las
from viewer.app.view_files import read_view
from viewer.convert.scans import legacy_placement
from viewer.document.keyframe import Keyframe
from viewer.document.layer_spec import LayerSpec
from viewer.document.measurement import Measurement
from viewer.geo.planar import compute_heights

LOCATIONS = {"EPSG:5514": (17.9, 49.4), "EPSG:2436": (116.4, 39.9), "EPSG:32610": (-123.07, 44.05)}


def write_scan(path, crs):
    """Return the scan's legacy and current world positions. PROJ's default transformer gave the former."""
    x, y = Transformer.from_crs(4326, crs, always_xy=True).transform(*LOCATIONS[crs])
    write_las(path, positions := generate_scan_positions(200, (x, y, 250)), crs)
    return transform_to_ecef(positions, crs), convert_in_process(path).positions


def create_layer_entry(source, **overrides):
    return {
        "source": source,
        "visible": True,
        "shadows": None,
        "up_axis": None,
        "placement": None,
    } | overrides


def create_camera_entry(eye, target):
    return {"position": eye.tolist(), "direction": (target - eye).tolist(), "up": eye.tolist(), "fov_y": 50}


def write_and_read_view(tmp_path, layers, **entries):
    (path := tmp_path / "view.json").write_text(json.dumps({"tileview_view": 1, "layers": layers, **entries}))
    return read_view(path).document


def create_point_measurements(*points):
    return [{"kind": "point", "points": [point.tolist()]} for point in points]


def assert_near(actual, expected):
    assert np.array(actual) == pytest.approx(np.array(expected), abs=0.002, rel=0)


@pytest.mark.parametrize(("crs", "name"), [("EPSG:5514", "scan.las"), ("EPSG:2436", "scan.laz")])
def test_every_object_follows_the_scan(tmp_path, crs, name):
    legacy, current = write_scan(tmp_path / name, crs)
    assert np.linalg.norm(legacy - current, axis=1).min() > 0.5
    camera = create_camera_entry(legacy[0] + 10 * (legacy[0] - legacy[1]), legacy[1])
    volume = {"kind": "volume", "points": legacy[:3].tolist(), "base": compute_heights(legacy, True)[0]}
    settings = {
        "sightline": [[legacy[3].tolist(), 100, 30, 90]],
        "clip": [legacy[4].tolist(), 10, 20, 30, 40],
        "sun_area": [legacy[5].tolist(), 50],
    }
    view = write_and_read_view(
        tmp_path,
        [create_layer_entry(name)],
        camera=camera,
        keyframes=[camera],
        measurements=[volume],
        settings=settings,
    )
    assert_near(view.get_objects(Measurement)[0].points, current[:3])
    assert_near(view.get_objects(Measurement)[0].base, compute_heights(current, True)[0])
    [observer], clip, area = (getattr(view.settings, key) for key in settings)
    assert_near([observer.eye, clip.centre, area.centre], current[3:6])
    assert [observer.heading, clip.heading] == pytest.approx([30, 40], abs=0.01)
    for migrated in (view.camera, *(each.camera for each in view.get_objects(Keyframe))):
        assert migrated.position + migrated.direction == pytest.approx(current[1], abs=0.05, rel=0)


def test_objects_follow_their_own_layers(tmp_path):
    first, second = (write_scan(tmp_path / f"{code}.las", f"EPSG:{code}") for code in (5514, 2436))
    distant_point = transform_to_ecef(generate_scan_positions(2), 32610)[0]
    splats = {"pivot": {"position": [0, 0, 0], "on_globe": False}}
    splats["anchor"] = {"position": second[0][7].tolist(), "on_globe": True}
    layers = [
        create_layer_entry("a.spz", placement=splats),
        *map(create_layer_entry, ("5514.las", "2436.las", "city")),
    ]
    view = write_and_read_view(
        tmp_path, layers, measurements=create_point_measurements(first[0][0], second[0][0], distant_point)
    )
    assert_near(
        [each.points[0] for each in view.get_objects(Measurement)], [first[1][0], second[1][0], distant_point]
    )
    assert_near(view.get_objects(LayerSpec)[0].placement.anchor.position, second[1][7])


def test_an_anchored_scan_keeps_its_anchor(tmp_path):
    legacy, current = write_scan(tmp_path / "scan.las", "EPSG:2436")
    placement = {"turn": [30, 0, 0], "scale": 2, "pivot": {"position": legacy[0].tolist(), "on_globe": True}}
    placement["anchor"] = {"position": [5, 6, 7], "on_globe": False}
    unmigrated = (
        write_and_read_view(tmp_path, [create_layer_entry("scan.las", placement=placement, id=0)])
        .get_objects(LayerSpec)[0]
        .placement
    )
    point = (unmigrated.compute_transform(unmigrated.pivot) @ [*legacy[1], 1])[:3]
    view = write_and_read_view(
        tmp_path,
        [create_layer_entry("scan.las", placement=placement)],
        measurements=create_point_measurements(point),
    )
    migrated = view.get_objects(LayerSpec)[0].placement
    assert_near(migrated.pivot.position, current[0])
    assert migrated.anchor == unmigrated.anchor
    assert_near(
        view.get_objects(Measurement)[0].points[0],
        (migrated.compute_transform(migrated.pivot) @ [*current[1], 1])[:3],
    )


def test_objects_follow_a_scan_whose_geotiff_keys_override_its_wkt(tmp_path):
    write_las(
        tmp_path / "scan.las", positions := generate_scan_positions(200), "EPSG:32611", {1024: 1, 3072: 32610}
    )
    measurements = create_point_measurements(transform_to_ecef(positions, 32611)[0])
    view = write_and_read_view(tmp_path, [create_layer_entry("scan.las")], measurements=measurements)
    assert_near(view.get_objects(Measurement)[0].points[0], transform_to_ecef(positions, 32610)[0])


def test_a_view_is_migrated_once(tmp_path, open_scene, monkeypatch):
    legacy, current = write_scan(tmp_path / "scan.las", "EPSG:2436")
    write_and_read_view(
        tmp_path, [create_layer_entry("scan.las")], measurements=create_point_measurements(legacy[0])
    )
    open_scene(tmp_path / "view.json").save(tmp_path / "view.json")
    monkeypatch.delattr(legacy_placement, "find_displacement")
    assert_near(read_view(tmp_path / "view.json").document.get_objects(Measurement)[0].points[0], current[0])


def test_a_scan_that_has_not_moved_changes_nothing(tmp_path):
    legacy, _ = write_scan(tmp_path / "scan.las", "EPSG:32610")
    view = write_and_read_view(
        tmp_path, [create_layer_entry("scan.las")], measurements=create_point_measurements(legacy[0])
    )
    assert view.get_objects(Measurement)[0].points[0] == tuple(legacy[0])
