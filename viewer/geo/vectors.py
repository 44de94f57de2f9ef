"""Operates on single vectors, for which NumPy's general functions have too much overhead in a frame."""

import numpy as np

from viewer.core.arrays import Floats


def compute_cross_product(left: Floats, right: Floats) -> Floats:
    """Return the same as `np.cross`, 20 times as fast."""
    (ax, ay, az), (bx, by, bz) = left.tolist(), right.tolist()
    return np.array([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx])
