"""Tests the selection of one datum transformation for all the inputs of a conversion."""

import numpy as np
import pytest
from pyproj import CRS, Transformer

from tests.scan_builders import convert_in_process, generate_scan_positions, write_las
from viewer.geo import ellipsoid

BEIJING = generate_scan_positions(200, (448_000, 4_418_000, 50))
KROVAK = "EPSG:5514"


def apply_operation(positions, crs, operation_code):
    """Transform `positions` to ECEF with one EPSG operation, whose axes are latitude and longitude."""
    x, y, z = positions.T
    longitudes, latitudes = Transformer.from_crs(crs, CRS(crs).geodetic_crs, always_xy=True).transform(x, y)
    latitudes, longitudes, _ = Transformer.from_pipeline(f"EPSG:{operation_code}").transform(
        latitudes, longitudes, z
    )
    return ellipsoid.to_ecef(np.radians(longitudes), np.radians(latitudes), z)


def generate_positions_at(longitude, latitude, crs):
    x, y = Transformer.from_crs(4326, crs, always_xy=True).transform(longitude, latitude)
    return generate_scan_positions(200, (x, y, 250))


def test_scan_is_continuous_across_areas_of_use(tmp_path):
    line = np.linspace((-620_000, -1_182_500, 250), (-570_000, -1_182_500, 250), 2001)
    per_point = np.transpose(Transformer.from_crs(KROVAK, 4978, always_xy=True).transform(*line.T))
    assert np.abs(np.diff(per_point, 2, axis=0)).max() > 0.1
    result = convert_in_process(write_las(tmp_path / "line.las", line, KROVAK))
    assert np.abs(np.diff(result.positions, 2, axis=0)).max() < 0.01
    assert "accurate to about 1 m" in result.messages


@pytest.mark.parametrize("step", [1, -1])
def test_one_operation_covers_all_files_in_any_order(tmp_path, step):
    prague, kosice = generate_positions_at(14.4, 50.1, KROVAK), generate_positions_at(21.2, 48.7, KROVAK)
    paths = [
        write_las(tmp_path / "prague.las", prague, KROVAK),
        write_las(tmp_path / "kosice.las", kosice, KROVAK),
    ]
    result = convert_in_process(*paths[::step])
    expected = apply_operation(np.vstack([prague, kosice][::step]), KROVAK, 15965)
    assert np.abs(result.positions - expected).max() < 0.05  # This is float32 precision over 500 km.
    assert "S-JTSK to WGS 84 (3), accurate to about 6 m" in result.messages


def test_outlier_does_not_select_less_accurate_operation(tmp_path):
    positions = np.vstack(
        [generate_positions_at(14.4, 50.1, KROVAK), generate_positions_at(21.2, 48.7, KROVAK)[:1]]
    )
    assert "about 1 m" in convert_in_process(write_las(tmp_path / "scan.las", positions, KROVAK)).messages


def test_nearest_published_operation_replaces_ballpark_operation(tmp_path):
    result = convert_in_process(write_las(tmp_path / "scan.las", BEIJING, "EPSG:2436"))
    assert np.abs(result.positions - apply_operation(BEIJING, "EPSG:2436", 15919)).max() < 0.001
    [warning] = result.asset["extras"]["warnings"]
    assert "Beijing 1954 to WGS 84 (2)" in warning and "unknown accuracy here" in warning
    assert warning in result.messages


def test_ballpark_operation_is_reported_by_convert_info_and_render(tmp_path, tileview):
    path = write_las(tmp_path / "scan.las", BEIJING, "EPSG:4548")
    assert "a ballpark transformation" in tileview("convert", path, "-o", "tiles").stderr
    assert "a ballpark transformation" in tileview("info", "tiles").stdout
    assert "a ballpark transformation" in tileview("render", path, "-o", "a.png", "--size", "64x48").stderr


def test_render_reports_accuracy_of_directly_opened_scan(tmp_path, tileview):
    path = write_las(tmp_path / "scan.las", generate_scan_positions(200), "EPSG:26910")
    stderr = tileview("render", path, "-o", "a.png", "--size", "64x48").stderr
    assert "NAD83 to WGS 84 (1), accurate to about 4 m" in stderr and "declares no height datum" in stderr


def test_towgs84_shift_does_not_change_orthometric_heights(tmp_path):
    crs = CRS("+proj=utm +zone=30 +ellps=airy +towgs84=446,-125,542,0,0,0,0 +type=crs").to_wkt("WKT1_GDAL")
    positions = generate_scan_positions(200, (600_000, 5_700_000, 80))
    result = convert_in_process(write_las(tmp_path / "scan.las", positions, crs), geoid=47.0)
    assert ellipsoid.to_geodetic(result.positions)[2] == pytest.approx(positions[:, 2] + 47, abs=0.001)


def test_scan_across_antimeridian_has_covering_operation(tmp_path):
    result = convert_in_process(
        write_las(tmp_path / "scan.las", generate_positions_at(179.999, -16.8, 3460), "EPSG:3460")
    )
    assert set(np.sign(result.positions[:, 1])) == {-1, 1}
    assert "Fiji 1986 to WGS 84" in result.messages and "warnings" not in result.asset["extras"]


def test_crs_option_adds_height_datum_to_wkt_without_axis_order(tmp_path):
    path = write_las(tmp_path / "scan.las", BEIJING, "EPSG:2436")
    assert (
        convert_in_process(path, crs="2436+5737", geoid="keep").asset["extras"]["heightDatum"]
        == "Yellow Sea 1985 height"
    )
