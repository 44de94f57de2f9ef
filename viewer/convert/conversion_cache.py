"""Caches converted files on disk, with one directory for each entry.

An open entry holds a shared lock, and no process removes an entry that is locked.
"""

import hashlib
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from viewer.core.atomic_files import create_directory_atomically
from viewer.core.directories import get_cache_directory
from viewer.core.errors import prefix_errors

MAX_CACHE_BYTES = 16 << 30
# Increment this when a converter's output changes, to invalidate older entries.
_VERSION = 3
# These names, and the formats of both digests, are stored in users' caches.
_LOCK_FILE, _TILES_DIRECTORY, _MANIFEST_DIGEST_FILE = "lock", "tiles", "seal"


class ConversionCacheEntry:
    """Locks the directory for `key` until `close`. If the cache is unusable, it uses a temporary one."""

    def __init__(self, key: str) -> None:
        self._resources = ExitStack()
        key_digest = hashlib.sha256(f"({_VERSION}, ({key},))".encode()).hexdigest()
        self.directory = _get_cache_root() / key_digest[:32]
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            self._resources.enter_context(_lock_entry(self.directory, "BEGIN"))
            os.utime(self.directory)
        except OSError, sqlite3.Error:
            self._switch_to_temp_directory()

    def close(self) -> None:
        self._resources.close()

    def create_scratch_directory(self) -> Path:
        """Return an empty directory, which `close` deletes."""
        try:
            return self._create_temp_directory(self.directory)
        except OSError:
            self._switch_to_temp_directory()
        with prefix_errors(self.directory):
            return self._create_temp_directory(self.directory)

    def find_tileset(self) -> Path | None:
        """Return the path of the cached tileset, or None if any of its files is missing or modified."""
        tiles_directory = self.directory / _TILES_DIRECTORY
        with suppress(OSError):
            stored_digest = (tiles_directory / _MANIFEST_DIGEST_FILE).read_bytes()
            if stored_digest == _compute_manifest_digest(tiles_directory):
                return tiles_directory / "tileset.json"
        return None

    @contextmanager
    def stage_tileset(self) -> Iterator[Path]:
        """Yield an empty directory, whose contents become the cached tileset if the block succeeds."""
        staged_directory = self.create_scratch_directory() / _TILES_DIRECTORY
        with create_directory_atomically(staged_directory) as output_directory:
            yield output_directory
            (output_directory / _MANIFEST_DIGEST_FILE).write_bytes(_compute_manifest_digest(output_directory))
        with prefix_errors(self.directory):
            self._commit_tileset(staged_directory)
        evict_entries()

    def _commit_tileset(self, staged_directory: Path) -> None:
        """Move `staged_directory` into the entry. If another process wins the race, its tileset is used."""
        tiles_directory = self.directory / _TILES_DIRECTORY
        if tiles_directory.exists() and not self.find_tileset():
            with suppress(FileNotFoundError):
                tiles_directory.rename(staged_directory.with_name("damaged"))
        try:
            staged_directory.rename(tiles_directory)
        except OSError:
            if not self.find_tileset():
                raise

    def _switch_to_temp_directory(self) -> None:
        with prefix_errors("neither the cache nor a temporary directory is writable"):
            self.directory = self._create_temp_directory(None)

    def _create_temp_directory(self, parent: Path | None) -> Path:
        directory = tempfile.TemporaryDirectory(prefix="tileview-", dir=parent, ignore_cleanup_errors=True)
        return Path(self._resources.enter_context(directory))


def evict_entries() -> None:
    """Remove incomplete entries, and the least recently opened ones beyond `MAX_CACHE_BYTES`."""
    total_bytes = 0
    with suppress(OSError):
        for directory in sorted(_get_cache_root().iterdir(), key=os.path.getmtime, reverse=True):
            entry_bytes = sum(stat.st_size for _, stat in _list_file_stats(directory / _TILES_DIRECTORY))
            should_evict = total_bytes + entry_bytes > MAX_CACHE_BYTES or not entry_bytes
            if not (should_evict and _remove_entry(directory)):
                total_bytes += entry_bytes


def _remove_entry(directory: Path) -> bool:
    """Remove the entry in `directory`. Return False, and keep it, if it is locked."""
    try:
        with _lock_entry(directory, "BEGIN EXCLUSIVE"):
            (directory / _TILES_DIRECTORY / _MANIFEST_DIGEST_FILE).unlink(missing_ok=True)
    except sqlite3.OperationalError:
        return False
    except sqlite3.DatabaseError:
        pass  # No process can hold a lock on a corrupt lock file.
    shutil.rmtree(directory, ignore_errors=True)
    return True


@contextmanager
def _lock_entry(directory: Path, begin_statement: str) -> Iterator[None]:
    """Hold an SQLite lock, which is portable, can be shared, and is released when its process exits."""
    with closing(
        sqlite3.connect(directory / _LOCK_FILE, timeout=0, isolation_level=None, check_same_thread=False)
    ) as connection:
        connection.execute(begin_statement)
        connection.execute("SELECT count(*) FROM sqlite_master")
        yield


def _get_cache_root() -> Path:
    return get_cache_directory().absolute() / "converted"


def _list_file_stats(directory: Path) -> list[tuple[str, os.stat_result]]:
    paths = (path for path in directory.rglob("*") if path.name != _MANIFEST_DIGEST_FILE and path.is_file())
    return sorted((path.relative_to(directory).as_posix(), path.stat()) for path in paths)


def _compute_manifest_digest(directory: Path) -> bytes:
    manifest = [(name, stat.st_size, stat.st_mtime_ns) for name, stat in _list_file_stats(directory)]
    return hashlib.sha256(repr(manifest).encode()).digest()
