"""Decodes the `.splat` format, which has 32 bytes per splat and no header or magic number."""

import numpy as np

from viewer.core.arrays import Array
from viewer.core.errors import DataError
from viewer.formats.splats import WXYZ_TO_XYZW, Harmonics, Splats, check_splat_count
from viewer.geo.transforms import create_axis_transform

DOT_SPLAT_DTYPE = np.dtype(
    [("position", "<f4", 3), ("scale", "<f4", 3), ("rgba", "u1", 4), ("rotation", "u1", 4)]
)


def read_dot_splat(data: bytes) -> Splats:
    check_splat_count(count_dot_splats(len(data)))
    return decode_dot_splats(np.frombuffer(data, DOT_SPLAT_DTYPE))


def count_dot_splats(byte_count: int) -> int:
    if byte_count % DOT_SPLAT_DTYPE.itemsize:
        raise DataError(f"truncated: {byte_count:,} bytes is not a whole number of 32-byte splats")
    return byte_count // DOT_SPLAT_DTYPE.itemsize


def decode_dot_splats(records: Array) -> Splats:
    rgba = records["rgba"].astype(np.float32) / 255
    rotations = records["rotation"][:, WXYZ_TO_XYZW].astype(np.float32) - 128
    harmonics = Harmonics.create_empty(len(records))
    return Splats(
        records["position"],
        rotations,
        records["scale"],
        rgba[:, 3],
        rgba[:, :3],
        harmonics,
        create_axis_transform("RDF"),
    )
