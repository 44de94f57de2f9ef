"""Stores the recently opened sources. The list is expendable, so an unusable directory is not an error."""

from collections.abc import Iterable
from contextlib import suppress

from viewer.core.atomic_files import write_json
from viewer.core.directories import get_state_directory
from viewer.core.errors import ViewerError
from viewer.formats.decoding import decode_json
from viewer.transport import uris

_MAX_COUNT = 8
_FILE_NAME = "recent.json"


def read_recent_files() -> list[str]:
    with suppress(OSError, ViewerError):
        return decode_json((get_state_directory() / _FILE_NAME).read_bytes(), list[str], "list")
    return []


def add_recent_files(sources: Iterable[str]) -> None:
    """Put the display names of `sources`, which contain no credentials, at the top of the list."""
    names = [uris.get_display_name(uris.to_tileset_uri(source)) for source in sources]
    with suppress(ViewerError):
        unique_names = list(dict.fromkeys([*names, *read_recent_files()]))
        write_json(get_state_directory() / _FILE_NAME, unique_names[:_MAX_COUNT])
