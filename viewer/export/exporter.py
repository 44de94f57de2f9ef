"""Defines the interface of an export file format."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from viewer.core.atomic_files import write_atomically
from viewer.core.errors import ViewerError


@dataclass(frozen=True)
class Exporter[T]:
    """A file format for data of type `T`. `viewer.export.registry` lists the formats."""

    name: str
    suffixes: tuple[str, ...]
    """The lowercase file name suffixes that select this format. The first is the default."""
    encode: Callable[[T], bytes]

    def write(self, path: Path, data: T, overwrite: bool = False) -> None:
        """Write `data` to `path` atomically. An existing file is an error unless `overwrite` is true."""
        if path.exists() and not overwrite:
            raise ViewerError(f"{path}: the file exists; choose another path, or pass overwrite=True")
        write_atomically(path, self.encode(data))
