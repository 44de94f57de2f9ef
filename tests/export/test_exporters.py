"""Tests the selection of an export format by file name suffix."""

import pytest

import viewer
from tests.builders import build_grid_tile, write_tileset
from viewer.export import registry
from viewer.export.exporter import Exporter


@pytest.fixture
def scene(open_scene, tmp_path):
    scene = open_scene(write_tileset(tmp_path / "data", build_grid_tile((0, 20), (0, 20), 3, 1)))
    scene.measure("distance", [(0, 0, 3), (3, 4, 3)], "Baseline")
    return scene


def test_registered_exporter_is_selected_by_suffix(scene, tmp_path, monkeypatch):
    def encode_lengths(table):
        return "".join(f"{record['name']}={record['length']}" for _, record in table.iter_records()).encode()

    exporters = [*registry.MEASUREMENT_EXPORTERS, Exporter("Text", (".txt",), encode_lengths)]
    monkeypatch.setattr(registry, "MEASUREMENT_EXPORTERS", exporters)
    viewer.save_measurements(scene, path := tmp_path / "lengths.TXT")
    assert path.read_text() == "Baseline=5.0"


def test_unknown_suffix_is_rejected_with_expected_suffixes(scene, tmp_path):
    with pytest.raises(viewer.UsageError, match=r"'\.xyz'; expected \.csv or \.geojson"):
        viewer.save_measurements(scene, path := tmp_path / "lengths.xyz")
    assert not path.exists()


def test_section_with_unknown_suffix_is_written_as_csv(scene, tmp_path):
    section = scene.measure("section", [(0, 0.5, 0), (20, 0.5, 0)])
    viewer.save_section(scene, section, path := tmp_path / "section.txt")
    assert path.read_text().startswith("station,offset,")
