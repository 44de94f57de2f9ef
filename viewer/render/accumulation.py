"""Anti-aliases an image by averaging frames whose views are jittered by a fraction of a pixel.

Each frame has the size of the image, so sizes in pixels are the same as in a single frame. The frames also
vary the shadow lookups and the taps of ambient occlusion, which softens both.
"""

import math
from dataclasses import dataclass, replace

import moderngl
import numpy as np

from viewer.core.arrays import normalize_vectors
from viewer.geo.view import View
from viewer.gpu.resource_pool import ResourcePool
from viewer.gpu.shaders import ShaderInputs

_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
# By sample count. No two samples share a row or a column, and consecutive samples are far apart.
_LATTICE_STEPS = {5: (1, 2), 9: (4, 7), 17: (7, 11)}


@dataclass(frozen=True)
class Sample:
    """Frame `index` of the `count` that make one image. The first is not jittered."""

    index: int = 0
    count: int = 1

    @property
    def shader_inputs(self) -> ShaderInputs:
        """The inputs of `shaders/include/sample.glsl`. The positions form Vogel's spiral."""
        radius, angle = math.sqrt(self.index / max(self.count - 1, 1)), self.index * _GOLDEN_ANGLE
        disc = radius * math.cos(angle), radius * math.sin(angle)
        return ShaderInputs(
            {"sample_index": self.index, "sample_disc": disc}, {"IS_JITTERED": self.index > 0}
        )

    def jitter_view(self, view: View) -> View:
        """Shift `view` to this sample's position in a rank-1 lattice over the pixel."""
        if not self.index:
            return view
        count = self.count
        cells = (self.index * np.array(_LATTICE_STEPS[count]) + count // 2) % count
        shift = (cells - count // 2) / count / view.scale @ view.axes[:2]
        if not view.is_perspective:
            return replace(view, origin=view.origin + shift)
        forward = normalize_vectors(view.axes[2] + shift)
        right = normalize_vectors(np.cross(forward, view.axes[1]))
        return replace(view, axes=np.stack([right, np.cross(right, forward), forward]))


class Accumulator:
    """Sums frames in a 16-bit target, which is allocated only once a second frame is drawn."""

    def __init__(self, pool: ResourcePool) -> None:
        self._pool, self._gpu, self._frame_count = pool, pool.gpu, 0

    def start_sum(self, first_frame: moderngl.Framebuffer) -> None:
        self._get_sum(first_frame).clear()
        self._frame_count = 0
        self._add_to_sum(first_frame)

    def add_frame(self, frame: moderngl.Framebuffer) -> None:
        """Add `frame` to the sum, and overwrite it with the mean of all frames so far."""
        self._add_to_sum(frame)
        frame.use()
        uniforms = {"sum_buffer": self._get_sum(frame).color_attachments[0], "frame_count": self._frame_count}
        self._gpu.draw_fullscreen("accumulate_resolve.frag", ShaderInputs(uniforms))

    def _get_sum(self, frame: moderngl.Framebuffer) -> moderngl.Framebuffer:
        return self._pool.get_target("sum_buffer", frame.size, 4, "nu2")

    def _add_to_sum(self, frame: moderngl.Framebuffer) -> None:
        self._get_sum(frame).use()
        with self._gpu.enable_blending(moderngl.ONE, moderngl.ONE):
            self._gpu.draw_fullscreen(
                "accumulate.frag", ShaderInputs({"color_buffer": frame.color_attachments[0]})
            )
        self._frame_count += 1
