"""Holds the message that the window shows for a few seconds."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from viewer.core.errors import ViewerError, escape_control_characters

_DISPLAY_SECONDS = 6


class Notifications:
    def __init__(self) -> None:
        self._message, self._expires_at = "", 0.0

    @property
    def message(self) -> str:
        """The latest message, or an empty string once it has expired."""
        return self._message if self.remaining_seconds else ""

    @property
    def remaining_seconds(self) -> float:
        return max(self._expires_at - time.perf_counter(), 0)

    def show_message(self, message: str) -> None:
        self._message, self._expires_at = message, time.perf_counter() + _DISPLAY_SECONDS

    @contextmanager
    def report_errors(self) -> Iterator[None]:
        """Show a `ViewerError` from the block as a message instead of raising it."""
        try:
            yield
        except ViewerError as error:
            self.show_message(str(error))


def print_message(message: str) -> None:
    """Write `message` to standard output. A closed pipe or a full disk must not end the window."""
    with suppress(OSError):
        print(escape_control_characters(message), flush=True)
