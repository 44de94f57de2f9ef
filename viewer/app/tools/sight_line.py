"""The tool that adds a line of sight by two clicks, and moves its ends by drags."""

from collections.abc import Iterator

import numpy as np

from viewer.analysis.line_of_sight import LineOfSight
from viewer.app.commands.command import Command
from viewer.app.tools.overlay import Color, Handle, Line, Marker, Shape
from viewer.app.tools.pointer import Pixel
from viewer.app.tools.tool import Drag, Tool
from viewer.core.arrays import Floats
from viewer.document.sight_line import SightLine
from viewer.document.values import parse_position


class SightLineTool(Tool):
    """A new line replaces the current one. A saved view may have several."""

    id, title = "sight_line", "Line of sight"
    description = "Test the line between two positions"
    prompt = "Click the line's two ends"

    def reset(self) -> None:
        self._start: Floats | None = None

    @property
    def current(self) -> SightLine | None:
        """The selected line, or else the first."""
        return next(
            iter(self.app.store.get_selected(SightLine) or self.app.document.get_objects(SightLine)), None
        )

    def list_commands(self) -> list[Command]:
        remove_command = Command(
            "sight_line.remove",
            "Remove the line",
            ("Tools", "Sight"),
            lambda app: app.remove_objects("Remove line of sight", self.current) if self.current else None,
            is_enabled=lambda app: self.current,
        )
        return [*super().list_commands(), remove_command]

    def deactivate(self) -> None:
        self._start = None

    def handle_click(self, pixel: Pixel) -> None:
        app = self.app
        if (position := app.viewport.read_position(*pixel)) is None:
            return
        if self._start is None:
            self._start = position
            return
        start, end = parse_position(self._start), parse_position(position)
        app.tools.activate_tool(None)
        if current := self.current:
            app.update_object("Replace line of sight", current, start=start, end=end)
        else:
            app.add_object("Add line of sight", SightLine(start, end))

    def start_drag(self, drag: Drag) -> None:
        self.app.select_object(SightLine, drag.handle.key[0])

    def continue_drag(self, drag: Drag, pixel: Pixel) -> None:
        app, (line_id, field_name) = self.app, drag.handle.key
        line, position = app.document.find_object(SightLine, line_id), app.viewport.read_position(*pixel)
        if line and position is not None:
            app.update_object("Move line of sight", line, drag, **{field_name: position})

    def describe_overlay(self) -> Iterator[Shape]:
        replaced_line = self.current if self.is_active else None
        for line in self.app.document.get_objects(SightLine):
            if line is not replaced_line:
                yield from self._describe_line(line)
        if self._start is not None:
            yield Marker(self._start, label="A")

    def _describe_line(self, line: SightLine) -> Iterator[Shape]:
        start, end, result = np.array(line.start), np.array(line.end), self.app.get_outcome(line)
        if isinstance(result, LineOfSight):
            obstruction = np.array(result.blocked_at) if result.blocked_at else end
            yield Line(start, obstruction, Color.GREEN)
            yield Line(obstruction, end, Color.RED)
        else:
            yield Line(start, end)
        yield Handle(start, label="A", key=(line.id, "start"))
        yield Handle(end, label="B", key=(line.id, "end"))
