"""Defines the errors that are reported to users as one line, without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class ViewerError(Exception):
    """An operation failed. The message names the file and the cause."""


class DataError(ViewerError):
    """A file is missing, is malformed or exceeds a limit."""


class NotFoundError(DataError):
    """A server or an archive has no file with the requested name."""


class UsageError(ViewerError, ValueError):
    """An option or argument has an invalid value."""


class TileWarning(UserWarning):
    """An image or result lacks tiles that failed to load."""


@contextmanager
def prefix_errors(name: object) -> Iterator[None]:
    """Prefix the message of any `DataError`, `UsageError` or `OSError` in the block with `name`.

    A `UsageError` is raised again as a `DataError`, and an `OSError` as a `ViewerError`.
    """
    try:
        yield
    except (DataError, UsageError) as error:
        raise DataError(f"{name}: {error}") from error
    except OSError as error:
        raise ViewerError(f"{name}: {error.strerror or error}") from error


def escape_control_characters(text: str) -> str:
    """Escape unprintable characters, so that `text` cannot control a terminal or forge an output line."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)
