"""Converts between a Gaussian's rotation and scales and its covariance matrix."""

import numpy as np

from viewer.core.arrays import Floats, normalize_vectors
from viewer.formats.splats import Splats
from viewer.geo.transforms import compose_transforms


def compute_covariances(splats: Splats) -> Floats:
    axes = compose_transforms(len(splats.scales), None, splats.rotations, splats.scales)[:, :3, :3]
    return np.einsum("nik,njk->nij", axes, axes)


def decompose_covariances(covariances: Floats) -> tuple[Floats, Floats]:
    """Return the xyzw rotations and the scales of `covariances`."""
    variances, axes = np.linalg.eigh(covariances)
    axes[:, :, 2] = np.cross(axes[:, :, 0], axes[:, :, 1])
    return _convert_to_quaternions(axes), np.sqrt(np.maximum(variances, 0))


def _convert_to_quaternions(matrices: Floats) -> Floats:
    """Return the xyzw unit quaternions of the rotation `matrices`."""
    trace = np.einsum("nii->n", matrices)
    # Each row is the quaternion times one of its components. The largest component gives the best precision.
    products = np.empty((len(matrices), 4, 4))
    products[:, :3, :3] = matrices + matrices.mT + (1 - trace)[:, None, None] * np.eye(3)
    products[:, 3, :3] = products[:, :3, 3] = (matrices - matrices.mT)[:, [2, 0, 1], [1, 2, 0]]
    products[:, 3, 3] = 1 + trace
    return normalize_vectors(
        products[np.arange(len(matrices)), np.einsum("nii->ni", products).argmax(axis=1)]
    )
