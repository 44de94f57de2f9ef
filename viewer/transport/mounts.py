"""Mounts each open archive as a directory at its own URI, as in a.3tz/tiles/1.b3dm."""

import posixpath
import re
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol
from urllib.parse import quote

from viewer.core.errors import DataError, NotFoundError
from viewer.transport import references, uris
from viewer.transport.archive import ZipArchive, is_zip
from viewer.transport.uris import ROOT_TILESET

MAX_IN_MEMORY_BYTES = 2 << 30
"""This limits the total memory of the downloaded and nested archives of one source."""

MAGIC_SIZE = 16
_SQLITE_MAGIC = b"SQLite format 3\0"
_ARCHIVE_SUFFIX = r"\.(?:3tz|3dtiles|zip)"
_ARCHIVE_PATH = re.compile(rf"{_ARCHIVE_SUFFIX}(/|$)", re.IGNORECASE)
_ESCAPED_TRAVERSAL = re.compile(r"%2f|%5c|%2e\.|\.%2e|%2e%2e", re.IGNORECASE)
_MEMBER_URI = re.compile(rf"(\w+://[^/]*/.*{_ARCHIVE_SUFFIX})/", re.IGNORECASE)


class Archive(Protocol):
    @property
    def members(self) -> Mapping[str, object]: ...

    def read(self, name: str) -> bytes: ...


@dataclass(frozen=True, repr=False)
class Mount:
    archive: Archive
    address: str
    query: str
    """Member URIs include the query, since it may be the only difference between two remote archives."""
    archive_uri: str
    """This is the archive's URI after any redirect, and the base of references to other archives."""
    parent: Mount | None
    """This is the mount of the archive that contains this one, if any."""

    @cached_property
    def root_names(self) -> list[str]:
        """These are the names of the members that could be the root tileset."""
        if ROOT_TILESET in self.archive.members:
            return [ROOT_TILESET]
        return [name for name in self.archive.members if name.partition("/")[2] == ROOT_TILESET]

    def read(self, uri: str) -> tuple[bytes, str]:
        """Return the bytes and URI of the member at `uri`. The archive's own URI selects its root tileset."""
        path = self._get_member_path(uri)
        name = self._find_member(path) if path else self._get_root_name()
        return self.archive.read(name), uris.with_query(f"{self.address}/{quote(name)}", self.query)

    def resolve(self, base: str, reference: str) -> str | None:
        """Return the member URI for the normalized `reference`, or None if it points outside the archive."""
        if reference.startswith("/") and not reference.startswith("//"):
            root_name = self.root_names[0] if len(self.root_names) == 1 else ROOT_TILESET
            base, reference = f"{self.address}/{quote(root_name)}", f".{reference}"
        target = uris.split_query(references.resolve_reference(base, reference))[0]
        return uris.with_query(target, self.query) if target.startswith(f"{self.address}/") else None

    def rebase_reference(self, base: str, reference: str) -> str:
        """Make a `reference` from the member `base` to another archive relative to `archive_uri`."""
        path, query = uris.split_query(reference)
        directory = posixpath.dirname(self._get_member_path(base))
        rebased = posixpath.normpath(posixpath.join("archive", directory, path))
        is_relative = not path.startswith("/") and ":" not in path.partition("/")[0]
        if not is_relative or _ESCAPED_TRAVERSAL.search(rebased) or not _ARCHIVE_PATH.search(rebased):
            raise DataError(
                "a file in an archive cannot refer to anything outside it, "
                "except by a relative path to another .3tz, .3dtiles or .zip"
            )
        return uris.with_query(f"./{rebased}", query)

    def _get_member_path(self, uri: str) -> str:
        return uris.split_query(uri)[0][len(self.address) + 1 :]

    def _get_root_name(self) -> str:
        if not self.root_names:
            raise DataError(f"the archive has no {ROOT_TILESET} at its root or in a top-level directory")
        if (count := len(self.root_names)) > 1:
            raise DataError(
                f"the archive has no {ROOT_TILESET} at its root, and {count} in top-level directories; "
                "expected one"
            )
        return self.root_names[0]

    def _find_member(self, escaped_path: str) -> str:
        for name in references.iter_path_variants(escaped_path):
            if name in self.archive.members:
                references.record_path_violation(escaped_path, name)
                return name
        raise NotFoundError("no such file in the archive")


class MountTable:
    def __init__(self) -> None:
        self._mounts: dict[tuple[str, str], Mount] = {}
        self._in_memory_bytes = 0
        self._lock = threading.Lock()

    def find_containing_mount(self, uri: str) -> Mount | None:
        if not self._mounts or uri.startswith("data:"):
            return None
        address, query = _get_mount_key(uri)
        while address:
            if mount := self._mounts.get((address, query)):
                return mount
            address = address.rpartition("/")[0]
        return None

    def get_mount(self, archive_uri: str) -> Mount | None:
        return self._mounts.get(_get_mount_key(archive_uri))

    def add(self, uri: str, storage: Path | bytes, final_uri: str | None = None) -> Mount | None:
        """Mount the archive in `storage` at `uri`. Return None for a SOG, which has its own reader."""
        key, added_bytes = _get_mount_key(uri), len(storage) if isinstance(storage, bytes) else 0
        with self._lock:
            if key not in self._mounts:
                archive = _open_archive(storage)
                if "meta.json" in archive.members and ROOT_TILESET not in archive.members:
                    return None
                if self._in_memory_bytes + added_bytes > MAX_IN_MEMORY_BYTES:
                    raise DataError(
                        f"archives in memory would exceed the limit of {MAX_IN_MEMORY_BYTES >> 20} MB"
                    )
                self._in_memory_bytes += added_bytes
                self._mounts[key] = Mount(archive, *key, final_uri or uri, self.find_containing_mount(uri))
            return self._mounts.get(key)

    def clear(self) -> None:
        self._mounts = {}


def is_archive(header: bytes) -> bool:
    """Return whether a file is an archive. `header` has at least its first `MAGIC_SIZE` bytes."""
    return is_zip(header) or header.startswith(_SQLITE_MAGIC)


def get_archive_uri(uri: str) -> str | None:
    """Return the URI of the innermost archive that `uri` treats as a directory, by file extension."""
    address, query = uris.split_query(uri)
    match = _MEMBER_URI.match(address)
    return uris.with_query(match[1], query) if match else None


def _open_archive(storage: Path | bytes) -> Archive:
    if isinstance(storage, Path):
        with storage.open("rb") as file:
            header = file.read(MAGIC_SIZE)
    else:
        header = storage
    if is_zip(header):
        return ZipArchive(storage)
    # The late import keeps sqlite3 out of start-up.
    from viewer.transport.sqlite_package import SqlitePackage

    return SqlitePackage(storage)


def _get_mount_key(uri: str) -> tuple[str, str]:
    address, query = uris.split_query(uri)
    return address.rstrip("/"), query if uris.is_http(uri) else ""
