"""Bakes the light of an overcast sky into the colors. The viewer adds the sun and its shadows."""

from dataclasses import replace

import numpy as np

from demo.noise import mix_colors
from demo.shapes import PointCloud
from viewer.core.arrays import Floats

_VOXEL_SIZE = 0.4
_RAY_COUNT = 28
_SAMPLE_DISTANCES = (0.4, 0.8, 1.3, 2.0, 3.0, 4.4, 6.4)
# This fraction of the light passes one occupied voxel. It is nonzero to approximate indirect light.
_HIT_TRANSMITTANCE = 0.35
_OCCLUDED_COLOR = np.array([0.50, 0.50, 0.54], np.float32)


def bake_ambient_occlusion(cloud: PointCloud) -> PointCloud:
    margin = _SAMPLE_DISTANCES[-1] + 2
    low = cloud.positions.min(axis=0) - margin
    shape = np.ceil((cloud.positions.max(axis=0) + margin - low) / _VOXEL_SIZE).astype(int)
    strides = np.array([shape[1] * shape[2], shape[2], 1])
    occupancy = np.zeros(shape.prod(), np.uint8)
    occupancy[((cloud.positions - low) / _VOXEL_SIZE).astype(int) @ strides] = 1
    # Rays start outside the voxels that the point's own surface occupies.
    starts = ((cloud.positions + 1.4 * _VOXEL_SIZE * cloud.normals - low) / _VOXEL_SIZE).astype(int) @ strides

    transmittance = (_HIT_TRANSMITTANCE ** np.arange(len(_SAMPLE_DISTANCES) + 1)).astype(np.float32)
    visible_weight, total_weight = np.zeros((2, len(starts)), np.float32)
    for direction in _get_sky_directions():
        offsets = np.rint(np.outer(_SAMPLE_DISTANCES, direction) / _VOXEL_SIZE).astype(int) @ strides
        hits = np.sum([occupancy[starts + offset] for offset in offsets], axis=0, dtype=np.uint8)
        weights = (cloud.normals @ direction).clip(0.02)
        visible_weight += weights * transmittance[hits]
        total_weight += weights
    # Walls are shaded by their orientation, so that the corners of a house are visible.
    orientation_shade = 0.9 + 0.1 * cloud.normals[:, 2] - 0.07 * cloud.normals[:, 1]
    light = (
        mix_colors(_OCCLUDED_COLOR, np.ones(3, np.float32), visible_weight / total_weight)
        * orientation_shade[:, None]
    )
    return replace(cloud, colors=cloud.colors * light)


def _get_sky_directions() -> Floats:
    """Return directions that cover the upper hemisphere uniformly, along a golden spiral."""
    z = (np.arange(_RAY_COUNT) + 0.5) / _RAY_COUNT
    angles, horizontal_length = np.arange(_RAY_COUNT) * np.pi * (3 - np.sqrt(5)), np.sqrt(1 - z**2)
    return np.column_stack(
        [horizontal_length * np.cos(angles), horizontal_length * np.sin(angles), z]
    ).astype(np.float32)
