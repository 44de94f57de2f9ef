import gzip
import subprocess
import sys
from pathlib import Path

import pytest

from tests.transport.helpers import read_root
from tests.transport.server import respond_in_sequence, respond_with
from viewer.core import diagnostics
from viewer.core.errors import DataError
from viewer.transport import cache

CACHEABLE = {"cache_control": "max-age=600"}
PAST_DATE = "Mon, 01 Jan 2001 00:00:00 GMT"


@pytest.fixture
def url(server):
    return f"{server.url}/a.pnts"


@pytest.fixture
def database(cache_directory):
    return cache_directory / "http" / "responses.db"


@pytest.mark.parametrize(
    ("headers", "is_reused"),
    [
        (CACHEABLE, True),
        ({"cache_control": "private, max-age=600", "vary": "Accept-Encoding"}, True),
        ({"expires": "Fri, 01 Jan 2100 00:00:00 GMT"}, True),
        ({"cache_control": "max-age=0"}, False),
        ({"cache_control": "max-age=600, no-cache"}, False),
        (CACHEABLE | {"age": 601}, False),
        (CACHEABLE | {"vary": "*"}, False),
        ({"last_modified": PAST_DATE}, False),
    ],
)
def test_only_fresh_entries_are_reused(server, url, headers, is_reused):
    server.routes["/a.pnts"] = respond_in_sequence(respond_with(b"old", **headers), respond_with(b"new"))
    assert [read_root(url).data, read_root(url).data] == [b"old", b"old" if is_reused else b"new"]


@pytest.mark.parametrize("headers", [{}, {"cache_control": "no-store, max-age=600", "etag": '"1"'}])
def test_uncacheable_responses_are_not_stored(server, url, database, headers):
    server.routes["/a.pnts"] = respond_with(b"uncacheable", **headers)
    assert read_root(url).data not in database.read_bytes()


@pytest.mark.parametrize(
    ("validator", "condition", "values"),
    [
        ("etag", "if-none-match", ['"1"', '"2"']),
        ("last_modified", "if-modified-since", [PAST_DATE, PAST_DATE.replace("2001", "2007")]),
    ],
)
def test_stale_entries_are_revalidated(server, url, validator, condition, values):
    old, new = ({validator: value} for value in values)
    responders = [
        respond_with(b"old", **old),
        respond_with(status=304, **old),
        respond_with(b"new", **new),
        respond_with(status=304, **new),
    ]
    server.routes["/a.pnts"] = respond_in_sequence(*responders)
    assert [read_root(url).data for _ in responders] == [b"old", b"old", b"new", b"new"]
    assert [request.headers.get(condition) for request in server.requests] == [None, values[0], *values]


@pytest.mark.parametrize("cache_control", [None, "public", "private, must-revalidate", "max-age=soon"])
def test_a_304_without_a_lifetime_does_not_make_an_entry_fresh(server, url, cache_control):
    headers = {"last_modified": PAST_DATE} | ({"cache_control": cache_control} if cache_control else {})
    server.routes["/a.pnts"] = respond_in_sequence(
        respond_with(b"old", **headers), respond_with(status=304, **headers), respond_with(b"new")
    )
    assert [read_root(url).data for _ in range(3)] == [b"old", b"old", b"new"]


@pytest.mark.parametrize(
    ("response_headers", "revalidation_headers"),
    [({}, CACHEABLE), (CACHEABLE | {"age": 601}, {"age": 0})],
    ids=["new lifetime", "stored lifetime"],
)
def test_a_304_renews_a_lifetime(server, url, response_headers, revalidation_headers):
    server.routes["/a.pnts"] = respond_in_sequence(
        respond_with(b"old", etag='"1"', **response_headers),
        respond_with(status=304, etag='"1"', **revalidation_headers),
    )
    assert [read_root(url).data for _ in range(3)] == [b"old"] * 3
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    "failure", [respond_with(status=404, **CACHEABLE), respond_with(b"<html>Sign in", **CACHEABLE)]
)
def test_error_responses_are_not_stored(server, url, failure):
    server.routes["/a.pnts"] = respond_in_sequence(failure, respond_with(b"tile"))
    with pytest.raises(DataError):
        read_root(url)
    assert read_root(url).data == b"tile"


def test_cached_file_records_the_same_violation(server, url):
    server.routes["/a.pnts"] = respond_with(gzip.compress(b"tile"), **CACHEABLE)
    read_root(url)
    with diagnostics.collect_diagnostics() as recorded:
        assert read_root(url).data == b"tile"
    assert (list(recorded.violations), len(server.requests)) == (["gzip-without-encoding"], 1)


def test_cache_key_includes_credentials(server, url):
    users = [(url, None), (url, {"A": "1"}), (url, {"A": "2"}), (f"{url}?key=1", None)]
    users.append((url.replace("//", "//me:1@"), None))
    bodies = [b"%d" % index for index in range(len(users))]
    server.routes["/a.pnts"] = respond_in_sequence(*(respond_with(body, **CACHEABLE) for body in bodies))
    assert [read_root(*user).data for user in users * 2] == bodies * 2


def test_cache_size_is_limited(server, url, database, open_source, monkeypatch):
    monkeypatch.setattr(cache, "MAX_TOTAL_BYTES", 500_000)
    server.routes["/a.pnts"] = respond_with(bytes(100_000), **CACHEABLE)
    source = open_source(url)
    for number in range(30):
        source.read(f"{url}?n={number}")
    source.close()
    assert 400_000 < database.stat().st_size < 800_000


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda data: b"invalid" * 999,
        lambda data: data[: len(data) // 2],
        lambda data: data[:4096] + b"\xff" * (len(data) - 4096),
        lambda data: data.replace(b"the tile", b"the tale"),
    ],
    ids=["overwritten", "truncated", "pages", "body"],
)
def test_corrupt_cache_is_rebuilt(server, url, database, corrupt):
    server.routes["/a.pnts"] = respond_with(b"the tile", **CACHEABLE)
    read_root(url)
    database.write_bytes(corrupt(database.read_bytes()))
    assert [read_root(url).data for _ in range(4)] == [b"the tile"] * 4
    assert len(server.requests) in (2, 3)


def test_download_succeeds_with_a_read_only_cache(server, url, database):
    server.routes["/a.pnts"] = respond_with(b"tile", **CACHEABLE)
    read_root(url)
    database.chmod(0o400)
    database.parent.chmod(0o500)
    try:
        assert read_root(f"{url}?another").data == b"tile"
    finally:
        database.parent.chmod(0o700)


def test_download_succeeds_if_the_cache_directory_cannot_be_created(server, url, cache_directory):
    cache_directory.write_bytes(b"not a directory")
    server.routes["/a.pnts"] = respond_with(b"tile", **CACHEABLE)
    assert read_root(url).data == b"tile"


def test_two_processes_share_the_cache(server, url, open_source):
    server.routes["/a.pnts"] = lambda handler: respond_with(handler.path.encode() * 999, **CACHEABLE)(handler)
    script = (
        "import sys; from viewer.transport.source import Source; s = Source(sys.argv[1]);"
        "print(all(s.read(f'{s.uri}?{n}').data == b'/a.pnts?%d' % n * 999 for n in range(60)))"
    )
    options = {"cwd": Path(__file__).parents[2], "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    processes = [subprocess.Popen([sys.executable, "-c", script, url], **options) for _ in range(2)]
    assert [process.communicate()[0].strip() for process in processes] == [b"True"] * 2
    server.requests.clear()
    assert open_source(url).read(f"{url}?59").data.startswith(b"/a.pnts?59")
    assert server.requests == []
