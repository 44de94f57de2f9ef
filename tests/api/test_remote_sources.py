"""Tests rendering from an HTTP server or an archive, end to end."""

import shutil

import numpy as np
import pytest
from PIL import Image

import viewer
from tests.builders import GREEN, build_box, build_grid_tile, build_tile, match_color, write_tileset
from tests.mesh_builders import build_rectangle_tile
from tests.scene_helpers import get_statistics
from tests.transport.server import Server, block_until_shutdown, respond_in_sequence, respond_with

BOUNDING_VOLUME = build_box((0, 20), (0, 10), (0, 1))


@pytest.fixture
def data_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    write_tileset(tmp_path / "data/inner", build_rectangle_tile((10, 20), (0, 10)))
    children = [
        build_grid_tile((0, 10), (0, 10), 0, 0.2, GREEN),
        build_tile(BOUNDING_VOLUME, "inner/tileset.json"),
    ]
    return write_tileset(tmp_path / "data", build_tile(BOUNDING_VOLUME, None, 9, children)).parent


def test_a_directory_an_archive_and_a_flaky_server_give_the_same_image(data_directory, open_scene):
    expected = open_scene(data_directory).render()
    assert match_color(expected, GREEN).any()
    archive = shutil.make_archive(data_directory, "zip", data_directory.parent, "data")
    assert (open_scene(archive).render() == expected).all()
    with Server(data_directory) as server:
        unavailable = respond_with(status=503, retry_after=0)
        server.routes["/tileset-1.pnts"] = respond_in_sequence(
            unavailable, respond_with((data_directory / "tileset-1.pnts").read_bytes())
        )
        assert (open_scene(f"{server.url}/tileset.json").render() == expected).all()


def test_credentials_are_sent_with_every_request_and_appear_in_no_output(data_directory, tileview, tmp_path):
    (data_directory / "inner/tileset-0.pnts").unlink()
    with Server(data_directory) as server:
        arguments = (
            f"{server.url}/tileset.json?key=QUERY-SECRET",
            "--header",
            "Authorization: Bearer HEADER-SECRET",
        )
        results = [
            tileview("render", *arguments, "-o", "out.png", "--stats", "stats.json", "--debug"),
            tileview("info", *arguments, "--json"),
            tileview("check", *arguments, "--json"),
        ]
    assert [result.returncode for result in results] == [3, 3, 3]
    assert "tileset-0.pnts: HTTP 404" in results[0].stderr
    assert {(each.query, each.headers["authorization"]) for each in server.requests} == {
        ("key=QUERY-SECRET", "Bearer HEADER-SECRET")
    }
    assert match_color(np.array(Image.open(tmp_path / "out.png")), GREEN).any()
    output = "".join(result.stdout + result.stderr for result in results)
    assert "SECRET" not in output + (tmp_path / "stats.json").read_text()


def test_a_stalled_server_blocks_neither_the_other_tiles_nor_closing(data_directory, monkeypatch):
    monkeypatch.setattr("viewer.streaming.bulk_search.REMOTE_TIMEOUT_SECONDS", 0.3)
    with Server(data_directory) as server:
        server.routes["/inner/tileset.json"] = block_until_shutdown
        with viewer.open(f"{server.url}/tileset.json") as scene:
            while not get_statistics(scene).points:
                scene.viewport.update_plan()
            assert not scene.viewport.update_plan()
