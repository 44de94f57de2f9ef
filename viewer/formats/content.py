"""Detects the format of a file from its bytes and calls its reader.

A new format is one entry in `_TILE_READERS` or `_SPLAT_READERS`.
"""

import re
from collections.abc import Callable
from dataclasses import replace

from msgspec import Raw, Struct

from viewer.core import limits
from viewer.core.arrays import Bytes
from viewer.core.errors import DataError
from viewer.formats import ply, spz
from viewer.formats.b3dm import read_b3dm
from viewer.formats.decoding import decode_json, slice_bytes
from viewer.formats.dot_splat import read_dot_splat
from viewer.formats.failures import FailureCollector, LimitError
from viewer.formats.glb import is_gltf_tileset
from viewer.formats.gltf_content import ContentPart, read_gltf
from viewer.formats.i3dm import read_i3dm
from viewer.formats.pnts import read_pnts
from viewer.formats.sog import read_sog, read_unbundled_sog
from viewer.formats.splat_ply import read_splat_ply
from viewer.formats.splats import Splats, drop_invalid_splats
from viewer.formats.tables import read_header_fields
from viewer.formats.tiles import InheritedState, Tileset
from viewer.formats.tileset import read_tileset
from viewer.geo.transforms import UP_AXES, create_axis_transform
from viewer.transport.source import File
from viewer.transport.uris import get_display_name

_JSON_OBJECT = re.compile(rb"(\xef\xbb\xbf)?\s*\{")
# The key is the 4-byte magic number. These formats can also be inner tiles of a composite tile.
_TILE_READERS: dict[bytes, Callable[[File, Bytes, str], list[ContentPart]]] = {
    b"glTF": read_gltf,
    b"b3dm": read_b3dm,
    b"i3dm": read_i3dm,
    b"pnts": lambda file, data, up_axis: [read_pnts(data, get_display_name(file.uri))],
}
# The key is the 4-byte magic number, or the file extension for a format without a header.
_SPLAT_READERS: dict[bytes | str, Callable[[File], Splats]] = {
    spz.MAGIC: lambda file: spz.read_spz(file.data),
    **dict.fromkeys(ply.MAGICS, lambda file: read_splat_ply(file.data)),
    b"PK\x03\x04": read_sog,
    ".splat": lambda file: read_dot_splat(file.data),
}
_UNSUPPORTED_FORMATS = {
    b"vctr": "vector tiles",
    b"geom": "geometry tiles",
    b"voxl": "voxel tiles",
    b"LASF": "LAS and LAZ scans in a tileset, an archive or on a server",
}


class _FormatKeys(Struct):
    """The keys that identify a JSON file as glTF, a tileset or the `meta.json` of a SOG."""

    nodes: Raw = Raw()
    meshes: Raw = Raw()
    scenes: Raw = Raw()
    root: Raw = Raw()
    means: Raw = Raw()


def read_content(file: File, inherited: InheritedState) -> list[ContentPart] | Tileset:
    """Decode `file` as the drawable parts of a tile, or as a tileset."""
    data, up_axis = file.data, inherited.up_axis
    if not data:
        raise DataError("the file is empty")
    if data[:4] == b"glTF":
        return _read_model_or_tileset(file, inherited)
    if data[:4] in (*_TILE_READERS, *_UNSUPPORTED_FORMATS, b"cmpt"):
        return _read_tile(file, data, up_axis, depth=0)
    if read_splats := _SPLAT_READERS.get(data[:4]) or _SPLAT_READERS.get(_get_extension(file)):
        return _read_splat_file(read_splats, file, up_axis)
    if _JSON_OBJECT.match(data):
        keys = decode_json(data, _FormatKeys, "JSON file")
        if (keys.nodes or keys.meshes or keys.scenes) and not keys.root:
            return _read_model_or_tileset(file, inherited)
        if keys.means and not keys.root:
            return _read_splat_file(read_unbundled_sog, file, up_axis)
        return read_tileset(file, inherited)
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise DataError("the file is encoded as UTF-16; expected UTF-8")
    raise DataError(f"not a tileset, a tile or a splat file: it begins with {data[:12]!r}")


def _read_model_or_tileset(file: File, inherited: InheritedState) -> list[ContentPart] | Tileset:
    if is_gltf_tileset(file.data):
        from viewer.formats.gltf_tileset import read_gltf_tileset  # Its schema would slow start-up.

        return read_gltf_tileset(file, inherited)
    return read_gltf(file, file.data, inherited.up_axis)


def _read_splat_file(read_splats: Callable[[File], Splats], file: File, up_axis: str) -> list[ContentPart]:
    splats = drop_invalid_splats(read_splats(file), get_display_name(file.uri))
    return [
        replace(splats, transform=create_axis_transform(UP_AXES[up_axis])) if up_axis in UP_AXES else splats
    ]


def _read_tile(file: File, data: Bytes, up_axis: str, depth: int) -> list[ContentPart]:
    magic = bytes(data[:4])
    if magic in _TILE_READERS:
        return _TILE_READERS[magic](file, data, up_axis)
    if magic == b"cmpt":
        return _read_composite(file, data, up_axis, depth)
    raise DataError(
        f"{_UNSUPPORTED_FORMATS.get(magic, f'tiles that begin with {magic!r}')} are not supported"
    )


def _read_composite(file: File, data: Bytes, up_axis: str, depth: int) -> list[ContentPart]:
    if depth == limits.MAX_COMPOSITE_DEPTH:
        raise LimitError(f"composite tile nesting exceeds the limit of {limits.MAX_COMPOSITE_DEPTH}")
    [tile_count], parts, offset = read_header_fields(data, 1), list[ContentPart](), 16
    failures = FailureCollector()
    with failures.isolate("the rest of a composite tile"):
        for index in range(tile_count):
            byte_length = int.from_bytes(slice_bytes(data, offset + 8, 4, "an inner tile's header"), "little")
            inner_tile = slice_bytes(data, offset, max(byte_length, 12), "an inner tile")
            with failures.isolate(f"inner tile {index}"):
                parts += _read_tile(file, inner_tile, up_axis, depth + 1)
            offset += len(inner_tile)
    failures.report(get_display_name(file.uri), has_content=bool(parts))
    return parts


def _get_extension(file: File) -> str:
    """Return the lowercase file extension with its dot, ignoring a final `.gz`."""
    return "".join(get_display_name(file.uri).lower().removesuffix(".gz").rpartition(".")[1:])
