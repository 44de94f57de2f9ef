"""Builds a k-d tree of tiles from a sample, so that each splat is assigned to its leaf as it is read."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from viewer.core.arrays import Floats, Indices, compute_lengths
from viewer.formats.splats import Splats

LEAF_SPLAT_COUNT = 40_000
BRANCHING_FACTOR = 6
_OUTLIER_DISTANCE_FACTOR = 4
# Features 0 to 2 are a splat's position. The outer distance is measured from the center to the splat's far
# side. The random tie-breaker separates coincident splats.
_OUTER_DISTANCE, _TIE_BREAKER = 3, 4


@dataclass(frozen=True, eq=False)
class Split:
    feature_index: int
    threshold: float
    tie_breaker: float
    below: Split | Region
    above: Split | Region


@dataclass(frozen=True, eq=False)
class Region:
    """Represents the space of one tile. The tree of splits under `split` ends at its child regions."""

    split: Split | None = None

    @property
    def children(self) -> list[Region]:
        return list(_iterate_regions(self.split)) if self.split else []


@dataclass(frozen=True, eq=False)
class Partition:
    """Puts outliers in a separate subtree, or the inliers' bounding volumes would contain every camera."""

    center: Floats = field(default_factory=lambda: np.zeros(3))
    root: Region = field(default_factory=Region)

    @classmethod
    def from_sample(cls, positions: Floats, sizes: Floats, weights: Floats) -> Partition:
        """Partition a sample. `weights` is the number of splats that each sampled splat represents."""
        if not len(positions):
            return cls()
        center = np.median(positions, axis=0)
        features = _compute_features(positions, sizes, center, seed=0)
        max_distance = _OUTLIER_DISTANCE_FACTOR * float(np.median(features[_OUTER_DISTANCE]))
        is_inlier = features[_OUTER_DISTANCE] <= max_distance
        inliers, outliers = (
            _build_region(features[:, mask], weights[mask]) for mask in (is_inlier, ~is_inlier)
        )
        return cls(center, Region(Split(_OUTER_DISTANCE, max_distance, math.inf, inliers, outliers)))

    def assign_to_leaves(self, splats: Splats, seed: int) -> Iterator[tuple[Region, Indices]]:
        """Yield each leaf that contains any of `splats`, with the indices of those splats."""
        features = _compute_features(splats.positions, splats.sizes, self.center, seed)
        stack: list[tuple[Split | Region, Indices]] = [(self.root, np.arange(len(splats.positions)))]
        while stack:
            node, indices = stack.pop()
            if not len(indices):
                continue
            if isinstance(node, Split):
                values, tie_breakers = features[node.feature_index][indices], features[_TIE_BREAKER][indices]
                is_below = (values < node.threshold) | (values == node.threshold) & (
                    tie_breakers < node.tie_breaker
                )
                stack += [(node.above, indices[~is_below]), (node.below, indices[is_below])]
            elif node.split:
                stack.append((node.split, indices))
            else:
                yield node, indices


def _iterate_regions(node: Split | Region) -> Iterator[Region]:
    if isinstance(node, Region):
        yield node
    else:
        yield from _iterate_regions(node.below)
        yield from _iterate_regions(node.above)


def _compute_features(positions: Floats, sizes: Floats, center: Floats, seed: int) -> Floats:
    tie_breakers = np.random.default_rng(seed).random(len(sizes))
    return np.vstack([positions.T, compute_lengths(positions - center) + 3 * sizes, tie_breakers])


def _build_region(features: Floats, weights: Floats) -> Region:
    if (leaf_count := math.ceil(weights.sum() / LEAF_SPLAT_COUNT)) < 2:
        return Region()
    level_count = math.ceil(math.log(leaf_count, BRANCHING_FACTOR) - 1e-9)
    # The lowest levels, which contain most of the splats, are full. The top level takes the remainder.
    node = _build_splits(
        features, weights, math.ceil(leaf_count / BRANCHING_FACTOR ** (level_count - 1)), level_count - 1
    )
    return Region(node) if isinstance(node, Split) else node


def _build_splits(features: Floats, weights: Floats, child_count: int, levels_below: int) -> Split | Region:
    if len(weights) < 2:
        return Region()
    if child_count == 1:
        return _build_region(features, weights) if levels_below else Region()
    low, high = np.quantile(features[:3], [0.02, 0.98], axis=1)
    axis = int((high - low).argmax())
    order = np.lexsort((features[_TIE_BREAKER], features[axis]))
    cumulative_weights = np.cumsum(weights[order])
    split_index = int(
        np.clip(
            np.searchsorted(cumulative_weights, cumulative_weights[-1] * (child_count // 2) / child_count),
            1,
            len(order) - 1,
        )
    )
    below, above = (
        _build_splits(features[:, indices], weights[indices], side_child_count, levels_below)
        for indices, side_child_count in (
            (order[:split_index], child_count // 2),
            (order[split_index:], child_count - child_count // 2),
        )
    )
    return Split(
        axis, features[axis, order[split_index]], features[_TIE_BREAKER, order[split_index]], below, above
    )
