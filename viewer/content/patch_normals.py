"""Estimates the normals of planar patches of points, which determine their shadow bias."""

import numpy as np

from viewer.core.arrays import Floats, normalize_vectors

PATCH_POINT_COUNT = 32
_MAX_ROUGHNESS = 0.03
# For each element of a flattened 3x3 matrix, the four elements whose determinant is its cofactor.
_MINOR_INDICES = np.array(
    [
        [(row + row_step) % 3 * 3 + (column + column_step) % 3 for row in range(3) for column in range(3)]
        for row_step, column_step in ((1, 1), (2, 2), (1, 2), (2, 1))
    ]
)


def estimate_patch_normals(
    offsets: Floats, patch_size: int = PATCH_POINT_COUNT, max_roughness: float = _MAX_ROUGHNESS
) -> Floats:
    """Return a unit normal for each `patch_size` columns in Morton order, or zeros if they are not flat."""
    patches = offsets.reshape(3, -1, patch_size).astype(np.float32)
    patches -= (patches @ np.full(patch_size, 1 / patch_size, np.float32))[..., None]
    covariance = np.einsum("ipn,jpn->ijp", patches, patches).astype(float).reshape(9, -1)
    # The adjugate of a flat patch's covariance is nearly the normal's outer product with itself.
    a, b, c, d = covariance[_MINOR_INDICES]
    adjugate = a * b - c * d
    diagonal = adjugate[::4]
    normals = normalize_vectors(adjugate.reshape(3, 3, -1)[diagonal.argmax(axis=0), :, np.arange(a.shape[1])])
    determinant = np.einsum("ip,ip->p", covariance[:3], adjugate[:3])
    adjugate_trace, trace = diagonal.sum(axis=0), covariance[::4].sum(axis=0)
    # With variances a > b > c, these are about c / b, and b / a, which is tiny for collinear points.
    is_planar = (determinant * trace < max_roughness * adjugate_trace**2) & (adjugate_trace > 1e-4 * trace**2)
    return normals * is_planar[:, None]
