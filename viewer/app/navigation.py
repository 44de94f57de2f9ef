"""Moves a workspace's camera in response to drags, the wheel and the flight keys."""

import numpy as np
from numpy.typing import ArrayLike

from viewer.app.tools.pointer import Pixel
from viewer.app.workspace import Workspace
from viewer.core.arrays import Floats, compute_lengths
from viewer.geo import camera_motion

_RADIANS_PER_WINDOW_HEIGHT = 3.2
_LOOK_RATE = 0.4
_ZOOM_PER_NOTCH = 0.82
_FIRST_FLIGHT_STEP_SECONDS, _MAX_FLIGHT_STEP_SECONDS = 1 / 30, 0.2
_FAST_FLIGHT_FACTOR = 4


class Navigation:
    """A rotation is given as the pointer's motion to the right and down, in window heights."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._viewport, self._engine = workspace, workspace.viewport, workspace.engine
        self._flight_speed: float | None = None
        self._last_target = workspace.engine.site.bulk_center

    @property
    def is_flying(self) -> bool:
        return self._flight_speed is not None

    def find_target(self, pixel: Pixel) -> Floats:
        return self.resolve_target(pixel, self._viewport.read_position(*pixel))

    def resolve_target(self, pixel: Pixel, position: Floats | None) -> Floats:
        """Return the `position` at `pixel` or, over empty space, one as distant as the last surface."""
        if position is not None:
            self._last_target = position
            return position
        view, min_distance = self._viewport.view, self._engine.site.bulk_radius / 100
        distance = max(float(compute_lengths(self._last_target - view.origin)), min_distance)
        return view.unproject(*pixel, distance)

    def orbit_target(self, target: Floats, right: float, down: float) -> None:
        up, rate = self._engine.site.get_up_vector(target), -_RADIANS_PER_WINDOW_HEIGHT
        camera = camera_motion.orbit_camera(self._viewport.camera, target, up, right * rate, down * rate)
        self._workspace.set_camera(camera)

    def look_around(self, right: float, down: float) -> None:
        self.orbit_target(self._viewport.camera.position, right * _LOOK_RATE, down * _LOOK_RATE)

    def pan_target(self, target: Floats, pixel: Pixel) -> None:
        """Move the camera sideways so that `target` appears at `pixel`."""
        camera, size = self._viewport.camera, self._viewport.settings.size
        self._workspace.set_camera(camera_motion.pan_camera(camera, size, target, *pixel))

    def center_surface(self, pixel: Pixel) -> None:
        """Bring the surface at `pixel`, if there is one, to the center of the view."""
        if (position := self._viewport.read_position(*pixel)) is not None:
            width, height = self._viewport.settings.size
            self.pan_target(position, (width / 2, height / 2))

    def zoom_to_target(self, target: Floats, notches: float) -> None:
        self._scale_distance(target, _ZOOM_PER_NOTCH**notches)

    def fly_camera(self, direction: ArrayLike, seconds: float, is_fast: bool) -> None:
        """Move for `seconds` along `direction`, whose components are right, up and forward."""
        viewport, site, direction = self._viewport, self._engine.site, np.asarray(direction)
        seconds = min(seconds, _MAX_FLIGHT_STEP_SECONDS)
        if self._flight_speed is None:
            # The speed is fixed at the start, so that surfaces that pass by do not make it jump.
            width, height = viewport.settings.size
            distance = compute_lengths(self.find_target((width / 2, height / 2)) - viewport.camera.position)
            self._flight_speed = max(float(distance) / 2, site.bulk_radius / 1000)
            seconds = _FIRST_FLIGHT_STEP_SECONDS
        if viewport.camera.ortho_height:  # Moving forward does not change an orthographic image.
            self._scale_distance(viewport.read_focus(), 0.5 ** (seconds * direction[2]))
        camera, (right, _, forward) = viewport.camera, viewport.camera.axes
        velocity = direction @ np.stack([right, site.get_up_vector(camera.position), forward])
        offset = velocity * self._flight_speed * seconds * (_FAST_FLIGHT_FACTOR if is_fast else 1)
        self._workspace.set_camera(camera_motion.translate_camera(camera, offset))

    def stop_flying(self) -> None:
        self._flight_speed = None

    def _scale_distance(self, target: Floats, factor: float) -> None:
        camera, radius = self._viewport.camera, self._engine.site.bulk_radius
        min_distance, max_distance = min(0.05, radius / 1000), 200 * radius
        self._workspace.set_camera(
            camera_motion.zoom_camera(camera, target, factor, min_distance, max_distance)
        )
