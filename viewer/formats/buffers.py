"""Reads buffers and buffer views, which glTF and subtree files declare in the same way."""

import meshopt

from viewer.core import limits
from viewer.core.arrays import Bytes
from viewer.core.errors import DataError, prefix_errors
from viewer.formats import gltf_schema as schema
from viewer.formats.decoding import get_item, slice_bytes
from viewer.formats.failures import LimitError
from viewer.transport.source import File
from viewer.transport.uris import get_display_name


def read_referenced_file(file: File, reference: str) -> File:
    """Read `reference`, relative to `file`. An error is prefixed with the referenced file's name."""
    uri = file.resolve(reference)
    with prefix_errors(get_display_name(uri)):
        return file.source.read(uri)


class Buffers:
    """Reads or decompresses each buffer on first use. A buffer without a URI is the file's binary chunk."""

    def __init__(
        self, file: File, buffers: list[schema.Buffer], views: list[schema.BufferView], binary: Bytes
    ) -> None:
        self._file, self._buffers, self._views, self._binary = file, buffers, views, binary
        self._fetched: dict[str, Bytes] = {}
        self._fetch_errors: dict[str, str] = {}
        self._decompressed: dict[int, Bytes] = {}

    def read_view(self, index: int) -> Bytes:
        view = get_item(self._views, index, "buffer view")
        compression = view.extensions.meshopt or view.extensions.newer_meshopt
        if compression is None:
            return self._read_range(view)
        if index not in self._decompressed:
            if (
                compression.count * compression.byte_stride + sum(map(len, self._decompressed.values()))
                > limits.MAX_FILE_BYTES
            ):
                raise LimitError(
                    f"decompressed meshopt data exceeds the limit of {limits.MAX_FILE_BYTES >> 20} MB"
                )
            self._decompressed[index] = _decode_meshopt(self._read_range(compression), compression)
        return self._decompressed[index]

    def get_stride(self, index: int) -> int:
        return get_item(self._views, index, "buffer view").byte_stride

    def _read_range(self, view: schema.BufferView | schema.Meshopt) -> Bytes:
        reference = get_item(self._buffers, view.buffer, "buffer").uri
        data = self._fetch_buffer(reference) if reference else self._binary
        return slice_bytes(data, view.byte_offset, view.byte_length, "a buffer view")

    def _fetch_buffer(self, reference: str) -> Bytes:
        """Read `reference` once. A failure is cached too, since many primitives may share one buffer."""
        if reference in self._fetch_errors:
            raise DataError(self._fetch_errors[reference])
        if reference not in self._fetched:
            try:
                self._fetched[reference] = read_referenced_file(self._file, reference).data
            except DataError as error:
                self._fetch_errors[reference] = str(error)
                raise
        return self._fetched[reference]


def _decode_meshopt(data: Bytes, layout: schema.Meshopt) -> Bytes:
    try:
        decoded = meshopt.decode_gltf_buffer(
            bytes(data), layout.count, layout.byte_stride, layout.mode, layout.filter
        )
    except (ValueError, RuntimeError) as error:
        raise DataError(f"corrupt meshopt data ({error})") from error
    return decoded.tobytes()
