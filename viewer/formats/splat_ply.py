"""Decodes Gaussian splats from PLY files, in the training layout or PlayCanvas's compressed layout."""

from dataclasses import replace

import numpy as np

from viewer.core.arrays import Array, Floats, Indices
from viewer.core.errors import DataError
from viewer.formats.ply import Header, read_ply, read_ply_header
from viewer.formats.ply_comments import get_z_up_transform, is_antialiased
from viewer.formats.splats import (
    SH_DEGREE_0,
    WXYZ_TO_XYZW,
    Harmonics,
    Splats,
    check_splat_count,
    decode_smallest_three,
    logit_to_opacity,
    unpack_bit_fields,
)

PER_SPLAT_ELEMENTS = ("vertex", "sh")
_SPLATS_PER_CHUNK = 256
_MIN_LOG_SCALE = -20
_BATCH_ROW_COUNT = 1 << 13


def read_splat_ply(data: bytes) -> Splats:
    check_splat_count(count := count_ply_splats(header := read_ply_header(data)))
    return decode_ply_splats(header, read_ply(data), np.arange(count))


def count_ply_splats(header: Header) -> int:
    """Return the splat count in `header`. Raise `DataError` if it does not describe splats."""
    counts = {element.name: element.count for element in header.elements}
    names = {
        name for element in header.elements if element.name == "vertex" for name in element.dtype.names or ()
    }
    # A point cloud may also have an opacity property, but has no scale, rotation or harmonics.
    has_training_layout = {"opacity", "opacity_linear"} & names and {"scale_0", "rot_0", "f_dc_0"} & names
    if not has_training_layout and "packed_position" not in names:
        raise DataError(
            "this PLY contains no Gaussian splats, and other PLY files open only as local point clouds"
        )
    count = counts["vertex"]
    if "packed_position" in names:
        if counts.get("chunk", -1) * _SPLATS_PER_CHUNK < count:
            raise DataError(
                f"the compressed PLY has {counts.get('chunk', 0):,} chunks for {count:,} splats; "
                f"expected one chunk per {_SPLATS_PER_CHUNK} splats"
            )
        if counts.get("sh", count) != count:
            raise DataError(
                f"the compressed PLY has {counts['sh']:,} sh rows; expected {count:,}, one per splat"
            )
    return count


def decode_ply_splats(header: Header, tables: dict[str, Array], indices: Indices) -> Splats:
    """Decode the splats at `indices`. The `PER_SPLAT_ELEMENTS` in `tables` contain only those rows."""
    vertices = tables["vertex"]
    splats = (
        _decode_compressed_layout(tables, indices)
        if "packed_position" in _get_property_names(vertices)
        else _decode_training_layout(vertices)
    )
    return replace(
        splats, transform=get_z_up_transform(header.comments), is_antialiased=is_antialiased(header.comments)
    )


def _decode_training_layout(vertices: Array) -> Splats:
    # Surfels have two scales, and are flat along their third axis.
    scales = np.zeros((len(vertices), 3), np.float32)
    axes = "012" if "scale_2" in _get_property_names(vertices) else "01"
    scales[:, : len(axes)] = np.exp(_read_columns(vertices, "scale_", axes))
    return Splats(
        _read_columns(vertices, "", "xyz"),
        _read_columns(vertices, "rot_", "1230"),
        scales,
        vertices["opacity_linear"].astype(np.float32)
        if "opacity_linear" in _get_property_names(vertices)
        else logit_to_opacity(vertices["opacity"].astype(np.float32)),
        _read_base_colors(vertices),
        _read_harmonics(vertices),
    )


def _read_base_colors(vertices: Array) -> Floats:
    """Return the degree 0 colors or, if absent, the RGB properties (normalized integers or floats)."""
    for channels in (["red", "green", "blue"], ["r", "g", "b"]):
        if "f_dc_0" not in _get_property_names(vertices) and channels[0] in _get_property_names(vertices):
            dtype = vertices.dtype[channels[0]]
            max_value = 1 if dtype.kind == "f" else 65535 if dtype.itemsize == 2 else 255
            return _read_columns(vertices, "", channels).astype(np.float32) / max_value
    return 0.5 + SH_DEGREE_0 * _read_columns(vertices, "f_dc_", "012")


def _decode_compressed_layout(tables: dict[str, Array], indices: Indices) -> Splats:
    vertices, chunks, chunk_indices = tables["vertex"], tables["chunk"], indices // _SPLATS_PER_CHUNK
    position, rotation, scale, color = (
        _select_properties(vertices, [f"packed_{name}"])[f"packed_{name}"].astype(np.uint32)
        for name in ("position", "rotation", "scale", "color")
    )

    def dequantize(fractions: Floats, prefix: str, axes: str) -> Floats:
        low, high = (_read_columns(chunks, f"{bound}_{prefix}", axes) for bound in ("min", "max"))
        if prefix == "scale_":  # A flat splat has a log scale of negative infinity.
            low, high = np.maximum(low, _MIN_LOG_SCALE), np.maximum(high, _MIN_LOG_SCALE)
        return low[chunk_indices] + fractions * (high - low)[chunk_indices]

    rgba = unpack_bit_fields(color, 8, 8, 8, 8)
    components = (unpack_bit_fields(rotation, 10, 10, 10) - 0.5) * 2**0.5
    return Splats(
        dequantize(unpack_bit_fields(position, 11, 10, 11), "", "xyz"),
        decode_smallest_three(components, rotation >> 30)[:, WXYZ_TO_XYZW],
        np.exp(dequantize(unpack_bit_fields(scale, 11, 10, 11), "scale_", "xyz")),
        rgba[:, 3],
        dequantize(rgba[:, :3], "", "rgb") if "min_r" in _get_property_names(chunks) else rgba[:, :3],
        _read_harmonics(tables["sh"], scale=8 / 256, offset=-4 + 4 / 256)
        if "sh" in tables
        else Harmonics.create_empty(len(vertices)),
    )


def _read_harmonics(table: Array, scale: float = 1, offset: float = 0) -> Harmonics:
    """Read the `f_rest_*` properties, which list all red coefficients, then all green, then all blue."""
    coefficient_count = sum(name.startswith("f_rest_") for name in _get_property_names(table)) // 3
    if not coefficient_count or not len(table):
        return Harmonics.create_empty(len(table))
    suffixes = [
        str(channel * coefficient_count + index) for index in range(coefficient_count) for channel in range(3)
    ]
    # Small batches fit in the CPU cache, and avoid a copy of most of the file.
    parts = [
        Harmonics.from_values(
            (_read_columns(rows, "f_rest_", suffixes) * scale + offset).reshape(-1, coefficient_count, 3)
        )
        for rows in np.array_split(table, -(-len(table) // _BATCH_ROW_COUNT))
    ]
    return Harmonics(
        np.concatenate([part.quantized for part in parts]),
        np.concatenate([part.step_sizes for part in parts]),
    )


def _read_columns(table: Array, prefix: str, suffixes: str | list[str]) -> Floats:
    from numpy.lib.recfunctions import structured_to_unstructured  # Deferred to reduce start-up time.

    selected = _select_properties(table, [prefix + suffix for suffix in suffixes])
    return structured_to_unstructured(
        selected, np.result_type(selected.dtype[0], np.float32).newbyteorder("=")
    )


def _select_properties(table: Array, names: list[str]) -> Array:
    if missing := [name for name in names if name not in _get_property_names(table)]:
        raise DataError(f"the PLY has no property {missing[0]}")
    return table[names]


def _get_property_names(table: Array) -> tuple[str, ...]:
    return table.dtype.names or ()
