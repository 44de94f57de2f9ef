"""Tests b3dm, i3dm, composite and glTF mesh tiles."""

import io
import json
import struct

import DracoPy
import numpy as np
import pytest
from PIL import Image

import viewer
from tests.builders import (
    GREEN,
    RED,
    build_glb,
    build_point_cloud,
    build_point_grid,
    create_top_camera,
    match_color,
    pad_bytes,
    read_source_file,
    sample_colors,
)
from tests.mesh_builders import (
    build_composite,
    build_corners,
    build_legacy_tile,
    build_material,
    build_mesh_parts,
    build_rectangle,
    build_textured_parts,
    encode_image,
)
from tests.scene_helpers import get_statistics
from tests.streaming.helpers import load_file_layer
from viewer.formats.content import read_content
from viewer.formats.images import decode_image
from viewer.formats.tiles import InheritedState
from viewer.geo import ellipsoid

RECTANGLE_GLB = build_rectangle((0, 1), (0, 2), color=RED)


@pytest.fixture
def write_file(tmp_path):
    def write_bytes(data, name="content"):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return write_bytes


@pytest.fixture
def read_parts(write_file):
    return lambda data: read_content(read_source_file(write_file(data)), InheritedState())


def get_instance_corners(mesh):
    """Return the position of the rectangle's corner (1, 2, 0) in each instance of `mesh`."""
    return mesh.instance_transforms[:, :3, :3] @ mesh.positions[2] + mesh.instance_transforms[:, :3, 3]


def test_b3dm_rtc_center_and_batch_table(read_parts):
    [mesh] = read_parts(
        build_legacy_tile(
            b"b3dm", {"BATCH_LENGTH": 2, "RTC_CENTER": [10, 20, 6e6]}, {"name": ["a", "b"]}, RECTANGLE_GLB
        )
    )
    assert np.allclose(get_instance_corners(mesh), [[11, 22, 6e6]], 0, 1e-6)
    assert mesh.read_tables()[0]["name"].tolist() == ["a", "b"]


@pytest.mark.parametrize(
    "build_fields", [lambda size: (1, size), lambda size: (size, 0, 1)], ids=["oldest", "older"]
)
def test_b3dm_headers_from_before_version_1(read_parts, build_fields):
    table = b'{"id":[7]}'
    header = struct.pack(f"<{len(build_fields(0))}I", *build_fields(len(table)))
    [mesh] = read_parts(struct.pack("<4sII", b"b3dm", 1, 0) + header + table + RECTANGLE_GLB)
    assert mesh.read_tables()[0]["id"].tolist() == [7]


def test_i3dm_rotations_scales_and_external_model(read_parts, write_file):
    write_file(RECTANGLE_GLB, "unit model.glb")
    features = {
        "INSTANCES_LENGTH": 2,
        "POSITION": np.array([[0, 0, 0], [10, 0, 0]], "f4"),
        "NORMAL_RIGHT": np.array([[1, 0, 0], [0, 1, 0]], "f4"),
        "NORMAL_UP": np.array([[0, 1, 0], [0, 0, 1]], "f4"),
        "SCALE": np.array([1, 2], "f4"),
        "SCALE_NON_UNIFORM": np.array([[3, 1, 1], [1, 1, 1]], "f4"),
        "BATCH_ID": np.array([1, 0], "u2"),
    }
    [mesh] = read_parts(build_legacy_tile(b"i3dm", features, None, b"unit%20model.glb", 0))
    assert np.allclose(get_instance_corners(mesh), [[3, 2, 0], [10, 2, 4]])
    assert mesh.instance_attributes["BATCHID"].tolist() == [1, 0]


def test_i3dm_east_north_up(read_parts):
    center, axes = ellipsoid.to_ecef(1.0, 0.5, 0), ellipsoid.compute_enu_axes(1.0, 0.5)
    features = {
        "INSTANCES_LENGTH": 1,
        "POSITION": np.zeros((1, 3), "f4"),
        "RTC_CENTER": center.tolist(),
        "EAST_NORTH_UP": True,
    }
    [mesh] = read_parts(build_legacy_tile(b"i3dm", features, None, RECTANGLE_GLB, 1))
    assert np.allclose(get_instance_corners(mesh), center + axes[0] + 2 * axes[1], 0, 1e-6)


def test_gpu_instances_are_drawn_at_their_transforms(write_file, open_scene):
    columns = {
        "TRANSLATION": np.array([[-9, 0, 0], [9, 0, 0], [0, 9, 0], [0, -9, 0]], "f4"),
        "ROTATION": np.array([[0, 0, 0, 1], [0, 0, 1, 0], [0, 0, 0, 1], [0, 0, 0, 1]], "f4"),
        "SCALE": np.array([[3, 3, 3], [3, 3, 3], [-3, 3, 3], [1, 1, 1]], "f4"),
    }
    document, binary = build_mesh_parts(build_corners((0, 1), (0, 1)), build_material(GREEN), **columns)
    attributes = document["meshes"][0]["primitives"][0]["attributes"]
    document["nodes"][1]["extensions"] = {
        "EXT_mesh_gpu_instancing": {"attributes": {name: attributes.pop(name) for name in columns}}
    }
    scene = open_scene(write_file(build_glb(document, binary)), camera=create_top_camera(height=30))
    covered = match_color(
        sample_colors(scene, scene.render(), [(-7, 2, 0), (7, -2, 0), (-2, 11, 0), (2, -7, 0)]), GREEN
    )
    assert covered.tolist() == [True, True, True, False] and get_statistics(scene).triangles == 8


def test_composite_draws_supported_tiles_and_reports_the_others(write_file, open_scene):
    model = build_legacy_tile(b"b3dm", {"BATCH_LENGTH": 0}, None, RECTANGLE_GLB)
    vector = struct.pack("<4sII", b"vctr", 1, 13) + b"\0"
    scene = open_scene(
        write_file(
            build_composite(
                build_composite(vector, model),
                build_point_cloud(build_point_grid((2, 3), (0, 2), 0, 0.1), GREEN),
            )
        )
    )
    image = scene.render()
    assert match_color(image, RED).any() and match_color(image, GREEN).any()
    assert [failure.cause for failure in scene.failed] == [
        "inner tile 0 is skipped: vector tiles are not supported"
    ]


def test_draco_mesh_is_drawn(write_file, open_scene):
    stream = DracoPy.encode(build_corners((-9, 9), (-9, 9)), np.array([[0, 1, 2], [0, 2, 3]]))
    document, _ = build_mesh_parts(build_corners((-9, 9), (-9, 9)), build_material(GREEN), mode=4)
    del document["accessors"][0]["bufferView"]
    document["bufferViews"] = [{"buffer": 0, "byteLength": len(stream)}]
    draco = {"KHR_draco_mesh_compression": {"bufferView": 0, "attributes": {"POSITION": 0}}}
    document["meshes"][0]["primitives"][0]["extensions"] = draco
    scene = open_scene(write_file(build_glb(document, stream)), camera=create_top_camera(height=30))
    assert match_color(
        sample_colors(scene, scene.render(), build_point_grid((-8, 8), (-8, 8), 0, 1)), GREEN
    ).all()


def test_gltf1_keeps_its_geometry_and_color(write_file, open_scene):
    document = {
        "asset": {"version": "1.0"},
        "buffers": {"binary_glTF": {"uri": "data:,"}},
        "bufferViews": {"v": {"buffer": "binary_glTF", "byteLength": 64}},
        "accessors": {
            "a": {"bufferView": "v", "byteStride": 16, "componentType": 5126, "count": 4, "type": "VEC3"}
        },
        "materials": {
            "m": {
                "extensions": {
                    "KHR_materials_common": {
                        "technique": "CONSTANT",
                        "values": {"emission": [0.2, 0.4, 0.6, 1]},
                    }
                }
            }
        },
        "meshes": {"x": {"primitives": [{"attributes": {"POSITION": "a"}, "material": "m", "mode": 6}]}},
        "nodes": {"top": {"children": ["n"]}, "n": {"meshes": ["x"]}},
        "scenes": {"s": {"nodes": ["top"]}},
        "scene": "s",
    }
    text, body = (
        pad_bytes(json.dumps(document).encode()),
        np.pad(build_corners((-9, 9), (-9, 9)), ((0, 0), (0, 1))).tobytes(),
    )
    data = struct.pack("<4s4I", b"glTF", 1, 20 + len(text) + 64, len(text), 0) + text + body
    scene = open_scene(write_file(data), camera=create_top_camera(height=30), up_axis="z")
    assert scene.render()[120, 160, :3].tolist() == [51, 102, 153]


def test_structural_metadata(read_parts):
    columns = {
        "numbers": np.array([0, 51, 255, 0], "u1"),
        "text": np.frombuffer("aébc".encode(), "u1"),
        "offsets": np.array([0, 3, 3, 5], "u4"),
        "bits": np.array([0b101], "u1"),
    }
    document, binary = build_mesh_parts(build_corners((0, 1), (0, 1)), build_material(RED), **columns)
    document["meshes"][0]["primitives"][0]["attributes"] = {"POSITION": 0}
    declared = {
        "fraction": {
            "type": "SCALAR",
            "componentType": "UINT8",
            "normalized": True,
            "scale": 10,
            "offset": 1,
        },
        "name": {"type": "STRING"},
        "open": {"type": "BOOLEAN"},
        "kind": {"type": "ENUM", "enumType": "kinds"},
        "list": {"type": "SCALAR", "componentType": "UINT8", "array": True},
    }
    stored = {
        "fraction": {"values": 1},
        "name": {"values": 2, "stringOffsets": 3},
        "open": {"values": 4},
        "kind": {"values": 1},
        "list": {"values": 2, "arrayOffsets": 3},
    }
    kinds = {
        "valueType": "UINT8",
        "values": [{"name": name, "value": value} for name, value in (("a", 0), ("b", 51), ("c", 255))],
    }
    schema = {"classes": {"feature": {"properties": declared}}, "enums": {"kinds": kinds}}
    tables = [{"class": "feature", "count": 3, "properties": stored}]
    document["extensions"] = {"EXT_structural_metadata": {"schema": schema, "propertyTables": tables}}
    [table] = read_parts(build_glb(document, binary))[0].read_tables()
    assert table["fraction"].tolist() == pytest.approx([1, 3, 11])
    assert (table["name"].tolist(), table["kind"].tolist()) == (["aé", "", "bc"], ["a", "b", "c"])
    assert table["open"].tolist() == [True, False, True] and list(map(len, table["list"])) == [3, 0, 2]


@pytest.mark.parametrize(
    ("mode", "widths", "expected_type"),
    [(6, (1, 1), "Mesh"), (6, (4, 3), "Mesh"), (0, (1, 1), "Points"), (0, (4, 3), "Splats")],
)
def test_rotation_and_scale_identify_splats_only_as_vec4_and_vec3_of_points(
    read_parts, mode, widths, expected_type
):
    rotations, scales, colors = (np.ones((4, width), "f4").squeeze() for width in (*widths, 4))
    columns = {"_ROTATION": rotations, "_SCALE": scales, "COLOR_0": colors}
    [part] = read_parts(build_glb(*build_mesh_parts(build_corners((0, 1), (0, 1)), {}, mode, **columns)))
    assert type(part).__name__ == expected_type


@pytest.mark.parametrize("count", [8, 60_000])
def test_vertices_that_no_index_uses_are_dropped(read_parts, count):
    ids = np.arange(count, dtype="f4")
    [mesh] = read_parts(
        build_glb(*build_mesh_parts(np.outer(ids, np.ones(3, "f4")), {}, 4, [7, 2, 4, 4, 2, 5, 0], _ID=ids))
    )
    assert mesh.attributes["ID"].tolist() == [2, 4, 5, 7]
    assert mesh.positions[mesh.indices, 0].tolist() == [[7, 2, 4], [4, 2, 5]]


def test_a_shared_vertex_buffer_counts_only_where_it_is_used(read_parts):
    document, binary = build_mesh_parts(np.zeros((200_000, 3), "f4"), {}, 4, [0, 1, 2])
    document["meshes"][0]["primitives"] *= 400
    assert sum(len(mesh.positions) for mesh in read_parts(build_glb(document, binary))) == 1200


def build_nested_composite(depth):
    return build_composite(build_nested_composite(depth - 1)) if depth else RECTANGLE_GLB


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (
            build_glb(*build_mesh_parts(build_corners((0, 1), (0, 1)), build_material(RED), 4, [0, 1, 9])),
            "index is out of range",
        ),
        (
            build_glb(*build_mesh_parts(build_corners((0, 1), (0, 1)), build_material(RED))).replace(
                b"\0\0\x80?", b"\0\0\xc0\x7f"
            ),
            "not a number",
        ),
        (build_legacy_tile(b"i3dm", {"INSTANCES_LENGTH": 9e6}, None, RECTANGLE_GLB, 1), "exceeds the limit"),
        (build_legacy_tile(b"b3dm", {"BATCH_LENGTH": 0}, None, RECTANGLE_GLB)[:-40], "truncated"),
        (build_nested_composite(40), "nesting exceeds the limit"),
        (build_composite(RECTANGLE_GLB)[:12] + struct.pack("<I", 2**31) + RECTANGLE_GLB[:-9], "truncated"),
        (
            build_glb({"meshes": [], "extensionsRequired": ["ACME_mesh_compression"]}),
            "ACME_mesh_compression is not supported",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_model_reports_its_cause(write_file, data, cause):
    with pytest.raises(viewer.DataError, match=f"content: .*{cause}"):
        viewer.open(write_file(data))


def test_image_that_would_decode_to_gigabytes_is_rejected(write_file, open_scene):
    jpeg = bytearray(encode_image(np.zeros((8, 8, 3)), "JPEG"))
    offset = jpeg.index(b"\xff\xc0") + 5
    jpeg[offset : offset + 4] = b"\xf0\0\xf0\0"
    scene = open_scene(write_file(build_glb(*build_textured_parts(bytes(jpeg)))))
    scene.render()
    assert (
        f"exceeds the limit of 16384 pixels per side (Image size ({61440**2} pixels)" in scene.failed[0].cause
    )


@pytest.mark.filterwarnings("error")
def test_a_jpeg_within_the_side_limit_passes_pillows_pixel_limit():
    file = io.BytesIO()
    Image.new("L", (16384, 11000), 77).save(file, "JPEG")
    assert decode_image(file.getvalue()).pixels[-1, -1].tolist() == [77, 77, 77, 255]


FUZZ_SEEDS = {
    "textured": build_glb(*build_textured_parts(encode_image(np.zeros((8, 8, 3))))),
    "composite": build_composite(
        build_legacy_tile(b"b3dm", {"BATCH_LENGTH": 1, "RTC_CENTER": [1, 2, 3]}, {"a": [1]}, RECTANGLE_GLB),
        build_legacy_tile(
            b"i3dm",
            {"INSTANCES_LENGTH": 2, "POSITION": np.ones((2, 3), "f4"), "SCALE": np.ones(2, "f4")},
            None,
            RECTANGLE_GLB,
            1,
        ),
    ),
}


@pytest.mark.parametrize("name", FUZZ_SEEDS)
def test_corrupt_models_raise_only_specific_data_errors(write_file, name):
    generator, causes = np.random.default_rng(12), []
    for _ in range(600):
        corrupted = np.frombuffer(FUZZ_SEEDS[name], "u1").copy()
        # Changing digits keeps the JSON valid, so that the corruption reaches the code after the parser.
        digits = np.flatnonzero((corrupted >= 48) & (corrupted <= 57))
        corrupted[generator.choice(digits, 2)] = generator.integers(48, 58, 2)
        corrupted[generator.integers(len(corrupted), size=generator.integers(2))] = generator.integers(256)
        try:
            load_file_layer(write_file(corrupted.tobytes()))
        except viewer.DataError as error:
            causes.append(str(error))
    assert 50 < len(causes) < 600 and [cause for cause in causes if "could not be decoded" in cause] == []
