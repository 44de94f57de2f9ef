"""Tests SQLite packages, and references between and into archives."""

import gzip
import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.transport.helpers import (
    build_sqlite_package,
    build_zip,
    follow_reference,
    read_root,
    read_source_root,
)
from tests.transport.server import redirect_to
from viewer.core import diagnostics
from viewer.core.errors import DataError
from viewer.transport.uris import get_display_name

MEMBERS = {"tileset.json": b"root", "tiles/1.b3dm": b"one", "tiles/é 2.b3dm": b"two"}
BUILDERS = {"3tz": build_zip, "3dtiles": build_sqlite_package}


@pytest.fixture(params=["disk", "http"])
def publish_files(request, tmp_path, server):
    """Return a function that writes files and returns the location of the first, as a path or a URL."""
    server.directory = directory = tmp_path / "site #1"

    def write_files(files):
        for name, data in files.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_bytes(data)
        return f"{server.url if request.param == 'http' else directory}/{next(iter(files))}"

    return write_files


@pytest.mark.parametrize(
    "schema",
    [
        "CREATE TABLE media (key TEXT PRIMARY KEY, content BLOB)",
        "CREATE TABLE media (key TEXT PRIMARY KEY, content BLOB) WITHOUT ROWID",
        "CREATE TABLE Media (Content BLOB, modified TEXT, Key TEXT)",
    ],
)
def test_sqlite_members_are_read(publish_files, open_source, schema):
    members = {"./tileset.json": "root", "tiles\\1.b3dm": gzip.compress(b"one"), "é 2": b"two", "empty": None}
    root = read_source_root(
        open_source(publish_files({"no-extension": build_sqlite_package(members, schema)}))
    )
    with diagnostics.collect_diagnostics() as recorded:
        contents = [
            follow_reference(root, name).data for name in ("tileset.json", "tiles/1.b3dm", "é%202", "empty")
        ]
    assert (contents, recorded.violations) == ([b"root", b"one", b"two", b""], {})
    with pytest.raises(DataError, match="no such file in the archive"):
        follow_reference(root, "missing")


def test_sqlite_members_are_read_concurrently(publish_files, open_source):
    members = {f"{index}.b3dm": b"%d" % index * 300 for index in range(200)}
    root = read_source_root(
        open_source(publish_files({"a.3dtiles": build_sqlite_package(MEMBERS | members)}))
    )
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda name: follow_reference(root, name).data, members)) == list(
            members.values()
        )


def test_sqlite_write_ahead_log_is_read(tmp_path, server):
    (path := tmp_path / "data" / "a.3dtiles").parent.mkdir()
    path.write_bytes(build_sqlite_package(MEMBERS))
    with closing(sqlite3.connect(path, autocommit=True)) as writer:
        writer.executescript("PRAGMA journal_mode = WAL; UPDATE media SET content = 'new'")
        assert read_root(path).data == b"new"
    server.routes["/a.3dtiles"] = path.read_bytes()
    assert read_root(path).data == read_root(f"{server.url}/a.3dtiles").data == b"new"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("package", "cause"),
    [
        (build_sqlite_package({}, "CREATE TABLE tiles (tile_data BLOB)"), "no table `media`"),
        (build_sqlite_package({}, "CREATE VIEW media AS SELECT 'tileset.json' key, 1 content"), "no table"),
        (build_sqlite_package({}, "CREATE TABLE media (key, content AS (key))"), "no stored column content"),
        (build_sqlite_package({"other.json": b"{}"}), "no tileset.json"),
        (build_sqlite_package(MEMBERS)[:-512], "truncated SQLite"),
        (build_sqlite_package({"tileset.json": bytes(2 << 20)}), "larger than the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_sqlite_package_error_states_the_cause(publish_files, megabyte_limit, package, cause):
    with pytest.raises(DataError, match=cause):
        read_root(publish_files({"a.3dtiles": package}))


@pytest.mark.parametrize("extension", BUILDERS)
def test_an_archive_refers_to_another(publish_files, open_source, extension):
    north = BUILDERS[extension](MEMBERS | {"tileset.json": b"north"})
    location = publish_files({"a/site.3tz": build_zip(MEMBERS), f"b/north 1.{extension}": north})
    tile = follow_reference(read_source_root(open_source(location)), "tiles/1.b3dm")
    member = follow_reference(tile, f"../../../b/north%201.{extension}/tiles/é 2.b3dm")
    assert member.data == b"two"
    assert follow_reference(tile, f"../../../b/north%201.{extension}").data == b"north"
    assert follow_reference(member, "../../../a/site.3tz").data == b"root"


@pytest.mark.parametrize("extension", BUILDERS)
def test_nested_archive_is_mounted(publish_files, open_source, extension):
    inner = BUILDERS[extension]({"tileset.json": b"inner", "tile": b"tile"})
    location = publish_files({"a.zip": build_zip(MEMBERS | {f"inner.{extension}": inner})})
    assert follow_reference(read_source_root(open_source(location)), f"inner.{extension}").data == b"inner"
    assert read_root(f"{location}/inner.{extension}/tile").data == b"tile"


def test_members_are_readable_without_a_root_tileset(publish_files, open_source):
    root = read_source_root(
        open_source(publish_files({"tileset.json": b"root", "r.3tz": build_zip({"tile": b"tile"})}))
    )
    assert follow_reference(root, "r.3tz/tile").data == b"tile"


def test_missing_archive_keeps_its_display_name(publish_files, open_source):
    root = read_source_root(open_source(publish_files({"site.3tz": build_zip(MEMBERS)})))
    assert get_display_name(root.resolve("../north.3tz/1.b3dm")).endswith("north.3tz/1.b3dm")
    with pytest.raises(DataError, match=r"no such file|HTTP 404"):
        follow_reference(root, "../north.3tz/1.b3dm")


@pytest.mark.parametrize(
    "reference", ["../b.3tz/../plain", "../b.3tz/%2E%2E/plain", "../b.3tz/..%2Fplain", "{server}/b.3tz"]
)
def test_an_archive_cannot_refer_to_other_files(publish_files, open_source, server, reference):
    root = read_source_root(
        open_source(publish_files({"a.3tz": build_zip(MEMBERS), "b.3tz/x": b"", "plain": b""}))
    )
    with pytest.raises(DataError, match="cannot refer to anything outside"):
        follow_reference(root, reference.format(server=server.url))


def test_concurrent_member_requests_share_one_download(server, open_source):
    members = {f"{index}.b3dm": b"%d" % index for index in range(24)}
    server.routes |= {"/tileset.json": b"root", "/a.3tz": build_zip(members)}
    root = read_source_root(open_source(f"{server.url}/tileset.json?key=1"))
    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(lambda name: follow_reference(root, f"a.3tz/{name}").data, members)) == [
            *members.values()
        ]
    assert [request.query for request in server.requests if request.path == "/a.3tz"] == ["key=1"]


def test_a_server_may_extract_members_itself(server):
    server.routes["/a.3tz/tileset.json"] = b"root"
    assert read_root(f"{server.url}/a.3tz/tileset.json").data == b"root"
    assert len(server.requests) == 1


def test_a_moved_archive_refers_to_its_new_sibling(server, open_source):
    north = build_zip({"tileset.json": b"north"})
    server.routes |= {"/a.3tz": redirect_to("/v2/a.3tz"), "/v2/a.3tz": build_zip(MEMBERS), "/v2/b.3tz": north}
    assert follow_reference(read_source_root(open_source(f"{server.url}/a.3tz")), "../b.3tz").data == b"north"


def mutate_bytes(data, generator):
    mutated = bytearray(data)
    for _ in range(generator.choice([1, 3, 20])):
        index, size = generator.randrange(len(mutated)), generator.choice([1, 1, 2, 4])
        mutated[index : index + size] = generator.choice(
            [generator.randbytes(size), bytes(size), b"\xff" * size]
        )
    return bytes(mutated[: generator.randrange(len(mutated))] if generator.random() < 0.1 else mutated)


@pytest.mark.parametrize("is_in_memory", [False, True])
@pytest.mark.parametrize("extension", BUILDERS)
def test_fuzzed_containers_return_bytes_or_raise_data_error(tmp_path, open_source, extension, is_in_memory):
    generator, outcomes = random.Random(15), set()
    original = BUILDERS[extension](MEMBERS | {"large": generator.randbytes(700)})
    for _ in range(300):
        mutated = mutate_bytes(original, generator)
        (tmp_path / "a").write_bytes(build_zip({"b.3tz": mutated}) if is_in_memory else mutated)
        source = open_source(tmp_path / "a")
        for name in ("", "/tiles/1.b3dm", "/large"):
            try:
                outcomes.add(type(source.read(source.uri + "/b.3tz" * is_in_memory + name).data))
            except DataError:
                outcomes.add(DataError)
    assert outcomes == {bytes, DataError}
