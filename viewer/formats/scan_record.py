"""Reads the metadata that a converted tileset stores about its source scans."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from viewer.core.errors import escape_control_characters
from viewer.formats.tileset_schema import ConverterExtras
from viewer.geo.source_system import SourceSystem

_MAX_MESSAGE_COUNT, _MAX_MESSAGE_LENGTH = 20, 400


@dataclass(frozen=True)
class ScanRecord:
    system: SourceSystem | None = None
    withheld_count: int = 0
    notes: tuple[str, ...] = ()
    """Messages about the georeferencing of the scans and its accuracy."""
    warnings: tuple[str, ...] = ()
    """Messages about omitted data and possible georeferencing errors."""

    @classmethod
    def from_extras(cls, extras: ConverterExtras) -> ScanRecord:
        withheld = [describe_withheld(extras.withheld_count)] * bool(extras.withheld_count)
        notes, warnings = _sanitize_messages(extras.notes), _sanitize_messages([*withheld, *extras.warnings])
        return cls(extras.source_system, extras.withheld_count, notes, warnings)


def describe_withheld(withheld_count: int) -> str:
    subject = "1 withheld point is" if withheld_count == 1 else f"{withheld_count:,} withheld points are"
    return f"{subject} left out"


def format_named_messages(named_messages: Iterable[tuple[str, str]]) -> list[str]:
    """Return each distinct message of the (name, message) pairs once, prefixed with its first name."""
    names_by_message = defaultdict[str, list[str]](list)
    for name, message in named_messages:
        names_by_message[message].append(name)
    return [
        f"{names[0]}{f' (and {len(names) - 1:,} more)' * (len(names) > 1)}: {message}"
        for message, names in names_by_message.items()
    ]


def _sanitize_messages(messages: list[str]) -> tuple[str, ...]:
    sanitized = [
        escape_control_characters(message[:_MAX_MESSAGE_LENGTH]) for message in messages[:_MAX_MESSAGE_COUNT]
    ]
    omitted_count = len(messages) - len(sanitized)
    return (*sanitized, *[f"{omitted_count:,} more messages are not shown"] * bool(omitted_count))
