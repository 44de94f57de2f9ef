"""Opens layers with no scene and no graphics."""

import threading
from contextlib import closing

import numpy as np

from tests.builders import RED, build_point_grid, create_top_camera
from viewer.core.tasks import run_steps
from viewer.document.layer_spec import LayerSpec
from viewer.formats.points import Points
from viewer.geo.view import View
from viewer.geo.volumes import BoundingVolumes
from viewer.layers.registry import open_source
from viewer.layers.source import create_tileset
from viewer.streaming.layer_loading import load_layer
from viewer.streaming.streamer import Streamer
from viewer.streaming.traversal import TraversalOptions, traverse_tree
from viewer.streaming.tree import TileTree


def load_file_layer(path):
    """Return the `Layer` of the source at `path`, or raise the error that opening it gives."""
    with closing(Streamer(TileTree(), 0)) as streamer, closing(open_source(path)) as source:
        return run_steps(load_layer(streamer, source, LayerSpec(str(path), id=0), None))


class MemorySource:
    """A `LayerSource` with one sparse root tile and two dense children, whose keys are tuples."""

    uri = name = "memory"
    is_remote = False

    def __init__(self):
        self.loaded_keys, self.loading_threads = [], set()
        self.may_load = threading.Event()
        self.may_load.set()

    def load_root(self, state):
        self._wait_for_permission()
        centers = np.array([(0, 0, 0), (-8, 0, 0), (8, 0, 0)], float)
        volumes = BoundingVolumes.from_components(centers, np.eye(3), [(16, 8, 0), (8, 8, 0), (8, 8, 0)], 0)
        keys = [[(-16, 16, 0.25)], [(-16, 0, 0.125)], [(0, 16, 0.125)]]
        return lambda: create_tileset(
            self.uri, np.array([-1, 0, 0]), volumes, np.array([1.0, 0, 0]), keys, True
        )

    def load_content(self, tileset, key, state):
        self._wait_for_permission()
        self.loaded_keys.append(key)
        positions = build_point_grid(key[:2], (-8, 8), 0, key[2])
        return lambda: [Points(positions, colors=np.tile(np.uint8(RED), (len(positions), 1)))]

    def get_name(self, tileset, key):
        return f"memory {key}"

    def close(self):
        self.may_load.set()

    def _wait_for_permission(self):
        self.loading_threads.add(threading.current_thread())
        self.may_load.wait()


class NullStorage:
    def upload_tile(self, tile, slots, content):
        pass

    def evict_tile(self, tile):
        pass

    def set_capacity(self, capacity):
        pass


def create_streamer(capacity=1000):
    streamer = Streamer(TileTree(), capacity)
    streamer.storage = NullStorage()
    return streamer


def load_memory_layer(streamer, source=None, placement=None):
    spec = LayerSpec("memory", placement=placement, id=0)
    return run_steps(load_layer(streamer, source or MemorySource(), spec, None))


def load_view(request, layer, x=0, height=20):
    """Load what a top view of `layer` at `x` requires through `request`, and return its selection."""
    streamer, view = request.streamer, View.from_camera(create_top_camera(x, 0, height, 90), (400, 400))
    while True:
        streamer.receive_results()
        traversal = traverse_tree(streamer.tree, np.array([layer.root]), TraversalOptions(view, 1))
        request.update([traversal])
        streamer.prune_tree()
        if not request.pending_count:
            return streamer.select_tiles(traversal)
        streamer.wait_for_results()
