"""Tests color mappings, hidden classes and the clip volume."""

import json

import msgspec
import numpy as np
import pytest

from tests.builders import (
    WHITE,
    build_box,
    build_grid_tile,
    build_pnts,
    build_point_grid,
    build_tile,
    create_top_camera,
    match_color,
    sample_colors,
    write_tileset,
)
from tests.mesh_builders import build_material, build_rectangle_tile
from tests.splat_builders import build_splat_glb, create_uniform_gaussians
from viewer import Camera
from viewer.core.errors import UsageError
from viewer.document.settings import Settings
from viewer.geo import ellipsoid
from viewer.geo.clip import ClipVolume
from viewer.reports.legend import list_legends
from viewer.streaming import streamer
from viewer.style import palettes

GROUND, ROOF = ((-40, 40), (-40, 40)), ((-5, 5), (-5, 5))
TOP_VIEW = {"camera": create_top_camera(), "legend": False}
with_both_rasterizers = pytest.mark.usefixtures("each_rasterizer")


def build_scan(positions, **attributes):
    component_types = {"uint8": "UNSIGNED_BYTE", "float64": "DOUBLE"}
    batch = {
        name: (values, {"componentType": component_types[values.dtype.name], "type": "SCALAR"})
        for name, values in attributes.items()
    }
    features = {"POINTS_LENGTH": len(positions), "POSITION": positions.astype("f4")}
    return build_pnts(features | {"RGB": np.full(positions.shape, 255, "u1")}, batch)


def write_roof_scan(directory, **root):
    """Write ground with a roof at height 20. Intensity is x, and GpsTime is y + 1e9."""
    positions = np.concatenate([build_point_grid(*GROUND, 0, 0.25), build_point_grid(*ROOF, 20, 0.25)])
    x, y, z = positions.T.copy()
    content = build_scan(
        positions, Classification=np.where(z > 0, 6, 2).astype("u1"), Intensity=x, GpsTime=y + 1e9
    )
    return write_tileset(directory, build_tile(build_box(*GROUND, (0, 20)), content, **root))


def build_floor_tile(content_type, x, z):
    if content_type == "splats":
        splats = create_uniform_gaussians(build_point_grid(x, GROUND[1], z, 0.5), WHITE, 0.4)
        return build_tile(build_box(x, GROUND[1], (z, z)), (f"splats{x[0]}.glb", build_splat_glb(splats)))
    if content_type == "points":
        return build_grid_tile(x, GROUND[1], z, 0.25)
    return build_rectangle_tile(
        x,
        GROUND[1],
        z,
        material=build_material(WHITE, alphaMode="BLEND") if content_type == "blended" else None,
    )


def write_two_levels(directory, content_type):
    """Write a western tile of level 0 at height 0, and an eastern tile of level 1 at height 10."""
    root = build_floor_tile(content_type, (-40, 0), 0) | {
        "boundingVolume": build_box(*GROUND, (0, 10)),
        "geometricError": 99,
    }
    return write_tileset(directory, root | {"children": [build_floor_tile(content_type, (0, 40), 10)]})


def render_colors(scene, *positions):
    return sample_colors(scene, scene.render(), np.array(positions, float)).astype(float)


def get_gray_colors(*fractions):
    return np.repeat(32 + 223 * np.array(fractions)[:, None], 3, axis=1)


@pytest.fixture
def decoded_tiles(monkeypatch):
    tiles, decode_tile = [], streamer.decode_tile
    monkeypatch.setattr(
        streamer,
        "decode_tile",
        lambda tree, tile, **options: tiles.append(tile) or decode_tile(tree, tile, **options),
    )
    return tiles


@with_both_rasterizers
@pytest.mark.parametrize("point_size", ["1", "6px"])
def test_attributes_map_over_their_own_range(tmp_path, open_scene, point_size):
    scene = open_scene(
        write_roof_scan(tmp_path), color_by="Intensity", color_map="grey", point_size=point_size, **TOP_VIEW
    )
    positions = (-20, 20, 0), (0, -20, 0), (30, 0, 0)
    assert render_colors(scene, *positions) == pytest.approx(get_gray_colors(0.25, 0.5, 0.875), abs=4)
    scene.settings.color_by = "gpstime"
    assert render_colors(scene, *positions) == pytest.approx(get_gray_colors(0.75, 0.25, 0.5), abs=4)
    scene.settings.color_range = 1e9 + 10, 1e9 - 10
    assert render_colors(scene, *positions) == pytest.approx(get_gray_colors(0, 1, 0.5), abs=9)


def test_only_inactive_attribute_decodes_tiles_again(tmp_path, open_scene, decoded_tiles):
    scene = open_scene(write_roof_scan(tmp_path), **TOP_VIEW)
    rgb_image = scene.render()
    decoded_tiles.clear()
    for name in ("height", "intensity", "classification", "level", "tile"):
        scene.settings.color_by = name
        assert (scene.render() != rgb_image).any()
    assert not decoded_tiles
    scene.settings.color_by = "gpstime"
    gps_time_image = scene.render()
    assert len(decoded_tiles) == 1
    assert (gps_time_image == open_scene(tmp_path, color_by="gpstime", **TOP_VIEW).render()).all()
    scene.settings.color_by = "rgb"
    assert (scene.render() == rgb_image).all()


def test_value_range_is_independent_of_camera(tmp_path, open_scene, monkeypatch):
    parts = []
    for x in (-40, -20), (20, 40):
        positions = build_point_grid(x, ROOF[1], 0, 0.5)
        parts.append(
            build_tile(build_box(x, ROOF[1], (0, 0)), build_scan(positions, Slope=positions[:, 0].copy()))
        )
    write_tileset(tmp_path, build_tile(build_box(*GROUND, (0, 0)), None, 99, parts))
    monkeypatch.setattr("viewer.streaming.content_statistics._MAX_SAMPLE_COUNT", 1)
    scene = open_scene(tmp_path, camera=create_top_camera(-30, 0, 10), color_by="slope")
    assert scene.viewport.plan.color_mapping.value_range == pytest.approx((-40, 40), abs=0.5)


def test_point_without_value_is_gray_and_never_hidden(tmp_path, open_scene):
    plain_path = write_tileset(tmp_path / "bare", build_grid_tile((10, 20), (10, 20), 5, 0.25))
    scene = open_scene(
        write_roof_scan(tmp_path / "yard"), plain_path, color_by="intensity", hide_classes="0,2", **TOP_VIEW
    )
    assert render_colors(scene, (15, 15, 5), (-30, 0, 0)).tolist() == [[128] * 3, [0] * 3]


def test_unknown_attribute_error_lists_known_names(tmp_path, open_scene):
    with pytest.raises(UsageError, match=r"'slope'.* tile, classification, gpstime, intensity"):
        open_scene(write_roof_scan(tmp_path), color_by="slope")


@with_both_rasterizers
@pytest.mark.parametrize("content_type", ["points", "mesh", "blended", "splats"])
def test_height_level_and_tile_modes_color_all_content_types(tmp_path, open_scene, content_type):
    scene = open_scene(write_two_levels(tmp_path, content_type), color_by="height", sun=(0, 90), **TOP_VIEW)
    positions = (-20, 0, 0), (20, 0, 10)
    assert render_colors(scene, *positions) == pytest.approx(
        255 * palettes.get_color_map("viridis")[[0, -1]], abs=4
    )
    scene.settings.color_by = "level"
    assert render_colors(scene, *positions) == pytest.approx(
        255 * palettes.get_categorical_palette()[:2], abs=4
    )
    scene.settings.color_by = "tile"
    west, east = render_colors(scene, *positions)
    assert np.abs(west - east).max() > 10 and np.ptp(west) > 50


def test_heights_on_globe_are_ellipsoidal(tmp_path, open_scene):
    transform = np.eye(4)
    transform[:3, :3], transform[3, :3] = (
        ellipsoid.compute_enu_axes(0.3, 0.8),
        ellipsoid.to_ecef(0.3, 0.8, 500),
    )
    scene = open_scene(
        write_roof_scan(tmp_path, transform=transform.ravel().tolist()), color_by="height", color_map="grey"
    )
    scene.camera = Camera(transform[3, :3] + 100 * transform[2, :3], -transform[2, :3], transform[1, :3])
    assert scene.viewport.plan.color_mapping.value_range == pytest.approx((500, 520), abs=0.01)
    scene.settings.color_range = 480, 560
    positions = np.array([[-20, 0, 0, 1], [0, 0, 20, 1]]) @ transform
    assert render_colors(scene, *positions[:, :3]) == pytest.approx(get_gray_colors(0.25, 0.5), abs=2)


@with_both_rasterizers
@pytest.mark.parametrize("filter_option", [{"hide_classes": "building"}, {"clip": "0,0,0,0,0,10"}])
def test_filtered_content_casts_no_shadow_and_blocks_no_sight(tmp_path, open_scene, filter_option):
    scene = open_scene(
        write_roof_scan(tmp_path), shadows="on", sun=(90, 45), sightline="0,0,30,30", **TOP_VIEW
    )
    line, [(name, value)] = ((0, 0, 30), (0, 0, 2)), filter_option.items()
    assert scene.viewshed().visible_share < 0.8 and scene.viewshed().filtered_by == []
    assert not scene.line_of_sight(*line).visible
    setattr(scene.settings, name, value)
    assert scene.viewshed().visible_share > 0.99 and scene.viewshed().filtered_by == [name]
    assert scene.line_of_sight(*line).visible
    scene.settings.sightline = None
    assert render_colors(scene, (-20, 0, 0)).min() == 255
    setattr(scene.settings, name, None)
    assert render_colors(scene, (-20, 0, 0)).mean() < 160


def test_commands_report_active_filters(tmp_path, tileview):
    source = write_roof_scan(tmp_path)
    sight = tileview("sight", source, "--from", "0,0,30", "--to", "0,0,2", "--hide-classes", "6")
    assert sight.stdout.startswith("Clear") and "hidden classes" in sight.stdout
    sun_arguments = "--date", "2026-03-20", "--at", "0,0,0", "--location", "0,0"
    sun = json.loads(tileview("sun", source, *sun_arguments, "--clip", "0,0,0,0,0,10", "--json").stdout)
    assert sun["filtered_by"] == ["clip"] and sun["hours"] > sun["daylight_hours"] - 0.5


@with_both_rasterizers
@pytest.mark.parametrize("ortho_height", [None, 93.26])
@pytest.mark.parametrize("content_type", ["points", "mesh", "blended", "splats"])
def test_rotated_clip_box_clips_all_content_types(tmp_path, open_scene, content_type, ortho_height):
    camera = Camera((0, 0, 100), (0, 0, -1), (0, 1, 0), ortho_height=ortho_height)
    scene = open_scene(
        write_tileset(tmp_path, build_floor_tile(content_type, GROUND[0], 0)),
        camera=camera,
        clip="5,0,0,10,50,2,30",
    )
    probes = build_point_grid((-38, 38), (-38, 38), 0, 1)
    local_x, local_y = ((probes[:, :2] - (5, 0)) @ [[0.866, 0.5], [-0.5, 0.866]]).T
    distances = np.maximum(np.abs(local_x) - 5, np.abs(local_y) - 25)
    is_drawn = sample_colors(scene, scene.render(), probes)[:, 0] > 20
    assert is_drawn[distances < -1].all() and not is_drawn[distances > 1.8].any()
    is_unambiguous = np.abs(distances) > 0.01
    assert (scene.visibility_filter.contains_positions(probes) == (distances < 0))[is_unambiguous].all()


def test_tiles_outside_clip_are_not_selected(tmp_path, open_scene):
    scene = open_scene(write_two_levels(tmp_path, "points"), clip="-20,0,0,10,0,0", shadows="on", **TOP_VIEW)
    scene.render()
    for selection in (
        scene.viewport.plan.selection,
        *(casters for _, casters in scene.viewport.plan.cascades),
    ):
        assert np.count_nonzero(scene.engine.streamer.tree.point_counts[selection.traversal.tiles]) == 1
    scene.settings.clip = "0,0,500,0,0,1"
    assert "The clip lies outside" in scene.remarks[0]
    assert match_color(scene.render(), (0, 0, 0)).all()


def test_legend_lists_visible_classes(tmp_path, open_scene):
    scene = open_scene(
        write_roof_scan(tmp_path), color_by="classification", size=(640, 240), camera=create_top_camera()
    )
    building = np.rint(255 * palettes.get_class_palette()[6])
    assert match_color(scene.render()[:, 480:], building).any()
    assert list(list_legends(scene.viewport)[0].swatches) == ["2 Ground", "6 Building"]
    scene.settings.hide_classes = 6
    assert not match_color(scene.render(), building).any()
    scene.settings.legend = False
    assert match_color(scene.render()[:, 480:], (0, 0, 0)).all()


def test_moving_clip_face_keeps_opposite_face():
    resized = ClipVolume((0, 0, 0), 10, 20, 30, 90).move_face(1, -1, 4, np.eye(3))
    assert (*resized.centre, *resized.sizes) == pytest.approx((-2, 0, 0, 10, 24, 30))


def test_settings_round_trip_through_json():
    overrides = Settings(
        clip="geo:1,2,3,0,4,0,30", hide_classes="ground,High-Vegetation,64", color_range="5,-1"
    ).overrides
    assert overrides["hide_classes"] == (2, 5, 64)
    assert Settings(**msgspec.json.decode(msgspec.json.encode(dict(overrides)))).overrides == overrides


@pytest.mark.parametrize(
    "option", [{"hide_classes": "256"}, {"hide_classes": "-1"}, {"clip": "0,0,0,1,1"}, {"color_range": "1,1"}]
)
def test_invalid_values_are_rejected(option):
    with pytest.raises(UsageError):
        Settings(**option)


def test_attributes_are_added_and_removed_with_their_layers(tmp_path, open_scene):
    scene = open_scene(
        write_two_levels(tmp_path / "bare", "points"),
        write_roof_scan(tmp_path / "yard"),
        color_by="gpstime",
        **TOP_VIEW,
    )
    value_range = scene.viewport.plan.color_mapping.value_range
    scene.layers[1].visible = False
    assert render_colors(scene, (-20, 0, 0)).tolist() == [[128] * 3]
    assert scene.viewport.plan.color_mapping.value_range == value_range
    scene.remove(scene.layers[1])
    assert scene.settings.color_by == "rgb"
    scene.settings.color_by = "gpstime"
    with pytest.raises(UsageError, match=r"level, tile$"):
        scene.render()


@with_both_rasterizers
def test_batched_drawing_gives_same_colors(tmp_path, open_scene):
    parts = []
    for x in range(-40, 40, 20):
        positions = build_point_grid((x, x + 20), GROUND[1], 0, 0.15)
        parts.append(
            build_tile(
                build_box((x, x + 20), GROUND[1], (0, 0)), build_scan(positions, Slope=positions[:, 0].copy())
            )
        )
    write_tileset(tmp_path, build_tile(build_box(*GROUND, (0, 0)), None, 99, parts))
    scene = open_scene(
        tmp_path, color_by="slope", color_map="grey", gpu_memory=2, clip="0,0,0,70,0,0", **TOP_VIEW
    )
    positions = [(x, 0, 0) for x in (-30, -10, 10, 30)]
    assert render_colors(scene, *positions) == pytest.approx(
        get_gray_colors(0.125, 0.375, 0.625, 0.875), abs=4
    )
    assert scene.engine.streamer.tree.costs.sum() > scene.engine.streamer.page_table.capacity


@pytest.mark.parametrize("filter_option", [{"hide_classes": "building"}, {"clip": "0,0,0,0,0,10"}])
def test_volumes_and_picks_apply_visibility_filter(tmp_path, open_scene, filter_option):
    scene, outline = (
        open_scene(write_roof_scan(tmp_path), **TOP_VIEW),
        [(-9, -9, 0), (9, -9, 0), (9, 9, 0), (-9, 9, 0)],
    )
    assert scene.measure("volume", outline).cut > 500 and scene.pick(160, 120).position[2] == 20
    setattr(scene.settings, *next(iter(filter_option.items())))
    assert scene.measure("volume", outline).cut < 1 and scene.pick(160, 120).position[2] == 0


def test_wireframe_is_clipped(tmp_path, open_scene):
    path = write_tileset(tmp_path, build_floor_tile("mesh", GROUND[0], 0))
    image = open_scene(path, wireframe=True, clip="0,0,0,20,0,0", **TOP_VIEW).render()
    assert match_color(image, (0, 153, 102)).any() and match_color(image[:, :130], (0, 0, 0)).all()
