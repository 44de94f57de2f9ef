"""Compares the camera's batched traversal with the level-by-level one."""

import numpy as np
import pytest

from tests.builders import build_box, create_top_camera, write_tileset
from tests.scene_helpers import load_view
from tests.streaming.test_cache import build_quadtree
from tests.streaming.test_selection import ROOT_ROW, Scenario
from viewer.geo.camera import Camera
from viewer.geo.clip import ClipVolume
from viewer.geo.view import View
from viewer.streaming import retraversal
from viewer.streaming.traversal import TraversalOptions, traverse_tree
from viewer.style.visibility_filter import VisibilityFilter

ROOTS = np.array([ROOT_ROW])
CLIP_FILTER = VisibilityFilter(ClipVolume((5, 0, 0), 30, 0, 0), (), tuple(np.eye(3).ravel()))


def build_random_tree(random, x, y, size, level_count):
    """Return a quadtree with mixed refinement, tiles without content, and errors that need not decrease."""
    cells = [cell for cell in np.ndindex(2, 2) if level_count > 1 and random.random() < 0.9]
    return {
        "boundingVolume": build_box((x, x + size), (y, y + size), (0, 2)),
        "geometricError": size / 16 * random.uniform(0.3, 3),
        "refine": random.choice(["ADD", "REPLACE"]),
        "children": [
            build_random_tree(random, x + i * size / 2, y + j * size / 2, size / 2, level_count - 1)
            for i, j in cells
        ],
    } | ({"content": {"uri": f"{x}-{y}-{size}"}} if random.random() < 0.8 else {})


@pytest.mark.parametrize("is_orthographic", [False, True])
@pytest.mark.parametrize(("sse", "visibility_filter"), [(4, VisibilityFilter()), (None, CLIP_FILTER)])
def test_a_flight_gives_the_same_traversals_and_mostly_repeats_them(
    is_orthographic, sse, visibility_filter, monkeypatch
):
    tree, full_traversals = Scenario(build_random_tree(np.random.default_rng(3), -32, -32, 64, 5)).tree, []
    monkeypatch.setattr(
        retraversal,
        "traverse_tree",
        lambda *arguments: full_traversals.append(1) or traverse_tree(*arguments),
    )
    traverser, tile_counts = retraversal.CameraTraverser(tree), set()
    for step in range(600):
        if step == 300:  # A result changes the tree, while the camera barely moves.
            tree.record_result(ROOT_ROW + 1, None, [])
        height = 40 - step / 40
        camera = Camera(
            (step / 100, -20, height), (0, 1, -2), (0, 0, 1), 50, height if is_orthographic else None
        )
        options = TraversalOptions(View.from_camera(camera, (300, 200)), sse, 1, visibility_filter)
        actual, expected = traverser.traverse_tree(ROOTS, options), traverse_tree(tree, ROOTS, options)
        assert np.array_equal(actual.tiles, expected.tiles) and np.array_equal(
            actual.parents, expected.parents
        )
        assert np.allclose(actual.error_ratios, expected.error_ratios, rtol=1e-12)
        assert np.allclose(actual.child_error_ratios, expected.child_error_ratios, rtol=1e-12)
        tile_counts.add(len(actual.tiles))
    assert len(tile_counts) > 5 and len(full_traversals) < 300


def test_a_selection_is_reused_until_other_tiles_are_required(tmp_path, open_scene):
    scene = open_scene(
        write_tileset(tmp_path, build_quadtree((-32, 32), (-32, 32), 3, 1)),
        camera=create_top_camera(height=100),
    )
    viewport = scene.viewport
    load_view(scene)
    viewport.draw_frame()
    selection, scene.camera = viewport.plan.selection, create_top_camera(height=100.01)
    viewport.update_plan()
    assert viewport.plan.selection is selection
    viewport.update_plan(coarseness=16)
    assert len(viewport.plan.selection.tiles) < len(selection.tiles)
