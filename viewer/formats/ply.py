"""Parses the PLY container format, which stores named tables of numbers."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from viewer.core.arrays import Array
from viewer.core.errors import DataError
from viewer.formats.decoding import slice_bytes

MAGICS = (b"ply\n", b"ply\r")
MAX_HEADER_BYTES = 1 << 20
_END_OF_HEADER = re.compile(rb"^end_header[ \t]*\r?\n", re.MULTILINE)
_COMMENT = re.compile(r"^comment[ \t](.*)", re.MULTILINE)
_FACE_COUNT = re.compile(r"^element[ \t]+face[ \t]+(\d{1,19})\b", re.MULTILINE)
_BYTE_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">", "ascii": "="}
_C_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_TYPES = _C_TYPES | {"float": "f4", "double": "f8", "int64": "i8", "uint64": "u8"}
_TYPES |= {np.dtype(code).name: code for code in _TYPES.values()}


@dataclass(frozen=True)
class Element:
    name: str
    count: int
    dtype: np.dtype[np.void]


@dataclass(frozen=True)
class Header:
    """Describes a PLY file. `elements` ends before the first element with a list property, such as faces."""

    size: int
    is_text: bool
    elements: list[Element]
    comments: tuple[str, ...] = ()
    face_count: int = 0


def read_ply_header(data: bytes) -> Header:
    if not (end := _END_OF_HEADER.search(data, 0, MAX_HEADER_BYTES)):
        raise DataError("truncated: the PLY header has no end_header line")
    encoding, declarations = _parse_header_text(text := data[: end.start()].decode("latin-1"))
    with _convert_value_errors():
        elements = [
            Element(name, count, np.dtype([(field, _BYTE_ORDERS[encoding] + code) for field, code in fields]))
            for name, count, fields in declarations
        ]
    comments, face_match = tuple(map(str.strip, _COMMENT.findall(text))), _FACE_COUNT.search(text)
    return Header(end.end(), encoding == "ascii", elements, comments, int(face_match[1]) if face_match else 0)


def read_ply(data: bytes) -> dict[str, Array]:
    """Return each element of `data` as a structured array, by name."""
    header = read_ply_header(data)
    tables, offset = {}, header.size
    stream = io.BytesIO(data)
    stream.seek(offset)
    with _convert_value_errors():
        for element in header.elements:
            name, count, dtype = element.name, element.count, element.dtype
            if header.is_text:
                slice_bytes(data, stream.tell(), count * len(dtype.names or ()), f"the PLY's {name}")
                tables[name] = np.loadtxt([stream.readline() for _ in range(count)], dtype, ndmin=1)
                if len(tables[name]) != count:
                    raise DataError(f"truncated: the PLY's {name} has fewer than {count:,} rows")
            else:
                body = slice_bytes(data, offset, count * dtype.itemsize, f"the PLY's {name}")
                tables[name], offset = np.frombuffer(body, dtype), offset + len(body)
    return tables


@contextmanager
def _convert_value_errors() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise DataError(f"not a valid PLY: {error}") from error


def _parse_header_text(text: str) -> tuple[str, list[tuple[str, int, list[tuple[str, str]]]]]:
    encoding = ""
    elements: list[tuple[str, int, list[tuple[str, str]]]] = []
    for line in text.split("\n")[1:]:
        match line.split():
            case ["format", name, _] if name in _BYTE_ORDERS:
                encoding = name
            case ["element", name, count] if count.isdecimal() and len(count) < 20:
                elements.append((name, int(count), []))
            case ["property", "list", *_] if elements:
                elements.pop()
                break
            case ["property", type_name, name] if type_name in _TYPES and elements:
                elements[-1][2].append((name, _TYPES[type_name]))
            case ["format" | "element" | "property", *_]:
                raise DataError(f"not a valid PLY: its header has the invalid line {line.strip()[:80]!r}")
    if not encoding:
        raise DataError("not a valid PLY: its header has no format line")
    return encoding, [element for element in elements if element[2]]
