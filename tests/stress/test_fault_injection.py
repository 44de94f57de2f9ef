"""Changes files and caches while a scene uses them."""

import shutil
from pathlib import Path

import pytest

from tests.builders import create_top_camera
from tests.layer_builders import write_ground_tileset, write_strip_tileset
from tests.scan_builders import generate_scan_positions, write_las
from tests.scene_helpers import load_view
from tests.stress.sample_data import write_nested_tileset
from viewer.convert.conversion_cache import ConversionCacheEntry
from viewer.core.errors import ViewerError
from viewer.core.tasks import TaskScheduler
from viewer.layers.converted_source import ConvertedSource
from viewer.layers.converted_source_pool import ConvertedSourcePool
from viewer.streaming import color_modes, content_statistics


@pytest.fixture
def scan(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEVIEW_CACHE", str(tmp_path / "cache"))
    return write_las(tmp_path / "scan.las", generate_scan_positions(2000), "EPSG:32610")


@pytest.mark.parametrize("method_name", ["retry_failed", "reload"])
def test_a_conversion_that_was_removed_from_the_cache_is_repeated(scan, tmp_path, open_scene, method_name):
    scene = open_scene(scan)
    complete_image = scene.render()
    shutil.rmtree(tmp_path / "cache")
    scene.settings.gpu_memory = 100
    assert (scene.render() != complete_image).any() and scene.failed
    getattr(scene, method_name)()
    assert (scene.render() == complete_image).all() and not scene.failed


def test_a_view_opens_without_the_layer_that_its_analyses_need(scan, tmp_path, open_scene):
    scene = open_scene(
        scan, write_ground_tileset(tmp_path / "ground"), time="2024-06-01T12:00Z", sun_hours="2024-06-01"
    )
    scene.save(tmp_path / "job.json")
    scan.rename(tmp_path / "renamed")
    scene = open_scene(tmp_path / "job.json")
    scene.retry_failed()
    assert len(scene.layers) == len(scene.failed) == 1
    (tmp_path / "renamed").rename(scan)
    scene.retry_failed()
    assert len(scene.layers) == 2 and not scene.failed


def test_a_background_conversion_records_an_unexpected_error(scan, monkeypatch):
    def raise_memory_error(*_):
        raise MemoryError

    monkeypatch.setattr(ConvertedSource, "_create_preview", lambda _: scan)
    monkeypatch.setattr(ConvertedSource, "_write_tileset", raise_memory_error)
    pool = ConvertedSourcePool(scheduler := TaskScheduler())
    source = scheduler.run_until_complete(pool.acquire_source(str(scan), None, None))
    if source.task:
        with pytest.raises(ViewerError):
            scheduler.run_until_complete(source.task)
    pool.release_source(source)
    assert source.failure_cause == "MemoryError"


def test_the_second_of_two_concurrent_conversions_keeps_the_tiles_of_the_first(monkeypatch):
    first, second, rename = ConversionCacheEntry("race"), ConversionCacheEntry("race"), Path.rename

    def write_entry(entry, text):
        with entry.stage_tileset() as output_directory:
            (output_directory / "tileset.json").write_text(text)

    def finish_first_then_rename(path, target):
        if target == second.directory / "tiles":
            monkeypatch.undo()
            write_entry(first, "first")
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", finish_first_then_rename)
    write_entry(second, "second")
    assert second.find_tileset().read_text() == "first"
    first.close()
    second.close()


def test_a_deleted_tile_is_not_read_for_its_colors_in_every_frame(tmp_path, open_scene, monkeypatch):
    monkeypatch.setattr(content_statistics, "_MAX_SAMPLE_COUNT", 0)
    scene = open_scene(write_nested_tileset(tmp_path, levels=0))
    scene.render()
    next(tmp_path.glob("*.pnts")).unlink()
    scene.settings.color_by = "height"
    scene.viewport.update_plan()
    monkeypatch.delattr(color_modes, "decode_tile")
    scene.render()
    assert scene.failed[0].cause == "no such file"


def test_nothing_is_picked_from_tiles_whose_indices_were_reused(tmp_path, open_scene):
    scene = open_scene(write_ground_tileset(tmp_path / "ground"), camera=create_top_camera())
    scene.render()
    assert scene.run_task(scene.viewport.pick_pixel(160, 120))
    scene.replace(write_strip_tileset(tmp_path / "strip"))
    load_view(scene)
    assert scene.engine.streamer.pruner.dropped_file_count
    assert scene.run_task(scene.viewport.pick_pixel(160, 120)) is None
