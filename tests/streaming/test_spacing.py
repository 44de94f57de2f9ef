"""Tests the measurement of point spacing."""

import numpy as np
import pytest

from tests.builders import build_point_grid
from viewer.content.page_layout import SortedPositions
from viewer.content.spacing import measure_spacing

GRID = build_point_grid((0, 30), (0, 30), 0, 0.25)
ROTATION = np.linalg.qr(np.random.default_rng(7).normal(size=(3, 3)))[0]


@pytest.mark.parametrize(
    "positions",
    [
        GRID,
        GRID @ ROTATION,
        np.random.default_rng(8).uniform(0, (30, 30, 0), GRID.shape),
        np.vstack([GRID, [[9e5, 0, 0]]]),
        np.vstack([GRID, GRID, GRID]),
        np.vstack([GRID, GRID + np.array([500, 0, 40])]),
    ],
    ids=["grid", "tilted", "random", "distant outlier", "stored three times", "two patches"],
)
def test_spacing_is_measured_on_the_surface_and_not_from_the_bounding_box(positions):
    offsets = SortedPositions.from_positions(positions, np.zeros(3), np.eye(4)).offsets
    assert measure_spacing(offsets) == pytest.approx(0.25, rel=0.17)


def measure_by_brute_force(positions):
    """Apply the definition of `measure_spacing` to every point, with every other as a candidate neighbor."""
    squares = np.sort(np.square(positions[:, None] - positions).sum(axis=2), axis=1)[:, 1:9]
    return np.sqrt(np.quantile(np.pi * squares.mean(axis=1) / 4.5, 2 / 3))


@pytest.mark.parametrize("side_count", [10, 32, 45])
@pytest.mark.parametrize("cluster_distance", [0, 100, 1e5])
def test_spacing_of_a_small_tile_is_precise_at_any_extent(side_count, cluster_distance):
    positions = build_point_grid((0, side_count / 100), (0, side_count / 100), 0, 0.01).astype(float)
    positions[len(positions) // 2 :, 0] += cluster_distance
    offsets = SortedPositions.from_positions(positions, np.zeros(3), np.eye(4)).offsets
    assert measure_spacing(offsets + 6e6) == pytest.approx(measure_by_brute_force(positions), rel=0.06)


@pytest.mark.parametrize("copy_count", [2, 3, 5])
def test_duplicates_do_not_change_the_spacing_of_a_small_tile(copy_count):
    positions = np.random.default_rng(3).uniform(0, (3, 3, 0), (200, 3)) @ ROTATION
    offsets = SortedPositions.from_positions(positions, np.zeros(3), np.eye(4)).offsets
    assert measure_spacing(offsets.repeat(copy_count, axis=1)) == pytest.approx(
        measure_spacing(offsets), rel=0.03
    )
