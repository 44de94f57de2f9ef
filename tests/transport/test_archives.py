import gzip
import random
import struct
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import zstandard

from tests.transport.helpers import build_zip, follow_reference, read_root, read_source_root
from tests.transport.server import respond_in_sequence, respond_with
from viewer.core import diagnostics
from viewer.core.errors import DataError
from viewer.transport import mounts
from viewer.transport.source import Source
from viewer.transport.uris import get_display_name

TILESET = {"tileset.json": b"root", "tiles/1.b3dm": b"one", "tiles/é 2.b3dm": b"two"}


@pytest.fixture
def open_archive(tmp_path):
    def write_and_read_root(data, name="a.3tz"):
        (tmp_path / name).write_bytes(data)
        return read_source_root(Source(tmp_path / name))

    return write_and_read_root


def build_zip_with_declared_member(compressed, method, data, flags=0):
    """Return a zip that stores `compressed`, and declares it to be `data` compressed with `method`."""
    archive = bytearray(build_zip({"tileset.json": compressed}, zipfile.ZIP_STORED))
    entry = archive.rindex(b"PK\x01\x02")
    struct.pack_into("<HH", archive, entry + 8, flags, method)
    struct.pack_into("<III", archive, entry + 16, zlib.crc32(data), len(compressed), len(data))
    return bytes(archive)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("directory", ["", "./", "my site/", "site\\"])
def test_members_are_read_by_relative_reference(open_archive, method, directory):
    root = open_archive(
        build_zip({directory + name: data for name, data in TILESET.items()}, method), "no extension"
    )
    one = follow_reference(root, "tiles/1.b3dm?v=1")
    assert (root.data, one.data) == (b"root", b"one")
    assert follow_reference(one, "e\u0301%202.b3dm").data == b"two"
    assert (
        follow_reference(one, "../tileset.json").data
        == follow_reference(one, "/tileset.json").data
        == b"root"
    )


def test_member_path_treats_archive_as_directory(open_archive, tmp_path):
    name = get_display_name(open_archive(build_zip(TILESET)).resolve("tiles/1.b3dm"))
    assert name == str(tmp_path / "a.3tz" / "tiles" / "1.b3dm")
    assert read_root(name).data == b"one"


def test_utf8_names_are_decoded_without_the_flag(open_archive):
    archive = build_zip({"tileset.json": b"root", "??.b3dm": b"tile"}).replace(b"??.b3dm", "é.b3dm".encode())
    assert follow_reference(open_archive(archive), "é.b3dm").data == b"tile"


def test_zstandard_members_are_decompressed(open_archive):
    assert (
        open_archive(build_zip_with_declared_member(zstandard.compress(b"root" * 99), 93, b"root" * 99)).data
        == b"root" * 99
    )


def test_gzipped_member_records_a_violation(open_archive):
    with diagnostics.collect_diagnostics() as recorded:
        assert open_archive(build_zip({"tileset.json": gzip.compress(b"root")})).data == b"root"
    assert list(recorded.violations) == ["gzip-without-encoding"]


def test_sog_is_returned_unmounted(open_archive):
    sog = build_zip({"meta.json": b"{}", "means_l.webp": b""})
    assert open_archive(sog).data == sog


@pytest.mark.parametrize(
    ("archive", "cause"),
    [
        (build_zip({}), "no tileset.json"),
        (build_zip({"a/b/tileset.json": b""}), "no tileset.json at its root or in a top-level directory"),
        (build_zip({"a/tileset.json": b"", "b/tileset.json": b""}), "2 in top-level directories"),
        (build_zip(TILESET)[:-30], "truncated zip"),
        (build_zip({"tileset.json": bytes(2 << 20)}), "larger than the limit"),
        (build_zip(TILESET, zipfile.ZIP_BZIP2), "bzip2 is not supported"),
        (
            build_zip_with_declared_member(zlib.compress(bytes(2 << 20), wbits=-15), 8, bytes(9)),
            "size or checksum",
        ),
        (
            build_zip_with_declared_member(zstandard.compress(bytes(2 << 20)), 93, bytes(9)),
            "size or checksum",
        ),
        (build_zip_with_declared_member(b"toor", 0, b"root"), "size or checksum"),
        (build_zip_with_declared_member(b"root", 0, b"root", flags=1), "encrypted"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_archive_error_states_the_cause(open_archive, megabyte_limit, archive, cause):
    with pytest.raises(DataError, match=cause):
        open_archive(archive)


@pytest.mark.parametrize(
    "reference",
    ["../beside", "..\\beside", "%2E%2E/beside", "/../beside", "{directory}/beside", "{url}/beside"],
)
def test_references_outside_the_archive_are_rejected(open_archive, tmp_path, server, reference):
    (tmp_path / "beside").write_bytes(b"secret")
    root = open_archive(build_zip(TILESET))
    with pytest.raises(DataError, match="archive"):
        follow_reference(root, reference.format(directory=tmp_path.as_uri(), url=server.url))


def test_corrupt_archive_raises_or_returns_correct_data(open_archive):
    generator, outcomes = random.Random(1), set()
    for _ in range(400):
        archive = bytearray(build_zip(TILESET))
        for _ in range(3):
            archive[generator.randrange(4, len(archive))] = generator.randrange(256)
        try:
            outcomes.add(follow_reference(open_archive(bytes(archive)), "tiles/1.b3dm").data)
        except DataError:
            outcomes.add("error")
    assert outcomes == {b"one", "error"}


def test_members_are_read_concurrently(open_archive):
    members = {f"tiles/{index}.b3dm": b"%d" % index for index in range(100_000)}
    root = open_archive(build_zip({"tileset.json": b"root"} | members, zipfile.ZIP_STORED))
    names = list(members)[::50]
    with ThreadPoolExecutor(24) as pool:
        assert list(pool.map(lambda name: follow_reference(root, name).data, names)) == [
            members[index] for index in names
        ]


def test_a_remote_archive_is_downloaded_once(server, open_source):
    server.routes["/a.3tz"] = build_zip(TILESET)
    source = open_source(f"{server.url}/a.3tz?token=secret")
    tile = follow_reference(read_source_root(source), "tiles/1.b3dm")
    assert (tile.data, get_display_name(tile.uri)) == (b"one", f"{server.url}/a.3tz/tiles/1.b3dm")
    assert read_source_root(source).data == b"root"
    assert len(server.requests) == 1


def test_remote_archives_are_distinguished_by_query(server, open_source):
    archives = [respond_with(build_zip({"tileset.json": b"", "tile": data})) for data in (b"1", b"2")]
    server.routes |= {"/tileset.json": b"root", "/get": respond_in_sequence(*archives)}
    root = read_source_root(open_source(f"{server.url}/tileset.json"))
    inner = [follow_reference(root, "get?id=1"), follow_reference(root, "get?id=2")]
    assert [follow_reference(item, "tile").data for item in inner] == [b"1", b"2"]


def test_remote_archives_share_a_memory_limit(server, monkeypatch):
    monkeypatch.setattr(mounts, "MAX_IN_MEMORY_BYTES", 10)
    server.routes["/a.3tz"] = build_zip(TILESET)
    with pytest.raises(DataError, match="archives in memory"):
        read_root(f"{server.url}/a.3tz")
