"""Creates rotation matrices with pyrr."""

import warnings
from functools import cache
from typing import Any

from viewer.core.arrays import Floats


def create_rotation(axis: Floats, radians: float) -> Floats:
    """Return the matrix that rotates row vectors by `radians` about `axis`, which must have a float dtype."""
    return _import_matrix33().create_from_axis_rotation(axis, radians)


@cache
def _import_matrix33() -> Any:
    """Import pyrr on first use, since opening a scene does not need it."""
    # One of its docstrings has an invalid escape, which warns wherever the installer did not compile it.
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        from pyrr import matrix33
    return matrix33
