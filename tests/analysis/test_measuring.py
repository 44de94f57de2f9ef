"""Tests measurements through the API, and their export."""

import csv
import json
import math

import msgspec
import numpy as np
import pytest

import viewer
from tests.builders import (
    build_box,
    build_glb,
    build_grid_tile,
    build_point_cloud,
    build_point_grid,
    build_tile,
    create_top_camera,
    write_tileset,
)
from tests.mesh_builders import build_material, build_mesh_parts, build_rectangle_tile
from tests.scene_helpers import load_view
from tests.splat_builders import build_splat_glb, create_uniform_gaussians
from viewer.geo import ellipsoid
from viewer.reports.legend import list_legends

SQUARE = [(-12, -12, 0), (12, -12, 0), (12, 12, 0), (-12, 12, 0)]
CONE_VOLUME = math.pi * 10**2 * 6 / 3
SITE_BOX = build_box((-15, 15), (-15, 15), (-7, 9))
LOCATION = np.radians([-123.07, 44.05])
ORIGIN, AXES = ellipsoid.to_ecef(*LOCATION, 120), ellipsoid.compute_enu_axes(*LOCATION)


def to_world(local):
    return ORIGIN + np.array(local, float) @ AXES


def sample_cone(count=60_000, slope=0):
    x, y = np.random.default_rng(1).uniform(-15, 15, (2, count))
    return np.column_stack([x, y, np.maximum(6 - 0.6 * np.hypot(x, y), 0) + slope * x])


def build_half_tiles(points):
    return [
        build_tile(
            build_box(span, (-15, 15), (-7, 9)), (f"{name}.pnts", build_point_cloud(points[is_in_half]))
        )
        for name, span, is_in_half in (
            ("west", (-15, 0), points[:, 0] < 0),
            ("east", (0, 15), points[:, 0] >= 0),
        )
    ]


@pytest.fixture
def globe_scene(open_scene, tmp_path):
    transform = np.vstack([np.column_stack([AXES, np.zeros(3)]), [*ORIGIN, 1]]).ravel().tolist()
    return open_scene(
        write_tileset(
            tmp_path / "data",
            build_tile(SITE_BOX, None, 9, build_half_tiles(sample_cone()), transform=transform),
        )
    )


def test_distance_between_picked_points(open_scene, tmp_path):
    ends = np.array([[-48, 0, 0], [48, 0, 28.0]])
    content = build_point_cloud(ends @ AXES, RTC_CENTER=ORIGIN.tolist())
    camera = viewer.Camera(to_world((0, 0, 200)), -AXES[2], AXES[1])
    path = write_tileset(tmp_path, build_tile({"sphere": [*ORIGIN, 60]}, content))
    scene = open_scene(path, camera=camera, point_size="8px")
    result = scene.measure(
        "distance", [scene.pick(*scene.view.project(end)).position for end in to_world(ends)]
    )
    assert [f"{each:.3f}" for each in (result.length, result.horizontal, result.vertical)] == [
        "100.000",
        "96.000",
        "28.000",
    ]


def test_height_difference_is_ellipsoidal(globe_scene):
    ends = ellipsoid.to_ecef(LOCATION[0] + np.array([0, 1e-3]), LOCATION[1], [120, 125])
    assert globe_scene.measure("height", ends).vertical == pytest.approx(5, abs=1e-6)


def test_area_is_in_plan(globe_scene):
    result = globe_scene.measure(
        "area", to_world([(0, 0, 0), (9, 0, 5), (9, 3, 1), (3, 3, 0), (3, 9, 7), (0, 9, 0)])
    )
    assert (result.area, result.perimeter) == pytest.approx((45, 36), abs=1e-3)


def test_cone_volume_on_globe(globe_scene):
    result = globe_scene.measure("volume", to_world(SQUARE))
    assert result.cut == pytest.approx(CONE_VOLUME, rel=0.005) and result.fill < 0.02
    assert result.coverage > 0.995 and result.area == pytest.approx(576) and not result.failed
    half = globe_scene.measure("volume", to_world(SQUARE), base=123)
    assert half.cut == pytest.approx(CONE_VOLUME / 8, rel=0.01)
    assert half.net == pytest.approx(CONE_VOLUME - 3 * 576, rel=0.005)


@pytest.mark.parametrize(
    ("base", "base_depth"), [("outline", 0), ("plane", 0), ("lowest", 2.4), ("highest", -2.4)]
)
def test_volume_bases_on_slope(open_scene, tmp_path, base, base_depth):
    scene = open_scene(
        write_tileset(tmp_path, build_tile(SITE_BOX, build_point_cloud(sample_cone(slope=0.2))))
    )
    result = scene.measure("volume", [(x, y, 0.2 * x) for x, y, _ in SQUARE], base=base)
    assert result.net == pytest.approx(CONE_VOLUME + base_depth * 576, rel=0.01)


def test_duplicate_points_do_not_raise_estimated_density(open_scene, tmp_path):
    scene = open_scene(
        write_tileset(
            tmp_path, build_tile(SITE_BOX, build_point_cloud(np.repeat(sample_cone(8000), 10, axis=0)))
        )
    )
    assert scene.measure("volume", SQUARE).cut == pytest.approx(CONE_VOLUME, rel=0.01)


def test_volume_is_limited_to_concave_outline(open_scene, tmp_path):
    scene = open_scene(write_tileset(tmp_path, build_tile(SITE_BOX, build_point_cloud(sample_cone()))))
    outline = [(-12, -12, 0), (12, -12, 0), (12, 0, 0), (0, 0, 0), (0, 12, 0), (-12, 12, 0)]
    assert scene.measure("volume", outline).cut == pytest.approx(0.75 * CONE_VOLUME, rel=0.01)


def test_volume_uses_full_detail_for_any_camera_and_budget(open_scene, tmp_path):
    write_tileset(
        tmp_path, build_tile(SITE_BOX, None, 1e-3, build_half_tiles(sample_cone(400_000))), "fine.json"
    )
    coarse = build_point_cloud(build_point_grid((-15, 15), (-15, 15), 8, 0.2))
    path = write_tileset(
        tmp_path, build_tile(SITE_BOX, coarse, 1e-3, [build_tile(SITE_BOX, "fine.json")]), refine="REPLACE"
    )
    scene = open_scene(path, camera=create_top_camera(900, 0), gpu_memory=2)
    assert scene.measure("volume", SQUARE).cut == pytest.approx(CONE_VOLUME, rel=0.002)
    scene.frame_all()
    assert scene.render()[..., 0].mean() > 20, "the frame draws the tiles that the volume attached"


def test_failed_tile_is_reported_and_retried(open_scene, tmp_path):
    scene = open_scene(
        write_tileset(tmp_path, build_tile(SITE_BOX, None, 9, build_half_tiles(sample_cone()))),
        camera=create_top_camera(900),
    )
    load_view(scene)
    (tmp_path / "east.pnts").rename(tmp_path / "moved")
    with pytest.warns(viewer.TileWarning, match="east.pnts"):
        result = scene.measure("volume", SQUARE)
    assert len(result.failed) == 1 and result.coverage == pytest.approx(0.5, abs=0.02)
    (tmp_path / "moved").rename(tmp_path / "east.pnts")
    scene.retry_failed()
    assert scene.result_of(scene.measurements[0]).coverage > 0.99


def test_cone_volume_from_splats(open_scene, tmp_path):
    splats = build_splat_glb(create_uniform_gaussians(sample_cone(20_000), (1, 1, 1), 0.1))
    scene = open_scene(write_tileset(tmp_path, build_tile(SITE_BOX, ("a.glb", splats))))
    assert scene.measure("volume", SQUARE).cut == pytest.approx(CONE_VOLUME, rel=0.01)


def test_mesh_pyramid_volume_and_section(open_scene, tmp_path):
    fan = np.array([(0, 0, 6), (-9, -9, 0), (9, -9, 0), (9, 9, 0), (-9, 9, 0), (-9, -9, 0)], "f4")
    parts = [
        build_tile(SITE_BOX, build_glb(*build_mesh_parts(fan, build_material((9, 9, 9))))),
        build_rectangle_tile((-15, 15), (-15, 15)),
    ]
    scene = open_scene(write_tileset(tmp_path, build_tile(SITE_BOX, None, 9, parts)))
    result = scene.measure("volume", SQUARE)
    assert result.cut == pytest.approx(18**2 * 2, rel=0.001) and result.coverage == 1
    section = scene.measure("section", [(-6, 3, 0), (12, 3, 0)])
    is_roof = section.heights > 1e-6
    assert section.heights[is_roof] == pytest.approx(
        np.minimum(6 - np.abs(section.stations[is_roof] - 6) / 1.5, 4)
    )
    assert section.stations[[0, -1]] == pytest.approx((0, 18), abs=1e-6) and is_roof.sum() > 1000


@pytest.mark.parametrize(
    ("options", "title", "meters_per_unit"),
    [({}, "m", 1), ({"units": "us-ft"}, "us-ft", 1200 / 3937), ({"crs": "2994"}, "ft", 0.3048)],
)
def test_height_legend_uses_unit_of_picked_height(globe_scene, options, title, meters_per_unit):
    for name, value in (
        options | {"color_by": "height", "color_range": (120 / meters_per_unit, 126 / meters_per_unit)}
    ).items():
        setattr(globe_scene.settings, name, value)
    globe_scene.viewport.update_plan()
    [legend] = list_legends(globe_scene.viewport)
    assert legend.title == f"Ellipsoidal height, {title}"
    assert legend.value_range == pytest.approx((120 / meters_per_unit, 126 / meters_per_unit))
    assert globe_scene.viewport.plan.color_mapping.value_range == pytest.approx((120, 126))


def test_section_along_polyline(open_scene, tmp_path):
    scene = open_scene(write_tileset(tmp_path, build_grid_tile((0, 20), (0, 20), 3, 1)))
    section = scene.measure("section", [(0, 0.7, 0), (10.2, 0.7, 9), (10.2, 5.2, 0)], width=0.8)
    assert section.length == pytest.approx(14.7) and (section.heights == 3).all()
    assert section.stations == pytest.approx([*np.arange(10) + 0.5, 11, 12, 13, 14])
    assert section.offsets == pytest.approx([0.2] * 10 + [0.3] * 4)


def test_section_reports_active_filters(open_scene, tmp_path):
    scene = open_scene(write_tileset(tmp_path, build_grid_tile((0, 20), (0, 20), 3, 1)), clip="0,0,0,10,0,0")
    section = scene.measure("section", [(0, 0.5, 0), (20, 0.5, 0)], width=0.8)
    assert (len(section.stations), section.filtered_by) == (5, ["clip"])
    viewer.save_measurements(scene, tmp_path / "section.csv")
    [row] = csv.DictReader((tmp_path / "section.csv").read_text().splitlines())
    assert row["filtered_by"] == "clip"


@pytest.mark.parametrize(
    ("kind", "points", "options", "expected_message"),
    [
        ("angle", SQUARE, {}, "no measurement"),
        ("height", SQUARE, {}, "takes 2 points"),
        ("area", [SQUARE[n] for n in (0, 2, 1, 3)], {}, "crosses itself"),
        ("volume", [SQUARE[0]] * 3, {}, "area of 0; expected more"),
        ("volume", SQUARE, {"base": "floor"}, "one of outline"),
        ("section", [(0, 0, 0), (0, 0, 5)], {}, "positive length"),
        ("distance", [(0, 0, 0), (0, math.nan, 5)], {}, "a number"),
    ],
)
def test_invalid_measurement_raises_usage_error(
    open_scene, tmp_path, kind, points, options, expected_message
):
    scene = open_scene(write_tileset(tmp_path, build_grid_tile((0, 20), (0, 20), 3, 1)))
    with pytest.raises(viewer.UsageError, match=expected_message):
        scene.measure(kind, points, **options)
    assert scene.measurements == []


def test_measurements_round_trip_through_json():
    measurements = [viewer.Measurement("volume", np.array(SQUARE), "Pile", base) for base in ("plane", 3)]
    assert (
        msgspec.json.decode(msgspec.json.encode(measurements), type=list[viewer.Measurement]) == measurements
    )
    with pytest.raises(msgspec.ValidationError, match="takes 3"):
        msgspec.json.decode(b'{"kind": "area", "points": []}', type=viewer.Measurement)


def test_csv_and_geojson_exports(globe_scene, tmp_path):
    globe_scene.settings.crs, globe_scene.settings.units = 32610, "ft"
    globe_scene.measure("distance", to_world([(0, 0, 0), (3.048, 0, 0)]), "=1+1, 北")
    globe_scene.measure("volume", to_world(SQUARE[::-1]))
    globe_scene.measure("point", [ORIGIN])
    viewer.save_measurements(globe_scene, csv_path := tmp_path / "m.csv")
    line, pile, point = csv.DictReader(csv_path.read_text("utf-8").splitlines())
    assert (line["name"], line["length"], line["unit"]) == ("'=1+1, 北", "10.0", "ft")
    assert (
        float(pile["cut"]) == pytest.approx(CONE_VOLUME / 0.3048**3, rel=0.01) and pile["name"] == "Volume 1"
    )
    assert point["wkt"].startswith("POINT Z (494") and point["height_datum"] == "WGS 84 ellipsoid"
    with pytest.raises(viewer.ViewerError, match="exists"):
        viewer.save_measurements(globe_scene, csv_path)

    viewer.save_measurements(globe_scene, geojson_path := tmp_path / "m.geojson")
    _, pile, point = json.loads(geojson_path.read_text())["features"]
    assert point["geometry"]["coordinates"] == [-123.07, 44.05, 120]
    [ring] = pile["geometry"]["coordinates"]
    x, y, _ = (np.array(ring) - ring[0]).T
    assert ring[0] == ring[-1] and x[:-1] @ y[1:] > x[1:] @ y[:-1], "closed and counterclockwise"

    section = globe_scene.measure("section", to_world([(-12, 0, 0), (12, 0, 0)]), width=0.2)
    viewer.save_section(globe_scene, section, section_path := tmp_path / "s.csv")
    top = max(csv.DictReader(section_path.read_text().splitlines()), key=lambda row: float(row["height"]))
    assert (float(top["station"]), float(top["height"])) == pytest.approx(
        (12 / 0.3048, 126 / 0.3048), abs=0.6
    )


def test_results_track_layers_and_round_trip_through_saved_view(globe_scene, open_scene, tmp_path):
    before = globe_scene.measure("volume", to_world(SQUARE), "Pile", base="plane")
    globe_scene.layers[0].placement = viewer.Placement((0, 0, 1))
    raised = globe_scene.result_of(globe_scene.measurements[0])
    assert raised.net == pytest.approx(before.net, rel=0.001)
    globe_scene.save(tmp_path / "view.json")
    reopened = open_scene(tmp_path / "view.json")
    assert (
        reopened.measurements == globe_scene.measurements
        and reopened.result_of(reopened.measurements[0]) == raised
    )
    reopened.layers[0].visible = False
    assert reopened.result_of(reopened.measurements[0]).coverage == 0
