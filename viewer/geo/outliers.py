"""Separates outliers, which are a small fraction of the data beyond a wide gap, from the bulk."""

import numpy as np

from viewer.core.arrays import Floats, Mask

# Gaps are relative to the longest side of the box between the `max_fraction` quantiles.
_DISTANT_MAX_FRACTION, _DISTANT_MIN_GAP = 0.1, 20
_NEAR_MAX_FRACTION = 0.02
_MESH_MIN_GAP, _POINT_MIN_GAP = 2, 0.5
# Scan noise lies mostly above and below the surface, at distances much smaller than the scan's width.
_POINT_MIN_GAP_BELOW, _POINT_MIN_GAP_ABOVE = 0.02, 0.2
_CLUSTER_SPACINGS, _MIN_CLUSTER_COUNT = 5, 4


def find_inliers(coordinates: Floats, weights: Floats, is_point_cloud: bool) -> Mask:
    """Return which columns of `coordinates`, whose rows are east, north and up, belong to the bulk.

    Each row of `weights` is one measure of how much data the columns represent. An outlier is
    negligible by every measure.
    """
    distribution = _Distribution(coordinates, weights)
    low, high = distribution.compute_quantiles(_DISTANT_MAX_FRACTION)
    min_gaps = np.full((2, 3), _DISTANT_MIN_GAP * (high - low).max())
    is_inlier = _find_connected(coordinates, low, high, min_gaps)

    if not is_inlier.all():
        distribution = _Distribution(coordinates, weights * is_inlier)
    low, high = distribution.compute_quantiles(_NEAR_MAX_FRACTION)
    sides = high - low
    min_gaps = np.full((2, 3), sides.max() * (_POINT_MIN_GAP if is_point_cloud else _MESH_MIN_GAP))
    if is_point_cloud:
        min_gaps[:, 2] = _compute_vertical_gaps(sides)
    return is_inlier & _find_connected(coordinates, low, high, min_gaps)


def compute_height_limits(coordinates: Floats, weights: Floats) -> tuple[float, float]:
    """Return the heights below and above which a scan's points belong to the bulk only if they are dense."""
    low, high = _Distribution(coordinates, weights).compute_quantiles(_DISTANT_MAX_FRACTION)
    below, above = _compute_vertical_gaps(high - low)
    return low[2] - below, high[2] + above


def find_compact_scans(samples: Floats, minima: Floats, maxima: Floats) -> Mask:
    """Return which scans are too near their bulk for any test here to reject a point.

    `samples` is indexed by scan, axis and point. `minima` and `maxima` bound all points of each scan.
    """
    samples, trim_count = np.sort(samples), int(_DISTANT_MAX_FRACTION * samples.shape[2])
    low, high = samples[..., trim_count].T, samples[..., -1 - trim_count].T
    distances, sides = np.array([low - minima.T, maxima.T - high]), high - low
    is_narrow = distances[:, :2].max(axis=(0, 1)) <= _POINT_MIN_GAP * sides.max(axis=0)
    return is_narrow & (distances[:, 2] <= _compute_vertical_gaps(sides)).all(axis=0)


def find_clustered(coordinates: Floats, spacing: float) -> Mask:
    """Return which columns of `coordinates` have neighbors, as on a surface sampled at `spacing`."""
    cells = np.floor(coordinates / (_CLUSTER_SPACINGS * spacing)).astype(np.int64) & 2**21 - 1
    keys = cells[0] | cells[1] << 21 | cells[2] << 42
    _, cell_indices, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[cell_indices] >= _MIN_CLUSTER_COUNT


def _compute_vertical_gaps(sides: Floats) -> Floats:
    """Return the gaps below and above. The first index of `sides` is the axis."""
    gaps = np.multiply.outer([_POINT_MIN_GAP_BELOW, _POINT_MIN_GAP_ABOVE], sides.max(axis=0))
    return np.maximum(gaps, sides[2])


class _Distribution:
    """The cumulative sums of each row of `weights` along each row of `coordinates`."""

    def __init__(self, coordinates: Floats, weights: Floats) -> None:
        is_weighted = weights.any(axis=0)
        self._coordinates = coordinates.compress(is_weighted, axis=1)
        self._order = self._coordinates.argsort(axis=1)
        weights = weights[weights.any(axis=1)].compress(is_weighted, axis=1)
        self._sums = weights.take(self._order, axis=1).cumsum(axis=2)

    def compute_quantiles(self, fraction: float) -> tuple[Floats, Floats]:
        """Return the box that excludes at most `fraction` of any row of the weights on each side."""
        sums, axes = self._sums, np.arange(3)
        first = (sums > fraction * sums[..., -1:]).argmax(axis=2).min(axis=0)
        last = (sums >= (1 - fraction) * sums[..., -1:]).argmax(axis=2).max(axis=0)
        low, high = self._coordinates[axes, self._order[axes, [first, last]]]
        return low, high


def _find_connected(coordinates: Floats, low: Floats, high: Floats, min_gaps: Floats) -> Mask:
    """Grow the box from `low` to `high` until each side reaches a gap, and return the columns inside."""
    is_connected = np.ones(coordinates.shape[1], bool)
    if not min_gaps.any():
        return is_connected
    for axis, values in enumerate(coordinates):
        for distances, min_gap in zip(
            (low[axis] - values, values - high[axis]), min_gaps[:, axis], strict=True
        ):
            if distances.max() > min_gap:
                outside = np.append(0, np.sort(distances[distances > 0]))
                is_connected &= distances <= outside[(np.diff(outside, append=np.inf) > min_gap).argmax()]
    return is_connected
