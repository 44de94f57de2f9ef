"""Tests the decoding of glTF POINTS primitives."""

import base64
import json

import meshopt
import numpy as np
import pytest

from tests.builders import build_glb, build_gltf_parts, read_source_file
from viewer import DataError
from viewer.formats.content import read_content
from viewer.formats.tiles import InheritedState

POSITIONS = np.array([[1, 2, 3], [4, 5, 6]], "f4")


@pytest.fixture
def read_points(tmp_path):
    def write_and_read(data, up_axis="Z"):
        (tmp_path / "content").write_bytes(data)
        return read_content(read_source_file(tmp_path / "content"), InheritedState(up_axis=up_axis))[0]

    return write_and_read


@pytest.mark.parametrize(("up_axis", "expected"), [("Z", (1, 2, 3)), ("Y", (1, -3, 2)), ("X", (-3, 2, 1))])
def test_up_axis_is_converted_to_z(read_points, up_axis, expected):
    assert np.allclose(
        read_points(build_glb(*build_gltf_parts({"POSITION": POSITIONS})), up_axis).positions[0], expected
    )


def test_transforms_apply_in_order_node_up_axis_rtc(read_points):
    document, binary = build_gltf_parts({"POSITION": POSITIONS[:1]})
    quarter_turn_about_z = [0, 0, 0.5**0.5, 0.5**0.5]
    document["nodes"] = [
        {"children": [1, 2], "matrix": [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 100, 0, 0, 1]},
        {"mesh": 0, "rotation": quarter_turn_about_z, "scale": [2, 1, 1], "translation": [0, 10, 0]},
        {"mesh": 0},
    ]
    document["extensions"] = {"CESIUM_RTC": {"center": [0, 0, 6e6]}}
    points = read_points(build_glb(document, binary), "Y")
    assert np.allclose(points.origin + points.positions, [[98, -3, 6e6 + 12], [101, -3, 6e6 + 2]], 0, 1e-6)


@pytest.mark.parametrize("colors", [np.full((2, 3), 0.2158605, "f4"), np.full((2, 4), 14146, "u2")])
def test_linear_color_becomes_srgb_and_opaque_mode_ignores_alpha(read_points, colors):
    points = read_points(build_glb(*build_gltf_parts({"POSITION": POSITIONS, "COLOR_0": colors})))
    assert points.colors[0].tolist() == [128, 128, 128, 255]


def test_material_applies_base_color_and_alpha_mask(read_points):
    colors = np.array([[1, 1, 1, 0.4], [1, 1, 1, 0.6]], "f4")
    document, binary = build_gltf_parts({"POSITION": POSITIONS, "COLOR_0": colors}, material=0)
    document["materials"] = [{"alphaMode": "MASK", "pbrMetallicRoughness": {"baseColorFactor": [1, 0, 0, 1]}}]
    assert read_points(build_glb(document, binary)).colors.tolist() == [[255, 0, 0, 0], [255, 0, 0, 255]]


@pytest.mark.parametrize("is_embedded", [True, False])
def test_text_gltf_with_interleaved_attributes(read_points, tmp_path, is_embedded):
    document, _ = build_gltf_parts({"POSITION": POSITIONS, "_INTENSITY": np.zeros(2, "f4")})
    binary = np.column_stack([POSITIONS, [7, 8]]).astype("f4").tobytes()
    (tmp_path / "the data.bin").write_bytes(binary)
    uri = "data:application/octet-stream;base64," + base64.b64encode(binary).decode()
    document["buffers"] = [{"uri": uri if is_embedded else "the%20data.bin"}]
    document["bufferViews"] = [{"buffer": 0, "byteLength": 32, "byteStride": 16}]
    document["accessors"][1] |= {"bufferView": 0, "byteOffset": 12}
    points = read_points(json.dumps(document).encode())
    assert (points.positions == POSITIONS).all()
    assert points.attributes["INTENSITY"].tolist() == [7, 8]


def test_meshopt_buffer_is_decompressed(read_points):
    document, _ = build_gltf_parts({"POSITION": POSITIONS})
    compressed = meshopt.encode_gltf_buffer(POSITIONS, "ATTRIBUTES")
    layout = {"buffer": 0, "byteLength": len(compressed), "byteStride": 12, "count": 2, "mode": "ATTRIBUTES"}
    document["bufferViews"][0] |= {"buffer": 1, "extensions": {"EXT_meshopt_compression": layout}}
    assert (read_points(build_glb(document, compressed)).positions == POSITIONS).all()


def test_sparse_values_and_indices(read_points):
    document, binary = build_gltf_parts(
        {"POSITION": POSITIONS, "where": np.array([1], "u2"), "new": POSITIONS[:1] * 9}
    )
    document["meshes"][0]["primitives"][0] |= {"attributes": {"POSITION": 0}, "indices": 1}
    sparse = {"count": 1, "indices": {"bufferView": 1, "componentType": 5123}, "values": {"bufferView": 2}}
    document["accessors"][0]["sparse"] = sparse
    assert read_points(build_glb(document, binary)).positions.tolist() == [[9, 18, 27]]


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"nodes": [{"children": [0]}]}, "cycle"),
        ({"nodes": [{"mesh": 4}]}, "mesh 4"),
        ({"accessors": [{"bufferView": 0, "componentType": 5126, "count": 50, "type": "VEC3"}]}, "truncated"),
        ({"buffers": [{"uri": "missing.bin"}]}, "missing.bin: no such file"),
    ],
)
def test_invalid_file_reports_its_cause(read_points, overrides, cause):
    document, binary = build_gltf_parts({"POSITION": POSITIONS})
    with pytest.raises(DataError, match=cause):
        read_points(build_glb(document | overrides, binary))
