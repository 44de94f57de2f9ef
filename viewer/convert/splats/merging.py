"""Merges Gaussians into fewer Gaussians that have the same coverage and color in distant views.

A merged Gaussian has the mean, covariance, color and harmonics of its members, each weighted by its
extinction and its visibility. The exponents here, and the constants in `clustering.py` and `visibility.py`,
were fitted to images of real captures; `benchmarks/convert_splats.py` measures the result.
"""

import numpy as np

from viewer.convert.splats.clustering import cluster_gaussians
from viewer.convert.splats.moments import Moments
from viewer.convert.splats.visibility import estimate_visibility
from viewer.core.arrays import Floats, Indices

_CLUSTERING_VISIBILITY_EXPONENT = 1.5
_COVERAGE_VISIBILITY_EXPONENT = 0.7


def merge_gaussians(moments: Moments, max_count: int, pixel_size: float, blur_variance: float) -> Moments:
    """Return at most `max_count` Gaussians, for views whose pixels are at least `pixel_size` wide."""
    masses = moments.compute_masses(blur_variance)
    visibility = estimate_visibility(moments, pixel_size, blur_variance)
    labels = cluster_gaussians(
        moments, masses * visibility**_CLUSTERING_VISIBILITY_EXPONENT, pixel_size, max_count
    )
    weights = masses * visibility
    weights /= np.bincount(labels, weights)[labels]
    means = _sum_by_label(labels, weights, moments.means)
    offsets = moments.means - means[labels]
    relative_visibility = visibility / _sum_by_label(labels, weights, visibility)[labels]
    # Without these weights, members that are occluded by the rest of their cluster would enlarge it.
    coverage_weights = np.minimum(relative_visibility, 1) ** _COVERAGE_VISIBILITY_EXPONENT
    return Moments(
        means,
        _sum_by_label(labels, weights, moments.covariances + offsets[:, :, None] * offsets[:, None]),
        _sum_by_label(labels, weights, moments.color_coefficients),
        _sum_by_label(labels, coverage_weights, moments.extinction_terms),
    )


def _sum_by_label(labels: Indices, weights: Floats, values: Floats) -> Floats:
    columns = values.reshape(len(values), -1).T
    sums = np.stack([np.bincount(labels, weights * column) for column in columns], axis=1, dtype=values.dtype)
    return sums.reshape(-1, *values.shape[1:])
