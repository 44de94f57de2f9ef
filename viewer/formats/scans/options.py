"""Defines the options that supply what a scan file does not declare."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from viewer.core.errors import UsageError

type GeoidOption = Literal["require", "prefer", "keep"] | float | Path


@dataclass(frozen=True)
class ScanOptions:
    crs: str | None = None
    """The CRS of files that declare none: an EPSG code, two joined by a plus sign, WKT or a PROJ string."""
    geoid: GeoidOption = "require"
    """How orthometric heights are converted to ellipsoidal heights.

    "require" uses PROJ's grid, and fails without it. "prefer" leaves heights unchanged without the grid, and
    "keep" always does. A number is the geoid height above the ellipsoid in meters, and a path is a grid file.
    """
    override_crs: bool = False
    """Whether `crs` also applies to files that declare their own CRS."""
    columns: str | None = None
    """The column names of a text file, in the format of a header row."""

    def __post_init__(self) -> None:
        if self.override_crs and not self.crs:
            raise UsageError("--override-crs requires --crs")
