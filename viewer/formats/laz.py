"""Decodes LAZ point data with lazrs, which aborts the process if it cannot allocate a declared size.

Every such size is therefore validated against the file's length first.
"""

import io
import itertools
import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, NamedTuple

import lazrs
import numpy as np

from viewer.core import limits
from viewer.core.arrays import Array
from viewer.core.errors import DataError
from viewer.formats.las_header import LASZIP, LasHeader

_RECORD_ID = 22204
_DESCRIPTION, _ITEM = struct.Struct("<H10xI16xH"), struct.Struct("<HH2x")
_POINTWISE, _CHUNKED, _LAYERED = 1, 2, 3
# The keys are item types. The types for extra bytes, 0 and 14, may have any size.
_ITEM_SIZES = {6: 20, 7: 8, 8: 6, 9: 29, 10: 30, 11: 6, 12: 8, 13: 29}
_LAYER_COUNTS = {10: 9, 11: 1, 12: 2, 13: 1}
_LAYERED_EXTRA_BYTES = 14
_POINTER_BYTES = 8
# An arithmetic coder's stream ends with fewer padding bytes than this.
_PADDING_BYTES = 8
_FILL_BYTE = 0xFF
# In point formats 6 to 10, the other fields are separate layers, which need not be decoded.
_USED_LAYERS = lazrs.DecompressionSelection(
    lazrs.SELECTIVE_DECOMPRESS_XY_RETURNS_CHANNEL
    | lazrs.SELECTIVE_DECOMPRESS_Z
    | lazrs.SELECTIVE_DECOMPRESS_CLASSIFICATION
    | lazrs.SELECTIVE_DECOMPRESS_FLAGS
    | lazrs.SELECTIVE_DECOMPRESS_INTENSITY
    | lazrs.SELECTIVE_DECOMPRESS_RGB
)


class Chunk(NamedTuple):
    offset: int
    size: int
    point_count: int


class LazDecoder:
    """Decodes point records to byte arrays with one row per point."""

    def __init__(self, header: LasHeader) -> None:
        self._header, self._point_size = header, header.point_size
        self._description = description = header.records[LASZIP].get(_RECORD_ID, b"")
        with _translate_errors("is not valid LAZ: its LASzip record cannot be read"):
            self._compressor, self._points_per_chunk, item_count = _DESCRIPTION.unpack_from(description)
            items = list(_ITEM.iter_unpack(description[_DESCRIPTION.size :][: item_count * _ITEM.size]))
            self._vlr = lazrs.LazVlr(description)
        self._layer_count = sum(
            size if item_type == _LAYERED_EXTRA_BYTES else _LAYER_COUNTS.get(item_type, 0)
            for item_type, size in items
        )
        if (
            self._compressor not in ((_CHUNKED, _LAYERED) if self._layer_count else (_POINTWISE, _CHUNKED))
            or sum(size for _, size in items) != self._point_size
            or not all(0 < size == _ITEM_SIZES.get(item_type, size) for item_type, size in items)
        ):
            raise DataError(
                f"is not valid LAZ: its LASzip record (compressor {self._compressor}, items {items[:6]}) "
                f"does not describe points of {self._point_size} bytes"
            )
        self._chunks_start, self._data_end = header.data_start + _POINTER_BYTES, header.data_end

    def find_chunks(self, file: BinaryIO, warnings: list[str]) -> list[Chunk] | None:
        """Return the non-empty chunks, or None if the points can only be decoded sequentially."""
        if self._compressor == _POINTWISE:
            return None
        try:
            table = self._read_chunk_table(file)
        except DataError as error:
            if not self._layer_count and self._vlr.uses_variable_size_chunks():
                raise DataError(f"{error}, and its chunks of variable size need it") from error
            warnings.append(f"{error}, so its points are read in sequence")
            return list(self._scan_layered_chunks(file)) if self._layer_count else None
        chunks = [chunk for chunk in table if chunk.size > self._point_size]
        if chunks and not self._vlr.uses_variable_size_chunks():
            last = chunks.pop()
            chunks.append(last._replace(point_count=self._count_last_chunk_points(file, last, len(chunks))))
        return [chunk for chunk in chunks if chunk.point_count]

    def decode_chunks(self, file: BinaryIO, chunks: Sequence[Chunk]) -> Array:
        """Decode the first `point_count` points of each chunk in parallel. Raise if any chunk is corrupt."""
        byte_count = sum(chunk.point_count for chunk in chunks) * self._point_size
        if byte_count > limits.MAX_FILE_BYTES:
            raise DataError(f"a chunk of {byte_count:,} bytes exceeds the limit of {limits.MAX_FILE_BYTES:,}")
        parts = []
        for chunk in chunks:
            if self._layer_count and self._read_layered_chunk(file, chunk.offset).size > chunk.size:
                raise DataError(f"the layers of the chunk at byte {chunk.offset:,} exceed its size")
            file.seek(chunk.offset)
            parts.append(file.read(chunk.size))
        points = np.empty(byte_count, np.uint8)
        table = [(chunk.point_count, len(part)) for chunk, part in zip(chunks, parts, strict=True)]
        with _translate_errors("a chunk cannot be decoded"):
            lazrs.decompress_points_with_chunk_table(
                b"".join(parts), self._description, points, table, _USED_LAYERS
            )
        return points.reshape(-1, self._point_size)

    def has_unread_bytes(self, file: BinaryIO, chunk: Chunk) -> bool:
        """Return whether the positions in `chunk` decode without their last bytes, which is invalid."""
        if not self._layer_count:
            return self._can_decode(file, chunk._replace(size=max(chunk.size - _PADDING_BYTES, 0)))
        file.seek(chunk.offset)
        data, sizes_offset = file.read(chunk.size), self._point_size + 4
        layer_end = sizes_offset + 4 * self._layer_count
        # These are the sizes of the xy layer and the z layer.
        for index, size in enumerate(struct.unpack_from("<2I", data, sizes_offset)):
            layer_end += size
            if size > _PADDING_BYTES:
                shortened = bytearray(data[: layer_end - _PADDING_BYTES] + data[layer_end:])
                struct.pack_into("<I", shortened, sizes_offset + 4 * index, size - _PADDING_BYTES)
                if self._can_decode(io.BytesIO(shortened), Chunk(0, len(shortened), chunk.point_count)):
                    return True
        return False

    def decode_sequentially(self, file: BinaryIO, batch_size: int) -> Iterator[Array]:
        """Yield up to the header's point count in batches of `batch_size`. A count of 0 means all points."""
        point_count, yielded_count = self._header.point_count, 0
        if point_count:
            for points, is_complete in self._decode_stream(file, self._data_end, point_count, batch_size):
                if not is_complete:
                    break
                yielded_count += len(points)
                yield points
            else:
                return
        # The last point needs the last byte. Without that byte, no padding is decoded as further points.
        max_count = point_count or limits.MAX_SCAN_POINTS
        for points, _ in self._decode_stream(file, self._data_end - 1, max_count, batch_size):
            yield points[yielded_count:]
            yielded_count = max(yielded_count - len(points), 0)

    def _decode_stream(
        self, file: BinaryIO, end: int, point_count: int, batch_size: int
    ) -> Iterator[tuple[Array, bool]]:
        """Yield each batch before the offset `end`, and whether all of it could be decoded."""
        stream = _TablelessStream(file, self._header.data_start, end, self._compressor != _POINTWISE)
        with _translate_errors("is not valid LAZ"):
            decompressor = lazrs.LasZipDecompressor(stream, self._description)
        for start in range(0, point_count, batch_size):
            points = np.full((min(batch_size, point_count - start), self._point_size), _FILL_BYTE, np.uint8)
            try:
                with _translate_errors("the data ends"):
                    decompressor.decompress_many(points.reshape(-1))
            except DataError:  # The last row that was written may be incomplete.
                yield points[: np.flatnonzero((points != _FILL_BYTE).any(axis=1)).max(initial=0)], False
                return
            yield points, True

    def _read_chunk_table(self, file: BinaryIO) -> list[Chunk]:
        file.seek(self._header.data_start)
        if (offset := int.from_bytes(file.read(_POINTER_BYTES), "little", signed=True)) == -1:
            file.seek(-_POINTER_BYTES, os.SEEK_END)  # A writer that cannot seek appends the offset.
            offset = int.from_bytes(file.read(_POINTER_BYTES), "little", signed=True)
        if not self._chunks_start <= offset <= self._data_end - 8:
            raise DataError("its chunk table is missing")
        file.seek(offset)
        version, chunk_count = struct.unpack("<II", file.read(8))
        byte_count = offset - self._chunks_start
        if version == 0:
            self._data_end = offset
        if version or chunk_count > byte_count // self._point_size + 1:
            raise DataError(f"its chunk table is corrupt (version {version}, {chunk_count:,} chunks)")
        file.seek(offset)
        with _translate_errors("its chunk table is corrupt"):
            table = lazrs.read_chunk_table_only(file, self._vlr)
        offsets = list(itertools.accumulate((size for _, size in table), initial=self._chunks_start))
        if not offset - self._point_size < offsets[-1] <= offset:
            raise DataError(f"its chunk table is corrupt (its sizes do not total {byte_count:,} bytes)")
        is_variable = self._vlr.uses_variable_size_chunks()
        return [
            Chunk(start, size, count if is_variable else self._points_per_chunk)
            for start, (count, size) in zip(offsets, table, strict=False)
        ]

    def _read_layered_chunk(self, file: BinaryIO, offset: int) -> Chunk:
        """Read the point count and the layer sizes that follow the first point of the chunk at `offset`."""
        layout = struct.Struct(f"<{self._point_size}x{1 + self._layer_count}I")
        file.seek(offset)
        point_count, *layer_sizes = layout.unpack(file.read(layout.size).ljust(layout.size, b"\0"))
        return Chunk(offset, layout.size + sum(layer_sizes), point_count)

    def _scan_layered_chunks(self, file: BinaryIO) -> Iterator[Chunk]:
        offset = self._chunks_start
        while (chunk := self._read_layered_chunk(file, offset)).point_count:
            if (offset := offset + chunk.size) > self._data_end:
                return
            yield chunk

    def _count_last_chunk_points(self, file: BinaryIO, chunk: Chunk, full_chunk_count: int) -> int:
        if self._layer_count:
            return min(chunk.point_count, self._read_layered_chunk(file, chunk.offset).point_count)
        # An unlayered chunk stores no point count, but only the correct count consumes all of its bytes.
        totals = self._header.point_count, self._header.return_count
        counts = [total - full_chunk_count * self._points_per_chunk for total in totals]
        for count in counts:
            candidate = chunk._replace(point_count=count)
            if (
                0 < count <= self._points_per_chunk
                and self._can_decode(file, candidate)
                and not self.has_unread_bytes(file, candidate)
            ):
                return count
        if full_chunk_count and 0 < counts[0] <= self._points_per_chunk:
            return 0  # The other chunks match the header, so only this chunk is dropped.
        raise DataError(
            f"it does not contain the {totals[0]:,} points that its header declares, "
            "or its last chunk is corrupt"
        )

    def _can_decode(self, file: BinaryIO, chunk: Chunk) -> bool:
        with suppress(DataError):
            self.decode_chunks(file, [chunk])
            return True
        return False


class _TablelessStream(io.RawIOBase):
    """Exposes `file` from `start` to `end`. With `has_pointer`, it points to an empty chunk table."""

    _TABLE_OFFSET = 1 << 60

    def __init__(self, file: BinaryIO, start: int, end: int, has_pointer: bool) -> None:
        self._file, self._start, self._size, self._position = file, start, end - start, 0
        self._pointer = self._TABLE_OFFSET.to_bytes(_POINTER_BYTES, "little") if has_pointer else b""

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._TABLE_OFFSET:
            data = bytes(len(buffer))
        elif not (data := self._pointer[self._position :][: len(buffer)]):
            self._file.seek(self._start + self._position)
            data = self._file.read(max(min(len(buffer), self._size - self._position), 0))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


@contextmanager
def _translate_errors(message: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # A Rust panic is a BaseException whose class cannot be imported.
        if isinstance(error, lazrs.LazrsError | struct.error) or type(error).__name__ == "PanicException":
            raise DataError(f"{message} ({error})") from error
        raise
