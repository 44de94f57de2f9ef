"""Reads sources and builds archives for the transport tests."""

import io
import sqlite3
import zipfile
from contextlib import closing

from viewer.transport.source import Source


def read_root(location, headers=None):
    with closing(Source(location, headers)) as source:
        return source.read(source.uri)


def read_source_root(source):
    return source.read(source.uri)


def follow_reference(file, reference):
    return file.source.read(file.resolve(reference))


def build_sqlite_package(members, schema="CREATE TABLE media (key TEXT PRIMARY KEY, content BLOB)"):
    with closing(sqlite3.connect(":memory:", autocommit=True)) as connection:
        connection.executescript(f"PRAGMA page_size = 512; {schema}")
        if members:
            connection.executemany("INSERT INTO media (key, content) VALUES (?, ?)", members.items())
        return connection.serialize()


def build_zip(members, method=zipfile.ZIP_DEFLATED):
    with io.BytesIO() as buffer:
        with zipfile.ZipFile(buffer, "w", method) as archive:
            for name, data in members.items():
                archive.writestr(name, data)
        return buffer.getvalue()
