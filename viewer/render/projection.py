"""Defines the depth range that a view's 24-bit depth values cover. See `shaders/include/view.glsl`."""

import math
from dataclasses import dataclass
from functools import cached_property

from viewer.geo.view import View
from viewer.gpu.shaders import ShaderInputs

_DEPTH_OCTAVES = 32
_MIN_CLIP_DISTANCE = 0.002


@dataclass(frozen=True, eq=False)
class Projection:
    view: View
    near: float
    far: float

    @classmethod
    def from_max_distance(cls, view: View, max_distance: float) -> Projection:
        """Perspective depth is logarithmic, so the near plane can be very close to the camera."""
        if not view.is_perspective:
            return cls(view, max_distance * 1e-6, 1.5 * max_distance)
        far = 2.0 ** math.ceil(math.log2(max_distance) + 4)
        return cls(view, far / 2**_DEPTH_OCTAVES, far)

    @property
    def clip_near(self) -> float:
        """The depth at which triangles are clipped. One very close to the camera would lose precision."""
        return min(max(_MIN_CLIP_DISTANCE, self.near), self.near * 2**12)

    @cached_property
    def shader_inputs(self) -> ShaderInputs:
        uniforms = {
            "view_axes": self.view.axes,
            "view_scale": self.view.scale,
            "view_size": self.view.size,
            "view_near": self.near,
            "view_far": self.far,
        }
        return ShaderInputs(uniforms, {"PERSPECTIVE": self.view.is_perspective})
