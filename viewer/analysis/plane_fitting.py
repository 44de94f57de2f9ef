"""Fits planes to many small sets of samples at once, by RANSAC."""

from dataclasses import dataclass

import numpy as np

from viewer.core.arrays import Floats, Indices, Mask, compute_lengths, normalize_vectors

MAX_PLANE_COUNT = 3
_MIN_INLIER_COUNT, _MIN_INLIER_FRACTION = 6, 0.35
_TRIAL_COUNT = 96
# The residuals of a block's trials should fit in the CPU cache.
_SAMPLES_PER_BLOCK = 4096


@dataclass(frozen=True, eq=False)
class Planes:
    """One plane for each of some positions. A normal is zero where there is none."""

    normals: Floats
    signed_distances: Floats
    """The distance from each plane to its position, along its normal."""
    roughnesses: Floats

    @classmethod
    def create_empty(cls, *shape: int) -> Planes:
        return cls(np.zeros((*shape, 3)), np.zeros(shape), np.zeros(shape))

    def __getitem__(self, index: int | Indices | tuple[Indices, Indices]) -> Planes:
        return Planes(self.normals[index], self.signed_distances[index], self.roughnesses[index])

    def __setitem__(self, index: Indices | tuple[int, Indices], planes: Planes) -> None:
        self.normals[index], self.roughnesses[index] = planes.normals, planes.roughnesses
        self.signed_distances[index] = planes.signed_distances

    @property
    def exists(self) -> Mask:
        return np.asarray(self.normals.any(axis=-1))

    def flip(self, is_flipped: Mask | bool = True) -> Planes:
        signs = np.where(is_flipped, -1, 1)
        return Planes(self.normals * signs[..., None], self.signed_distances * signs, self.roughnesses)


def fit_planes(offsets: Floats, counts: Indices, tolerances: Floats, thicknesses: Floats) -> Planes:
    """Return up to three planes for each position, for a corner, by plane and position.

    `offsets` has the samples of each position in turn, and `counts` their numbers. Each plane has the most
    inliers among the samples that are farther than a tolerance and a thickness from the previous ones.
    """
    planes = Planes.create_empty(MAX_PLANE_COUNT, len(counts))
    trial_shape = MAX_PLANE_COUNT, 3, _TRIAL_COUNT
    trial_fractions = np.random.default_rng(0).integers(2**32, size=trial_shape, dtype=np.uint32) / 2**32
    starts, rows = counts.cumsum() - counts, np.argsort(-counts)
    rows = rows[counts[rows] >= _MIN_INLIER_COUNT]
    while len(rows):
        block, rows = np.split(rows, [1 + _SAMPLES_PER_BLOCK // counts[rows[0]]])
        indices = starts[block, None] + np.arange(counts[block[0]])
        samples, is_valid = (
            offsets.take(indices, axis=0, mode="clip"),
            indices < (starts + counts)[block, None],
        )
        for index, fractions in enumerate(trial_fractions):
            fitted, residuals = _fit_plane(samples, is_valid, tolerances[block], fractions)
            planes[index, block] = fitted
            is_valid &= (residuals > (tolerances + thicknesses)[block, None]) & fitted.exists[:, None]
            if not len(kept := np.flatnonzero(is_valid.sum(axis=1) >= _MIN_INLIER_COUNT)):
                break
            order = np.argsort(~is_valid[kept], axis=1, kind="stable")[:, : is_valid.sum(axis=1).max()]
            block, samples, is_valid = (
                block[kept],
                samples[kept[:, None], order],
                is_valid[kept[:, None], order],
            )
    return planes


def _fit_plane(
    samples: Floats, is_valid: Mask, tolerances: Floats, trial_fractions: Floats
) -> tuple[Planes, Floats]:
    """Fit a plane to each row of `samples`, whose valid ones come first, and return their residuals too."""
    rows, counts, tolerances = np.arange(len(samples)), is_valid.sum(axis=1), tolerances[:, None]
    first, second, third = samples[rows[:, None], (trial_fractions[:, None] * counts[:, None]).astype(int)]
    normals = np.cross(second - first, third - first)
    is_valid_trial, normals = compute_lengths(normals) > 9 * tolerances**2, normalize_vectors(normals)
    equations = np.dstack([normals, -np.vecdot(normals, first)])
    homogeneous = np.dstack([samples, is_valid])
    # A sample scores 255 on the plane and 0 at the tolerance. Integer sums do not depend on the padding.
    scaled = (equations * (255 / tolerances[..., None])).astype(np.float32)
    penalties = np.abs(scaled @ homogeneous.mT.astype(np.float32))
    penalties = np.minimum(penalties, 255, out=penalties).astype(np.uint8)
    scores = (np.invert(penalties) * is_valid[:, None]).sum(axis=2, dtype=np.uint32) * is_valid_trial
    residuals = np.abs(np.matvec(homogeneous, equations[rows, scores.argmax(axis=1)]))
    is_inlier = is_valid & (residuals < tolerances)
    inlier_counts = is_inlier.sum(axis=1)
    exists = scores.any(axis=1) & (
        inlier_counts >= np.maximum(_MIN_INLIER_COUNT, _MIN_INLIER_FRACTION * counts)
    )
    # Where two surfaces meet, the other surface's nearest samples would tilt this plane.
    ordered = np.sort(np.where(is_inlier, residuals, np.inf), axis=1)
    medians = (ordered[rows, (inlier_counts - 1) // 2] + ordered[rows, inlier_counts // 2]) / 2
    weights = (is_inlier & (residuals <= 4 * medians[:, None] + tolerances / 100)).astype(float)
    totals = np.maximum(weights.sum(axis=1, keepdims=True), 2)
    centroids = np.vecmat(weights, samples) / totals
    deviations = (samples - centroids[:, None]) * weights[..., None]
    variances, directions = np.linalg.eigh(deviations.mT @ deviations / (totals - 1)[..., None])
    normals = directions[..., 0] * exists[:, None]
    roughnesses = np.sqrt(np.maximum(variances[:, 0], 0)) * exists
    return Planes(normals, -np.vecdot(centroids, normals), roughnesses), residuals
