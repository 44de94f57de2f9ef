"""Tests saved views whose layers are missing or need credentials."""

import json

import pytest

import viewer
from tests.builders import GREEN, match_color
from tests.layer_builders import write_ground_tileset
from tests.server_helpers import create_protected_server
from viewer.core.bundled import DEMO_DIRECTORIES

POINTS = [(0, 0, 0), (3, 4, 0)]


@pytest.fixture
def protected_view(tmp_path, open_scene, monkeypatch):
    """Yield the view's path, its layer's URL with the key, and its image."""
    monkeypatch.setenv("no_proxy", "*")
    with create_protected_server(write_ground_tileset(tmp_path / "data", GREEN).parent) as server:
        scene = open_scene(url := f"{server.url}/tileset.json?key=SECRET")
        scene.layers[0].placement = viewer.Placement((9, 0, 0), (30, 0, 0))
        scene.measure("distance", POINTS)
        image = scene.render()
        scene.save(tmp_path / "view.json")
        yield tmp_path / "view.json", url, image


def test_a_view_opens_without_its_only_layer_and_recovers_it(tmp_path, open_scene, tileview):
    scene = open_scene(write_ground_tileset(tmp_path / "data", GREEN))
    scene.measure("distance", POINTS)
    expected_image = scene.render()
    scene.save(view_path := tmp_path / "view.json")
    (tmp_path / "data").rename(tmp_path / "moved")

    result = tileview("render", view_path, "-o", "out.png")
    assert (result.returncode, result.stderr) == (
        3,
        f"tileview: {tmp_path}/data/tileset.json: no such file\n",
    )
    reopened = open_scene(view_path)
    assert not match_color(reopened.render(), GREEN).any()
    assert reopened.result_of(reopened.measurements[0]) == scene.result_of(scene.measurements[0])
    assert reopened.line_of_sight((0, 0, 1), (0, 0, -1)).failed == reopened.failed != []
    with pytest.raises(viewer.DataError, match="no such file"):
        reopened.reload()
    reopened.save(tmp_path / "saved.json")
    assert json.loads((tmp_path / "saved.json").read_text()) == json.loads(view_path.read_text())

    (tmp_path / "moved").rename(tmp_path / "data")
    reopened.retry_failed()
    assert (reopened.render() == expected_image).all()
    assert (len(reopened.layers), reopened.failed) == (1, [])


def test_measurements_stay_on_the_globe_without_a_layer(tmp_path, open_scene):
    scene = open_scene(DEMO_DIRECTORIES[0])
    expected = scene.measure("height", [scene.site.centre, scene.site.centre + 7 * scene.site.axes[2]])
    scene.save(view_path := tmp_path / "view.json")
    view_path.write_text(json.dumps(json.loads(view_path.read_text()) | {"layers": [{"source": "missing"}]}))
    scene.replace(view_path)
    assert scene.site.is_on_globe and scene.result_of(scene.measurements[0]) == expected


def test_color_by_is_restored_with_its_layer(tmp_path, open_scene):
    view = {"tileview_view": 1, "layers": [{"source": "data"}], "settings": {"color_by": "height"}}
    (tmp_path / "view.json").write_text(json.dumps(view))
    scene = open_scene(tmp_path / "view.json")
    scene.render()
    write_ground_tileset(tmp_path / "data", GREEN)
    scene.reload()
    assert (scene.settings.color_by, scene.failed) == ("height", [])


def test_the_api_accepts_credentials_with_the_view_or_later(protected_view, open_scene, tmp_path):
    view_path, url, expected_image = protected_view
    recovered = open_scene(view_path)
    assert "HTTP 403" in recovered.failed[0].cause and "credentials" in recovered.failed[0].cause
    with pytest.raises(viewer.DataError, match="HTTP 403"):
        recovered.add(url.replace("SECRET", "wrong"))
    assert recovered.add(url) == recovered.layers
    for scene in (recovered, open_scene(view_path, url)):
        assert (scene.render() == expected_image).all()
        assert (len(scene.layers), len(scene.measurements), scene.failed) == (1, 1, [])
        scene.save(tmp_path / "saved.json")
        assert json.loads((tmp_path / "saved.json").read_text()) == json.loads(view_path.read_text())
    assert "SECRET" not in view_path.read_text()


def test_commands_accept_credentials_with_the_view(protected_view, tileview):
    view_path, url, _ = protected_view
    results = [tileview("render", view_path, url, "-o", "out.png"), tileview("check", url, view_path)]
    assert [(result.returncode, result.stderr) for result in results] == [(0, "")] * 2
    assert "SECRET" not in results[1].stdout


def test_check_and_info_read_the_layers_of_a_view(tmp_path, tileview):
    def run_json(command, **view):
        (tmp_path / "view.json").write_text(json.dumps({"tileview_view": 1} | view))
        result = tileview(command, "view.json", "--json")
        return result.returncode, json.loads(result.stdout)

    def get_error_codes(report):
        return [each["code"] for each in report["findings"] if each["severity"] == "error"]

    write_ground_tileset(tmp_path / "data", GREEN)
    layers = [{"source": "data"}, {"source": "missing"}]
    exit_code, report = run_json("check", layers=layers[:1])
    assert (exit_code, get_error_codes(report)) == (0, [])
    exit_code, report = run_json("check", layers=layers)
    assert (exit_code, get_error_codes(report)) == (3, ["file-missing"])
    exit_code, report = run_json("check", layers=layers, settings={"sse": -1})
    assert (exit_code, get_error_codes(report)) == (3, ["file-corrupt"])
    exit_code, report = run_json("info", layers=layers)
    assert (exit_code, [layer["points"] for layer in report["layers"]]) == (3, [6400])
    assert report["failed"] == [{"tile": str(tmp_path / "missing"), "cause": "no such file"}]
