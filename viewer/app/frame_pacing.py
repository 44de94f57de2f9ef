"""Decides when to draw a frame and at what detail: smooth in motion, complete at rest, idle when done."""

import math
import statistics
import time
from functools import partial

from viewer.engine.viewport import Viewport
from viewer.gpu.frame_timer import FrameTimer
from viewer.streaming.frame_plan import FramePlan

# With the panels and the buffer swap, this gives 20 frames a second on a software driver.
_MAX_FRAME_SECONDS = 0.035
_REST_SECONDS = 0.2
TILE_POLL_SECONDS = 0.03
GPU_POLL_SECONDS = 0.002
# Two frames keep a graphics card busy. More would only delay the response to input.
_MAX_PENDING_FRAME_COUNT = 2
_PREVIEW_COARSENESS = 2
_MAX_LEVEL = 8
# One frame may be slower than its neighbors by this many levels because of a shadow map or a new shader.
_MAX_OUTLIER_LEVEL = 3


class MotionDetail:
    """Keeps frames in motion near `_MAX_FRAME_SECONDS`. Each level halves the number of pixels and points."""

    def __init__(self) -> None:
        self._level = 0
        self._recent_seconds: list[float] = []

    @property
    def coarseness(self) -> float:
        return 2 ** (self._level / 2)

    def record_resting_frame(self, seconds: float) -> None:
        """Raise the level after a very slow frame at rest, so that motion does not start with several."""
        level = math.floor(math.log2(max(seconds / _MAX_FRAME_SECONDS, 1)))
        if level > max(self._level, _MAX_OUTLIER_LEVEL):
            self._level, self._recent_seconds = min(level, _MAX_LEVEL), []

    def record_moving_frame(self, seconds: float) -> None:
        self._recent_seconds = [*self._recent_seconds[-2:], seconds]
        if len(self._recent_seconds) < 3:
            return
        ratio = statistics.median(self._recent_seconds) / _MAX_FRAME_SECONDS
        change = math.ceil(math.log2(ratio)) if ratio > 1 else -1 if ratio < 0.48 else 0
        level = min(max(self._level + change, 0), _MAX_LEVEL)
        if level != self._level:
            self._level, self._recent_seconds = level, []


class FramePacer:
    def __init__(self, viewport: Viewport) -> None:
        self.frame_seconds = 0.0
        self.frame_count = 0
        self._viewport = viewport
        self._detail, self._timer = MotionDetail(), FrameTimer(viewport.engine.resources.gpu)
        self._inputs: object = None
        self._changed_at = self._drawn_at = self._input_at = -math.inf
        self._drawn_plan: FramePlan | None = None
        self._is_complete = self._redrew_shadows = False

    @property
    def is_settled(self) -> bool:
        """Whether the frame is complete and up to date, so that tasks may use the tile cache."""
        return self._is_complete and self._drawn_plan is not None and self._get_inputs() == self._inputs

    @property
    def has_pending_frames(self) -> bool:
        """Whether the GPU may still be drawing."""
        return self._timer.pending_count > 0

    def invalidate_frame(self) -> None:
        self._drawn_plan = None

    def record_input(self) -> None:
        self._input_at = time.perf_counter()

    def update(self) -> float | None:
        """Draw a frame if one is due. Return the seconds until the next call, or None to wait for input."""
        self._timer.poll_frames()
        if self._timer.pending_count >= _MAX_PENDING_FRAME_COUNT:
            self._is_complete = False
            return GPU_POLL_SECONDS
        delay = self._draw_due_frame()
        return GPU_POLL_SECONDS if delay is None and self.has_pending_frames else delay

    def _draw_due_frame(self) -> float | None:
        viewport, now, inputs = self._viewport, time.perf_counter(), self._get_inputs()
        has_changed, self._inputs = inputs != self._inputs, inputs
        if has_changed and self._drawn_plan:
            self._changed_at = now
        seconds_to_rest = self._changed_at + _REST_SECONDS - now
        is_moving = seconds_to_rest > 0
        # The first frame has only the coarsest tiles, whose large points are slow to draw in full detail.
        is_preview = not self.frame_count and viewport.tile_request.pending_count > 0
        coarseness = _PREVIEW_COARSENESS if is_preview else self._detail.coarseness if is_moving else 1
        is_loaded = viewport.update_plan(coarseness=coarseness if viewport.settings.sse is None else 1)

        is_stale = self._drawn_plan is None or not viewport.plan.has_same_selections(self._drawn_plan)
        # While tiles arrive, most of the time is left for decoding them.
        is_due = is_loaded or now >= self._drawn_at + 2 * self.frame_seconds
        draws_frame = has_changed or (is_stale and is_due)
        if draws_frame:
            self._draw_frame(now, is_moving=has_changed and is_moving)
        self._is_complete = is_loaded and not (is_moving or is_preview)
        if is_preview:
            return TILE_POLL_SECONDS
        if viewport.tile_request.pending_count or (is_stale and self._drawn_plan is not viewport.plan):
            return TILE_POLL_SECONDS
        if not is_loaded:
            return _REST_SECONDS
        if is_moving:
            return seconds_to_rest
        # A new frame is presented before it is refined, since a sample takes as long as the frame.
        return 0 if draws_frame and viewport.can_refine else self._refine_frame(now)

    def _refine_frame(self, now: float) -> float | None:
        """Add one anti-aliasing sample. Return the seconds until the next, or None after the last."""
        if not self._viewport.can_refine:
            return None
        # A slow sample would delay the response to the user's next input.
        if self.frame_seconds > _MAX_FRAME_SECONDS:
            if (seconds_to_idle := self._input_at + _REST_SECONDS - now) > 0:
                return seconds_to_idle
            if self.has_pending_frames:
                return GPU_POLL_SECONDS
        self._timer.measure_frame(partial(self._viewport.refine_frame, waits=False), now, lambda _: None)
        return 0 if self._viewport.can_refine else None

    def _draw_frame(self, started_at: float, is_moving: bool) -> None:
        """Draw the viewport's plan. Its duration adjusts the detail in motion once it is known."""
        viewport, detail = self._viewport, self._detail
        plan, shadow_maps, coarseness = viewport.plan, viewport.renderer.shadow_maps, detail.coarseness
        redraw_count, is_representative = shadow_maps.redraw_count, True

        def submit_frame() -> None:
            nonlocal is_representative
            viewport.draw_frame(waits=False)
            if is_moving:
                # A single shadow map update does not predict the next frames, but a series of them does.
                redrew_shadows = redraw_count != shadow_maps.redraw_count
                is_representative = self._redrew_shadows or not redrew_shadows
                self._redrew_shadows = redrew_shadows

        def record_duration(seconds: float) -> None:
            self.frame_seconds = seconds
            if is_moving and is_representative and coarseness == detail.coarseness:
                detail.record_moving_frame(seconds)
            elif not (is_moving or plan.is_coarse):
                detail.record_resting_frame(seconds)

        self._timer.measure_frame(submit_frame, started_at, record_duration)
        self._drawn_plan, self._drawn_at = plan, time.perf_counter()
        self.frame_count += 1
        if is_moving:
            self._changed_at = self._drawn_at

    def _get_inputs(self) -> object:
        viewport, overlays = self._viewport, self._viewport.engine.overlays
        view_inputs = viewport.camera, viewport.settings, viewport.frozen_view
        return view_inputs, viewport.engine.layers, overlays.depth_cubes, overlays.sun_map
