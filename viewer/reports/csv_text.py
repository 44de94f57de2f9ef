"""Formats CSV whose text cells cannot run as spreadsheet formulas or terminal escape sequences."""

import csv
import io
import re
from collections.abc import Iterable
from itertools import chain

from viewer.core.errors import escape_control_characters

_SIGNED_NUMBER = re.compile(r"[-+][\d.,]+(e[-+]?\d+)?", re.IGNORECASE)
# Tabs and line feeds are valid in a quoted cell.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def format_csv(header: Iterable[str], rows: Iterable[Iterable[object]], delimiter: str = ",") -> str:
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator="\n")
    for row in chain([header], rows):
        writer.writerow([_escape_cell(cell) if isinstance(cell, str) else cell for cell in row])
    return text.getvalue()


def _escape_cell(cell: str) -> str:
    is_formula = cell.startswith(("=", "+", "-", "@")) and not _SIGNED_NUMBER.fullmatch(cell)
    return "'" * is_formula + _CONTROL_CHARACTER.sub(lambda match: escape_control_characters(match[0]), cell)
