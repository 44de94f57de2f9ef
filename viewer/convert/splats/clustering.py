"""Clusters Gaussians by merging pairs of neighbors in rounds, lowest cost first.

The cost is Ward's criterion on the difference in appearance. Each round operates on a feature matrix with one
column per cluster, in which lengths are in pixels.
"""

import numpy as np

from viewer.convert.splats.moments import Moments
from viewer.core.arrays import SPREAD_BITS, Floats, Indices

_WEIGHT, _POSITION, _COLOR, _VARIANCES, _COVARIANCE = 0, slice(1, 4), slice(4, 7), slice(7, 10), slice(7, 13)
_COVARIANCE_ROWS, _COVARIANCE_COLUMNS = [0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]
_NEIGHBOR_COUNT = 5
_MAX_CANDIDATE_FRACTION = 0.8
_MATCHING_ITERATIONS = 4
_MORTON_CELLS_PER_PIXEL = 8
_MIN_VARIANCE_PX2 = 0.3


def cluster_gaussians(moments: Moments, weights: Floats, pixel_size: float, max_count: int) -> Indices:
    """Return a cluster label for each Gaussian. Labels are consecutive from 0, and less than `max_count`."""
    rows = [
        weights[None] / weights.mean() + 1e-12,
        (moments.means - np.median(moments.means[::16], axis=0)).T / pixel_size,
        moments.color_coefficients[:, 0].T.clip(0, 1),
        moments.covariances[:, _COVARIANCE_ROWS, _COVARIANCE_COLUMNS].T / pixel_size**2,
    ]
    features = np.ascontiguousarray(np.concatenate(rows, dtype=np.float32))
    labels, rng = np.arange(len(moments)), np.random.default_rng(0)
    while (cluster_count := features.shape[1]) > max_count:
        order = _compute_morton_order(features[_POSITION], rng)
        features = features.take(order, axis=1)
        # Surplus candidates avoid many final rounds that each merge only a few pairs.
        candidate_count = min(
            2 * (cluster_count - max_count) + max_count // 20, int(_MAX_CANDIDATE_FRACTION * cluster_count)
        )
        pairs = _match_pairs(_compute_merge_costs(features), candidate_count, rng)
        first, second = pairs[:, : cluster_count - max_count]
        features[:, first] = _merge_features(features.take(first, axis=1), features.take(second, axis=1))
        is_kept = np.ones(cluster_count, bool)
        is_kept[second] = False
        compact_indices, new_labels = np.cumsum(is_kept) - 1, np.empty(cluster_count, int)
        compact_indices[second] = compact_indices[first]
        new_labels[order] = compact_indices
        labels, features = new_labels[labels], features.compress(is_kept, axis=1)
    return labels


def _compute_morton_order(positions: Floats, rng: np.random.Generator) -> Indices:
    """Return the Morton order of `positions`, on a grid whose cell boundaries move at each call."""
    coordinates = positions[rng.permutation(3)] * _MORTON_CELLS_PER_PIXEL
    cells = (coordinates + rng.uniform(0, 4096, (3, 1))).astype(int)
    x, y, z = SPREAD_BITS[cells & 1023] | SPREAD_BITS[cells >> 10 & 1023] << 30
    return np.argsort(x << 2 | y << 1 | z)


def _compute_merge_costs(features: Floats) -> Floats:
    """Return a matrix whose element (k, i) is the cost of merging cluster i with cluster i + k + 1."""
    count = features.shape[1]
    costs = np.full((_NEIGHBOR_COUNT, count), np.inf, np.float32)
    weights, variances = features[_WEIGHT], features[_VARIANCES].mean(axis=0) + _MIN_VARIANCE_PX2
    for offset in range(1, min(_NEIGHBOR_COUNT + 1, count)):
        squared_differences = features[:, offset:] - features[:, :-offset]
        squared_differences *= squared_differences
        variance = variances[offset:] + variances[:-offset]
        position_error = squared_differences[_POSITION].sum(axis=0)
        covariance_error = squared_differences[_COVARIANCE].sum(axis=0)
        color_error = squared_differences[_COLOR].sum(axis=0)
        dissimilarity = (position_error + 0.5 * covariance_error / variance) / variance
        # Even identical splats have a cost, because the merged opacity cannot exceed 1.
        error = 0.12 + 0.3 * dissimilarity * (1 + 0.3 * dissimilarity) + color_error * (dissimilarity + 0.3)
        ward_weights = weights[offset:] * weights[:-offset] / (weights[offset:] + weights[:-offset])
        costs[offset - 1, :-offset] = ward_weights * error / np.sqrt(variance)
    return costs


def _match_pairs(costs: Floats, candidate_count: int, rng: np.random.Generator) -> Indices:
    """Return disjoint index pairs as two rows, lowest cost first.

    Each cluster proposes its lowest-cost neighbor, and the best `candidate_count` proposals are considered.
    Of two proposals that share a cluster, the one with the lower cost is accepted.
    """
    count, offsets = costs.shape[1], costs.argmin(axis=0)
    # Without random jitter, a run of equal costs would yield only one pair per iteration.
    first = np.argsort(costs.min(axis=0)[:-1] * rng.uniform(1, 1.1, count - 1))[:candidate_count]
    pairs = np.stack([first, first + offsets[first] + 1])
    is_matched, is_accepted = np.zeros(count, bool), np.zeros(len(first), bool)
    pending = np.arange(len(first))
    for _ in range(_MATCHING_ITERATIONS):
        best_candidates, (first_members, second_members) = np.full(count, count), pairs[:, pending]
        np.minimum.at(best_candidates, first_members, pending)
        np.minimum.at(best_candidates, second_members, pending)
        is_best = (best_candidates[first_members] == pending) & (best_candidates[second_members] == pending)
        is_accepted[pending[is_best]] = True
        is_matched[first_members[is_best]] = is_matched[second_members[is_best]] = True
        pending = pending[~(is_matched[first_members] | is_matched[second_members])]
    return pairs[:, is_accepted]


def _merge_features(first: Floats, second: Floats) -> Floats:
    weights, difference = first[_WEIGHT] + second[_WEIGHT], second - first
    fraction = second[_WEIGHT] / weights
    merged = first + fraction * difference
    merged[_WEIGHT] = weights
    offset = difference[_POSITION]
    merged[_COVARIANCE] += fraction * (1 - fraction) * offset[_COVARIANCE_ROWS] * offset[_COVARIANCE_COLUMNS]
    return merged
