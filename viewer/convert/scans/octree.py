"""Sorts points into an octree in worker processes, with bounded memory.

A node keeps points that are evenly spaced, and passes the others to its children. The root keeps none.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from viewer.convert.scans.octree_cells import (
    COORDINATE_BITS,
    INDEX_ROW,
    RELATIVE_SPACING,
    split_into_octants,
    store_children,
)
from viewer.core.arrays import Array, Floats, Indices
from viewer.core.child_process import get_cpu_count
from viewer.core.worker_pool import WorkerPool
from viewer.formats.scans.scan import RECORD_DTYPE

_BATCH_POINTS = 100_000
_POINTS_PER_WORKER, _MAX_WORKER_COUNT = 3_000_000, 8


def sort_into_octree(
    spool_path: Path,
    point_count: int,
    min_corner: Floats,
    max_corner: Floats,
    on_sorted: Callable[[int], None],
) -> tuple[dict[str, Indices], float]:
    """Return each node's indices into the records at `spool_path`, and the root level's point spacing."""
    # The root is a cube, because a flat box would be subdivided into thin cells.
    side = float((max_corner - min_corner).max()) or 1
    worker_count = min(get_cpu_count(), 1 + point_count // _POINTS_PER_WORKER, _MAX_WORKER_COUNT)
    index_path, slices, sorted_count = spool_path.with_name("order"), dict[str, slice](), 0
    with (
        WorkerPool("viewer.convert.scans.octree_worker:sort_subtree", worker_count) as pool,
        index_path.open("wb") as file,
    ):
        batches = _read_points(spool_path, min_corner, side)
        octants = (octant for points in batches for octant in split_into_octants(points, 0))
        tasks = store_children("", octants, spool_path.parent)
        for subtree in pool.run_tasks(tasks):
            tasks += subtree.remaining
            for name, node_indices in subtree.indices.items():
                file.write(node_indices.data)
                slices[name] = slice(sorted_count, sorted_count := sorted_count + len(node_indices))
            on_sorted(sorted_count)
    indices = np.asarray(np.memmap(index_path, np.uint32, "r"))
    return {name: indices[node_slice] for name, node_slice in slices.items()}, side * RELATIVE_SPACING


def _read_points(spool_path: Path, min_corner: Floats, side: float) -> Iterator[Array]:
    """Yield the records at `spool_path` as points in the cube with `min_corner` and `side`."""
    start = 0
    with spool_path.open("rb") as file:
        while len(records := np.fromfile(file, RECORD_DTYPE, _BATCH_POINTS)):
            points = np.empty((4, len(records)), np.uint32)
            for axis, coordinates in enumerate(records["position"].T):
                points[axis] = (coordinates - min_corner[axis]) / side * (2**COORDINATE_BITS - 1)
            points[INDEX_ROW] = np.arange(start, start := start + len(records))
            yield points
