import gzip
import os
import subprocess
import sys
import tracemalloc
import unicodedata
from pathlib import Path
from urllib.parse import urljoin

import pytest

from tests.transport.helpers import follow_reference, read_root, read_source_root
from viewer.core import diagnostics, limits
from viewer.core.errors import DataError
from viewer.transport.decompression import gunzip
from viewer.transport.references import resolve_reference
from viewer.transport.source import Source
from viewer.transport.uris import get_display_name, to_file_uri

NFC, NFD = (unicodedata.normalize(form, "été.pnts") for form in ("NFC", "NFD"))


@pytest.fixture
def directory(tmp_path):
    """The directory's name needs escaping, so every reference is resolved against a percent-encoded base."""
    (directory := tmp_path / "site 100%" / "set #1").mkdir(parents=True)
    (directory / "tileset.json").write_bytes(b"root")
    return directory


@pytest.mark.parametrize(
    ("name", "reference", "codes"),
    [
        ("a b.pnts", "a%20b.pnts", []),
        ("a b.pnts", "a b.pnts", ["uri-not-escaped"]),
        ("a%20b.pnts", "a%2520b.pnts", []),
        ("a%20b.pnts", "a%20b.pnts", ["uri-not-escaped"]),
        ("100%.pnts", "100%.pnts", ["uri-not-escaped"]),
        ("a#1.pnts", "a#1.pnts", ["uri-not-escaped"]),
        ("a#1/b.pnts", "a#1/b.pnts?v=2", ["uri-not-escaped"]),
        ("a#1.pnts", "a%231.pnts", []),
        ("a.pnts", "a.pnts#part", []),
        ("a+b.pnts", "a+b.pnts", []),
        ("a;b.pnts", "a;b.pnts", []),
        (NFC, NFC, []),
        (NFC, "%C3%A9t%C3%A9.pnts", []),
        ("in/a.pnts", "in\\a.pnts", ["uri-backslashes"]),
        ("../a.pnts", "../a.pnts", []),
        ("in/a.pnts", "/in/a.pnts", ["uri-root-relative"]),
        ("../up/a.pnts", "/up/a.pnts", ["uri-root-relative"]),
        ("0", "0", []),
        ("a.pnts", "a.pnts?v=1 2", []),
    ],
)
def test_references_resolve_and_record_violations(directory, name, reference, codes):
    (directory / name).parent.mkdir(exist_ok=True)
    (directory / name).write_bytes(b"tile")
    with diagnostics.collect_diagnostics() as recorded:
        file = follow_reference(read_source_root(Source(directory)), reference)
    assert (file.data, list(recorded.violations)) == (b"tile", codes)
    assert get_display_name(file.uri) == os.path.normpath(directory / name)


@pytest.mark.parametrize(("name", "reference"), [(NFC, NFD), (NFD, NFC)])
def test_names_match_in_either_unicode_form(directory, name, reference):
    (directory / name).write_bytes(b"tile")
    assert follow_reference(read_source_root(Source(directory)), reference).data == b"tile"


def test_equivalent_locations_have_the_same_uri(directory, monkeypatch):
    monkeypatch.chdir(directory.parent)
    root = directory / "tileset.json"
    locations = [directory, root, directory.as_uri(), root.as_uri(), "set #1\\tileset.json", f"{root}?v=1"]
    assert {Source(location).uri for location in locations} == {root.as_uri()}
    assert Source(directory).resolve("", root.as_uri()) == root.as_uri()


@pytest.mark.parametrize("path", ["C:\\data\\tileset.json", "C:/data/tileset.json", "C://data/tileset.json"])
def test_drive_letter_is_not_a_scheme(path):
    assert Source(path).uri.startswith("file:")


def test_an_absolute_path_is_a_reference(directory):
    assert (
        follow_reference(read_source_root(Source(directory)), (directory / "tileset.json").as_uri()[7:]).data
        == b"root"
    )


@pytest.mark.parametrize("uri", ["data:,a%20b", "data:application/x;base64,YSBi", "DATA:;base64,YS\nBi=="])
def test_data_uris_are_decoded(directory, uri):
    assert follow_reference(read_source_root(Source(directory)), uri).data == b"a b"


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        ("gone.pnts", "no such file"),
        ("tileset.json/a.pnts", "no such file"),
        ("a%00b", "no such file"),
        (".", "a directory"),
        ("data:;base64,!!!!", "not a valid data URI"),
        ("data:nothing", "not a valid data URI"),
        ("s3://bucket/a.pnts", "only files, http"),
        ("http://[", "not a valid URI"),
        ("\\\\127.0.0.1\\share\\a.pnts", "network share"),
    ],
)
def test_unreadable_reference_error_states_the_cause(directory, reference, cause):
    with pytest.raises(DataError, match=cause):
        follow_reference(read_source_root(Source(directory)), reference)


@pytest.mark.skipif(os.name == "nt", reason="needs a named pipe")
def test_named_pipe_is_rejected_without_blocking(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(DataError, match="not a regular file"):
        read_root(tmp_path / "pipe")


@pytest.mark.parametrize(("data", "codes"), [(b"pnts", ["gzip-without-encoding"]), (b"NGSP", [])])
def test_gzip_is_detected_by_content(tmp_path, data, codes):
    (tmp_path / "a").write_bytes(gzip.compress(data))
    with diagnostics.collect_diagnostics() as recorded:
        assert read_root(tmp_path / "a").data == data
    assert list(recorded.violations) == codes


@pytest.mark.parametrize("encode", [bytes, gzip.compress])
def test_files_over_the_size_limit_are_rejected(tmp_path, megabyte_limit, encode):
    (tmp_path / "a").write_bytes(encode(bytes(2 << 20)))
    with pytest.raises(DataError, match="larger than the limit of 1 MB"):
        read_root(tmp_path / "a")


def test_decompression_bomb_is_rejected_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 128 << 20)
    megabyte = gzip.compress(bytes(1 << 20))
    assert gunzip(megabyte * 20) == bytes(20 << 20)
    tracemalloc.start()
    try:
        with pytest.raises(DataError, match="after decompression"):
            gunzip(megabyte * 200)
        assert tracemalloc.get_traced_memory()[1] < 32 << 20
    finally:
        tracemalloc.stop()


def test_truncated_gzip_is_reported_as_corrupt():
    with pytest.raises(DataError, match="corrupt gzip"):
        gunzip(gzip.compress(b"\xff" * 100, compresslevel=0)[:50])


def test_local_sources_do_not_import_the_http_libraries(directory):
    script = (
        "import sys; from viewer.transport.source import Source; s = Source(sys.argv[1]); s.read(s.uri);"
        "print({'httpx2', 'hishel', 'platformdirs'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, directory], cwd=Path(__file__).parents[2])
    assert output.strip() == b"set()"


@pytest.mark.parametrize(
    "base", ["file:///a/b/c.json", "file:///a/../b//c.json", "https://h/a/c?q=/x", "https://h"]
)
@pytest.mark.parametrize("reference", ["0.pnts", "./é/+1~.b3dm", "a/../b", "a//b", "./.", "../a", ".a/b"])
def test_references_resolve_as_in_the_standard_library(base, reference):
    assert resolve_reference(base, reference) == urljoin(base, reference)


@pytest.mark.parametrize("name", ["a.pnts", "Zoë's #1 100%?;.pnts"])
def test_a_file_uri_equals_that_of_pathlib(tmp_path, name):
    assert to_file_uri(tmp_path / name) == (tmp_path / name).as_uri()
