"""Tests legacy, nonstandard and partly corrupt glTF files and tiles."""

import json
import struct
import warnings
import zlib

import DracoPy
import numpy as np
import pytest

from tests.builders import (
    GREEN,
    RED,
    build_box,
    build_glb,
    build_pnts,
    build_point_cloud,
    build_tile,
    match_color,
    write_tileset,
)
from tests.formats.helpers import get_causes, read_with_diagnostics
from tests.gltf_builders import build_gltf1_glb, build_gltf1_parts
from tests.mesh_builders import (
    build_composite,
    build_corners,
    build_legacy_tile,
    build_material,
    build_mesh_parts,
    build_rectangle,
    build_textured_parts,
    encode_image,
    encode_ktx2,
)
from viewer.core.errors import DataError
from viewer.formats.draco import decode_draco
from viewer.formats.images import decode_image
from viewer.geo import ellipsoid

SQUARE = build_corners((0, 1), (0, 2))
GREEN_PIXELS = np.full((8, 8, 3), GREEN)


@pytest.mark.parametrize(
    "wrap_values",
    [
        lambda values: {"values": values},
        *(
            lambda values, name=name: {"extensions": {name: {"values": values}}}
            for name in ("KHR_technique_webgl", "KHR_techniques_webgl", "KHR_materials_common")
        ),
    ],
)
@pytest.mark.parametrize("diffuse", [0, [0], {"index": 0}, [1, 0, 1, 1]], ids=str)
def test_technique_values_define_texture_or_color(tmp_path, wrap_values, diffuse):
    document, binary = build_textured_parts(encode_image(GREEN_PIXELS))
    document["materials"] = [wrap_values({"diffuse": diffuse})]
    [mesh], _ = read_with_diagnostics(tmp_path, build_glb(document, binary))
    if diffuse == [1, 0, 1, 1]:
        assert mesh.colors.tolist() == [diffuse] and mesh.material.texture is None
    else:
        assert mesh.material.texture.image.pixels[0, 0, :3].tolist() == list(GREEN)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_gltf1_octahedral_normals_are_decoded(tmp_path, dtype):
    normals = np.rint(np.array([[0.5, 0.5], [1, 0.5], [0.5, 0], [1, 1]]) * np.iinfo(dtype).max).astype(dtype)
    data = build_gltf1_glb(*build_gltf1_parts({"POSITION": SQUARE, "NORMAL": normals}))
    [mesh], _ = read_with_diagnostics(tmp_path, data)
    assert np.allclose(mesh.normals, [[0, 0, 1], [1, 0, 0], [0, -1, 0], [0, 0, -1]], atol=0.01)


def test_gltf1_quantized_positions_are_decoded(tmp_path):
    document, binary = build_gltf1_parts({"POSITION": (SQUARE * 1000).astype("u2")})
    decode_matrix = [0.002, 0, 0, 0, 0, 0.003, 0, 0, 0, 0, 1, 0, 10, 20, 30, 1]
    document["accessors"]["POSITION"]["extensions"] = {
        "WEB3D_quantized_attributes": {"decodeMatrix": decode_matrix}
    }
    document["extensionsUsed"] = ["WEB3D_quantized_attributes"]
    [mesh], _ = read_with_diagnostics(tmp_path, build_gltf1_glb(document, binary))
    assert np.allclose(mesh.positions, SQUARE * [2, 3, 1] + [10, 20, 30])


@pytest.mark.parametrize(
    "model",
    [
        build_gltf1_glb({"scene": "a", "scenes": {"a": {"nodes": ["b"]}}, "nodes": {"b": {"children": []}}}),
        build_gltf1_glb({"scene": "a", "scenes": {"a": {}}, "meshes": []}),
        build_glb({"scenes": [{}]}),
        b"",
    ],
    ids=["gltf1 nodes", "gltf1 scene", "gltf2", "no model"],
)
def test_an_empty_tile_is_not_a_failure(tmp_path, model):
    parts, log = read_with_diagnostics(tmp_path, build_legacy_tile(b"b3dm", {"BATCH_LENGTH": 0}, None, model))
    assert parts == [] and log.failures == []


def test_a_hidden_node_hides_its_descendants(tmp_path):
    document, binary = build_mesh_parts(SQUARE, build_material(RED))
    document["nodes"] = [
        {"mesh": 0, "children": [1], "extensions": {"KHR_node_visibility": {}}},
        {"mesh": 0, "children": [2], "extensions": {"KHR_node_visibility": {"visible": False}}},
        {"mesh": 0, "extensions": {"KHR_node_visibility": {"visible": True}}},
    ]
    [mesh], _ = read_with_diagnostics(tmp_path, build_glb(document, binary))
    assert len(mesh.instance_transforms) == 1


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        (2, [[0, 1], [1, 2], [2, 0], [3, 4], [4, 5], [5, 6], [6, 3]]),
        (3, [[0, 1], [1, 2], [3, 4], [4, 5], [5, 6]]),
        (5, [[0, 1, 2], [3, 4, 5], [4, 6, 5]]),
        (6, [[0, 1, 2], [3, 4, 5], [3, 5, 6]]),
    ],
)
def test_primitive_restart_separates_strips_loops_and_fans(tmp_path, mode, expected):
    indices = [65535, 0, 1, 2, 65535, 65535, 3, 4, 5, 6, 65535]
    document, binary = build_mesh_parts(np.zeros((7, 3), "f4"), {}, mode, indices)
    document["extensionsUsed"] = document["extensionsRequired"] = ["KHR_mesh_primitive_restart"]
    [mesh], log = read_with_diagnostics(tmp_path, build_glb(document, binary))
    assert mesh.indices.tolist() == expected and "extension-ignored" not in log.violations


@pytest.mark.parametrize(("inner_axis", "expected_y"), [(None, 0), ("Y", -5)])
def test_an_external_tileset_inherits_the_declared_up_axis(tmp_path, open_scene, inner_axis, expected_y):
    document, binary = build_mesh_parts(
        build_corners((-1, 1), (-1, 1), 5), build_material(RED, doubleSided=True)
    )
    document["nodes"] = [{"mesh": 0}]
    for name, content, axis in (
        ("b.json", build_glb(document, binary), inner_axis),
        ("a.json", "b.json", "Z"),
    ):
        path = write_tileset(tmp_path, build_tile(build_box((-6, 6), (-6, 6), (-6, 6)), content), name)
        asset = {"version": "1.0"} | ({"gltfUpAxis": axis} if axis else {})
        path.write_text(json.dumps(json.loads(path.read_text()) | {"asset": asset}))
    scene = open_scene(path, up_axis="x")
    rows, columns = np.nonzero(match_color(scene.render(), RED))
    assert scene.pick(columns.mean(), rows.mean()).position[1] == pytest.approx(expected_y, abs=0.5)


def test_a_region_in_degrees_is_drawn_with_a_message(tmp_path, open_scene):
    transform = np.eye(4)
    transform[:3, :3] = ellipsoid.compute_enu_axes(*np.radians([9, 48])).T
    transform[:3, 3] = ellipsoid.to_ecef(*np.radians([9, 48]), 0)
    region = {"region": [8.9999, 47.9999, 9.0001, 48.0001, -1, 1]}
    root = build_tile(
        region, build_rectangle((-5, 5), (-5, 5), color=RED), transform=transform.T.ravel().tolist()
    )
    scene = open_scene(write_tileset(tmp_path, root))
    assert match_color(scene.render(), RED).mean() > 0.02
    [failure] = scene.failed
    assert "not in radians" in failure.cause and "read as degrees" in failure.cause


def test_a_region_in_meters_is_ignored_with_a_message(tmp_path):
    path = write_tileset(tmp_path, build_tile({"region": [5e5, 4e6, 6e5, 5e6, 0, 1]}))
    tileset, log = read_with_diagnostics(tmp_path, path.read_bytes())
    assert np.isinf(tileset.volumes.rounding_radii[0]) and "Use a box" in get_causes(log)[0]


def test_malformed_image_metadata_causes_no_warning_or_failure():
    jpeg, png = encode_image(GREEN_PIXELS, "JPEG"), encode_image(GREEN_PIXELS)
    empty_exif = b"\xff\xe1\0\x10Exif\0\0II*\0\x08\0\0\0"
    text_with_bad_checksum = struct.pack(">I4s3sI", 3, b"tEXt", b"a\0b", zlib.crc32(b""))
    with warnings.catch_warnings(action="error"):
        for data in (jpeg[:20] + empty_exif + jpeg[20:], png[:33] + text_with_bad_checksum + png[33:]):
            assert np.allclose(decode_image(data).pixels[..., :3], GREEN_PIXELS, atol=2)


@pytest.mark.parametrize(("name", "expected"), [("教学", "%BD%CC%D1%A7"), ("淺", "%9C%5C")])
def test_non_utf8_name_is_percent_encoded(tmp_path, name, expected):
    placeholder = "?" * len(name.encode("gbk"))
    data = build_pnts(
        {"POINTS_LENGTH": 2, "POSITION": SQUARE[:2]}, {"name": [placeholder, "b"], "id": [1, 2]}
    )
    [points], log = read_with_diagnostics(
        tmp_path, data.replace(placeholder.encode() + b'"', name.encode("gbk") + b'"')
    )
    assert points.attributes["name"].tolist() == [expected, "b"]
    assert points.attributes["id"].tolist() == [1, 2]
    assert log.failures == [] and "json-encoding" in log.violations


def test_a_ktx2_level_size_is_validated_before_decoding():
    data = encode_ktx2((*GREEN, 255))
    assert (decode_image(data).pixels[..., :3] == GREEN).all()
    with pytest.raises(DataError, match="level of 2,000,000,000 bytes"):
        decode_image(data[:96] + struct.pack("<Q", 2_000_000_000) + data[104:])


def test_nan_in_a_batch_table_becomes_none(tmp_path):
    batch = {"depth": [np.nan, -np.inf, 2, 3], "name": ["NaN", '"NaN', "a", "b"]}
    [points], _ = read_with_diagnostics(tmp_path, build_pnts({"POINTS_LENGTH": 4, "POSITION": SQUARE}, batch))
    assert points.attributes["depth"].tolist() == [None, None, 2, 3]
    assert points.attributes["name"].tolist() == batch["name"]


def test_only_unreadable_point_attributes_are_skipped(tmp_path):
    features = {"POINTS_LENGTH": 4, "POSITION": SQUARE, "NORMAL": {"byteOffset": 999}}
    batch = {"missing": {"byteOffset": 0, "componentType": "INT"}, "short": [1], "id": [1, 2, 3, 4]}
    [points], log = read_with_diagnostics(tmp_path, build_pnts(features, batch))
    assert len(points.positions) == 4 and list(points.attributes) == ["id"]
    names = [cause.partition(" is skipped")[0] for cause in get_causes(log)]
    assert names == ["the normal", "property 'missing'", "property 'short'"]


def test_truncated_batch_table_is_skipped(tmp_path):
    [points], log = read_with_diagnostics(
        tmp_path, build_pnts({"POINTS_LENGTH": 4, "POSITION": SQUARE}, {"id": [1] * 4})[:-12]
    )
    assert len(points.positions) == 4 and get_causes(log)[0].startswith("the batch table is skipped")


def test_only_unreadable_attribute_material_or_primitive_is_skipped(tmp_path):
    document, binary = build_mesh_parts(
        SQUARE, build_material(RED), NORMAL=SQUARE, _ID=np.arange(4, dtype="f4")
    )
    document["accessors"][1]["count"] = 2**30
    primitives = document["meshes"][0]["primitives"]
    primitives += [{"attributes": {"POSITION": 0}, "material": 7}, *[{"attributes": {"POSITION": 9}}] * 2]
    meshes, log = read_with_diagnostics(tmp_path, build_glb(document, binary))
    assert [list(mesh.attributes) for mesh in meshes] == [["ID"], []] and meshes[0].normals is None
    assert get_causes(log) == [
        "attribute NORMAL is skipped: the accessor count is 1,073,741,824; expected 4",
        "material 7 is skipped: material 7 does not exist; expected an index below 1",
        "a primitive and 1 more are skipped: accessor 9 does not exist; expected an index below 3",
    ]


def test_only_triangles_with_a_nan_vertex_are_skipped(tmp_path):
    positions = SQUARE.copy()
    positions[1, 0] = np.nan
    [mesh], log = read_with_diagnostics(tmp_path, build_glb(*build_mesh_parts(positions, {})))
    assert mesh.positions[mesh.indices].tolist() == [SQUARE[[0, 2, 3]].tolist()]
    assert "1 of 2 elements" in get_causes(log)[0]


def test_only_invalid_inner_tiles_are_skipped(tmp_path):
    data = build_composite(
        build_pnts({"POINTS_LENGTH": 1}), build_point_cloud(SQUARE), build_point_cloud(SQUARE)
    )[:-8]
    [points], log = read_with_diagnostics(tmp_path, data)
    assert len(points.positions) == 4
    assert [cause.partition(" is skipped")[0] for cause in get_causes(log)] == [
        "inner tile 0",
        "the rest of a composite tile",
    ]


@pytest.mark.parametrize("has_metadata", [False, True])
@pytest.mark.parametrize("encoding", ["cloud", "sequential", "edgebreaker"])
def test_draco_counts_are_validated_before_decoding(encoding, has_metadata):
    faces = None if encoding == "cloud" else np.array([[0, 1, 2], [0, 2, 3]])
    options = {"preserve_order": encoding == "sequential"}
    stream = DracoPy.encode(SQUARE, faces, create_metadata=has_metadata, **options)
    assert len(decode_draco(stream, {"POSITION": 0})[0]["POSITION"]) == 4
    body_size = len(DracoPy.encode(SQUARE, faces, **options)) - 11
    count_offset = len(stream) - body_size + (encoding == "edgebreaker")
    with pytest.raises(DataError, match="exceeds the limit"):
        decode_draco(stream[:count_offset] + b"\xff\xff\xff\x7f" + stream[count_offset:], {})
