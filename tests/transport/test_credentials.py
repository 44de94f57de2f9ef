import gzip
import logging
import traceback

import pytest

from tests.transport.helpers import follow_reference, read_root, read_source_root
from tests.transport.server import close_connection, redirect_to, respond_in_sequence, respond_with
from viewer.core import diagnostics
from viewer.core.errors import DataError, UsageError
from viewer.transport.headers import parse_headers
from viewer.transport.source import Source
from viewer.transport.uris import get_display_name

SECRET = "opensesame"
KEY_HEADER = {"X-Key": f"{SECRET}-header"}


def build_url_with_credentials(server, path):
    return f"{server.url}{path}?token={SECRET}-query".replace("//", f"//me:{SECRET}%40login@")


def get_credentials(request):
    return (request.query, *map(request.headers.get, ("x-key", "authorization", "cookie")))


ALL_CREDENTIALS = (f"token={SECRET}-query", KEY_HEADER["X-Key"], "Basic bWU6b3BlbnNlc2FtZUBsb2dpbg==", None)
NO_CREDENTIALS = ("", None, None, None)


@pytest.mark.parametrize(
    ("base", "reference", "expected"),
    [
        ("http://a/t.json?key=k%2B+", "b", "http://a/b?key=k%2B+"),
        ("http://a/t.json?key=k%2B+", "b?key=own&v=1", "http://a/b?key=own&v=1"),
        ("http://a/t.json?session=s&key=own", "/b?v=1", "http://a/b?v=1&session=s&key=own"),
        ("http://a/t.json?session=s", "HTTP://A:80/b", "http://A:80/b?session=s&key=k%2B+"),
        ("http://a/t.json?session=s", "http://a:81/b", "http://a:81/b"),
        ("http://a/t.json?session=s", "https://a/b", "https://a/b"),
        ("http://a/t.json?session=s", "//a@other/b", "http://a@other/b"),
        ("http://other/t.json?sig=x", "b", "http://other/b?sig=x"),
        ("http://other/t.json?sig=x", "http://a/b", "http://a/b?key=k%2B+"),
        ("", "http://a/b", "http://a/b"),
    ],
)
def test_query_is_inherited_within_an_origin(base, reference, expected):
    assert Source("http://a/t.json?key=k%2B+").resolve(base, reference) == expected


def test_credentials_are_sent_only_to_their_origin(server, other_server, open_source):
    server.routes |= {
        "/t.json": redirect_to("/moved.json"),
        "/moved.json": respond_with(b"root", set_cookie="id=1"),
        "/away": redirect_to(f"{other_server.url}/back"),
        "/tile": b"here",
    }
    other_server.routes |= {"/tile": b"there", "/back": redirect_to(f"{server.url}/tile")}
    root = read_source_root(open_source(build_url_with_credentials(server, "/t.json"), KEY_HEADER))
    references = ["tile", f"{server.url}/tile", f"{other_server.url}/tile", "away"]
    assert [follow_reference(root, item).data for item in references] == [b"here", b"here", b"there", b"here"]
    assert set(map(get_credentials, server.requests)) == {ALL_CREDENTIALS}
    assert set(map(get_credentials, other_server.requests)) == {NO_CREDENTIALS}


def test_a_redirect_may_drop_the_query(server):
    server.routes["/t.json"] = respond_in_sequence(redirect_to("/t.json"), respond_with(b"root"))
    assert read_root(f"{server.url}/t.json?once=1").uri == f"{server.url}/t.json"


def test_a_local_tileset_sends_no_headers(server, tmp_path, open_source):
    (tmp_path / "tileset.json").write_bytes(b"root")
    server.routes["/tile"] = b"tile"
    assert (
        follow_reference(read_source_root(open_source(tmp_path, KEY_HEADER)), f"{server.url}/tile").data
        == b"tile"
    )
    assert get_credentials(server.requests[0]) == NO_CREDENTIALS


@pytest.mark.parametrize("is_root_local", [False, True])
def test_remote_files_cannot_read_local_ones(server, tmp_path, open_source, is_root_local):
    (local := tmp_path / "tileset.json").write_bytes(b"private")
    server.routes |= {"/t.json": b"remote", "/away": redirect_to(local.as_uri())}
    remote = open_source(local if is_root_local else server.url).read(f"{server.url}/t.json")
    for reference in [local.as_uri(), f"FILE:{local}", "C:\\private", "\\\\127.0.0.1\\share\\a", "away"]:
        with pytest.raises(DataError, match=r"local files|other than an http"):
            follow_reference(remote, reference)
    with pytest.raises(DataError, match="embedded data cannot"):
        follow_reference(follow_reference(remote, "data:,{}"), local.as_uri())


def test_remote_source_rejects_a_local_uri(server, tmp_path, open_source):
    with pytest.raises(DataError, match="cannot read local files"):
        open_source(server.url).read(tmp_path.as_uri())


@pytest.mark.parametrize(
    "responder",
    [
        respond_with(status=403),
        close_connection,
        redirect_to(f"/t.json?again={SECRET}"),
        redirect_to(f"//[?{SECRET}"),
    ],
)
def test_errors_and_logs_contain_no_credentials(server, caplog, responder):
    caplog.set_level(logging.DEBUG)
    server.routes["/t.json"] = responder
    with pytest.raises(DataError) as caught:
        read_root(build_url_with_credentials(server, "/t.json"), KEY_HEADER)
    assert SECRET not in "".join(traceback.format_exception(caught.value)) + caplog.text


def test_display_names_and_diagnostics_contain_no_credentials(server, open_source):
    server.routes["/t.json"] = b"root"
    root = read_source_root(open_source(build_url_with_credentials(server, "/t.json")))
    with diagnostics.collect_diagnostics() as recorded:
        root.resolve(build_url_with_credentials(server, "/a b\\c"))
    assert len(recorded.violations) == 2
    assert SECRET not in f"{root!r} {recorded}"
    assert get_display_name(build_url_with_credentials(server, "/a@2x.json")) == f"{server.url}/a@2x.json"
    assert get_display_name(f"https://me:{SECRET}/?#@host/a.json#{SECRET}") == "https://host/a.json"


def test_cache_contains_no_credentials(server, open_source, cache_directory):
    cacheable = {"cache_control": "max-age=600", "set_cookie": f"id={SECRET}", "vary": "x-key"}
    session = b'{"uri": "a.json?session=%s"}' % SECRET.encode()
    server.routes |= {
        "/t.json": redirect_to(f"/moved.json?session={SECRET}", 301, **cacheable),
        "/moved.json": respond_with(b"ordinary content", **cacheable),
        "/echo": respond_with(KEY_HEADER["X-Key"].encode(), **cacheable),
        "/session": respond_with(session.replace(b"sesame", b"-other"), **cacheable),
        "/zipped": respond_with(gzip.compress(session, compresslevel=0), **cacheable),
    }
    source = open_source(build_url_with_credentials(server, "/t.json"), KEY_HEADER)
    for reference in ("echo", "session", "zipped"):
        follow_reference(read_source_root(source), reference)
    stored = b"".join(path.read_bytes() for path in cache_directory.rglob("*") if path.is_file())
    assert b"ordinary content" in stored
    assert [item for item in (SECRET, "open-other", ALL_CREDENTIALS[2][6:]) if item.encode() in stored] == []


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (None, {}),
        ("A: b: c ", {"A": "b: c"}),
        (["A:1", "B: ", "a: 2"], {"a": "2", "B": ""}),
        ({"A": "b"}, {"A": "b"}),
    ],
)
def test_headers_are_parsed_from_strings_lists_and_mappings(value, expected):
    assert parse_headers(value, ["https://a/1", "https://A:443/2", "local"]) == expected


@pytest.mark.parametrize(
    "value", [SECRET, f": {SECRET}", f"Bearer {SECRET}: x", f"A: {SECRET}\r\nB: c", {"A": 1}, [None], 7]
)
def test_malformed_headers_are_rejected(value):
    with pytest.raises(UsageError, match="header") as caught:
        parse_headers(value, [])
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize("other", ["http://a/", "https://b/", "https://a:8443/"])
def test_headers_require_a_single_origin(other):
    assert parse_headers(None, ["https://a/", other]) == {}
    with pytest.raises(UsageError, match="one server"):
        parse_headers(KEY_HEADER, ["https://a/", other])
