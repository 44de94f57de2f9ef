"""Defines the camera, in the tileset's world coordinates."""

import math
import reprlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from viewer.core import limits
from viewer.core.arrays import Floats, compute_lengths, normalize_vectors
from viewer.core.errors import UsageError
from viewer.geo.vectors import compute_cross_product

DEFAULT_FOV_Y = 50.0
_MIN_ORTHO_HEIGHT = 1e-6
_IMAGE_FILL_FRACTION = 0.92


@dataclass(frozen=True, eq=False, init=False)
class Camera:
    """An immutable camera. `fov_y` is in degrees, and `up` need not be perpendicular to `direction`.

    `ortho_height` is the image height in world units. If it is set, the camera is orthographic and also shows
    geometry behind `position`.
    """

    position: Floats
    direction: Floats
    up: Floats
    fov_y: float
    ortho_height: float | None

    def __init__(
        self,
        position: ArrayLike,
        direction: ArrayLike,
        up: ArrayLike,
        fov_y: float = DEFAULT_FOV_Y,
        ortho_height: float | None = None,
    ) -> None:
        for name, value in (("position", position), ("direction", direction), ("up", up)):
            object.__setattr__(self, name, _parse_vector(name, value))
        object.__setattr__(self, "fov_y", float(fov_y))
        object.__setattr__(self, "ortho_height", None if ortho_height is None else float(ortho_height))
        if ortho_height is not None and not _MIN_ORTHO_HEIGHT <= float(ortho_height) <= limits.MAX_COORDINATE:
            raise UsageError(
                f"camera ortho_height is {ortho_height}; "
                f"expected a length from {_MIN_ORTHO_HEIGHT:g} to {limits.MAX_COORDINATE:g}"
            )
        if not 0 < self.fov_y < 180:
            raise UsageError(f"camera fov_y is {fov_y}; expected more than 0 and less than 180 degrees")
        if (
            compute_lengths(
                compute_cross_product(normalize_vectors(self.direction), normalize_vectors(self.up))
            )
            < 1e-9
        ):
            raise UsageError(
                f"camera direction is {self.direction.tolist()} and up is {self.up.tolist()}; "
                "expected vectors that are neither zero nor parallel"
            )

    @property
    def axes(self) -> Floats:
        """The rows are the right, up and forward unit vectors."""
        forward = normalize_vectors(self.direction)
        right = normalize_vectors(compute_cross_product(forward, self.up))
        return np.array([right, compute_cross_product(right, forward), forward])

    def get_focal_length(self, height: float) -> float:
        """Return the focal length in pixels for an image that is `height` pixels high."""
        return height / (2 * math.tan(math.radians(self.fov_y) / 2))

    def to_json(self) -> dict[str, Any]:
        return {name: np.asarray(value).tolist() for name, value in vars(self).items() if value is not None}

    def fit_to_points(self, points: Floats, size: tuple[int, int]) -> Camera:
        """Return a camera with the same orientation from which `points` fill an image of `size` pixels."""
        view_positions = (points - points[0]) @ self.axes.T
        if self.ortho_height:
            low, high = view_positions.min(axis=0), view_positions.max(axis=0)
            height = max(((high - low)[:2] * size[1] / size).max() / _IMAGE_FILL_FRACTION, _MIN_ORTHO_HEIGHT)
            eye = np.append((low + high)[:2] / 2, low[2] - height)
            return replace(self, position=points[0] + eye @ self.axes, ortho_height=height)
        slopes = _IMAGE_FILL_FRACTION * np.array(size) / 2 / self.get_focal_length(size[1])
        # Move each frustum side plane until it touches a point. Opposite planes intersect at the eye.
        high = (view_positions[:, :2] - view_positions[:, 2:] * slopes).max(axis=0)
        low = (view_positions[:, :2] + view_positions[:, 2:] * slopes).min(axis=0)
        eye = np.append((low + high) / 2, ((low - high) / (2 * slopes)).min())
        # That centers only the more constrained axis, so the other is centered iteratively.
        for _ in range(4):
            depths = np.maximum(view_positions[:, 2:] - eye[2], 1e-12)
            projected = (view_positions[:, :2] - eye[:2]) / depths
            eye[:2] += (projected.min(axis=0) + projected.max(axis=0)) / 2 * depths.min()
        return Camera(points[0] + eye @ self.axes, self.direction, self.up, self.fov_y)


def _parse_vector(name: str, value: ArrayLike) -> Floats:
    try:
        vector = np.array(value, dtype=float).reshape(3)
    except TypeError, ValueError:
        raise UsageError(f"camera {name} is {reprlib.repr(value)}; expected three numbers") from None
    if not (np.abs(vector) <= limits.MAX_COORDINATE).all():
        raise UsageError(
            f"camera {name} is {vector.tolist()}; expected finite numbers within ±{limits.MAX_COORDINATE:g}"
        )
    vector.flags.writeable = False
    return vector
