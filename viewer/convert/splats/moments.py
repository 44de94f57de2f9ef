"""Represents Gaussians by quantities that can be summed: mean, covariance, color and extinction."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from viewer.convert.splats.covariance import compute_covariances, decompose_covariances
from viewer.core.arrays import Floats
from viewer.formats.splats import Harmonics, Splats

_MIN_OPACITY = 1e-6
# Stacked Gaussians with optical depth d at their center cover Ein(d) times the area of one opaque Gaussian.
_LOG_DEPTHS, _LOG_DEPTH_STEP = np.linspace(-20, 40, 6001, retstep=True)
_COVERAGES = np.cumsum(-np.expm1(-np.exp(_LOG_DEPTHS - _LOG_DEPTH_STEP / 2))) * _LOG_DEPTH_STEP
_MAX_COVERAGE, _GROWTH_EXPONENT = 4, 0.7


@dataclass(frozen=True, eq=False)
class Moments:
    """Stores one row per Gaussian.

    `color_coefficients` has the base color followed by the harmonics. `extinction_terms` is the optical depth
    times each term of `_compute_area_terms`. A `blur_variance` is the variance that a renderer adds to every
    splat without reducing its opacity.
    """

    means: Floats
    covariances: Floats
    color_coefficients: Floats
    extinction_terms: Floats

    @classmethod
    def from_splats(cls, splats: Splats) -> Moments:
        covariances = compute_covariances(splats)
        optical_depths = np.exp(np.interp(splats.opacities.clip(_MIN_OPACITY, 1), _COVERAGES, _LOG_DEPTHS))
        color_coefficients = np.concatenate(
            [splats.colors[:, None], splats.harmonics.values], axis=1, dtype=np.float32
        )
        return cls(
            splats.positions,
            covariances,
            color_coefficients,
            optical_depths[:, None] * _compute_area_terms(covariances),
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Moments]) -> Moments:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.means)

    @property
    def sizes(self) -> Floats:
        return np.sqrt(np.einsum("nii->n", self.covariances))

    def compute_areas(self, blur_variance: float) -> Floats:
        return _evaluate_area_terms(_compute_area_terms(self.covariances), blur_variance)

    def compute_masses(self, blur_variance: float) -> Floats:
        """Return the optical depth times the area of each Gaussian."""
        return _evaluate_area_terms(self.extinction_terms, blur_variance)

    def to_splats(self, template: Splats, blur_variance: float) -> Splats:
        """Return these Gaussians as splats with the transform and flags of `template`."""
        optical_depths = self.compute_masses(blur_variance) / self.compute_areas(blur_variance)
        coverages = np.interp(np.log(optical_depths), _LOG_DEPTHS, _COVERAGES)
        rotations, scales = decompose_covariances(self.covariances)
        # Opacity is limited to 1, so excess coverage enlarges the splat. The exponent is less than 1 because
        # neighbors overlap it.
        variance_factors = coverages.clip(1, _MAX_COVERAGE)[:, None] ** _GROWTH_EXPONENT
        return replace(
            template,
            positions=self.means,
            rotations=rotations,
            scales=np.sqrt(np.square(scales) * variance_factors + blur_variance * (variance_factors - 1)),
            opacities=np.minimum(coverages, 1),
            colors=self.color_coefficients[:, 0],
            harmonics=Harmonics.from_values(self.color_coefficients[:, 1:]),
        )


def _compute_area_terms(covariances: Floats) -> Floats:
    """Return the terms (area, elongation, 1), which determine the area for any blur variance.

    Gaussians that are degenerate lines or points get a small positive area.
    """
    trace = np.einsum("nii->n", covariances)
    minors = (np.square(trace) - np.einsum("nij,nij->n", covariances, covariances)) / 2
    areas = np.sqrt(np.maximum(minors, 0) / 3) + 1e-7 * trace + 1e-60
    return np.stack([areas, np.sqrt(np.maximum(2 * trace / 3 - 2 * areas, 0)), np.ones(len(trace))], axis=1)


def _evaluate_area_terms(terms: Floats, blur_variance: float) -> Floats:
    """Return the RMS, over all view directions, of the product of the two projected standard deviations."""
    return np.hypot(terms[:, 0] + blur_variance * terms[:, 2], math.sqrt(blur_variance) * terms[:, 1])
