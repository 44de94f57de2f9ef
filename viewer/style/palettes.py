"""Builds palettes of 256 sRGB colors from 0 to 1. Each color map increases monotonically in lightness."""

import colorsys
from functools import cache

import numpy as np

from viewer.core.arrays import Floats
from viewer.geo import asprs

PALETTE_SIZE = 256
# The stops are evenly spaced. Viridis and plasma are by van der Walt and Smith (CC0).
COLOR_MAPS = {
    "viridis": "440154 482878 3e4989 31688e 26828e 1f9e89 35b779 6ece58 b5de2b fde725",
    "plasma": "0d0887 46039f 7201a8 9c179e bd3786 d8576b ed7953 fb9f3a fdca26 f0f921",
    "grey": "202020 ffffff",
}
_GOLDEN_ANGLE_FRACTION = 0.381966


def interpolate_stops(stops: Floats, length: int = PALETTE_SIZE) -> Floats:
    """Return `length` colors that interpolate the evenly spaced `stops` linearly."""
    stop_positions = np.linspace(0, length - 1, len(stops))
    return np.stack([np.interp(range(length), stop_positions, channel) for channel in stops.T], axis=-1)


@cache
def get_color_map(name: str) -> Floats:
    return interpolate_stops(_parse_hex_colors(COLOR_MAPS[name]))


@cache
def get_categorical_palette() -> Floats:
    """Return a palette in which each color differs widely in hue from the few before it."""
    return np.array(
        [
            colorsys.hsv_to_rgb(
                (0.6 + index * _GOLDEN_ANGLE_FRACTION) % 1, (0.7, 0.5)[index % 2], 1 - index % 3 / 10
            )
            for index in range(PALETTE_SIZE)
        ]
    )


@cache
def get_class_palette() -> Floats:
    """Return the categorical palette with the standard colors of the ASPRS classes."""
    palette = get_categorical_palette().copy()
    palette[list(asprs.CLASSES)] = _parse_hex_colors(
        " ".join(color[1:] for _, color in asprs.CLASSES.values())
    )
    return palette


def _parse_hex_colors(digits: str) -> Floats:
    return np.frombuffer(bytes.fromhex(digits), np.uint8).reshape(-1, 3) / 255
