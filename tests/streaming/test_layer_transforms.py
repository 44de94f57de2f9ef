"""Tests that placing a layer transforms the tile tree without reading or evicting a tile."""

from contextlib import closing

import numpy as np
import pytest

from tests.streaming.helpers import MemorySource, create_streamer, load_memory_layer, load_view
from viewer import Placement
from viewer.core.tasks import run_steps
from viewer.streaming.layer import place_layer
from viewer.streaming.tile_reader import TileReader

PLACEMENT = Placement(move=(3, 0, 1), turn=(90, 0, 0), scale=2)


@pytest.fixture
def streamer():
    with closing(create_streamer()) as streamer:
        yield streamer


def get_world_columns(tree, tiles):
    columns = tree.volumes.rows, tree.errors, tree.spacings, tree.point_areas, tree.parent_areas
    return np.column_stack([column[tiles] for column in columns])


def test_a_move_reads_nothing_and_invalidates_selections(streamer):
    tree, source, request = streamer.tree, MemorySource(), streamer.create_request()
    layer = load_memory_layer(streamer, source)
    before = load_view(request, layer)
    spacings, areas = tree.spacings[before.tiles], tree.point_areas[before.tiles]
    placed = place_layer(tree, layer, PLACEMENT)
    assert not before.is_current(tree)
    assert not before.traversal.is_reusable(tree, before.traversal.roots, before.visibility_filter)
    after = load_view(request, placed)
    assert len(source.loaded_keys) == 3 and after.is_current(tree) and not after.is_equivalent(before)
    assert (tree.spacings[after.tiles] == 2 * spacings).all()
    assert (tree.point_areas[after.tiles] == 4 * areas).all()
    assert placed.bulk.centers[0] == pytest.approx([3, 0, 1])
    assert placed.bulk.half_extents[0] == pytest.approx([16, 32, 0])


def test_the_result_does_not_depend_on_earlier_placements(streamer):
    tree, request = streamer.tree, streamer.create_request()
    moved, opened = load_memory_layer(streamer), load_memory_layer(streamer, placement=PLACEMENT)
    tiles = load_view(request, moved).tiles
    unplaced_columns = get_world_columns(tree, tiles)
    for placement in (Placement((1e6, 0.1, 0), (17, 5, 3), 0.3), PLACEMENT):
        moved = place_layer(tree, moved, placement)
    assert (get_world_columns(tree, tiles) == get_world_columns(tree, load_view(request, opened).tiles)).all()
    assert (moved.bulk.rows == opened.bulk.rows).all() and moved.placement == opened.placement
    place_layer(tree, moved, None)
    assert (get_world_columns(tree, tiles) == unplaced_columns).all()
    assert list(tree.layer_transforms) == [opened.key]


def test_cached_geometry_and_samples_are_in_world_space(streamer):
    layer, reader = load_memory_layer(streamer), TileReader(streamer.tree)
    load_view(streamer.create_request(), layer)
    for placement, expected_height in ((None, 0), (PLACEMENT, 1)):
        place_layer(streamer.tree, layer, placement)
        [geometry] = run_steps(reader.load_tiles([layer.root]))
        assert geometry.parts[0].positions[:, 2] == pytest.approx(expected_height)
        assert streamer.content_statistics.get_sample(layer.root).positions[:, 2] == pytest.approx(
            expected_height
        )
