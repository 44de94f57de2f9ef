"""Detects splat files and reads their splat counts from their headers."""

import gzip
import zlib
from contextlib import closing
from pathlib import Path

from viewer.core import limits
from viewer.core.errors import DataError
from viewer.formats import ply, spz
from viewer.formats.dot_splat import DOT_SPLAT_DTYPE
from viewer.formats.gltf import Gltf
from viewer.formats.gltf_splats import is_splat_primitive
from viewer.formats.sog import count_sog_splats, count_unbundled_sog_splats
from viewer.formats.splat_ply import count_ply_splats
from viewer.transport.archive import is_zip
from viewer.transport.decompression import GZIP_MAGIC
from viewer.transport.source import File, Source

_GLB_JSON_LENGTH_FIELD, _GLB_JSON_OFFSET = slice(12, 16), 20
_MAX_SOG_META_BYTES = 1 << 24


def is_splat_file(path: Path) -> bool:
    return _try_read_count(path) is not None


def read_splat_count(path: Path) -> int:
    """Return the splat count of `path`, or 0 if it is not a splat file or its header has no count."""
    return _try_read_count(path) or 0


def _try_read_count(path: Path) -> int | None:
    try:
        return _read_count(path) if path.is_file() else None
    except DataError, OSError, EOFError, ValueError, zlib.error:
        return None


def _read_count(path: Path) -> int | None:
    with path.open("rb") as raw_file:
        is_gzipped = raw_file.peek().startswith(GZIP_MAGIC)
        file = gzip.GzipFile(fileobj=raw_file) if is_gzipped else raw_file
        prefix, name = file.read(_GLB_JSON_OFFSET), path.name.lower().removesuffix(".gz")
        if prefix.startswith(spz.MAGIC):
            return spz.HEADER.unpack_from(prefix.ljust(spz.HEADER.size, b"\0"))[2]
        if prefix.startswith(ply.MAGICS):
            return count_ply_splats(ply.read_ply_header(prefix + file.read(ply.MAX_HEADER_BYTES)))
        if is_zip(prefix):
            return count_sog_splats(raw_file)
        if prefix.startswith(b"glTF"):
            length = min(int.from_bytes(prefix[_GLB_JSON_LENGTH_FIELD], "little"), limits.MAX_FILE_BYTES)
            return _count_gltf_splats(path, file.read(length))
        if name.endswith(".gltf"):
            return _count_gltf_splats(path, prefix + file.read(limits.MAX_FILE_BYTES))
        if name.endswith(".json"):
            return count_unbundled_sog_splats(prefix + file.read(_MAX_SOG_META_BYTES))
        if name.endswith(".splat"):
            return 0 if is_gzipped else path.stat().st_size // DOT_SPLAT_DTYPE.itemsize
    return None


def _count_gltf_splats(path: Path, json_bytes: bytes) -> int | None:
    """Count each primitive's splats once, however many nodes use it. Return None if there are no splats."""
    with closing(Source(path)) as source:
        gltf = Gltf(File(json_bytes, source.uri, source), json_bytes)
        primitives = (primitive for mesh in gltf.document.meshes for primitive in mesh.primitives)
        attribute_maps = [
            primitive.attributes for primitive in primitives if is_splat_primitive(gltf, primitive)
        ]
        counts = [
            gltf.get_accessor(attributes["POSITION"]).count
            for attributes in attribute_maps
            if "POSITION" in attributes
        ]
    return sum(counts) if attribute_maps else None
