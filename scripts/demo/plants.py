"""Builds and distributes the trees, shrubs and crops."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from demo import layout
from demo.noise import mix_colors, sample_noise, smoothstep
from demo.shapes import (
    SPACING,
    PointCloud,
    build_spheroid,
    get_heading_vector,
    merge_clouds,
    revolve_profile,
    roughen_surface,
)
from demo.terrain import Terrain, get_sand_fraction
from viewer.core.arrays import Floats, compute_lengths

_BARK = "#6a5340"
# Each crop is (color, row spacing, plant radius, plant half height).
_CROPS = {"lavender": ("#9580ba", 1.8, 0.55, 0.55), "vines": ("#6f9c3c", 2.4, 0.5, 0.95)}
_CYPRESSES = (
    *((-3, 35.5), (8, 35)),
    *((33 + 4.6 * step, 25.5 - 2.6 * step) for step in range(4)),
    *(
        (-38, 46),
        (-36, 52),
        (-41, 41),
        (-6, 46),
        (-7, 52),
        (13, -44),
        (24, -43),
        (33, 14),
        (37, 11),
        (-84, -20),
        (-87, -15),
    ),
)


def build_plants(terrain: Terrain, rng: Generator) -> Iterator[PointCloud]:
    for root in terrain.project_to_ground(_CYPRESSES):
        yield _build_cypress(rng).transform_to(root)
    for field in layout.FIELDS:
        if field.crop in _CROPS:
            yield from _build_crop_rows(field, terrain, rng)

    positions_xy = rng.uniform(-1, 1, (9000, 2)) * (np.array(layout.SEA_HALF_EXTENTS) - 1)
    clearance, coast_distances = (
        _get_clearance(positions_xy),
        terrain.sample_grid(terrain.coast_distances, positions_xy),
    )
    is_fertile = (compute_lengths(terrain.sample_grid(terrain.slopes, positions_xy)) < 0.9) & (
        get_sand_fraction(positions_xy) * (coast_distances < 14) < 0.4
    )
    # The forest is behind and beside the village, where it occludes nothing.
    forest_density = sample_noise(positions_xy, 30) + 1.3 * smoothstep(positions_xy[:, 1], 10, 60) + 0.2
    forest_density -= 2 * smoothstep(layout.get_distance(positions_xy, layout.SUMMIT), 20, 10)
    for landmark, radius in ((layout.PLAZA_CENTER, 24), (layout.FIELDS[0].center, 21)):
        forest_density -= 3 * (layout.get_distance(positions_xy, landmark) < radius)
    trees = _select_with_spacing(
        positions_xy[is_fertile & (coast_distances > 6) & (clearance > 2.6) & (forest_density > 0)], 7
    )
    tree_builders: list[Callable[[Generator], PointCloud]] = [
        _build_pine,
        _build_broadleaf,
        _build_olive,
        _build_cypress,
    ]
    for position_xy in trees:
        probabilities = (0.4, 0.42, 0.04, 0.14) if position_xy[1] > 25 else (0.25, 0.2, 0.45, 0.1)
        tree = tree_builders[rng.choice(len(tree_builders), p=probabilities)](rng)
        yield tree.transform_to(terrain.project_to_ground(position_xy), rng.uniform(0, 360))
    for position_xy in _select_with_spacing(
        positions_xy[
            is_fertile & (coast_distances > 3) & (clearance > 0.8) & (sample_noise(positions_xy, 13) > 0)
        ],
        2.4,
    ):
        yield _build_shrub(rng).transform_to(terrain.project_to_ground(position_xy))


def _get_clearance(positions_xy: Floats) -> Floats:
    """Return the distance from each of `positions_xy` to the nearest area that must have no plants."""
    clearings = (
        (layout.PLAZA_CENTER, layout.PLAZA_RADIUS + 3),
        (layout.WINDMILL, 11),
        (layout.LIGHTHOUSE, 15),
    )
    distances = [layout.get_distance(positions_xy, center) - radius for center, radius in clearings]
    distances += [layout.get_distance(positions_xy, end) - 7 for end in layout.VIADUCT]
    distances += [field.get_signed_distance(positions_xy) for field in layout.FIELDS]
    return np.min(
        [*distances, layout.get_village_distance(positions_xy), layout.get_path_distance(positions_xy) - 1],
        axis=0,
    )


def _select_with_spacing(candidates: Floats, spacing: float) -> Iterator[Floats]:
    while len(candidates):
        yield candidates[0]
        candidates = candidates[compute_lengths(candidates - candidates[0]) > spacing]


def _build_crown(
    centers: Floats, radii: Floats, vertical_scale: float, color_range: tuple[str, str], rng: Generator
) -> PointCloud:
    """Return the outer surface of overlapping spheroids, with lighter colors toward the top."""
    clumps = []
    for center, radius in zip(centers, radii, strict=True):
        clump = build_spheroid(radius, vertical_scale * radius, color_range[0]).transform_to(center)
        depths = compute_lengths((clump.positions[:, None] - centers) / (1, 1, vertical_scale)) - radii
        clump = clump.select_points(depths.min(axis=1) > -0.12)
        lightness = 0.4 + 0.4 * clump.normals[:, 2] + rng.uniform(-0.18, 0.18)
        clumps.append(replace(clump, colors=mix_colors(*color_range, lightness)))
    return _add_foliage_noise(merge_clouds(clumps), rng)


def _add_foliage_noise(cloud: PointCloud, rng: Generator) -> PointCloud:
    cloud = roughen_surface(cloud, 0.7, 0.2)
    jitter = cloud.normals * rng.normal(0, 0.3 * SPACING, (len(cloud.positions), 1))
    return PointCloud(cloud.positions + jitter, cloud.normals, cloud.colors * rng.uniform(0.94, 1.06, 3))


def _sample_dome(count: int, radius: float, rise: float, rng: Generator) -> Floats:
    """Return `count` positions that are distributed over a dome along a golden spiral."""
    index = np.arange(count)
    radius_fraction, angles = np.sqrt(index / (count - 1)), 2.4 * index
    centers = np.column_stack(
        [
            radius * radius_fraction * np.cos(angles),
            radius * radius_fraction * np.sin(angles),
            rise * (1 - radius_fraction**2),
        ]
    )
    return centers + rng.normal(0, 0.09 * radius, centers.shape)


def _build_branch(start: Floats, end: Floats, radius: float) -> PointCloud:
    rise = end[2] - start[2]
    branch = revolve_profile([(radius, 0), (0.6 * radius, rise)], _BARK)
    return replace(
        branch,
        positions=branch.positions + start + branch.positions[:, 2:] / rise * (end - start) * (1, 1, 0),
    )


def _build_tree(
    height: float,
    radius: float,
    rise: float,
    vertical_scale: float,
    color_range: tuple[str, str],
    rng: Generator,
) -> PointCloud:
    trunk_top = np.append(rng.normal(0, 0.08 * height, 2), height)
    centers = _sample_dome(round(5 * radius) + 2, radius, rise, rng) + trunk_top
    radii = rng.uniform(0.75, 1.15, len(centers)) * (0.6 + 0.3 * radius)
    fork = 0.6 * trunk_top
    branches = [
        _build_branch(np.array([0, 0, -0.6]), fork, 0.3),
        *(_build_branch(fork, center, 0.13) for center in centers[-4:]),
    ]
    return merge_clouds([_build_crown(centers, radii, vertical_scale, color_range, rng), *branches])


def _build_pine(rng: Generator) -> PointCloud:
    return _build_tree(rng.uniform(6, 9), rng.uniform(2.6, 3.8), 1.2, 0.6, ("#2c5030", "#62903f"), rng)


def _build_broadleaf(rng: Generator) -> PointCloud:
    color_range = ("#3d6a2e", str(rng.choice(("#86b046", "#74a444", "#a4b84a"))))
    return _build_tree(rng.uniform(3, 4), rng.uniform(1.8, 2.7), 2.8, 0.9, color_range, rng)


def _build_olive(rng: Generator) -> PointCloud:
    return _build_tree(2.3, rng.uniform(1.2, 1.7), 1.3, 0.85, ("#566e46", "#a3b584"), rng)


def _build_cypress(rng: Generator) -> PointCloud:
    height, radius = rng.uniform(8, 12.5), rng.uniform(0.95, 1.3)
    outline = ((0.2, -0.03), (0.7, 0.1), (1, 0.28), (0.9, 0.52), (0.55, 0.8), (0, 1))
    tree = revolve_profile(
        [
            (radius * radius_fraction, height * height_fraction)
            for radius_fraction, height_fraction in outline
        ],
        "#000000",
    )
    return _add_foliage_noise(
        replace(tree, colors=mix_colors("#28492c", "#4c7a3e", tree.positions[:, 2] / height)), rng
    )


def _build_shrub(rng: Generator) -> PointCloud:
    # The last two colors are flowering broom and oleander.
    top_color = str(
        rng.choice(("#7c9c48", "#5f8a42", "#94a468", "#d8c444", "#dc7c9c"), p=(0.33, 0.35, 0.2, 0.08, 0.04))
    )
    centers = rng.normal(0, 0.55, (3, 3)) * (1, 1, 0.2) + (0, 0, 0.3)
    return _build_crown(centers, rng.uniform(0.5, 1.1, 3), 0.8, ("#3f6234", top_color), rng)


def _build_crop_rows(field: layout.Field, terrain: Terrain, rng: Generator) -> Iterator[PointCloud]:
    color, spacing, radius, half_height = _CROPS[field.crop]
    width, length = np.array(field.size) / 2 - 1
    plant = build_spheroid(radius, half_height, color).transform_to((0, 0, 0.6 * half_height))
    # The adjacent plants in the row occlude both ends.
    plant = plant.select_points(np.abs(plant.positions[:, 1]) < 0.85 * radius)
    for across in np.arange(-width, width + 0.5, spacing):
        along = np.arange(-length, length, 1.6 * radius)[:, None]
        positions_xy = (
            field.center
            + across * get_heading_vector(field.bearing + 90)
            + along * get_heading_vector(field.bearing)
        )
        yield _add_foliage_noise(
            merge_clouds(
                plant.transform_to(root, field.bearing) for root in terrain.project_to_ground(positions_xy)
            ),
            rng,
        )
