"""Looks up the transforms from layer space, in which tiles are stored, to world space."""

import numpy as np

from viewer.core.arrays import Floats, Indices
from viewer.streaming.tree import TileTree


def get_tile_transforms(tree: TileTree, tiles: Indices) -> Floats | None:
    """Return a 3x4 similarity transform for each of `tiles`, or None if no layer of `tree` is placed.

    Shaders are compiled with `LAYER_TRANSFORMS` unless the result is None. That does not depend on `tiles`,
    so a placed layer that enters the view causes no compilation.
    """
    if not tree.layer_transforms:
        return None
    layer_keys, indices = np.unique(tree.layers[tiles], return_inverse=True)
    matrices = [tree.layer_transforms.get(key, np.eye(4))[:3] for key in layer_keys.tolist()]
    return np.reshape(matrices, (-1, 3, 4))[indices]


def transform_positions(transforms: Floats, positions: Floats) -> Floats:
    """Apply each of the 3x4 `transforms` to the corresponding row of `positions`."""
    return np.einsum("nij,nj->ni", transforms[..., :3], positions) + transforms[..., 3]
