"""Decodes Niantic's SPZ format, versions 1 to 4."""

import gzip
import io
import struct
import zlib

import numpy as np

from viewer.core.arrays import Array, Bytes, Floats
from viewer.core.errors import DataError
from viewer.formats.decoding import slice_bytes, view_array
from viewer.formats.splats import (
    SH_COEFFICIENT_COUNTS,
    SH_DEGREE_0,
    Harmonics,
    Splats,
    check_splat_count,
    decode_smallest_three,
)
from viewer.geo.transforms import create_axis_transform

MAGIC = b"NGSP"
HEADER = struct.Struct("<4sIIBBBB")
ANTIALIASED_FLAG, _EXTENSIONS_FLAG = 1, 2
SCALE_STEPS, MIN_LOG_SCALE = 16, -10
COLOR_SCALE = 0.15
_AXES_RECORD_TYPE = 0xADBE0003
_MAX_EXTENSION_BYTES = 1 << 20


def read_spz(data: Bytes) -> Splats:
    """Decode `data`. The result's transform rotates the declared axes (default right-up-back) to z-up."""
    stream = io.BytesIO(data)
    try:
        return _decode_stream(gzip.GzipFile(fileobj=stream) if data[:2] == b"\x1f\x8b" else stream, data)
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"corrupt SPZ data ({error})") from error


def _decode_stream(stream: io.BufferedIOBase, data: Bytes) -> Splats:
    header = slice_bytes(stream.read(HEADER.size), 0, HEADER.size, "the SPZ header")
    magic, version, count, degree, fraction_bits, flags, stream_count = HEADER.unpack(header)
    if magic != MAGIC or degree > 4 or fraction_bits > 30:
        raise DataError(
            f"corrupt SPZ data (the header has magic {magic!r}, degree {degree} and {fraction_bits} "
            f"fractional bits; expected {MAGIC!r}, at most 4 and at most 30)"
        )
    if not 1 <= version <= 4:
        raise DataError(f"SPZ version {version} is not supported; expected 1 to 4")
    check_splat_count(count)
    coefficient_count = (degree + 1) ** 2 - 1
    widths = [6 if version == 1 else 9, 1, 3, 3, 4 if version >= 3 else 3, 3 * coefficient_count]
    sizes = [count * width for width in widths]
    if version == 4:
        table_offset = int.from_bytes(slice_bytes(data, 16, 4, "the SPZ header"), "little")
        blocks = _decompress_zstd_blocks(data, table_offset, stream_count, sizes)
        extensions = data[32:table_offset]
    else:
        # Reading to the end of the stream makes gzip verify its checksum.
        blocks, extensions = [stream.read(size) for size in sizes], stream.read(_MAX_EXTENSION_BYTES)
    positions, opacities, colors, scales, rotations, harmonics = (
        view_array(block, 0, count, width, "u1", "the SPZ data") if width else np.zeros((count, 0), np.uint8)
        for block, width in zip(blocks, widths, strict=True)
    )
    quantized = (
        (harmonics ^ 128).view(np.int8).reshape(count, coefficient_count, 3)[:, : SH_COEFFICIENT_COUNTS[-1]]
    )
    byte_values = np.arange(256, dtype=np.float32)
    return Splats(
        positions.view("<f2").astype(np.float32)
        if version == 1
        else _decode_fixed_point(positions, fraction_bits),
        _unpack_smallest_three(rotations) if version >= 3 else _unpack_first_three(rotations),
        np.exp(byte_values / SCALE_STEPS + MIN_LOG_SCALE)[scales],
        (byte_values / 255)[opacities[:, 0]],
        (0.5 + (byte_values / 255 - 0.5) / COLOR_SCALE * SH_DEGREE_0)[colors],
        Harmonics(quantized, np.full(count, 1 / 128, np.float32)),
        create_axis_transform(_parse_axis_directions(extensions if flags & _EXTENSIONS_FLAG else b"")),
        is_antialiased=bool(flags & ANTIALIASED_FLAG),
    )


def _decompress_zstd_blocks(
    data: Bytes, table_offset: int, stream_count: int, sizes: list[int]
) -> list[bytes]:
    from compression import zstd

    table = view_array(data, table_offset, stream_count, 2, "<u8", "the SPZ table")
    blocks, offset = [b""] * len(sizes), table_offset + table.nbytes
    for index, compressed_size in enumerate(table[: len(sizes), 0].tolist()):
        stream = slice_bytes(data, offset, compressed_size, "an SPZ stream")
        try:
            blocks[index] = zstd.ZstdDecompressor().decompress(stream, sizes[index])
        except zstd.ZstdError as error:
            raise DataError(f"corrupt SPZ data ({error})") from error
        offset += compressed_size
    return blocks


def _decode_fixed_point(triples: Array, fraction_bits: int) -> Floats:
    words = np.zeros((len(triples) * 3, 4), np.uint8)
    words[:, 1:] = triples.reshape(-1, 3)
    return words.view("<i4").reshape(-1, 3).astype(np.float32) / np.float32(2 ** (fraction_bits + 8))


def _unpack_first_three(packed: Array) -> Floats:
    return decode_smallest_three(packed.astype(np.float32) / 127.5 - 1, np.full(len(packed), 3))


def _unpack_smallest_three(packed: Array) -> Floats:
    words = packed.view("<u4")
    magnitudes = np.arange(512, dtype=np.float32) / 511 / 2**0.5
    components = np.concatenate([magnitudes, -magnitudes])[words >> np.array([20, 10, 0], np.uint32) & 1023]
    return decode_smallest_three(components, words[:, 0] >> 30)


def _parse_axis_directions(records: Bytes) -> str:
    """Return the directions of x, y and z that the extension `records` declare, such as RUB."""
    offset = 0
    while offset + 12 <= len(records):
        record_type, length, system = struct.unpack_from("<3I", records, offset)
        if record_type == _AXES_RECORD_TYPE and 1 <= system <= 16:
            bits = system - 1
            y_choices, z_choices = ("FB", "DU") if bits & 8 else ("DU", "BF")
            y, z = (bits >> 2, bits >> 1) if bits & 8 else (bits >> 1, bits >> 2)
            return "LR"[bits & 1] + y_choices[y & 1] + z_choices[z & 1]
        offset += 8 + length
    return "RUB"
