"""Tests saving a scene as a view file, and opening that file again."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import viewer
from tests.builders import create_top_camera
from tests.layer_builders import write_ground_tileset, write_strip_tileset
from viewer.app.view_files import write_view
from viewer.document.document import Document
from viewer.document.layer_spec import LayerSpec

SETTING_OVERRIDES = {
    "point_size": "3px",
    "sse": 8,
    "shadows": "on",
    "time": "2026-06-21T15:00+02:00",
    "location": "10,48",
    "sightline": ["3,0,2,12", "-10,-10,2,9,90,60"],
    "background": "transparent",
    "ground": True,
}


def test_a_view_reproduces_the_image_after_its_directory_has_moved(tmp_path, open_scene, tileview):
    project = tmp_path / "project"
    scene = open_scene(
        write_ground_tileset(project / "земля"),
        write_strip_tileset(project / "strip"),
        write_strip_tileset(project / "hidden", "mesh"),
        **SETTING_OVERRIDES,
    )
    scene.layers[1].placement, scene.layers[1].shadows = viewer.Placement((4, 0, 1), (30, 10, 0), 1.5), "cast"
    scene.layers[2].visible = False
    scene.set_orthographic(True)
    expected_image = scene.render()
    scene.save(project / "views" / "a.json")
    moved_view = project.rename(tmp_path / "moved") / "views" / "a.json"
    assert tileview("render", moved_view, "-o", "a.png").returncode == 0
    assert (np.array(Image.open(tmp_path / "a.png")) == expected_image).all()
    with viewer.open(moved_view, sun=(10, 20), size=(64, 48), camera=create_top_camera()) as reopened:
        assert (reopened.settings.time, reopened.settings.sse, reopened.render().shape) == (
            None,
            8,
            (48, 64, 4),
        )
        assert reopened.camera.ortho_height is None


def test_saving_overwrites_only_a_view_file(tmp_path, open_scene):
    scene = open_scene(path := write_ground_tileset(tmp_path))
    original_bytes = path.read_bytes()
    with pytest.raises(viewer.UsageError, match="not a saved view"):
        scene.save(path)
    assert path.read_bytes() == original_bytes
    for sse in (4, 5):
        scene.settings.sse = sse
        scene.save(tmp_path / "a.json")
    assert open_scene(tmp_path / "a.json").settings.sse == 5


def test_a_view_stores_no_credentials(tmp_path):
    write_view(
        tmp_path / "a.json",
        Document().add_objects(LayerSpec("https://me:secret@example.com/t.json?key=secret")),
    )
    assert (
        json.loads((tmp_path / "a.json").read_text())["layers"][0]["source"] == "https://example.com/t.json"
    )


@pytest.mark.parametrize(
    ("overrides", "expected_cause"),
    [
        ({"tileview_view": 2}, "upgrade"),
        ({"layers": []}, "no layers"),
        ({"layers": [{"source": ".", "placement": {"scale": 0}}]}, "scale"),
        ({"settings": {"sse": -1}}, "--sse"),
        ({"camera": {"position": [0, 0]}}, "camera"),
    ],
)
def test_an_invalid_view_reports_the_cause(tmp_path, overrides, expected_cause):
    write_ground_tileset(tmp_path)
    (tmp_path / "a.json").write_text(
        json.dumps({"tileview_view": 1, "layers": [{"source": "."}]} | overrides)
    )
    with pytest.raises(viewer.DataError, match=expected_cause):
        viewer.open(tmp_path / "a.json")


def test_a_version_1_view_round_trips(tmp_path):
    original_path = Path(__file__).parents[1] / "views" / "version-1.json"
    with viewer.open(original_path) as scene:
        scene.save(tmp_path / "saved.json")
    original, saved = (json.loads(path.read_text()) for path in (original_path, tmp_path / "saved.json"))
    for layer in (*original["layers"], *saved["layers"]):
        layer["source"] = layer["source"].rpartition("demo/")[2]
    assert [layer.pop("id") for layer in saved["layers"]] == [0, 1]
    assert all(each.pop("anchors") for each in saved["measurements"]) and saved.pop("observer_layers")
    assert saved == original


def test_a_view_with_minimal_entries_is_saved_with_every_key(tmp_path):
    """msgspec leaves defaults out of a decoded dataclass's `__dict__`, so `vars` would omit them."""
    write_ground_tileset(tmp_path)
    camera = {"position": [0, 0, 9], "direction": [0, 0, -1], "up": [0, 1, 0], "fov_y": 50}
    layers = [{"source": "tileset.json"}, {"source": "tileset.json", "placement": {}}, {"source": "missing"}]
    measurement = {"kind": "point", "points": [[1, 2, 0]]}
    view = {"tileview_view": 1, "layers": layers, "measurements": [measurement], "keyframes": [camera]}
    (tmp_path / "minimal.json").write_text(json.dumps(view))
    with viewer.open(tmp_path / "minimal.json") as scene:
        scene.save(tmp_path / "saved.json")
    saved = json.loads((tmp_path / "saved.json").read_text())

    layer_defaults = {"visible": True, "shadows": None, "up_axis": None, "placement": None}
    pivot = {"position": pytest.approx([0, 0, 0], abs=1e-6), "on_globe": False}
    placement = {"move": [0, 0, 0], "turn": [0, 0, 0], "scale": 1, "pivot": pivot, "anchor": None}
    assert saved.pop("camera").keys() == camera.keys()
    assert saved == {
        "tileview_view": 1,
        "layers": [
            layer_defaults | {"source": "tileset.json", "id": 0},
            layer_defaults | {"source": "tileset.json", "id": 1, "placement": placement},
            layer_defaults | {"source": "missing", "id": 2},
        ],
        "settings": {},
        "measurements": [measurement | {"name": "", "base": "outline", "width": 1, "anchors": [0]}],
        "keyframes": [camera],
    }


def test_a_view_opens_when_the_layer_with_its_color_attribute_is_missing(tmp_path, open_scene):
    layers = [{"source": "missing-layer/tileset.json"}, {"source": "."}]
    write_ground_tileset(tmp_path)
    view = {"tileview_view": 1, "layers": layers, "settings": {"color_by": "intensity"}}
    (tmp_path / "a.json").write_text(json.dumps(view))
    scene = open_scene(tmp_path / "a.json")
    assert scene.render().any() and "missing-layer" in scene.failed[0].tile
    scene.save(tmp_path / "a.json")
    assert "missing-layer/tileset.json" in (tmp_path / "a.json").read_text()


def test_keyframes_are_saved_with_the_view(tmp_path, open_scene):
    scene = open_scene()
    scene.keyframes = viewer.turntable(scene, seconds=1, fps=3)
    scene.save(tmp_path / "flight.json")
    reopened = open_scene(tmp_path / "flight.json")
    assert [each.to_json() for each in reopened.keyframes] == [each.to_json() for each in scene.keyframes]
    assert len(reopened.keyframes) == 3
