"""Finds the first data row of a text table, after its titles, comments, header and point count."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from viewer.core import limits
from viewer.core.errors import DataError
from viewer.formats.text_lines import create_length_error, join_quoted_lines
from viewer.formats.text_numbers import is_number
from viewer.formats.text_tables import (
    detect_encoding,
    get_meters_per_unit,
    match_columns,
    split_cells,
    trim_cells,
)

# This matches a blank line or a comment. A spreadsheet error such as #N/A or #VALUE! starts an invalid row
# instead.
NON_ROW_PATTERN = r'[\s,;|"\x1a]*+(?:$|#(?!N/A|[A-Z/0]+[!?]|#{2,}[,;\t])|//)'
COUNT_LINE_PATTERN = r"\s*\d+\s*$"
_SEPARATORS = ("\t", ";", "|", ",", " ")
_OTHER_FORMAT = re.compile(r"\s*(?:[{\[<]|ply\s)|[^\0]*\0")
_YEAR, _DAY = r"(?:19|20)\d\d", r"(?:0?[1-9]|[12]\d|3[01])"
_DATE = re.compile(rf"(?:{_YEAR} {_DAY} {_DAY}|{_DAY} {_DAY} {_YEAR})(?: [0-5]?\d){{0,3}}")
_MIN_EVIDENCE_ROWS = 8
_OUTLIER_FACTOR = 10


@dataclass(frozen=True)
class TextRows:
    path: Path
    encoding: str
    separator: str
    """A space matches any run of whitespace."""
    preamble: list[str]
    """The lines before the first row: titles, comments, a header, a count."""
    first_rows: list[str]
    header: list[str] | None
    """The cells of the last line in `preamble` that names coordinates, even if it is a comment."""
    warnings: list[str]

    @cached_property
    def first_cells(self) -> list[list[str]]:
        return [split_cells(line, self.separator) for line in self.first_rows]

    @property
    def has_count_line(self) -> bool:
        """Whether a point count precedes the rows, as it precedes each scan of a PTS file."""
        return any(re.match(COUNT_LINE_PATTERN, line) for line in self.preamble)

    def find_unknown_header(self) -> str | None:
        """Return the line before the rows if it resembles a header, although it names no coordinates."""
        lines = [line for line in self.preamble if not re.match(NON_ROW_PATTERN, line)]
        cells = trim_cells(split_cells(lines[-1], self.separator)) if lines else []
        if len(cells) != len(trim_cells(self.first_cells[0])) or all(map(is_number, cells)):
            return None
        return str(cells)[:100] if self.separator != " " or len(self.preamble) == 1 else None

    def validate_header(self, header: list[str]) -> None:
        first_row = self.first_cells[0]
        if len(trim_cells(first_row)) > len(header) or len(trim_cells(header)) > len(first_row):
            raise DataError(f"{len(header)} columns are named, but its first row has {len(first_row)} cells")


def find_rows(path: Path) -> TextRows | None:
    """Locate the data rows from the start of the file at `path`.

    Return None unless the file is text and has a line with at least three numbers.
    """
    encoding = detect_encoding(path)
    with path.open(encoding=encoding, errors="replace") as file:
        text = file.read(limits.MAX_LINE_LENGTH + 1)
    if _OTHER_FORMAT.match(text):
        return None
    lines = text.split("\n")
    partial_line = lines.pop() if len(text) > limits.MAX_LINE_LENGTH else ""
    join_quoted_lines(lines, iter(()))
    header, header_index, warnings = None, -1, []
    for index, line in enumerate(lines):
        if not (separator := _detect_row_separator(line, header)):
            if parsed_header := _parse_header(line):
                header, header_index = parsed_header, index
            continue
        first_rows = [line, *(row for row in lines[index + 1 :] if _may_be_row(row))]
        if header is None and _is_title(first_rows, separator, index + 1):
            if is_number(split_cells(line, separator)[0]):
                warnings.append(f"line {index + 1}, {line.strip()[:80]!r}, is read as a title, not a point")
            continue
        if header is not None and line.lstrip().startswith("#") and not _has_label_column(header, line):
            continue
        header = _validate_preamble(lines[:index], header_index, separator, header)
        return TextRows(path, encoding, separator, lines[:index], first_rows, header, warnings)
    if header:
        separator = max(
            _SEPARATORS, key=lambda candidate: len(split_cells(lines[header_index], candidate)) == len(header)
        )
        _validate_preamble(lines, header_index, separator, header)
    if partial_line and (header or _detect_row_separator(partial_line[:1000], None)):
        raise create_length_error(f"line {len(lines) + 1}")
    return None


def _may_be_row(line: str) -> bool:
    return not re.match(f"{NON_ROW_PATTERN}|{COUNT_LINE_PATTERN}", line)


def _has_label_column(header: list[str], line: str) -> bool:
    columns = match_columns(header)
    is_first_column_used = not columns or any(0 in indices for indices in columns.fields.values())
    return not is_first_column_used and any(
        len(split_cells(line, candidate)) == len(header) for candidate in _SEPARATORS
    )


def _detect_row_separator(line: str, header: list[str] | None) -> str | None:
    """Return a separator that splits `line` into three or more numbers, or None.

    Prefer the separator that yields the cell count of `header`, and then the one that yields the most
    numbers.
    """
    if re.match(NON_ROW_PATTERN, line) and not (header and re.match(r'[\s"]*#', line)):
        return None
    cells = {candidate: split_cells(line, candidate) for candidate in _SEPARATORS}
    counts = {
        candidate: count for candidate in _SEPARATORS if (count := sum(map(is_number, cells[candidate]))) >= 3
    }
    if (
        "\t\t" in line
        and all(map(is_number, line.split()))
        and " " in counts
        and not (header and len(cells["\t"]) == len(header))
    ):
        return " "
    return max(
        counts,
        key=lambda candidate: (len(cells[candidate]) == len(header or ()), counts[candidate]),
        default=None,
    )


def _parse_header(line: str) -> list[str] | None:
    text = line if re.match(r"#[,;|\t]", line) else line.lstrip("#/% ")
    for separator in _SEPARATORS:
        cells = split_cells(
            re.sub(r"\s(?=[(\[])", "", " ".join(text.split())) if separator == " " else text, separator
        )
        if match_columns(cells):
            return cells
    return None


def _is_title(first_rows: list[str], separator: str, line_number: int) -> bool:
    """Return whether `first_rows[0]`, which has numbers and follows no header, is a title."""
    if len(first_rows) == 1:
        return False
    cells, *rows = (trim_cells(split_cells(line, separator)) for line in first_rows)
    is_date = bool(_DATE.fullmatch(" ".join(cells)))
    if not is_number(cells[0]):
        is_row_next = _detect_row_separator(first_rows[1], None) == separator
        return not is_row_next or (is_number(rows[0][0]) and len(rows[0]) != len(cells))
    if not all(cell.isdecimal() for cell in cells):
        return False
    if _parse_header(first_rows[1]) or (is_date and any(cell.startswith("0") for cell in cells)):
        return True
    if is_date and len(rows[0]) != len(cells):
        return True
    decimal_rows = [row[:3] for row in rows if all(re.fullmatch(r"-?\d+[.,]\d+", cell) for cell in row[:3])]
    values = np.array(
        [[float(cell.replace(",", ".")) for cell in row] for row in decimal_rows if len(row) == 3]
    )
    if not len(values) or not np.isfinite(values).all():
        return False
    distance = np.abs(np.array(cells[:3], float) - np.median(values, axis=0)).max()
    is_outlier = bool(distance > _OUTLIER_FACTOR * np.ptp(values, axis=0).max())
    if is_outlier and not is_date and len(values) == len(rows) >= _MIN_EVIDENCE_ROWS:
        raise DataError(
            f"line {line_number}, {first_rows[0].strip()[:80]!r}, may be a title or a point far from the "
            "others; put # before a title, or a header such as x y z above a point"
        )
    return is_outlier and is_date


def _validate_preamble(
    lines: list[str], header_index: int, separator: str, header: list[str] | None
) -> list[str] | None:
    """Reject invalid rows in the preamble `lines`, and return `header` merged with any row of units."""
    for line_number, line in enumerate(lines[header_index + 1 :], header_index + 2):
        if not _may_be_row(line) or not line.strip(" \t-=_+|,;"):
            continue
        cells = split_cells(line, separator)
        number_count, cell_count = sum(map(is_number, cells)), len(trim_cells(cells))
        if header is None:
            if max(2, cell_count / 2) <= number_count < 3:
                raise DataError(f"line {line_number} has fewer than three numbers: {line.strip()[:80]!r}")
        elif not number_count and len(cells) == len(header) and any(map(get_meters_per_unit, cells)):
            header = [
                f"{name} ({unit.strip('()[]')})" if unit else name
                for name, unit in zip(header, cells, strict=True)
            ]
        elif number_count and len(cells) != len(header):
            raise DataError(
                f"line {line_number} has {len(cells)} cells, not {len(header)}: {line.strip()[:80]!r}"
            )
        elif len(cells) == len(header):
            raise DataError(
                f"line {line_number} has fewer than three numbers like 1234.5: {line.strip()[:80]!r}"
            )
    return header
