"""Parses the rows of a text table of any size, for text scans and position tables."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from viewer.core import limits
from viewer.core.arrays import Floats
from viewer.core.errors import DataError
from viewer.formats.text_lines import read_line_blocks
from viewer.formats.text_numbers import NumberFormat, detect_number_format, is_number
from viewer.formats.text_rows import COUNT_LINE_PATTERN, NON_ROW_PATTERN, TextRows
from viewer.formats.text_tables import split_cells

_BLOCK_CHARACTERS = 2**23
_HASH_LABEL = re.compile(r'[\s"]*#')
_SUMMARY_ROW = re.compile(
    r'[\s",;|]*(?:(?:grand |sub)?totals?|sum|average|mean)\b[:"]*[\s,;|]', re.IGNORECASE
)


class Block(NamedTuple):
    rows: list[str]
    numbers: Floats
    fraction_read: float


class TableReader:
    """Reads the columns `indices` of `rows`. The first three are the position."""

    def __init__(self, rows: TextRows, indices: Sequence[int]) -> None:
        self._rows, self._indices, self._column_count = rows, list(indices), len(rows.first_cells[0])
        self.number_format = self._detect_format([])
        self.warnings = list(rows.warnings)
        # Concatenated files repeat their header.
        header_patterns = [rf"\ufeff?{re.escape(line.strip())}\s*$" for line in rows.preamble[-1:]]
        self._non_row_pattern = re.compile(
            "|".join([NON_ROW_PATTERN, *[COUNT_LINE_PATTERN] * rows.has_count_line, *header_patterns])
        )

    def read_blocks(
        self, character_count: int = _BLOCK_CHARACTERS, errors: str = "replace"
    ) -> Iterator[Block]:
        rows, label_count = self._rows, 0
        file_size, line_number = rows.path.stat().st_size, len(rows.preamble) + 1
        # Without a header, only `indices` distinguishes leading labeled rows from comments.
        while (
            line_number > 1
            and 0 not in self._indices
            and self._is_labeled_row(rows.preamble[line_number - 2])
        ):
            line_number -= 1
        with rows.path.open(encoding=rows.encoding, errors=errors) as file:
            for _ in range(line_number - 1):
                file.readline()
            for lines in read_line_blocks(file, character_count, line_number):
                selected = self._select_rows(lines)
                numbers = self._parse_rows(selected, lines, line_number)
                self._validate_block(selected, numbers)
                if 0 not in self._indices:
                    label_count += sum(map(bool, map(_HASH_LABEL.match, selected)))
                yield Block(selected, numbers, os.lseek(file.fileno(), 0, os.SEEK_CUR) / file_size)
                line_number += len(lines)
        if label_count:
            self.warnings.append(
                f"{label_count:,} rows whose first cell starts with # are read as points, not as comments"
            )

    def read_runs(self, run_count: int, run_bytes: int) -> Iterator[Floats]:
        """Yield `run_count` runs of rows from evenly spaced offsets."""
        rows = self._rows
        with rows.path.open("rb") as file:
            byte_order_mark = file.read(2) if rows.encoding == "utf-16" else b""
            first_offset = len("\r\n".join(rows.preamble).encode(rows.encoding))
            for start in np.linspace(first_offset, rows.path.stat().st_size - run_bytes, run_count).astype(
                int
            ):
                file.seek(start - start % 2)
                lines = (
                    (byte_order_mark + file.read(run_bytes))
                    .decode(rows.encoding, "replace")
                    .splitlines()[1:-1]
                )
                with suppress(ValueError):  # `read_blocks` reports the invalid line.
                    yield self._convert_rows(self._select_rows(lines))

    def _select_rows(self, lines: list[str]) -> list[str]:
        if 0 in self._indices:
            return list(itertools.filterfalse(self._non_row_pattern.match, lines))
        return [line for line in lines if not self._non_row_pattern.match(line) or self._is_labeled_row(line)]

    def _is_labeled_row(self, line: str) -> bool:
        """Return whether `line` is a row with a label such as #12 in its first cell, and not a comment."""
        cells = split_cells(line, self._rows.separator) if _HASH_LABEL.match(line) else []
        return len(cells) == self._column_count and any(
            is_number(cells[index]) for index in self._indices[:3]
        )

    def _detect_format(self, extra_rows: list[str]) -> NumberFormat:
        separator = self._rows.separator
        table = [*self._rows.first_cells, *(split_cells(row, separator) for row in extra_rows)]
        cells = (row[index] for row in table if len(row) == self._column_count for index in self._indices[:3])
        number_format = detect_number_format(cells, separator)
        attribute_cells = (
            row[index] for row in table if len(row) == self._column_count for index in self._indices[3:]
        )
        if not number_format.is_certain and any(
            re.fullmatch(r"-?0,\d+|-?\d+,\d\d?", cell) for cell in attribute_cells
        ):
            return NumberFormat(",")
        return number_format

    def _validate_block(self, rows: list[str], numbers: Floats) -> None:
        if rows and _SUMMARY_ROW.match(rows[-1]):
            raise DataError(f"its row {rows[-1].strip()[:80]!r} is a summary, not a point; remove it")
        if not self.number_format.is_certain:
            is_integer = (numbers[:, :3] % 1 == 0).any(axis=1)
            sample_indices = [
                *np.flatnonzero(is_integer)[:1000],
                *np.flatnonzero(numbers[:, :3] % 1)[:1000] // 3,
            ]
            self._detect_format([rows[index] for index in sample_indices])

    def _parse_rows(self, rows: list[str], lines: list[str], first_line_number: int) -> Floats:
        try:
            return self._convert_rows(rows)
        except ValueError:
            if len(rows) == 1:
                line_number = first_line_number + lines.index(rows[0])
                raise DataError(f"line {line_number:,} {self._describe_invalid_row(rows[0])}") from None
        half = len(rows) // 2  # Bisection finds the invalid line.
        return np.vstack(
            [self._parse_rows(part, lines, first_line_number) for part in (rows[:half], rows[half:])]
        )

    def _convert_rows(self, rows: list[str]) -> Floats:
        if not rows:
            return np.empty((0, len(self._indices)))
        separator, number_format, row_count = self._rows.separator, self.number_format, len(rows)
        has_decimal_commas = number_format.decimal_mark == ","
        if number_format.has_thousands_separators or (has_decimal_commas and separator == ","):
            cell_rows = (map(number_format.normalize_cell, split_cells(row, separator)) for row in rows)
            separator, rows = ",", [",".join(re.sub('["\n]', "?", cell) for cell in row) for row in cell_rows]
        elif has_decimal_commas:  # A period may be a thousands separator, so it must not parse.
            rows = [row.replace(".", "?").replace(",", ".") for row in rows]
        # With one field per cell, NumPy rejects a row that has a different cell count.
        fields = [
            (str(index), "f8" if index in self._indices else "U1") for index in range(self._column_count)
        ]
        try:
            table = np.loadtxt(rows, fields, None, separator.strip(" ") or None, quotechar='"', ndmin=1)
        except ValueError:  # NumPy treats a quote after a space as part of the cell.
            rows = [re.sub(r'(?<=[,;|\t]) +(?=")', "", row) if '"' in row else row for row in rows]
            table = np.loadtxt(rows, fields, None, separator.strip(" ") or None, quotechar='"', ndmin=1)
        numbers = np.stack([table[str(index)] for index in self._indices], axis=1)
        if len(numbers) != row_count or not (np.abs(numbers) <= limits.MAX_COORDINATE).all():
            raise ValueError("a quote is not closed, or a number is not finite")
        return numbers

    def _describe_invalid_row(self, line: str) -> str:
        cells = split_cells(line, self._rows.separator)
        if len(cells) != self._column_count:
            return (
                f"has {len(cells)} cells, where the first row has {self._column_count}: {line.strip()[:80]!r}"
            )
        example = f"1234{self.number_format.decimal_mark}5"
        return f"has {str([cells[index] for index in self._indices])[:120]}; expected numbers like {example}"
