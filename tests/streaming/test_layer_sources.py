"""Tests the `LayerSource` interface and the task that opens a layer."""

import threading
from contextlib import closing

import numpy as np
import pytest

from tests.builders import RED, create_top_camera, match_color
from tests.streaming.helpers import MemorySource, create_streamer, load_memory_layer, load_view
from viewer.core.errors import DataError
from viewer.core.tasks import Blocked, Task, run_steps
from viewer.document.layer_spec import LayerSpec
from viewer.geo.volumes import BoundingVolumes
from viewer.layers import registry
from viewer.layers.source import create_tileset
from viewer.streaming.layer_loading import load_layer


def test_a_registered_source_is_drawn_and_picked(tmp_path, open_scene, monkeypatch):
    def create_source(transport):
        return MemorySource() if transport.uri.endswith(".memory") else None

    monkeypatch.setattr(registry, "SOURCE_FACTORIES", [create_source, *registry.SOURCE_FACTORIES])
    scene = open_scene(tmp_path / "points.memory", camera=create_top_camera(height=10))
    assert match_color(scene.render(), RED).all()
    assert scene.pick(100, 100).position[2] == 0 and not scene.failed


def test_a_failed_tile_is_named_by_its_source():
    class FailingSource(MemorySource):
        def load_content(self, tileset, key, state):
            if key[0] == 0:
                raise DataError("missing")
            return super().load_content(tileset, key, state)

    with closing(create_streamer()) as streamer:
        selection = load_view(streamer.create_request(), load_memory_layer(streamer, FailingSource()))
        [[failure]] = streamer.tree.failures.values()
    assert (failure.tile, failure.cause, len(selection.tiles)) == ("memory (0, 16, 0.125)", "missing", 2)


def test_a_hierarchy_must_be_in_breadth_first_order():
    volumes = BoundingVolumes.from_spheres(np.zeros((3, 3)), 1)
    with pytest.raises(ValueError, match=r"parents\[2\] is 2"):
        create_tileset("", np.array([-1, 0, 2]), volumes, np.zeros(3), [[], [], []], True)


def test_opening_reads_on_other_threads_while_other_layers_load():
    source = MemorySource()
    source.may_load.clear()
    with closing(create_streamer()) as streamer, closing(source):
        task = Task("Opening", load_layer(streamer, source, LayerSpec("memory"), None))
        assert isinstance(task.run_for(1), Blocked)
        assert len(load_view(streamer.create_request(), load_memory_layer(streamer)).tiles) == 3
        source.may_load.set()
        load_view(streamer.create_request(), run_steps(task.join()))
    assert threading.current_thread() not in source.loading_threads
    assert len(source.loaded_keys) == len(set(source.loaded_keys)) == 3


def test_canceling_frees_the_rows_of_the_layer():
    source = MemorySource()
    source.may_load.clear()
    with closing(create_streamer()) as streamer, closing(source):
        task = Task("Opening", load_layer(streamer, source, LayerSpec("memory"), None))
        task.run_for(0)
        task.cancel()
        streamer.prune_tree()
        assert streamer.tree.tile_count == 0
