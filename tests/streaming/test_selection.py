"""Tests selection with no files or graphics. Tiles are named by their content URI."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.builders import build_box, create_top_camera
from viewer.core.diagnostics import Failure
from viewer.formats.tiles import InheritedState
from viewer.formats.tileset import read_tileset
from viewer.geo.view import View
from viewer.layers.tileset_source import TilesetSource
from viewer.streaming.selection import select_tiles
from viewer.streaming.traversal import (
    TraversalOptions,
    argsort_by_priority,
    get_required_tiles,
    traverse_tree,
)
from viewer.streaming.tree import READ, TileTree
from viewer.transport.source import File, Source

ALL_TILES = ("root", "west", "east", "w1", "w2")
# Row 0 is the layer's source tile.
ROOT_ROW, WEST_ROW = 1, 2


def build_node(name, x, error=0, *children):
    content = {"content": {"uri": name}} if name else {}
    return {
        "boundingVolume": build_box(x, (-8, 8), (0, 0)),
        "geometricError": error,
        "children": children,
        **content,
    }


def build_hierarchy(west_name="west"):
    west = build_node(west_name, (-16, 0), 4, build_node("w1", (-16, -8)), build_node("w2", (-8, 0)))
    return build_node("root", (-16, 16), 8, west, build_node("east", (0, 16)))


class Scenario:
    def __init__(self, root, refine="REPLACE", height=50, x=0, sse=4):
        self.tree, transport = TileTree(), Source("/t")
        file = File(
            json.dumps({"root": root | {"refine": refine}}).encode(), "file:///t/tileset.json", transport
        )
        source_tile = self.tree.add_layer(TilesetSource(transport))
        self.tree.attach_tileset(source_tile, read_tileset(file, InheritedState()))
        self.names = np.array([Path(self.tree.get_name(tile)).name for tile in range(self.tree.row_count)])
        self.view, self.sse = View.from_camera(create_top_camera(x, 0, height, 90), (200, 200)), sse

    def traverse_tree(self):
        return traverse_tree(self.tree, np.array([ROOT_ROW]), TraversalOptions(self.view, self.sse))

    def list_required_tiles(self):
        tiles, error_ratios = get_required_tiles([self.traverse_tree()])
        names = self.names[tiles[argsort_by_priority(error_ratios)]]
        return [name for name in names if name != "tileset.json"]

    def select_tiles(self, *loaded_names):
        traversal = self.traverse_tree()
        return select_tiles(self.tree, traversal, np.isin(self.names[traversal.tiles], loaded_names))

    def get_drawn_tiles(self, *loaded_names):
        """Return the fallback level of each drawn tile, by name."""
        selection = self.select_tiles(*loaded_names)
        names = self.names[selection.tiles].tolist()
        return dict(zip(names, selection.fallback_levels.tolist(), strict=True))


@pytest.mark.parametrize(
    ("height", "expected"), [(201, ["root"]), (199, ["west", "east"]), (99, ["east", "w1", "w2"])]
)
def test_refines_exactly_when_the_error_exceeds_the_threshold(height, expected):
    scenario = Scenario(build_hierarchy(), height=height)
    assert scenario.get_drawn_tiles(*ALL_TILES) == dict.fromkeys(expected, 0)


def test_additive_parents_stay_drawn():
    scenario = Scenario(build_hierarchy(), "ADD")
    assert scenario.get_drawn_tiles("root", "west", "w1") == {"root": 0, "west": 0, "w1": 0}


def test_parent_is_the_fallback_for_a_pending_child():
    scenario = Scenario(build_hierarchy())
    assert scenario.get_drawn_tiles("root", "west", "w1", "w2") == {"root": 1, "w1": 0, "w2": 0}


def test_pending_grandchild_needs_only_its_own_parent():
    scenario = Scenario(build_hierarchy())
    assert scenario.get_drawn_tiles("root", "west", "east", "w1") == {"west": 1, "east": 0, "w1": 0}


def test_nested_fallbacks_draw_innermost_first_and_are_masked_by_their_descendants():
    scenario = Scenario(build_hierarchy())
    assert scenario.get_drawn_tiles("root", "west", "w1") == {"root": 2, "west": 1, "w1": 0}
    selection = scenario.select_tiles("root", "west", "w1")
    ids, ends = selection.stencil_ids, selection.stencil_ends
    is_masked_by = (ids > ids[:, None]) & (ids < ends[:, None])
    assert is_masked_by.tolist() == [[False, True, True], [False, False, True], [False, False, False]]


def test_failed_tile_is_replaced_by_its_children_at_any_distance():
    scenario = Scenario(build_hierarchy(), height=150)
    scenario.tree.record_result(WEST_ROW, None, [Failure("west", "gone")])
    assert scenario.get_drawn_tiles("root", "east", "w1", "w2") == {"east": 0, "w1": 0, "w2": 0}


def test_empty_child_is_refined_and_leaves_no_gap():
    scenario = Scenario(build_hierarchy(west_name=None), height=150)
    assert scenario.get_drawn_tiles("root", "east", "w1") == {"root": 1, "east": 0, "w1": 0}
    assert scenario.get_drawn_tiles("root", "east", "w1", "w2") == {"east": 0, "w1": 0, "w2": 0}


def test_culled_child_is_not_required_and_needs_no_fallback():
    scenario = Scenario(build_hierarchy(), height=3, x=10)
    assert scenario.list_required_tiles() == ["root", "east"]
    assert scenario.get_drawn_tiles("root", "east") == {"east": 0}


def test_coarse_and_near_tiles_have_priority():
    scenario = Scenario(build_hierarchy(), "ADD", height=20, x=-15)
    assert scenario.list_required_tiles() == ["root", "west", "east", "w1", "w2"]


def test_automatic_detail_uses_measured_spacing():
    scenario = Scenario(build_hierarchy(), "ADD", height=150, sse=None)
    assert scenario.list_required_tiles() == ["root"]
    scenario.tree.states[ROOT_ROW], scenario.tree.spacings[ROOT_ROW] = READ, 3
    assert sorted(scenario.list_required_tiles()) == ["east", "root", "west"]
