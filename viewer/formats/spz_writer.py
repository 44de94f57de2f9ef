"""Encodes SPZ version 3, and normalizes splats of any size and position to the format's ranges."""

import math
import zlib
from dataclasses import replace

import numpy as np

from viewer.core.arrays import Array, Floats, compute_lengths
from viewer.formats.splats import SH_DEGREE_0, Splats
from viewer.formats.spz import ANTIALIASED_FLAG, COLOR_SCALE, HEADER, MAGIC, MIN_LOG_SCALE, SCALE_STEPS

_VERSION = 3
_MAX_FIXED_POINT = 2**23 - 1
_MAX_FRACTION_BITS = 24
_MIN_SCALE = math.exp(MIN_LOG_SCALE)
_MAX_SCALE = math.exp(MIN_LOG_SCALE + 255 / SCALE_STEPS)
_MIN_UNIT = 1e-12
_GZIP_WBITS = 31

MAX_DYNAMIC_RANGE = _MAX_FIXED_POINT // 4
"""The maximum ratio of a splat's size, or its offset from one common position, to the resolved length."""


def fit_to_spz_range(splats: Splats) -> Splats:
    """Return `splats` centered on the origin and scaled to SPZ's range, with a compensating transform."""
    low, high = splats.positions.min(axis=0).astype(float), splats.positions.max(axis=0).astype(float)
    center, extent, scales = (low + high) / 2, (high - low).max(), np.abs(splats.scales)
    min_unit = max(float(scales.max()) / _MAX_SCALE, extent / 2 / _MAX_FIXED_POINT, _MIN_UNIT)
    target_unit = max(min(float(scales.min()) / _MIN_SCALE, extent or 1, 1), min_unit)
    # The unit is a whole number of log scale steps, so scales that came from an SPZ keep their values.
    unit = math.exp(math.ceil(math.log(target_unit) * SCALE_STEPS - 1e-4) / SCALE_STEPS)
    local_transform = np.diag([unit, unit, unit, 1])
    local_transform[:3, 3] = center
    return replace(
        splats,
        positions=(splats.positions - center) / unit,
        scales=scales / unit,
        transform=splats.transform @ local_transform,
    )


def quantize_positions(positions: Floats) -> Floats:
    """Return `positions` rounded as `write_spz` stores them."""
    fixed_point, fraction_bits = _encode_fixed_point(positions)
    return fixed_point / 2**fraction_bits


def write_spz(splats: Splats) -> bytes:
    """Encode valid `splats` from `fit_to_spz_range`. The transform and color space are not stored."""
    fixed_point, fraction_bits = _encode_fixed_point(splats.positions)
    flags = ANTIALIASED_FLAG * splats.is_antialiased
    blocks = [
        fixed_point.reshape(-1, 1).view(np.uint8)[:, :3],
        _round_to_bytes(splats.opacities * 255),
        _round_to_bytes(((splats.colors - 0.5) / SH_DEGREE_0 * COLOR_SCALE + 0.5) * 255),
        _round_to_bytes((np.log(np.maximum(splats.scales, _MIN_SCALE)) - MIN_LOG_SCALE) * SCALE_STEPS),
        _pack_smallest_three(splats.rotations),
        _round_to_bytes(splats.harmonics.values * 128 + 128),
    ]
    header = HEADER.pack(MAGIC, _VERSION, len(fixed_point), splats.harmonics.degree, fraction_bits, flags, 0)
    # Splat data rarely repeats, so a match search takes several times as long for a negligible gain.
    compressor = zlib.compressobj(wbits=_GZIP_WBITS, strategy=zlib.Z_RLE)
    return compressor.compress(header + b"".join(block.tobytes() for block in blocks)) + compressor.flush()


def _encode_fixed_point(positions: Floats) -> tuple[Array, int]:
    max_coordinate = max(float(np.abs(positions).max()), 2.0**-_MAX_FRACTION_BITS)
    fraction_bits = min(max(math.floor(math.log2(_MAX_FIXED_POINT / max_coordinate)), 0), _MAX_FRACTION_BITS)
    fixed_point = np.rint(positions * 2**fraction_bits).clip(-_MAX_FIXED_POINT, _MAX_FIXED_POINT)
    return fixed_point.astype("<i4", order="C"), fraction_bits


def _round_to_bytes(values: Floats) -> Array:
    return np.rint(values).clip(0, 255).astype(np.uint8)


def _pack_smallest_three(rotations: Floats) -> Array:
    length = compute_lengths(rotations)[:, None]
    quaternions = np.where(length > 0, rotations, [0, 0, 0, 1]) / np.where(length > 0, length, 1)
    largest_indices = np.abs(quaternions).argmax(axis=1)[:, None]
    quaternions *= np.sign(np.take_along_axis(quaternions, largest_indices, axis=1))
    components = quaternions[np.arange(4) != largest_indices].reshape(-1, 3)
    first, second, third = (np.rint(np.abs(components) * 2**0.5 * 511).astype(int) | (components < 0) << 9).T
    return (largest_indices[:, 0] << 30 | first << 20 | second << 10 | third).astype("<u4")
