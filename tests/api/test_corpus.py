"""Tests the viewer on the real tilesets in the directory that `TILEVIEW_CORPUS` names."""

import csv
import json
import re

import viewer
from tests.scene_helpers import get_statistics
from viewer.core.tasks import ignore_progress
from viewer.reports.info import describe_source
from viewer.transport.source import Source

# The tilesets of the corpus that are deliberately invalid, and the cause that each must report.
INVALID_TILESETS = {"cesium-native/i3dm/InvalidFeatureTable/tileset.json": "no POSITION"}


def read_index_rows(corpus):
    with (corpus / "INDEX.tsv").open(encoding="utf-8") as index:
        rows = [row for row in csv.DictReader(index, delimiter="\t") if row["kind"] != "las"]
    assert len(rows) > 180
    return rows


def get_expected_cause(row):
    """Return text that each failure of the index `row` must contain, or None if no tile may fail."""
    if row["path"] in INVALID_TILESETS:
        return INVALID_TILESETS[row["path"]]
    if "Unsupported" in row["path"]:
        return "not supported"
    return "no such file" if "MISSING" in row["notes"] else None


def test_every_corpus_entry_renders_or_reports_the_expected_failure(corpus):
    for row in read_index_rows(corpus):
        with viewer.open(corpus / row["path"], sse=0.5, size=(160, 120), background="transparent") as scene:
            has_pixels = scene.render()[..., 3].any()
            expected_cause = get_expected_cause(row)
            for failure in scene.failed:
                assert expected_cause and expected_cause in failure.cause, row["path"]
            assert has_pixels or row["kind"] == "other" or row["path"] in INVALID_TILESETS, row["path"]


def test_info_counts_match_the_corpus_index(corpus):
    for row in read_index_rows(corpus):
        # `info` skips nearly transparent points and splats, and the index counts instanced and Draco meshes
        # differently.
        if row["complete"] == "yes" and not re.search(
            "RGBA|instanc|splats|Truck|real-tiles", row["notes"] + row["count"] + row["path"], re.I
        ):
            report = describe_source(Source(corpus / row["path"]), row["path"], ignore_progress)
            for count, kind in re.findall(r"(\d+) (points|triangles)", row["count"]):
                assert report[kind] == int(count), row["path"]


def test_the_autzen_selection_matches_cesiumjs(corpus, open_scene):
    camera = json.loads((corpus.parent / "cameras/autzen.json").read_text())[0]
    scene = open_scene(corpus / "ion-autzen", size=(1280, 720), sse=4, camera=viewer.Camera(**camera))
    scene.render()
    assert (get_statistics(scene).tiles, get_statistics(scene).points) == (80, 4_001_017)
