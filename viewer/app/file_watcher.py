"""Detects changes to the files of local layers."""

import os
import time
from dataclasses import dataclass

from viewer.engine.viewport import Viewport
from viewer.layers.source import LayerSource
from viewer.streaming.layer import Layer

_MAX_TILES_PER_POLL = 48
_MAX_FILES_PER_LAYER = 96
_POLL_INTERVAL_SECONDS = 0.45

type FileStamp = tuple[int, int] | None
"""A file's modification time and size, or None if it cannot be read."""


@dataclass
class _WatchedFiles:
    stamps: dict[str, FileStamp]
    is_changing: bool = False


class FileWatcher:
    """Watches each layer's own file and the first of its tiles that `viewport` draws or fails to load."""

    def __init__(self, viewport: Viewport) -> None:
        self._viewport = viewport
        # Reloading a layer gives it a new source, and so starts a new set of files.
        self._watched: dict[LayerSource, _WatchedFiles] = {}
        self._seen_tiles: set[int] = set()
        self._tree_generation = 0
        self._polled_at = 0.0

    def poll_changed_layers(self) -> list[Layer]:
        """Return the layers whose files have changed, once they have stopped changing."""
        if time.perf_counter() < self._polled_at + _POLL_INTERVAL_SECONDS:
            return []
        self._polled_at = time.perf_counter()
        layers = [layer for layer in self._viewport.engine.layers if not layer.source.is_remote]
        self._watched = {
            layer.source: self._watched.get(layer.source)
            or _WatchedFiles({layer.name: read_file_stamp(layer.name)})
            for layer in layers
        }
        self._watch_new_tiles({layer.key: self._watched[layer.source] for layer in layers})
        changed_layers = []
        for layer in layers:
            watched = self._watched[layer.source]
            stamps = {path: read_file_stamp(path) for path in watched.stamps}
            if watched.is_changing and stamps == watched.stamps:
                changed_layers.append(layer)
            watched.is_changing, watched.stamps = stamps != watched.stamps, stamps
        return changed_layers

    def _watch_new_tiles(self, watched_by_layer_key: dict[int, _WatchedFiles]) -> None:
        tree, plan = self._viewport.engine.streamer.tree, self._viewport.drawn_plan
        self._seen_tiles -= tree.find_dropped_tiles(self._tree_generation)
        self._tree_generation = tree.generation
        drawn_tiles = plan.selection.tiles[:_MAX_TILES_PER_POLL].tolist() if plan else []
        for tile in {*drawn_tiles, *list(tree.failures)[:_MAX_TILES_PER_POLL]} - self._seen_tiles:
            self._seen_tiles.add(tile)
            watched = watched_by_layer_key.get(int(tree.layers[tile]))
            if watched and len(watched.stamps) < _MAX_FILES_PER_LAYER:
                watched.stamps.setdefault(path := tree.get_name(tile), read_file_stamp(path))


def read_file_stamp(path: str) -> FileStamp:
    try:
        stat = os.stat(path)  # noqa: PTH116 (this runs twice a second, and a Path costs more than the call)
    except OSError, ValueError:
        return None
    return stat.st_mtime_ns, stat.st_size
