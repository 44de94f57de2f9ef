"""Tests that a corrupt part of a LAS or LAZ file is reported, and that the rest is still read."""

import io
import struct

import laspy
import lazrs
import pytest

from tests.scan_builders import convert_in_process, generate_scan_positions, patch_file, write_las
from viewer import DataError
from viewer.formats.scans import las

POSITIONS = generate_scan_positions(1000)
CHUNK_POINTS = 300


def get_data_start(path):
    return struct.unpack_from("<I", path.read_bytes(), 96)[0]


def get_table_offset(path):
    return struct.unpack_from("<q", path.read_bytes(), get_data_start(path))[0]


def get_description_offset(path):
    return path.read_bytes().index(b"laszip encoded") + 52


def write_chunked_laz(path, point_format, chunk_points=CHUNK_POINTS):
    points = laspy.read(write_las(path, POSITIONS, point_format=point_format)).points.array.tobytes()
    patch_file(path, get_description_offset(path) + 12, struct.pack("<I", chunk_points))
    header = path.read_bytes()[: get_data_start(path)]
    (output := io.BytesIO()).write(header)
    compressor = lazrs.LasZipCompressor(output, lazrs.LazVlr(header[get_description_offset(path) :]))
    compressor.compress_many(points)
    compressor.done()
    path.write_bytes(output.getvalue())
    return path


def assert_positions(path, expected_positions, expected_warning=""):
    result = convert_in_process(path)
    assert result.positions == pytest.approx(expected_positions, abs=0.001, rel=0)
    warnings = " ".join(result.asset["extras"].get("warnings", []))
    assert expected_warning in warnings if expected_warning else not warnings


def test_truncated_las_file_keeps_complete_points(tmp_path):
    path = write_las(tmp_path / "scan.las", POSITIONS)
    path.write_bytes(path.read_bytes()[: -34 * 10 - 5])
    assert_positions(path, POSITIONS[:-11], "declares 1,000 points, but it has 989")


@pytest.mark.parametrize("point_format", [3, 7])
@pytest.mark.parametrize("corruption", ["missing", "chunk count", "sizes", "pointer"])
def test_laz_file_is_read_without_valid_chunk_table(tmp_path, monkeypatch, point_format, corruption):
    monkeypatch.setattr(las, "_BATCH_POINTS", 450)
    path = write_chunked_laz(tmp_path / "scan.laz", point_format)
    offset = get_table_offset(path)
    match corruption:
        case "missing":
            path.write_bytes(path.read_bytes()[:offset])
        case "chunk count":
            patch_file(path, offset + 7, b"\xf0")
        case "sizes":
            patch_file(path, offset + 8, b"\xf0\xff")
        case "pointer":
            patch_file(path, get_data_start(path) + 6, b"\1")
    assert_positions(path, POSITIONS, "chunk table")


@pytest.mark.parametrize("point_format", [3, 7])
@pytest.mark.parametrize("declared_count", [0, 1000])
def test_truncated_laz_file_keeps_leading_points(tmp_path, monkeypatch, point_format, declared_count):
    monkeypatch.setattr(las, "_BATCH_POINTS", 450)
    path = write_chunked_laz(tmp_path / "scan.laz", point_format)
    patch_file(path, 107 if point_format == 3 else 247, struct.pack("<I", declared_count))
    path.write_bytes(path.read_bytes()[: get_table_offset(path) - 50])
    point_count = len(convert_in_process(path).positions)
    assert point_count == 900 if point_format == 7 else 985 < point_count < 1000
    assert_positions(path, POSITIONS[:point_count], f"but it has {point_count}")


def test_chunk_table_offset_at_end_of_file_is_found(tmp_path):
    path = write_chunked_laz(tmp_path / "scan.laz", 3)
    path.write_bytes(path.read_bytes() + struct.pack("<q", get_table_offset(path)))
    patch_file(path, get_data_start(path), struct.pack("<q", -1))
    assert_positions(path, POSITIONS)


def test_pointwise_laz_file_is_read(tmp_path):
    path = write_chunked_laz(tmp_path / "scan.laz", 3, 50_000)
    data, start = path.read_bytes(), get_data_start(path)
    path.write_bytes(data[:start] + data[start + 8 : get_table_offset(path)])
    patch_file(path, get_description_offset(path), b"\1")
    assert_positions(path, POSITIONS)


@pytest.mark.parametrize(("point_format", "offset"), [(3, 100), (3, 1000), (7, 36 + 7), (7, 200), (7, 1800)])
def test_corrupt_chunk_is_skipped(tmp_path, point_format, offset):
    path = write_chunked_laz(tmp_path / "scan.laz", point_format)
    patch_file(path, get_data_start(path) + 8 + offset, b"\xfe")
    assert_positions(path, POSITIONS[CHUNK_POINTS:], "300 points are skipped")


def test_laszip_record_inconsistent_with_header_is_rejected(tmp_path):
    path = write_las(tmp_path / "scan.laz", POSITIONS)
    patch_file(path, get_description_offset(path) + 36, b"\xff\xff")
    with pytest.raises(DataError, match="LASzip record"):
        convert_in_process(path)


def test_unused_records_do_not_affect_points(tmp_path):
    source = laspy.read(write_las(path := tmp_path / "scan.las", POSITIONS))
    source.add_extra_dim(laspy.ExtraBytesParams("amplitude", "u2"))
    source.vlrs.append(laspy.VLR("Societe", 7, "", b"job"))
    source.write(path)
    patch_file(path, path.read_bytes().index(b"amplitude") - 2, b"\x0a")  # Eight bytes instead of two.
    patch_file(path, path.read_bytes().index(b"Societe"), "Société".encode("latin-1"))
    assert_positions(path, POSITIONS, "declares 8 a point, but each point has 2")


def test_invalid_record_count_is_reported(tmp_path):
    patch_file(path := write_las(tmp_path / "scan.las", POSITIONS), 100, b"\xff\xff\xff\xff")
    assert_positions(path, POSITIONS, "records cannot be read")
