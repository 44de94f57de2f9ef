"""Provides value noise, and the interpolation functions that map it to shapes and colors."""

import numpy as np
from numpy.typing import ArrayLike

from viewer.core.arrays import Floats, Indices

_LATTICE_SIZE = 64
_LATTICE = np.random.default_rng(1).uniform(-1, 1, _LATTICE_SIZE**3).astype(np.float32)
# Rotating each octave hides the lattice's axes.
_OCTAVE_ROTATION = np.array([[0.8, 0.6], [-0.6, 0.8]], np.float32)


def sample_noise(positions: Floats, feature_size: float, octave_count: int = 1) -> Floats:
    """Return value noise within about ±1 at the 2D or 3D `positions`. `feature_size` is the largest scale."""
    scaled = (positions / feature_size + 7.3 * feature_size).astype(np.float32)
    total = np.zeros(positions.shape[:-1], np.float32)
    for octave in range(octave_count):
        scaled[..., :2] = scaled[..., :2] @ _OCTAVE_ROTATION
        cells = np.floor(scaled)
        fractions = scaled - cells
        total += 0.5**octave * _interpolate_lattice(
            cells.astype(np.int32), fractions**2 * (3 - 2 * fractions), 0, 0
        )
        scaled *= 2.1
    return total


def _interpolate_lattice(cells: Indices, weights: Floats, axis: int, index: ArrayLike) -> Floats:
    if axis == cells.shape[-1]:
        return _LATTICE[np.asarray(index)]
    low, high = (
        _interpolate_lattice(
            cells,
            weights,
            axis + 1,
            np.multiply(index, _LATTICE_SIZE) + ((cells[..., axis] + step) & _LATTICE_SIZE - 1),
        )
        for step in (0, 1)
    )
    return low + (high - low) * weights[..., axis]


def smoothstep(values: Floats, start: ArrayLike, end: ArrayLike) -> Floats:
    """Map `values` smoothly from 0 at `start` to 1 at `end`, which may be less than `start`."""
    fraction = np.clip((values - np.asarray(start)) / np.subtract(end, start), 0, 1)
    return fraction**2 * (3 - 2 * fraction)


def to_rgb(color: str | Floats) -> Floats:
    return np.array(list(bytes.fromhex(color[1:])), np.float32) if isinstance(color, str) else color


def mix_colors(start_color: str | Floats, end_color: str | Floats, fraction: ArrayLike) -> Floats:
    return (
        to_rgb(start_color)
        + (to_rgb(end_color) - to_rgb(start_color)) * np.asarray(fraction, np.float32)[..., None]
    )


def sample_gradient(values: Floats, stops: dict[float, str]) -> Floats:
    channels = np.array([to_rgb(color) for color in stops.values()]).T
    return np.stack([np.interp(values, list(stops), channel) for channel in channels], axis=-1)
