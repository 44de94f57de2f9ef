import gzip
import socket
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest

from tests.transport.helpers import follow_reference, read_root, read_source_root
from tests.transport.server import (
    block_until_shutdown,
    close_connection,
    redirect_to,
    respond_in_sequence,
    respond_with,
    send_truncated_body,
    stream_forever,
)
from viewer.core import diagnostics
from viewer.core.errors import DataError
from viewer.transport import http_client, transfer

LOGIN_PAGE = respond_with(b"\n<!DOCTYPE html><title>Sign in</title>", content_type="text/html")
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
SLOW_BODY = stream_forever(CHUNKED, b"1\r\nx\r\n", interval_seconds=0.01)
SLOW_HEADERS = stream_forever(b"HTTP/1.1 200 OK\r\nX-Slow: ", b"x", interval_seconds=0.01)


def fetch_tile(server, responder):
    server.routes["/a.pnts"] = responder
    return read_root(f"{server.url}/a.pnts").data


def test_opening_a_source_sends_no_request(server, open_source):
    assert open_source(server.url).is_remote
    assert server.requests == []


def test_24_threads_download_concurrently_and_reuse_connections(server, open_source):
    barrier = threading.Barrier(24, timeout=10)
    server.routes["/tile"] = lambda handler: (barrier.wait(), respond_with(handler.path.encode())(handler))
    source, paths = open_source(server.url), [f"/tile?n={index}" for index in range(72)]
    with ThreadPoolExecutor(24) as pool:
        assert list(pool.map(lambda path: source.read(server.url + path).data.decode(), paths)) == paths
    assert len({request.client_port for request in server.requests}) == 24


@pytest.mark.parametrize("name", ["a b.pnts", "100%.pnts", "a#1.pnts", "a+b.pnts", "é.pnts", "in\\a.pnts"])
def test_unescaped_references_are_resolved(server, open_source, name):
    server.routes |= {"/set/tileset.json": b"root", "/set/" + name.replace("\\", "/"): b"tile"}
    assert follow_reference(read_source_root(open_source(f"{server.url}/set/")), name).data == b"tile"


@pytest.mark.parametrize("listing", [None, LOGIN_PAGE, redirect_to("/v1.2/"), respond_with(status=403)])
@pytest.mark.parametrize("path", ["/v1.2", "/v1.2/"])
def test_directory_url_resolves_to_its_tileset(server, path, listing):
    server.routes |= {"/v1.2": listing, "/v1.2/": LOGIN_PAGE, "/v1.2/tileset.json": b"root"}
    assert read_root(f"{server.url}{path}?key=1").uri == f"{server.url}/v1.2/tileset.json?key=1"


@pytest.mark.parametrize("path", ["/api", "/api/"])
def test_a_tileset_needs_no_extension(server, path):
    server.routes[path] = b"root"
    assert read_root(server.url + path).data == b"root"


def test_references_resolve_against_the_redirect_target(server, open_source):
    server.routes |= {"/a.json": redirect_to("v2/b.json"), "/v2/b.json": b"root", "/v2/tile": b"tile"}
    assert follow_reference(read_source_root(open_source(f"{server.url}/a.json")), "tile").data == b"tile"


@pytest.mark.parametrize(
    ("responder", "codes"),
    [
        (respond_with(gzip.compress(b"tile"), content_encoding="gzip"), []),
        (respond_with(zlib.compress(b"tile"), content_encoding="deflate"), []),
        (respond_with(b"tile", content_encoding="utf-8", content_type="text/html"), []),
        (respond_with(gzip.compress(b"tile")), ["gzip-without-encoding"]),
    ],
)
def test_content_encodings_are_decoded(server, responder, codes):
    with diagnostics.collect_diagnostics() as recorded:
        assert fetch_tile(server, responder) == b"tile"
    assert list(recorded.violations) == codes


@pytest.mark.parametrize(
    "failure",
    [
        respond_with(status=408),
        respond_with(status=429),
        respond_with(status=503),
        close_connection,
        send_truncated_body,
    ],
)
def test_transient_failures_are_retried(server, failure):
    assert fetch_tile(server, respond_in_sequence(failure, failure, respond_with(b"tile"))) == b"tile"


@pytest.mark.parametrize(
    ("responder", "cause", "request_count"),
    [
        (respond_with(status=404), "^HTTP 404 Not Found$", 1),
        (respond_with(status=401), "^HTTP 401 Unauthorized$", 1),
        (respond_with(status=502), "^HTTP 502 Bad Gateway$", http_client.MAX_ATTEMPTS),
        (send_truncated_body, "response is truncated", http_client.MAX_ATTEMPTS),
        (LOGIN_PAGE, "login page", 1),
        (redirect_to("/a.pnts"), "redirected more than", http_client.MAX_REDIRECTS + 1),
        (respond_with(b"tile", content_encoding="gzip"), "corrupt gzip", 1),
        (respond_with(b"tile", content_encoding="br"), "Content-Encoding br", 1),
        (respond_with(content_length=2 << 20), "larger than the limit", 1),
        (stream_forever(CHUNKED, b"1000\r\n" + bytes(0x1000) + b"\r\n"), "larger than the limit", 1),
        (respond_with(gzip.compress(bytes(2 << 20)), content_encoding="gzip"), "after decompression", 1),
        (respond_with(zlib.compress(bytes(2 << 20)), content_encoding="deflate"), "after decompression", 1),
    ],
)
def test_failed_request_error_states_the_cause(server, megabyte_limit, responder, cause, request_count):
    with pytest.raises(DataError, match=cause):
        fetch_tile(server, responder)
    assert len(server.requests) == request_count


def test_refused_connection_raises_data_error():
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        with pytest.raises(DataError, match="connect"):
            read_root(f"http://127.0.0.1:{unlistening_socket.getsockname()[1]}/a.json")


@pytest.mark.parametrize(
    ("retry_after", "expected_delays"),
    [("7", [7] * 3), ("9999", [30] * 3), (formatdate(time.time() + 9999), [30] * 3), ("soon", [1, 2, 4])],
    ids=["seconds", "capped", "date", "invalid"],
)
def test_backoff_follows_retry_after(server, monkeypatch, retry_after, expected_delays):
    monkeypatch.setattr(http_client, "INITIAL_BACKOFF_SECONDS", 1)
    server.routes["/a.pnts"] = respond_with(status=429, retry_after=retry_after)
    client, delays = http_client.HttpClient(server.url, {}), []
    monkeypatch.setattr(client._closed, "wait", delays.append)
    with pytest.raises(DataError, match="HTTP 429"):
        client.get(f"{server.url}/a.pnts")
    client.close()
    assert delays == pytest.approx(expected_delays, rel=0.25)


@pytest.mark.parametrize(
    ("timeout_name", "responder", "cause"),
    [
        ("READ_TIMEOUT_SECONDS", block_until_shutdown, "timed out waiting"),
        ("TOTAL_TIMEOUT_SECONDS", SLOW_BODY, "too slowly"),
        ("TOTAL_TIMEOUT_SECONDS", SLOW_HEADERS, "too slowly"),
    ],
)
def test_slow_responses_time_out(server, monkeypatch, timeout_name, responder, cause):
    monkeypatch.setattr(transfer, timeout_name, 0.1)
    with pytest.raises(DataError, match=cause):
        fetch_tile(server, responder)


@pytest.mark.parametrize(
    "responder", [block_until_shutdown, SLOW_BODY, respond_with(status=503, retry_after=30)]
)
def test_close_cancels_reads(server, open_source, responder):
    server.routes["/a.pnts"] = responder
    source = open_source(f"{server.url}/a.pnts")
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(read_source_root, source)
        server.request_received.wait(10)
        source.close()
        assert "closed" in str(future.exception(timeout=10))
    with pytest.raises(DataError, match="closed"):
        read_source_root(source)
