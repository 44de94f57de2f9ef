"""Tests the decoding of pnts tiles."""

import DracoPy
import numpy as np
import pytest

from tests.builders import build_pnts, build_point_cloud
from viewer import DataError
from viewer.formats.pnts import read_pnts

POSITIONS = np.array([[0, 0, 0], [1, 2, 3], [-4, 5, 6]], "f4")
FEATURE_TABLE = {"POINTS_LENGTH": 3, "POSITION": POSITIONS}


def test_quantized_positions_with_rtc_center():
    points = read_pnts(
        build_pnts(
            {
                "POINTS_LENGTH": 2,
                "POSITION_QUANTIZED": np.array([[0, 0, 0], [65535, 13107, 0]], "u2"),
                "QUANTIZED_VOLUME_OFFSET": [-5, 0, 1],
                "QUANTIZED_VOLUME_SCALE": np.array([10, 10, 10], "f4"),
                "RTC_CENTER": [6378137.001, 0, 0],
            }
        )
    )
    assert np.allclose(points.origin + points.positions, [[6378132.001, 0, 1], [6378142.001, 2, 1]], 0, 1e-6)


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ({"RGB": np.full((3, 3), (1, 2, 3), "u1")}, (1, 2, 3)),
        ({"RGBA": np.full((3, 4), (1, 2, 3, 4), "u1"), "RGB": np.zeros((3, 3), "u1")}, (1, 2, 3, 4)),
        ({"RGB565": np.full(3, 0b11111_100000_00001, "u2")}, (255, 130, 8)),
        ({"CONSTANT_RGBA": [9, 8, 7, 255]}, (9, 8, 7, 255)),
    ],
)
def test_color_encodings(entries, expected):
    assert read_pnts(build_pnts(FEATURE_TABLE | entries)).colors.tolist() == [list(expected)] * 3


def test_octahedral_normals_cover_both_hemispheres():
    encoded = np.array([[128, 128], [255, 128], [255, 255]], "u1")
    normals = read_pnts(build_pnts(FEATURE_TABLE | {"NORMAL_OCT16P": encoded})).normals
    assert np.allclose(normals, [[0, 0, 1], [1, 0, 0], [0, 0, -1]], atol=0.01)


def test_batch_table_by_point():
    times = np.array([1e9 + 0.001, 2, 3])
    batch = {"time": (times, {"componentType": "DOUBLE", "type": "SCALAR"}), "név": ["a", None, "c"]}
    attributes = read_pnts(build_pnts(FEATURE_TABLE, batch)).attributes
    assert {name: column.tolist() for name, column in attributes.items()} == {
        "time": times.tolist(),
        "név": ["a", None, "c"],
    }


def test_batch_table_by_batch_id():
    ids = (np.array([1, 0, 1], "u1"), {"componentType": "UNSIGNED_BYTE"})
    points = read_pnts(
        build_pnts(FEATURE_TABLE | {"BATCH_ID": ids, "BATCH_LENGTH": 2}, {"height": [10, 20.5]})
    )
    assert points.attributes["height"].tolist() == [20.5, 10, 20.5]


def build_draco_tile(count=3, modify_stream=None):
    generic_attributes = {7: np.array([[300], [20], [1]], "u2")}
    colors = np.array([[1, 2, 3], [4, 5, 6], [7, 8, 9]], "u1")
    encoded = DracoPy.encode(
        POSITIONS, None, 20, preserve_order=True, colors=colors, generic_attributes=generic_attributes
    )
    ids = {
        attribute["attribute_type"]: attribute["unique_id"]
        for attribute in DracoPy.decode(encoded).attributes
    }
    encoded = modify_stream(encoded) if modify_stream else encoded
    name = "3DTILES_draco_point_compression"
    draco = {"properties": {"POSITION": ids[0], "RGB": ids[2]}, "byteOffset": 0, "byteLength": len(encoded)}
    return build_pnts(
        {"POINTS_LENGTH": count, "POSITION": np.frombuffer(encoded, "u1"), "extensions": {name: draco}},
        {
            "Intensity": {"byteOffset": 0, "componentType": "UNSIGNED_SHORT", "type": "SCALAR"},
            "extensions": {name: {"properties": {"Intensity": 7}}},
        },
    )


def test_draco_stream_with_batch_table_columns():
    points = read_pnts(build_draco_tile())
    assert np.allclose(points.positions, POSITIONS, atol=1e-4)
    assert points.colors[2].tolist() == [7, 8, 9]
    assert points.attributes["Intensity"].tolist() == [300, 20, 1]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (build_point_cloud(POSITIONS)[:-9], "truncated"),
        (build_point_cloud(POSITIONS)[:20], "truncated"),
        (build_pnts(FEATURE_TABLE | {"POINTS_LENGTH": 99}), "truncated: POSITION"),
        (build_pnts(FEATURE_TABLE | {"POINTS_LENGTH": 2**31}), "exceeds the limit"),
        (build_pnts(FEATURE_TABLE | {"POINTS_LENGTH": -1}), "is -1; expected a non-negative integer"),
        (build_pnts({"POINTS_LENGTH": 1}), "no POSITION"),
        (build_pnts(FEATURE_TABLE | {"RTC_CENTER": [1, 2]}), "RTC_CENTER has 2 components; expected 3"),
        (build_draco_tile(count=4), "has 3 points; expected 4"),
        (build_draco_tile(modify_stream=lambda data: data[:30]), "corrupt Draco"),
        (
            build_draco_tile(modify_stream=lambda data: data[:11] + b"\xff\xff\xff\x7f" + data[15:]),
            "exceeds the limit",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_tile_reports_its_cause(data, cause):
    with pytest.raises(DataError, match=cause):
        read_pnts(data)


def test_sample_encodings_decode_to_the_same_points(corpus):
    def read_sample(name):
        return read_pnts((corpus / f"cesium-native/PointCloud/pointCloud{name}.pnts").read_bytes())

    reference = read_sample("Normals")
    for name in ("Draco", "DracoPartial", "NormalsOctEncoded"):
        points = read_sample(name)
        distances = np.linalg.norm(
            (points.positions + points.origin)[:, None] - reference.positions - reference.origin, axis=2
        )
        assert distances.min(axis=1).max() < 0.01, name
        assert (points.colors == reference.colors[distances.argmin(axis=1)]).all(), name
        if points.normals is not None:
            assert np.allclose(points.normals, reference.normals[distances.argmin(axis=1)], atol=0.03), name
