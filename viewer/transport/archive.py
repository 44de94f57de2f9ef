"""Reads the members of a zip archive, such as a .3tz."""

import io
import struct
import zipfile
import zlib
from compression import zstd
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from viewer.core.errors import DataError
from viewer.transport.decompression import check_size

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_MEMBER_MAGIC, _EMPTY_MAGIC = b"PK\x03\x04", b"PK\x05\x06"
_ZSTANDARD_METHODS = (93, 20)  # The zip specification originally assigned 20.
_ENCRYPTED_FLAG, _UTF8_NAME_FLAG = 0x1, 0x800


def is_zip(header: bytes) -> bool:
    return header.startswith((_MEMBER_MAGIC, _EMPTY_MAGIC))


class ZipArchive:
    """Each read opens its own file handle, so threads share no file position and nothing needs closing."""

    def __init__(self, storage: Path | bytes) -> None:
        self._storage = storage
        try:
            with self._open() as file, zipfile.ZipFile(file) as archive:
                self.members = {_decode_member_name(member): member for member in archive.infolist()}
        except (zipfile.BadZipFile, NotImplementedError, ValueError, OverflowError, struct.error) as error:
            raise DataError(f"corrupt or truncated zip archive ({error})") from error

    def read(self, name: str) -> bytes:
        member = self.members[name]
        if member.flag_bits & _ENCRYPTED_FLAG:
            raise DataError("encrypted archives are not supported")
        check_size(max(member.file_size, member.compress_size), "after decompression")
        data = _decompress(self._read_compressed_bytes(member), member)
        if len(data) != member.file_size or zlib.crc32(data) != member.CRC:
            raise DataError("corrupt archive member (its size or checksum is wrong)")
        return data

    def _open(self) -> BinaryIO:
        return self._storage.open("rb") if isinstance(self._storage, Path) else io.BytesIO(self._storage)

    def _read_compressed_bytes(self, member: zipfile.ZipInfo) -> bytes:
        # zipfile shares one file position between threads, and rejects Zstandard's method number 20.
        with self._open() as file, suppress(struct.error, ValueError, OverflowError):
            file.seek(member.header_offset)
            magic, name_size, extra_size = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
            if magic == _MEMBER_MAGIC:
                file.seek(name_size + extra_size, io.SEEK_CUR)
                return file.read(member.compress_size)
        raise DataError("corrupt archive member (its header is missing)")


def _decompress(compressed: bytes, member: zipfile.ZipInfo) -> bytes:
    # One byte more than the declared size is enough to detect a wrong declaration.
    max_size = member.file_size + 1
    if member.compress_type == zipfile.ZIP_STORED:
        return compressed
    if member.compress_type == zipfile.ZIP_DEFLATED:
        try:
            return zlib.decompressobj(-zlib.MAX_WBITS).decompress(compressed, max_size)
        except zlib.error as error:
            raise DataError(f"corrupt archive member ({error})") from error
    if member.compress_type in _ZSTANDARD_METHODS:
        try:
            return zstd.ZstdFile(io.BytesIO(compressed)).read(max_size)
        except (zstd.ZstdError, EOFError) as error:
            raise DataError(f"corrupt archive member ({error})") from error
    method = zipfile.compressor_names.get(member.compress_type, member.compress_type)  # type: ignore[attr-defined]
    raise DataError(f"zip compression method {method} is not supported: use stored, deflate or Zstandard")


def _decode_member_name(member: zipfile.ZipInfo) -> str:
    name = member.filename
    if not name.isascii() and not member.flag_bits & _UTF8_NAME_FLAG:
        # macOS and Info-ZIP write UTF-8 without setting the flag.
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return normalize_member_name(name)


def normalize_member_name(name: str) -> str:
    return name.replace("\\", "/").removeprefix("./").lstrip("/")
