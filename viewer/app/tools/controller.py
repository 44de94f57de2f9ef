"""Routes pointer events to the active tool and to handles, and collects the overlay of all tools."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import cast

from viewer.app.commands.command import Command
from viewer.app.tools.overlay import Handle, Shape, Tooltip
from viewer.app.tools.pointer import (
    PRIMARY_BUTTON,
    Pixel,
    PointerAction,
    PointerEvent,
    measure_pixel_distance,
)
from viewer.app.tools.tool import Drag, Tool
from viewer.document.base import DocumentObject

type _OwnedHandle = tuple[Tool, Handle]


class ToolController:
    def __init__(self, tools: Iterable[Tool]) -> None:
        self._tools = {type(tool): tool for tool in tools}
        self.active: Tool | None = None
        self.pointer: Pixel | None = None
        self.handle_radius = 12.0
        """How near to a handle a press must be, in pixels. A motion of half of this starts a drag."""
        self._pressed_buttons: set[int] = set()
        self._press_pixel: Pixel | None = None
        self._has_moved = False
        self._drag: tuple[Tool, Drag] | None = None

    @property
    def is_dragging(self) -> bool:
        """Whether a handle is held, so that the pointer must not move the camera."""
        return self._drag is not None

    @property
    def is_hovering(self) -> bool:
        """Whether the pointer is over the scene with no button pressed."""
        return self.pointer is not None and not self._pressed_buttons

    def get_tool[T: Tool](self, tool_type: type[T]) -> T:
        return cast("T", self._tools[tool_type])

    def list_commands(self) -> list[Command]:
        return [command for tool in self._tools.values() for command in tool.list_commands()]

    def list_unfinished_objects(self) -> list[DocumentObject]:
        return [each for tool in self._tools.values() for each in tool.list_unfinished_objects()]

    def activate_tool(self, tool: Tool | None) -> None:
        previous, self.active = self.active, tool
        if previous:
            previous.deactivate()
        if tool:
            tool.activate()

    def reset(self) -> None:
        self.cancel_drag()
        self.active = None
        for tool in self._tools.values():
            tool.reset()

    def update(self) -> None:
        for tool in self._tools.values():
            tool.update()

    def handle_pointer_event(self, event: PointerEvent) -> None:
        self.pointer = event.pixel
        if event.action == PointerAction.MOVE:
            self._move_pointer()
        elif event.action == PointerAction.PRESS:
            self._pressed_buttons.add(event.button)
            if event.button == PRIMARY_BUTTON:
                self._press_button()
        else:
            self._pressed_buttons.discard(event.button)
            if event.button == PRIMARY_BUTTON:
                self._release_button()

    def cancel_drag(self) -> None:
        self._end_drag(None)

    def describe_overlay(self) -> list[Shape]:
        """Return all shapes in drawing order, with the hovered handle highlighted, and the tooltip."""
        owned_shapes = self._list_shapes()
        shapes = [shape for _, shape in owned_shapes]
        if not self.is_hovering:
            return shapes
        if self.active:
            return [*shapes, Tooltip(f"{self.active.prompt}. Esc stops.")]
        if (found := self._find_handle(owned_shapes)) and (handle := found[1]).tooltip:
            shapes[shapes.index(handle)] = replace(handle, is_highlighted=True)
            shapes.append(Tooltip(handle.tooltip))
        return shapes

    def _press_button(self) -> None:
        self._press_pixel, self._has_moved = self.pointer, False
        if self.pointer and (found := self._find_handle(self._list_shapes())):
            tool, handle = found
            self._drag = tool, Drag(handle, self.pointer, tool.app.document)
            tool.start_drag(self._drag[1])

    def _move_pointer(self) -> None:
        if self._press_pixel and self.pointer:
            self._has_moved |= math.dist(self._press_pixel, self.pointer) >= self.handle_radius / 2
            if self._has_moved and self._drag:
                tool, drag = self._drag
                tool.continue_drag(drag, self.pointer)

    def _release_button(self) -> None:
        is_click, self._press_pixel = self._press_pixel and not self._has_moved, None
        self._end_drag(self.pointer if self._has_moved else None)
        if is_click and self.pointer and self.active:
            self.active.handle_click(self.pointer)

    def _end_drag(self, pixel: Pixel | None) -> None:
        if self._drag:
            (tool, drag), self._drag = self._drag, None
            tool.end_drag(drag, pixel)
            tool.app.store.end_merging()

    def _list_shapes(self) -> list[tuple[Tool, Shape]]:
        return [(tool, shape) for tool in self._tools.values() for shape in tool.describe_overlay()]

    def _find_handle(self, owned_shapes: list[tuple[Tool, Shape]]) -> _OwnedHandle | None:
        """Return the handle that is nearest to the pointer. Of equally near ones, the topmost wins."""
        candidates = []
        for tool, shape in reversed(owned_shapes):
            if isinstance(shape, Handle) and self.pointer:
                distance = measure_pixel_distance(tool.app.viewport.view, shape.position, self.pointer)
                if distance <= self.handle_radius:
                    candidates.append((round(distance), (tool, shape)))
        return min(candidates, key=lambda candidate: candidate[0])[1] if candidates else None
