"""Generates camera paths for animations, with one camera per frame."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from viewer.core.arrays import Floats
from viewer.core.errors import UsageError
from viewer.geo.camera import Camera
from viewer.geo.camera_motion import orbit_camera
from viewer.geo.site import Site


def create_orbit_path(camera: Camera, pivot: Floats, up: Floats, frame_count: int) -> list[Camera]:
    """Return one revolution about `pivot`. It ends one step before its start, so that it loops."""
    return [
        orbit_camera(camera, pivot, up, math.tau * index / frame_count, 0) for index in range(frame_count)
    ]


def interpolate_keyframes(keyframes: Sequence[Camera], site: Site, frame_count: int) -> list[Camera]:
    """Return a path that reaches `keyframes` at equal intervals, with zero velocity at both ends."""
    if len(keyframes) < 2:
        raise UsageError(f"keyframes has length {len(keyframes)}; a fly-through needs at least two keyframes")
    times = np.linspace(0, len(keyframes) - 1, frame_count)
    local_positions = _interpolate_monotone(
        np.array([keyframe.position - site.centre for keyframe in keyframes]) @ site.axes.T, times
    )
    # Euler angles keep the horizon level, whereas interpolating quaternions would introduce roll.
    angles = _interpolate_monotone(
        np.unwrap([_to_euler_angles(keyframe.axes @ site.axes.T) for keyframe in keyframes], axis=0), times
    )
    zoom_fields = {
        name: np.exp(
            _interpolate_monotone(np.log([[vars(keyframe)[name]] for keyframe in keyframes]), times)
        )[:, 0]
        for name in vars(keyframes[0])
        if all(isinstance(vars(keyframe)[name], int | float) for keyframe in keyframes)
    }
    cameras = []
    for index, (heading, pitch, roll) in enumerate(angles):
        right, up, forward = _compute_unrolled_axes(heading, pitch) @ site.axes
        cameras.append(
            replace(
                keyframes[round(times[index])],
                position=site.centre + local_positions[index] @ site.axes,
                direction=forward,
                up=up * math.cos(roll) + right * math.sin(roll),
                **{name: values[index] for name, values in zoom_fields.items()},
            )
        )
    return cameras


def _compute_unrolled_axes(heading: float, pitch: float) -> Floats:
    right = np.array([math.cos(heading), -math.sin(heading), 0])
    forward = np.append(np.array([math.sin(heading), math.cos(heading)]) * math.cos(pitch), math.sin(pitch))
    return np.stack([right, np.cross(right, forward), forward])


def _to_euler_angles(axes: Floats) -> tuple[float, float, float]:
    """Return the heading, pitch and roll of camera `axes` that are in east-north-up coordinates."""
    right, up, forward = axes
    horizontal_length = math.hypot(*forward[:2])
    # When the camera looks straight down, only its right vector determines the heading.
    heading = math.atan2(*forward[:2]) if horizontal_length > 1e-3 else math.atan2(-right[1], right[0])
    pitch = math.atan2(forward[2], forward[0] * math.sin(heading) + forward[1] * math.cos(heading))
    return heading, pitch, math.atan2(*_compute_unrolled_axes(heading, pitch)[:2] @ up)


def _interpolate_monotone(values: Floats, times: Floats) -> Floats:
    """Evaluate a monotone cubic spline through each column of `values` at `times`.

    The spline never overshoots, so a path between low keyframes cannot go below them.
    """
    steps, slopes = np.diff(values, axis=0), np.zeros_like(values)
    product = steps[:-1] * steps[1:]
    np.divide(2 * product, steps[:-1] + steps[1:], out=slopes[1:-1], where=product > 0)
    segment = np.minimum(times.astype(int), len(steps) - 1)
    t = (times - segment)[:, None]
    tangent_term = t * (1 - t) * ((1 - t) * slopes[segment] - t * slopes[segment + 1])
    return values[segment] + steps[segment] * t * t * (3 - 2 * t) + tangent_term
