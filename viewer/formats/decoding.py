"""Decodes JSON and typed arrays from bytes, and raises `DataError` for invalid input."""

import codecs
import re
from contextlib import suppress
from typing import Any
from urllib.parse import quote_from_bytes

import msgspec
import numpy as np
from numpy.typing import DTypeLike

from viewer.core import diagnostics
from viewer.core.arrays import Array, Bytes, Floats, normalize_vectors
from viewer.core.errors import DataError
from viewer.formats.failures import LimitError

# The second pattern is for GBK, Big5 and Shift JIS, in which a character's second byte can be a backslash.
_NON_ASCII_RUNS = (re.compile(rb"[\x80-\xff]+"), re.compile(rb"(?:[\x81-\xfe][\x40-\xfe]|[\x80-\xff])+"))
_STRING_OR_NON_FINITE = re.compile(rb'("(?:[^"\\]++|\\.?)*+"?)|NaN|-?Infinity')


def decode_json[T](data: Bytes, result_type: type[T], description: str) -> T:
    """Decode `data` as `result_type`. In its strings, bytes that are not UTF-8 are percent-encoded."""
    text = _strip_bom_and_padding(data)
    try:
        return _decode_utf8_json(text, result_type, description)
    except DataError:
        for pattern in () if _is_utf8(text) else _NON_ASCII_RUNS:
            with suppress(DataError):
                decoded = _decode_utf8_json(pattern.sub(_escape_invalid_utf8, text), result_type, description)
                diagnostics.record_violation(
                    "json-encoding", f"the {description} has strings that are not UTF-8"
                )
                return decoded
        raise


def _decode_utf8_json[T](text: bytes, result_type: type[T], description: str) -> T:
    try:
        try:
            return msgspec.json.decode(text, type=result_type)
        except msgspec.ValidationError as error:
            decoded = msgspec.json.decode(text, type=result_type, strict=False)
            diagnostics.record_violation("json-type", f"a value has the wrong type: {error}")
            return decoded
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DataError(f"not a valid {description}: {error}") from error
    except RecursionError:
        raise DataError(f"not a valid {description}: nested too deeply") from None


def replace_non_finite(data: Bytes) -> Bytes:
    """Return the JSON in `data` with null for the NaN and Infinity that Python's encoder writes."""
    text = bytes(data)
    if b"NaN" not in text and b"Infinity" not in text:
        return text
    replaced = _STRING_OR_NON_FINITE.sub(lambda match: match[1] or b"null", text)
    if replaced != text:
        diagnostics.record_violation("json-non-finite", "the JSON has NaN or Infinity, which is read as null")
    return replaced


def _is_utf8(text: bytes) -> bool:
    try:
        text.decode()
    except UnicodeDecodeError:
        return False
    return True


def _escape_invalid_utf8(match: re.Match[bytes]) -> bytes:
    return match[0] if _is_utf8(match[0]) else quote_from_bytes(match[0]).encode()


def _strip_bom_and_padding(data: Bytes) -> bytes:
    text = bytes(data)
    if text.startswith(codecs.BOM_UTF8):
        diagnostics.record_violation("json-bom", "the JSON starts with a byte order mark")
    if text.endswith(b"\0"):
        diagnostics.record_violation("padding", "the JSON is padded with zeros instead of spaces")
    return text.removeprefix(codecs.BOM_UTF8).rstrip(b"\0")


def convert_value[T](value: Any, result_type: type[T], description: str) -> T:
    """Convert the decoded JSON `value` to `result_type`. An error names it by `description`."""
    try:
        return msgspec.convert(value, result_type, strict=False)
    except msgspec.ValidationError as error:
        raise DataError(f"{description} is not valid: {error}") from error


def find_extension_names(data: Bytes) -> set[str]:
    """Return the names under every `extensions` key of the JSON in `data`, except those within `extras`."""
    text = bytes(data)
    if text.isascii() and b"extensions" not in text and b"\\u" not in text:
        return set()
    names, queue = set[str](), [decode_json(text, object, "JSON file")]
    for value in queue:
        if isinstance(value, dict):
            names.update(value["extensions"] if isinstance(value.get("extensions"), dict) else ())
            queue += [
                child for key, child in value.items() if key != "extras" and isinstance(child, dict | list)
            ]
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            queue += value
    return names


def check_tile_limit(count: int, limit: int, description: str) -> None:
    """Raise `LimitError` if `count` exceeds the per-tile `limit`. `description` names what is counted."""
    if count > limit:
        raise LimitError(f"{count:,} {description} exceeds the limit of {limit:,} per tile")


def decode_octahedral(encoded: Array, max_value: float) -> Floats:
    """Return unit vectors for `encoded`, whose two columns run from 0 to `max_value`."""
    xy = encoded.astype(np.float32) * (2 / max_value) - 1
    z = 1 - np.abs(xy).sum(axis=1, keepdims=True)
    return normalize_vectors(np.hstack([xy - np.copysign(np.maximum(-z, 0), xy), z]))


def get_item[T](items: list[T], index: int, description: str) -> T:
    if index >= len(items):
        raise DataError(f"{description} {index} does not exist; expected an index below {len(items):,}")
    return items[index]


def slice_bytes(data: Bytes, start: int, length: int, description: str) -> memoryview:
    if start < 0 or length < 0 or start + length > len(data):
        raise DataError(f"truncated: {description} needs bytes {start} to {start + length} of {len(data)}")
    return memoryview(data)[start : start + length]


def view_array(
    data: Bytes, start: int, count: int, width: int, dtype: DTypeLike, description: str, stride: int = 0
) -> Array:
    """Return a view of `count` rows of `width` components. A `stride` of 0 bytes means tightly packed."""
    item_size = np.dtype(dtype).itemsize
    stride = stride or item_size * width
    length = (count - 1) * stride + item_size * width if count else 0
    return np.ndarray(
        (count, width), dtype, slice_bytes(data, start, length, description), strides=(stride, item_size)
    )
