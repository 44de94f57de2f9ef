"""Estimates each Gaussian's visibility from outside its tile, where the outermost occlude most others."""

import numpy as np

from viewer.convert.splats.grid_cells import hash_cells
from viewer.convert.splats.moments import Moments
from viewer.core.arrays import Floats, normalize_vectors

_GOLDEN_RATIO = (1 + 5**0.5) / 2
# These are the six axes of an icosahedron. Each is sampled in both directions.
_AXES = normalize_vectors(
    np.array([np.roll([0, sign, _GOLDEN_RATIO], shift) for sign in (-1, 1) for shift in range(3)])
)
_COLUMN_WIDTH_PX = 2.5
_DEPTH_BITS = 24
# Any splat may be visible from an unsampled direction, and a wide one around the occluder of its center.
_MIN_VISIBILITY, _WIDE_SPLAT_VISIBILITY = 0.02, 0.03


def estimate_visibility(moments: Moments, pixel_size: float, blur_variance: float) -> Floats:
    column_width, areas = _COLUMN_WIDTH_PX * pixel_size, moments.compute_areas(blur_variance)
    offsets = np.ascontiguousarray((moments.means - moments.means.mean(axis=0)).T) / column_width
    optical_depths = moments.compute_masses(blur_variance) / np.maximum(areas, column_width**2 / (2 * np.pi))
    mean_transmittance = np.mean(
        [_compute_transmittance(axis, offsets, optical_depths) for axis in _AXES], axis=0
    )
    return mean_transmittance + _MIN_VISIBILITY + _WIDE_SPLAT_VISIBILITY * areas / (areas + column_width**2)


def _compute_transmittance(axis: Floats, offsets: Floats, optical_depths: Floats) -> Floats:
    """Return the mean transmittance to each Gaussian from the two ends of its column along `axis`."""
    tangent = normalize_vectors(np.cross(axis, [1.0, 1, 1]))
    rotated = np.einsum("ij,jn->in", np.array([tangent, np.cross(axis, tangent), axis]), offsets)
    x, y, z = rotated - rotated.min(axis=1, keepdims=True)
    columns = hash_cells(x, y) >> _DEPTH_BITS
    order = np.argsort(columns << _DEPTH_BITS | (z / (z.max() + 1) * 2**_DEPTH_BITS).astype(np.uint64))
    sorted_depths, starts = (
        optical_depths[order],
        np.flatnonzero(np.append(True, np.diff(columns[order]) != 0)),
    )
    depths_in_front, counts = (
        np.cumsum(sorted_depths) - sorted_depths,
        np.diff(starts, append=len(sorted_depths)),
    )
    depths_in_front -= np.repeat(depths_in_front[starts], counts)
    depths_behind = (
        np.repeat(np.add.reduceat(sorted_depths, starts), counts) - depths_in_front - sorted_depths
    )
    transmittance = np.empty(len(sorted_depths))
    transmittance[order] = (
        np.exp(-np.maximum(depths_in_front, 0)) + np.exp(-np.maximum(depths_behind, 0))
    ) / 2
    return transmittance
