"""Defines the shapes that tools show over the scene. Positions are in world coordinates."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np

from viewer.app.tools.pointer import Pixel
from viewer.core.arrays import Floats
from viewer.geo.view import View

_NEAR_DEPTH_FRACTION = 0.01


class Color(Enum):
    WHITE = auto()
    YELLOW = auto()
    GREEN = auto()
    RED = auto()


@dataclass(frozen=True, eq=False)
class Line:
    start: Floats
    end: Floats
    color: Color = Color.WHITE

    def project_ends(self, view: View) -> tuple[Pixel, Pixel] | None:
        """Return the pixels at the ends of the part that is in front of `view`, or None if no part is."""
        start, end = view.project(self.start), view.project(self.end)
        if (start is None) != (end is None):
            depths = view.to_view(np.array([self.start, self.end]))[:, 2]
            fraction = (depths.max() * _NEAR_DEPTH_FRACTION - depths[0]) / (depths[1] - depths[0])
            clipped = view.project(self.start + (self.end - self.start) * fraction)
            start, end = start or clipped, end or clipped
        return (start, end) if start and end else None


@dataclass(frozen=True, eq=False)
class Marker:
    """A dot, which is larger if it has a `label` or `is_highlighted`."""

    position: Floats
    color: Color = Color.WHITE
    label: str = ""
    is_highlighted: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class Handle(Marker):
    """A marker that can be dragged."""

    key: Any
    """Tells the handle's tool what is being dragged."""
    tooltip: str = ""


@dataclass(frozen=True, eq=False)
class Label:
    position: Floats
    text: str


@dataclass(frozen=True)
class Tooltip:
    """Text at the pointer."""

    text: str


class ShapeBatch:
    """Shapes that are projected together. A tool may keep a large batch from frame to frame."""

    def __init__(self, shapes: Iterable[Line | Marker | Label]) -> None:
        self._shapes = list(shapes)
        ends = [
            (each.start, each.end) if isinstance(each, Line) else (each.position,) * 2
            for each in self._shapes
        ]
        self._ends = np.reshape(ends, (-1, 2, 3))

    def __len__(self) -> int:
        return len(self._shapes)

    def project_shapes(
        self, view: View, margin_px: float
    ) -> Iterator[tuple[Line | Marker | Label, Pixel, Pixel]]:
        """Yield each shape that may be within `margin_px` of `view`, with the pixels of its ends."""
        x, y, depths = view.to_view(self._ends.reshape(-1, 3)).T
        scales, size = view.get_pixels_per_unit(depths), np.array(view.size)
        pixels = (size / 2 + np.column_stack([x * scales, -y * scales])).reshape(-1, 2, 2)
        is_start_in_front, is_end_in_front = depths.reshape(-1, 2).T > 0
        is_near = ((pixels.max(axis=1) > -margin_px) & (pixels.min(axis=1) < size + margin_px)).all(axis=1)
        is_clipped = is_start_in_front != is_end_in_front
        rows = np.flatnonzero(is_clipped | (is_start_in_front & is_near))
        columns = rows.tolist(), is_clipped[rows].tolist(), pixels[rows].reshape(-1, 4).tolist()
        for row, needs_clipping, (start_x, start_y, end_x, end_y) in zip(*columns, strict=True):
            shape = self._shapes[row]
            if not needs_clipping:
                yield shape, (start_x, start_y), (end_x, end_y)
            elif isinstance(shape, Line) and (ends := shape.project_ends(view)):
                yield shape, *ends


type Shape = Line | Marker | Label | ShapeBatch | Tooltip
