"""Derives the colors of the sky and of its light from the sun's elevation. See `shaders/include/sky.glsl`."""

import math
from functools import lru_cache

import numpy as np

from viewer.core.arrays import Floats
from viewer.gpu.shaders import ShaderInputs
from viewer.streaming.frame_plan import FramePlan
from viewer.streaming.layer import get_visible_or_all

_ELEVATIONS = (-10, -3, 2, 10, 25)
# Each uniform has an sRGB color for each of `_ELEVATIONS`: night, dusk, sunset, low sun and day.
_COLORS = {
    "zenith_color": ((10, 16, 36), (34, 48, 96), (72, 100, 160), (80, 128, 200), (74, 132, 214)),
    "horizon_color": ((38, 46, 70), (128, 116, 140), (222, 196, 184), (216, 219, 224), (220, 231, 241)),
    "glow_color": ((38, 46, 70), (226, 136, 96), (255, 186, 112), (255, 232, 192), (255, 250, 238)),
    "backdrop_color": ((30, 34, 46), (74, 74, 90), (150, 144, 148), (170, 174, 182), (176, 185, 196)),
    # It stays bright at night, so that the data is readable. Sunlight is white, so that its colors are true.
    "ambient_color": ((112, 124, 158), (116, 124, 158), (124, 128, 162), (124, 136, 168), (125, 140, 172)),
}
_CHANNELS = {name: np.array(colors).T / 255 for name, colors in _COLORS.items()}
# Sunlight fades out over the last degrees of elevation.
_SUNSET_DEGREES = 2
_FOOTPRINT_DIRECTIONS = np.array([(1, 0), (0, 1), (0.5**0.5, 0.5**0.5), (0.5**0.5, -(0.5**0.5))])
_HORIZON_RADIUS_RATIO, _MAX_HORIZON_DIP = 1, 0.45


def get_sun_elevation(plan: FramePlan) -> float:
    """Return the sun's elevation in degrees, which is negative at night."""
    return math.degrees(math.asin(min(max(plan.sun @ plan.site.axes[2], -1), 1)))


def get_sun_intensity(plan: FramePlan) -> float:
    return min(max(get_sun_elevation(plan) / _SUNSET_DEGREES, 0), 1)


def get_background_inputs(plan: FramePlan, has_points: bool) -> ShaderInputs:
    """Return the inputs of `shaders/include/background.glsl`."""
    view, site = plan.view, plan.site
    east, north, height = site.axes @ (view.origin - site.ground_center)
    # The horizon lies a little beyond the data, so that a view from above still has a blue sky behind it.
    dip = math.atan2(max(height, 0), math.hypot(east, north) + _HORIZON_RADIUS_RATIO * site.bulk_radius)
    uniforms = {
        "background": plan.settings.background_rgba,
        "horizon_dip": min(math.sin(dip), _MAX_HORIZON_DIP) if view.is_perspective else 0,
        # Only scans have large gaps within their outline.
        "footprint_brightness": 0.55 if has_points else 0.8,
        "footprint_center": view.to_view(site.ground_center),
        "footprint_axes": _compute_footprint_axes(plan),
    }
    return ShaderInputs(uniforms, {"SKY": plan.settings.background == "sky"})


def _compute_footprint_axes(plan: FramePlan) -> Floats:
    site = plan.site
    directions = _FOOTPRINT_DIRECTIONS @ site.axes[:2]
    outline = np.concatenate([layer.outline for layer in get_visible_or_all(plan.layers)])
    distances = directions @ (outline - site.ground_center).T
    low, high = distances.min(axis=1), distances.max(axis=1)
    half_widths = np.maximum((high - low) / 2, site.bulk_radius / 10)
    return np.column_stack([directions @ plan.view.axes.T, -(low + high) / 2]) / half_widths[:, None]


@lru_cache(maxsize=1)
def _interpolate_colors(elevation: float) -> ShaderInputs:
    colors = {
        name: tuple(float(np.interp(elevation, _ELEVATIONS, channel)) for channel in channels)
        for name, channels in _CHANNELS.items()
    }
    return ShaderInputs(colors)


def get_sky_inputs(plan: FramePlan) -> ShaderInputs:
    return _interpolate_colors(get_sun_elevation(plan)).with_uniforms(
        sun=plan.view.axes @ plan.sun,
        up=plan.view.axes @ plan.site.axes[2],
        sun_intensity=get_sun_intensity(plan),
    )
