"""Moves a camera. Angles are in radians, and image coordinates are pixels from the top left."""

import math
from dataclasses import replace

import numpy as np

from viewer.core.arrays import Floats, compute_lengths
from viewer.geo.camera import Camera
from viewer.geo.rotations import create_rotation
from viewer.geo.view import View

_MAX_PITCH = math.radians(89.5)


def orbit_camera(camera: Camera, pivot: Floats, up: Floats, yaw_delta: float, pitch_delta: float) -> Camera:
    """Rotate `camera` about `pivot`: by `yaw_delta` around `up`, and upward by `pitch_delta`.

    The pitch is clamped, so that the camera never passes the vertical.
    """
    right, _, forward = camera.axes
    pitch = math.asin(np.clip(forward @ up, -1, 1))
    pitch_delta = float(np.clip(pitch_delta, min(-_MAX_PITCH - pitch, 0), max(_MAX_PITCH - pitch, 0)))
    rotation = create_rotation(right, pitch_delta) @ create_rotation(up, yaw_delta)
    _, new_up, new_forward = camera.axes @ rotation
    return replace(
        camera, position=pivot + (camera.position - pivot) @ rotation, direction=new_forward, up=new_up
    )


def pan_camera(camera: Camera, size: tuple[int, int], anchor: Floats, x: float, y: float) -> Camera:
    """Translate `camera` so that the world position `anchor` projects to the pixel (`x`, `y`)."""
    view = View.from_camera(camera, size)
    return translate_camera(camera, anchor - view.unproject(x, y, view.to_view(anchor)[2]))


def zoom_camera(
    camera: Camera, target: Floats, factor: float, min_distance: float, max_distance: float
) -> Camera:
    """Multiply the distance to `target` by `factor`. `target` still projects to the same pixel."""
    distance = max(camera.ortho_height or float(compute_lengths(camera.position - target)), 1e-12)
    new_distance = float(np.clip(distance * factor, min(min_distance, distance), max(max_distance, distance)))
    translated = translate_camera(camera, (target - camera.position) * (1 - new_distance / distance))
    return replace(translated, ortho_height=camera.ortho_height and max(new_distance, 1e-6))


def switch_projection(camera: Camera, target: Floats, is_orthographic: bool) -> Camera:
    """Return an orthographic or perspective camera with the same image scale at `target`."""
    forward, focal_length = camera.axes[2], camera.get_focal_length(1)
    depth = float((target - camera.position) @ forward)
    height = camera.ortho_height or max(abs(depth) / focal_length, 1e-6)
    position = camera.position + forward * (depth - height * focal_length)
    return replace(camera, position=position, ortho_height=height if is_orthographic else None)


def aim_camera(camera: Camera, target: Floats, direction: Floats, up: Floats) -> Camera:
    """Return a camera that looks at `target` along `direction`, from the same distance as `camera`."""
    return replace(
        camera,
        position=target - direction * compute_lengths(target - camera.position),
        direction=direction,
        up=up,
    )


def translate_camera(camera: Camera, offset: Floats) -> Camera:
    return replace(camera, position=camera.position + offset)
