"""Tests the grid, unit and height datum that picks, exports, legends and saved views use."""

import csv
import json
import re
import struct

import numpy as np
import pytest
from pyproj import CRS

import viewer
from tests.scan_builders import generate_scan_positions, read_converted_scan, write_las
from viewer.geo import ellipsoid
from viewer.reports import measurement_text
from viewer.reports.legend import list_legends

FOOT, US_FOOT = 0.3048, 1200 / 3937
UTM, OREGON_FEET = generate_scan_positions(300), generate_scan_positions(300, (1_312_000, 849_000, 400))


def get_world_positions(scene):
    return read_converted_scan(scene.layers[0].converted_source.tileset_path.parent).positions


def read_rows(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def edit_json(path, edit):
    edit(document := json.loads(path.read_text()))
    path.write_text(json.dumps(document))


@pytest.fixture
def feet_scan(tmp_path):
    return write_las(tmp_path / "feet.las", OREGON_FEET, "EPSG:2994")


@pytest.mark.parametrize(
    ("positions", "declared", "code", "units", "datum"),
    [
        (OREGON_FEET, {"crs": "EPSG:2994"}, "2994", ("ft", "ft"), "unknown"),
        (OREGON_FEET, {"keys": {3072: 2993, 3076: 9002}}, None, ("ft", "ft"), "unknown"),
        (UTM, {"crs": "EPSG:26910+6360"}, "26910", ("m", "us-ft"), "NAVD88 height"),
        (UTM, {"keys": {3072: 26910, 4096: 5030}}, "26910", ("m", "m"), "NAD83 ellipsoid"),
        (UTM, {"crs": CRS(32610).to_3d().to_wkt()}, "32610", ("m", "m"), "WGS 84 ellipsoid"),
        (
            generate_scan_positions(300, (448_000, 4_418_000, 50)),
            {"crs": "EPSG:2436"},
            "2436",
            ("m", "m"),
            "unknown",
        ),
        (
            generate_scan_positions(300, (-740_000, -1_045_000, 250)),
            {"crs": "EPSG:5514"},
            "5514",
            ("m", "m"),
            "unknown",
        ),
        (OREGON_FEET, {"keys": {1024: 1, 3076: 9003}}, None, ("us-ft", "us-ft"), "data's own zero"),
        (OREGON_FEET, {"crs": 'LOCAL_CS["site",UNIT["foot",0.3048]]'}, None, ("ft", "ft"), "data's own zero"),
        (OREGON_FEET, {}, None, ("units", "units"), "data's own zero"),
    ],
)
def test_a_scan_opens_in_its_own_coordinates(tmp_path, open_scene, positions, declared, code, units, datum):
    scene = open_scene(write_las(tmp_path / "scan.las", positions, **declared))
    coordinates = scene.coordinates
    assert np.abs(coordinates(get_world_positions(scene)) - positions).max() < 1e-4
    assert (coordinates.unit, coordinates.height_unit, coordinates.datum) == (*units, datum)
    assert re.findall(r"EPSG:(\d+)", coordinates.system) == [code] * bool(code)


def test_a_declared_local_unit_is_converted(tmp_path, open_scene):
    scene = open_scene(write_las(tmp_path / "scan.las", OREGON_FEET, keys={3076: 9002}), units="m")
    assert scene.coordinates([10, 20, 30]) == pytest.approx(np.array([10, 20, 30]) * FOOT)


def test_a_converted_tileset_shows_its_own_heights_without_the_geoid_grid(tmp_path, open_scene):
    grid = tmp_path / "geoid.gtx"
    grid.write_bytes(struct.pack(">4d2i9f", 43, -124, 1, 1, 3, 3, *range(-40, -13, 3)))
    path = write_las(tmp_path / "scan.las", UTM, "EPSG:26910+6360")
    tileset = viewer.convert_files(path, tmp_path / "tiles", geoid=grid).tileset
    grid.unlink()
    scene, world_positions = open_scene(tileset), read_converted_scan(tileset.parent).positions
    assert (
        np.abs(scene.coordinates(world_positions) - UTM).max() < 1e-4
        and scene.coordinates.datum == "NAVD88 height"
    )
    scene.settings.crs = "26910+5703"
    assert scene.coordinates(world_positions)[:, 2] == pytest.approx(UTM[:, 2] * US_FOOT, abs=1e-4)
    scene.settings.crs = 4326
    assert scene.coordinates(world_positions)[:, 2] == pytest.approx(
        ellipsoid.to_geodetic(world_positions)[2]
    )
    assert scene.coordinates.datum == "WGS 84 ellipsoid"
    scene.settings.crs = None
    scene.add(write_las(tmp_path / "other.las", UTM, CRS(32610).to_3d().to_wkt()))
    assert scene.coordinates.datum == "WGS 84 ellipsoid" and "share a datum" in scene.coordinates.remarks[0]


def test_an_undeclared_datum_is_never_reported_as_ellipsoidal(tmp_path, open_scene, feet_scan, tileview):
    scene = open_scene(feet_scan, color_by="height")
    scene.measure("point", get_world_positions(scene)[:1])
    assert list_legends(scene.viewport)[0].title == "Height (datum unknown), ft"
    assert list_legends(scene.viewport)[0].value_range == pytest.approx((400, 420), abs=1)
    viewer.save_measurements(scene, tmp_path / "m.geojson")
    viewer.save_measurements(scene, tmp_path / "m.csv")
    [feature] = json.loads((tmp_path / "m.geojson").read_text())["features"]
    assert feature["properties"]["height"] == pytest.approx(OREGON_FEET[0, 2], abs=1e-3)
    assert feature["properties"]["geometry_height_datum"] == "unknown"
    assert read_rows(tmp_path / "m.csv")[0]["height_datum"] == "unknown"
    report = tileview("info", feet_scan).stdout
    assert "ft (datum unknown)" in report and "ellipsoid" not in report
    scene.settings.crs = "26910+5703"
    assert scene.coordinates.datum == "unknown" and "not converted" in scene.coordinates.remarks[-1]


@pytest.mark.parametrize(
    ("extras", "datum"), [({}, "WGS 84 ellipsoid"), ({"heightDatum": "NAVD88"}, "NAVD88")]
)
def test_a_tileset_from_an_earlier_release_opens_in_wgs_84(tmp_path, open_scene, feet_scan, extras, datum):
    tileset = viewer.convert_files(feet_scan, tmp_path / "tiles").tileset
    edit_json(tileset, lambda document: document["asset"].update(extras=extras))
    scene = open_scene(tileset)
    assert (scene.coordinates.system, scene.coordinates.unit, scene.coordinates.datum) == (
        "WGS 84",
        "m",
        datum,
    )
    assert scene.render()[..., :3].any() and not scene.failed


@pytest.mark.parametrize("pipeline", ["proj=nonsense", "proj=hgridshift grids=./local.gsb"])
def test_an_unusable_pipeline_falls_back_to_wgs_84(tmp_path, open_scene, feet_scan, pipeline):
    tileset = viewer.convert_files(feet_scan, tmp_path / "tiles").tileset
    edit_json(tileset, lambda document: document["asset"]["extras"]["sourceSystem"].update(pipeline=pipeline))
    coordinates = open_scene(tileset).coordinates
    assert (coordinates.system, coordinates.datum) == ("WGS 84", "unknown")
    assert "cannot run" in coordinates.remarks[0]


def test_layers_with_different_systems_are_reported(tmp_path, open_scene, feet_scan):
    other = write_las(tmp_path / "utm.las", UTM, "EPSG:26910+5703")
    scene = open_scene(feet_scan, other, color_by="height")
    assert "EPSG:2994" in scene.coordinates.system
    assert list_legends(scene.viewport)[0].title == "Height (mixed datums), ft"
    assert all(phrase in " ".join(scene.remarks) for phrase in ("height datums differ", "grids differ"))
    scene.layers[0].visible = False
    assert "EPSG:26910" in scene.coordinates.system and scene.coordinates.datum == "NAVD88 height"
    conversion = viewer.convert_files([feet_scan, other], tmp_path / "tiles", geoid="keep")
    assert "height datums differ" in conversion.remarks[-1]
    assert open_scene(conversion.tileset).coordinates.datum == "NAVD88 height and unknown"


def test_geometry_is_in_the_unit_of_its_crs(tmp_path, open_scene):
    scene = open_scene(write_las(tmp_path / "scan.las", UTM, "EPSG:26910"), crs=26910, units="ft")
    world_positions = get_world_positions(scene)
    scene.measure("point", world_positions[:1])
    viewer.save_measurements(scene, tmp_path / "m.csv")
    [row] = read_rows(tmp_path / "m.csv")
    assert list(map(float, re.findall(r"[\d.]+", row["wkt"]))) == pytest.approx(UTM[0], abs=1e-3)
    assert (row["grid_unit"], row["wkt_height_unit"], row["height_unit"]) == ("m", "m", "ft")
    assert float(row["height"]) == pytest.approx(UTM[0, 2] / FOOT, abs=1e-3)
    position_rows = measurement_text.format_position_rows(world_positions[0], scene.coordinates)
    assert [text.split()[1] for text in position_rows.values()] == ["m", "m", "ft"]
    viewer.save_section(scene, scene.measure("section", world_positions[:2], width=5), tmp_path / "s.csv")
    row = read_rows(tmp_path / "s.csv")[0]
    assert np.abs(UTM[:, :2] - [float(row["easting"]), float(row["northing"])]).max(axis=1).min() < 1e-3


def test_the_color_range_is_in_the_display_unit(open_scene, feet_scan):
    feet = open_scene(feet_scan, color_by="height", units="ft", color_range="400,500")
    meters = open_scene(feet_scan, color_by="height", units="m", color_range="121.92,152.4")
    assert list_legends(feet.viewport)[0].value_range == (400, 500)
    assert (
        feet.viewport.plan.color_mapping.value_range
        == meters.viewport.plan.color_mapping.value_range
        == (121.92, 152.4)
    )
    intensity = open_scene(feet_scan, color_by="intensity", color_range="0,9")
    assert intensity.viewport.plan.color_mapping.value_range == (0, 9)


def test_a_saved_view_stores_its_color_range_in_world_meters(tmp_path, open_scene, feet_scan):
    settings = {"color_by": "height", "color_range": [121.92, 152.4]}
    view = tmp_path / "view.json"
    view.write_text(
        json.dumps({"tileview_view": 1, "layers": [{"source": "feet.las"}], "settings": settings})
    )
    scene = open_scene(view)
    assert (scene.settings.color_range, scene.viewport.plan.color_mapping.value_range) == (
        (400, 500),
        (121.92, 152.4),
    )
    assert list_legends(open_scene(view, units="m").viewport)[0].value_range == (121.92, 152.4)
    assert list_legends(open_scene(view, color_range="410,420").viewport)[0].value_range == (410, 420)
    scene.save(view)
    assert json.loads(view.read_text())["settings"]["color_range"] == [121.92, 152.4]
    scene.replace(view)
    assert scene.settings.color_range == (400, 500)
