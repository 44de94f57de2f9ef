"""Reads positions that are needed in every frame of the window, without waiting for a graphics card."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from viewer.app.tools.pointer import Pixel
from viewer.core.arrays import Floats
from viewer.engine.viewport import Viewport, resolve_surface
from viewer.gpu.sync import Fence
from viewer.render.position_probe import PositionProbe
from viewer.streaming.frame_plan import FramePlan


@dataclass(frozen=True, eq=False)
class _PendingRead:
    query: object
    plan: FramePlan | None
    fractions: Floats
    fence: Fence
    finish_read: Callable[[], bool]


@dataclass(eq=False)
class _Channel:
    probe: PositionProbe
    position: Floats | None = None
    answered_query: object = None
    """The frame and the pixel of `position`, or None before the first of a series of polls."""
    pending_read: _PendingRead | None = None


class PositionPoller:
    def __init__(self, viewport: Viewport) -> None:
        self._viewport = viewport
        self._channels: dict[str, _Channel] = {}
        self._polled_names: set[str] = set()

    def poll_position(self, name: str, pixel: Pixel) -> Floats | None:
        """Return `Viewport.read_position` as of the latest read for `name` that the GPU has finished.

        It waits only if `name` was not polled in the previous frame, or on a software renderer.
        """
        viewport, gpu = self._viewport, self._viewport.engine.resources.gpu
        if gpu.device.is_software or not (frame := viewport.renderer.frame_depths):
            return viewport.read_position(*pixel)
        self._polled_names.add(name)
        with gpu.make_current():
            if name not in self._channels:
                self._channels[name] = _Channel(viewport.renderer.create_position_probe())
            channel, query = self._channels[name], (frame, pixel)
            if channel.answered_query is None:
                channel.position, channel.answered_query = viewport.read_position(*pixel), query
            if (read := channel.pending_read) and read.fence.is_signaled:
                _end_read(channel)
                if read.finish_read():
                    channel.position = resolve_surface(read.plan, read.fractions, channel.probe.position)[0]
                    channel.answered_query = read.query
            if query != channel.answered_query and not channel.pending_read:
                fractions = np.divide(pixel, viewport.settings.size)
                finish_read = channel.probe.start_read(frame, *fractions)
                channel.pending_read = _PendingRead(
                    query, viewport.last_plan, fractions, Fence(), finish_read
                )
        return channel.position

    def end_frame(self) -> bool:
        """Discard the results that this frame did not poll. Return whether a later frame has newer ones."""
        for name, channel in self._channels.items():
            if name not in self._polled_names:
                channel.answered_query = None
                with self._viewport.engine.resources.gpu.make_current():
                    _end_read(channel)
        self._polled_names.clear()
        return any(channel.pending_read for channel in self._channels.values())


def _end_read(channel: _Channel) -> None:
    if channel.pending_read:
        channel.pending_read.fence.release()
        channel.pending_read = None
