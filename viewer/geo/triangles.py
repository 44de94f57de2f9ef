"""Computes exact geometric queries on triangles, which are arrays of shape (triangle, vertex, axis)."""

from collections.abc import Iterator

import numpy as np

from viewer.core.arrays import Floats, Indices, compute_lengths, concatenate_ranges, normalize_vectors
from viewer.geo.planar import cross_2d

_BATCH_SAMPLE_COUNT = 200_000
_EDGE_TOLERANCE = 1e-9


def _interpolate_z(triangles: Floats, positions: Floats) -> tuple[Indices, Floats]:
    """Return the indices of the `triangles` that contain their 2D row of `positions`, and their z there."""
    offsets = triangles[..., :2] - positions[:, None]
    weights = cross_2d(np.roll(offsets, -1, axis=1), np.roll(offsets, -2, axis=1))
    totals = weights.sum(axis=1, keepdims=True)
    weights = weights / np.where(totals == 0, np.nan, totals)
    hit_indices = np.flatnonzero((weights >= -_EDGE_TOLERANCE).all(axis=1))
    return hit_indices, (weights[hit_indices] * triangles[hit_indices, :, 2]).sum(axis=1)


def intersect_line(triangles: Floats, origin: Floats, direction: Floats) -> tuple[Indices, Floats]:
    """Return the indices of the `triangles` that a line intersects, and the intersection points.

    The line passes through `origin`, and `direction` is a unit vector.
    """
    perpendicular_axes = np.linalg.svd(direction[None])[2][1:]
    hit_indices, distances = _interpolate_z(
        (triangles - origin) @ np.vstack([perpendicular_axes, direction]).T, np.zeros((1, 2))
    )
    return hit_indices, origin + distances[:, None] * direction


def find_nearest_edge_points(elements: Floats, position: Floats) -> Floats:
    """Return the point nearest to `position` on each edge of `elements`, which are triangles or lines."""
    edges = np.roll(elements, -1, axis=1) - elements
    fractions = ((position - elements) * edges).sum(axis=2) / np.maximum((edges**2).sum(axis=2), 1e-300)
    return elements + fractions.clip(0, 1)[..., None] * edges


def measure_distance(elements: Floats, position: Floats, max_distance: float) -> float:
    """Return the distance from `position` to the nearest of `elements`, exact up to `max_distance`."""
    offsets = elements - position
    offsets = offsets[
        ((offsets.min(axis=1) <= max_distance) & (offsets.max(axis=1) >= -max_distance)).all(axis=1)
    ]
    distance = compute_lengths(find_nearest_edge_points(offsets, np.zeros(3))).min(initial=np.inf)
    if elements.shape[1] == 3:
        edge_normals = np.cross(offsets, np.roll(offsets, -1, axis=1))
        normals = normalize_vectors(edge_normals.sum(axis=1))
        is_over_face = (np.vecdot(edge_normals, normals[:, None]) > 0).all(axis=1)
        distance = np.abs(np.vecdot(offsets[:, 0], normals))[is_over_face].min(initial=distance)
    return float(distance)


def rasterize_triangles(triangles: Floats, shape: tuple[int, int]) -> Iterator[tuple[Indices, Floats]]:
    """Yield batches of the integer (x, y) that `triangles` cover, and the z at each.

    The samples are limited to a grid that starts at zero and has `shape`, which is (rows, columns).
    """
    low = np.ceil(triangles[..., :2].min(axis=1)).clip(0, shape[::-1]).astype(int)
    high = (np.floor(triangles[..., :2].max(axis=1)) + 1).clip(0, shape[::-1]).astype(int)
    spans = high - low
    counts = spans.prod(axis=1)
    batch_starts = np.flatnonzero(np.diff(np.cumsum(counts) // _BATCH_SAMPLE_COUNT)) + 1
    for batch in np.split(np.arange(len(triangles)), batch_starts):
        triangle_indices = np.repeat(batch, counts[batch])
        row_offsets, column_offsets = np.divmod(
            concatenate_ranges(0 * batch, counts[batch]), spans[triangle_indices, 0]
        )
        cells = low[triangle_indices] + np.column_stack([column_offsets, row_offsets])
        hit_indices, heights = _interpolate_z(triangles[triangle_indices], cells.astype(float))
        yield cells[hit_indices], heights


def intersect_plane(triangles: Floats, signed_distances: Floats) -> Floats:
    """Return the segments where a plane cuts `triangles`, whose vertices are `signed_distances` from it."""
    is_crossing = (signed_distances > 0) != (np.roll(signed_distances, -1, axis=1) > 0)
    triangle_indices, first = np.nonzero(is_crossing)
    second = (first + 1) % 3
    start, end = (triangle_indices, first), (triangle_indices, second)
    fractions = signed_distances[start] / (signed_distances[start] - signed_distances[end])
    ends = triangles[start] + fractions[:, None] * (triangles[end] - triangles[start])
    return ends.reshape(-1, 2, 3)
