"""Tests that reports measure points, without packing them, as the viewer does."""

import numpy as np
import pytest

from tests.builders import build_box, build_point_grid, build_tile, write_tileset
from tests.reports.test_check import OSLO_TRANSFORM, get_codes
from viewer.core.tasks import ignore_progress
from viewer.formats.pnts import write_pnts
from viewer.formats.points import Points
from viewer.reports import tile_scan
from viewer.reports.info import describe_source
from viewer.transport.source import Source

SQUARE = build_box((0, 40), (0, 40), (-1, 1))
GRID = build_point_grid((0, 40), (0, 40), 0, 0.5)


def write_points(directory, positions, volume=SQUARE, root_volume=SQUARE, **root):
    child = build_tile(volume, ("child.pnts", write_pnts(Points(np.asarray(positions)))))
    return write_tileset(
        directory, build_tile(root_volume, None, 8, [build_tile(volume, None, 4, [child])], **root)
    )


@pytest.mark.parametrize("transform", [np.eye(4).ravel().tolist(), OSLO_TRANSFORM])
@pytest.mark.parametrize(
    ("outliers", "is_packed"), [([[20, 20, 0]], False), ([[20, 20, -30]], True), ([[900, 20, 0]], True)]
)
def test_only_points_with_outliers_are_packed(tmp_path, monkeypatch, transform, outliers, is_packed):
    calls, pack_parts = [], tile_scan.pack_parts
    monkeypatch.setattr(tile_scan, "pack_parts", lambda *args: calls.append(args) or pack_parts(*args))
    path = write_points(tmp_path, np.vstack([GRID, outliers]), transform=transform)
    report = describe_source(Source(path), "", ignore_progress)
    assert report["points"] == len(GRID) + 1
    assert report["extent"]["size"] == pytest.approx([39.5, 39.5, 0], abs=1e-3)
    assert bool(calls) == is_packed


@pytest.mark.parametrize(
    ("volume", "root_volume", "expected"),
    [
        (SQUARE, SQUARE, set()),
        (build_box((0, 38), (0, 40), (-1, 1)), SQUARE, {("warning", "content-outside-volume")}),
        (SQUARE, build_box((0, 10), (0, 40), (-1, 1)), {("error", "content-outside-volume")}),
        (build_box((500, 540), (0, 40), (-1, 1)), SQUARE, {("error", "content-far-away")}),
    ],
)
def test_points_must_be_inside_every_ancestor(tmp_path, volume, root_volume, expected):
    assert get_codes(write_points(tmp_path, GRID, volume, root_volume, transform=OSLO_TRANSFORM)) == expected


def test_a_disc_is_inside_a_sphere_although_its_box_is_not(tmp_path):
    disc, sphere = GRID[np.hypot(*(GRID[:, :2] - 20).T) < 20], {"sphere": [20, 20, 0, 20]}
    assert get_codes(write_points(tmp_path, disc, sphere, sphere, transform=OSLO_TRANSFORM)) == set()


def test_a_position_that_is_not_a_number_fails_its_tile(tmp_path):
    path = write_points(tmp_path, np.vstack([GRID, [[np.nan, 0, 0]]]))
    [failure] = describe_source(Source(path), "", ignore_progress)["failed"]
    assert "a position is not a number" in failure["cause"]
