"""The tool behind the Tiling panel: the selected tile, the frozen view and the history of frames."""

from collections import deque
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from viewer.app.commands.command import Command
from viewer.app.tools.overlay import Color, Line, Shape
from viewer.app.tools.tool import Tool
from viewer.content.pages import PAGE_BYTES
from viewer.core.arrays import Floats, compute_lengths
from viewer.geo.wireframe import build_wireframe
from viewer.streaming.tree import RETIRED

_HISTORY_LENGTH = 120


class TileInspectionTool(Tool):
    id, title = "tile_inspection", "Tiling"

    def reset(self) -> None:
        self.expanded_tiles: set[int] = set()
        self.selected_tile: int | None = None
        self.frame_milliseconds = deque([0.0] * _HISTORY_LENGTH, _HISTORY_LENGTH)
        self.cache_megabytes = self.frame_milliseconds.copy()
        self._frame_count, self._tree_generation = 0, self.app.engine.streamer.tree.generation

    def list_commands(self) -> list[Command]:
        freeze_command = Command(
            "view.freeze_selection",
            "Freeze the selection",
            ("View", "Tiling"),
            lambda app: self._toggle_frozen_view(),
            "Keep the tiles that are selected for this view, and move around to look at them",
            is_checked=lambda app: app.viewport.frozen_view,
        )
        return [freeze_command]

    def update(self) -> None:
        pacer, page_table = self.app.pacer, self.app.engine.streamer.page_table
        if self._frame_count != pacer.frame_count:
            self._frame_count = pacer.frame_count
            self.frame_milliseconds.append(pacer.frame_seconds * 1000)
            self.cache_megabytes.append(page_table.used_page_count * PAGE_BYTES / 2**20)

    def discard_stale_tiles(self) -> None:
        """Forget the tiles that were removed, whose indices may be reused. Call this before using any."""
        tree = self.app.engine.streamer.tree
        dropped_tiles, self._tree_generation = tree.find_dropped_tiles(self._tree_generation), tree.generation
        self.expanded_tiles -= dropped_tiles
        if (tile := self.selected_tile) is not None and (
            tile in dropped_tiles or tree.layers[tile] == RETIRED
        ):
            self.selected_tile = None

    def toggle_selected(self, tile: int) -> None:
        self.selected_tile = None if tile == self.selected_tile else tile

    def toggle_expanded(self, tile: int) -> None:
        self.expanded_tiles ^= {tile}

    def frame_selected_tile(self) -> None:
        app, points = self.app, self._build_selected_edges().reshape(-1, 3)
        if len(points) and np.ptp(points, axis=0).any():
            app.workspace.set_camera(app.camera.fit_to_points(points, app.settings.size))

    def describe_selected_tile(self) -> list[Shape]:
        """Return the outline of the selected tile, which is drawn only while its panel is open."""
        return [Line(start, end, Color.YELLOW) for start, end in self._build_selected_edges()]

    def describe_overlay(self) -> Iterator[Shape]:
        """Yield the frustum of the frozen view."""
        if view := self.app.viewport.frozen_view:
            (width, height), depth = (
                view.size,
                float(compute_lengths(self.app.engine.site.centre - view.origin)),
            )
            for corner, next_corner in pairwise([(0, 0), (width, 0), (width, height), (0, height), (0, 0)]):
                far_corner = view.unproject(*corner, depth)
                yield Line(view.unproject(*corner, 0), far_corner)
                yield Line(far_corner, view.unproject(*next_corner, depth))

    def _toggle_frozen_view(self) -> None:
        viewport = self.app.viewport
        viewport.frozen_view = None if viewport.frozen_view else viewport.view

    def _build_selected_edges(self) -> Floats:
        if self.selected_tile is None:
            return np.zeros((0, 2, 3))
        return build_wireframe(self.app.engine.streamer.tree.volumes[[self.selected_tile]])
