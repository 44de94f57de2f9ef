"""Tests that a pick returns the position and attributes that the source file has."""

import numpy as np
import pytest

import viewer
from tests.builders import (
    build_box,
    build_glb,
    build_gltf_parts,
    build_grid_tile,
    build_pnts,
    build_point_cloud,
    build_point_grid,
    build_tile,
    create_top_camera,
    pad_bytes,
    project_to_pixels,
    write_tileset,
)
from tests.mesh_builders import (
    build_corners,
    build_legacy_tile,
    build_material,
    build_mesh_parts,
    build_rectangle,
)
from tests.splat_builders import Z_UP_NODE_MATRIX, build_splat_glb, create_uniform_gaussians
from viewer.geo import ellipsoid

WHITE = build_material((255, 255, 255))


def pick_position(scene, position):
    [x], [y] = project_to_pixels(scene.camera, scene.settings.size, position)
    return scene.pick(x, y)


def write_single_tile(directory, content, name="content.glb"):
    return write_tileset(directory, build_tile(build_box((-20, 20), (-20, 20), (-1, 9)), (name, content)))


def test_pick_returns_exact_position_on_globe(open_scene, tmp_path):
    location = np.radians([-123.07, 44.05])
    origin, axes = ellipsoid.to_ecef(*location, 120), ellipsoid.compute_enu_axes(*location)
    local = build_point_grid((-900, 900), (-900, 900), 0, 60) + np.random.default_rng(0).uniform(
        -3, 3, (900, 3)
    )
    stored = (local @ axes).astype("f4")
    intensities = np.arange(900, dtype="u2"), {"componentType": "UNSIGNED_SHORT", "type": "SCALAR"}
    features = {"POINTS_LENGTH": 900, "POSITION": stored, "RTC_CENTER": origin.tolist()}
    content = build_pnts(features, {"Intensity": intensities, "Name": [f"p{n}" for n in range(900)]})
    path = write_tileset(tmp_path, build_tile({"sphere": [*origin, 1300]}, ("scan.pnts", content)))
    scene = open_scene(path, camera=viewer.Camera(origin + 2500 * axes[2], -axes[2], axes[1]))
    for index in (40, 433, 871):
        hit = pick_position(scene, expected := origin + stored[index])
        assert hit.position.dtype == np.float64 and np.abs(hit.position - expected).max() < 1e-6
        assert hit.attributes == {"Intensity": index, "Name": f"p{index}"}
        assert hit.kind == "point" and hit.tile.endswith("scan.pnts")
    assert scene.pick(1, 1) is None and scene.pick(-160, 120) is None


def test_pick_returns_nearest_surface_for_current_camera(open_scene, tmp_path):
    parts = [build_grid_tile((-20, 20), (-20, 20), 0, 0.5), build_grid_tile((-3, 3), (-3, 3), 6, 0.5)]
    path = write_tileset(tmp_path, build_tile(build_box((-20, 20), (-20, 20), (0, 6)), None, 9, parts))
    scene = open_scene(path, camera=create_top_camera())
    assert scene.pick(160, 120).position[2] == 6
    scene.camera = create_top_camera(10.25, 5.25)
    assert scene.pick(160, 120).position.tolist() == [10.25, 5.25, 0]


def test_pick_error_names_deleted_file(open_scene, tmp_path):
    scene = open_scene(
        write_single_tile(tmp_path, build_point_cloud(build_point_grid((-9, 9), (-9, 9), 0, 1)), "a.pnts"),
        camera=create_top_camera(),
    )
    scene.render()
    (tmp_path / "a.pnts").unlink()
    with pytest.raises(viewer.DataError, match=r"a\.pnts"):
        scene.pick(160, 120)


def test_pick_returns_splat_attributes(open_scene, tmp_path):
    centers = np.array([[-8, 0, 1], [7, 2, 3.0]])
    splats = build_splat_glb(create_uniform_gaussians(centers, (255, 0, 0), 1.5))
    hit = pick_position(
        open_scene(write_single_tile(tmp_path, splats), camera=create_top_camera()), centers[1] + [0.6, 0, 0]
    )
    assert hit.kind == "splat" and hit.position == pytest.approx(centers[1], abs=1e-6)
    assert hit.attributes["rgb"] == [255, 0, 0] and hit.attributes["opacity"] == pytest.approx(0.99)


def build_two_roofs(name):
    positions = np.vstack([build_corners((-15, -2), (-9, 9), 2), build_corners((2, 15), (-9, 9), 7)])
    indices = [0, 1, 2, 0, 2, 3, 4, 5, 6, 4, 6, 7]
    return build_mesh_parts(positions, WHITE, 4, indices, **{name: np.repeat([0, 1], 4).astype("f4")})


def test_pick_returns_batch_table_properties(open_scene, tmp_path):
    content = build_legacy_tile(
        b"b3dm", {"BATCH_LENGTH": 2}, {"use": ["shed", "hall"]}, build_glb(*build_two_roofs("_BATCHID"))
    )
    scene = open_scene(write_single_tile(tmp_path, content, "a.b3dm"), camera=create_top_camera())
    hit = pick_position(scene, (5.3, 1.7, 7))
    assert hit.position == pytest.approx((5.3, 1.7, 7), abs=1e-6)
    assert hit.attributes == {"BATCHID": 1, "use": "hall"}
    assert pick_position(scene, (-6, 0, 2)).attributes["use"] == "shed"


def test_pick_returns_instance_properties(open_scene, tmp_path):
    features = {"INSTANCES_LENGTH": 2, "POSITION": np.array([[-9, 0, 0], [9, 0, 4]], "f4")}
    content = build_legacy_tile(b"i3dm", features, {"age": [12, 80]}, build_rectangle((-3, 3), (-3, 3)), 1)
    hit = pick_position(
        open_scene(write_single_tile(tmp_path, content, "a.i3dm"), camera=create_top_camera()), (10, 1, 4)
    )
    assert hit.position == pytest.approx((10, 1, 4), abs=1e-6) and hit.attributes["age"] == 80


def build_glb_with_two_tables(document, binary):
    """Return a GLB with two property tables, whose features refer to the second."""
    tables = []
    for values in ([1, 2], [30, 40]):
        document["bufferViews"].append({"buffer": 0, "byteOffset": len(binary), "byteLength": 2})
        binary += pad_bytes(bytes(values), b"\0")
        properties = {"floors": {"values": len(document["bufferViews"]) - 1}}
        tables.append({"class": "house", "count": 2, "properties": properties})
    schema = {"classes": {"house": {"properties": {"floors": {"type": "SCALAR", "componentType": "UINT8"}}}}}
    document["extensions"] = {"EXT_structural_metadata": {"schema": schema, "propertyTables": tables}}
    document["meshes"][0]["primitives"][0]["extensions"] = {
        "EXT_mesh_features": {"featureIds": [{"attribute": 0, "propertyTable": 1, "nullFeatureId": 0}]}
    }
    document["buffers"][0]["byteLength"] = len(binary)
    return build_glb(document, binary)


def test_pick_returns_mesh_structural_metadata(open_scene, tmp_path):
    scene = open_scene(
        write_single_tile(tmp_path, build_glb_with_two_tables(*build_two_roofs("_FEATURE_ID_0"))),
        camera=create_top_camera(),
    )
    assert pick_position(scene, (5, 1, 7)).attributes == {"FEATURE_ID_0": 1, "floors": 40}
    assert pick_position(scene, (-5, 1, 2)).attributes == {"FEATURE_ID_0": 0}


def test_pick_returns_point_structural_metadata(open_scene, tmp_path):
    positions = build_point_grid((-9, 9), (-9, 9), 0, 1).astype("f4")
    document, binary = build_gltf_parts(
        {"POSITION": positions, "_FEATURE_ID_0": np.ones(len(positions), "f4")}
    )
    document["nodes"][0]["matrix"] = Z_UP_NODE_MATRIX
    scene = open_scene(
        write_single_tile(tmp_path, build_glb_with_two_tables(document, binary)), camera=create_top_camera()
    )
    assert scene.pick(160, 120).attributes["floors"] == 40


def test_pick_on_moved_layer_in_orthographic_view(open_scene, tmp_path):
    scene = open_scene(
        write_single_tile(tmp_path, build_glb(*build_two_roofs("_BATCHID"))), camera=create_top_camera()
    )
    scene.render()
    scene.set_orthographic(True)
    assert scene.pick(*scene.view.project(np.array([12, 3, 7]))).position == pytest.approx(
        (12, 3, 7), abs=1e-6
    )
    scene.layers[0].placement = viewer.Placement((0, 0, 5))
    assert scene.pick(*scene.view.project(np.array([12, 3, 7]))).position == pytest.approx(
        (12, 3, 12), abs=1e-6
    )
