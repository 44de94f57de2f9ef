"""Reads the lines of a text file of any size, and rejects an overlong line before buffering all of it."""

import itertools
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import BinaryIO, TextIO

import numpy as np

from viewer.core import limits
from viewer.core.arrays import Floats
from viewer.core.errors import DataError

_BLOCK_BYTES = 1 << 20
_QUOTED_CELL = re.compile(r'(?:^|(?<=[,;|\s]))"(?:[^"]|"")*+"')
_OPENING_QUOTE = re.compile(r'(?:^|[,;|\t]) *"')
_MAX_CELL_LINES = 100


def read_line_blocks(file: TextIO, character_count: int, first_line_number: int = 1) -> Iterator[list[str]]:
    """Yield lists of lines without terminators, of about `character_count` characters each."""
    while text := file.read(character_count):
        text += file.readline(limits.MAX_LINE_LENGTH + 1)
        lines = text.removesuffix("\n").split("\n")
        if max(map(len, lines)) > limits.MAX_LINE_LENGTH:
            index = next(index for index, line in enumerate(lines) if len(line) > limits.MAX_LINE_LENGTH)
            raise create_length_error(f"line {first_line_number + index:,}")
        if '"' in text:
            join_quoted_lines(lines, iter(lambda: file.readline(limits.MAX_LINE_LENGTH), ""))
        yield lines
        first_line_number += len(lines)


def join_quoted_lines(lines: list[str], following_lines: Iterator[str]) -> None:
    """Join the `lines` of each quoted cell that has line breaks. Empty lines preserve line numbers."""
    for index, line in enumerate(lines):
        if not (line.count('"') % 2 and _has_unclosed_quote(line)):
            continue
        for end in range(index + 1, index + _MAX_CELL_LINES):
            if end == len(lines):
                lines.extend(
                    next_line.removesuffix("\n") for next_line in itertools.islice(following_lines, 1)
                )
            if end == len(lines) or len(line := f"{line}\n{lines[end]}") > limits.MAX_LINE_LENGTH:
                break
            if not _has_unclosed_quote(line):
                lines[index : end + 1] = [line, *[""] * (end - index)]
                break


def read_byte_lines(file: BinaryIO) -> Iterator[bytes]:
    """Return the lines of `file` with their terminators."""

    def read_blocks() -> Iterator[list[bytes]]:
        while data := file.read(_BLOCK_BYTES):
            lines = (data + file.readline(limits.MAX_LINE_LENGTH + 1)).splitlines(keepends=True)
            if max(map(len, lines)) > limits.MAX_LINE_LENGTH:
                raise create_length_error("a line")
            yield lines

    return itertools.chain.from_iterable(read_blocks())


def parse_number_lines(lines: Sequence[bytes], column_count: int) -> Floats:
    """Return `column_count` whitespace-separated numbers for each of `lines`, or NaN for an invalid line."""
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):  # NumPy warns of empty input.
        if (numbers := np.loadtxt(lines, comments=None, ndmin=2)).shape == (len(lines), column_count):
            return numbers
    numbers = np.full((len(lines), column_count), np.nan)
    for row, line in zip(numbers, lines, strict=True):
        if len(cells := line.split()) == column_count:
            with suppress(ValueError):
                row[:] = list(map(float, cells))
    return numbers


def create_length_error(location: str) -> DataError:
    return DataError(f"{location} is longer than the limit of {limits.MAX_LINE_LENGTH:,} characters")


def _has_unclosed_quote(line: str) -> bool:
    return bool(_OPENING_QUOTE.search(_QUOTED_CELL.sub("", line)))
