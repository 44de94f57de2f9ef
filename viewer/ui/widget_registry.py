"""Records the name and the rectangle of each widget, so that tests can find widgets by name."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from imgui_bundle import imgui


class Widget(NamedTuple):
    kind: str
    path: str
    """The names of the enclosing scopes and of the widget, such as "Layers/ground/Zoom"."""
    rectangle: tuple[float, float, float, float]
    """Left, top, right and bottom, in window coordinates."""


class WidgetRegistry:
    """Nothing is recorded unless `is_enabled`. Widgets that are scrolled out of view are left out."""

    def __init__(self) -> None:
        self.is_enabled = False
        self.widgets: list[Widget] = []
        self._scope_names: list[str] = []

    def start_frame(self) -> None:
        self.widgets = []

    def record_last_item(self, kind: str, label: str) -> None:
        """Record the last ImGui item under its `label`, or under its ID if it has "###" or no text."""
        if self.is_enabled and imgui.is_item_visible():
            name = label.partition("###")[2] or label.removeprefix("##").partition("##")[0]
            low, high = imgui.get_item_rect_min(), imgui.get_item_rect_max()
            self.widgets.append(
                Widget(kind, "/".join([*self._scope_names, name]), (low.x, low.y, high.x, high.y))
            )

    @contextmanager
    def enter_scope(self, name: str, scope_id: int | None = None) -> Iterator[None]:
        """Put the block's widgets under `name`. Give a `scope_id` if `name` is not unique and constant."""
        imgui.push_id(name if scope_id is None else str(scope_id))
        self._scope_names.append(name)
        try:
            yield
        finally:
            self._scope_names.pop()
            imgui.pop_id()


REGISTRY = WidgetRegistry()
