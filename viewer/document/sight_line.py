"""A line between two positions, which is tested for obstructions."""

from dataclasses import dataclass

from viewer.document.base import DocumentObject
from viewer.document.values import Position, parse_option, parse_position


@dataclass(frozen=True)
class SightLine(DocumentObject):
    view_key = "sight_lines"

    start: Position
    end: Position

    def __post_init__(self) -> None:
        for name in ("start", "end"):
            vars(self)[name] = parse_option(name, parse_position, getattr(self, name))
