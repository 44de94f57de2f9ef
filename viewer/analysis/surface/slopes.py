"""Estimates the slopes of rasters and of samples."""

import numpy as np

from viewer.core.arrays import Floats

# A steeper step is assumed to be a wall, which is unrelated to the slope beside it.
_MAX_SLOPE = 1.5
_PLANE_SAMPLE_COUNT = 2000


def estimate_slopes(heights: Floats, cell_size: float) -> Floats:
    """Return the slopes of `heights` along x and y, stacked. NaN marks an unknown height or slope."""
    slopes = []
    for axis in (1, 0):
        steps = np.diff(heights, axis=axis, append=np.float32(np.nan)) / cell_size
        steps[np.abs(steps) > _MAX_SLOPE] = np.nan
        previous_steps = np.roll(steps, 1, axis)
        # The mean of both steps, or the only one that is known.
        slopes.append((np.fmin(steps, previous_steps) + np.fmax(steps, previous_steps)) / 2)
    return np.array(slopes)


def fit_plane(x: Floats, y: Floats, z: Floats) -> tuple[float, float, float]:
    """Return the x slope, y slope and offset of the least-squares plane, or of a level one if steep."""
    positions = np.array([each[:: len(z) // _PLANE_SAMPLE_COUNT + 1] for each in (x, y, z)], float).T
    centroid = positions.mean(axis=0)
    slopes = np.linalg.lstsq(positions[:, :2] - centroid[:2], positions[:, 2] - centroid[2], rcond=1e-3)[0]
    slopes *= np.abs(slopes).max() <= _MAX_SLOPE
    return float(slopes[0]), float(slopes[1]), float(centroid[2] - slopes @ centroid[:2])
