"""Tests how the references in redirected files are resolved."""

import zlib

import pytest

from tests.transport.helpers import follow_reference, read_source_root
from tests.transport.server import redirect_to, respond_with
from viewer.core.errors import DataError
from viewer.transport.uris import get_display_name

FILES = {"/tileset.json": b"root", "/tile": b"tile"}
FILES |= {f"/{side}/{name}": f"{side} {name}".encode() for side in "ab" for name in ("tileset.json", "tile")}


def require_query(query, body):
    def respond(handler):
        (respond_with(body) if handler.path.partition("?")[2] == query else respond_with(status=403))(handler)

    return respond


@pytest.mark.parametrize("is_same_origin", [False, True])
@pytest.mark.parametrize("template", ["/store{path}?sig={hash}", "/blobs/{hash}?sig={hash}", "/blobs/{hash}"])
def test_each_file_redirects_to_its_own_url(server, other_server, open_source, template, is_same_origin):
    storage = server if is_same_origin else other_server
    for path, body in FILES.items():
        target = template.format(path=path, hash=zlib.crc32(body))
        server.routes[path] = redirect_to(storage.url + target)
        storage.routes[target.partition("?")[0]] = require_query(target.partition("?")[2], body)
    root = read_source_root(open_source(f"{server.url}/tileset.json"))
    children = [follow_reference(root, f"{side}/tileset.json") for side in "ab"]
    assert [follow_reference(parent, "tile").data for parent in (root, *children)] == [
        b"tile",
        b"a tile",
        b"b tile",
    ]


def test_a_redirect_adds_a_signature_to_the_same_path(server, open_source):
    def sign_request(handler):
        path = handler.path.partition("?")[0]
        signed = require_query(f"sig={path}", FILES[path])
        (signed if "?" in handler.path else redirect_to(f"{path}?sig={path}"))(handler)

    server.routes |= dict.fromkeys(FILES, sign_request)
    assert (
        follow_reference(read_source_root(open_source(f"{server.url}/tileset.json")), "tile").data == b"tile"
    )


def test_signed_redirects_cost_no_failed_request_and_keep_the_requested_names(
    server, other_server, open_source
):
    for path, body in FILES.items():
        server.routes[path] = redirect_to(f"{other_server.url}{path}?sig={len(body)}")
        other_server.routes[path] = body
    server.routes["/short/link.json"] = redirect_to("/tileset.json")
    root = read_source_root(open_source(f"{server.url}/short/link.json"))
    assert follow_reference(root, "a/tile").data == b"a tile"
    assert len(server.requests) + len(other_server.requests) == 5
    assert get_display_name(root.resolve("missing")) == f"{server.url}/missing"
    with pytest.raises(DataError, match="HTTP 404"):
        follow_reference(root, "missing")


def test_one_token_for_a_whole_directory_costs_one_failed_request(server, other_server, open_source):
    server.routes["/link.json"] = redirect_to(f"{other_server.url}/tileset.json?token=1")
    other_server.routes |= {path: require_query("token=1", body) for path, body in FILES.items()}
    root = read_source_root(open_source(f"{server.url}/link.json"))
    assert [follow_reference(root, name).data for name in ("tile", "a/tile")] == [b"tile", b"a tile"]
    assert [request.path for request in server.requests] == ["/link.json", "/tile"]


def test_a_moved_tileset_never_uses_tiles_at_its_old_address(server, open_source):
    server.routes |= {
        "/tileset.json": redirect_to("/v2/tileset.json"),
        "/v2/tileset.json": b"",
        "/tile": b"old",
    }
    with pytest.raises(DataError, match="HTTP 404"):
        follow_reference(read_source_root(open_source(f"{server.url}/tileset.json")), "tile")
