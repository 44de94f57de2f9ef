"""Identifies the columns of a text scan from its header, or infers them from their values."""

import re

import numpy as np

from viewer.core.arrays import Floats, compute_lengths
from viewer.core.errors import DataError
from viewer.formats.text_numbers import is_number
from viewer.formats.text_reader import TableReader
from viewer.formats.text_rows import TextRows
from viewer.formats.text_tables import Columns, match_columns, trim_cells

_COMMON_ATTRIBUTE_ORDERS = ("", "i", "rgb", "irgb", "rgbi")
_COLUMNS_HINT = "name them in a first line or with --columns, such as x,y,z,intensity,r,g,b (- skips one)"


def find_columns(rows: TextRows, columns_option: str | None) -> Columns:
    header = (
        re.split(r"\s*,\s*|\s+", columns_option.strip())
        if columns_option
        else rows.header or _infer_header(rows)
    )
    rows.validate_header(header)
    if columns := match_columns(header):
        return columns
    raise DataError(
        f"--columns must name x, y and z, or lon, lat and height, once each, not {columns_option}"
    )


def _infer_header(rows: TextRows) -> list[str]:
    first_row = trim_cells(rows.first_cells[0])
    if (unknown_header := rows.find_unknown_header()) is not None:
        raise DataError(f"its columns {unknown_header} are not x, y and z, once each; {_COLUMNS_HINT}")
    ambiguity_error = DataError(
        f"it has no header, and its {len(first_row)} columns could mean several things; {_COLUMNS_HINT}"
    )
    if not all(map(is_number, first_row)):
        raise ambiguity_error
    values = next(TableReader(rows, range(len(first_row))).read_blocks(2**16)).numbers
    if len(first_row) > 3 and _may_have_id_column(values):
        raise DataError(
            f"it has no header, and its {len(first_row)} columns could mean several things, since the first "
            f"may be point numbers; {_COLUMNS_HINT}"
        )
    names = ["x", "y", "z", *["-"] * (len(first_row) - 3)]
    attribute_indices = list(range(3, len(first_row)))
    for start in attribute_indices[:-2]:
        if _are_normals(values[:, start : start + 3]):
            attribute_indices = [index for index in attribute_indices if not start <= index < start + 3]
            break
    candidates = [list(order) for order in _COMMON_ATTRIBUTE_ORDERS if len(order) == len(attribute_indices)]
    if rows.has_count_line or rows.path.suffix.lower() == ".pts":
        candidates = candidates[:1]
    matches = [
        candidate
        for candidate in candidates
        if _has_valid_colors(values[:, attribute_indices], candidate, is_8_bit=len(candidates) > 1)
    ]
    if len(matches) != 1:
        raise ambiguity_error
    for index, name in zip(attribute_indices, matches[0], strict=True):
        names[index] = name
    return names


def _may_have_id_column(values: Floats) -> bool:
    """Return whether the first column may contain point IDs, which can have gaps and be in any order."""
    has_fractions = (values[:, :4] % 1 != 0).any(axis=0)
    if has_fractions[0]:
        return False
    is_distinct = len(values) > 2 and len(np.unique(values[:, 0])) > 0.9 * len(values)
    is_increasing = is_distinct and (np.diff(values[:, 0]) > 0).mean() > 0.7
    return bool(has_fractions[1:].all() or is_increasing or (is_distinct and has_fractions[1]))


def _are_normals(values: Floats) -> bool:
    lengths = compute_lengths(values)
    return bool(((np.abs(lengths - 1) < 0.01) | (lengths == 0)).all() and lengths.any())


def _has_valid_colors(values: Floats, names: list[str], is_8_bit: bool) -> bool:
    colors = values[:, [name != "i" for name in names]] if names else values
    is_in_range = (colors >= 0) & (colors <= (255 if is_8_bit else 65535))
    return bool(is_in_range.all() and ((colors % 1 == 0).all() or (colors <= 1).all()))
