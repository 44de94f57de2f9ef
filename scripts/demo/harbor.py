"""Builds the breakwater, the jetties, the boats and the beach parasols."""

from collections.abc import Iterator

import numpy as np

from demo import layout
from demo.buildings import GLASS, WHITEWASH
from demo.landmarks import apply_masonry_pattern
from demo.shapes import (
    SPACING,
    UP,
    PointCloud,
    build_box,
    build_panel,
    build_rod,
    build_spheroid,
    get_sample_fractions,
    merge_clouds,
    revolve_profile,
    roughen_surface,
)
from demo.terrain import Terrain
from viewer.core.arrays import normalize_vectors

_HULL_COLORS = (WHITEWASH, "#2f66a0", "#c8483c", WHITEWASH, "#e8b848", "#2f8070")
_PLANKS = "#b8946a"
# Each yacht is (east, north, bearing, length).
_YACHTS = ((-18, -96, 290, 9.5), (80, -62, 110, 10), (-34, -54, 290, 8), (72, 78, 100, 9))


def build_harbor(terrain: Terrain, rng: np.random.Generator) -> Iterator[PointCloud]:
    yield _build_breakwater(rng).transform_to((-59, -72, 0), 18)
    for bearing in (-32, 20):
        yield _build_jetty().transform_to(
            (*layout.from_harbor_polar(layout.HARBOR_RADIUS - 6.5, bearing), 0), bearing
        )
    for bearing in (-72, -62, -52, -40, -23, -11, -1, 11, 29, 41, 52):
        length = rng.uniform(4.6, 7.6)
        position_xy = layout.from_harbor_polar(
            layout.HARBOR_RADIUS - length / 2 - rng.uniform(1, 2.5), bearing
        )
        boat = _build_fishing_boat(length, str(rng.choice(_HULL_COLORS)))
        yield boat.transform_to((*position_xy, 0), bearing + 180 + rng.uniform(-9, 9))
    for east, north, bearing, length in _YACHTS:
        yield _build_yacht(length).transform_to((east, north, 0), bearing)
    yield _build_fishing_boat(7.5, _HULL_COLORS[2]).transform_to((62, -46, 0), 130)
    for index, north in enumerate(range(-48, -22, 5)):
        line = np.column_stack([np.arange(20, 60, 0.5), np.full(80, north)])
        position_xy = line[
            np.abs(terrain.sample_grid(terrain.coast_distances, line) - 5 - 2 * (index % 2)).argmin()
        ]
        yield _build_parasol(_HULL_COLORS[(1, 2, 4)[index % 3]]).transform_to(
            terrain.project_to_ground(position_xy), 100
        )


def _build_breakwater(rng: np.random.Generator) -> PointCloud:
    beacon = revolve_profile([(1, 1.7), (0.7, 6), (1.2, 6.2), (0.6, 6.4), (0.6, 7.3), (0, 8)], WHITEWASH)
    beacon = beacon.paint_points("#2f8f66", beacon.positions[:, 2] > 4.6)
    parts = [apply_masonry_pattern(build_box(44, 3.6, 1.7, "#d6c7a8")), beacon.transform_to((20, 0, 0))]
    for x in np.arange(-20, 24, 1.3):
        radius = rng.uniform(0.8, 1.5)
        boulder = build_spheroid(radius, 0.8 * radius, "#b5a78f").transform_to(
            (x, rng.uniform(-3.8, -2.2), 0.2)
        )
        parts.append(roughen_surface(boulder, 1.1, 0.3))
    return merge_clouds(parts)


def _build_jetty() -> PointCloud:
    deck = build_box(1.8, 14, 0.2, _PLANKS).transform_to((0, 0, 1)).add_color_noise(0.5, 0.08)
    posts = [build_rod((x, y, 0), (x, y, 1.7), "#5c4630") for x in (-1, 1) for y in (-6.8, -3.4, 0, 3.4)]
    return merge_clouds([deck, *posts])


def _build_hull(length: float, color: str) -> PointCloud:
    """Return a hull whose bow points north."""
    half_breadth, freeboard = 0.5 + 0.11 * length, 0.5 + 0.05 * length
    length_fraction, height_fraction = (
        grid.ravel()
        for grid in np.meshgrid(get_sample_fractions(1.2 * length), get_sample_fractions(1.3 * freeboard))
    )
    outline = ((0, 0.2, 0.45, 0.65, 0.8, 0.92, 1), (0.65, 0.92, 1, 0.9, 0.66, 0.32, 0))
    half_width = half_breadth * np.interp(length_fraction, *outline) * (0.75 + 0.25 * height_fraction)
    sheer = freeboard * (1 + 0.5 * length_fraction**3)
    parts = []
    for side in (-1, 1):
        positions = np.column_stack(
            [side * half_width, (length_fraction - 0.5) * length, height_fraction * sheer]
        )
        parts.append(
            PointCloud.from_arrays(
                positions, normalize_vectors(UP + np.array([side, 0, 0])), color
            ).paint_points(WHITEWASH, height_fraction > 0.8)
        )
    deck = build_panel(
        (-half_breadth, -length / 2, 0.65 * freeboard), (2 * half_breadth, 0, 0), (0, length, 0), _PLANKS
    )
    x, y, _ = deck.positions.T
    parts.append(
        deck.select_points(np.abs(x) < half_breadth * np.interp(y / length + 0.5, *outline) - SPACING / 2)
    )
    parts.append(
        build_panel(
            (-0.6 * half_breadth, -length / 2, 0), (1.2 * half_breadth, 0, 0), (0, 0, freeboard), color
        )
    )
    return merge_clouds(parts)


def _build_cabin(width: float, length: float, height: float) -> PointCloud:
    cabin = build_box(width, length, height, WHITEWASH)
    return cabin.paint_points(GLASS, np.abs(cabin.positions[:, 2] - height + 0.4) < 0.18)


def _build_fishing_boat(length: float, color: str) -> PointCloud:
    if length > 6:
        fittings = [
            _build_cabin(1.4, 1.8, 1.6).transform_to((0, -0.6, 0.6)),
            build_rod((0, 1, 0.6), (0, 1, 4), _PLANKS),
        ]
    else:
        fittings = [build_box(1.7, 0.4, 0.1, color).transform_to((0, seat_y, 0.65)) for seat_y in (-1.1, 0.4)]
    return merge_clouds([_build_hull(length, color), *fittings])


def _build_yacht(length: float) -> PointCloud:
    mast_height, mast_y = 1.2 * length, 0.08 * length
    parts = [
        _build_hull(length, "#27486e"),
        _build_cabin(1.7, 0.3 * length, 0.8).transform_to((0, -0.3, 0.7)),
    ]
    parts.append(build_rod((0, mast_y, 1), (0, mast_y, mast_height + 2.3), "#d8d4c8"))
    for sail_y, sail_length, height in (
        (mast_y - 0.2, -0.5 * length, mast_height),
        (mast_y + 0.3, 0.4 * length, 0.85 * mast_height),
    ):
        sail = build_panel((0, 0, 0), (0, sail_length, 0), (0, 0, height), "#fffcf2")
        length_fraction, height_fraction = sail.positions[:, 1] / sail_length, sail.positions[:, 2] / height
        chord = 1 - height_fraction**1.3
        sail.positions[:, 0] = 0.5 * np.sin(np.pi * length_fraction / chord) * chord
        parts.append(sail.select_points(length_fraction < chord).transform_to((0, sail_y, 2)))
    return merge_clouds(parts)


def _build_parasol(color: str) -> PointCloud:
    canopy = revolve_profile([(1.4, 2), (0, 2.6)], WHITEWASH)
    canopy = canopy.paint_points(color, np.sin(4 * np.arctan2(*canopy.positions[:, :2].T)) > 0)
    towel = build_panel((0.5, 0.3, 0.15), (0.9, 0, 0), (0, 1.9, 0), color)
    return merge_clouds([canopy, build_rod((0, 0, 0), (0, 0, 2.2), WHITEWASH), towel])
