"""Reads the files of one layer from disk, archives or HTTP servers."""

import base64
import io
import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import unquote_to_bytes

from viewer.core.errors import DataError, NotFoundError
from viewer.transport import decompression, filesystem, references, uris
from viewer.transport.headers import parse_headers
from viewer.transport.mounts import MAGIC_SIZE, Mount, MountTable, get_archive_uri, is_archive
from viewer.transport.redirects import AmbiguousUrl, RedirectedUrl, resolve_candidates

if TYPE_CHECKING:
    from viewer.transport.http_client import HttpClient


class Source:
    """A thread-safe reader for one layer. It raises `DataError` with the cause, but without the file name."""

    def __init__(self, location: str | os.PathLike[str], headers: Mapping[str, str] | None = None) -> None:
        self.uri, userinfo = uris.split_userinfo(uris.to_tileset_uri(location))
        self.is_remote = uris.is_http(self.uri)
        self._headers = _create_basic_auth_header(userinfo) | {
            name.lower(): value for name, value in parse_headers(headers, []).items()
        }
        self._mounts = MountTable()
        self._archive_locks: dict[str, threading.Lock] = {}
        self._http_client: HttpClient | None = None
        self._is_closed = False
        self._lock = threading.Lock()

    def resolve(self, base: str, reference: str) -> str:
        """Return the absolute URI of `reference` in the file at `base`, or raise if it is not permitted."""
        if not base:
            return reference
        if reference[:5].lower() == "data:":
            return f"data:{reference[5:]}"
        if reference.startswith("\\\\") and not base.startswith("file:"):
            raise DataError("a remote file cannot refer to local files or network shares")
        return self._resolve_normalized(
            base, references.normalize_reference(reference), self._mounts.find_containing_mount(base)
        )

    def read(self, uri: str) -> File:
        """Return the file at `uri`. For an archive, that is its root tileset."""
        self._check_open()
        try:
            data, uri = (
                self._fetch_first_candidate(uri) if isinstance(uri, AmbiguousUrl) else self._fetch(uri)
            )
        except OSError as error:
            raise DataError(error.strerror or str(error)) from error
        return File(decompression.gunzip_if_compressed(data), uri, self)

    def close(self) -> None:
        """Release the connections and archives, and cancel the reads that are in progress."""
        with self._lock:
            self._is_closed = True
        if self._http_client:
            self._http_client.close()
        self._mounts.clear()

    def _resolve_normalized(self, base: str, reference: str, mount: Mount | None) -> str:
        if not mount:
            return resolve_candidates(base, lambda candidate: self._resolve_unmounted(candidate, reference))
        return mount.resolve(base, reference) or self._resolve_normalized(
            mount.archive_uri, mount.rebase_reference(base, reference), mount.parent
        )

    def _resolve_unmounted(self, base: str, reference: str) -> str:
        target = references.resolve_reference(base, reference)
        if not target.startswith("file:"):
            return references.inherit_query(references.inherit_query(target, base), self.uri)
        if reference.startswith("/") and not reference.startswith("//"):
            return filesystem.resolve_root_relative(base, reference) or target
        return target

    def _fetch_first_candidate(self, url: AmbiguousUrl) -> tuple[bytes, str]:
        """Fetch the first candidate of `url` that succeeds. If all fail, raise the error of the first."""
        errors = []
        for candidate, base in url.candidates.items():
            try:
                result = self._fetch(candidate, base.requires_redirect)
            except DataError as error:
                errors.append(error)
            else:
                url.parent.prefer_base(base)
                return result
        raise errors[0]

    def _fetch(self, uri: str, requires_redirect: bool = False) -> tuple[bytes, str]:
        """Return the bytes and final URI of `uri`.

        A URL inside an archive is first requested directly, because some servers extract members themselves.
        """
        try:
            return self._fetch_directly(uri, requires_redirect)
        except NotFoundError:
            archive_uri = get_archive_uri(uri)
            if not archive_uri or not (mount := self._mount_archive(archive_uri, requires_redirect)):
                raise
        return self._read_member(mount, uri)

    def _mount_archive(self, archive_uri: str, requires_redirect: bool) -> Mount | None:
        # The lock makes concurrent requests for members share one download.
        with self._archive_locks.setdefault(archive_uri, threading.Lock()):
            if not self._mounts.get_mount(archive_uri):
                try:
                    self._fetch(archive_uri, requires_redirect)
                except DataError as error:
                    # An archive without a root tileset is mounted, and its members are readable.
                    if not isinstance(error, NotFoundError) and not self._mounts.get_mount(archive_uri):
                        raise
            return self._mounts.get_mount(archive_uri)

    def _fetch_directly(self, uri: str, requires_redirect: bool) -> tuple[bytes, str]:
        if mount := self._mounts.find_containing_mount(uri):
            return self._read_member(mount, uri)
        if uri.startswith("data:"):
            return decompression.decode_data_uri(uri), uri
        if uris.is_http(uri):
            return self._download(uri, requires_redirect)
        if uri.startswith("file:"):
            return self._read_from_disk(uri)
        raise DataError("only files, http(s) URLs and data URIs can be opened")

    def _read_member(self, mount: Mount, uri: str) -> tuple[bytes, str]:
        data, member_uri = mount.read(uri)
        if is_archive(data) and (nested := self._mounts.add(member_uri, data)):
            return nested.read(member_uri)
        return data, member_uri

    def _download(self, url: str, requires_redirect: bool) -> tuple[bytes, str]:
        data, final_url = self._get_http_client().get(url)
        if requires_redirect and not isinstance(final_url, RedirectedUrl):
            raise NotFoundError("no such file at the URL that its tileset has moved to")
        if is_archive(data) and (mount := self._mounts.add(url, data, final_url)):
            return mount.read(url)
        return data, final_url

    def _read_from_disk(self, uri: str) -> tuple[bytes, str]:
        if not self.uri.startswith("file:"):
            raise DataError("a remote tileset cannot read local files")
        # Windows would send the user's credentials to any host that a tileset names.
        if (host := filesystem.get_unc_host(uri)) and host != filesystem.get_unc_host(self.uri):
            raise DataError("a tileset cannot read from a network share on another host")
        exact_path = filesystem.find_file(uri)
        if path := exact_path or filesystem.find_ancestor_file(uri):
            file_uri = uris.to_file_uri(path)
            with io.FileIO(path) as file:
                if is_archive(file.read(MAGIC_SIZE)) and (mount := self._mounts.add(file_uri, path)):
                    return self._read_member(
                        mount, file_uri if exact_path else uris.to_file_uri(uris.to_local_path(uri))
                    )
                if exact_path:
                    decompression.check_size(file.seek(0, io.SEEK_END))
                    file.seek(0)
                    return file.readall(), file_uri
        raise DataError("no such file")

    def _get_http_client(self) -> HttpClient:
        # This module is slow to import, and local sources do not need it.
        from viewer.transport.http_client import HttpClient

        with self._lock:
            self._check_open()
            self._http_client = self._http_client or HttpClient(self.uri, self._headers)
            return self._http_client

    def _check_open(self) -> None:
        if self._is_closed:
            raise DataError("the source was closed")


@dataclass(frozen=True, eq=False, repr=False)
class File:
    data: bytes
    uri: str
    """This is the base of the file's references: a member URI in an archive, or a `RedirectedUrl`."""
    source: Source

    def resolve(self, reference: str) -> str:
        return self.source.resolve(self.uri, reference)

    def __repr__(self) -> str:
        return f"<File {uris.get_display_name(self.uri)}, {len(self.data):,} bytes>"


def _create_basic_auth_header(userinfo: str) -> dict[str, str]:
    if not userinfo:
        return {}
    credentials = unquote_to_bytes(userinfo if ":" in userinfo else f"{userinfo}:")
    return {"authorization": f"Basic {base64.b64encode(credentials).decode()}"}
