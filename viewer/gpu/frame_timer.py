"""Measures how long frames take, without making the CPU wait for a graphics card."""

import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from viewer.gpu.gpu import Gpu
from viewer.gpu.sync import TimerQuery

type DurationCallback = Callable[[float], None]


class _PendingFrame(NamedTuple):
    query: TimerQuery
    cpu_seconds: float
    on_finished: DurationCallback


class FrameTimer:
    """A graphics card overlaps the CPU, so a frame takes the longer of their times, which is known later.

    A software renderer shares the CPU, so there a frame is finished and measured at once.
    """

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._pending_frames = deque[_PendingFrame]()
        self._unused_queries: list[TimerQuery] = []

    @property
    def pending_count(self) -> int:
        """The number of frames that had not finished at the last `poll_frames`."""
        return len(self._pending_frames)

    def measure_frame(
        self, submit_frame: Callable[[], None], started_at: float, on_finished: DurationCallback
    ) -> None:
        """Call `submit_frame`, and later `on_finished` with the frame's duration in seconds.

        `started_at` is the `time.perf_counter` at which the CPU began to prepare the frame.
        """
        with self._gpu.make_current() as ctx:
            if self._gpu.device.is_software:
                submit_frame()
                ctx.finish()
                on_finished(time.perf_counter() - started_at)
                return
            query = self._unused_queries.pop() if self._unused_queries else TimerQuery()
            with query:
                submit_frame()
            self._pending_frames.append(_PendingFrame(query, time.perf_counter() - started_at, on_finished))

    def poll_frames(self) -> None:
        """Report the frames that have finished, in order."""
        if not (frames := self._pending_frames):
            return
        with self._gpu.make_current():
            while frames and frames[0].query.is_available:
                query, cpu_seconds, on_finished = frames.popleft()
                self._unused_queries.append(query)
                on_finished(max(cpu_seconds, query.read_seconds()))
