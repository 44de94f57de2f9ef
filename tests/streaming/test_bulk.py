"""The default view, the ground plane and `info` follow the decoded content, not its declared volumes."""

import numpy as np
import pytest

import viewer
from tests.builders import (
    RED,
    build_box,
    build_glb,
    build_grid_tile,
    build_point_cloud,
    build_point_grid,
    build_tile,
    create_top_camera,
    match_color,
    sample_colors,
    write_tileset,
)
from tests.mesh_builders import (
    build_corners,
    build_material,
    build_mesh_parts,
    build_rectangle,
    build_rectangle_tile,
)
from tests.scene_helpers import load_view
from tests.transport.server import Server
from viewer.core.tasks import ignore_progress
from viewer.geo import ellipsoid
from viewer.reports.info import describe_source
from viewer.transport.source import Source

SIDE = (-20, 20)
QUADRANTS = [(x, y) for x in ((-20, 0), (0, 20)) for y in ((-20, 0), (0, 20))]
LOOSE_BOX = build_box((-100, 900), (-500, 500), (-300, 300))
GROUND = build_point_grid(SIDE, SIDE, 0, 0.5)


def build_point_tile(*parts, **options):
    positions = np.concatenate(parts)
    return build_tile(
        build_box(*zip(positions.min(axis=0), positions.max(axis=0), strict=True)),
        build_point_cloud(positions),
        **options,
    )


def build_noise(count):
    return np.random.default_rng(1).uniform((-20, -20, -60), (20, 20, 900), (count, 3))


def build_sphere_tile(x, y):
    return build_tile({"sphere": [np.mean(x), np.mean(y), 0, 30]}, build_rectangle(x, y))


def get_reported_size(path):
    return describe_source(Source(path), "", ignore_progress)["extent"]["size"]


QUADRANT_TILES = [build_grid_tile(x, y, 0, 0.5) for x, y in QUADRANTS]
ROOTS = {
    "loose root with content": build_tile(LOOSE_BOX, build_rectangle(SIDE, SIDE)),
    "loose root without content": build_tile(
        LOOSE_BOX, None, 99, [build_rectangle_tile(x, y) for x, y in QUADRANTS]
    ),
    "spheres": build_tile(
        {"sphere": [0, 0, 0, 90]}, None, 99, [build_sphere_tile(x, y) for x, y in QUADRANTS]
    ),
    "root with a part of the content": build_tile(
        LOOSE_BOX, build_rectangle((0, 2), (0, 2)), 999, QUADRANT_TILES
    ),
    "distant points": build_point_tile(GROUND, [(-5e5, -5e6, 0)] * 5),
    "high and low points": build_point_tile(GROUND, [(0, 0, 4000), (5, 5, 300), (3, 3, -15)]),
    "distant tile": build_tile(
        build_box((-20, 9000), SIDE, (0, 0)), None, 99, [*QUADRANT_TILES, build_point_tile([(9000, 0, 0)])]
    ),
}


@pytest.mark.parametrize("name", ROOTS)
def test_view_ground_and_info_fit_the_content(tmp_path, open_scene, name):
    path = write_tileset(tmp_path, ROOTS[name])
    scene = open_scene(path)
    is_drawn = scene.render()[..., :3].any(axis=-1)
    assert is_drawn.mean() > 0.2 and not is_drawn[:, [0, -1]].any() and not is_drawn[[0, -1]].any()
    assert 2 * scene.site.bulk.half_extents[0] == pytest.approx([40, 40, 0], abs=1)
    assert scene.site.ground_center == pytest.approx([0, 0, 0], abs=0.5)
    assert get_reported_size(path) == pytest.approx([40, 40, 0], abs=1)


@pytest.mark.parametrize("has_own_tile", [False, True])
def test_a_column_of_noise_is_not_in_the_bulk(tmp_path, open_scene, has_own_tile):
    parts = GROUND, build_noise(200)
    children = [build_point_tile(part) for part in parts]
    root = build_tile(LOOSE_BOX, None, 99, children) if has_own_tile else build_point_tile(*parts)
    path = write_tileset(tmp_path, root)
    assert 2 * open_scene(path).site.bulk.half_extents[0, 2] < 10 and get_reported_size(path)[2] < 10


def test_noise_that_dominates_a_subsampled_root_is_not_in_the_bulk(tmp_path, open_scene):
    children = [build_point_tile(GROUND)]
    root = build_point_tile(build_point_grid(SIDE, SIDE, 0, 8), build_noise(200), error=8, children=children)
    assert 2 * open_scene(write_tileset(tmp_path, root)).site.bulk.half_extents[0, 2] < 10


def test_a_mast_and_a_second_site_are_in_the_bulk(tmp_path):
    mast = np.linspace((0, 0, 0), (0, 0, 30), 100)
    assert get_reported_size(write_tileset(tmp_path, build_point_tile(GROUND, mast)))[2] == pytest.approx(
        30, abs=0.01
    )
    root = build_point_tile(GROUND, build_point_grid((5000, 5020), SIDE, 0, 0.5))
    assert get_reported_size(write_tileset(tmp_path, root))[0] == pytest.approx(5040, abs=1)


@pytest.mark.parametrize(
    ("quad", "expected_width"),
    [(build_corners((-90, 90), (-90, 90)), 180), (build_corners((900, 900.01), (0, 0.01)), 2)],
)
def test_a_few_distant_vertices_count_only_if_they_span_an_area(tmp_path, quad, expected_width):
    detail = np.random.default_rng(2).uniform(-1, 1, (1500, 3))
    positions = np.concatenate([detail, quad[[0, 1, 2, 0, 2, 3]]]).astype("f4")
    (path := tmp_path / "model.glb").write_bytes(
        build_glb(*build_mesh_parts(positions, build_material(RED), mode=4))
    )
    assert get_reported_size(path)[0] == pytest.approx(expected_width, rel=0.02)


def test_content_on_the_globe_is_measured_east_north_and_up(tmp_path, open_scene):
    longitude, latitude = np.radians([9.0, 48.0])
    origin, axes = (
        ellipsoid.to_ecef(longitude, latitude, 200.0),
        ellipsoid.compute_enu_axes(longitude, latitude),
    )
    positions = np.concatenate([GROUND, build_point_grid((0, 9), (0, 9), 5, 0.5)]) @ axes
    (path := tmp_path / "tile.pnts").write_bytes(
        build_point_cloud([*positions, -origin], RTC_CENTER=origin.tolist())
    )
    assert get_reported_size(path) == pytest.approx([39.5, 39.5, 5], abs=0.01)
    assert open_scene(path).site.location == pytest.approx((9, 48), abs=1e-4)


def test_outliers_are_drawn_and_cast_and_the_box_contains_them(tmp_path, open_scene):
    outlier = build_point_grid((-2, 2), (-2, 2), 300, 0.5)
    children = [
        build_point_tile(GROUND),
        build_tile(build_box((-2, 2), (-2, 2), (300, 300)), build_point_cloud(outlier, RED)),
    ]
    path = write_tileset(tmp_path, build_tile(build_box(SIDE, SIDE, (0, 300)), None, 99, children))
    scene = open_scene(path, camera=create_top_camera(height=50), shadows="on", sun="0,90")
    assert scene.site.bulk.half_extents[0, 2] < 1 and not scene.site.box.compute_distances(outlier[0])[0]
    shaded, lit = sample_colors(scene, scene.render(), [(0, 0, 0), (10, 10, 0)])[:, 0]
    assert shaded < 0.6 * lit
    scene.camera, scene.settings.shadows = create_top_camera(height=320), "off"
    assert match_color(scene.render(), RED).any()


@pytest.mark.parametrize("is_orthographic", [False, True])
def test_a_distant_outlier_does_not_change_the_image(tmp_path, open_scene, is_orthographic):
    camera = viewer.Camera(
        (0, -50, 40), (0, 50, -40), (0, 0, 1), ortho_height=50 if is_orthographic else None
    )
    parts = [GROUND, build_point_grid((-5, 5), (-5, 5), 1.5, 0.5)]
    clean, noisy = (
        open_scene(
            write_tileset(tmp_path / name, build_point_tile(*each)), camera=camera, shadows="on"
        ).render()
        for name, each in (("clean", parts), ("noisy", [*parts, [(-5e5, -5e6, 0)]]))
    )
    assert (np.abs(clean.astype(int) - noisy).max(axis=-1) > 40).mean() < 0.01


def test_the_bulk_depends_on_neither_camera_nor_budget_and_loading_moves_nothing(tmp_path, open_scene):
    steps = [(low, low + 5) for low in range(-20, 20, 5)]
    path = write_tileset(
        tmp_path, build_tile(LOOSE_BOX, None, 99, [build_sphere_tile(x, y) for x in steps for y in steps])
    )
    default, other = open_scene(path), open_scene(path, camera=create_top_camera(900), gpu_memory=2)
    camera = default.camera.to_json()
    default.render()
    assert default.camera.to_json() == camera and default.site.bulk.half_extents[0] == pytest.approx(
        [20, 20, 0], abs=0.01
    )
    for scene in (default, other):
        scene.frame_all()
        assert scene.camera.to_json() == camera


@pytest.mark.parametrize(
    ("root_content", "expected_count"), [(build_point_cloud(GROUND), 1), (None, 2)], ids=["coarse", "empty"]
)
def test_a_well_formed_tileset_is_measured_from_few_requests(
    tmp_path, open_scene, root_content, expected_count
):
    write_tileset(tmp_path, build_tile(build_box(SIDE, SIDE, (0, 0)), root_content, 1, QUADRANT_TILES))
    with Server(tmp_path) as server:
        load_view(open_scene(f"{server.url}/tileset.json", camera=create_top_camera(x=9000)))
        assert sum(request.path.endswith(".pnts") for request in server.requests) == expected_count


def test_a_missing_tile_is_reported_only_if_a_view_needs_it(tmp_path, open_scene):
    children = [
        build_grid_tile((-20, 0), SIDE, 0, 0.5),
        build_tile(build_box((10, 20), SIDE, (0, 0)), "missing.pnts"),
    ]
    path = write_tileset(tmp_path, build_tile(LOOSE_BOX, None, 99, children))
    scene = open_scene(path, camera=create_top_camera(x=-10, height=5))
    load_view(scene)
    assert not scene.failed
    scene.camera = create_top_camera()
    load_view(scene)
    assert [failure.cause for failure in scene.failed] == ["no such file"]
