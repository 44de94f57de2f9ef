"""Tests the octree's levels of detail, and the worker processes that build them."""

import numpy as np
import pytest

import viewer
from viewer.convert.scans import octree_worker
from viewer.convert.scans.octree import sort_into_octree
from viewer.convert.scans.octree_cells import store_children
from viewer.core.worker_pool import WorkerPool
from viewer.formats.scans.scan import RECORD_DTYPE

SIDE = 100


def generate_uneven_ground():
    """Return sparse ground with a patch that is 2,000 times denser, as near a terrestrial scanner."""
    random = np.random.default_rng(0)
    sparse, dense = random.uniform(0, (50, 50, 0), (15_000, 3)), random.uniform(0, (3, 3, 0), (100_000, 3))
    return random.permutation(np.vstack([sparse, dense, [[0, 0, 0], [SIDE, 0, 0]]]))


def compute_nearest_distances(queries, positions, rank):
    return np.array([np.partition(np.linalg.norm(positions - each, axis=1), rank)[rank] for each in queries])


def assert_valid_octree(nodes, positions):
    assert np.array_equal(np.sort(np.concatenate(list(nodes.values()))), np.arange(len(positions)))
    for name, indices in nodes.items():
        assert len(name) == 1 or name[:-1] in nodes
        bits = np.array([[int(digit) >> shift & 1 for shift in (2, 1, 0)] for digit in name])
        offsets = positions[indices] / SIDE - 0.5 ** np.arange(1, len(name) + 1) @ bits
        assert -1e-9 <= offsets.min() <= offsets.max() <= 0.5 ** len(name) + 1e-9


def test_a_level_is_evenly_spaced_and_covers_sparse_ground(tmp_path):
    records = np.zeros(len(positions := generate_uneven_ground()), RECORD_DTYPE)
    records["position"] = positions
    records.tofile(path := tmp_path / "records")
    nodes, root_spacing = sort_into_octree(
        path, len(records), positions.min(axis=0), positions.max(axis=0), lambda sorted_count: None
    )
    assert_valid_octree(nodes, positions)
    level, spacing = positions[nodes["0"]], root_spacing / 2
    # py3dtiles does not compare points across the borders of its cells.
    assert np.mean(compute_nearest_distances(level[::5], level, 1) > 0.999 * spacing) > 0.85
    assert compute_nearest_distances(positions[positions[:, 0] < 50][::50], level, 0).max() < 1.9 * spacing
    assert sorted(each.name for each in tmp_path.iterdir()) == ["order", "records"]


def test_a_node_that_exceeds_the_memory_limit_is_split_through_files(tmp_path, monkeypatch):
    monkeypatch.setattr(octree_worker, "_MAX_IN_MEMORY_POINTS", 50_000)
    monkeypatch.setattr(octree_worker, "_BATCH_POINTS", 30_000)
    positions = generate_uneven_ground()
    positions = positions[positions[:, 0] < 50]
    points = np.vstack([positions.T / SIDE * 2**32, np.arange(len(positions))]).astype(np.uint32)
    tasks, nodes, task_count = store_children("", [(0, points)], tmp_path), {}, 0
    while tasks:
        subtree = octree_worker.sort_subtree(tasks.pop())
        tasks, nodes, task_count = tasks + subtree.remaining, nodes | subtree.indices, task_count + 1
    assert_valid_octree(nodes, positions)
    assert task_count > 4 and not list(tmp_path.iterdir())


def test_workers_run_added_tasks_and_report_errors():
    with WorkerPool("math:isqrt", 2) as pool:
        tasks, results = [65536, 81], []
        for result in pool.run_tasks(tasks):
            results.append(result)
            tasks += [result] * (result > 3)
        assert sorted(results) == [2, 3, 4, 9, 16, 256]
        with pytest.raises(ValueError, match="nonnegative"):
            list(pool.run_tasks([-1]))
    with WorkerPool("os:_exit", 1) as pool, pytest.raises(viewer.ViewerError, match="exited with code 7"):
        list(pool.run_tasks([7]))
