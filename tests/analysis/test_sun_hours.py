"""Tests hours of sun at positions and as a map, and the tables of positions that the command reads."""

import csv
import io
import json
import math
from datetime import date
from unittest.mock import patch

import numpy as np
import pytest

import viewer
from tests.analysis.wall_scenes import CONTENT_KINDS, GRAY, write_wall_scene
from tests.builders import (
    build_box,
    build_point_grid,
    build_tile,
    create_top_camera,
    sample_colors,
    write_tileset,
)
from tests.scene_helpers import load_view
from tests.splat_builders import build_splat_glb, create_uniform_gaussians
from viewer.analysis.context import AnalysisContext
from viewer.analysis.sun_hours import compute_sun_hours
from viewer.core.diagnostics import Failure
from viewer.core.tasks import TaskScheduler
from viewer.formats.position_table import read_position_table

SOLSTICE = "2026-06-21"


def compute_expected_hours(latitude, distance, height=3, half_length=40):
    """Compute the expected hours from the hour angle, independently of the viewer's sun model."""
    hour_angle, declination, latitude = (
        np.linspace(-np.pi, np.pi, 14400),
        math.radians(23.437),
        math.radians(latitude),
    )
    west = math.cos(declination) * np.sin(hour_angle)
    north = math.cos(latitude) * math.sin(declination) - math.sin(latitude) * math.cos(declination) * np.cos(
        hour_angle
    )
    up = math.sin(latitude) * math.sin(declination) + math.cos(latitude) * math.cos(declination) * np.cos(
        hour_angle
    )
    is_shaded = (west > 0) & (distance * up < height * west) & (distance * np.abs(north) < half_length * west)
    return 24 * ((up > 0) & ~is_shaded).mean()


@pytest.mark.parametrize("kind", CONTENT_KINDS)
def test_hours_beside_a_wall_match_the_analytic_value(tmp_path, open_scene, kind):
    scene = open_scene(write_wall_scene(tmp_path, kind), location="10,48")
    distances = [1.5, 4, 12]
    results = scene.sun_hours(SOLSTICE, [(x, 0, 0) for x in distances])
    assert [each.hours for each in results] == pytest.approx(
        [compute_expected_hours(48, x) for x in distances], abs=0.25
    )


@pytest.mark.parametrize("kind", CONTENT_KINDS)
def test_sun_map_matches_analytic_value_and_colors_image(tmp_path, open_scene, kind):
    scene = open_scene(
        write_wall_scene(tmp_path, kind), location="10,48", sun_hours=SOLSTICE, sun_area="5,0,0,30"
    )
    scene.camera = create_top_camera(height=60)
    near, far = sample_colors(scene, scene.render(), [(1.5, 0, 0), (25, 0, 0)]).astype(int)
    assert far[1] > near[1] + 50
    splat_radius = 0.14 * (kind == "splats")  # How far these splats are over half opaque.
    for x in (1.5, 4, 12):
        assert scene.sample_sun_map(np.array([x, 0, 0])) == pytest.approx(
            compute_expected_hours(48, x - splat_radius, 3 + splat_radius), abs=0.25
        )
    assert scene.sample_sun_map(np.array([-35, 0, 0])) is None
    assert scene.sample_sun_map(np.array([10, 0, 6])) is None


def test_polar_day_and_night(tmp_path, open_scene):
    scene = open_scene(write_wall_scene(tmp_path, top=0), location="15,78", sun_hours="2026-12-21")
    assert [scene.sun_hours(day, [(0, 0, 0)])[0].hours for day in (SOLSTICE, "2026-12-21")] == [24, 0]
    scene.render()
    assert scene.sample_sun_map(np.zeros(3)) == 0


def test_hours_are_independent_of_other_positions(tmp_path, open_scene):
    scene = open_scene(write_wall_scene(tmp_path), location="-170,-35")
    positions = [(2, 1, 0), (30, 30, 0), (3, 5, 1), (100, 0, 0)]
    results = scene.sun_hours(SOLSTICE, positions)
    assert results[0] == scene.sun_hours(SOLSTICE, positions[:1])[0]
    assert [each.scanned for each in results] == [True, True, True, False]
    assert results[1].left_data_hours > results[0].left_data_hours
    assert results[3].left_data_hours == results[3].hours


def test_data_off_the_globe_needs_a_location(tmp_path, open_scene):
    with pytest.raises(viewer.UsageError, match="--location"):
        open_scene(write_wall_scene(tmp_path)).sun_hours(SOLSTICE, [(0, 0, 0)])


def test_sun_command_accepts_position_or_table(tmp_path, tileview):
    arguments = (
        "sun",
        write_wall_scene(tmp_path / "wall", step=0.5),
        "--date",
        SOLSTICE,
        "--location",
        "10,48",
    )
    hours = json.loads(tileview(*arguments, "--at", "4,0,0", "--json").stdout)["hours"]
    assert hours == pytest.approx(compute_expected_hours(48, 4), abs=0.25)
    (tmp_path / "beds.csv").write_text("name,x,y,z\n=cmd(),4,0,0\nbed,-12,0,0\n")
    rows = list(csv.DictReader(io.StringIO(tileview(*arguments, "--points", "beds.csv").stdout)))
    assert [(row["name"], row["x"]) for row in rows] == [("'=cmd()", "4"), ("bed", "-12")]
    assert float(rows[0]["hours"]) == hours
    (tmp_path / "beds.csv").write_text("sep=;\nname;x;y;z\nrose\xa0bed;-4,5;0;0\n", "utf-8")
    assert (
        tileview(*arguments, "--points", "beds.csv")
        .stdout.splitlines()[1]
        .startswith("rose\xa0bed;-4,5;0;0;12,")
    )


@pytest.mark.parametrize(
    "text",
    [
        "1.5,2,3\n4,5,6",
        "\ufeffX,Y,Z\r\n1.5,2,3\r\n\r\n4,5,6\r\n,,\r\n",
        'z, "a, b", y, x\n3, "c, d", 2, 1.5\n6,,5,4\n',
        "x;y;z\n1,5;2;3\n4;5;6\n",
        "1,5;2,0;3,0\n4;5;6\n",
        "x\ty\tz\n1.5\t2\t3\n4\t5\t6\n",
    ],
)
def test_table_dialects_give_same_positions(tmp_path, text):
    (path := tmp_path / "positions.csv").write_bytes(text.encode())
    assert read_position_table(path).positions == [(1.5, 2, 3), (4, 5, 6)]


def test_table_accepts_longitude_and_latitude(tmp_path):
    (path := tmp_path / "positions.csv").write_text("Latitude,Longitude,Height\n0,90,3\n")
    assert read_position_table(path).positions[0] == pytest.approx((0, 6378140, 0), abs=1e-6)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "0 places"),
        (b"a,b,c\n1,2,3", "column"),
        (b"x,y,z\n1,2", "line 2 has 2 cells"),
        (b"1,2,3,4", "line 1 has 4 cells"),
        (b"x,y,z\n1,2,3\n1,two,3", "line 3"),
        (b"lon,lat,height\n10,95,0", "-90 to 90"),
        ("name,x,y,z\né,1,2,3".encode("cp1252"), "UTF-8"),
    ],
)
def test_invalid_table_error_names_cause(tmp_path, data, cause):
    (path := tmp_path / "positions.csv").write_bytes(data)
    with pytest.raises(viewer.DataError, match=cause):
        read_position_table(path)


def test_interrupted_sun_map_is_recomputed(tmp_path, open_scene):
    scene = open_scene(write_wall_scene(tmp_path, "points"), location="10,48")
    scene.settings.sun_hours, scene.settings.sun_area = SOLSTICE, "5,0,0,30"
    with (
        patch.object(AnalysisContext, "render_depth", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        load_view(scene)
    load_view(scene)
    assert scene.sample_sun_map(np.array([4, 0, 0])) == pytest.approx(compute_expected_hours(48, 4), abs=0.5)


def test_result_lists_failed_conversion(tmp_path, open_scene):
    context = open_scene(
        write_wall_scene(tmp_path, "points"), location="10,48"
    ).engine.create_analysis_context()
    context.failed = {preview := Failure("scan.laz", "its conversion was cancelled")}
    steps = compute_sun_hours(context, date(2026, 12, 21), np.array([[4.0, 0, 0]]))
    [result] = TaskScheduler(context.resources.gpu.make_current).run_until_complete(steps)
    assert result.failed == [preview]


def test_thick_splat_surface_does_not_self_shadow(tmp_path, open_scene):
    random, ground = np.random.default_rng(0), build_point_grid((-6, 6), (-6, 6), 0, 0.2)
    centers = ground + random.uniform(-1, 1, ground.shape) * (0.1, 0.1, 0.15)
    layer = build_tile(
        build_box((-6, 6), (-6, 6), (-1, 1)), build_splat_glb(create_uniform_gaussians(centers, GRAY, 0.12))
    )
    scene = open_scene(write_tileset(tmp_path, layer), location="10,58")
    results = scene.sun_hours("2026-12-21", random.uniform(-1, 1, (5, 3)) * (1, 1, 0))
    assert [each.hours for each in results] == pytest.approx([results[0].daylight_hours] * 5, abs=0.1)
