"""The tools that add measurements by clicks, and move their points by drags."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from viewer.analysis.corner_height import remove_pick_bias
from viewer.app.operations import OperationQueue, wait_until
from viewer.app.tools.overlay import Color, Handle, Label, Line, Marker, Shape, ShapeBatch
from viewer.app.tools.pointer import Pixel, measure_pixel_distance
from viewer.app.tools.tool import Drag, Tool
from viewer.core.arrays import Floats
from viewer.core.tasks import Task, TaskSteps
from viewer.document.base import DocumentObject, ObjectId
from viewer.document.measurement import BASES, WIDTH_RANGE, Measurement, MeasurementKind, generate_name
from viewer.document.values import parse_position
from viewer.geo.planar import compute_heights
from viewer.reports.measurement_text import format_summary

if TYPE_CHECKING:
    from viewer.app.application import Application

_SECTION_LENGTH_PER_WIDTH = 200


@dataclass(eq=False)
class DraftPoint:
    """`position` is from the depth buffer until `pick_task` has read the exact one from the tile's file."""

    position: Floats
    pick_task: Task[Floats | None] | None = None

    @property
    def is_picking(self) -> bool:
        return bool(self.pick_task and not self.pick_task.is_done)


class MeasurementTool(Tool):
    """Adds, shows and edits the measurements of one `kind`."""

    kind: ClassVar[MeasurementKind]
    max_click_count: ClassVar[int | None] = None
    """The number of points that ends the tool, if that is less than the kind's maximum."""

    def reset(self) -> None:
        self._draft: list[DraftPoint] = []
        self._submitted_drafts: list[list[DraftPoint]] = []
        # The displayed positions of dragged points, by measurement and index, until their edit is applied.
        self._moved_points: dict[tuple[ObjectId | None, int], Floats] = {}
        # The shapes of the measurements that are not being edited, and the objects that they derive from.
        self._batch, self._batch_inputs = ShapeBatch([]), list[object]()

    @property
    def has_points(self) -> bool:
        return bool(self._draft)

    def deactivate(self) -> None:
        """However the tool is left, the clicked points become a measurement if there are enough."""
        draft, self._draft = self._draft, []
        self.submit_draft(draft)

    def handle_click(self, pixel: Pixel) -> None:
        app, draft = self.app, self._draft
        closing_points = draft[-1:] + draft[:1] * self.kind.is_outline
        distances = [
            measure_pixel_distance(app.viewport.view, each.position, pixel) for each in closing_points
        ]
        if any(distance <= app.tools.handle_radius for distance in distances):
            if len(draft) >= self.kind.min_point_count:
                app.tools.activate_tool(None)
        elif not self._is_draft_full and (position := app.viewport.read_position(*pixel)) is not None:
            draft.append(point := DraftPoint(position))
            on_done = partial(self._finish_pick, draft, point)
            point.pick_task = app.operations.start_operation(
                "Picking", self._pick_position(pixel), None, on_done
            )

    def remove_last_point(self) -> None:
        _cancel_picks([self._draft.pop()])

    def submit_draft(self, draft: list[DraftPoint]) -> None:
        """Add a measurement once the points of `draft` are exact and their layers are known."""
        if len(draft) < self.kind.min_point_count:
            _cancel_picks(draft)
            return

        def release_draft(task: Task[None]) -> None:
            self._submitted_drafts = [each for each in self._submitted_drafts if each is not draft]
            _cancel_picks(draft)

        self._submitted_drafts.append(draft)
        steps = self._add_measurement(draft)
        self.app.operations.start_operation(
            f"Adding the {self.kind}", steps, OperationQueue.EDITS, release_draft
        )

    def list_unfinished_objects(self) -> list[DocumentObject]:
        drafts = [*self._submitted_drafts, self._draft]
        return [self._create_measurement(each) for each in drafts if len(each) >= self.kind.min_point_count]

    def continue_drag(self, drag: Drag, pixel: Pixel) -> None:
        if (position := self.app.viewport.read_position(*pixel)) is not None:
            self._moved_points[drag.handle.key] = position

    def end_drag(self, drag: Drag, pixel: Pixel | None) -> None:
        key, operations = drag.handle.key, self.app.operations
        if pixel is None or key not in self._moved_points:
            self._moved_points.pop(key, None)
            return
        pick_task = operations.start_operation("Picking", self._pick_position(pixel))

        def release_point(task: Task[None]) -> None:
            self._moved_points.pop(key, None)
            pick_task.cancel()

        steps = self._move_point(*key, pick_task=pick_task)
        operations.start_operation("Moving the point", steps, OperationQueue.EDITS, release_point)

    def describe_overlay(self) -> Iterator[Shape]:
        app, selected = self.app, get_selected_measurement(self.app)
        edited_ids = {selected.id if selected else None, *(object_id for object_id, _ in self._moved_points)}
        measurements = [each for each in app.document.get_objects(Measurement) if each.kind is self.kind]
        yield from self._describe_unedited([each for each in measurements if each.id not in edited_ids])
        for measurement in measurements:
            if measurement.id in edited_ids:
                yield from self._describe_measurement(measurement, measurement is selected)
        for draft in self._submitted_drafts:
            yield from self._describe_outline([point.position for point in draft], Color.YELLOW)
        if positions := [point.position for point in self._draft]:
            pointer = app.tools.pointer
            if pointer and (hovered := app.positions.poll_position("pointer", pointer)) is not None:
                positions.append(hovered)
            yield from self._describe_outline(positions, Color.YELLOW)

    @property
    def _is_draft_full(self) -> bool:
        return len(self._draft) == (self.max_click_count or self.kind.max_point_count)

    def _pick_position(self, pixel: Pixel) -> TaskSteps[Floats | None]:
        if not (hit := (yield from self.app.viewport.pick_pixel(*pixel))):
            return None
        if self.kind == MeasurementKind.VOLUME and hit.kind == "point":
            return (yield from remove_pick_bias(self.app.engine.create_analysis_context(), hit.position))
        return hit.position

    def _finish_pick(self, draft: list[DraftPoint], point: DraftPoint, task: Task[Floats | None]) -> None:
        if task.result is not None:
            point.position = task.result
        elif point in draft:
            draft.remove(point)
        if draft is self._draft and self._is_draft_full and not any(each.is_picking for each in draft):
            self.app.tools.activate_tool(None)

    def _add_measurement(self, draft: list[DraftPoint]) -> TaskSteps[None]:
        yield from wait_until(lambda: not any(point.is_picking for point in draft))
        if len(draft) >= self.kind.min_point_count:
            measurement = yield from self.app.workspace.anchor_object(self._create_measurement(draft))
            self.app.add_object(f"Add {self.kind}", measurement)

    def _create_measurement(self, draft: list[DraftPoint]) -> Measurement:
        name = generate_name(self.kind, self.app.document.get_objects(Measurement))
        measurement = Measurement(self.kind, tuple(parse_position(point.position) for point in draft), name)
        if self.kind != MeasurementKind.SECTION:
            return measurement
        width = float(
            f"{np.linalg.norm(draft[-1].position - draft[0].position) / _SECTION_LENGTH_PER_WIDTH:.1g}"
        )
        return replace(measurement, width=min(max(width, WIDTH_RANGE.low), WIDTH_RANGE.high))

    def _move_point(
        self, object_id: ObjectId, index: int, *, pick_task: Task[Floats | None]
    ) -> TaskSteps[None]:
        app = self.app
        yield from wait_until(lambda: pick_task.is_done)
        if pick_task.result is not None and (current := app.document.find_object(Measurement, object_id)):
            points = (*current.points[:index], parse_position(pick_task.result), *current.points[index + 1 :])
            moved = yield from app.workspace.anchor_object(replace(current, points=points, anchors=()))
            app.update_object(f"Move {self.kind} point", current, points=moved.points, anchors=moved.anchors)

    def _describe_unedited(self, measurements: list[Measurement]) -> Iterator[ShapeBatch]:
        if not measurements:
            return
        engine = self.app.engine
        results = (engine.analyses.get_result(each.id) for each in measurements)
        inputs = [engine.site, engine.coordinates, *measurements, *results]
        if len(inputs) != len(self._batch_inputs) or not all(
            map(operator.is_, inputs, self._batch_inputs, strict=True)
        ):
            shapes = (shape for each in measurements for shape in self._describe_measurement(each, False))
            self._batch, self._batch_inputs = ShapeBatch(shapes), inputs
        yield self._batch

    def _describe_measurement(
        self, measurement: Measurement, is_selected: bool
    ) -> Iterator[Line | Marker | Label]:
        app, positions = self.app, list(np.array(measurement.points))
        if self._moved_points:
            positions = [
                self._moved_points.get((measurement.id, i), each) for i, each in enumerate(positions)
            ]
        draggable_id = measurement.id if is_selected and not app.tools.active else None
        yield from self._describe_outline(
            positions, Color.YELLOW if is_selected else Color.WHITE, draggable_id
        )
        if self.kind == MeasurementKind.SECTION:
            text = measurement.name
        else:
            text = format_summary(measurement, app.get_outcome(measurement), app.engine.coordinates)
        yield Label(np.mean(positions, axis=0), text)

    def _describe_outline(
        self, positions: list[Floats], color: Color, draggable_id: ObjectId | None = None
    ) -> Iterator[Line | Marker]:
        path = positions + positions[:1] * self.kind.is_outline
        if self.kind == MeasurementKind.HEIGHT and len(positions) == 2:
            up = self.app.engine.site.get_up_vector(positions[0])
            low, high = sorted(positions, key=lambda position: float(position @ up))
            path = [low, high - up * ((high - low) @ up), high]
        for start, end in pairwise(path):
            yield Line(start, end, color)
        for index, position in enumerate(positions):
            is_section_end = self.kind == MeasurementKind.SECTION and index in (0, len(positions) - 1)
            label = "AB"[index > 0] if is_section_end else ""
            if draggable_id is None:
                yield Marker(position, color, label)
            else:
                yield Handle(position, color, label, key=(draggable_id, index))


class DistanceTool(MeasurementTool):
    id, title, shortcut, kind = "distance", "Distance", "M", MeasurementKind.DISTANCE
    description = "Length along a line, with its horizontal and vertical parts"
    prompt = "Click along the line; Enter or a double click ends it"


class HeightTool(MeasurementTool):
    id, title, shortcut, kind = "height", "Height", "H", MeasurementKind.HEIGHT
    description = "How far one point is above another"
    prompt = "Click the foot, then the top"


class AreaTool(MeasurementTool):
    id, title, shortcut, kind = "area", "Area", "N", MeasurementKind.AREA
    description = "Area and perimeter in plan"
    prompt = "Click the area's corners; Enter or a double click closes it"


class VolumeTool(MeasurementTool):
    id, title, shortcut, kind = "volume", "Volume", "V", MeasurementKind.VOLUME
    description = "Cut and fill inside an outline, against a base"
    prompt = "Click around the pile's foot; Enter or a double click closes it"


class SectionTool(MeasurementTool):
    id, title, shortcut, kind = "section", "Section", "X", MeasurementKind.SECTION
    description = "A cross-section along a line, as a plot and as CSV"
    prompt = "Click the section's two ends"
    max_click_count = 2


def get_selected_measurement(app: Application) -> Measurement | None:
    return next(iter(app.store.get_selected(Measurement)), None)


def set_volume_base(app: Application, measurement: Measurement, name: str) -> None:
    """Use the base `name` or, if it is not in `BASES`, a level that starts at the lowest corner."""
    min_height = compute_heights(np.array(measurement.points), app.engine.site.is_on_globe).min()
    app.update_object("Change volume base", measurement, base=name if name in BASES else round(min_height, 3))


def _cancel_picks(draft: list[DraftPoint]) -> None:
    for point in draft.copy():
        if point.pick_task:
            point.pick_task.cancel()
