"""Tests that conversions and previews preserve the points, colors and attributes of scans."""

import struct

import laspy
import numpy as np
import pytest

import viewer
from tests.scan_builders import (
    convert_in_process,
    generate_scan_positions,
    patch_file,
    read_converted_scan,
    transform_to_ecef,
    write_las,
)
from viewer.convert.scans import ScanOptions, preview_scan
from viewer.convert.scans import tileset as point_tileset
from viewer.convert.scans.merged_cloud import MergedCloud
from viewer.formats.scans.scan import RECORD_DTYPE
from viewer.reports.check import NOTE, check_source
from viewer.transport.source import Source

POSITIONS = generate_scan_positions(3000)
COLORS = np.random.default_rng(2).integers(0, 256, (3000, 3))


def list_check_failures(directory):
    diagnostics = check_source(Source(str(directory), {}), lambda *_: None)
    return [diagnostic for diagnostic in diagnostics if diagnostic.severity != NOTE]


def set_header_point_count(path, count, point_format):
    patch_file(
        path, *((247, struct.pack("<Q", count)) if point_format > 5 else (107, struct.pack("<I", count)))
    )


def test_py3dtiles_returns_each_point_of_degenerate_clouds_once(tmp_path):
    lattice = np.stack(np.meshgrid(*[np.arange(30.0)] * 3), axis=-1).reshape(-1, 3) * 9 + (
        494_400,
        4_877_500,
        0,
    )
    clouds = [
        generate_scan_positions(60_000, extent=(300, 200, 0)),
        np.repeat(generate_scan_positions(1), 30_000, axis=0),
        lattice,
        generate_scan_positions(1),
    ]
    paths, start = [], 0
    for index, positions in enumerate(clouds):
        point_ids = start + np.arange(len(positions))
        fields = {"intensity": point_ids % 65536, "classification": point_ids // 65536}
        color = np.repeat(point_ids[:, None] % 251 + 1, 3, axis=1) * (257 if index % 2 else 1)
        path = tmp_path / f"{index}.{'laz' if index % 2 else 'las'}"
        paths.append(
            write_las(path, positions, "EPSG:26910", None, (3, 7)[index // 2], color=color, **fields)
        )
        patch_file(path, 179, bytes(48))  # This clears the header's bounds.
        start += len(positions)

    conversion = viewer.convert_files(paths, tmp_path / "out")

    result = read_converted_scan(conversion.tileset.parent)
    point_ids = result.attributes["intensity"] + 65536 * result.attributes["classification"].astype(int)
    assert np.array_equal(np.sort(point_ids), np.arange(start))
    assert np.abs(result.positions - transform_to_ecef(np.vstack(clouds), 26910)[point_ids]).max() < 0.001
    assert (result.colors == point_ids[:, None] % 251 + 1).all()
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["points", "tileset.json"]
    assert list_check_failures(tmp_path / "out") == []


def test_large_subtrees_become_external_tilesets_and_missing_points_are_detected(tmp_path, monkeypatch):
    monkeypatch.setattr(point_tileset, "_MAX_TILES_PER_FILE", 2)
    records, cloud = np.zeros(6000, RECORD_DTYPE), MergedCloud(ScanOptions())
    records["position"] = generate_scan_positions(6000, (0, 0, 0))
    cloud.point_count, cloud.max_corner, cloud.min_corner = 6000, np.array([300, 200, 20]), np.zeros(3)
    nodes = dict(zip(["0", "00", "01", "011", "012", "4"], np.arange(6000).reshape(6, -1), strict=True))
    point_tileset.write_tileset(tmp_path, cloud, records, nodes, 2, lambda written_count: None)
    assert (tmp_path / "r01.json").exists()
    assert len(read_converted_scan(tmp_path).positions) == 6000
    assert list_check_failures(tmp_path) == []
    (incomplete_directory := tmp_path / "incomplete").mkdir()
    with pytest.raises(viewer.ViewerError, match="5,000 of 6,000"):
        point_tileset.write_tileset(
            incomplete_directory, cloud, records, nodes | {"4": nodes["0"]}, 2, lambda written_count: None
        )


@pytest.mark.parametrize("factor", [1, 256, 257])
def test_color_depth_depends_on_all_points(tmp_path, factor):
    colors = COLORS * (np.arange(3000) > 2900)[:, None]
    result = convert_in_process(write_las(tmp_path / "scan.las", POSITIONS, color=colors * factor))
    assert np.array_equal(result.colors, colors)


def test_all_zero_color_is_omitted_or_gray_when_merged_with_color(tmp_path):
    blank = write_las(tmp_path / "blank.las", POSITIONS)
    assert convert_in_process(blank).colors is None
    merged = convert_in_process(blank, write_las(tmp_path / "colored.las", POSITIONS, color=COLORS))
    assert np.array_equal(merged.colors, np.vstack([np.full((3000, 3), 170), COLORS]))


def test_classification_excludes_flag_bits(tmp_path):
    fields = {"classification": np.full(3000, 6), "synthetic": np.ones(3000, int)}
    assert set(
        convert_in_process(write_las(tmp_path / "a.las", POSITIONS, **fields)).attributes["classification"]
    ) == {6}


@pytest.mark.parametrize(("name", "point_format"), [("a.las", 3), ("a.las", 6), ("a.laz", 3), ("a.laz", 6)])
@pytest.mark.parametrize("count", [0, 1000, 5000])
def test_incorrect_header_count_does_not_change_points(tmp_path, name, point_format, count):
    set_header_point_count(
        scan := write_las(
            tmp_path / name, POSITIONS, point_format=point_format, return_number=np.ones(3000, int)
        ),
        count,
        point_format,
    )
    result = convert_in_process(scan)
    assert np.abs(result.positions - POSITIONS).max() < 0.001
    assert "but it has 3,000" in result.messages


@pytest.mark.parametrize("count", [0, 1000, 5000, 70_000])
def test_unrecoverable_header_count_is_rejected(tmp_path, count):
    set_header_point_count(scan := write_las(tmp_path / "a.laz", POSITIONS), count, 3)
    with pytest.raises(viewer.DataError, match=r"a\.laz: "):
        convert_in_process(scan)


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
@pytest.mark.parametrize("length", [50, 226])
def test_truncated_header_is_rejected(tmp_path, name, length):
    scan = write_las(tmp_path / name, POSITIONS)
    scan.write_bytes(scan.read_bytes()[:length])
    with pytest.raises(viewer.DataError, match=f"{name}: is cut short"):
        convert_in_process(scan)


@pytest.mark.parametrize("name", ["empty.las", "empty.laz"])
def test_empty_file_is_rejected_only_as_sole_input(tmp_path, name):
    empty = write_las(tmp_path / name, POSITIONS[:0])
    with pytest.raises(viewer.DataError, match="has no points"):
        convert_in_process(empty)
    assert len(convert_in_process(empty, write_las(tmp_path / "one.las", POSITIONS[:1])).positions) == 1


@pytest.mark.parametrize("name", ["a.las", "a.laz", "a.xyz"])
def test_preview_of_large_file_samples_entire_file(tmp_path, name):
    count = 620_000
    positions = np.stack([np.arange(count) / 100, np.arange(count) % 50, np.full(count, 7.0)], axis=1)
    if name.endswith("xyz"):
        (tmp_path / name).write_text(
            "".join(f"{x:.2f} {y:.2f} {z:.2f}\n" for x, y, z in positions.tolist()), "utf-16"
        )
    else:
        write_las(tmp_path / name, positions)
    assert preview_scan(tmp_path / name, tmp_path / "out", ScanOptions()) is False
    actual = read_converted_scan(tmp_path / "out").positions
    assert 100_000 < len(actual) <= 500_000
    assert np.histogram(actual[:, 0], 10, (0, count / 100))[0].min() > len(actual) / 30
    assert np.abs(actual - positions[np.rint(actual[:, 0] * 100).astype(int)]).max() < 0.001


def test_preview_of_small_file_equals_its_conversion(tmp_path):
    scan = write_las(tmp_path / "a.laz", POSITIONS, "EPSG:26910+5703", color=COLORS)
    assert preview_scan(scan, tmp_path / "out", ScanOptions(geoid="prefer")) is True
    actual, converted = read_converted_scan(tmp_path / "out"), convert_in_process(scan, geoid="keep")
    assert np.array_equal(actual.positions, converted.positions)
    assert np.array_equal(actual.colors, COLORS)
    assert actual.asset == converted.asset


def test_corpus_scans_keep_every_point_and_match_pyproj(corpus, tmp_path):
    height_unit_meters = {"autzen_trim": 0.3048, "test1_4": 1200 / 3937, "autzen-bmx-2023": 1200 / 3937}
    local_scan_names = {"lone-star.copc", "1.2-with-color", "warsaw_small", "without_rgb"}
    paths = sorted(corpus.rglob("*.la[sz]"))
    assert paths
    for path in paths:
        directory = viewer.convert_files(path, tmp_path / path.stem, geoid="keep").tileset.parent
        las, result = laspy.read(path), read_converted_scan(directory)
        expected = las.xyz
        if path.stem not in local_scan_names:
            expected = transform_to_ecef(
                las.xyz, las.header.parse_crs().to_2d(), height_unit_meters.get(path.stem, 1)
            )
        assert np.abs(np.sort(result.positions, axis=0) - np.sort(expected, axis=0)).max() < 0.001, path
        for name, values in result.attributes.items():
            assert np.array_equal(np.sort(values), np.sort(las[name])), path
        assert list_check_failures(directory) == [], path
        with viewer.open(directory, size=(64, 48)) as scene:
            actual = scene.coordinates(result.positions)
            tolerance = [1e-8, 1e-8, 0.001] if scene.coordinates.is_geographic else 0.001
        assert (np.abs(np.sort(actual, axis=0) - np.sort(las.xyz, axis=0)) < tolerance).all(), path


def test_copc_preview_uses_top_levels(corpus, tmp_path):
    path = corpus / "pdal/copc/lone-star.copc.laz"
    assert preview_scan(path, tmp_path / "out", ScanOptions()) is False
    actual, header = read_converted_scan(tmp_path / "out").positions, laspy.read(path).header
    assert np.abs([actual.min(axis=0) - header.mins, actual.max(axis=0) - header.maxs]).max() < 0.5
