"""The output of the `tileview` command: reports, messages, progress, errors and exit codes."""

import errno
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import takewhile
from typing import Any, TextIO

import click

from viewer.core.diagnostics import Failure
from viewer.core.errors import UsageError, ViewerError, escape_control_characters
from viewer.core.tasks import ProgressCallback, ignore_progress

FAILED, USAGE_ERROR, TILES_FAILED, INTERRUPTED = 1, 2, 3, 130

# Windows reports a closed pipe as EINVAL.
_CLOSED_PIPE_ERRORS = (errno.EPIPE, errno.EINVAL)


class CommandError(Exception):
    """Carries its `__cause__` through Click, which would otherwise exit without reporting it."""


def run_command(command: Callable[[], int | None], arguments: Sequence[str]) -> int:
    """Call `command` and return the exit code. `--json` and `--debug` in `arguments` apply to its errors."""
    # The parser's own errors need these options too, so they are not taken from its result.
    options = set(takewhile(lambda argument: argument != "--", arguments))
    try:
        exit_code = command() or 0
    except (Exception, KeyboardInterrupt) as caught:
        error = caught.__cause__ if isinstance(caught, CommandError) and caught.__cause__ else caught
        message, exit_code = _describe_error(error)
        if "--json" in options:
            with suppress(ViewerError):
                print_report({"error": message, "exit_code": exit_code})
        if isinstance(error, click.ClickException):
            with _guard_stream(sys.stderr):
                error.show()
        elif "--debug" in options and exit_code != INTERRUPTED:
            raise
        elif exit_code != INTERRUPTED:
            print_message(message)
    for stream in (sys.stdout, sys.stderr):
        with suppress(ViewerError), _guard_stream(stream):
            pass  # Output that the window could not write is still buffered, and would fail again at exit.
    return exit_code


def print_report(report: dict[str, Any] | list[str] | bytes) -> None:
    """Write to stdout: a dictionary as JSON, a list as lines, and bytes unchanged."""
    with _guard_stream(sys.stdout):
        if isinstance(report, dict):
            print(json.dumps(report, indent=2))
        elif isinstance(report, list):
            print("\n".join(map(escape_control_characters, report)))
        elif sys.stdout:
            sys.stdout.buffer.write(report)


def print_message(message: str) -> None:
    if sys.stderr:
        with _guard_stream(sys.stderr):
            print(f"tileview: {escape_control_characters(message)}", file=sys.stderr)


def report_failures(failures: list[Failure]) -> None:
    """Name each of `failures` on stderr, and exit with `TILES_FAILED` if there are any."""
    for failure in failures:
        print_message(f"{failure.tile}: {failure.cause}")
    if failures:
        raise click.exceptions.Exit(TILES_FAILED)


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Show a progress bar on stderr, if that is a terminal."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield ignore_progress
        return
    from rich.console import Console
    from rich.progress import Progress as Bar

    with Bar(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("")
        yield lambda description, completed, total: bar.update(
            task, description=description, completed=completed, total=total
        )


def _describe_error(error: BaseException) -> tuple[str, int]:
    """Return the message and the exit code for `error`."""
    if isinstance(error, KeyboardInterrupt):
        return "interrupted", INTERRUPTED
    if isinstance(error, click.ClickException):
        return error.format_message(), error.exit_code
    if isinstance(error, ViewerError):
        return str(error), USAGE_ERROR if isinstance(error, UsageError) else FAILED
    return f"unexpected {type(error).__name__}: {error} (--debug shows more)", FAILED


@contextmanager
def _guard_stream(stream: TextIO | None) -> Iterator[None]:
    """Flush `stream` after the block. Once a write fails, all its output is discarded.

    A closed pipe is not an error, and neither is any failure of stderr, where it could not be reported.
    """
    try:
        yield
        if stream:
            stream.flush()
    except OSError as error:
        assert stream
        null_descriptor = os.open(os.devnull, os.O_WRONLY)
        os.dup2(null_descriptor, stream.fileno())
        os.close(null_descriptor)
        if stream is sys.stdout and error.errno not in _CLOSED_PIPE_ERRORS:
            raise ViewerError(f"standard output: {error.strerror}") from error
