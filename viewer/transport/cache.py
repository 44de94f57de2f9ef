"""Caches HTTP responses on disk. hishel applies the caching rules, but never receives a URL or credential."""

import hashlib
import logging
import os
import re
import sqlite3
import zlib
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import hishel
import httpx2
from hishel.httpx2 import CacheTransport

from viewer.core.directories import get_cache_directory
from viewer.core.errors import DataError
from viewer.transport import decompression, uris
from viewer.transport.response import Response

MAX_TOTAL_BYTES = 2 << 30
MAX_ENTRY_BYTES = 256 << 20

type Download = Callable[[Mapping[str, str]], Response]
"""Sends the request with the given conditional headers added, and returns the response."""

_STORED_HEADERS = ("age", "cache-control", "date", "etag", "expires", "last-modified")
_CHECKSUM_HEADER = "x-checksum"
_KEY_VERSION = 2
"""This is part of every key. Incrementing it invalidates the entries that were stored under other rules."""
_MAX_AGE = re.compile(r'(^|,)\s*max-age="?[0-9]+"?\s*(,|$)')
_REFERENCE_WITH_CREDENTIALS = re.compile(rb'"ur[il]"\s*:\s*"(?:[^"?]{0,2048}\?|https?:[\\/]+[^"/]{0,2048}@)')
_MIN_SECRET_LENGTH = 8

# hishel logs a traceback for each use of a corrupt cache, which would otherwise reach the terminal.
logging.getLogger("hishel").addHandler(logging.NullHandler())


class HttpCache:
    def __init__(self) -> None:
        self._storage = _open_storage(get_cache_directory() / "http" / "responses.db")

    def fetch(self, url: str, headers: Mapping[str, str], download: Download) -> Response:
        """Return the response for `url` from the cache, or from `download` on a miss or any cache error."""
        if not self._storage:
            return download({})
        key = hashlib.sha256(repr((_KEY_VERSION, url, sorted(headers.items()))).encode()).hexdigest()
        invalidate = partial(_remove_entries, self._storage, key)
        upstream = _UpstreamTransport(download, invalidate, _extract_secrets(url, headers))
        with suppress(Exception):
            return _fetch_through_cache(self._storage, key, upstream)
        if upstream.error:
            raise upstream.error
        invalidate()
        return upstream.response or download({})

    def close(self) -> None:
        if self._storage:
            with suppress(sqlite3.Error):
                self._storage.close()


class _UpstreamTransport(httpx2.BaseTransport):
    """The transport below hishel. It sends the real request, and returns only what may be stored."""

    def __init__(self, download: Download, invalidate: Callable[[], None], secrets: list[bytes]) -> None:
        self._download = download
        self._invalidate = invalidate
        self._secrets = secrets
        self.response: Response | None = None
        self.error: Exception | None = None

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        conditions = {name: value for name, value in request.headers.items() if name.startswith("if-")}
        try:
            response = self._download(conditions)
        except Exception as error:
            self.error = error
            raise
        headers = {name: response.headers[name] for name in _STORED_HEADERS if name in response.headers}
        cache_control = headers.get("cache-control", "").lower()
        has_lifetime = bool(_MAX_AGE.search(cache_control)) or "expires" in headers
        # A 304 replaces the stored Cache-Control only if it has one itself.
        if not has_lifetime and (response.status != 304 or "cache-control" in headers):
            # A heuristic lifetime would serve stale tiles to a user who has just regenerated them.
            headers["cache-control"] = "no-cache"
        if response.status == 304:
            return httpx2.Response(304, headers=headers)
        self.response = response
        if conditions and response.is_success:
            self._invalidate()  # hishel would keep the stale entry, and might revalidate it next time.
        is_reusable = has_lifetime or "etag" in headers or "last-modified" in headers
        if not is_reusable or "no-store" in cache_control or not self._is_storable(response):
            return httpx2.Response(response.status, headers={"cache-control": "no-store"})
        headers[_CHECKSUM_HEADER] = str(zlib.crc32(response.body))
        return httpx2.Response(200, headers=headers, stream=httpx2.ByteStream(response.body))

    def _is_storable(self, response: Response) -> bool:
        if not response.is_success or response.is_html or len(response.body) > MAX_ENTRY_BYTES:
            return False
        if "*" in response.headers.get("vary", ""):
            return False
        try:
            body = (
                decompression.gunzip(response.body)
                if response.body.startswith(decompression.GZIP_MAGIC)
                else response.body
            )
        except DataError:
            return False
        # Servers embed tokens and session IDs in the references of the tilesets that they send.
        etag = response.headers.get("etag", "").encode()
        contains_secret = any(secret in body or secret in etag for secret in self._secrets)
        return not contains_secret and not _REFERENCE_WITH_CREDENTIALS.search(body)


def _fetch_through_cache(storage: hishel.BaseStorage, key: str, upstream: _UpstreamTransport) -> Response:
    # This request only identifies the cache entry, and is never sent.
    request = httpx2.Request("GET", f"http://cache.invalid/{key}", extensions={"caching": {"key": key}})
    transport = CacheTransport(upstream, storage, rfc=hishel.CacheOptions(shared=False))
    with closing(transport.handle_request(request)) as cached_response:
        body = cached_response.read()
    if upstream.response:
        return upstream.response
    if cached_response.headers.get(_CHECKSUM_HEADER) != str(zlib.crc32(body)):
        raise DataError("the cache entry does not match its checksum")
    return Response(200, cached_response.headers, body)


def _remove_entries(storage: hishel.BaseStorage, key: str) -> None:
    with suppress(Exception):
        for entry in storage.get_entries(key):
            storage.remove_entry(entry.id)


def _extract_secrets(url: str, headers: Mapping[str, str]) -> list[bytes]:
    values = [parameter.split("=", 1)[-1] for parameter in uris.split_query(url)[1].split("&")]
    values += [uris.unescape(value) for value in values]
    values += [value.rpartition(" ")[2] for value in headers.values()]
    return [value.encode(errors="replace") for value in set(values) if len(value) >= _MIN_SECRET_LENGTH]


def _open_storage(path: Path) -> hishel.SqliteStorage | None:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _remove_if_corrupt(path)
        # A read-only cache is not used, because its entries cannot be updated or evicted.
        is_writable = all(
            os.access(checked_path, os.W_OK) for checked_path in (path.parent, path) if checked_path.exists()
        )
    except OSError:
        return None
    return hishel.SqliteStorage(database_path=path, max_size=MAX_TOTAL_BYTES) if is_writable else None


def _remove_if_corrupt(path: Path) -> None:
    try:
        with closing(sqlite3.connect(path, timeout=0)) as connection:
            connection.execute("SELECT id FROM entries LIMIT 1").fetchall()
    except sqlite3.OperationalError:
        pass  # The database is new, or is locked by another process.
    except sqlite3.DatabaseError:
        for suffix in ("", "-wal", "-shm"):
            path.with_name(path.name + suffix).unlink(missing_ok=True)
