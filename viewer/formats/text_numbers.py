"""Detects the number format of a table: its decimal mark and thousands separator."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from viewer.core.errors import DataError

_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
# A single mark before three digits could be a decimal mark or a thousands separator.
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d*)?")
_BELOW_THOUSAND = re.compile(r"[-+]?\d{1,3}")
_OTHER_MARK = {".": ",", ",": "."}


@dataclass(frozen=True)
class NumberFormat:
    decimal_mark: str = "."
    has_thousands_separators: bool = False
    is_certain: bool = True
    """False if the cells that were examined would also allow the other decimal mark."""

    def normalize_cell(self, cell: str) -> str:
        """Return `cell` in Python's number syntax. A mark that does not match the format makes it invalid."""
        thousands_separator = _OTHER_MARK[self.decimal_mark]
        if (
            self.has_thousands_separators
            and (match := _GROUPED.fullmatch(cell))
            and match[1] == thousands_separator
        ):
            cell = cell.replace(thousands_separator, "")
        return cell.replace(thousands_separator, "?").replace(",", ".")


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def detect_number_format(coordinates: Iterable[str], separator: str) -> NumberFormat:
    """Return the format of the cells in `coordinates`.

    Raise `DataError` if an ambiguous mark could change their values by a factor of 1,000.
    """
    cells = list(filter(is_number, coordinates))
    marked_cells = [cell for cell in cells if "." in cell or "," in cell]
    unambiguous_cells = [cell for cell in marked_cells if not _AMBIGUOUS.fullmatch(cell)]
    if grouped := next(filter(None, map(_GROUPED.fullmatch, unambiguous_cells)), None):
        return NumberFormat(_OTHER_MARK[grouped[1]], has_thousands_separators=True)
    if not marked_cells:
        return NumberFormat(is_certain=separator == ",")
    mark = "," if "," in (unambiguous_cells or marked_cells)[0] else "."
    integers = [cell for cell in cells if "." not in cell and "," not in cell]
    if (
        unambiguous_cells
        or not all(map(_BELOW_THOUSAND.fullmatch, integers))
        or (mark, separator) == (".", ",")
    ):
        return NumberFormat(mark)
    # A writer that omits the decimals of 998 would not write the last zero of 1.200.
    may_be_grouped = mark == "," or separator == ";" or any(cell.endswith("0") for cell in marked_cells)
    if integers and may_be_grouped:
        raise DataError(
            f"{marked_cells[0]!r} beside {integers[0]!r} is ambiguous, since {mark!r} may be a decimal mark "
            "or a thousands separator; remove thousands separators, or give every number its decimals"
        )
    return NumberFormat(mark, is_certain=mark == "." and separator != ";")
