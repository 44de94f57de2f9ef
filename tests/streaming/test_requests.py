"""Tests several tile requests that share one cache."""

from contextlib import closing

import pytest

from tests.streaming.helpers import create_streamer, load_memory_layer, load_view

# The root of a memory layer has 16 pages, and each child 32.
LAYER_PAGE_COUNT = 80


@pytest.mark.parametrize(("capacity", "expected"), [(2 * LAYER_PAGE_COUNT, True), (LAYER_PAGE_COUNT, False)])
def test_an_earlier_request_stays_pinned_only_if_the_union_fits(capacity, expected):
    with closing(create_streamer(capacity)) as streamer:
        first, second = (load_view(streamer.create_request(), load_memory_layer(streamer)) for _ in range(2))
        table = streamer.page_table
        assert len(second.tiles) == 3 and table.is_resident(second.tiles).all()
        assert [table.is_pinned(tile) for tile in first.tiles] == [expected] * 3
        assert table.is_resident(first.tiles).tolist() == [expected] * 3


def test_a_closed_request_pins_nothing():
    with closing(create_streamer()) as streamer:
        with streamer.create_request() as request:
            first = load_view(request, load_memory_layer(streamer))
        load_view(streamer.create_request(), load_memory_layer(streamer))
        assert not any(map(streamer.page_table.is_pinned, first.tiles))


def test_a_request_counts_only_its_own_tiles():
    with closing(create_streamer()) as streamer:
        first, second = streamer.create_request(), streamer.create_request()
        load_view(first, load_memory_layer(streamer))
        load_view(second, load_memory_layer(streamer), x=10, height=2)
        assert (first.requested_count, second.requested_count, streamer.requested_count) == (3, 2, 5)


def test_a_stale_request_does_not_load_the_tiles_that_reuse_its_rows():
    with closing(create_streamer()) as streamer:
        tree, removed = streamer.tree, load_memory_layer(streamer)
        stale = load_view(streamer.create_request(), removed)
        tree.retire_layer(tree.get_source_tile(removed.root))
        streamer.prune_tree()
        added = load_memory_layer(streamer)
        assert added.root == removed.root and added.key != removed.key
        load_view(streamer.create_request(), added, x=10, height=2)
        assert streamer.requested_count == 2 and not stale.is_current(tree)
        assert not stale.is_equivalent(load_view(streamer.create_request(), added))
