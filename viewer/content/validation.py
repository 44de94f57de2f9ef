"""Validates coordinates before they are packed."""

from viewer.core import limits
from viewer.core.arrays import Floats
from viewer.core.errors import DataError


def validate_coordinates(values: Floats, description: str) -> None:
    """Raise a `DataError` that names `description` if any of `values` is NaN or too large."""
    if not (magnitude := max(-float(values.min()), float(values.max()))) <= limits.MAX_COORDINATE:
        raise DataError(
            f"{description} is not a number, or is past the limit of {limits.MAX_COORDINATE:g}: "
            f"its magnitude is {magnitude:g}"
        )
