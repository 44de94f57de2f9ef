"""Reads a 3D Tiles package (.3dtiles), a SQLite database with the table `media (key TEXT, content BLOB)`."""

import re
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from viewer.core.errors import DataError
from viewer.transport.archive import normalize_member_name
from viewer.transport.decompression import GZIP_MAGIC, check_size, gunzip

_FORMAT_VERSIONS, _ROLLBACK_JOURNAL = slice(18, 20), b"\x01\x01"


class SqlitePackage:
    """Each read of a file on disk has its own connection. A database in memory has one, behind a lock."""

    def __init__(self, storage: Path | bytes) -> None:
        self._lock = threading.Lock()
        with _translate_errors():
            self._storage = storage if isinstance(storage, Path) else _deserialize(storage)
            if isinstance(self._storage, sqlite3.Connection):
                weakref.finalize(self, self._storage.close)
            with self._connect() as connection:
                # The row ID is fast to look up even where `key` has no index.
                self._id_column = "rowid" if _validate_schema(connection) else "key"
                # Corrupt pages can list the same rows indefinitely, and no row is smaller than a byte.
                max_rows = storage.stat().st_size if isinstance(storage, Path) else len(storage)
                rows = connection.execute(
                    f"SELECT CAST(key AS TEXT), {self._id_column} FROM media WHERE key NOT NULL LIMIT ?",
                    [max_rows],
                )
                self.members = {normalize_member_name(key): row_id for key, row_id in rows if key}

    def read(self, name: str) -> bytes:
        """Return the member `name`. Packages have no compression, so gzipped content is not a violation."""
        content = self._read_content(name)
        return gunzip(content) if content.startswith(GZIP_MAGIC) else content

    def _read_content(self, name: str) -> bytes:
        condition, parameters = f"FROM media WHERE {self._id_column} = ?", [self.members[name]]
        with _translate_errors(), self._connect() as connection:
            for [size] in connection.execute(f"SELECT length(content) {condition}", parameters):
                check_size(size or 0)
            for [content] in connection.execute(f"SELECT CAST(content AS BLOB) {condition}", parameters):
                return content or b""
        raise DataError("corrupt SQLite package (the member's row is missing)")

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        if isinstance(self._storage, Path):
            with closing(_open_connection(_get_read_only_uri(self._storage))) as connection:
                yield connection
        else:
            with self._lock:
                yield self._storage


def _get_read_only_uri(path: Path) -> str:
    # SQLite accepts no host in a URI, so the host of a network share becomes part of the path.
    uri = re.sub("^file://(?!/)", "file:////", path.as_uri())
    # `immutable` creates no files beside the database, but would ignore its write-ahead log.
    return f"{uri}?mode=ro&immutable={int(not Path(f'{path}-wal').exists())}"


def _open_connection(uri: str) -> sqlite3.Connection:
    connection = sqlite3.connect(uri, uri=True, check_same_thread=False)
    connection.text_factory = lambda text: text.decode(errors="surrogateescape")
    return connection


def _deserialize(data: bytes) -> sqlite3.Connection:
    # A database in memory cannot be in write-ahead log mode.
    image = bytearray(data)
    image[_FORMAT_VERSIONS] = _ROLLBACK_JOURNAL
    connection = _open_connection(":memory:")
    connection.deserialize(image)
    return connection


def _validate_schema(connection: sqlite3.Connection) -> bool:
    """Return whether `media` has row IDs. Reject views and generated columns, which execute SQL."""
    definition = connection.execute(
        "SELECT sql FROM sqlite_master WHERE type = 'table' AND lower(name) = 'media' AND rootpage > 0"
    ).fetchone()
    if not definition:
        raise DataError("a SQLite database with no table `media`, so not a 3D Tiles package")
    columns = connection.execute("SELECT lower(name) FROM pragma_table_xinfo('media') WHERE NOT hidden")
    if missing := {"key", "content"} - {name for [name] in columns}:
        raise DataError(f"the SQLite table `media` has no stored column {' or '.join(sorted(missing))}")
    # Only a WITHOUT ROWID table is itself an index.
    return not connection.execute("PRAGMA index_info(media)").fetchall()


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, UnicodeError) as error:
        raise DataError(f"corrupt or truncated SQLite package ({error})") from error
