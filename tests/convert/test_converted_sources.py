"""Tests opening scans and large splat files as layers, and the conversion cache."""

import hashlib
import json
import multiprocessing
import shutil
import threading

import numpy as np
import pytest

import viewer
from tests.conftest import PLAIN_OPTIONS
from tests.scan_builders import UTM_10_ORIGIN, generate_scan_positions, transform_to_ecef, write_las
from tests.scene_helpers import get_statistics, load_view
from tests.splat_builders import build_training_ply, compute_psnr, create_random_gaussians
from viewer.app.startup import attach_gpu, open_workspace
from viewer.convert import conversion_cache
from viewer.document.settings import Settings
from viewer.formats.scans import las
from viewer.layers import converted_source, converted_source_pool
from viewer.reports.legend import list_legends


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEVIEW_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "converted"


@pytest.fixture
def previewed_paths(monkeypatch):
    """Return a list that records the path of each previewed scan."""
    paths, preview = [], converted_source.preview_scan
    monkeypatch.setattr(
        converted_source,
        "preview_scan",
        lambda path, *arguments: paths.append(path) or preview(path, *arguments),
    )
    return paths


@pytest.fixture
def start_event(monkeypatch):
    """Return an event, and block each conversion at its start until that event is set."""
    event, write_tileset = threading.Event(), converted_source.ConvertedSource._write_tileset

    def write_after_event(self, output_directory, on_progress):
        while not event.wait(0.01):
            on_progress("Waiting", 0, 1)
        write_tileset(self, output_directory, on_progress)

    monkeypatch.setattr(converted_source.ConvertedSource, "_write_tileset", write_after_event)
    return event


def open_interactive_scene(*sources, **options):
    return viewer.Scene(
        attach_gpu(open_workspace(sources, None, Settings(**PLAIN_OPTIONS | options), is_interactive=True))
    )


def count_rendered_points(scene):
    scene.settings.sse = 0.1
    scene.render()
    return get_statistics(scene).points


def write_large_scan(tmp_path, monkeypatch):
    """Write a scan that has more points than its preview."""
    monkeypatch.setattr(las, "_SAMPLE_POINTS", 5000)
    monkeypatch.setattr(las, "_MAX_UNSAMPLED_POINTS", 10_000)
    return write_las(tmp_path / "large.las", generate_scan_positions(40_000), "EPSG:32610")


def test_scan_is_georeferenced_and_read_only_once(tmp_path, open_scene, previewed_paths):
    path = write_las(tmp_path / "site.laz", positions := generate_scan_positions(3000), "EPSG:32610")
    first, second = open_scene(path), open_scene(path)
    assert (first.render() == second.render()).all() and previewed_paths == [path]
    assert first.layers[0].title == "site.laz" and count_rendered_points(first) == 3000
    hit = first.pick(160, 120)
    assert np.linalg.norm(transform_to_ecef(positions, "EPSG:32610") - hit.position, axis=1).min() < 0.001


def test_modified_scan_and_corrupt_cache_are_converted_again(tmp_path, open_scene, cache_directory):
    path = write_las(tmp_path / "site.las", generate_scan_positions(3000))
    scene = open_scene(path)
    write_las(path, generate_scan_positions(2000))
    scene.reload()
    assert count_rendered_points(scene) == 2000
    for tile in cache_directory.rglob("*.pnts"):
        tile.write_bytes(bytes(tile.stat().st_size))
    assert count_rendered_points(open_scene(path)) == 2000


def test_cache_key_and_manifest_formats_are_stable(tmp_path, open_scene, cache_directory):
    stat = (path := write_las(tmp_path / "site.las", generate_scan_positions(100))).stat()
    open_scene(path, crs="EPSG:26910")
    file_stats = (("site.las", stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns),)
    key = f"(3, (Recipe(path={path!r}, stamp={file_stats!r}, is_scan=True, crs='EPSG:26910', up_axis=None),))"
    tiles_directory = cache_directory / hashlib.sha256(key.encode()).hexdigest()[:32] / "tiles"
    stats = {name: (tiles_directory / name).stat() for name in ("points/r.pnts", "tileset.json")}
    manifest = [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()]
    assert (tiles_directory / "seal").read_bytes() == hashlib.sha256(repr(manifest).encode()).digest()


@pytest.mark.parametrize("invalid_file", ["directory", "lock"])
def test_scan_opens_when_cache_is_unusable(tmp_path, open_scene, cache_directory, invalid_file):
    path = write_las(tmp_path / "site.las", generate_scan_positions(3000))
    viewer.open(path).close()
    if invalid_file == "lock":
        next(cache_directory.glob("*/lock")).write_bytes(b"not a database" * 100)
    else:
        shutil.rmtree(cache_directory)
        cache_directory.write_text("not a directory")
    assert count_rendered_points(open_scene(path)) == 3000


def test_cache_evicts_oldest_entries_except_open_ones(
    tmp_path, open_scene, cache_directory, previewed_paths, monkeypatch
):
    monkeypatch.setattr(conversion_cache, "MAX_CACHE_BYTES", 2.5 * 3000 * 15)
    paths = [
        write_las(tmp_path / f"{index}.las", generate_scan_positions(3000, seed=index)) for index in range(5)
    ]
    locking_scene = open_scene(paths[0])
    for path in paths[1:]:
        viewer.open(path).close()
    assert len(list(cache_directory.iterdir())) == 3
    locking_scene.reload()
    assert count_rendered_points(locking_scene) == 3000
    for path in (paths[4], paths[0], paths[1]):
        viewer.open(path).close()
    assert previewed_paths == [*paths, paths[1]]


def test_api_waits_for_full_conversion(tmp_path, open_scene, monkeypatch):
    scene = open_scene(write_large_scan(tmp_path, monkeypatch))
    assert not scene.engine.layer_set.tasks and count_rendered_points(scene) == 40_000


def test_window_shows_preview_then_full_tileset(tmp_path, monkeypatch, start_event):
    with open_interactive_scene(write_large_scan(tmp_path, monkeypatch)) as scene:
        while not scene.viewport.update_plan() and scene.engine.streamer.pending_count:
            scene.engine.streamer.wait_for_results()
        assert 0 < get_statistics(scene).points < 10_000 and scene.layers[0].converted_source.task
        camera = scene.camera
        start_event.set()
        assert count_rendered_points(scene) == 40_000 and scene.camera is camera and not scene.failed


def test_cancelled_conversion_is_reported_in_results_and_can_be_retried(tmp_path, monkeypatch, start_event):
    with open_interactive_scene(write_large_scan(tmp_path, monkeypatch)) as scene:
        scene.layers[0].converted_source.task.cancel()
        assert count_rendered_points(scene) < 10_000
        [failure] = scene.failed
        assert failure.tile.endswith("large.las") and "only a preview" in failure.cause
        assert scene.line_of_sight(scene.site.centre, scene.site.centre + 5).failed == [failure]
        start_event.set()
        scene.retry_failed()
        assert count_rendered_points(scene) == 40_000 and not scene.failed


def test_closing_during_conversion_leaves_no_files_threads_or_processes(
    tmp_path, monkeypatch, start_event, cache_directory
):
    thread_count = threading.active_count()
    (scene := open_interactive_scene(write_large_scan(tmp_path, monkeypatch))).close()
    assert not scene.failed
    assert [path.name for path in cache_directory.glob("*/*")] == ["lock"]
    assert threading.active_count() == thread_count and not multiprocessing.active_children()


def test_orthometric_heights_are_unchanged_and_labeled(tmp_path, open_scene):
    path = write_las(
        tmp_path / "site.las",
        generate_scan_positions(3000, extent=(30, 20, 0)),
        "EPSG:26910+5703",
        point_format=6,
    )
    scene = open_scene(path, crs="26910+5703", color_by="height")
    position = scene.pick(160, 120).position
    assert scene.coordinates(position)[2] == pytest.approx(UTM_10_ORIGIN[2], abs=0.002)
    assert (
        "NAVD88" in scene.coordinates.datum
        and "NAVD88" in list_legends(scene.viewport)[0].title
        and not scene.remarks
    )
    scene.add(write_las(tmp_path / "other.las", generate_scan_positions(100), "EPSG:32610"))
    assert "tens of metres" in scene.remarks[0] and "by layer" in scene.coordinates.datum


def test_datum_label_omits_height_unit(tmp_path, open_scene):
    path = write_las(tmp_path / "site.las", generate_scan_positions(100), "EPSG:26910+6360", point_format=6)
    assert open_scene(path).coordinates.datum == "NAVD88 height"


def test_saved_view_keeps_scan_path_and_crs(tmp_path, open_scene):
    np.savetxt(path := tmp_path / "survey.xyz", generate_scan_positions(500), "%.3f")
    georeferenced, local = open_scene(path, crs="32610"), open_scene(path)
    local.settings.crs = "32610"
    for scene, is_on_globe in ((georeferenced, True), (local, False)):
        scene.save(view := tmp_path / "job.json")
        assert json.loads(view.read_text())["layers"][0]["source"] == "survey.xyz"
        reopened = open_scene(view)
        assert reopened.site.is_on_globe == is_on_globe and (reopened.render() == scene.render()).all()


def test_large_splat_file_is_converted_in_window_and_framed_like_the_file(tmp_path, open_scene, monkeypatch):
    monkeypatch.setattr(converted_source_pool, "_MAX_UNCONVERTED_SPLATS", 1000)
    splats = create_random_gaussians(3000, degree=0)
    splats.positions[:3] *= 2000
    (path := tmp_path / "garden.ply").write_bytes(build_training_ply(splats))
    unconverted = open_scene(path, up_axis="x")
    with open_interactive_scene(path, up_axis="x") as scene:
        assert scene.layers[0].converted_source and scene.layers[0].is_splat_file
        assert not unconverted.layers[0].converted_source
        assert scene.camera.position == pytest.approx(unconverted.camera.position, abs=0.6)
        scene.camera = unconverted.camera
        assert compute_psnr(scene.render(), unconverted.render()[..., :3] / 255) > 35


def test_conversion_warnings_are_also_read_from_cache(tmp_path, open_scene, previewed_paths):
    path = write_las(tmp_path / "site.las", generate_scan_positions(300))
    path.write_bytes(path.read_bytes()[:-7])
    for scene in (open_scene(path), open_scene(path)):
        assert scene.remarks[0].startswith("site.las: is truncated")
        assert scene.notes == ["site.las: it uses local coordinates; --crs would georeference it"]
    assert previewed_paths == [path]


def test_skipped_splats_are_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(converted_source_pool, "_MAX_UNCONVERTED_SPLATS", 100)
    splats = create_random_gaussians(300, degree=0)
    splats.positions[:30] = np.nan
    (path := tmp_path / "garden.ply").write_bytes(build_training_ply(splats))
    for _ in ("converted", "cached"):
        with open_interactive_scene(path) as scene:
            load_view(scene)
            assert scene.remarks[0].startswith("garden.ply: 30 of 300 splats")


def test_scan_directory_is_one_layer_and_reloads_modified_files(tmp_path, open_scene):
    (directory := tmp_path / "flight").mkdir()
    write_las(directory / "a.las", generate_scan_positions(300), "EPSG:32610")
    write_las(directory / "b.laz", generate_scan_positions(200, seed=2), "EPSG:32610")
    (directory / "broken.las").write_bytes(b"LASF")
    (directory / "control.csv").write_text("id,x,y,z\n1,2,3,4\n")
    (directory / "readme.txt").write_text("Flown in March")
    scene = open_scene(directory)
    assert [layer.title for layer in scene.layers] == ["flight"] and count_rendered_points(scene) == 500
    assert [remark.split(": ")[1] for remark in scene.remarks] == ["broken.las", "control.csv"]
    uri = scene.layers[0].source.uri
    scene.save(view := directory / "job.json")
    assert open_scene(view).layers[0].source.uri == uri
    write_las(directory / "c.las", generate_scan_positions(100, seed=3), "EPSG:32610")
    scene.reload()
    assert count_rendered_points(scene) == 600


def test_decoder_abort_raises_error_with_file_name(tmp_path, monkeypatch):
    path = write_las(tmp_path / "site.laz", generate_scan_positions(100))
    (tmp_path / "lazrs.py").write_text("import os\nos.abort()\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(viewer.ViewerError, match=r"site\.laz: the conversion exited with code"):
        viewer.open(path)


def test_commands_accept_scan(tmp_path, tileview):
    path = write_las(tmp_path / "site.las", generate_scan_positions(3000), "EPSG:32610")
    report = json.loads(tileview("info", path, "--json").stdout)
    assert (report["source"], report["points"]) == (str(path), 3000)
    assert tileview("check", path).returncode == tileview("render", path, "-o", "site.png").returncode == 0
    path.write_bytes(path.read_bytes()[:-7])
    rendered = tileview("render", path, "-o", "truncated.png")
    assert rendered.returncode == 0 and "but it has 2,999" in rendered.stderr
    endpoints = "--from", "geo:-123.07,44.05,200", "--to", "geo:-123.08,44.05,200"
    assert "but it has 2,999" in tileview("sight", path, *endpoints).stderr
    path.write_bytes(path.read_bytes()[:100])
    rejected = tileview("render", path, "-o", "truncated.png")
    assert rejected.returncode == 1 and rejected.stderr.startswith(f"tileview: {path}: ")
