"""Decodes PlayCanvas's SOG format, versions 1 to 3.

A file is `meta.json` and images with one pixel per splat, in a ZIP archive or as separate files.
"""

import io
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Annotated

import numpy as np
from msgspec import Meta, Struct

from viewer.core import diagnostics, limits
from viewer.core.arrays import Array, Floats, compute_lengths
from viewer.core.errors import DataError, prefix_errors
from viewer.formats.buffers import read_referenced_file
from viewer.formats.decoding import decode_json
from viewer.formats.failures import FailureCollector, LimitError
from viewer.formats.images import decode_raster
from viewer.formats.splats import (
    SH_DEGREE_0,
    WXYZ_TO_XYZW,
    Harmonics,
    Splats,
    check_splat_count,
    decode_smallest_three,
    logit_to_opacity,
)
from viewer.geo.transforms import create_axis_transform
from viewer.transport.source import File
from viewer.transport.uris import get_display_name

type _NonNegativeInt = Annotated[int, Meta(ge=0)]
type _ReadFile = Callable[[str], bytes]
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, ValueError)
_PALETTE_ENTRIES_PER_ROW = 64
_BYTE_VALUES = np.arange(256, dtype=np.float32)


class _Header(Struct):
    version: int = 1


class _Means(Struct):
    mins: tuple[float, float, float]
    maxs: tuple[float, float, float]
    files: tuple[str, str]
    shape: tuple[_NonNegativeInt, int] | None = None


class _Rotations(Struct):
    files: tuple[str]


class _Quantized(Struct):
    """Version 1 interpolates between `mins` and `maxs`. Later versions have a `codebook`."""

    files: Annotated[list[str], Meta(min_length=1, max_length=2)]
    codebook: Annotated[list[float | None], Meta(min_length=256, max_length=256)] | None = None
    mins: float | list[float] | None = None
    maxs: float | list[float] | None = None


class _Meta(Struct, rename={"harmonics": "shN"}):
    means: _Means
    quats: _Rotations
    scales: _Quantized
    sh0: _Quantized
    version: int = 1
    count: _NonNegativeInt | None = None
    harmonics: _Quantized | None = None
    antialias: bool = False
    model: str = ""

    @property
    def splat_count(self) -> int:
        if self.count is not None:
            return self.count
        if self.means.shape is None:
            raise DataError("not a valid SOG: meta.json has neither count nor means.shape")
        return self.means.shape[0]


def read_sog(file: File) -> Splats:
    with _open_archive(io.BytesIO(file.data)) as read_file:
        return _decode_splats(_decode_meta(read_file("meta.json")), read_file, file)


def read_unbundled_sog(file: File) -> Splats:
    """Read the `meta.json` in `file`, and the images that it refers to."""
    return _decode_splats(_decode_meta(file.data), lambda name: read_referenced_file(file, name).data, file)


def count_sog_splats(file: IO[bytes]) -> int:
    with _open_archive(file) as read_file:
        return _decode_meta(read_file("meta.json")).splat_count


def count_unbundled_sog_splats(text: bytes) -> int:
    return _decode_meta(text).splat_count


@contextmanager
def _open_archive(file: IO[bytes]) -> Iterator[_ReadFile]:
    with _convert_zip_errors():
        archive = zipfile.ZipFile(file)
    with archive:
        if "meta.json" not in archive.namelist():
            raise DataError("archives other than SOG are not supported")
        yield partial(_read_member, archive)


@contextmanager
def _convert_zip_errors() -> Iterator[None]:
    try:
        yield
    except _ZIP_ERRORS as error:
        raise DataError(f"corrupt SOG data ({error})") from error


def _read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    if name not in archive.namelist():
        raise DataError(f"the SOG archive has no member {name}")
    if (byte_count := archive.getinfo(name).file_size) > limits.MAX_FILE_BYTES:
        raise LimitError(
            f"{name} decompresses to {byte_count:,} bytes; expected at most {limits.MAX_FILE_BYTES >> 20} MB"
        )
    with _convert_zip_errors():
        return archive.read(name)


def _decode_meta(text: bytes) -> _Meta:
    if (version := decode_json(text, _Header, "SOG").version) not in (1, 2, 3):
        raise DataError(f"SOG version {version} is not supported; expected 1, 2 or 3")
    return decode_json(text, _Meta, "SOG")


def _decode_splats(meta: _Meta, read_file: _ReadFile, file: File) -> Splats:
    check_splat_count(count := meta.splat_count)
    low_bytes, high_bytes, rotations, scales, base_texels = (
        _get_texels(_read_image(read_file, name), name, count)
        for name in (*meta.means.files, *meta.quats.files, meta.scales.files[0], meta.sh0.files[0])
    )
    fractions = (low_bytes[:, :3] + high_bytes[:, :3] * np.float32(256)) / 65535
    logarithms = meta.means.mins + fractions * np.subtract(meta.means.maxs, meta.means.mins)
    base_table = _build_lookup_table(meta.sh0, "sh0", 4)
    opacity_table = {
        1: logit_to_opacity(base_table[3]),
        2: _BYTE_VALUES / 255,
        3: np.square(_BYTE_VALUES / 204),
    }[meta.version]
    harmonics, failures = Harmonics.create_empty(count), FailureCollector()
    if meta.harmonics and count:
        with failures.isolate("shN"):
            harmonics = _decode_harmonics(meta, meta.harmonics, read_file)
    failures.report(get_display_name(file.uri))
    return Splats(
        np.copysign(np.expm1(np.abs(logarithms)), logarithms),
        _decode_rotation_vectors(rotations) if meta.version == 3 else _decode_packed_quaternions(rotations),
        _look_up_rgb(np.exp(_build_lookup_table(meta.scales, "scales", 3)), scales),
        opacity_table[base_texels[:, 3]],
        _look_up_rgb(0.5 + SH_DEGREE_0 * base_table, base_texels),
        harmonics,
        create_axis_transform("RDF"),
        is_antialiased=meta.antialias or meta.model == "antialiased",
    )


def _build_lookup_table(quantized: _Quantized, name: str, channel_count: int) -> Floats:
    """Return the value of each byte in each channel, with the shape (`channel_count`, 256)."""
    if quantized.codebook is None:
        sizes = {np.size(bound) if bound is not None else 0 for bound in (quantized.mins, quantized.maxs)}
        if not sizes <= {1, channel_count}:
            raise DataError(f"not a valid SOG: {name} has no codebook, nor {channel_count} mins and maxs")
        low, high = (np.array(bound, np.float32).reshape(-1, 1) for bound in (quantized.mins, quantized.maxs))
        return np.broadcast_to(low + (high - low) * _BYTE_VALUES / 255, (channel_count, 256))
    values = np.array(quantized.codebook, np.float32)
    if np.isnan(values[0]):
        # A codebook is sorted, and JSON encodes negative infinity as null. PlayCanvas extrapolates too.
        diagnostics.record_violation("sog-null-codebook", f"{name}.codebook[0] is null")
        values[0] = values[1] - (values[-1] - values[1]) / 255
    return np.broadcast_to(values, (channel_count, 256))


def _look_up_rgb(table: Floats, texels: Array) -> Floats:
    return np.stack([table[channel][texels[..., channel]] for channel in range(3)], axis=-1)


def _decode_packed_quaternions(texels: Array) -> Floats:
    components = (texels[:, :3] / np.float32(255) - 0.5) * 2**0.5
    return decode_smallest_three(components, texels[:, 3] & 3)[:, WXYZ_TO_XYZW]


def _decode_rotation_vectors(texels: Array) -> Floats:
    half_turns = (texels[:, :3] - np.float32(128)) / 127
    length = compute_lengths(half_turns)[:, None]
    return np.hstack([half_turns * np.sinc(length / 2) * np.pi / 2, np.cos(length * np.pi / 2)])


def _decode_harmonics(meta: _Meta, quantized: _Quantized, read_file: _ReadFile) -> Harmonics:
    if len(quantized.files) != 2:
        raise DataError(f"shN.files has {len(quantized.files)} name; expected 2")
    centroids_name, labels_name = quantized.files
    centroids, label_size = _read_image(read_file, centroids_name), max(meta.version, 2)
    coefficient_count = centroids.shape[1] / _PALETTE_ENTRIES_PER_ROW
    if coefficient_count not in (3, 8, 15, 24):
        raise DataError(
            f"{centroids_name} is {centroids.shape[1]} pixels wide; expected 192, 512, 960 or 1536"
        )
    label_texels = _get_texels(_read_image(read_file, labels_name), labels_name, meta.splat_count)
    labels = label_texels[:, :label_size] @ 256 ** np.arange(label_size)
    entry_count = int(labels.max()) + 1
    codes = _get_texels(centroids, centroids_name, entry_count * int(coefficient_count))
    palette = _look_up_rgb(_build_lookup_table(quantized, "shN", 3), codes.reshape(entry_count, -1, 4))
    return Harmonics.from_values(palette)[labels]


def _read_image(read_file: _ReadFile, name: str) -> Array:
    data = read_file(name)
    with prefix_errors(name):
        return decode_raster(data, max_pixel_count=4 * limits.MAX_TILE_SPLATS)[0]


def _get_texels(image: Array, name: str, count: int) -> Array:
    height, width, _ = image.shape
    if width * height < count:
        raise DataError(f"{name} is {width} by {height}; expected at least {count:,} pixels")
    return image.reshape(-1, 4)[:count]
