"""Converts point cloud scans to tilesets. Importing it does not import py3dtiles, laspy or pyproj."""

import pkgutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from viewer.core import child_process
from viewer.core.atomic_files import create_directory_atomically
from viewer.core.errors import ViewerError, prefix_errors
from viewer.core.tasks import ProgressCallback, ignore_progress
from viewer.formats.scans.detection import detect_scan_format, is_scan, list_directory_files
from viewer.formats.scans.options import ScanOptions

__all__ = ["ScanOptions", "call_reader", "convert_scans", "is_scan", "preview_scan"]


def convert_scans(
    inputs: Sequence[Path], output_directory: Path, options: ScanOptions, on_progress: ProgressCallback
) -> list[str]:
    """Convert `inputs`, which are scans or directories of scans, and return messages for the user.

    `output_directory` must be absent or empty, and is written atomically. Any thread may call this function.
    `on_progress` is called ten times a second, and cancels the conversion by raising.
    """
    with create_directory_atomically(output_directory) as staging_directory:
        if isinstance(options.geoid, Path):  # The child process has a different working directory.
            options = replace(options, geoid=options.geoid.absolute())
        arguments = ([path.absolute() for path in inputs], staging_directory, options)
        with _prefix_crash_error(inputs):
            return child_process.run_in_child_process(
                "viewer.convert.scans.job:write_conversion", arguments, staging_directory, on_progress
            )


def preview_scan(path: Path, output_directory: Path, options: ScanOptions) -> bool:
    """Write a one-tile sample of `path` to `output_directory`, and return whether it has every point."""
    with create_directory_atomically(output_directory) as staging_directory:
        arguments = path.absolute(), staging_directory, options
        return call_reader("viewer.convert.scans.job:write_preview", path, arguments, staging_directory)


def call_reader(
    function: str, path: Path, arguments: tuple[Any, ...], cleanup_directory: Path | None = None
) -> Any:
    """Call `function` as `run_in_child_process` does, but in-process if no decoder can abort on `path`."""
    with prefix_errors(path):
        files = list_directory_files(path) if path.is_dir() else [path]
        needs_child = len(files) > 1 or any(detect_scan_format(file).has_native_decoder for file in files)
    if needs_child:
        with _prefix_crash_error([path]):
            return child_process.run_in_child_process(function, arguments, cleanup_directory, ignore_progress)
    return pkgutil.resolve_name(function)(*arguments, ignore_progress)


@contextmanager
def _prefix_crash_error(inputs: Sequence[Path]) -> Iterator[None]:
    try:
        yield
    except child_process.CrashError as error:
        suffix = f" (or one of {len(inputs) - 1:,} more)" if len(inputs) > 1 else ""
        raise ViewerError(f"{inputs[0]}{suffix}: {error}") from error
