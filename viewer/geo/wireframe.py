"""Converts bounding volumes to line segments."""

import itertools

import numpy as np

from viewer.core.arrays import Floats
from viewer.geo.volumes import CORNER_SIGNS, BoundingVolumes

_BOX_EDGES = CORNER_SIGNS[
    [pair for pair in itertools.combinations(range(8), 2) if pair[0] ^ pair[1] in (1, 2, 4)]
]
_SEGMENT_ANGLES = np.array(list(itertools.pairwise(np.linspace(0, 2 * np.pi, 49))))
_CIRCLE_SEGMENTS = np.stack([np.cos(_SEGMENT_ANGLES), np.sin(_SEGMENT_ANGLES), 0 * _SEGMENT_ANGLES], axis=-1)
_SPHERE_SEGMENTS = np.concatenate([np.roll(_CIRCLE_SEGMENTS, shift, axis=-1) for shift in range(3)])


def build_wireframe(volumes: BoundingVolumes) -> Floats:
    """Return an array of shape (segment, 2, 3): twelve edges for each box and three circles for each sphere.

    Unbounded `volumes` have no segments.
    """
    volumes = volumes[np.isfinite(volumes.rounding_radii)]
    is_box, parts = volumes.half_extents.max(axis=1) > 0, []
    for shape, subset in ((_BOX_EDGES, volumes[is_box]), (_SPHERE_SEGMENTS, volumes[~is_box])):
        half_extents = subset.half_extents + subset.rounding_radii[:, None]
        parts.append(subset.centers[:, None] + (shape.reshape(-1, 3) * half_extents[:, None]) @ subset.axes)
    return np.concatenate([part.reshape(-1, 2, 3) for part in parts])
