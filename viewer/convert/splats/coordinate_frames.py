"""Converts splats to one frame, because CesiumJS applies one rotation to all harmonics of a tileset."""

from dataclasses import replace

import numpy as np

from viewer.convert.splats.covariance import compute_covariances, decompose_covariances
from viewer.core.arrays import Floats, normalize_vectors
from viewer.formats.splats import Harmonics, Splats

_DIRECTIONS = normalize_vectors(np.random.default_rng(0).normal(size=(64, 3)))


def select_frame(splats: Splats) -> Floats:
    """Return the rotation, without reflection, in which `splats` need the least conversion."""
    frame, rotation = np.eye(4), _compute_nearest_orthogonal(splats.transform[:3, :3])
    frame[:3, :3] = rotation * np.sign(np.linalg.det(rotation))
    return frame


def convert_to_frame(splats: Splats, frame: Floats) -> Splats:
    """Return equivalent splats with `frame` as their transform, and positions in double precision."""
    relative_transform = frame.T @ splats.transform
    linear, translation = relative_transform[:3, :3], relative_transform[:3, 3]
    transformed = replace(
        splats, positions=np.einsum("ij,nj->ni", linear, splats.positions) + translation, transform=frame
    )
    scale = float(linear[0, 0])
    if scale >= 0 and np.allclose(linear, scale * np.eye(3), rtol=0, atol=1e-7 * scale):
        return replace(transformed, scales=np.abs(splats.scales) * scale)
    rotations, scales = decompose_covariances(linear @ compute_covariances(splats) @ linear.T)
    harmonics = _rotate_harmonics(splats.harmonics, _compute_nearest_orthogonal(linear))
    return replace(transformed, rotations=rotations, scales=scales, harmonics=harmonics)


def _compute_nearest_orthogonal(linear: Floats) -> Floats:
    left, _, right = np.linalg.svd(linear)
    return left @ right


def _rotate_harmonics(harmonics: Harmonics, rotation: Floats) -> Harmonics:
    """Rotate `harmonics` by a least-squares fit, which is exact as each degree is closed under rotation."""
    if not (coefficient_count := harmonics.quantized.shape[1]):
        return harmonics
    basis = _evaluate_sh_basis(_DIRECTIONS)[:, :coefficient_count]
    rotated_basis = _evaluate_sh_basis(_DIRECTIONS @ rotation)[:, :coefficient_count]
    sh_rotation = np.linalg.lstsq(basis, rotated_basis)[0]
    return Harmonics.from_values(sh_rotation.astype(np.float32) @ harmonics.values)


def _evaluate_sh_basis(directions: Floats) -> Floats:
    """Return the basis of degrees 1 to 3 at `directions`, as in `shaders/include/splats.glsl`."""
    x, y, z = directions.T
    xx, yy, zz = x * x, y * y, z * z
    columns = [
        -0.48860251 * y,
        0.48860251 * z,
        -0.48860251 * x,
        1.09254843 * x * y,
        -1.09254843 * y * z,
        0.31539157 * (2 * zz - xx - yy),
        -1.09254843 * x * z,
        0.54627422 * (xx - yy),
        -0.59004359 * y * (3 * xx - yy),
        2.89061144 * x * y * z,
        -0.45704580 * y * (4 * zz - xx - yy),
        0.37317633 * z * (2 * zz - 3 * xx - 3 * yy),
        -0.45704580 * x * (4 * zz - xx - yy),
        1.44530572 * z * (xx - yy),
        -0.59004359 * x * (xx - 3 * yy),
    ]
    return np.stack(columns, axis=1)
