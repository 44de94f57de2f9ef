"""Tests lines of sight and viewsheds against scenes with known geometry."""

import json
from dataclasses import asdict

import numpy as np
import pytest

import viewer
from tests.analysis.wall_scenes import (
    CONTENT_KINDS,
    GRAY,
    GROUND_BOUNDS,
    build_surface_tile,
    create_house,
    sample_wall,
    write_wall_scene,
)
from tests.builders import (
    build_box,
    build_grid_tile,
    build_point_cloud,
    build_point_grid,
    build_tile,
    create_top_camera,
    sample_colors,
    write_tileset,
)
from tests.mesh_builders import build_corners
from tests.splat_builders import build_splat_glb, create_uniform_gaussians


def read_tints(scene, positions):
    """Return 1 for each of `positions` that is drawn as visible, -1 for hidden and 0 for out of range."""
    red, green, _ = sample_colors(scene, scene.render(), positions).astype(int).T
    return np.sign(green - red) * (np.abs(green - red) > 30)


@pytest.mark.parametrize("kind", CONTENT_KINDS)
def test_wall_occludes_predicted_strip(tmp_path, open_scene, each_rasterizer, kind):
    # From 9 m up and 20 m back, a 3 m wall hides 10 m.
    scene = open_scene(write_wall_scene(tmp_path, kind), sightline="-20,0,9,50", size=(800, 240))
    scene.camera = create_top_camera(5, 0, 12)
    xs = np.arange(-10, 20, 0.05)
    tints = read_tints(scene, [(x, 0.1, 0) for x in xs])
    tolerance = 0.8 if kind == "splats" else 0.4  # A splat wall is its splats' radius taller.
    assert (tints[(xs < -2.5) | (xs > 10 + tolerance)] == 1).all()
    assert (tints[(xs > 2.5) & (xs < 10 - tolerance)] == -1).all()
    assert not scene.line_of_sight((-20, 0, 9), (10 - 2 * tolerance, 0, 0)).visible
    assert scene.line_of_sight((-20, 0, 9), (10 + tolerance, 0, 0)).visible


@pytest.mark.parametrize("kind", CONTENT_KINDS)
def test_visible_fraction_is_area_outside_occluded_strip(tmp_path, open_scene, kind):
    x, y = np.meshgrid(*[np.arange(-34.95, 35, 0.1)] * 2)
    expected = 1 - ((x > 4) & (x < 6))[np.hypot(x, y) < 35].mean()
    viewshed = open_scene(write_wall_scene(tmp_path, kind), sightline=(-4, 0, 9, 35)).viewshed()
    assert viewshed.visible_share == pytest.approx(expected, abs=0.012)
    assert viewshed.observers[0].unknown_share < 0.01


def test_sparse_wall_occludes_fully(tmp_path, open_scene, each_rasterizer):
    scene = open_scene(write_wall_scene(tmp_path, wall_step=1, top=10), sightline="-3,0,1.7,35,90,80")
    sector_area_before_wall = 9 * np.tan(np.radians(40))
    assert scene.viewshed().visible_area < sector_area_before_wall * 1.2
    random = np.random.default_rng(1)
    for y, z in random.uniform((-20, 1), (20, 9), (12, 2)):
        result = scene.line_of_sight((-10, y, z), (10, -y / 2, 10 - z))
        assert not result.visible
        assert result.blocked_at[0] == pytest.approx(0, abs=1)


@pytest.mark.parametrize("kind", CONTENT_KINDS)
@pytest.mark.parametrize("slope", [0, 0.3])
def test_open_ground_does_not_self_occlude_at_grazing_angles(tmp_path, open_scene, kind, slope):
    random, tilt = np.random.default_rng(2), np.array([[1, 0, slope], [0, 1, 0], [0, 0, 1]], "f4")
    ground = build_point_grid((-200, 200), (-20, 20), 0, 0.5)
    ground += random.normal(0, (0.08, 0.08, 0.02), ground.shape)
    part = build_surface_tile(kind, ground @ tilt, build_corners((-200, 200), (-20, 20)) @ tilt, 0.5)
    start, end = np.array([[-190, 0, 0], [190, 3, 0]]) @ tilt
    scene = open_scene(write_tileset(tmp_path, part), sightline=(np.add(start, (0, 0, 1.7)), 400))
    assert scene.viewshed().visible_share > 0.995
    assert scene.line_of_sight(start, end).visible
    image = scene.render().astype(int)
    assert (image[..., 0] > image[..., 1] + 30).sum() < 0.005 * (image[..., 1] > image[..., 0] + 30).sum()


@pytest.mark.parametrize("kind", CONTENT_KINDS)
def test_endpoint_is_not_occluded_by_its_own_surface(tmp_path, open_scene, kind):
    ceiling = build_surface_tile(
        kind, build_point_grid((10, 30), (-10, 10), 8, 0.2), build_corners((10, 30), (-10, 10), 8), 0.2
    )
    scene = open_scene(write_wall_scene(tmp_path, kind, top=6, extra_tiles=[ceiling]))
    for start, end in [((0, 0, 3), (-5, 30, 0)), ((0, 0, 3), (6, 30, 0)), ((20, 0, 8), (25, 20, 0))]:
        assert scene.line_of_sight(start, end).visible
        assert scene.line_of_sight(end, start).visible
    crossing = scene.line_of_sight((-10, 0, 0), (10, 0, 0))
    assert crossing.blocked_distance == pytest.approx(10, abs=0.5)
    scene.settings.sightline = "0,0,3,30,270,120"
    assert scene.viewshed().visible_share > 0.99


def test_hill_occludes_line_between_its_slopes(tmp_path, open_scene):
    hill = build_point_grid(*GROUND_BOUNDS, 0, 0.25)
    hill[:, 2] = 10 - np.abs(hill[:, 0]) / 4
    scene = open_scene(write_tileset(tmp_path, build_surface_tile("points", hill, None, 0.25)))
    assert not scene.line_of_sight((-20, 0, 5), (20, 0, 5)).visible
    assert scene.line_of_sight((-20, 0, 5), (-30, 20, 2.5)).visible


def test_observers_combine_and_respect_field_of_view(tmp_path, open_scene):
    scene = open_scene(write_wall_scene(tmp_path, top=8), sightline=["-10,0,2,25", "10,0,2,25,270,90"])
    scene.camera = create_top_camera()
    assert read_tints(scene, [(-20, 0, 0), (5, 0, 0), (5, 15, 0), (30, 0, 0)]).tolist() == [1, 1, -1, 0]
    viewshed = scene.viewshed()
    assert viewshed.visible_share == pytest.approx(
        viewshed.observers[0].visible_share + 100 / (np.pi * 625), abs=0.02
    )
    scene.settings.sightline = None
    assert not read_tints(scene, [(-20, 0, 0), (5, 15, 0)]).any()


def test_unscanned_ground_is_unknown(tmp_path, open_scene):
    scene = open_scene(write_wall_scene(tmp_path, top=0), sightline="40,0,2,30")
    [observer] = scene.viewshed().observers
    assert (observer.visible_share, observer.unknown_share) == (1, pytest.approx(0.5, abs=0.01))
    assert not scene.line_of_sight((0, 0, 2), (30, 0, 2)).left_data
    leaving = scene.line_of_sight((0, 0, 2), (100, 0, 2))
    assert leaving.left_data
    assert leaving.unscanned_length == pytest.approx(60, abs=0.5)
    scene.settings.sightline = "400,0,2,30"
    assert scene.viewshed().visible_share is None


def write_rough_terrain(directory):
    random = np.random.default_rng(3)

    def build_patch(x, y, step, **options):
        points = build_point_grid(x, y, 0, step)
        points += random.uniform(-0.3, 0.3, points.shape) * step
        points[:, 2] = 2 * np.sin(points[:, 0] / 5) * np.cos(points[:, 1] / 7)
        return build_tile(build_box(x, y, (-2, 2)), build_point_cloud(points), **options)

    leaves = [
        build_patch((x, x + 20), (y, y + 20), 0.1) for x in range(-40, 40, 20) for y in range(-40, 40, 20)
    ]
    return write_tileset(directory, build_patch(*GROUND_BOUNDS, 2, error=10, children=leaves))


def test_results_are_independent_of_camera_size_budget_and_display_settings(
    tmp_path, open_scene, each_rasterizer
):
    path, results = write_rough_terrain(tmp_path), []
    upward_camera = viewer.Camera((0, 0, 500), (0, 0, 1), (0, 1, 0))
    for options in (
        {},
        {"camera": upward_camera, "size": (64, 48), "gpu_memory": 2, "point_size": 4, "sse": 500},
    ):
        scene = open_scene(path, sightline="3,4,3,40", location="0,50", **options)
        scene.render()
        sight, [sun] = (
            scene.line_of_sight((-30, 0, 1), (30, 5, 1)),
            scene.sun_hours("2026-12-21", [(-7.9, 0, -2)]),
        )
        results.append([asdict(each) for each in (scene.viewshed(), sight, sun)])
    assert results[0] == results[1]
    assert 0.1 < results[0][0]["visible_share"] < 0.9


def test_coarse_parent_beside_line_does_not_occlude_it(tmp_path, open_scene):
    wall = build_tile(
        build_box((0, 0), (1, 41), (0, 40)), build_point_cloud(sample_wall(0, (1, 41), 40, 0.25))
    )
    root = build_tile(
        build_box((0, 0), (-41, 41), (0, 40)),
        build_point_cloud(sample_wall(0, (1, 41), 40, 8) - (0, 3.9, 0)),
        10,
        [wall],
    )
    scene = open_scene(write_tileset(tmp_path, root))
    assert scene.line_of_sight((-30, -3, 20), (30, -3, 20)).visible


def test_sight_command_reports_only_relevant_failed_tiles(tmp_path, tileview):
    path = write_wall_scene(
        tmp_path / "wall", extra_tiles=[build_tile(build_box((20, 22), (20, 22), (0, 5)), "missing.pnts")]
    )
    process = tileview("sight", path, "--from", "-10,0,1", "--to", "10,0,1", "--json")
    report = json.loads(process.stdout)
    assert (process.returncode, report["visible"]) == (0, False)
    assert report["blocked_at"] == pytest.approx([0, 0, 1], abs=0.05)
    process = tileview("sight", path, "--from", "10,10,1", "--to", "30,30,1")
    assert process.returncode == 3
    assert "may be wrong" in process.stdout
    assert "missing.pnts" in process.stderr


def test_render_reports_the_viewshed(tmp_path, tileview):
    observers = "--sightline", "-10,0,2,5", "--sightline", "10,0,2,5,0,90"
    process = tileview(
        "render", write_wall_scene(tmp_path / "wall"), "-o", "a.png", "--stats", "a.json", *observers
    )
    assert "100.0% of the scanned ground" in process.stdout
    report = json.loads((tmp_path / "a.json").read_text())["viewshed"]
    assert report["visible_area"] == pytest.approx(1.25 * np.pi * 25, rel=0.01)


def test_positions_accept_geographic_coordinates(tmp_path, open_scene):
    # East, north and up at longitude 90 on the equator.
    transform = [-1, 0, 0, 0, 0, 0, 1, 0, 0, 1, 0, 0, 0, 6378137, 0, 1]
    wall = build_surface_tile("points", sample_wall(0, GROUND_BOUNDS[1], 3, 0.2), None, 0.2)
    root = build_grid_tile(*GROUND_BOUNDS, 0, 0.5, error=1000, children=[wall], transform=transform)
    root["boundingVolume"] = build_box(*GROUND_BOUNDS, (0, 4))
    scene = open_scene(write_tileset(tmp_path, root))
    assert scene.line_of_sight("geo:89.9999,0,2", "geo:90.0001,0,2").blocked_distance == pytest.approx(
        11.13, abs=0.05
    )
    assert scene.line_of_sight("geo:89.9999,0,3.2", "geo:90.0001,0,3.2").visible
    with pytest.raises(viewer.UsageError, match="geo:LON,LAT,HEIGHT"):
        scene.line_of_sight("89.9999,0,2", "90.0001,0,2")
    with pytest.raises(viewer.UsageError, match=r"not above the ground.*WGS 84 ellipsoid"):
        scene.line_of_sight("geo:90,0,-50", "geo:90,0,2")


@pytest.mark.parametrize(
    "value", ["1,2,3", "1,2,3,4,5", "1,2,3,0", "a,2,3,4", "1,2,nan,4", 7, ["0,0,0,1"] * 9]
)
def test_invalid_observer_raises_usage_error(value):
    with pytest.raises(viewer.UsageError, match="--sightline"):
        viewer.open(sightline=value)


@pytest.mark.parametrize(("kind", "step"), [("points", 0.7), ("points", 0.2), ("splats", 0.3), ("mesh", 1)])
def test_position_near_wall_stays_on_its_side(tmp_path, open_scene, kind, step):
    scene = open_scene(write_wall_scene(tmp_path, kind, step, top=6), location="0,45")
    for position in [(-0.6, 0, 1.7), (-0.1, 0, 3), (-1, 0, 0)]:
        assert not scene.line_of_sight(position, (20, 0, 1.7)).visible
        assert scene.line_of_sight(position, (-20, 0, 1.7)).visible
    assert scene.sun_hours("2026-06-21", [(-0.3, 0, 1.7)])[0].hours == pytest.approx(8.3, abs=0.8)
    assert scene.line_of_sight((0, -10, 3), (0, 10, 3)).visible


@pytest.mark.parametrize("kind", ["points", "mesh"])
def test_position_on_building_is_offset_outwards(tmp_path, open_scene, kind):
    scene = open_scene(write_wall_scene(tmp_path, kind, top=0, extra_tiles=create_house(kind)[1:]))
    for window in [(0, 5, 4), (10, 5, 4), (5, 0, 4), (5, 10, 4)]:
        scene.settings.sightline = (window, 25)
        assert scene.viewshed().visible_share == pytest.approx(0.5, abs=0.04)
    assert not scene.line_of_sight((0, 5, 4), (10, 5, 4)).visible
    assert not scene.line_of_sight((5, 5, 10), (0, 5, 4)).visible
    assert scene.line_of_sight((0, 5, 4), (5, 5, 2)).visible


@pytest.mark.parametrize("kind", CONTENT_KINDS)
def test_steep_slope_does_not_self_occlude(tmp_path, open_scene, kind):
    tilt, y_range = np.array([[0.447, 0, 0.894], [0, 1, 0], [0, 0, 1]], "f4"), (-20, 20)
    slope = build_surface_tile(
        kind,
        build_point_grid(GROUND_BOUNDS[0], y_range, 0, 0.2) @ tilt,
        build_corners(GROUND_BOUNDS[0], y_range) @ tilt,
        0.2,
    )
    scene = open_scene(write_tileset(tmp_path, slope), sightline="0,0,1.7,12")
    assert scene.viewshed().visible_share > 0.99
    assert scene.line_of_sight((-10, 0, -20), (10, 0, 20)).visible


def test_underground_line_is_unscanned(tmp_path, open_scene):
    assert (
        open_scene(write_wall_scene(tmp_path)).line_of_sight((-9, 0, -5), (9, 0, -5)).unscanned_length == 18
    )


def test_large_buried_splats_do_not_displace_or_occlude_observer(tmp_path, open_scene):
    random = np.random.default_rng(4)
    centers = random.uniform((-38, -38, -4), (38, 38, -1.5), (6000, 3))
    buried = build_tile(
        build_box(*GROUND_BOUNDS, (-4, 0)),
        build_splat_glb(create_uniform_gaussians(centers, GRAY, (1.5, 1.5, 0.05))),
    )
    scene = open_scene(
        write_wall_scene(tmp_path, "splats", top=0, extra_tiles=[buried]), sightline="0,0,1.7,20"
    )
    viewshed = scene.viewshed()
    assert viewshed.visible_share > 0.98 and viewshed.observers[0].resolution < 1
    assert not scene.line_of_sight((0, 0, 3), (0, 0, -8)).visible
