"""The tool that reads a point, splat or feature, and keeps its position as a point measurement."""

from collections.abc import Iterator

from viewer.analysis.picking import Hit
from viewer.app.commands.command import Command
from viewer.app.tools.measurement import DraftPoint, MeasurementTool
from viewer.app.tools.overlay import Color, Marker, Shape
from viewer.app.tools.pointer import Pixel
from viewer.core.tasks import Task, TaskSteps
from viewer.document.measurement import MeasurementKind


class PickTool(MeasurementTool):
    id, title, shortcut, kind = "pick", "Pick", "P", MeasurementKind.POINT
    description = "Read the coordinates and attributes of a point, splat or feature"
    prompt = "Click a point, splat or feature"

    def reset(self) -> None:
        super().reset()
        self.hit: Hit | None = None
        self._pick_task: Task[None] | None = None
        self._picked_placements = self._get_placements()

    def list_commands(self) -> list[Command]:
        keep_command = Command(
            "pick.keep",
            "Keep",
            ("Tools", "Pick"),
            lambda app: self.submit_draft([DraftPoint(self.hit.position)]) if self.hit else None,
            "Add this point to the measurements",
            is_enabled=lambda app: self.hit,
        )
        return [*super().list_commands(), keep_command]

    def activate(self) -> None:
        self.clear_hit()

    def update(self) -> None:
        if (placements := self._get_placements()) != self._picked_placements:
            self._picked_placements = placements
            self.clear_hit()
        # The panel of another measurement tool needs the space.
        if isinstance(self.app.tools.active, MeasurementTool) and not self.is_active:
            self.clear_hit()

    def clear_hit(self) -> None:
        self.hit = None

    def handle_click(self, pixel: Pixel) -> None:
        if self._pick_task:
            self._pick_task.cancel()
        self._pick_task = self.app.operations.start_operation("Picking", self._pick_hit(pixel))

    def describe_overlay(self) -> Iterator[Shape]:
        yield from super().describe_overlay()
        if self.hit:
            yield Marker(self.hit.position, Color.GREEN)

    def _get_placements(self) -> object:
        """A hit is outdated once a layer has been moved, added or removed."""
        return [(layer.id, layer.placement) for layer in self.app.engine.layers]

    def _pick_hit(self, pixel: Pixel) -> TaskSteps[None]:
        self.hit = yield from self.app.viewport.pick_pixel(*pixel)
