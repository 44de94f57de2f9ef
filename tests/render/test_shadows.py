"""Tests the cascaded shadow maps against shadows that geometry predicts."""

import numpy as np
import pytest

from tests.builders import (
    WHITE,
    build_box,
    build_grid_tile,
    build_point_cloud,
    build_point_grid,
    build_tile,
    create_top_camera,
    match_color,
    sample_colors,
    write_tileset,
)
from tests.scene_helpers import get_statistics, read_image
from viewer import Camera
from viewer.geo import ellipsoid
from viewer.geo.sun import compute_sun_angles

pytestmark = pytest.mark.usefixtures("each_rasterizer")
GROUND, SLAB = ((-40, 40), (-40, 40)), ((-5, 5), (-5, 5))


def write_slab_scene(directory, slab_height=20, slab_spacing=0.25, slab=None, **root):
    parts = [build_grid_tile(*GROUND, 0, 0.25), slab or build_grid_tile(*SLAB, slab_height, slab_spacing)]
    return write_tileset(directory, build_tile(build_box(*GROUND, (0, slab_height)), None, 99, parts, **root))


def compute_shadow_center(azimuth, elevation, height=20):
    azimuth_radians = np.radians(azimuth)
    return (
        -np.array([np.sin(azimuth_radians), np.cos(azimuth_radians), 0])
        * height
        / np.tan(np.radians(elevation))
    )


def assert_shadow(scene, center, tolerance=1.0, to_world=lambda local: local):
    """Assert that the slab's outline at `center` is shadowed, and that its surroundings are fully lit."""
    image, probes = scene.render(), build_point_grid((-8, 8), (-8, 8), 0, 0.2)
    distances = np.abs(probes).max(axis=1) - 5
    brightness = sample_colors(scene, image, to_world(probes + center))[:, 0]
    assert brightness[distances < -tolerance].max() < 130
    assert brightness[distances > tolerance].min() == 255


@pytest.mark.parametrize("sun", [(90, 45), (200, 40), (315, 50)])
def test_slab_shadow_has_predicted_position(tmp_path, open_scene, sun):
    center = compute_shadow_center(*sun)
    assert_shadow(
        open_scene(
            write_slab_scene(tmp_path), camera=create_top_camera(*center[:2], 45), shadows="on", sun=sun
        ),
        center,
    )


@pytest.mark.parametrize("has_volume", [True, False], ids=["bounded", "no volume"])
def test_off_screen_caster_casts_shadow(tmp_path, open_scene, has_volume):
    slab = build_tile(
        build_box(*SLAB, (20, 20)) if has_volume else None,
        build_point_cloud(build_point_grid(*SLAB, 20, 0.25), (255, 0, 0)),
    )
    scene = open_scene(
        write_slab_scene(tmp_path, slab=slab), camera=create_top_camera(-20, 0, 19), shadows="on", sun="90,45"
    )
    assert_shadow(scene, compute_shadow_center(90, 45))
    assert get_statistics(scene).shadow_only_tiles == has_volume
    assert (read_image(scene)[..., 1] > 0).all(), "expected the slab itself to be off screen"


def test_sparse_roof_casts_solid_shadow(tmp_path, open_scene):
    scene = open_scene(
        write_slab_scene(tmp_path, slab_spacing=1.25),
        camera=create_top_camera(-20, 0, 19),
        shadows="on",
        sun="90,45",
    )
    assert_shadow(scene, compute_shadow_center(90, 45), tolerance=2)


def test_sparse_additive_roof_over_dense_ground_casts_solid_shadow(tmp_path, open_scene):
    root = build_tile(
        build_box(*GROUND, (0, 20)),
        build_point_cloud(build_point_grid(*GROUND, 0, 0.2)),
        99,
        [build_grid_tile(*SLAB, 20, 1)],
    )
    scene = open_scene(
        write_tileset(tmp_path, root), camera=create_top_camera(-20, 0, 19), shadows="on", sun="90,45"
    )
    assert_shadow(scene, compute_shadow_center(90, 45), tolerance=1.7)


@pytest.mark.parametrize(("elevation", "slope"), [(38, 25), (20, 12), (60, 45), (38, -60), (80, -70)])
def test_sunlit_slope_has_no_shadow_acne(tmp_path, open_scene, elevation, slope):
    """A positive `slope` faces away from the sun, and a negative one toward it."""
    positions = build_point_grid((-10, 10), (-10, 10), 0, 0.15)
    positions[:, 0], positions[:, 2] = (
        positions[:, 0] * np.cos(np.radians(slope)),
        positions[:, 0] * np.sin(np.radians(slope)),
    )
    path = write_tileset(
        tmp_path, build_tile(build_box((-10, 10), (-10, 10), (-10, 10)), build_point_cloud(positions))
    )
    image = open_scene(path, camera=create_top_camera(height=35), shadows="on", sun=(90, elevation)).render()
    assert (image[..., 0] > 245).sum() > 0.995 * (image[..., 0] > 0).sum() > 5000


@pytest.mark.parametrize("elevation", [10, 20])
def test_low_slab_casts_shadow_at_low_sun_elevation(tmp_path, open_scene, elevation):
    shadow_center = compute_shadow_center(90, elevation, height=1) / 2 - (5, 0, 0)
    scene = open_scene(
        write_slab_scene(tmp_path, 1),
        camera=create_top_camera(*shadow_center[:2], 12),
        shadows="on",
        sun=(90, elevation),
    )
    probes = build_point_grid((-0.5, 0.5), (-3, 3), 0, 0.2) + shadow_center
    assert sample_colors(scene, scene.render(), probes)[:, 0].max() < 130


def test_distant_child_does_not_blur_shadows_near_camera(tmp_path, open_scene):
    near = build_point_cloud(
        np.vstack([build_point_grid(*GROUND, 0, 0.25), build_point_grid(*SLAB, 20, 0.25)])
    )
    root = build_tile(
        build_box((-40, 2000), GROUND[1], (0, 20)),
        near,
        9e3,
        [build_grid_tile((1990, 1994), (0, 4), 0, 0.25)],
    )
    camera = Camera((-50, 0, 16), (30, 0, -12), (0, 0, 1))
    scene = open_scene(write_tileset(tmp_path, root), camera=camera, shadows="on", sun="90,45")
    assert_shadow(scene, compute_shadow_center(90, 45), tolerance=1.5)


def test_shadow_on_globe_matches_sun_position_at_given_time(tmp_path, open_scene):
    location, time = np.radians([151.2, -33.9]), "2026-06-21T13:30+10:00"
    origin, axes = ellipsoid.to_ecef(*location, 10), ellipsoid.compute_enu_axes(*location)
    transform = np.vstack([np.column_stack([axes.T, origin]), [0, 0, 0, 1]]).T.ravel().tolist()
    scene = open_scene(write_slab_scene(tmp_path, 12, transform=transform), shadows="on", time=time)
    center = compute_shadow_center(*compute_sun_angles(scene.settings.time, 151.2, -33.9), height=12)
    assert center[0] > 0 and center[1] < -15, (
        "expected a shadow to the southeast on a southern winter afternoon"
    )
    scene.camera = Camera(origin + (center + np.array([0, 0, 25])) @ axes, -axes[2], axes[1])
    assert_shadow(scene, center, tolerance=1.2, to_world=lambda local: origin + local @ axes)


@pytest.mark.parametrize("elevation", [4, 15, 38, 90])
@pytest.mark.parametrize("camera_height", [1.7, 30, 300])
def test_open_ground_has_no_shadow_acne(tmp_path, open_scene, elevation, camera_height):
    noise = np.random.default_rng(9).uniform(-1, 1, (267**2, 3)) * (0.1, 0.1, 0.005)
    ground = build_point_grid(*GROUND, 0, 0.3) + noise
    camera = Camera((0, -45, camera_height), (0, 45, -camera_height), (0, 0, 1))
    path = write_tileset(tmp_path, build_tile(build_box(*GROUND, (-1, 1)), build_point_cloud(ground)))
    image = open_scene(path, camera=camera, shadows="on", sun=(123, elevation)).render()
    assert match_color(image, WHITE).sum() > 1000
    assert (match_color(image, WHITE) | match_color(image, (0, 0, 0))).all()


@pytest.mark.parametrize(
    ("ground", "slab", "is_shadowed"),
    [
        ("on", "on", True),
        ("receive", "cast", True),
        ("cast", "on", False),
        ("on", "receive", False),
        ("off", "off", False),
    ],
)
def test_shadow_modes_apply_by_layer(tmp_path, open_scene, ground, slab, is_shadowed):
    paths = [
        write_tileset(tmp_path / "ground", build_grid_tile(*GROUND, 0, 0.25)),
        write_tileset(tmp_path / "slab", build_grid_tile(*SLAB, 20, 0.25)),
    ]
    scene = open_scene(*paths, camera=create_top_camera(-20, 0, 19), sun="90,45")
    scene.layers[0].shadows, scene.layers[1].shadows = ground, slab
    assert (scene.render()[120, 160, 0] < 130) == is_shadowed
    if slab in ("receive", "off"):
        assert not any(scene.layers[1].root in casters.tiles for _, casters in scene.viewport.plan.cascades)


@pytest.mark.parametrize(("mode", "is_shadowed"), [("cast", True), ("receive", False)])
def test_ground_plane_receives_shadows(tmp_path, open_scene, mode, is_shadowed):
    positions = np.concatenate([build_point_grid(*SLAB, 20, 0.25), build_point_grid((0, 3), (0, 3), 0, 0.1)])
    path = write_tileset(tmp_path, build_tile(build_box(*SLAB, (0, 20)), build_point_cloud(positions)))
    scene = open_scene(path, camera=create_top_camera(-11.5, 0, 19), shadows=mode, sun="90,60", ground=True)
    shaded, lit = sample_colors(scene, scene.render(), [compute_shadow_center(90, 60), (-11.5, 7, 0)])[:, 0]
    assert lit > 100 and (shaded < 0.6 * lit) == is_shadowed


@pytest.fixture
def long_shadow_tileset(tmp_path):
    """A tileset with a 600 m shadow that leads away from the camera, over ground that is densest near it."""
    lengths = [(0, 15, 0.04), (15, 60, 0.1), (60, 600, 0.3)]
    parts = [build_grid_tile((-6, 6), (start, end), 0, step) for start, end, step in lengths]
    parts.append(build_grid_tile((-2, 2), (0, 600), 30, 0.2))
    return write_tileset(tmp_path, build_tile(build_box((-6, 6), (0, 600), (0, 30)), None, 99, parts))


def test_long_shadow_has_no_seam_across_four_cascades(long_shadow_tileset, open_scene):
    camera = Camera((0, 0, 4), (0, 1, -0.1), (0, 0, 1), 60)
    scene = open_scene(long_shadow_tileset, camera=camera, size=(640, 480), shadows="on", sun="90,90")
    image = scene.render()
    assert get_statistics(scene).cascades == 4
    distances = np.geomspace(6, 200, 300)
    for x, max_value, min_value in ((0, 130, 0), (-4.5, 255, 250), (4.5, 255, 250)):
        line = sample_colors(scene, image, np.column_stack([np.full(300, x), distances, np.zeros(300)]))[:, 0]
        assert min_value <= line.min() and line.max() <= max_value


def test_shadow_maps_are_stable_and_cached_while_camera_moves(tmp_path, open_scene):
    scene = open_scene(
        write_slab_scene(tmp_path), camera=create_top_camera(-20, 0, 15), shadows="on", sun="80,45"
    )
    centers = build_point_grid((-26, -24), (-5, 1), 0, 0.25)
    expected = sample_colors(scene, scene.render(), centers)
    assert len(np.unique(expected[:, 0])) > 3, "expected the probes to span the penumbra"
    redraw_count = scene.viewport.renderer.shadow_maps.redraw_count
    for step in range(1, 6):
        scene.camera = create_top_camera(-20 - 0.0137 * step, 0.0071 * step, 15)
        assert np.abs(sample_colors(scene, scene.render(), centers).astype(int) - expected).max() <= 2
    assert scene.viewport.renderer.shadow_maps.redraw_count == redraw_count
    scene.settings.sun = (81, 45)
    scene.render()
    assert scene.viewport.renderer.shadow_maps.redraw_count > redraw_count
