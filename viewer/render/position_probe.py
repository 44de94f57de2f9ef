"""Reads the position that a frame shows at a pixel, through buffers that need not be read at once."""

from collections.abc import Callable
from dataclasses import dataclass, field

import moderngl
import numpy as np

from viewer.core.arrays import Floats
from viewer.geo.view import View
from viewer.gpu.resource_pool import ResourcePool
from viewer.render.projection import Projection
from viewer.render.splat_probe import SplatProbe, find_splat_depth
from viewer.render.splat_projection import ProjectedSplats

_SEARCH_RADIUS_PX = 12
_GBUFFER_PIXEL_BYTES = 16


@dataclass(frozen=True, eq=False)
class FrameDepths:
    """The sources of the depths of one frame. They are valid until its renderer draws again."""

    projection: Projection
    opaque_buffer: moderngl.Framebuffer | None
    """The last component of its last attachment has the bits of each depth, which is 0 for no surface.

    If that attachment is the image, the depth buffer has `projection.clip_near` divided by each depth.
    """
    splats: ProjectedSplats | None
    depths_by_pixel: dict[tuple[int, int], float | None] = field(default_factory=dict)
    """The depths that were read so far."""

    @property
    def view(self) -> View:
        return self.projection.view


class PositionProbe:
    """Has one read in progress at a time. A pixel is given as fractions of the image, from its top left."""

    def __init__(self, pool: ResourcePool) -> None:
        self.position: Floats | None = None
        """The result of the last read that finished."""
        byte_count = _GBUFFER_PIXEL_BYTES * (2 * _SEARCH_RADIUS_PX + 1) ** 2
        self._pixel_buffer = pool.add_resource(pool.gpu.ctx.buffer(reserve=byte_count, dynamic=True))
        self._splat_probe = SplatProbe(pool)

    def read_position(self, frame: FrameDepths, x_fraction: float, y_fraction: float) -> Floats | None:
        while not self.start_read(frame, x_fraction, y_fraction)():
            pass
        return self.position

    def start_read(self, frame: FrameDepths, x_fraction: float, y_fraction: float) -> Callable[[], bool]:
        """Return a function that waits for the GPU, and sets `position`.

        That function returns False if a buffer was too small. It has then grown for another attempt.
        """
        width, height = frame.view.size
        x, y = x_fraction * width, y_fraction * height
        pixel, depths = (int(x), height - 1 - int(y)), frame.depths_by_pixel
        read_opaque_depth = read_samples = None
        if pixel not in depths:
            read_opaque_depth = self._start_opaque_read(frame, *pixel)
            read_samples = frame.splats and self._splat_probe.start_sampling(frame.splats, *pixel)

        def finish_read() -> bool:
            if pixel not in depths:
                depth = read_opaque_depth() if read_opaque_depth else None
                if read_samples:
                    if (samples := read_samples()) is None:
                        return False
                    depth = find_splat_depth(samples, depth) or depth
                depths[pixel] = depth
            self.position = frame.view.unproject(x, y, depth) if (depth := depths[pixel]) else None
            return True

        return finish_read

    def _start_opaque_read(self, frame: FrameDepths, x: int, y: int) -> Callable[[], float | None] | None:
        """Point clouds have holes, so the result is the depth of the covered pixel nearest to (`x`, `y`)."""
        if not (target := frame.opaque_buffer):
            return None
        left, bottom = max(x - _SEARCH_RADIUS_PX, 0), max(y - _SEARCH_RADIUS_PX, 0)
        width = min(x + _SEARCH_RADIUS_PX + 1, target.width) - left
        height = min(y + _SEARCH_RADIUS_PX + 1, target.height) - bottom
        if width <= 0 or height <= 0:
            return None
        texture = target.color_attachments[-1]
        attachment, components, dtype = len(target.color_attachments) - 1, texture.components, texture.dtype
        if is_reversed := dtype == "f1":
            attachment, components, dtype = -1, 1, "f4"
        target.read_into(
            self._pixel_buffer, (left, bottom, width, height), components, attachment, dtype=dtype
        )

        def read_depth() -> float | None:
            words = self._pixel_buffer.read(width * height * components * 4)
            depths = np.frombuffer(words, np.float32).reshape(height, width, -1)[..., -1]
            rows, columns = np.nonzero(depths)
            if not len(rows):
                return None
            value = float(depths[rows, columns][np.hypot(columns + left - x, rows + bottom - y).argmin()])
            return frame.projection.clip_near / value if is_reversed else value

        return read_depth
