"""Generates timestamped paths that no existing file has."""

import itertools
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from viewer.core.errors import prefix_errors


@contextmanager
def reserve_unique_path(directory: Path, suffix: str) -> Iterator[Path]:
    """Create a new empty file in `directory`, or a subdirectory if `suffix` is empty, and yield its path.

    It is deleted if the block raises an exception.
    """
    with prefix_errors(directory):
        path = next(filter(_create_exclusively, _generate_paths(directory, "tileview", suffix)))
    try:
        yield path
    except BaseException:
        if suffix:
            path.unlink(missing_ok=True)
        else:
            shutil.rmtree(path, ignore_errors=True)
        raise


def find_unused_path(directory: Path, stem: str, suffix: str) -> Path:
    """Return a path in `directory` that does not exist, without creating it."""
    return next(path for path in _generate_paths(directory, stem, suffix) if not path.exists())


def _generate_paths(directory: Path, stem: str, suffix: str) -> Iterator[Path]:
    """Yield STEM-DATE-TIME with `suffix`, and then the same name with -2, -3 and so on."""
    name = f"{stem}-{datetime.now():%Y%m%d-%H%M%S}"
    yield directory.absolute() / f"{name}{suffix}"
    for number in itertools.count(2):
        yield directory.absolute() / f"{name}-{number}{suffix}"


def _create_exclusively(path: Path) -> bool:
    try:
        (path.touch if path.suffix else path.mkdir)(exist_ok=False)
    except FileExistsError:
        return False
    return True
