"""The tool that adds observers by clicks, and moves them by drags."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from viewer.analysis.observer_placement import find_observer_foot
from viewer.app.commands.command import Command
from viewer.app.operations import OperationQueue
from viewer.app.tools.overlay import Color, Handle, Shape
from viewer.app.tools.pointer import Pixel
from viewer.app.tools.tool import Drag, Tool
from viewer.core import limits
from viewer.core.arrays import Floats
from viewer.core.tasks import TaskSteps
from viewer.document.base import ObjectId
from viewer.document.observer import Observer
from viewer.document.values import DISTANCE_RANGE, ObserverParameters, Position, parse_position

_DEFAULT_EYE_HEIGHT = 1.7
_MAX_DEFAULT_RANGE = 500


class ObserverTool(Tool):
    id, title = "observer", "Add observer"
    description = "Show what is visible from a position"
    prompt = "Click where the observer stands"

    def reset(self) -> None:
        self._last_eye_height: float | None = None

    @property
    def is_enabled(self) -> bool:
        return len(self.app.document.get_objects(Observer)) < limits.MAX_OBSERVERS

    @property
    def current(self) -> Observer | None:
        """The selected observer, or else the first."""
        return next(
            iter(self.app.store.get_selected(Observer) or self.app.document.get_objects(Observer)), None
        )

    def list_commands(self) -> list[Command]:
        remove_command = Command(
            "observer.remove",
            "Remove the observer",
            ("Tools", "Sight"),
            lambda app: app.remove_objects("Remove observer", self.current) if self.current else None,
            is_enabled=lambda app: self.current,
        )
        return [*super().list_commands(), remove_command]

    def get_eye_height(self, observer: Observer | None = None) -> float:
        """A new observer, or one that was given as coordinates, takes the height that was last set."""
        if observer and observer.eye_height is not None:
            return observer.eye_height
        if self._last_eye_height is not None:
            return self._last_eye_height
        return min(_DEFAULT_EYE_HEIGHT, self.app.engine.site.bulk_radius / 10)

    def set_eye_height(self, observer: Observer, eye_height: float, merge_key: Hashable = None) -> None:
        self._move_observer("Change eye height", observer, self._get_foot(observer), eye_height, merge_key)
        self._last_eye_height = eye_height

    def change_parameters(self, observer: Observer, merge_key: Hashable = None, **values: Any) -> None:
        parameters = observer.parameters._replace(**values)
        self.app.update_object(
            f"Change observer {', '.join(values)}", observer, merge_key, parameters=parameters
        )

    def handle_click(self, pixel: Pixel) -> None:
        if (foot := self._find_foot(pixel, self.get_eye_height())) is not None:
            self.app.tools.activate_tool(None)
            self.app.operations.start_operation(
                "Adding the observer", self._add_observer(foot), OperationQueue.EDITS
            )

    def start_drag(self, drag: Drag) -> None:
        self.app.select_object(Observer, drag.handle.key)

    def continue_drag(self, drag: Drag, pixel: Pixel) -> None:
        if observer := self.app.document.find_object(Observer, drag.handle.key):
            eye_height = self.get_eye_height(observer)
            if (foot := self._find_foot(pixel, eye_height)) is not None:
                self._move_observer("Move observer", observer, foot, eye_height, drag)

    def end_drag(self, drag: Drag, pixel: Pixel | None) -> None:
        observer = self.app.document.find_object(Observer, drag.handle.key)
        if observer and observer != drag.start_document.find_object(Observer, observer.id):
            self.app.operations.start_operation("Anchoring", self._update_anchor(observer))

    def describe_overlay(self) -> Iterator[Shape]:
        current = self.current
        for number, observer in enumerate(self.app.document.get_objects(Observer), 1):
            color = Color.YELLOW if observer is current else Color.WHITE
            yield Handle(np.array(observer.parameters.eye), color, str(number), key=observer.id)

    def _find_foot(self, pixel: Pixel, eye_height: float) -> Floats | None:
        viewport, up = self.app.viewport, self.app.engine.site.axes[2]
        return find_observer_foot(viewport.read_position, viewport.view, up, pixel, eye_height)

    def _get_foot(self, observer: Observer) -> Floats:
        return observer.parameters.eye - self.get_eye_height(observer) * self.app.engine.site.axes[2]

    def _get_eye(self, foot: Floats, eye_height: float) -> Position:
        return parse_position(foot + eye_height * self.app.engine.site.axes[2])

    def _move_observer(
        self, label: str, observer: Observer, foot: Floats, eye_height: float, merge_key: Hashable
    ) -> None:
        parameters = observer.parameters._replace(eye=self._get_eye(foot, eye_height))
        self.app.update_object(label, observer, merge_key, parameters=parameters, eye_height=eye_height)

    def _find_anchor(self, foot: Floats) -> TaskSteps[ObjectId | None]:
        """Return the layer at `foot`. The eye may be too high above it to identify that layer."""
        at_foot = Observer(ObserverParameters(parse_position(foot), DISTANCE_RANGE.low))
        return (yield from self.app.workspace.anchor_object(at_foot)).anchor

    def _add_observer(self, foot: Floats) -> TaskSteps[None]:
        eye_height, radius = self.get_eye_height(), float(f"{self.app.engine.site.bulk_radius:.1g}")
        default_range = min(max(radius, DISTANCE_RANGE.low), _MAX_DEFAULT_RANGE)
        parameters = ObserverParameters(self._get_eye(foot, eye_height), default_range)
        anchor = yield from self._find_anchor(foot)
        self.app.add_object("Add observer", Observer(parameters, anchor, eye_height))

    def _update_anchor(self, observer: Observer) -> TaskSteps[None]:
        anchor = yield from self._find_anchor(self._get_foot(observer))
        if self.app.document.find_object(Observer, observer.id) == observer:
            self.app.workspace.amend_document(
                lambda document: document.update_object(observer.id, anchor=anchor)
            )
