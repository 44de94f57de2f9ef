"""Builds the houses and the church. Each is modeled at the origin with its front facing north."""

from collections.abc import Iterator

import numpy as np

from demo import layout
from demo.noise import sample_noise
from demo.shapes import (
    SPACING,
    PointCloud,
    build_box,
    build_four_walls,
    build_panel,
    build_rod,
    build_wall,
    merge_clouds,
    revolve_profile,
)
from demo.terrain import Terrain
from viewer.core.arrays import Floats, Mask

GLASS = "#2c3844"
WHITEWASH = "#f6f1e4"
_PLASTER_COLORS = (
    WHITEWASH,
    "#f3d488",
    "#eeb08c",
    "#f4e6c6",
    "#de8a6c",
    WHITEWASH,
    "#eec064",
    "#bcd2d6",
    "#f0c8b4",
)
_SHUTTER_COLORS = ("#3f7a66", "#3e74a0", "#7a5238", "#5c94a0")
_ROOF_COLORS = ("#c06a46", "#cc7c52", "#ae5e42", "#d29062", "#bb7558")
_LIMESTONE = "#eeddb8"
_STORY_HEIGHT = 12 * SPACING
_EAVES_OVERHANG = 0.45
# Walls extend below the floor, to meet sloping ground.
_FOUNDATION_DEPTH = 21 * SPACING


def build_village(terrain: Terrain, rng: np.random.Generator) -> Iterator[PointCloud]:
    for row, (radius, (bearing, last_bearing)) in enumerate(layout.HOUSE_ROWS.items()):
        while bearing < last_bearing - 4:
            width, depth = rng.uniform(5.6, 8.6), rng.uniform(6.2, 7.6)
            span = np.degrees(width / (radius - depth / 2))
            if bearing - 1.5 < layout.STAIRS_BEARING < bearing + span:
                bearing = layout.STAIRS_BEARING + 2.5
            center_bearing = bearing + span / 2
            front = terrain.project_to_ground(layout.from_harbor_polar(radius - depth / 2, center_bearing))
            position_xy = layout.from_harbor_polar(radius + rng.uniform(-0.8, 0.8), center_bearing)
            story_count = int(rng.choice((2, 3, 3) if row == 0 else (2, 2, 3)))
            house = build_house(width, depth, story_count, rng, is_shop=row == 0)
            yield house.transform_to((*position_xy, front[2]), center_bearing + 180 + rng.uniform(-4, 4))
            bearing += span + rng.choice((0, 0, 0.5, 2.2))
    yield _build_church().transform_to(layout.CHURCH, 188)


def build_house(
    width: float, depth: float, story_count: int, rng: np.random.Generator, is_shop: bool = False
) -> PointCloud:
    plaster_color, shutter_color, roof_color = (
        str(rng.choice(choices)) for choices in (_PLASTER_COLORS, _SHUTTER_COLORS, _ROOF_COLORS)
    )
    height = story_count * _STORY_HEIGHT + 2 * SPACING
    front, side = (_build_facade(length, height, plaster_color, shutter_color) for length in (width, depth))
    front = front.paint_points(shutter_color, is_in_arch(front, 0, 0, 1.3, 2.3))
    if rng.random() < 0.35:
        roof = _build_roof(width, depth, roof_color, pitch=0.45, is_hipped=True)
    elif rng.random() < 0.7:
        roof = build_gabled_roof(width, depth, roof_color, plaster_color)
    else:
        roof = build_gabled_roof(depth, width, roof_color, plaster_color).transform_to((0, 0, 0), 90)
    chimney = merge_clouds(
        [
            build_box(0.6, 0.6, 1.7, plaster_color),
            build_box(0.9, 0.9, 0.2, roof_color).transform_to((0, 0, 1.7)),
        ]
    )
    parts = [build_four_walls(front, side, width, depth), roof.transform_to((0, 0, height))]
    parts.append(chimney.transform_to((rng.uniform(-0.3, 0.3) * width, -depth / 5, height + 0.5)))
    if is_shop and rng.random() < 0.7:
        awning = build_panel((0.8 - width / 2, depth / 2, 3), (width - 1.6, 0, 0), (0, 2.2, -0.7), WHITEWASH)
        parts.append(
            awning.paint_points(
                str(rng.choice(("#c8483c", shutter_color))), awning.positions[:, 0] / SPACING % 6 < 3
            )
        )
    return merge_clouds(parts)


def is_in_arch(face: PointCloud, center_x: float | Floats, sill: float, width: float, height: float) -> Mask:
    """Return which points of the north-facing wall `face` are inside an opening with a semicircular top."""
    x, _, z = face.positions.T
    height_above_spring_line = (z - (sill + height - width / 2)).clip(0)
    return (z > sill) & (np.hypot(x - center_x, height_above_spring_line) < width / 2)


def build_gabled_roof(width: float, depth: float, roof_color: str, plaster_color: str) -> PointCloud:
    gable = build_wall(depth, depth / 4, plaster_color)
    gable = gable.select_points(gable.positions[:, 2] < (depth / 2 - np.abs(gable.positions[:, 0])) / 2 - 0.1)
    ends = [gable.transform_to((side * width / 2, 0, 0), side * 90) for side in (-1, 1)]
    return merge_clouds([_build_roof(width, depth, roof_color, pitch=0.5, is_hipped=False), *ends])


def _build_roof(width: float, depth: float, roof_color: str, pitch: float, is_hipped: bool) -> PointCloud:
    width, depth = width + 2 * _EAVES_OVERHANG, depth + 2 * _EAVES_OVERHANG
    slopes = []
    for length, span, bearing in ((width, depth, 0), (depth, width, 90))[: 1 + is_hipped]:
        slope = build_panel(
            (length / 2, span / 2, 0), (-length, 0, 0), (0, -span / 2, pitch * span / 2), roof_color
        )
        x, y, _ = slope.positions.T
        slope = slope.scale_brightness(1 + 0.05 * np.cos(x * np.pi / (1.5 * SPACING)) + 0.14 * (y < 0.2))
        if is_hipped:
            slope = slope.select_points(span / 2 - y < length / 2 - np.abs(x) + 0.1)
        slopes += [
            slope.transform_to((0, 0, 0.1 - pitch * _EAVES_OVERHANG), bearing + rotation)
            for rotation in (0, 180)
        ]
    return merge_clouds(slopes).add_color_noise(1.3, 0.08)


def _build_plastered_wall(width: float, height: float, plaster_color: str) -> PointCloud:
    face = build_wall(width, height + _FOUNDATION_DEPTH, plaster_color).transform_to(
        (0, 0, -_FOUNDATION_DEPTH)
    )
    face = face.paint_points("#bdad92", face.positions[:, 2] < 0.5)
    return face.scale_brightness(1 + 0.035 * sample_noise(face.positions * (1, 1, 0.35) + width, 1.1, 2))


def _build_facade(width: float, height: float, plaster_color: str, shutter_color: str) -> PointCloud:
    face = _build_plastered_wall(width, height, plaster_color)
    x, _, z = face.positions.T
    # Each bay is a whole number of points wide, so that all windows are identical.
    columns = np.unique(x)
    bay_count = max(1, len(columns) // 10)
    column = np.searchsorted(columns, x) - (len(columns) - 10 * bay_count) // 2
    column_offset = np.where((column >= 0) & (column < 10 * bay_count), np.abs(column % 10 - 5), 99)
    row = np.where(z > 0, z % _STORY_HEIGHT // SPACING, 0)
    is_window = (row > 4) & (row < 11)
    face = face.paint_points(shutter_color, is_window & (column_offset <= 3)).paint_points(
        GLASS, is_window & (column_offset <= 1)
    )
    return face.paint_points("#fbf8ee", (row == 4) & (column_offset <= 2))


def _build_church() -> PointCloud:
    front, side = _build_plastered_wall(10, 10, _LIMESTONE), _build_plastered_wall(19, 10, _LIMESTONE)
    front = front.paint_points(WHITEWASH, is_in_arch(front, 0, 0, 3.6, 5)).paint_points(
        "#63412c", is_in_arch(front, 0, 0, 2.4, 4.3)
    )
    rose_window_distance = np.hypot(front.positions[:, 0], front.positions[:, 2] - 7.6)
    front = front.paint_points(WHITEWASH, rose_window_distance < 1.7).paint_points(
        "#38507a", rose_window_distance < 1.2
    )
    side = side.paint_points(GLASS, is_in_arch(side, np.round(side.positions[:, 0] / 4) * 4, 4.5, 1.2, 3.4))
    roof = build_gabled_roof(19, 10, _ROOF_COLORS[0], _LIMESTONE).transform_to((0, 0, 10), 90)
    drum = revolve_profile([(3.6, 10), (3.6, 15), (4, 15.2)], _LIMESTONE)
    is_window = np.cos(8 * np.arctan2(*drum.positions[:, :2].T)) > 0.6
    drum = drum.paint_points(GLASS, is_window & (np.abs(drum.positions[:, 2] - 13.6) < 0.8))
    curve = [(3.7 * np.cos(angle), 15.2 + 4 * np.sin(angle)) for angle in np.linspace(0, 1.4, 8)]
    dome = revolve_profile([*curve, (0.6, 20.2), (0, 21)], "#4f9a94").add_color_noise(1, 0.08)
    crossing = merge_clouds([drum, dome]).transform_to((0, -4, 0))
    return merge_clouds(
        [
            build_four_walls(front, side, 10, 19),
            roof,
            crossing,
            _build_bell_tower().transform_to((-7.6, 6, 0)),
        ]
    )


def _build_bell_tower() -> PointCloud:
    face = _build_plastered_wall(5, 23, _LIMESTONE)
    clock_distance = np.hypot(face.positions[:, 0], face.positions[:, 2] - 14.4)
    face = face.paint_points("#7a6448", clock_distance < 1.35).paint_points(WHITEWASH, clock_distance < 1.1)
    is_clock_hand = is_in_arch(face, 0, 14.3, 0.3, 1) | is_in_arch(face, 0.35, 14.3, 0.7, 0.25)
    face = face.paint_points(
        GLASS, is_clock_hand | is_in_arch(face, 0, 4, 0.7, 1.8) | is_in_arch(face, 0, 9, 0.7, 1.8)
    )
    face = face.select_points(~(is_in_arch(face, -1.05, 18, 1.4, 3.7) | is_in_arch(face, 1.05, 18, 1.4, 3.7)))
    cornices = [
        build_box(5.7, 5.7, 0.4, WHITEWASH).transform_to((0, 0, height)) for height in (11.8, 17, 22.8)
    ]
    bell = revolve_profile([(1, 19), (0.6, 19.6), (0.5, 20.5), (0, 20.9)], "#6b5a34")
    spire = _build_roof(4.2, 4.2, _ROOF_COLORS[2], pitch=2.4, is_hipped=True).transform_to((0, 0, 24.2))
    cross = [
        build_rod((0, 0, 29), (0, 0, 31.4), "#e0c060"),
        build_rod((-0.6, 0, 30.7), (0.6, 0, 30.7), "#e0c060"),
    ]
    return merge_clouds([build_four_walls(face, face, 5, 5), *cornices, bell, spire, *cross])
