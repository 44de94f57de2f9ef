"""Decodes gzip data and data URIs within the file size limit."""

import base64
import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from urllib.parse import unquote_to_bytes

from viewer.core import diagnostics, limits
from viewer.core.errors import DataError

GZIP_MAGIC = b"\x1f\x8b\x08"
_SPZ_MAGIC = b"NGSP"
_CHUNK_BYTES = 1 << 20
# Real tiles decompress to within one of these limits. Data that exceeds both is measured before it is stored.
_MAX_SINGLE_PASS_BYTES = 16 << 20
_MAX_SINGLE_PASS_RATIO = 32


def check_size(size: int, message_suffix: str = "") -> None:
    """Raise `DataError` if `size` exceeds the file size limit in bytes."""
    if size > limits.MAX_FILE_BYTES:
        raise DataError(
            f"larger than the limit of {limits.MAX_FILE_BYTES >> 20} MB {message_suffix}".rstrip()
        )


def gunzip_if_compressed(data: bytes) -> bytes:
    """Return `data` decompressed if it has the gzip magic number, or else unchanged."""
    if not data.startswith(GZIP_MAGIC):
        return data
    data = gunzip(data)
    if not data.startswith(_SPZ_MAGIC):
        diagnostics.record_violation(
            "gzip-without-encoding", "gzip-compressed, but has no Content-Encoding header"
        )
    return data


def gunzip(data: bytes) -> bytes:
    def iter_chunks() -> Iterator[bytes]:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                yield chunk

    try:
        return join_chunks(iter_chunks, len(data), declared_size=int.from_bytes(data[-4:], "little"))
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"corrupt gzip data ({error})") from error


def join_chunks(
    iter_chunks: Callable[[], Iterator[bytes]], compressed_size: int, declared_size: int = 0
) -> bytes:
    """Concatenate the output of `iter_chunks`, without allocating memory for a decompression bomb.

    Output that is unusually large for `compressed_size` is first only measured, and then decompressed again.
    """
    max_single_pass_size = max(_MAX_SINGLE_PASS_BYTES, _MAX_SINGLE_PASS_RATIO * compressed_size)
    chunks, size = [], 0
    for chunk in iter_chunks():
        size += len(chunk)
        if size <= max_single_pass_size:
            check_size(size, "after decompression")
            chunks.append(chunk)
        else:
            # `declared_size` applies only here, because a truncated file declares an arbitrary size.
            check_size(max(size, declared_size), "after decompression")
            chunks.clear()
    return b"".join(chunks if size <= max_single_pass_size else iter_chunks())


def decode_data_uri(uri: str) -> bytes:
    media_type, comma, payload = uri.partition(",")
    if not comma:
        raise DataError("not a valid data URI (it has no comma)")
    try:
        data = unquote_to_bytes(payload)
        if media_type.lower().endswith(";base64"):
            data = b"".join(data.split()).rstrip(b"=")
            data = base64.b64decode(data + b"=" * (-len(data) % 4), altchars=b"-_", validate=True)
    except ValueError as error:
        raise DataError(f"not a valid data URI ({error})") from error
    check_size(len(data))
    return data
