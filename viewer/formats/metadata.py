"""Decodes the properties of 3D Metadata, as EXT_structural_metadata and subtrees store them."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from msgspec import field

from viewer.core.arrays import Array, Bytes, Mask
from viewer.core.errors import DataError
from viewer.formats.buffers import Buffers, read_referenced_file
from viewer.formats.decoding import convert_value, decode_json, view_array
from viewer.formats.failures import FailureCollector
from viewer.formats.gltf_schema import GltfObject, Uint32
from viewer.formats.meshes import NO_VALUE
from viewer.transport.source import File

_COMPONENT_COUNTS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT2": 4, "MAT3": 9, "MAT4": 16}
_DTYPES = {
    f"{prefix}{bits}": f"<{prefix[0].lower()}{bits // 8}"
    for prefix in ("INT", "UINT")
    for bits in (8, 16, 32, 64)
}
_DTYPES |= {"FLOAT32": "<f4", "FLOAT64": "<f8"}


class _ValueTransform(GltfObject):
    offset: Any = None
    scale: Any = None


class _Property(_ValueTransform):
    # The drafts use SINGLE, their default, or ARRAY here, and put the element type in `component_type`.
    type: str = "SINGLE"
    component_type: str | None = None
    enum_type: str = ""
    array: bool = False
    count: Uint32 = 0
    component_count: Uint32 = 0  # This is the drafts' name for `count`.
    normalized: bool = False
    semantic: str = ""
    no_data: Any = None
    default: Any = None


class _Class(GltfObject):
    properties: dict[str, _Property] = {}


class _EnumValue(GltfObject):
    name: str
    value: int


class _Enum(GltfObject):
    values: list[_EnumValue]
    value_type: str = "UINT16"


class _Schema(GltfObject):
    classes: dict[str, _Class] = {}
    enums: dict[str, _Enum] = {}


class _Column(_ValueTransform):
    """The location of one property in a property table, property attribute or property texture."""

    attribute: str = ""
    values: Uint32 | None = None
    buffer_view: Uint32 = 0  # This is the drafts' name for `values`.
    array_offsets: Uint32 | None = None
    string_offsets: Uint32 = 0
    array_offset_type: str = "UINT32"
    string_offset_type: str = "UINT32"


class _Table(GltfObject):
    class_name: str = field(name="class")
    count: Uint32 = 0
    properties: dict[str, _Column] = {}


def find_schema(inline: dict[str, Any] | None, uri: str | None, file: File) -> dict[str, Any]:
    return inline or (
        decode_json(read_referenced_file(file, uri).data, dict[str, Any], "metadata schema") if uri else {}
    )


@dataclass(frozen=True)
class PropertyDecoder:
    """Converts the raw values of one property to those that its class defines."""

    declared: _Property
    stored: _Column
    enum: _Enum

    @property
    def _element_type(self) -> str | None:
        declared = self.declared
        return declared.component_type if declared.type in ("SINGLE", "ARRAY") else declared.type

    @property
    def _component_type(self) -> str | None:
        return (
            self.enum.value_type
            if self._element_type == "ENUM"
            else self.declared.component_type or self._element_type
        )

    @property
    def _array_length(self) -> int:
        return self.declared.count or self.declared.component_count

    def read_column(self, count: int, buffers: Buffers) -> Array:
        """Return `count` rows. A row that equals `noData` becomes the default, or else `NO_VALUE`."""
        stored, end_offsets = self.stored, None

        def read_numbers(view: int, length: int, component_type: str | None) -> Array:
            return view_array(
                buffers.read_view(view), 0, length, 1, _get_dtype(component_type), "a metadata property"
            )[:, 0]

        if stored.array_offsets is not None:
            end_offsets = read_numbers(stored.array_offsets, count + 1, stored.array_offset_type)[1:]
        element_count = (
            int(end_offsets[-1]) if end_offsets is not None and count else count * max(self._array_length, 1)
        )
        view = stored.buffer_view if stored.values is None else stored.values
        if self._element_type == "STRING":
            text = bytes(buffers.read_view(view))
            offsets = read_numbers(
                stored.string_offsets, element_count + 1, stored.string_offset_type
            ).astype(int)
            if (np.diff(offsets) < 0).any():
                raise DataError("stringOffsets are not in ascending order")
            raw: Array = np.array(
                [text[start:end].decode(errors="replace") for start, end in pairwise(offsets)], object
            )
        elif self._element_type == "BOOLEAN":
            raw = (
                np.unpackbits(
                    read_numbers(view, -(-element_count // 8), "UINT8"),
                    count=element_count,
                    bitorder="little",
                )
                == 1
            )
        else:
            raw = self._decode_numbers(buffers.read_view(view), element_count)
        if end_offsets is None:
            return self._resolve_rows(self._group_arrays(raw, count))
        split_offsets = end_offsets[:-1].astype(int)
        values = np.fromiter(np.split(self._normalize_values(raw), split_offsets), object, count)
        if self.declared.no_data is None:
            return values
        is_missing = [row.tolist() == self.declared.no_data for row in np.split(raw, split_offsets)[:count]]
        return self._substitute_default(values, np.array(is_missing, bool))

    def decode_attribute(self, raw: Array) -> Array:
        """Return a row for each vertex in `raw`. Numbers stay numeric, with NaN for no value."""
        raw = raw[:, 0] if raw.shape[1] == 1 else raw
        if self._element_type == "ENUM":
            return self._resolve_rows(self._get_enum_names(raw))
        values = _apply_scale_and_offset(self._normalize_values(raw), self.stored, self.declared)
        if not (is_missing := self._find_no_data(raw)).any():
            return values
        default = np.nan if self.declared.default is None else self.declared.default
        try:
            return np.where(
                is_missing.reshape(-1, *[1] * (values.ndim - 1)), np.array(default, float), values
            )
        except (TypeError, ValueError) as error:
            raise DataError(f"the default {default!r} does not match the property's type") from error

    def decode_texel(self, name: str, channel_bytes: bytes) -> dict[str, Any]:
        """Return `{name: value}` for the little-endian `channel_bytes` of a property texture."""
        raw = self._decode_numbers(channel_bytes, max(self._array_length, 1))
        return {name: self._resolve_rows(self._group_arrays(raw, 1)).tolist()[0]}

    def _decode_numbers(self, data: Bytes, count: int) -> Array:
        width = _COMPONENT_COUNTS.get(self._element_type or "", 1)
        raw = view_array(data, 0, count, width, _get_dtype(self._component_type), "a metadata property")
        raw = raw[:, 0] if width == 1 else raw
        return self._get_enum_names(raw) if self._element_type == "ENUM" else raw

    def _get_enum_names(self, codes: Array) -> Array:
        names = {enum_value.value: enum_value.name for enum_value in self.enum.values}
        distinct, inverse = np.unique(codes, return_inverse=True)
        return np.array([names.get(code, code) for code in distinct.tolist()], object)[inverse]

    def _group_arrays(self, raw: Array, count: int) -> Array:
        return raw.reshape(count, self._array_length, *raw.shape[1:]) if self._array_length else raw

    def _normalize_values(self, raw: Array) -> Array:
        if self.declared.normalized and raw.dtype.kind in "iu":
            return np.maximum(raw / np.iinfo(raw.dtype).max, -1)
        return raw

    def _resolve_rows(self, raw: Array) -> Array:
        values = _apply_scale_and_offset(self._normalize_values(raw), self.stored, self.declared)
        return self._substitute_default(values, self._find_no_data(raw))

    def _find_no_data(self, raw: Array) -> Mask:
        """Return which rows of `raw` equal `noData`, in its precision and before any value transform."""
        if self.declared.no_data is not None:
            # A value that the type cannot represent equals no row.
            with suppress(TypeError, ValueError, OverflowError):
                no_data = np.array(self.declared.no_data, raw.dtype if raw.dtype.kind in "fO" else None)
                return np.all(raw == no_data, axis=tuple(range(1, raw.ndim)))
        return np.zeros(len(raw), bool)

    def _substitute_default(self, values: Array, is_missing: Mask) -> Array:
        if not is_missing.any():
            return values
        substituted = np.fromiter(values.tolist(), object, len(values))
        substituted[is_missing] = _repeat_default(self.declared, 1)
        return substituted


def build_decoders(definition: dict[str, Any], schema: dict[str, Any]) -> dict[str, PropertyDecoder]:
    """Return a decoder for each property that a table, property attribute or property texture stores."""
    return _parse_definition(definition, schema)[0]


def read_table(
    table: dict[str, Any], schema: dict[str, Any], buffers: Buffers, failures: FailureCollector
) -> dict[str, Array]:
    """Return the readable columns by property name. A property with no column has its default, if any."""
    decoders, properties, count = _parse_definition(table, schema)
    columns = {}
    for name, declared in properties.items():
        if name in decoders:
            with failures.isolate(f"property {name!r}"):
                columns[name] = decoders[name].read_column(count, buffers)
        elif declared.default is not None:
            columns[name] = _repeat_default(declared, count)
    return columns


def read_semantics(
    table: dict[str, Any], schema: dict[str, Any], buffers: Buffers, prefix: str
) -> dict[str, Array]:
    """Return the numeric columns whose semantic starts with `prefix`, as 2D arrays keyed by semantic."""
    decoders, _, count = _parse_definition(table, schema)
    columns = {
        decoder.declared.semantic: decoder.read_column(count, buffers)
        for decoder in decoders.values()
        if decoder.declared.semantic.startswith(prefix)
    }
    return {
        name: column.reshape(len(column), -1).astype(float)
        for name, column in columns.items()
        if column.dtype.kind in "iuf"
    }


def _parse_definition(
    definition: dict[str, Any], schema: dict[str, Any]
) -> tuple[dict[str, PropertyDecoder], dict[str, _Property], int]:
    """Return the decoders of the stored properties, all properties of the class, and the row count."""
    parsed_schema = convert_value(schema, _Schema, "the metadata schema")
    stored = convert_value(definition, _Table, "a property table")
    properties = parsed_schema.classes.get(stored.class_name, _Class()).properties
    decoders = {
        name: PropertyDecoder(declared, column, parsed_schema.enums.get(declared.enum_type, _Enum([])))
        for name, column in stored.properties.items()
        if (declared := properties.get(name))
    }
    return decoders, properties, stored.count


def _get_dtype(component_type: str | None) -> str:
    if component_type not in _DTYPES:
        raise DataError(f"a metadata property has the unknown type {component_type!r}")
    return _DTYPES[component_type]


def _repeat_default(declared: _Property, count: int) -> Array:
    default = NO_VALUE if declared.default is None else declared.default
    return np.broadcast_to(np.fromiter([default], object, 1), count)


def _apply_scale_and_offset(values: Array, stored: _ValueTransform, declared: _ValueTransform) -> Array:
    """Apply the scale and offset to `values`. Those of the `stored` column override the `declared` ones."""
    scale = declared.scale if stored.scale is None else stored.scale
    offset = declared.offset if stored.offset is None else stored.offset
    try:
        values = values if scale is None else values * np.array(scale, float)
        return values if offset is None else values + np.array(offset, float)
    except (TypeError, ValueError) as error:
        raise DataError("a metadata property's scale or offset does not match its type") from error
