"""Tests that points flagged as withheld in a LAS file are skipped and counted."""

import numpy as np
import pytest

import viewer
from tests.scan_builders import convert_in_process, generate_scan_positions, read_converted_scan, write_las
from viewer.convert import conversion_cache
from viewer.convert.scans import ScanOptions, job
from viewer.core.tasks import ignore_progress
from viewer.formats.scans import las

POSITIONS = generate_scan_positions(1000)
IS_WITHHELD = np.arange(1000) % 5 == 0


@pytest.mark.parametrize(("name", "point_format"), [("scan.las", 3), ("scan.laz", 1), ("scan.laz", 6)])
def test_withheld_points_are_skipped_and_counted(tmp_path, name, point_format):
    fields = {"point_format": point_format, "withheld": IS_WITHHELD, "synthetic": ~IS_WITHHELD}
    result = convert_in_process(write_las(tmp_path / name, POSITIONS, **fields))
    assert np.abs(result.positions - POSITIONS[~IS_WITHHELD]).max() < 0.001
    assert result.asset["extras"]["withheldCount"] == 200
    assert "200 withheld points are left out" in result.messages and "header" not in result.messages


def test_layer_has_withheld_count(tmp_path, open_scene):
    paths = [write_las(tmp_path / name, POSITIONS, withheld=IS_WITHHELD) for name in ("a.las", "b.las")]
    tileset = viewer.convert_files(paths, tmp_path / "tiles").tileset
    scene = open_scene(paths[0], tileset, write_las(tmp_path / "c.las", POSITIONS))
    assert [layer.withheld_count for layer in scene.layers] == [200, 400, 0]
    assert scene.remarks[0] == "a.las: 200 withheld points are left out"


def test_preview_skips_withheld_points(tmp_path, monkeypatch):
    monkeypatch.setattr(las, "_MAX_UNSAMPLED_POINTS", 10)
    path = write_las(tmp_path / "scan.laz", POSITIONS, withheld=IS_WITHHELD)
    assert job.write_preview(path, tmp_path, ScanOptions(), ignore_progress) is False
    assert len(read_converted_scan(tmp_path).positions) == 800


def test_scan_with_only_withheld_points_is_rejected(tmp_path):
    with pytest.raises(viewer.DataError, match=r"all 1,000 points .* withheld"):
        convert_in_process(write_las(tmp_path / "scan.las", POSITIONS, withheld=np.ones(1000, bool)))


def test_cache_entry_of_version_1_is_not_reused(tmp_path, open_scene, monkeypatch):
    path = write_las(tmp_path / "scan.las", POSITIONS)
    with monkeypatch.context() as patch:
        patch.setattr(conversion_cache, "_VERSION", 1)
        previous_uri = open_scene(path).layers[0].source.uri
    assert open_scene(path).layers[0].source.uri != previous_uri
