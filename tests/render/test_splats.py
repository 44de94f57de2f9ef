"""Compares splat images with a reference renderer, and tests splat shadows, with each splat rasterizer."""

from dataclasses import replace

import numpy as np
import pytest

from tests.builders import (
    BLUE,
    GREEN,
    RED,
    WHITE,
    build_box,
    build_grid_tile,
    build_point_grid,
    build_tile,
    create_top_camera,
    match_color,
    sample_colors,
    write_tileset,
)
from tests.scene_helpers import get_statistics, read_image
from tests.splat_builders import (
    build_splat_glb,
    build_spz,
    build_spz_glb,
    compute_psnr,
    compute_rotation_matrices,
    create_random_gaussians,
    create_uniform_gaussians,
    render_reference_image,
)
from viewer import Camera
from viewer.geo import ellipsoid
from viewer.render import splat_bins

pytestmark = pytest.mark.usefixtures("each_splat_rasterizer")
SIZE, UP = (200, 150), (0, 0, 1)
CUBE = build_box((-8, 8), (-8, 8), (-8, 8))
SPLATS = create_random_gaussians(900)
FRONT, BACK = Camera((3, -16, 5), (-3, 16, -5), UP), Camera((-2, 15, -4), (2, -15, 4), UP)


@pytest.fixture(params=["bins", "quads", "quads sorted on the GPU", "strips"])
def each_splat_rasterizer(request, limit_device, has_compute):
    if request.param != "quads" and not has_compute:
        pytest.skip("this driver has no compute shaders")
    limit_device(
        has_compute=request.param != "quads",
        is_software=request.param in ("bins", "quads"),
        prefers_compute_splats=request.param == "strips",
    )


@pytest.fixture
def open_contents(tmp_path, open_scene):
    def open_tileset(*contents, camera=FRONT, volume=CUBE, root=None, **options):
        parts = [build_tile(volume, content) for content in contents]
        path = write_tileset(tmp_path, build_tile(volume, None, 9, parts, **root or {}))
        return open_scene(path, camera=camera, **{"size": SIZE} | options)

    return open_tileset


@pytest.mark.parametrize("degree", range(4))
def test_each_degree_matches_reference_renderer(open_contents, degree):
    splats = create_random_gaussians(600, degree, degree)
    assert (
        compute_psnr(
            open_contents(build_splat_glb(splats)).render(), render_reference_image(splats, FRONT, SIZE)
        )
        > 50
    )


def test_interleaved_tiles_and_layers_are_sorted_together_in_first_frame_after_camera_jump(
    tmp_path, open_scene
):
    halves = [build_tile(CUBE, build_splat_glb(SPLATS[start::3])) for start in (0, 1)]
    layers = (
        write_tileset(tmp_path / "a", build_tile(CUBE, None, 9, halves)),
        write_tileset(tmp_path / "b", build_tile(CUBE, build_splat_glb(SPLATS[2::3]))),
    )
    scene = open_scene(*layers, size=SIZE, camera=FRONT)
    assert compute_psnr(scene.render(), render_reference_image(SPLATS, FRONT, SIZE)) > 50
    scene.camera = BACK
    scene.viewport.update_plan()
    scene.viewport.draw_frame()
    assert compute_psnr(read_image(scene), render_reference_image(SPLATS, BACK, SIZE)) > 50


def test_rotated_scaled_and_mirrored_node_on_globe_matches_reference(open_contents):
    node, transform = np.eye(4), np.eye(4)
    node[:3, :3] = compute_rotation_matrices(SPLATS.rotations[:1])[0] * (1.2, -0.6, 0.9)
    axes = ellipsoid.compute_enu_axes(2.4, -0.6)
    transform[:3] = np.column_stack([3 * axes.T, ellipsoid.to_ecef(2.4, -0.6, 50)])
    camera = Camera(transform[:3, 3] + 3 * FRONT.position @ axes, FRONT.direction @ axes, axes[2])
    scene = open_contents(
        build_splat_glb(SPLATS, node), camera=camera, root={"transform": transform.T.ravel().tolist()}
    )
    assert compute_psnr(scene.render(), render_reference_image(SPLATS, camera, SIZE, transform @ node)) > 50


@pytest.mark.parametrize(
    ("camera", "scale"),
    [
        (Camera((0.5, 0.3, 0.1), (1, 0.4, 0.1), UP, 90), 1),
        (Camera((0, -900, 0), (0, 1, 0), UP), 1),
        (FRONT, 10),
        (FRONT, 0.1),
    ],
    ids=["inside", "far away", "filling the screen", "small"],
)
def test_extreme_views_match_reference(open_contents, camera, scale):
    image = open_contents(build_splat_glb(SPLATS), camera=camera, splat_scale=scale).render()
    assert compute_psnr(image, render_reference_image(SPLATS, camera, SIZE, scale=scale)) > 48


@pytest.mark.parametrize("scales", [(1e-5, 1e-5, 1e-5), (3, 1e-5, 1e-5)], ids=["points", "needles"])
def test_narrowest_splats_match_reference_in_each_pixel(open_contents, scales):
    """Across a tile, these have the largest range of values that a recurrence has to span."""
    splats = create_random_gaussians(300, degree=0)
    splats = replace(splats, scales=np.tile(scales, (300, 1)), opacities=np.ones(300))
    image = open_contents(build_splat_glb(splats)).render()[..., :3]
    expected = render_reference_image(splats, FRONT, SIZE).clip(0, 1) * 255
    assert expected.max() > 200 and np.abs(image - expected).max() < 8


def test_antialiased_flag_compensates_opacity(open_contents):
    splats = create_random_gaussians(900, degree=0, size=0.04)
    splats = replace(splats, scales=np.exp(np.rint(np.log(splats.scales) * 16) / 16))
    image = open_contents(build_spz_glb(build_spz(splats, antialiased=True))).render()
    assert compute_psnr(image, render_reference_image(splats, FRONT, SIZE, antialiased=True)) > 50
    assert compute_psnr(image, render_reference_image(splats, FRONT, SIZE)) < 35


def test_linear_splats_blend_in_linear_color_space(open_contents):
    image = open_contents(
        build_splat_glb(SPLATS, color_space="lin_rec709_display"), background="#808080"
    ).render()
    linear = render_reference_image(SPLATS, FRONT, SIZE, background=0.21586)
    expected = np.where(linear < 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)
    assert compute_psnr(image, expected) > 48


@pytest.mark.parametrize("linear_count", [1, 2])
def test_splats_of_two_color_spaces_keep_their_colors(open_contents, linear_count):
    positions = np.array([[-5, 0, 0], [0, 0, 0], [5, 0, 0.0]])
    linear = create_uniform_gaussians(positions[:linear_count], (55, 55, 55), 0.7, opacity=1)
    srgb = create_uniform_gaussians(positions[linear_count:], (128, 128, 128), 0.7, opacity=1)
    contents = build_splat_glb(linear, color_space="lin_rec709_display"), build_splat_glb(srgb)
    scene = open_contents(*contents, camera=create_top_camera(height=20))
    assert sample_colors(scene, scene.render(), positions)[:, 0].tolist() == pytest.approx([128] * 3, abs=3)


def test_transparent_background_gets_alpha_of_splats(open_contents):
    splat = build_splat_glb(create_uniform_gaussians([[0, 0, 0]], (255, 128, 0), 3, opacity=0.4))
    pixel = open_contents(splat, camera=create_top_camera(height=20), background="transparent").render()[
        75, 100
    ]
    assert pixel.tolist() == pytest.approx([255, 128, 0, 102], abs=2)


def test_points_occlude_splats_behind_them(tmp_path, open_scene):
    parts = [build_tile(CUBE, build_splat_glb(SPLATS)), build_grid_tile((-20, 20), (-20, 20), 0, 0.1, BLUE)]
    camera = create_top_camera(height=20)
    scene = open_scene(write_tileset(tmp_path, build_tile(CUBE, None, 9, parts)), camera=camera, size=SIZE)
    expected = render_reference_image(SPLATS, camera, SIZE, background=np.divide(BLUE, 255), depths=20)
    assert compute_psnr(scene.render(), expected) > 50


def test_long_list_in_one_bin_is_blended_completely(open_contents):
    """The visible splat is behind 90,000 that are too small to cover the pixel beside them."""
    small_splats = create_uniform_gaussians(
        np.linspace((0, 0, 1), (0, 0, 2), 90_000), GREEN, 1e-4, opacity=0.5
    )
    scene = open_contents(
        build_splat_glb(small_splats),
        build_splat_glb(create_uniform_gaussians([[0, 0, 0]], RED, 5)),
        camera=create_top_camera(height=20),
    )
    image = scene.render()
    assert image[75, 103, 0] > 245 and image[75, 100, 1] > 245


@pytest.mark.parametrize("each_splat_rasterizer", ["bins"], indirect=True)
def test_slice_and_dispatch_limits_do_not_change_image(open_contents, monkeypatch):
    expected = open_contents(build_splat_glb(SPLATS)).render()
    monkeypatch.setattr(splat_bins, "_MAX_KEYS_PER_SLICE", 300)
    monkeypatch.setattr(splat_bins, "_MAX_BIN_KEYS_PER_DISPATCH", 45)
    assert compute_psnr(open_contents(build_splat_glb(SPLATS)).render(), expected) > 58


def test_splats_that_exceed_cache_are_sorted_together(open_contents):
    splats = create_random_gaussians(36_000, size=0.05)
    contents = [build_splat_glb(splats[start::4]) for start in range(4)]
    assert (
        compute_psnr(open_contents(*contents, gpu_memory=2).render(), open_contents(*contents).render()) > 70
    )


@pytest.mark.parametrize("missing_tiles", ["child", "child and a grandchild"])
def test_fallback_leaves_no_hole_and_no_overlap(tmp_path, open_scene, missing_tiles):
    def build_splat_tile(x, y, step, color, children=(), is_missing=False):
        content = build_splat_glb(
            create_uniform_gaussians(build_point_grid(x, y, 0, step), color, 0.7 * step, opacity=0.2)
        )
        return build_tile(
            build_box(x, y, (-1, 1)), "missing.glb" if is_missing else content, 500 * bool(children), children
        )

    quadrants = [build_splat_tile((0, 20), y, 0.5, BLUE, is_missing=y[0] == 0) for y in ((-20, 0), (0, 20))]
    halves = [
        build_splat_tile((-20, 0), (-20, 20), 0.5, GREEN),
        build_splat_tile((0, 20), (-20, 20), 1, BLUE, quadrants * (missing_tiles != "child"), True),
    ]
    path = write_tileset(tmp_path, build_splat_tile((-20, 20), (-20, 20), 1, RED, halves), refine="REPLACE")
    scene = open_scene(path, camera=create_top_camera(height=60))
    probes = build_point_grid((-17, 17), (-17, 17), 0, 0.5)
    colors = sample_colors(scene, scene.render(), probes).astype(int)
    assert colors[probes[:, 0] < -3, 0].max() == 0 == colors[probes[:, 0] > 3, 1:].max()
    assert np.ptp(colors.sum(axis=1)) < 0.3 * colors.sum(axis=1).mean()


def test_position_at_pixel_is_on_visible_splats(open_contents):
    layers = (
        create_uniform_gaussians([[0, 0, 5]], RED, 3, opacity=0.1),
        create_uniform_gaussians([[0, 0, 2], [0, 0, -4]], GREEN, 1),
    )
    scene = open_contents(*map(build_splat_glb, layers), camera=create_top_camera(height=20))
    scene.render()
    assert scene.viewport.read_position(100, 75) == pytest.approx([0, 0, 2], abs=0.01)
    assert scene.viewport.read_position(5, 5) is None


@pytest.fixture
def street_scene(open_contents):
    """Level ground of wide, flat splats and a red target, seen from a height of 1.7."""
    ground = create_uniform_gaussians(build_point_grid((-16, 16), (-16, 16), 0, 2), WHITE, (1.5, 1.5, 0.01))
    target = create_uniform_gaussians(np.array([[0, 14, 3.0]]), RED, 0.5)
    volume = build_box((-20, 20), (-20, 20), (-1, 5))
    camera = Camera((0.3, 0.9, 1.7), (0, 1, 0), UP, 60)
    return open_contents(build_splat_glb(ground), build_splat_glb(target), camera=camera, volume=volume)


def test_splats_beside_the_eye_do_not_cover_the_view(street_scene):
    image = street_scene.render()[..., :3]
    assert image[:65, :80].max() <= 8 and image[105:].min() > 230
    assert street_scene.viewport.read_position(30, 30) is None
    assert street_scene.pick(*street_scene.view.project(np.array([0, 14, 3.0]))).position[2] == pytest.approx(
        3
    )


def test_splats_cross_the_camera_plane_without_popping(street_scene):
    images = []
    for y in (-0.01, 0.01, 0.99, 1.01):
        street_scene.camera = Camera((0.3, y, 1.7), (0, 1, 0), UP, 60)
        images.append(street_scene.render()[..., 2].astype(int))
    assert np.abs(images[0] - images[1]).max() <= 12 and np.abs(images[2] - images[3]).max() <= 12


def test_a_splat_fades_out_as_the_eye_enters_it(open_contents):
    scene = open_contents(build_splat_glb(create_uniform_gaussians(np.zeros((1, 3)), WHITE, 1)))
    values = []
    for distance in (3, 2, 1, 0, -1):
        scene.camera = Camera((0, -distance, 0), (0, 1, 0), UP)
        values.append(int(scene.render()[75, 100, 0]))
    assert values == pytest.approx([252, 126, 0, 0, 0], abs=3)


def write_caster_scene(directory, caster, ground=None):
    ground = ground or build_grid_tile((-40, 10), (-20, 20), 0, 0.2)
    children = [ground, build_tile(build_box((-6, 6), (-6, 6), (17, 23)), build_splat_glb(caster))]
    return write_tileset(directory, build_tile(build_box((-40, 10), (-20, 20), (0, 23)), None, 99, children))


SHADOW_OPTIONS = {"camera": create_top_camera(-20, 0, 18), "shadows": "on", "sun": "90,45"}
ROOF = create_uniform_gaussians(build_point_grid((-5, 5), (-5, 5), 20, 0.25), WHITE, (0.25, 0.25, 0.01))


def measure_shadow(scene, x, y):
    """Return the mean fraction of sunlight that is blocked on white ground in the ranges `x` and `y`."""
    values = sample_colors(scene, scene.render(), build_point_grid(x, y, 0, 0.1))[:, 0].astype(float)
    return np.mean(255 - values) / 130


def test_off_screen_splats_cast_predicted_shadow(tmp_path, open_scene):
    scene = open_scene(write_caster_scene(tmp_path, ROOF), **SHADOW_OPTIONS)
    assert measure_shadow(scene, (-24, -16), (-4, 4)) > 0.97
    assert measure_shadow(scene, (-29, -27), (-7, 7)) == 0 == measure_shadow(scene, (-26, -14), (6.5, 8))
    assert get_statistics(scene).shadow_only_tiles == 1


@pytest.mark.parametrize(("opacity", "splat_count"), [(0.3, 1), (0.7, 1), (0.03, 30)])
def test_shadow_darkness_equals_splat_opacity(tmp_path, open_scene, opacity, splat_count):
    caster = create_uniform_gaussians(
        np.linspace((0, 0, 20), (0.1, 0, 20.1), splat_count), WHITE, (30, 30, 0.01), opacity
    )
    scene = open_scene(write_caster_scene(tmp_path, caster), **SHADOW_OPTIONS)
    assert measure_shadow(scene, (-23, -17), (-3, 3)) == pytest.approx(
        1 - (1 - opacity) ** splat_count, abs=0.06 if splat_count == 1 else 0.2
    )


def test_splats_receive_shadows_only_when_enabled_and_do_not_self_shadow(tmp_path, open_scene):
    ground = create_uniform_gaussians(
        build_point_grid((-40, 10), (-20, 20), 0, 0.25), WHITE, (0.25, 0.25, 0.01)
    )
    scene = open_scene(
        write_caster_scene(
            tmp_path, ROOF, build_tile(build_box((-40, 10), (-20, 20), (0, 0)), build_splat_glb(ground))
        ),
        **SHADOW_OPTIONS,
    )
    assert (scene.render()[..., 0] >= 253).all() and get_statistics(scene).cascades == 0
    scene.settings.splats_receive = True
    assert (
        measure_shadow(scene, (-23, -17), (-3, 3)) > 0.95
        and measure_shadow(scene, (-30, -27.5), (-7, 7)) < 0.02
    )


def test_splat_scale_applies_to_shadows(tmp_path, open_scene):
    scene = open_scene(
        write_caster_scene(tmp_path, create_uniform_gaussians([[0, 0, 20]], WHITE, 0.5)), **SHADOW_OPTIONS
    )
    original_fraction = measure_shadow(scene, (-27, -13), (-6, 6))
    scene.settings.splat_scale = 2
    assert measure_shadow(scene, (-27, -13), (-6, 6)) == pytest.approx(4 * original_fraction, rel=0.15)
    assert match_color(read_image(scene), WHITE).any()


@pytest.mark.parametrize("each_splat_rasterizer", ["bins"], indirect=True)
@pytest.mark.parametrize(
    "limits",
    [{}, {"_MAX_KEYS_PER_SLICE": 900, "_MAX_BIN_KEYS_PER_DISPATCH": 45}, {"_MAX_BINS_PER_AXIS": 1}],
    ids=["one dispatch", "slices", "oversized map"],
)
def test_shadow_samples_match_those_of_quads(tmp_path, open_scene, limit_device, monkeypatch, limits):
    """The ground is inside the cloud, so the shadows depend on the depths of the samples."""
    cloud = create_random_gaussians(3000, degree=0, size=0.6)
    parts = [build_tile(CUBE, build_splat_glb(cloud)), build_grid_tile((-30, 10), (-12, 12), 0, 0.2)]
    path = write_tileset(tmp_path, build_tile(build_box((-30, 10), (-12, 12), (-8, 8)), None, 99, parts))
    options = {"camera": create_top_camera(-5, 0, 25), "sun": "90,35", "splats_receive": True}
    for name, value in limits.items():
        monkeypatch.setattr(splat_bins, name, value)
    image = open_scene(path, shadows="on", **options).render()
    limit_device(is_software=False)
    assert compute_psnr(image, open_scene(path, shadows="on", **options).render()) > 48
    assert compute_psnr(image, open_scene(path, shadows="off", **options).render()) < 25
