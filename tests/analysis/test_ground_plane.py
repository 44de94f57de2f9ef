"""Tests where the ground plane lies, and compares analyses on it with ray casting against boxes."""

import itertools
import json
from datetime import date

import numpy as np
import pytest

from tests.analysis.test_sight import read_tints
from tests.analysis.wall_scenes import GRAY, write_wall_scene
from tests.builders import (
    RED,
    build_box,
    build_glb,
    build_tile,
    create_top_camera,
    match_color,
    write_tileset,
)
from tests.mesh_builders import build_corners, build_material, build_mesh_parts
from tests.splat_builders import build_splat_glb, create_uniform_gaussians
from viewer import Camera
from viewer.geo import ellipsoid
from viewer.geo.placement import LocalOrigin, Placement
from viewer.geo.sun import sample_daylight

STREET_HEIGHT, DAY, LOCATION = 100, date(2026, 3, 21), (5, 48)
# The low and high corners of 16 buildings on a 30 m grid. Three have basements.
BUILDINGS = np.array(
    [
        [(x, y, STREET_HEIGHT - 9 * (index % 6 == 0)), (x + 12, y + 16, STREET_HEIGHT + 10 + 3 * (index % 5))]
        for index, (x, y) in enumerate(itertools.product(range(-50, 50, 30), repeat=2))
    ],
    float,
)


def build_box_triangles(low, high):
    """Return the outward-facing triangles of the walls and the roof of a box."""
    bottom, top = (build_corners(*zip(low[:2], high[:2], strict=True), z) for z in (low[2], high[2]))
    quads = [top, *([bottom[i - 1], bottom[i], top[i], top[i - 1]] for i in range(4))]
    return np.array(quads)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def write_city(directory, boxes=BUILDINGS, terrain_height=None, **properties):
    vertices = [build_box_triangles(*box) for box in boxes]
    if terrain_height is not None:
        vertices.append(build_corners((-60, 60), (-60, 60), terrain_height)[[0, 1, 2, 0, 2, 3]])
    positions = np.concatenate(vertices)
    content = build_glb(*build_mesh_parts(positions, build_material(RED), mode=4))
    volume = build_box(*zip(positions.min(axis=0) - [0, 0, 500], positions.max(axis=0), strict=True))
    return write_tileset(directory, build_tile(volume, content, **properties))


def is_blocked(starts, ends):
    """Return which segments intersect one of `BUILDINGS`, by the slab method."""
    starts, ends = np.broadcast_arrays(starts, ends)
    fractions = (BUILDINGS - starts[:, None, None]) / (ends - starts + 1e-12)[:, None, None]
    entries, exits = fractions.min(axis=2).max(axis=2), fractions.max(axis=2).min(axis=2)
    return (np.maximum(entries, 0) < np.minimum(exits, 1)).any(axis=1)


def sample_surface(count, radius):
    """Return random positions within `radius` of the origin, just above a street or a roof."""
    xy = np.random.default_rng(1).uniform(-radius, radius, (count, 2))
    xy = xy[np.hypot(*xy.T) < radius]
    is_inside = ((BUILDINGS[:, 0, :2] < xy[:, None]) & (xy[:, None] < BUILDINGS[:, 1, :2])).all(axis=2)
    return np.column_stack([xy, np.where(is_inside, BUILDINGS[:, 1, 2], STREET_HEIGHT).max(axis=1) + 1e-3])


def compute_expected_hours(site, positions):
    return sum(
        hours * ~is_blocked(positions, positions + 1e5 * site.get_direction(azimuth, elevation))
        for hours, azimuth, elevation in sample_daylight(DAY, *LOCATION, 2)
    )


@pytest.fixture
def city(tmp_path, open_scene):
    return open_scene(
        write_city(tmp_path), ground=True, location=LOCATION, camera=create_top_camera(0, 0, 300)
    )


def test_plane_lies_at_street_level_and_hides_basements(city):
    assert city.engine.ground_plane.world_height == pytest.approx(STREET_HEIGHT)
    city.camera = Camera((-44, -90, 120), (0, 40, -20), (0, 0, 1))
    x, y = city.view.project(np.array([-44, -50, 95]))
    assert not match_color(city.render(), RED)[int(y), int(x)]
    hit = city.pick(x, y)
    assert hit.kind == "ground" and hit.position == pytest.approx([-44, -58, STREET_HEIGHT], abs=1e-3)
    assert city.pick(*city.view.project(np.array([-44, -50, 103]))).kind == "mesh"
    assert city.pick(0, 0) is None
    city.settings.ground = False
    assert match_color(city.render(), RED)[int(y), int(x)] and city.pick(x, y).kind == "mesh"


@pytest.mark.parametrize(
    ("boxes", "terrain_height", "expected"), [(BUILDINGS, 96, 96), (BUILDINGS[:2], None, 91)]
)
def test_plane_stays_below_terrain_and_small_models(tmp_path, open_scene, boxes, terrain_height, expected):
    scene = open_scene(write_city(tmp_path, boxes, terrain_height), ground=True)
    assert 91 <= scene.engine.ground_plane.world_height <= expected


def test_plane_follows_a_moved_city_but_not_a_layer_that_is_put_on_it(tmp_path, city):
    [model] = city.add(write_city(tmp_path / "model", BUILDINGS[:1]))
    model.placement = Placement(anchor=LocalOrigin((0, 0, 50), False))
    assert city.engine.ground_plane.world_height == pytest.approx(STREET_HEIGHT)
    city.layers[0].placement = Placement(move=(0, 0, 7))
    assert city.engine.ground_plane.world_height == pytest.approx(STREET_HEIGHT + 7)


def test_plane_follows_the_curvature_of_the_earth(tmp_path, open_scene):
    origin = LocalOrigin(tuple(ellipsoid.to_ecef(*np.radians(LOCATION), 0)), True).enu_to_world
    centers = np.array(
        [(x, y, -(x * x + y * y) / (2 * ellipsoid.RADIUS)) for x in (-2e4, 0, 2e4) for y in (0, 2e4)]
    )
    boxes = centers[:, None] + [(0, 0, 100), (10, 10, 150)]
    scene = open_scene(write_city(tmp_path, boxes, transform=origin.T.ravel().tolist()), ground=True)
    for center in centers[1:3]:
        target = origin[:3, :3] @ (center + np.array([-40, 0, 100])) + origin[:3, 3]
        scene.camera = Camera(target + 50 * origin[:3, 2], -origin[:3, 2], origin[:3, 1])
        assert ellipsoid.to_geodetic(scene.pick(160, 120).position)[2] == pytest.approx(100, abs=0.3)
    # An eye at 2 m has its horizon at 5 km.
    eye, near, far = (ellipsoid.to_ecef(*np.radians((5.05, 48 + offset)), 102) for offset in (0, 0.08, 0.11))
    assert scene.line_of_sight(eye, near).visible and not scene.line_of_sight(eye, far).visible


def test_sun_hours_of_streets_match_ray_casting(city, monkeypatch):
    monkeypatch.setattr("viewer.analysis.sun_hours._MAP_SIDE_CELLS", 400)
    streets = np.array([(0, 3, STREET_HEIGHT), (-14, 0, STREET_HEIGHT), (5, 70, STREET_HEIGHT)], float)
    results = city.sun_hours(DAY, [*streets[:2], (0, 3, STREET_HEIGHT - 2)])
    expected = [*compute_expected_hours(city.site, streets[:2] + np.array([0, 0, 1e-3])), 0]
    assert [each.hours for each in results] == pytest.approx(expected, abs=0.15) and results[0].scanned
    city.settings.sun_hours = DAY
    image, positions = city.render(), np.vstack([streets, sample_surface(80, 70)])
    errors = [city.sample_sun_map(each) for each in positions] - compute_expected_hours(city.site, positions)
    assert np.median(np.abs(errors)) < 0.15 and np.quantile(np.abs(errors), 0.9) < 0.5
    x, y = city.view.project(streets[2])
    assert np.ptp(image[int(y), int(x), :3]) > 80


def test_viewshed_of_streets_matches_ray_casting_and_follows_the_height(city):
    eye = np.array([0, 3, STREET_HEIGHT + 1.7])
    city.settings.sightline = [(*eye, 90)]
    viewshed = city.viewshed()
    assert viewshed.visible_share == pytest.approx(
        1 - is_blocked(eye, sample_surface(40_000, 90)).mean(), abs=0.01
    )
    assert viewshed.observers[0].unknown_share < 0.005
    assert read_tints(city, [(1, -70, STREET_HEIGHT), (-30, -30, STREET_HEIGHT)]).tolist() == [1, -1]
    city.settings.ground_height = STREET_HEIGHT + 3
    assert city.viewshed().visible_share < 0.002
    city.settings.ground = False
    assert city.viewshed().observers[0].unknown_share > 0.8


def test_plane_blocks_lines_of_sight_but_not_those_that_end_on_it(city):
    result = city.line_of_sight((0, 0, 104), (0, 40, 96))
    assert result.blocked_at == pytest.approx([0, 20, STREET_HEIGHT], abs=0.01)
    assert not city.line_of_sight((0, 40, 96), (0, 0, 104)).visible
    for start_height in (STREET_HEIGHT, STREET_HEIGHT + 30):
        result = city.line_of_sight((0, 0, start_height), (0, 120, STREET_HEIGHT))
        assert result.visible and not result.left_data


def test_plane_under_terrain_changes_no_result(tmp_path, open_scene):
    scene = open_scene(write_wall_scene(tmp_path, step=0.5), sightline="-20,0,9,15")
    results = []
    for height in (None, -0.1):
        scene.settings.ground_height = height
        volume = scene.measure("volume", [(30, 0, -1), (50, 0, -1), (50, 9, -1), (30, 9, -1)])
        lines = [scene.line_of_sight((-20, 0, 0), end) for end in ((-5, 3, 0), (9, 0, 0), (-15, 0, -3))]
        results.append((repr(volume), scene.viewshed(), lines[:2], lines[2].visible))
    assert results[0] == results[1]


def test_plane_hides_the_splats_below_it(tmp_path, open_scene):
    splats = create_uniform_gaussians(np.array([(-5, 0, 0), (5, 0, 6.0)]), GRAY, 1)
    path = write_tileset(tmp_path, build_tile(build_box((-9, 9), (-9, 9), (-4, 9)), build_splat_glb(splats)))
    scene = open_scene(path, ground_height=3, camera=create_top_camera(0, 0, 30))
    hits = [scene.pick(*scene.view.project(position)) for position in splats.positions]
    assert [hit.kind for hit in hits] == ["ground", "splat"]


def test_height_is_in_the_unit_shown_and_is_saved_in_meters(tmp_path, open_scene):
    origin = LocalOrigin(tuple(ellipsoid.to_ecef(*np.radians(LOCATION), 0)), True).enu_to_world
    path, view = write_city(tmp_path, transform=origin.T.ravel().tolist()), tmp_path / "view.json"
    scene = open_scene(path, units="ft", ground_height=500)
    scene.set_orthographic(True)
    assert ellipsoid.to_geodetic(scene.pick(160, 120).position)[2] == pytest.approx(152.4, abs=1e-3)
    scene.settings.ground = False
    scene.save(view)
    assert json.loads(view.read_text())["settings"]["ground_height"] == 152.4
    scene = open_scene(view)
    assert scene.settings.ground_height == 500 and scene.engine.ground_plane is None
    assert open_scene(view, ground_height=400).engine.ground_plane.world_height == pytest.approx(121.92)


def test_sight_command_takes_the_ground_height(tmp_path, tileview):
    arguments = "--from", "0,0,104", "--to", "0,40,96", "--ground-height", "102", "--json"
    result = json.loads(tileview("sight", write_city(tmp_path), *arguments).stdout)
    assert result["blocked_at"] == pytest.approx([0, 10, 102], abs=0.01)


def test_a_city_without_terrain_casts_shadows_on_the_default_background(tmp_path, open_scene):
    camera = Camera((0, 0, 400), (0, 0, -1), (0, 1, 0))
    scene = open_scene(write_city(tmp_path, BUILDINGS), camera=camera, background=None, shadows="on")
    shadowed = scene.render()[..., 0].astype(int)
    scene.settings.shadows = "off"
    is_darkened = scene.render()[..., 0] - shadowed > 60
    scene.settings.background = "transparent"
    is_background = scene.render()[..., 3] == 0
    assert (is_darkened & is_background).sum() > 300
    scene.settings.background, scene.settings.shadows = None, "on"
    row, column = np.argwhere(is_darkened & is_background)[0]
    assert scene.engine.ground_plane is None and scene.pick(2, 2) is None
    scene.settings.ground = False
    assert scene.render()[row, column, 0] > shadowed[row, column]
