"""Translates the mouse and the flight keys into pointer events for the tools, and into camera moves."""

import numpy as np
from imgui_bundle import imgui

from viewer.app.application import Application
from viewer.app.tools.pointer import Pixel, PointerAction, PointerEvent
from viewer.core.arrays import Floats
from viewer.ui.keyboard import is_modifier_held

NAVIGATION_HELP = {
    "Drag": "Orbit about the point under the cursor",
    "Right or Shift drag": "Pan",
    "Ctrl drag": "Look around",
    "Wheel": "Zoom to the cursor",
    "Shift wheel": "Pan, for trackpads",
    "Alt wheel": "Orbit, for trackpads",
    "Double click": "Centre on that point",
    "W A S D, Q E": "Fly; Shift is faster",
}
_FLIGHT_DIRECTIONS = {
    imgui.Key.d: (1, 0, 0),
    imgui.Key.a: (-1, 0, 0),
    imgui.Key.e: (0, 1, 0),
    imgui.Key.q: (0, -1, 0),
    imgui.Key.w: (0, 0, 1),
    imgui.Key.s: (0, 0, -1),
}
_BUTTONS = range(3)
_HANDLE_RADIUS_EMS = 0.8
_POINTS_PER_NOTCH = 24
_MAX_NOTCHES = 20


class SceneInput:
    def __init__(self, app: Application) -> None:
        self._app, self._navigation = app, app.navigation
        self._pressed_buttons: set[int] = set()
        self._drag_target: Floats | None = None
        self._is_chord = False

    def update(self) -> None:
        io, tools = imgui.get_io(), self._app.tools
        scale, had_active_tool = io.display_framebuffer_scale, tools.active is not None
        pixel = (io.mouse_pos.x * scale.x, io.mouse_pos.y * scale.y) if imgui.is_mouse_pos_valid() else None
        scene_pixel = None if io.want_capture_mouse else pixel
        tools.handle_radius = _HANDLE_RADIUS_EMS * imgui.get_font_size() * scale.x
        self._send_pointer_events(scene_pixel, bool(io.mouse_delta.x or io.mouse_delta.y))

        if tools.is_dragging or not self._pressed_buttons:
            self._drag_target = None
        elif scene_pixel and any(map(imgui.is_mouse_clicked, _BUTTONS)):
            self._drag_target = self._navigation.find_target(scene_pixel)
        elif self._drag_target is not None and pixel and (io.mouse_delta.x or io.mouse_delta.y):
            self._drag_camera(io, self._drag_target, pixel)
        if scene_pixel and imgui.is_mouse_double_clicked(0) and not had_active_tool:
            self._navigation.center_surface(scene_pixel)
            self._drag_target = None
        if scene_pixel and (io.mouse_wheel or io.mouse_wheel_h):
            self._scroll_camera(io, scene_pixel)
        self._fly_camera(io)

    def _send_pointer_events(self, pixel: Pixel | None, has_moved: bool) -> None:
        """Buttons are compared with the last frame, since ImGui reports no release when focus is lost."""
        tools, pressed_buttons = self._app.tools, set(filter(imgui.is_mouse_down, _BUTTONS))
        if has_moved or pixel != tools.pointer:
            tools.handle_pointer_event(PointerEvent(PointerAction.MOVE, pixel))
        for button in pressed_buttons ^ self._pressed_buttons:
            action = PointerAction.PRESS if button in pressed_buttons else PointerAction.RELEASE
            tools.handle_pointer_event(PointerEvent(action, pixel, button))
        self._pressed_buttons = pressed_buttons

    def _drag_camera(self, io: imgui.IO, target: Floats, pixel: Pixel) -> None:
        right, down = io.mouse_delta.x / io.display_size.y, io.mouse_delta.y / io.display_size.y
        if io.key_shift or not imgui.is_mouse_down(0):
            self._navigation.pan_target(target, pixel)
        elif io.key_ctrl:
            self._navigation.look_around(right, down)
        else:
            self._navigation.orbit_target(target, right, down)

    def _scroll_camera(self, io: imgui.IO, pixel: Pixel) -> None:
        target = self._navigation.resolve_target(pixel, self._app.positions.poll_position("wheel", pixel))
        notches = np.clip([io.mouse_wheel_h, io.mouse_wheel], -_MAX_NOTCHES, _MAX_NOTCHES)
        right, down = notches * _POINTS_PER_NOTCH
        if io.key_shift and (start := self._app.viewport.view.project(target)):
            self._navigation.pan_target(target, (start[0] + right, start[1] + down))
        elif io.key_alt:
            self._navigation.orbit_target(target, right / io.display_size.y, down / io.display_size.y)
        else:
            self._navigation.zoom_to_target(target, notches[1])

    def _fly_camera(self, io: imgui.IO) -> None:
        directions = [direction for key, direction in _FLIGHT_DIRECTIONS.items() if imgui.is_key_down(key)]
        # The S of Ctrl+S must not move the camera, even if Ctrl is released first.
        self._is_chord = bool(directions) and (self._is_chord or is_modifier_held(imgui.Key.mod_ctrl))
        if directions and not (self._is_chord or io.want_text_input):
            self._navigation.fly_camera(np.sum(directions, axis=0), io.delta_time, io.key_shift)
        else:
            self._navigation.stop_flying()
