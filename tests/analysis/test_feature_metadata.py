"""Tests the feature IDs and metadata properties that a pick returns."""

import numpy as np
import pytest

from tests.builders import RED, build_glb, build_gltf_parts, create_top_camera, project_to_pixels
from tests.formats.helpers import read_with_diagnostics
from tests.gltf_builders import add_class, add_property_table, declare_scalar, get_metadata
from tests.mesh_builders import (
    build_corners,
    build_legacy_tile,
    build_material,
    build_mesh_parts,
    build_textured_parts,
    encode_image,
)
from viewer.formats.features import resolve_feature_properties

SQUARE = build_corners((-20, 20), (-20, 20))


@pytest.fixture
def pick_attributes(tmp_path, open_scene):
    def pick(data, *positions):
        (tmp_path / "model.glb").write_bytes(data)
        scene = open_scene(tmp_path / "model.glb", camera=create_top_camera())
        pixels = zip(*project_to_pixels(scene.camera, scene.settings.size, np.array(positions)), strict=True)
        return [scene.pick(x, y).attributes for x, y in pixels]

    return pick


def set_primitive_extensions(document, **extensions):
    document["meshes"][0]["primitives"][0]["extensions"] = extensions


def look_up_rows(directory, properties, columns):
    """Return the properties that a pick gives for each row of a table."""
    document, binary = build_mesh_parts(SQUARE, {})
    binary = add_property_table(document, binary, properties, columns)
    [mesh], _ = read_with_diagnostics(directory, build_glb(document, binary))
    rows = [resolve_feature_properties({"BATCHID": row}, mesh.read_tables, ()) for row in range(2)]
    return [{name: value for name, value in row.items() if name != "BATCHID"} for row in rows]


def test_no_data_gives_the_default_or_no_value_and_is_compared_before_scale(tmp_path):
    properties = {
        "storeys": declare_scalar("INT16", noData=-9999, default=1),
        "depth": declare_scalar("FLOAT32", scale=0.5, noData=-0.1),
        "year": declare_scalar("INT16", default=1990),
        "absent": declare_scalar("INT16"),
        "size": {"type": "VEC2", "componentType": "UINT8", "noData": [0, 0], "default": [7, 8]},
        "level": declare_scalar("UINT8", normalized=True, noData=255),
    }
    columns = {
        "storeys": np.array([6, -9999], "i2"),
        "depth": np.array([-0.2, -0.1], "f4"),
        "size": np.array([[0, 3], [0, 0]], "u1"),
        "level": np.array([51, 255], "u1"),
    }
    assert look_up_rows(tmp_path, properties, columns) == [
        {"storeys": 6, "depth": pytest.approx(-0.1), "year": 1990, "size": [0, 3], "level": 0.2},
        {"storeys": 1, "year": 1990, "size": [7, 8]},
    ]


def test_unreadable_property_does_not_affect_others(tmp_path):
    properties = {"id": declare_scalar("UINT8"), "short": declare_scalar("FLOAT64")}
    first, _ = look_up_rows(tmp_path, properties, dict.fromkeys(properties, np.array([4, 5], "u1")))
    assert first["id"] == 4 and first["unreadable metadata"].startswith("property 'short' is skipped")


def test_unreadable_batch_table_column_does_not_affect_others(pick_attributes):
    model = build_glb(*build_mesh_parts(SQUARE, build_material(RED), _BATCHID=np.ones(4, "f4")))
    data = build_legacy_tile(b"b3dm", {"BATCH_LENGTH": 2}, {"short": [1], "name": ["a", "b"]}, model)
    [attributes] = pick_attributes(data, (0, 0, 0))
    assert attributes["name"] == "b" and "'short'" in attributes["unreadable metadata"]


def test_property_attributes_have_their_names_scale_offset_and_no_data(tmp_path):
    raw = {"_A": np.array([0, 51, 255, 102], "u1"), "_B": np.array([2, 6, 2, 2], "u1")}
    document, binary = build_gltf_parts({"POSITION": SQUARE, **raw})
    document["accessors"][1]["normalized"] = True
    properties = {
        "temperature": declare_scalar("UINT8", normalized=True, scale=99, offset=-5, noData=255),
        "kind": {"type": "ENUM", "enumType": "kinds"},
    }
    stored = {"temperature": {"attribute": "_A", "scale": 10}, "kind": {"attribute": "_B"}}
    metadata = get_metadata(document)
    metadata["propertyAttributes"] = [{"class": add_class(document, properties), "properties": stored}]
    kinds = [{"name": "ground", "value": 2}, {"name": "roof", "value": 6}]
    metadata["schema"]["enums"] = {"kinds": {"valueType": "UINT8", "values": kinds}}
    set_primitive_extensions(document, EXT_structural_metadata={"propertyAttributes": [0]})
    [points], _ = read_with_diagnostics(tmp_path, build_glb(document, binary))
    assert set(points.attributes) == {"temperature", "kind", "B"}
    assert points.attributes["temperature"] == pytest.approx([-5, -3, np.nan, -1], nan_ok=True)
    assert points.attributes["kind"].tolist() == ["ground", "roof", "ground", "ground"]


@pytest.mark.parametrize("mode", [0, 4], ids=["points", "triangles"])
def test_implicit_feature_id_is_source_vertex_index(pick_attributes, mode):
    document, binary = build_mesh_parts(SQUARE, build_material(RED), mode, [0, 2, 3])
    heights = {"height": np.array([10, 11, 12, 13], "u1")}
    binary = add_property_table(document, binary, {"height": declare_scalar("UINT8")}, heights)
    set_primitive_extensions(document, EXT_mesh_features={"featureIds": [{"propertyTable": 0}]})
    [attributes] = pick_attributes(build_glb(document, binary), (-19, 19, 0) if mode else (-20, 20, 0))
    assert (attributes["FEATURE_ID_0"], attributes["height"]) == (3, 13)


def test_feature_id_and_property_textures_are_sampled_at_the_picked_position(pick_attributes):
    texels = [[[1, 0, 10], [2, 0, 20]], [[3, 0, 30], [0, 1, 40]]]
    document, binary = build_textured_parts(encode_image(texels))
    areas = {"area": np.arange(257, dtype="u2") * 2}
    binary = add_property_table(document, binary, {"area": declare_scalar("UINT16")}, areas)
    class_name = add_class(document, {"heat": declare_scalar("UINT8", offset=0.5)})
    texture = {"class": class_name, "properties": {"heat": {"index": 0, "channels": [2]}}}
    get_metadata(document)["propertyTextures"] = [texture]
    feature_set = {"texture": {"index": 0, "channels": [0, 1]}, "propertyTable": 0, "nullFeatureId": 3}
    set_primitive_extensions(
        document,
        EXT_mesh_features={"featureIds": [feature_set]},
        EXT_structural_metadata={"propertyTextures": [0]},
    )
    assert pick_attributes(build_glb(document, binary), (-3, 5, 0), (3, 5, 0), (-3, -5, 0), (3, -5, 0)) == [
        {"FEATURE_ID_0": 1, "area": 2, "heat": 10.5},
        {"FEATURE_ID_0": 2, "area": 4, "heat": 20.5},
        {"FEATURE_ID_0": 3, "heat": 30.5},
        {"FEATURE_ID_0": 256, "area": 512, "heat": 40.5},
    ]


@pytest.mark.parametrize(("instance_set", "expected_id"), [({"attribute": 0}, 2), ({}, 1)])
def test_instance_feature_ids_have_their_own_table(pick_attributes, instance_set, expected_id):
    columns = {
        "_FEATURE_ID_0": np.zeros(4, "f4"),
        "offsets": np.array([[-10, 0, 0], [10, 0, 0]], "f4"),
        "ids": np.array([1, 2], "u1"),
    }
    document, binary = build_mesh_parts(SQUARE / 4, build_material(RED), **columns)
    for name, values in (("part", [7, 8, 9]), ("tree", [20, 21, 22])):
        binary = add_property_table(
            document, binary, {name: declare_scalar("UINT8")}, {name: np.array(values, "u1")}
        )
    document["meshes"][0]["primitives"][0]["attributes"] = {"POSITION": 0, "_FEATURE_ID_0": 1}
    set_primitive_extensions(
        document, EXT_mesh_features={"featureIds": [{"attribute": 0, "propertyTable": 0}]}
    )
    document["nodes"][1]["extensions"] = {
        "EXT_mesh_gpu_instancing": {
            "attributes": {"TRANSLATION": 2} | ({"_FEATURE_ID_0": 3} if instance_set else {})
        },
        "EXT_instance_features": {"featureIds": [instance_set | {"propertyTable": 1}]},
    }
    assert pick_attributes(build_glb(document, binary), (10, 0, 0)) == [
        {"FEATURE_ID_0": 0, "part": 7, "FEATURE_ID_1": expected_id, "tree": 20 + expected_id}
    ]
