"""Tests that the per-tile limits apply to a glTF file before its data is allocated."""

import tracemalloc

import numpy as np
import pytest

from tests.builders import RED, build_glb, build_gltf_parts, read_source_file
from tests.mesh_builders import build_legacy_tile
from tests.splat_builders import build_gltf_attributes, create_uniform_gaussians
from viewer import DataError
from viewer.formats.content import read_content
from viewer.formats.tiles import InheritedState

TRIANGLE = {"POSITION": np.eye(3, dtype="f4")}
LARGE_MESH = {"POSITION": np.zeros((90_000, 3), "f4")}
SPLAT = build_gltf_attributes(create_uniform_gaussians([[0, 0, 0]], RED, 1))


@pytest.fixture
def read_parts(tmp_path):
    def write_and_read(data):
        (tmp_path / "content").write_bytes(data)
        return read_content(read_source_file(tmp_path / "content"), InheritedState(up_axis="Z"))

    return write_and_read


def build_model(attributes, mode, primitive_count=1, instances=None, **zero_filled_counts):
    """Return a GLB. `zero_filled_counts` has the row counts of accessors without data, by attribute name."""
    document, binary = build_gltf_parts(attributes | (instances or {}), mode=mode)
    [primitive] = document["meshes"][0]["primitives"]
    accessor_indices = primitive["attributes"]
    for name, count in zero_filled_counts.items():
        accessor_indices[name] = len(document["accessors"])
        layout = (5125, "SCALAR") if name == "indices" else (5126, "VEC3")
        document["accessors"].append({"count": count, "componentType": layout[0], "type": layout[1]})
    if "indices" in accessor_indices:
        primitive["indices"] = accessor_indices.pop("indices")
    if instances_by_name := {
        name: accessor_indices.pop(name) for name in ("TRANSLATION", "ROTATION") if name in accessor_indices
    }:
        document["nodes"][0]["extensions"] = {"EXT_mesh_gpu_instancing": {"attributes": instances_by_name}}
    document["meshes"][0]["primitives"] *= primitive_count
    return build_glb(document, binary)


def build_translations(count):
    return {"TRANSLATION": np.outer(np.arange(count), [1, 0, 0]).astype("f4")}


def build_model_with_wrong_counts(count):
    document, binary = build_gltf_parts({"COLOR_0": np.ones((3, 3), "u1")} | TRIANGLE, mode=4)
    del document["accessors"][0]["bufferView"]
    for accessor in document["accessors"]:
        accessor["count"] = count
    return build_glb(document, binary)


def build_i3dm(count, data):
    features = {"INSTANCES_LENGTH": count, "POSITION": np.zeros((count, 3), "f4")}
    return build_legacy_tile(b"i3dm", features, None, data, 1)


OVERSIZED_FILES = {
    "134,217,726 vertices, triangles and lines": build_model({}, 5, POSITION=2**26),
    "16,777,216 rows with no data": build_model({}, 5, POSITION=2**24),
    "9,000,000 rows with no data": build_model(TRIANGLE, 4, indices=9_000_000),
    "4,000,000 rows with no data": build_model(TRIANGLE, 4, TRANSLATION=4_000_000),
    "truncated": build_model_with_wrong_counts(2**24),
    "67,108,864 instances": build_model(TRIANGLE, 4, TRANSLATION=2**26),
    "5,000,000 instances": build_model(TRIANGLE, 4, 1000, build_translations(5000)),
    "6,000,000 instances": build_i3dm(2000, build_model(TRIANGLE, 4, 30, build_translations(100))),
    "67,200,000 vertices, triangles and lines": build_model(LARGE_MESH, 4, 1000),
    "67,140,000 points": build_model(LARGE_MESH, 0, 1000),
    "8,193 instances of splat primitives": build_model(SPLAT, 0, 1, build_translations(8193)),
}


@pytest.mark.parametrize("cause", OVERSIZED_FILES)
def test_oversized_declaration_is_rejected_before_allocation(read_parts, cause):
    tracemalloc.start()
    try:
        with pytest.raises(DataError, match=cause):
            read_parts(OVERSIZED_FILES[cause])
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_attribute_without_data_is_zero_filled_for_any_stored_vertex_count(read_parts):
    [mesh] = read_parts(build_model(LARGE_MESH, 4, _WIND=90_000))
    assert mesh.attributes["WIND"].shape == (90_000, 3) and not mesh.attributes["WIND"].any()


def test_splats_may_be_instanced_up_to_the_limit(read_parts):
    assert [
        part.transform[0, 3] for part in read_parts(build_model(SPLAT, 0, 1, build_translations(8192)))
    ] == list(range(8192))


def test_instanced_points_are_limited_by_point_count(read_parts):
    count = 300_000
    instances_by_name = build_translations(count) | {
        "ROTATION": np.tile(np.array([0, 0, 1, 0], "f4"), (count, 1))
    }
    instances_by_name["ROTATION"][0] = 0, 0, 0, 1
    pair = np.eye(3, dtype="f4")[:2]
    [points] = read_parts(
        build_model(
            {"POSITION": pair, "NORMAL": pair, "_ID": np.array([7, 8], "f4")}, 0, 1, instances_by_name
        )
    )
    assert len(points.positions) == 2 * count and points.attributes["ID"][-3:].tolist() == [8, 7, 8]
    assert points.positions[[0, 1, -2, -1]].tolist() == [
        [1, 0, 0],
        [0, 1, 0],
        [count - 2, 0, 0],
        [count - 1, -1, 0],
    ]
    assert np.allclose(points.normals[[0, 1, -2, -1]], [*pair, *-pair])
