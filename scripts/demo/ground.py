"""Builds the colored point clouds of the land and the sea."""

from dataclasses import replace

import numpy as np

from demo import layout
from demo.noise import mix_colors, sample_gradient, sample_noise, smoothstep
from demo.shapes import UP, PointCloud
from demo.terrain import Terrain, get_sand_fraction, sample_strata
from viewer.core.arrays import Floats

_GRASS = {-1.0: "#5a773d", -0.3: "#7a924a", 0.3: "#a0a65b", 1.0: "#c6b872"}
_ROCK = {-1.0: "#8f7f6c", -0.2: "#bfad92", 0.4: "#d6c7ab", 1.0: "#e6dcc6"}
_WATER_BY_DEPTH = {
    0.0: "#bfe6d2",
    0.7: "#7fdccd",
    2.0: "#48c0bf",
    4.0: "#279cb0",
    7.0: "#1c7799",
    12.0: "#19567c",
    22.0: "#183c5e",
}
_SOILS = {"lavender": "#b5a189", "vines": "#b48f64", "wheat": "#e0c068"}


def build_land(terrain: Terrain) -> PointCloud:
    surface = terrain.sample_surface()
    positions, positions_xy, normal_z = surface.positions, surface.positions[:, :2], surface.normals[:, 2]
    coast_distances, fine_noise = (
        terrain.sample_grid(terrain.coast_distances, positions_xy),
        sample_noise(positions, 1.1, 2),
    )
    colors = sample_gradient(sample_noise(positions_xy, 19, 5), _GRASS) * (1 + 0.07 * fine_noise[:, None])
    for field in layout.FIELDS:
        furrows = 1 + 0.05 * np.sin(field.to_local(positions_xy)[:, :1] * 5) + 0.04 * fine_noise[:, None]
        colors = mix_colors(
            colors,
            mix_colors(_SOILS[field.crop], "#c99f54", 0.2) * furrows,
            field.get_signed_distance(positions_xy) < 0,
        )

    patch_noise = sample_noise(positions_xy, 5, 3)
    rock_fraction = np.maximum(
        smoothstep(normal_z + 0.07 * patch_noise, 0.74, 0.66),
        smoothstep(coast_distances + 2.5 * patch_noise, 6, 4),
    )
    colors = mix_colors(colors, _get_rock_colors(positions), rock_fraction)
    sand = mix_colors("#d9c79a", "#f5e6bf", smoothstep(coast_distances, 0.5, 2.5)) * (
        1 + 0.015 * fine_noise[:, None]
    )
    sand_fraction = smoothstep(get_sand_fraction(positions_xy) + 0.15 * patch_noise, 0.55, 0.75) * smoothstep(
        coast_distances + 2 * patch_noise, 13, 11
    )
    colors = mix_colors(colors, sand, sand_fraction)
    colors = mix_colors(
        colors, "#dfcda3", smoothstep(layout.get_path_distance(positions_xy) + 0.25 * fine_noise, 1.5, 1.0)
    )
    paving = mix_colors("#c8b99e", "#ddd0b6", 0.5 + 0.5 * fine_noise)
    paving = mix_colors(paving, "#94866e", smoothstep(normal_z, 0.6, 0.3))
    colors = mix_colors(
        colors, paving, smoothstep(layout.get_village_distance(positions_xy) + 0.4 * fine_noise, 0.3, -0.3)
    )
    colors = mix_colors(colors, paving, layout.get_distance(positions_xy, layout.LIGHTHOUSE) < 6)
    return _paint_plaza(replace(surface, colors=colors))


def _get_rock_colors(positions: Floats) -> Floats:
    colors = sample_gradient(0.7 * sample_strata(positions) + 0.4 * sample_noise(positions, 3.1, 3), _ROCK)
    colors = mix_colors(
        colors, "#c8996a", 0.5 * smoothstep(sample_noise(positions * (1, 1, 0.3), 7, 2), 0.1, 0.9)
    )
    cracks = smoothstep(np.abs(sample_noise(positions * (1, 1, 0.35), 3.3, 2)), 0.09, 0)
    colors = mix_colors(colors, "#6e6354", 0.45 * cracks) * (1 + 0.06 * sample_noise(positions, 0.6)[:, None])
    scrub = smoothstep(sample_noise(positions, 2.3, 3), 0.45, 0.7) * smoothstep(positions[:, 2], 3, 8)
    colors = mix_colors(colors, "#6c8046", 0.85 * scrub)
    return mix_colors(
        colors, "#554f42", 0.8 * smoothstep(positions[:, 2] + 0.4 * sample_noise(positions, 2), 1.2, 0.3)
    )


def _paint_plaza(ground: PointCloud) -> PointCloud:
    offsets = ground.positions[:, :2] - layout.PLAZA_CENTER[:2]
    relative_radius = np.hypot(*offsets.T) / layout.PLAZA_RADIUS
    spoke_offset = np.abs(np.arctan2(*offsets.T) * 4 / np.pi % 1 - 0.5)
    stone = mix_colors("#dccfb4", "#e9dfc8", 0.5 + 0.5 * sample_noise(offsets, 0.9))
    stone = mix_colors(stone, "#c9ae8c", relative_radius < 0.3 + 0.9 * spoke_offset)
    stone = mix_colors(stone, "#b98a68", np.abs(relative_radius - 0.86) < 0.035)
    return ground.paint_points(stone, relative_radius < 1)


def build_sea(terrain: Terrain) -> PointCloud:
    """Return an opaque water surface, colored by depth as if the seabed were visible through it."""
    boundary_distance = (np.abs(terrain.positions_xy / layout.SEA_HALF_EXTENTS) ** 2.2).sum(axis=-1) ** (
        1 / 2.2
    )
    # The water extends under the shore, where ledges overhang it.
    is_water = terrain.is_sampled & (boundary_distance < 1) & (terrain.coast_distances < 1.3)
    positions_xy, offshore = terrain.positions_xy[is_water], (-terrain.coast_distances[is_water]).clip(0)
    sand = smoothstep(layout.get_distance(positions_xy, layout.BEACH), 62, 15)
    shelter = smoothstep(layout.get_distance(positions_xy, layout.HARBOR), 50, 30)
    depths = offshore * (0.33 - 0.2 * sand - 0.15 * shelter) * (1 + 0.3 * sample_noise(positions_xy, 23, 3))
    depths += 0.9 * (1 - sand) + 14 * smoothstep(boundary_distance[is_water], 0.8, 1.05)
    colors = sample_gradient(depths, _WATER_BY_DEPTH)
    weed = (
        smoothstep(sample_noise(positions_xy, 9, 4), 0.15, 0.6)
        * smoothstep(depths, 0.9, 2.2)
        * smoothstep(depths, 9, 3)
    )
    colors = mix_colors(colors, "#166f84", 0.45 * weed)
    ripples = sample_noise(positions_xy @ np.array([[0.3, 0.35], [-0.1, 1]]), 1.3, 2)
    colors *= 1 + 0.035 * ripples[:, None]

    foam_noise = sample_noise(positions_xy, 1.7, 3)
    surf = smoothstep(offshore + 0.9 * foam_noise + sample_noise(positions_xy, 8), 1.1, 0)
    breakers = smoothstep(
        np.abs(offshore + 1.5 * sample_noise(positions_xy, 10) - 3.2) + 0.5 * foam_noise, 0.5, -0.2
    )
    colors = mix_colors(colors, "#f2faf6", np.maximum(0.85 * surf, 0.55 * breakers) * (1 - shelter))
    return PointCloud.from_arrays(np.column_stack([positions_xy, np.zeros(len(positions_xy))]), UP, colors)
