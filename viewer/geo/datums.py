"""Formats the labels of vertical datums."""

import re
from collections.abc import Iterable

ELLIPSOIDAL = "WGS 84 ellipsoid"
UNKNOWN_DATUM = "unknown"
"""This labels heights whose file declares no datum."""
BY_LAYER_SUFFIX = ", by layer"


def get_datum_label(vertical_name: str) -> str:
    """Remove the unit and direction from a name such as "NAVD88 depth (ftUS)", since z is always up."""
    return re.sub(r" depth$", " height", re.sub(r" \((ft\w*|m)\)$", "", vertical_name))


def merge_layer_datums(datums: Iterable[str]) -> str:
    """Return one label for layers with `datums`. In both, an empty string means the ellipsoid."""
    labels = sorted({datum or ELLIPSOIDAL for datum in datums})
    return "" if labels == [ELLIPSOIDAL] else " or ".join(labels) + BY_LAYER_SUFFIX * (len(labels) > 1)


def describe_datum(datum: str) -> str:
    """Return `datum` as a phrase to display after a height."""
    return "datum unknown" if datum == UNKNOWN_DATUM else datum or ELLIPSOIDAL
