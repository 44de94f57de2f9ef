"""Writes files and directories atomically, so that a failure leaves no partial output."""

import json
import shutil
import signal
import sys
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from viewer.core.errors import ViewerError, prefix_errors


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield an absolute temporary path, which replaces `path` if the block succeeds."""
    with prefix_errors(path):
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = _generate_temporary_path(path.parent)
    try:
        yield temporary_path
        with prefix_errors(path):
            temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes) -> None:
    """Write `data` to `path` atomically, or directly if `path` is not a regular file."""
    with prefix_errors(path):
        if path.exists() and not path.is_file():  # A special file such as /dev/stdout must not be replaced.
            path.write_bytes(data)
            return
        with replace_atomically(path) as temporary_path:
            temporary_path.write_bytes(data)


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, json.dumps(value, indent=2).encode() + b"\n")


@contextmanager
def create_directory_atomically(output_directory: Path) -> Iterator[Path]:
    """Yield an empty temporary directory, whose contents move to `output_directory` if the block succeeds.

    `output_directory` must be absent or empty.
    """
    with prefix_errors(output_directory):
        target = output_directory.resolve()
        _require_empty_directory(output_directory)
        # An existing directory is not replaced: it may be a mount point or a shell's working directory.
        temporary_directory = _generate_temporary_path(
            next(ancestor for ancestor in (target, *target.parents) if ancestor.exists())
        )
    with exit_on_termination_signals():
        try:
            with prefix_errors(output_directory):
                temporary_directory.mkdir()
            yield temporary_directory
            with prefix_errors(output_directory):
                _require_empty_directory(output_directory, temporary_directory)
                if target.exists():
                    _move_contents(temporary_directory, target)
                else:
                    target.parent.mkdir(parents=True, exist_ok=True)
                    temporary_directory.rename(target)
        except OSError as error:
            # An OSError without an errno is a caller's cancellation, not a system error.
            if error.errno is None:
                raise
            raise ViewerError(f"{output_directory}: {error.strerror or error}") from error
        finally:
            shutil.rmtree(temporary_directory, ignore_errors=True)


def _generate_temporary_path(directory: Path) -> Path:
    return directory / f".tileview-{uuid.uuid4().hex}.partial"


def _require_empty_directory(directory: Path, temporary_path: Path | None = None) -> None:
    """Raise `ViewerError` if `directory` contains anything other than `temporary_path`."""
    for entry in directory.iterdir() if directory.exists() else ():
        if temporary_path is None or entry.name != temporary_path.name:
            raise ViewerError(
                f"{directory}: is not empty (it contains {entry.name}); expected a new or empty directory"
            )


def _move_contents(source: Path, target: Path) -> None:
    """Move every entry of `source` into `target`, and move them back if any move fails."""
    # The JSON files refer to the other files, so they are moved last.
    names = sorted((entry.name for entry in source.iterdir()), key=lambda name: name.endswith(".json"))
    try:
        for name in names:
            (source / name).rename(target / name)
    except BaseException:
        for name in names:
            if not (source / name).exists():
                (target / name).rename(source / name)
        raise


@contextmanager
def exit_on_termination_signals() -> Iterator[None]:
    """Turn an unhandled SIGTERM or SIGHUP into `SystemExit`, so that `finally` blocks run."""
    termination_signals = [
        candidate for candidate in signal.Signals if candidate.name in ("SIGTERM", "SIGHUP")
    ]
    is_main_thread = threading.current_thread() is threading.main_thread()
    unhandled_signals = [
        candidate
        for candidate in termination_signals
        if is_main_thread and signal.getsignal(candidate) == signal.SIG_DFL
    ]
    for signal_number in unhandled_signals:
        signal.signal(signal_number, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        for signal_number in unhandled_signals:
            signal.signal(signal_number, signal.SIG_DFL)
