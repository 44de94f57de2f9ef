"""Builds the lighthouse, the viaduct that leads to it, the windmill and the plaza's wall."""

from collections.abc import Iterator

import numpy as np

from demo import layout
from demo.buildings import GLASS, WHITEWASH, build_house, is_in_arch
from demo.noise import sample_noise
from demo.shapes import (
    SPACING,
    PointCloud,
    build_box,
    build_panel,
    build_rod,
    build_wall,
    merge_clouds,
    revolve_profile,
)

_RED = "#c93f34"
_IRON = "#3a3f45"
_STONE = "#dcc49c"
_TIMBER = "#6f5238"
_ARCH_COUNT = 5
_PIER_WIDTH = 2.2
_ROAD_WIDTH = 4.6


def build_landmarks(rng: np.random.Generator) -> Iterator[PointCloud]:
    yield _build_lighthouse().transform_to(layout.LIGHTHOUSE, 170)
    yield build_house(8, 5.5, 1, rng).transform_to(np.add(layout.LIGHTHOUSE, (3, 11, -0.2)), 200)
    yield _build_windmill().transform_to(layout.WINDMILL, 185)
    yield _build_plaza_wall().transform_to(layout.PLAZA_CENTER)
    start, end = np.array(layout.VIADUCT)
    east, north = end - start
    yield _build_viaduct(np.hypot(east, north)).transform_to(
        (*(start + end) / 2, 0), np.degrees(np.arctan2(-north, east))
    )


def apply_masonry_pattern(cloud: PointCloud) -> PointCloud:
    """Shade `cloud` as rows of stone blocks with varying brightness, darkened near the waterline."""
    course = np.floor(cloud.positions[:, 2:] / (3 * SPACING))
    blocks = np.hstack([np.floor(cloud.positions[:, :2] / 1.3 + course / 2), course])
    wet_darkening = 0.45 * np.exp(-np.square(cloud.positions[:, 2] / 0.9))
    return cloud.scale_brightness(1 + 0.09 * sample_noise(blocks, 0.37) - wet_darkening).add_color_noise(
        5, 0.06
    )


def _build_viaduct(length: float) -> PointCloud:
    height, bay_width = layout.VIADUCT_HEIGHT, length / _ARCH_COUNT
    radius, crown_height = (bay_width - _PIER_WIDTH) / 2, height - 1.6
    arch_centers = (np.arange(_ARCH_COUNT) - (_ARCH_COUNT - 1) / 2) * bay_width
    face = build_wall(length, height + 0.9, _STONE)
    nearest = arch_centers[np.abs(face.positions[:, :1] - arch_centers).argmin(axis=1)]
    ring = is_in_arch(face, nearest, crown_height - radius, 2 * radius + 1.6, radius + 0.8)
    face = face.paint_points("#f2e4c6", ring).select_points(
        ~is_in_arch(face, nearest, -1, 2 * radius, crown_height + 1)
    )
    parts = [face.transform_to((0, side * _ROAD_WIDTH / 2, 0), 90 - 90 * side) for side in (-1, 1)]
    for side in (-1, 1):
        parts.append(
            build_box(length, 0.5, 0.25, "#f2e4c6").transform_to(
                (0, side * (_ROAD_WIDTH / 2 - 0.05), height + 0.8)
            )
        )

    angles = np.linspace(0, np.pi, 17)
    outline = np.column_stack(
        [radius * np.cos(angles), 0 * angles, crown_height - radius + radius * np.sin(angles)]
    )
    outline = np.vstack([(radius, 0, 0), outline, (-radius, 0, 0)]) - (0, _ROAD_WIDTH / 2, 0)
    strips = zip(outline, np.diff(outline, axis=0), strict=False)
    vault = merge_clouds(build_panel(corner, span, (0, _ROAD_WIDTH, 0), _STONE) for corner, span in strips)
    parts += [vault.transform_to((arch_center, 0, 0)) for arch_center in arch_centers]
    for pier in arch_centers[1:] - bay_width / 2:
        parts.append(build_box(_PIER_WIDTH + 1, _ROAD_WIDTH + 1.6, 2.6, _STONE).transform_to((pier, 0, 0)))
        parts.append(
            build_box(_PIER_WIDTH + 0.5, _ROAD_WIDTH + 0.5, 0.4, "#f2e4c6").transform_to(
                (pier, 0, crown_height - radius - 0.4)
            )
        )
    road = build_panel(
        (-length / 2, -_ROAD_WIDTH / 2, height), (length, 0, 0), (0, _ROAD_WIDTH, 0), "#cdbd9c"
    )
    return merge_clouds([apply_masonry_pattern(merge_clouds(parts)), road.add_color_noise(1, 0.04)])


def _build_lighthouse() -> PointCloud:
    plinth = revolve_profile([(4.2, -1), (4.2, 1.8), (3.2, 2.2)], _STONE).add_color_noise(1, 0.06)
    tower = revolve_profile([(3.2, 2.2), (2.1, 21), (3.3, 22.2), (3.3, 22.5), (0, 22.5)], WHITEWASH)
    z = tower.positions[:, 2]
    tower = tower.paint_points(_RED, ((z - 2.2) // 3.8 % 2 == 1) & (z < 21))
    for sill in (3, 10.8, 18.2):
        tower = tower.paint_points(GLASS, is_in_arch(tower, 0, sill, 1, 1.7) & (tower.positions[:, 1] > 0))
    lantern = revolve_profile([(1.8, 22.5), (1.8, 26.2)], "#ffe9a0")
    is_bar = np.cos(8 * np.arctan2(*lantern.positions[:, :2].T)) > 0.75
    lantern = lantern.paint_points(_IRON, is_bar).paint_points(WHITEWASH, lantern.positions[:, 2] < 23.6)
    cap = revolve_profile([(2.3, 26.1), (1.6, 27.2), (0.3, 28), (0.1, 29.4)], _RED)
    posts = [
        build_rod((0, 3.2, 22.5), (0, 3.2, 23.6), _IRON).transform_to((0, 0, 0), bearing)
        for bearing in range(0, 360, 24)
    ]
    rail = revolve_profile([(3.2, 23.6), (3.2, 23.7)], _IRON)
    return merge_clouds([plinth, tower.add_color_noise(2, 0.025), lantern, cap, rail, *posts])


def _build_windmill() -> PointCloud:
    tower = revolve_profile([(3.3, -2), (2.7, 8.5)], WHITEWASH).add_color_noise(1.5, 0.03)
    tower = tower.paint_points("#3e74a0", is_in_arch(tower, 0, 0, 1.3, 2.3)).paint_points(
        GLASS, is_in_arch(tower, 0, 4.4, 0.8, 1.1)
    )
    parts = [tower, revolve_profile([(3.1, 8.4), (0, 11.6)], "#a8875a").add_color_noise(0.6, 0.1)]
    hub = np.array([0, 3.8, 8.8])
    parts.append(build_rod((0, 2, 8.8), hub, _TIMBER))
    for angle in np.radians(np.arange(4) * 90 + 35):
        radial, tangent = np.array([[np.cos(angle), 0, np.sin(angle)], [np.sin(angle), 0, -np.cos(angle)]])
        parts.append(build_rod(hub, hub + 7.6 * radial, _TIMBER))
        parts.append(build_panel(hub + 1.6 * radial + 0.15 * tangent, 5.8 * radial, 1.7 * tangent, "#efe0bf"))
    return merge_clouds(parts)


def _build_plaza_wall() -> PointCloud:
    inner, outer = layout.PLAZA_RADIUS, layout.PLAZA_RADIUS + 0.6
    ring = revolve_profile(
        [(outer, -0.5), (outer, 0.7), (inner, 0.7), (inner, 0)], "#e4d4b2"
    ).add_color_noise(0.9, 0.07)
    # The wall has a gap where the path from the village enters from the north.
    return ring.select_points((np.abs(ring.positions[:, 0] + 2) > 2) | (ring.positions[:, 1] < 0))
