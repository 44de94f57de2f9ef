"""Tests the coordinate systems and height datums of converted scans."""

import struct

import numpy as np
import pytest
from pyproj import CRS, datadir

from tests.scan_builders import (
    convert_in_process,
    generate_scan_positions,
    patch_file,
    transform_to_ecef,
    write_las,
)
from viewer import DataError, UsageError, ViewerError

FOOT, US_FOOT = 0.3048, 1200 / 3937
UTM = generate_scan_positions(200)
OREGON_FEET = generate_scan_positions(200, (636_000, 849_000, 400))
USER_DEFINED_LAMBERT_KEYS = {1024: 1, 2048: 4152, 3072: 32767, 3075: 8, 3076: 9002, 3078: 43.0, 3079: 45.5}
USER_DEFINED_LAMBERT_KEYS |= {3084: -120.5, 3085: 41.75, 3086: 1312335.958, 3087: 0.0}
NESTED_VERTICAL_WKT = (
    CRS(26910).to_wkt("WKT1_GDAL")[:-1]
    + ',VERTCS["NAVD88",VERT_DATUM["NAVD88",2005],UNIT["US survey foot",1.0]]]'
)


def assert_positions(result, expected):
    assert np.abs(result.positions - expected).max() < 0.001


def write_geoid_grid(path, south, west, step, height):
    path.write_bytes(
        struct.pack(">4d2i", south, west, step, step, 3, 3) + np.full(9, height, ">f4").tobytes()
    )
    return path


@pytest.mark.parametrize(
    ("positions", "crs_metadata", "crs", "height_unit_meters"),
    [
        (UTM, {"crs": "EPSG:26910"}, 26910, 1),
        (UTM, {"keys": {3072: 26910}}, 26910, 1),
        (UTM, {"keys": {3072: 26910, 4099: 9003}}, 26910, US_FOOT),
        (UTM, {"keys": {3072: 26910, 4096: 5030}}, 26910, 1),
        (UTM, {"keys": {1024: 1, 2048: 4269, 3074: 16010, 3076: 9001}}, 26910, 1),
        (UTM, {"crs": "EPSG:26910", "keys": {4099: 9002}}, 26910, FOOT),
        (UTM, {"crs": CRS(32610).to_3d().to_wkt()}, 32610, 1),
        (OREGON_FEET, {"crs": "EPSG:2994"}, 2994, FOOT),
        (OREGON_FEET, {"keys": {3072: 2994, 4099: 9001}}, 2994, 1),
        (OREGON_FEET, {"keys": {3072: 2993, 3076: 9002}}, 2994, FOOT),
        (OREGON_FEET, {"keys": USER_DEFINED_LAMBERT_KEYS}, 2994, FOOT),
        (
            generate_scan_positions(200, (-123.07, 44.05, 100), (0.01, 0.01, 9)),
            {"keys": {1024: 2, 2048: 4326}},
            4326,
            1,
        ),
        (transform_to_ecef(UTM, 26910).round(3), {"crs": "EPSG:4978"}, 4978, 1),
    ],
)
def test_positions_match_pyproj(tmp_path, positions, crs_metadata, crs, height_unit_meters):
    result = convert_in_process(write_las(tmp_path / "scan.las", positions, **crs_metadata))
    assert_positions(result, transform_to_ecef(positions, crs, height_unit_meters))
    is_ellipsoidal = crs in (32610, 4978) or crs_metadata.get("keys", {}).get(4096) == 5030
    assert (result.asset.get("extras", {}).get("heightDatum") == "unknown") != is_ellipsoidal


@pytest.mark.parametrize(
    "crs_metadata", [{}, {"crs": "EPSG:4978"}, {"crs": "NONSENSE[1]"}, {"keys": {1024: 1, 2048: 4269}}]
)
def test_scan_without_valid_crs_is_local_unless_crs_option_is_set(tmp_path, crs_metadata):
    scan = write_las(tmp_path / "scan.las", UTM, **crs_metadata)
    assert_positions(local := convert_in_process(scan), UTM)
    assert "--crs" in local.messages
    assert_positions(convert_in_process(scan, crs="26910"), transform_to_ecef(UTM, 26910))


def test_declared_crs_has_precedence_unless_overridden(tmp_path):
    scan = write_las(tmp_path / "scan.las", UTM, "EPSG:32610")
    assert_positions(declared := convert_in_process(scan, crs="32611"), transform_to_ecef(UTM, 32610))
    assert "--override-crs" in declared.messages
    assert_positions(convert_in_process(scan, crs="32611", override_crs=True), transform_to_ecef(UTM, 32611))
    with pytest.raises(UsageError, match="--crs is '5703'; expected"):
        convert_in_process(scan, crs="5703")


def test_different_systems_are_merged_but_local_scan_requires_crs(tmp_path):
    utm = write_las(tmp_path / "utm.las", UTM, "EPSG:26910")
    feet = write_las(tmp_path / "feet.laz", OREGON_FEET, "EPSG:2994", point_format=6)
    local = write_las(tmp_path / "local.las", UTM)
    expected = [
        transform_to_ecef(UTM, 26910),
        transform_to_ecef(OREGON_FEET, 2994, FOOT),
        transform_to_ecef(UTM, 26910),
    ]
    assert_positions(convert_in_process(utm, feet, local, crs="26910"), np.vstack(expected))
    with pytest.raises(DataError, match=r"local\.las does not; pass --crs"):
        convert_in_process(utm, local)


def test_points_outside_crs_are_rejected(tmp_path):
    with pytest.raises(DataError, match=r"scan\.las: its point at x 494.* is outside WGS 84.*--crs"):
        convert_in_process(write_las(tmp_path / "scan.las", UTM), crs="4326")


def test_meters_declared_as_degrees_are_local_unless_crs_option_is_set(tmp_path):
    result = convert_in_process(path := write_las(tmp_path / "scan.las", UTM, "EPSG:4326"))
    assert_positions(result, UTM)
    assert "cannot be degrees" in result.asset["extras"]["warnings"][0]
    assert_positions(convert_in_process(path, crs="26910"), transform_to_ecef(UTM, 26910))


@pytest.mark.parametrize(("uses_wkt", "expected_crs"), [(True, 32611), (False, 32610)])
def test_global_encoding_selects_wkt_or_keys(tmp_path, uses_wkt, expected_crs):
    path = write_las(tmp_path / "scan.las", UTM, "EPSG:32611", {1024: 1, 3072: 32610})
    patch_file(path, 6, bytes([0x10 * uses_wkt]))
    assert_positions(result := convert_in_process(path), transform_to_ecef(UTM, expected_crs))
    assert "global encoding selects" in result.messages


def test_consistent_wkt_and_keys_produce_no_warning(tmp_path):
    path = write_las(tmp_path / "scan.las", UTM, "EPSG:32610", {1024: 1, 3072: 32610})
    assert "warnings" not in convert_in_process(path).asset["extras"]


@pytest.mark.parametrize(
    ("crs_metadata", "crs", "height_unit_meters"),
    [
        ({"crs": "EPSG:26910+6360"}, None, US_FOOT),
        ({"keys": {3072: 26910, 4096: 5703}}, None, 1),
        ({"keys": {3072: 26910, 4096: 5703, 4099: 9003}}, None, US_FOOT),
        ({"keys": {3072: 26910, 4096: 5103}}, None, 1),
        ({"keys": {3072: 26910, 4096: 32767, 4097: "NAVD88 - Geoid12B", 4099: 9002}}, None, FOOT),
        ({"crs": NESTED_VERTICAL_WKT}, None, US_FOOT),
        ({"crs": "EPSG:26910"}, "26910+5703", 1),
    ],
)
def test_orthometric_heights_are_never_labeled_ellipsoidal(tmp_path, crs_metadata, crs, height_unit_meters):
    scan = write_las(tmp_path / "scan.las", UTM, **crs_metadata)
    with pytest.raises(DataError, match=r"GRID_FILE.*METRES.*keep"):
        convert_in_process(scan, crs=crs)
    for geoid in ("keep", "prefer"):
        assert_positions(
            unchanged := convert_in_process(scan, crs=crs, geoid=geoid),
            transform_to_ecef(UTM, 26910, height_unit_meters),
        )
        assert unchanged.asset["extras"]["heightDatum"].startswith(("NAVD88", "North American Vertical"))
    assert_positions(
        shifted := convert_in_process(scan, crs=crs, geoid=-23.5),
        transform_to_ecef(UTM, 26910, height_unit_meters, -23.5),
    )
    assert "heightDatum" not in shifted.asset["extras"]


def test_grid_file_converts_heights_within_its_extent(tmp_path):
    scan = write_las(tmp_path / "scan.las", UTM, "EPSG:32610+6360")
    grid = write_geoid_grid(tmp_path / "my grid.gtx", 43, -124, 1, -23.25)
    assert_positions(convert_in_process(scan, geoid=grid), transform_to_ecef(UTM, 32610, US_FOOT, -23.25))
    with pytest.raises(DataError, match="outside the geoid grid"):
        convert_in_process(scan, geoid=write_geoid_grid(tmp_path / "far.gtx", 10, 10, 1, 5))
    with pytest.raises(ViewerError, match="not a geoid grid"):
        convert_in_process(scan, geoid=scan)


def test_missing_grid_is_reported_and_installed_grid_is_used(tmp_path):
    scan = write_las(tmp_path / "scan.las", UTM, keys={3072: 32610, 4096: 5773, 4099: 9002})
    with pytest.raises(DataError, match=r"EGM96 height.*us_nga_egm96_15\.tif"):
        convert_in_process(scan)
    write_geoid_grid(tmp_path / "egm96_15.gtx", 43, -124, 1, -22.5)
    original_data_directory = datadir.get_data_dir()
    datadir.append_data_dir(tmp_path)
    try:
        result = convert_in_process(scan, geoid="prefer")
    finally:
        datadir.set_data_dir(original_data_directory)
    assert_positions(result, transform_to_ecef(UTM, 32610, FOOT, -22.5))
    assert "heightDatum" not in result.asset["extras"]
