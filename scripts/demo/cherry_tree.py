"""Builds the cherry tree at the center of the plaza, from Gaussian splats."""

from dataclasses import dataclass

import numpy as np

from viewer.core.arrays import Floats, normalize_vectors
from viewer.formats.splats import Harmonics, Splats

_BARK, _DEEP_PINK, _PALE_PINK = np.array([[0.30, 0.21, 0.18], [0.86, 0.42, 0.58], [1.0, 0.88, 0.92]])
_UP = np.array([0, 0, 1.0])
_BRANCHING_DEPTH = 5
_PETALS_PER_TWIG = 110


@dataclass(frozen=True)
class Spheroids:
    """Gaussians that are symmetric about their `axes`.

    `sizes` are the radial and axial standard deviations.
    """

    positions: Floats
    axes: Floats
    sizes: Floats
    colors: Floats
    opacities: Floats

    def to_splats(self) -> Splats:
        """Return splats that are flagged as antialiased, so that the tree does not dilate at a distance."""
        # Each rotation is the shortest from z to the axis, which is flipped upward to avoid 180 degrees.
        x, y, z = (self.axes * np.where(self.axes[:, 2:] < 0, -1, 1)).T
        rotations = np.stack([-y, x, np.zeros_like(x), 1 + z], axis=1)
        columns = self.positions, rotations, self.sizes[:, [0, 0, 1]], self.opacities, self.colors
        return Splats(*columns, Harmonics.create_empty(len(x)), is_antialiased=True)


def build_cherry_tree(rng: np.random.Generator) -> Splats:
    parts = []
    starts, directions, length, radius = np.zeros((1, 3)), _UP[None], 4.0, 0.55
    for depth in range(_BRANCHING_DEPTH + 1):
        parts.append(_build_branches(starts, directions, length, radius, rng))
        ends = starts + directions * length
        if depth >= _BRANCHING_DEPTH - 2:
            parts.append(_build_petals(ends, rng))
        starts, directions = np.repeat(ends, 3, axis=0), _split_directions(directions, rng)
        length, radius = length * 0.76, radius * 0.6
    parts.append(_build_fallen_petals(rng))
    return Spheroids(
        *(np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0]))
    ).to_splats()


def _split_directions(directions: Floats, rng: np.random.Generator) -> Floats:
    """Return three child directions evenly around each of `directions`, flattened to widen the crown."""
    side = normalize_vectors(np.cross(directions, rng.normal(size=directions.shape)))[:, None]
    angles = (np.arange(3) + rng.uniform(-0.15, 0.15, (len(directions), 3)))[..., None] * 2 * np.pi / 3
    radial = side * np.cos(angles) + np.cross(directions[:, None], side) * np.sin(angles)
    return normalize_vectors(((directions[:, None] + 0.8 * radial) * (1, 1, 0.8) + 0.1 * _UP).reshape(-1, 3))


def _build_branches(
    starts: Floats, directions: Floats, length: float, radius: float, rng: np.random.Generator
) -> Spheroids:
    # Rings of small Gaussians give a branch a sharp silhouette, whereas one wide Gaussian would be blurred.
    count = int(np.clip(260 * length * radius, 8, 900))
    fractions = np.tile((np.arange(count) + 0.5) / count, len(starts))[:, None]
    starts, axes = np.repeat(starts, count, axis=0), np.repeat(directions, count, axis=0)
    radial = normalize_vectors(np.cross(axes, rng.normal(size=axes.shape)))
    positions = starts + axes * fractions * length + radial * radius * (0.8 - 0.3 * fractions)
    colors = _BARK * (1 + 0.25 * radial[:, 2:] + rng.uniform(-0.2, 0.25, fractions.shape))
    sizes = np.tile([max(radius / 5, 0.025), 0.16], (len(axes), 1))
    return Spheroids(positions, axes, sizes, colors, np.full(len(axes), 0.98))


def _build_petals(twigs: Floats, rng: np.random.Generator) -> Spheroids:
    count = len(twigs) * _PETALS_PER_TWIG
    offsets = normalize_vectors(rng.normal(size=(count, 3))) * rng.uniform(0.1, 1, (count, 1)) ** 0.5
    positions = np.repeat(twigs, _PETALS_PER_TWIG, axis=0) + offsets * (1.15, 1.15, 0.65)
    # The top of each petal cluster and the top of the crown receive more sky light.
    height = (positions[:, 2:] - positions[:, 2].min()) / np.ptp(positions[:, 2])
    light = np.clip(0.25 + 0.35 * offsets[:, 2:] + 0.5 * height + rng.normal(0, 0.13, (count, 1)), 0, 1)
    sizes = rng.uniform(0.05, 0.11, (count, 1)) * (1, 0.4)
    axes = normalize_vectors(offsets + _UP + rng.normal(0, 0.5, (count, 3)))
    return Spheroids(
        positions, axes, sizes, _DEEP_PINK + light * (_PALE_PINK - _DEEP_PINK), np.full(count, 0.9)
    )


def _build_fallen_petals(rng: np.random.Generator, count: int = 900) -> Spheroids:
    angles, radii = rng.uniform(0, 2 * np.pi, count), 9 * rng.uniform(0.01, 1, count) ** 0.7
    positions = np.stack([radii * np.cos(angles), radii * np.sin(angles), np.full(count, 0.3)], axis=1)
    colors = _DEEP_PINK + rng.uniform(0.3, 0.9, (count, 1)) * (_PALE_PINK - _DEEP_PINK)
    return Spheroids(
        positions, np.tile(_UP, (count, 1)), np.tile([0.08, 0.01], (count, 1)), colors, np.full(count, 0.8)
    )
