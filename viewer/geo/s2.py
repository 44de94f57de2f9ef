"""Decodes S2 cells, which are squares on a cube around the Earth, numbered along a Hilbert curve."""

import numpy as np

from viewer.core.arrays import Floats, normalize_vectors
from viewer.geo.volumes import GRID_FRACTIONS, BoundingVolumes

_SWAP, _INVERT = 1, 2
# Each face has the direction of its center, and the directions of its u and v axes.
_FACES = np.array(
    [
        [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
        [[0, 1, 0], [-1, 0, 0], [0, 0, 1]],
        [[0, 0, 1], [-1, 0, 0], [0, -1, 0]],
        [[-1, 0, 0], [0, 0, -1], [0, -1, 0]],
        [[0, -1, 0], [0, 0, -1], [1, 0, 0]],
        [[0, 0, -1], [0, 1, 0], [1, 0, 0]],
    ],
    float,
)


def decode_token(token: str) -> tuple[int, tuple[float, float, float, float]]:
    """Return the face index of the cell `token`, and its (min s, min t, max s, max t) from 0 to 1."""
    bits = f"{int(token.ljust(16, '0'), 16):064b}"
    face, path = int(bits[:3], 2), bits[3:].rstrip("0")[:-1]
    orientation, s, t, size = face & _SWAP, 0.0, 0.0, 1.0
    for bit_index in range(0, len(path) - 1, 2):
        position = int(path[bit_index : bit_index + 2], 2)
        i, j = ((0, 0), (0, 1), (1, 1), (1, 0))[position]
        i, j = (j, i) if orientation & _SWAP else (i, j)
        i, j = (1 - i, 1 - j) if orientation & _INVERT else (i, j)
        orientation ^= (_SWAP, 0, 0, _SWAP | _INVERT)[position]
        size /= 2
        s, t = s + i * size, t + j * size
    return face, (s, t, s + size, t + size)


def compute_cell_volumes(cells: Floats) -> BoundingVolumes:
    """Return bounding volumes for rows of (min s, min t, max s, max t, min height, max height, face)."""
    st = cells[:, None, None, :2] + GRID_FRACTIONS * (cells[:, 2:4] - cells[:, :2])[:, None, None]
    # This is S2's quadratic projection, which makes the cell areas more uniform.
    uv = np.sign(st - 0.5) * (4 * (0.5 + np.abs(st - 0.5)) ** 2 - 1) / 3
    faces = _FACES[cells[:, 6].astype(int)]
    x, y, z = np.moveaxis(normalize_vectors(faces[:, None, None, 0] + uv @ faces[:, None, 1:]), -1, 0)
    return BoundingVolumes.from_patches(
        np.arctan2(y, x), np.arcsin(z), cells[:, 4:6], 2.5 * (cells[:, 2] - cells[:, 0])
    )
