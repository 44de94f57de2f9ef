"""Runs one HTTP request with limits on its duration and size."""

import logging
import re
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent import futures

import httpx2

from viewer.core.errors import DataError
from viewer.transport import decompression
from viewer.transport.response import Response

CONNECT_TIMEOUT_SECONDS = 10.0
READ_TIMEOUT_SECONDS = 30.0
TOTAL_TIMEOUT_SECONDS = 120.0
BYTES_PER_EXTRA_SECOND = 50_000
"""The total timeout grows by one second per this many bytes received, so that large files can finish."""

# HTTP/1.1 is used because threads cannot share an HTTP/2 connection. Callers limit the connection count.
_CONNECTION_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=32)
_THREAD_NAME = "tileview-http"
_DEFAULT_HEADERS = {"accept": "*/*", "accept-encoding": "gzip", "user-agent": "tileview"}

# These loggers emit full URLs and response headers, including tokens. Only transfer threads are muted.
for _logger_name in (
    "httpx2",
    "httpcore2.connection",
    "httpcore2.http11",
    "httpcore2.proxy",
    "httpcore2.socks",
):
    logging.getLogger(_logger_name).addFilter(lambda _: threading.current_thread().name != _THREAD_NAME)


class RetryableError(DataError):
    """The connection failed, and a retry might succeed."""


class _InvalidProxyTransport(httpx2.BaseTransport):
    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        raise DataError(
            "the proxy in HTTP_PROXY, HTTPS_PROXY or ALL_PROXY is not an http, https, socks5 or socks5h URL; "
            "correct it, or add the server to NO_PROXY"
        )


def open_client() -> httpx2.Client:
    try:
        try:
            return httpx2.Client(limits=_CONNECTION_LIMITS)
        except ValueError, httpx2.InvalidURL:
            return _open_client_with_unusable_proxy()
    except ImportError, ValueError, OSError, httpx2.InvalidURL:
        raise DataError("the proxy or certificate settings in the environment cannot be used") from None


def _open_client_with_unusable_proxy() -> httpx2.Client:
    """httpx2 rejects all proxy settings if one is invalid. Here, only requests for that proxy fail."""
    from httpx2._utils import get_environment_proxies

    mounts = {pattern: _create_transport(proxy) for pattern, proxy in get_environment_proxies().items()}
    return httpx2.Client(transport=_create_transport(None), mounts=mounts)


def _create_transport(proxy_url: str | None) -> httpx2.BaseTransport:
    # GNOME exports its SOCKS 5 proxy as socks://.
    proxy_url = proxy_url and re.sub("^socks://", "socks5://", proxy_url)
    try:
        return httpx2.HTTPTransport(limits=_CONNECTION_LIMITS, proxy=proxy_url)
    except ValueError, httpx2.InvalidURL:
        return _InvalidProxyTransport()


class Transfer:
    """One request on its own thread, because a DNS lookup or a connection attempt cannot be interrupted."""

    def __init__(self, client: httpx2.Client) -> None:
        self._client = client
        self._deadline = time.monotonic() + TOTAL_TIMEOUT_SECONDS
        self._future: futures.Future[Response] = futures.Future()
        self._wake_event = threading.Event()

    def run(self, operation: Callable[[], Response]) -> Response:
        """Return the result of `operation`, which calls `get`, unless it times out or is canceled."""
        if not self._wake_event.is_set():
            threading.Thread(
                target=self._run_in_thread, args=[operation], name=_THREAD_NAME, daemon=True
            ).start()
        while not self._wake_event.wait(self._deadline - time.monotonic()):
            if time.monotonic() >= self._deadline:
                self.cancel()
                raise DataError("timed out: the server is sending too slowly")
        if not self._future.done():
            raise DataError("the source was closed")
        return self._future.result()

    def cancel(self) -> None:
        self._wake_event.set()

    def get(self, url: str, headers: Mapping[str, str]) -> Response:
        # All errors are raised `from None`, because the library's messages may include the URL or a header.
        try:
            # `Client.build_request` is not used, because it would add cookies, shared between ports.
            request = httpx2.Request(
                "GET",
                url,
                headers=[
                    (name.encode(), value.encode()) for name, value in {**_DEFAULT_HEADERS, **headers}.items()
                ],
                extensions={
                    "timeout": httpx2.Timeout(READ_TIMEOUT_SECONDS, connect=CONNECT_TIMEOUT_SECONDS).as_dict()
                },
            )
            response = self._client.send(request, stream=True)
            try:
                return self._receive(response)
            finally:
                response.close()
        except httpx2.InvalidURL, httpx2.UnsupportedProtocol, UnicodeError:
            raise DataError("not a valid URL") from None
        except httpx2.LocalProtocolError:
            raise DataError("the request cannot be sent with these headers") from None
        except httpx2.DecodingError:
            raise DataError("the data does not match its Content-Encoding") from None
        except httpx2.TransportError as error:
            raise _translate_error(error) from None

    def _run_in_thread(self, operation: Callable[[], Response]) -> None:
        try:
            self._future.set_result(operation())
        except Exception as error:
            self._future.set_exception(error)
        finally:
            self._wake_event.set()

    def _receive(self, response: httpx2.Response) -> Response:
        empty_response = Response(response.status_code, response.headers)
        content_length = response.headers.get("content-length", "")
        if not empty_response.is_success:
            # Draining a short body lets the next request reuse the connection.
            if response.status_code == 304 or (content_length.isdecimal() and int(content_length) < 1 << 16):
                self._read_raw(response)
            return empty_response
        if content_length.isdecimal():
            decompression.check_size(int(content_length))
        body = _decode_body(self._read_raw(response), response.headers.get("content-encoding", "").lower())
        return Response(response.status_code, response.headers, body)

    def _read_raw(self, response: httpx2.Response) -> bytes:
        chunks, size = [], 0
        for chunk in response.iter_raw():
            if self._wake_event.is_set():
                raise DataError("the transfer was canceled")
            size += len(chunk)
            decompression.check_size(size)
            self._deadline += len(chunk) / BYTES_PER_EXTRA_SECOND
            chunks.append(chunk)
        return b"".join(chunks)


def _decode_body(raw: bytes, encoding: str) -> bytes:
    def iter_chunks() -> Iterator[bytes]:
        headers = {"content-encoding": encoding}
        return httpx2.Response(200, headers=headers, stream=httpx2.ByteStream(raw)).iter_bytes()

    if encoding in ("gzip", "x-gzip"):
        return decompression.gunzip(raw)
    if encoding in ("br", "zstd", "compress"):
        raise DataError(f"sent with Content-Encoding {encoding}, but only gzip was requested")
    return decompression.join_chunks(iter_chunks, len(raw)) if encoding else raw


def _translate_error(error: httpx2.TransportError) -> DataError:
    if isinstance(error, httpx2.ConnectTimeout):
        return RetryableError("timed out connecting to the server")
    if isinstance(error, httpx2.TimeoutException):
        return RetryableError("timed out waiting for the server")
    if isinstance(error, httpx2.ProxyError):
        return RetryableError("the proxy refused the request")
    cause: BaseException | None = error
    while cause and not isinstance(cause, OSError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return DataError("the server's certificate is not trusted, has expired or is for another host")
    if isinstance(cause, socket.gaierror):
        return RetryableError("the server's name cannot be resolved")
    if isinstance(error, httpx2.ConnectError):
        reason = "TLS failed" if isinstance(cause, ssl.SSLError) else getattr(cause, "strerror", None)
        return RetryableError(f"cannot connect to the server ({reason or 'no reason given'})")
    return RetryableError("the server's response is truncated or is not valid HTTP")
