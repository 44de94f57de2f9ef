"""A measurement as the user defined it. Its result is computed on demand and never stored."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import count
from typing import Any, Self

import numpy as np

from viewer.core.arrays import Floats
from viewer.core.errors import UsageError
from viewer.document.base import DocumentObject, ObjectId
from viewer.document.layer_motion import LayerMotion
from viewer.document.values import (
    COORDINATE,
    NumberRange,
    Position,
    parse_classes,
    parse_option,
    parse_position,
)
from viewer.geo.planar import compute_heights

WIDTH_RANGE = NumberRange(0.001, 10_000)
MAX_POINT_COUNT = 1000
BASES = {
    "outline": "A smooth surface through the outline's corners",
    "plane": "The plane that fits the corners best",
    "lowest": "Level with the lowest corner",
    "highest": "Level with the highest corner",
}


class MeasurementKind(StrEnum):
    POINT = "point"
    DISTANCE = "distance"
    HEIGHT = "height"
    AREA = "area"
    VOLUME = "volume"
    SECTION = "section"

    @property
    def is_outline(self) -> bool:
        return self in (MeasurementKind.AREA, MeasurementKind.VOLUME)

    @property
    def is_anchored_per_point(self) -> bool:
        """Whether the points may lie on different layers."""
        return self in (MeasurementKind.DISTANCE, MeasurementKind.HEIGHT)

    @property
    def min_point_count(self) -> int:
        return 1 if self == MeasurementKind.POINT else 3 if self.is_outline else 2

    @property
    def max_point_count(self) -> int:
        has_fixed_count = self in (MeasurementKind.POINT, MeasurementKind.HEIGHT)
        return self.min_point_count if has_fixed_count else MAX_POINT_COUNT


@dataclass(frozen=True)
class Measurement(DocumentObject):
    view_key = "measurements"

    kind: MeasurementKind
    points: tuple[Position, ...]
    """The positions in world coordinates."""
    name: str = ""
    base: str | float = "outline"
    """The base of a volume: a key of `BASES`, or a level in meters above the ellipsoid (off the globe, z)."""
    width: float = 1.0
    """The width of a section's corridor, in meters."""
    cell: float | None = None
    """The size, in meters, of the cells in which a volume averages points. None adapts to their density."""
    exclude_classes: tuple[int, ...] | None = None
    """The point classes that a volume leaves out. None means vegetation and noise."""
    layers: tuple[int, ...] | None = None
    """The IDs of the layers that a volume uses. None means the visible ones."""
    anchors: tuple[int, ...] = field(default=(), compare=False)
    """For each point, the ID of the layer that it moves with. It is empty until the engine finds them."""

    def __post_init__(self) -> None:
        if self.kind not in tuple(MeasurementKind):
            raise UsageError(f"there is no measurement {self.kind!r}; there are {', '.join(MeasurementKind)}")
        kind = MeasurementKind(self.kind)
        points = tuple(parse_option("a point", parse_position, each) for each in self.points)
        low, high = kind.min_point_count, kind.max_point_count
        if not low <= len(points) <= high:
            expected = high if low == high else f"{low} to {high}"
            raise UsageError(f"measuring {kind} takes {expected} points, not {len(points)}")
        fields = vars(self)
        fields.update(kind=kind, points=points, name=str(self.name))
        fields["base"] = parse_option("base", _parse_base, self.base)
        fields["width"] = parse_option("width", WIDTH_RANGE, self.width)
        fields["anchors"] = tuple(self.anchors) if len(self.anchors) == len(points) else ()
        optional_parsers = {"cell": WIDTH_RANGE, "exclude_classes": parse_classes, "layers": _parse_layer_ids}
        for name, parse in optional_parsers.items():
            if (value := getattr(self, name)) is not None:
                fields[name] = parse_option(name, parse, value)  # type: ignore[arg-type]

    def get_layer_ids(self) -> tuple[ObjectId, ...]:
        return *self.anchors, *(self.layers or ())

    def get_unanchored_positions(self) -> list[Floats]:
        if self.anchors:
            return []
        points = np.array(self.points)
        return list(points[:, None]) if self.kind.is_anchored_per_point else [points]

    def with_anchors(self, layer_ids: list[ObjectId]) -> Self:
        return replace(self, anchors=tuple(layer_ids * (len(self.points) // len(layer_ids))))

    def follow_layer(self, motion: LayerMotion) -> Self:
        if motion.layer_id not in self.anchors:
            return self
        before, is_anchored = np.array(self.points), np.equal(self.anchors, motion.layer_id)
        after, base = np.where(is_anchored[:, None], motion.move_positions(before), before), self.base
        if not isinstance(base, str):
            depth = compute_heights(before, motion.was_on_globe).mean() - base
            base = float(compute_heights(after, motion.is_on_globe).mean() - depth * motion.scale)
        return replace(self, points=tuple(map(parse_position, after)), base=base)


def generate_name(kind: MeasurementKind, measurements: Iterable[Measurement]) -> str:
    """Return the first name such as "Volume 2" that none of `measurements` has."""
    return find_unused_name(kind, {each.name for each in measurements})[1]


def find_unused_name(
    kind: MeasurementKind, used_names: Container[str], first_number: int = 1
) -> tuple[int, str]:
    """Return the least number from `first_number` whose name is not in `used_names`, and that name."""
    names = ((number, f"{kind.title()} {number}") for number in count(first_number))
    return next((number, name) for number, name in names if name not in used_names)


def _parse_layer_ids(value: Any) -> tuple[int, ...]:
    ids: list[Any] = [
        getattr(layer, "id", layer) for layer in (value if isinstance(value, Iterable) else [value])
    ]
    if not ids or not all(isinstance(each, int) for each in ids):
        raise ValueError("one or more of scene.layers")
    return tuple(sorted(set(ids)))


def _parse_base(value: str | float) -> str | float:
    try:
        return value if value in tuple(BASES) else COORDINATE(value)
    except ValueError:
        raise ValueError(f"a height, or one of {', '.join(BASES)}") from None
