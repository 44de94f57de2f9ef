"""Downloads a URL, with redirects, retries, directory URLs and credentials that are scoped to one origin."""

import random
import re
import threading
from collections.abc import Mapping

from viewer.core.errors import DataError, NotFoundError
from viewer.transport import references, uris
from viewer.transport.cache import HttpCache
from viewer.transport.redirects import RedirectedUrl
from viewer.transport.response import Response
from viewer.transport.transfer import RetryableError, Transfer, open_client

MAX_ATTEMPTS = 4
INITIAL_BACKOFF_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 30.0
MAX_REDIRECTS = 10

# A file extension contains a letter, so v1.2 is a directory.
_FILE_NAME = re.compile(r"://.*/[^/]*\.\d?[A-Za-z]\w{0,5}$")


class HttpClient:
    def __init__(self, root_url: str, headers: Mapping[str, str]) -> None:
        """`headers` are sent only to the origin of `root_url`, and never if that is a local file."""
        self._root_url = root_url
        self._headers = headers
        self._client = open_client()
        self._cache = HttpCache()
        self._closed = threading.Event()
        self._transfers: set[Transfer] = set()

    def get(self, url: str) -> tuple[bytes, str]:
        """Return the body at `url`, and the base URL of its references."""
        first, *others = _get_candidate_urls(url) if url == self._root_url else [url]
        try:
            return self._follow_redirects(first)
        except NotFoundError as error:
            if not others:
                raise
            try:
                return self._follow_redirects(others[0])
            except NotFoundError:
                raise error from None

    def close(self) -> None:
        self._closed.set()
        for transfer in self._transfers.copy():
            transfer.cancel()
        self._client.close()
        self._cache.close()

    def _follow_redirects(self, url: str) -> tuple[bytes, str]:
        chain = []
        for _ in range(MAX_REDIRECTS + 1):
            chain.append(url)
            response = self._request_with_retries(url)
            if not response.is_redirect:
                return _get_body(response), RedirectedUrl.from_chain(chain) if len(chain) > 1 else url
            try:
                target = references.resolve_reference(url, response.headers["location"].replace("\\", "/"))
            except DataError:
                raise DataError("redirected to a location other than an http(s) URL") from None
            with_tokens = references.inherit_query(references.inherit_query(target, url), self._root_url)
            # A parameter is not added again if the server redirected only to remove it.
            url = target if with_tokens in chain else with_tokens
        raise DataError(f"redirected more than {MAX_REDIRECTS} times")

    def _request_with_retries(self, url: str) -> Response:
        for attempt in range(MAX_ATTEMPTS - 1):
            # Jitter prevents all threads from retrying at the same time.
            delay_seconds = INITIAL_BACKOFF_SECONDS * 2**attempt * random.uniform(0.75, 1.25)
            try:
                response = self._request(url)
                if not response.is_retryable:
                    return response
                delay_seconds = max(delay_seconds, response.retry_after_seconds)
            except RetryableError:
                pass
            self._closed.wait(min(delay_seconds, MAX_BACKOFF_SECONDS))
        return self._request(url)

    def _request(self, url: str) -> Response:
        origin = uris.get_origin(url)
        if not origin:
            raise DataError("not a valid URL")
        headers = self._headers if origin == uris.get_origin(self._root_url) else {}
        transfer = Transfer(self._client)

        def download(validators: Mapping[str, str]) -> Response:
            return transfer.get(url, {**headers, **validators})

        self._transfers.add(transfer)
        try:
            if self._closed.is_set():
                transfer.cancel()
            return transfer.run(lambda: self._cache.fetch(url, headers, download))
        except Exception:
            # `close` closes the client during a transfer, which may then raise any exception.
            if self._closed.is_set():
                raise DataError("the source was closed") from None
            raise
        finally:
            self._transfers.discard(transfer)


def _get_candidate_urls(url: str) -> list[str]:
    """Return the URLs that the user-supplied `url` may mean, the likelier first."""
    address, query = uris.split_query(url)
    if _FILE_NAME.search(address):
        return [url]
    tileset_url = uris.with_query(f"{address.rstrip('/')}/{uris.ROOT_TILESET}", query)
    return [tileset_url, url] if address.endswith("/") else [url, tileset_url]


def _get_body(response: Response) -> bytes:
    if not response.is_success:
        raise (NotFoundError if response.status in (400, 403, 404) else DataError)(response.status_text)
    if response.is_html:
        raise NotFoundError("the server sent an HTML page, probably a login page, instead of the file")
    return response.body
