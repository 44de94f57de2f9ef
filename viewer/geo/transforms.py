"""Builds and applies 4x4 affine transforms, which act on column vectors."""

import numpy as np

from viewer.core.arrays import Floats, compute_lengths, normalize_vectors

# Each up axis maps to the directions of x, y and z for `create_axis_transform`. All are right-handed.
UP_AXES = {"X": "UFL", "Y": "RUB", "Z": "RFU", "-X": "DFR", "-Y": "RDF", "-Z": "RBD"}


def compute_max_scales(transforms: Floats) -> Floats:
    """Return the largest axis scale factor of each of `transforms`."""
    return compute_lengths(transforms[..., :3, :3].mT).max(axis=-1)


def transform_normals(normals: Floats, transform: Floats) -> Floats:
    """Transform `normals` by the inverse transpose. A stack of transforms gives one array for each."""
    try:
        inverse = np.linalg.inv(transform[..., :3, :3])
    except np.linalg.LinAlgError:
        inverse = np.linalg.pinv(transform[..., :3, :3])
    return normalize_vectors(np.einsum("ni,...ij->...nj", normals, inverse))


def compose_transforms(
    count: int, translations: Floats | None, rotations: Floats | None, scales: Floats | None
) -> Floats:
    """Return `count` transforms that apply `scales`, then the xyzw `rotations`, then `translations`."""
    transforms = np.tile(np.eye(4), (count, 1, 1))
    if rotations is not None:
        quaternions = normalize_vectors(rotations.astype(float))[:, None]
        twice_cross = 2 * np.cross(quaternions[..., :3], np.eye(3))
        transforms[:, :3, :3] += (
            quaternions[..., 3:] * twice_cross + np.cross(quaternions[..., :3], twice_cross)
        ).mT
    if scales is not None:
        transforms[:, :3, :3] *= scales[:, None]
    if translations is not None:
        transforms[:, :3, 3] = translations
    return transforms


def create_axis_transform(directions: str) -> Floats:
    """Return the transform to z-up from the axes that `directions` describes.

    `directions` has a letter for each of x, y and z: Right or Left, Forward or Back, and Up or Down.
    """
    transform = np.diag([0.0, 0, 0, 1])
    for axis, letter in enumerate(directions):
        row, is_negative = divmod("RLFBUD".index(letter), 2)
        transform[row, axis] = -1 if is_negative else 1
    return transform
