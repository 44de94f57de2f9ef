"""Tests PLY, PTX and E57 scans and directories of scans, and fuzzes every scan reader."""

import tracemalloc

import numpy as np
import pytest

import viewer
from tests.scan_builders import (
    build_e57_columns,
    convert_in_process,
    generate_scan_positions,
    read_converted_scan,
    transform_to_ecef,
    write_e57,
    write_las,
    write_ply,
    write_ptx,
)
from viewer import DataError
from viewer.convert.scans import ScanOptions, is_scan
from viewer.formats.scans import e57
from viewer.formats.scans.readers import open_scan

POSITIONS = generate_scan_positions(200, (-10, -10, 1), (20, 20, 5))
COLORS = np.random.default_rng(2).integers(0, 256, (200, 3), np.uint8)
QUARTER_TURN = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])
QUARTER_TURN_QUATERNION, IDENTITY_QUATERNION = (0.5**0.5, 0, 0, 0.5**0.5), (1, 0, 0, 0)
TRANSLATION = (494_000, 4_877_500, 120)
ROTATED_POSITIONS = POSITIONS[:, [1, 0, 2]] * [-1, 1, 1] + TRANSLATION
ENCODINGS = ["ascii", "binary_little_endian", "binary_big_endian"]


def assert_points(result, expected_positions, expected_colors):
    assert result.positions == pytest.approx(expected_positions, abs=0.001, rel=0)
    assert np.array_equal(result.colors, expected_colors)


def write_scan(directory, name):
    path = directory / name
    match path.suffix:
        case ".las" | ".laz":
            point_format = int(path.stem)
            return write_las(path, POSITIONS + TRANSLATION, None, {3072: 32610}, point_format, color=COLORS)
        case ".ply":
            return write_ply(path, POSITIONS, COLORS, path.stem)
        case ".ptx":
            return write_ptx(path, [(POSITIONS, COLORS, QUARTER_TURN, TRANSLATION)] * 2)
        case ".e57":
            return write_e57(path, [(build_e57_columns(POSITIONS, COLORS), IDENTITY_QUATERNION, (0, 0, 0))])
    np.savetxt(path, np.hstack([POSITIONS, COLORS]), "%g", ",", header="x,y,z,r,g,b", comments="")
    return path


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_ply_vertices_are_read_and_skipped_data_is_reported(tmp_path, encoding):
    positions = np.vstack([POSITIONS, [np.nan, 0, 0]])
    path = write_ply(tmp_path / "scan.ply", positions, COLORS[[*range(200), 0]], encoding, face_count=2)
    assert is_scan(path)
    assert_points(result := convert_in_process(path), POSITIONS, COLORS)
    assert "2 faces are skipped" in result.messages and "not finite" in result.messages


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_truncated_ply_file_keeps_complete_points(tmp_path, encoding):
    path = write_ply(tmp_path / "scan.ply", POSITIONS, COLORS, encoding)
    path.write_bytes(path.read_bytes()[:-9])
    assert_points(result := convert_in_process(path), POSITIONS[:-1], COLORS[:-1])
    assert "199 of its 200 points" in result.messages


def test_each_ptx_scan_has_its_own_pose(tmp_path):
    scans = [(POSITIONS, COLORS, QUARTER_TURN, TRANSLATION), (POSITIONS, COLORS, np.eye(3), TRANSLATION)]
    path = write_ptx(tmp_path / "scan.txt", scans)
    expected = np.vstack([ROTATED_POSITIONS, POSITIONS + TRANSLATION])
    assert_points(convert_in_process(path), expected, np.vstack([COLORS] * 2))
    path.write_text("\n".join(path.read_text().splitlines()[:-1])[:-9])
    assert_points(result := convert_in_process(path), expected[:-2], np.vstack([COLORS] * 2)[:-2])
    assert "scan 2: is truncated" in result.messages


def test_each_e57_scan_has_its_own_pose_axes_and_color_depth(tmp_path, monkeypatch):
    monkeypatch.setattr(e57, "_BATCH_POINTS", 64)
    is_invalid = np.arange(200) % 4 == 0
    x, y, z = POSITIONS.T
    spherical = {
        "sphericalRange": np.linalg.norm(POSITIONS, axis=1),
        "sphericalAzimuth": np.arctan2(y, x),
        "sphericalElevation": np.arctan2(z, np.hypot(x, y)),
        "sphericalInvalidState": 2 * is_invalid,
    }
    scans = [
        (build_e57_columns(POSITIONS, COLORS), QUARTER_TURN_QUATERNION, TRANSLATION),
        (build_e57_columns(POSITIONS, COLORS.astype(int) * 257), IDENTITY_QUATERNION, TRANSLATION),
        (spherical, QUARTER_TURN_QUATERNION, TRANSLATION),
    ]
    result = convert_in_process(write_e57(tmp_path / "scan.e57", scans, "EPSG:32610"))
    expected = np.vstack([ROTATED_POSITIONS, POSITIONS + TRANSLATION, ROTATED_POSITIONS[~is_invalid]])
    assert_points(
        result, transform_to_ecef(expected, 32610), np.vstack([COLORS, COLORS, np.full((150, 3), 170)])
    )


def test_corrupt_e57_scan_does_not_affect_other_scans(tmp_path):
    scan = build_e57_columns(POSITIONS, COLORS), IDENTITY_QUATERNION, (0, 0, 0)
    data = bytearray((path := write_e57(tmp_path / "scan.e57", [scan, scan])).read_bytes())
    data[2500] ^= 1
    path.write_bytes(data)
    assert_points(result := convert_in_process(path), POSITIONS, COLORS)
    assert "200 points of scan 1 are skipped" in result.messages


@pytest.mark.parametrize("name", ["ascii.ply", "binary_big_endian.ply", "a.ptx", "a.e57"])
def test_sample_is_subset_of_points(tmp_path, name):
    positions, colors = generate_scan_positions(3000, (0, 0, 1)), np.ones((3000, 3), np.uint8)
    path = tmp_path / name
    if name.endswith("ply"):
        write_ply(path, positions, colors, path.stem)
    elif name.endswith("ptx"):
        write_ptx(path, [(positions, colors, np.eye(3), (0, 0, 0))])
    else:
        write_e57(path, [(build_e57_columns(positions, colors), IDENTITY_QUATERNION, (0, 0, 0))])
    sample = open_scan(path, ScanOptions()).read_sample(0.004)["position"]
    assert 300 < len(sample) < 1500 and set(map(tuple, sample)) < set(map(tuple, positions))


def test_directory_is_accepted_as_input(tmp_path):
    (directory := tmp_path / "scans").mkdir()
    with pytest.raises(DataError, match="without scans"):
        viewer.convert_files(directory, tmp_path / "out")
    paths = [write_scan(directory, name) for name in ("ascii.ply", "a.e57")]
    (directory / "broken.xyz").write_text("1 2 3\n4 5\n")
    with pytest.raises(viewer.UsageError, match="given twice"):
        viewer.convert_files([directory, paths[0]], tmp_path / "out")
    conversion = viewer.convert_files(directory, tmp_path / "out")
    assert_points(read_converted_scan(tmp_path / "out"), np.vstack([POSITIONS] * 2), np.vstack([COLORS] * 2))
    assert "broken.xyz: skipped: line 2 has 2 cells" in " ".join(conversion.remarks)


@pytest.mark.parametrize("prefix", ["1 2 3\n" * 20_000, "x y z\n", "1 2 3 ", "ply"], ids=len)
def test_long_line_is_rejected_without_being_buffered(tmp_path, prefix):
    if prefix == "ply":
        prefix = write_scan(tmp_path, "ascii.ply").read_text().rpartition("end_header")[0] + "end_header\n"
    with (path := tmp_path / "long.txt").open("wb") as file:
        file.write(prefix.encode() + b"4 " * 40_000)
        file.truncate(200 * 2**20)
    tracemalloc.start()
    try:
        with pytest.raises(DataError, match=r"line.* is longer than the limit of 65,536"):
            convert_in_process(path)
        assert tracemalloc.get_traced_memory()[1] < 50 * 2**20
    finally:
        tracemalloc.stop()


def mutate_bytes(data, rng):
    """Return a corrupted copy of `data`. Most mutations are in the header or in the trailing tables."""
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        low, high = [(0, 700), (len(data) - 30, len(data)), (0, len(data))][
            rng.choice(3, p=[0.6, 0.15, 0.25])
        ]
        offset = int(rng.integers(low, high)) % len(data)
        match rng.integers(8):
            case 0:
                del data[offset + 1 :]
            case 1 | 2:
                data[offset : offset + 4] = [b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", bytes(4)][
                    rng.integers(3)
                ]
            case _:
                data[offset] ^= 1 << rng.integers(8)
    return data


@pytest.mark.parametrize(
    "name",
    ["3.las", "7.las", "3.laz", "7.laz", "ascii.ply", "binary_little_endian.ply", "a.ptx", "a.e57", "a.csv"],
)
def test_corrupt_scan_yields_points_or_error_with_file_name(tmp_path, name, seeds=range(25)):
    data, path = write_scan(tmp_path, name).read_bytes(), tmp_path / name
    for seed in seeds:
        path.write_bytes(mutate_bytes(data, np.random.default_rng(seed)))
        try:
            assert np.isfinite(convert_in_process(path).positions).all(), seed
        except DataError as error:
            assert str(error).startswith(f"{path}: "), seed
