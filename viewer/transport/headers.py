"""Parses the request headers that users supply. They are secrets, so no error message includes them."""

import os
import re
from collections.abc import Iterable, Mapping

from viewer.core.errors import UsageError
from viewer.transport import uris

type Headers = str | Iterable[str] | Mapping[str, str] | None

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_INVALID_VALUE_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")


def parse_headers(value: Headers, locations: Iterable[str | os.PathLike[str]]) -> dict[str, str]:
    """Validate the headers in `value` for the sources at `locations`. The last of duplicate names applies."""
    headers: dict[str, tuple[str, str]] = {}
    for number, (name, header_value) in enumerate(_to_pairs(value), start=1):
        if not (
            isinstance(name, str) and isinstance(header_value, str) and _HEADER_NAME.fullmatch(name.strip())
        ):
            raise UsageError(f"header {number} is not of the form 'Name: value'")
        if _INVALID_VALUE_CHARACTER.search(header_value.strip()):
            raise UsageError(f"header {number} has a line break or a control character in its value")
        headers[name.strip().lower()] = (name.strip(), header_value.strip())
    origins = {uris.get_origin(os.fspath(location)) for location in locations} - {None}
    if headers and len(origins) > 1:
        raise UsageError(
            f"headers are sent to one server only, but the sources are on {len(origins)}"
            " (a server is identified by its scheme, host and port)"
        )
    return dict(headers.values())


def _to_pairs(value: Headers) -> list[tuple[object, object]]:
    if value is None:
        return []
    if isinstance(value, Mapping):
        return list(value.items())
    if not isinstance(value, Iterable):
        raise UsageError(
            f"headers has type {type(value).__name__}; expected 'Name: value', a list of those, or a mapping"
        )
    return [_split_header_line(line) for line in ([value] if isinstance(value, str) else value)]


def _split_header_line(line: object) -> tuple[object, object]:
    """Return the name and the value. A malformed `line` gives None for both, which the caller rejects."""
    if not isinstance(line, str) or ":" not in line:
        return None, None
    name, _, header_value = line.partition(":")
    return name, header_value
