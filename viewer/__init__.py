"""tileview: a desktop viewer for 3D Tiles. `viewer.open` is the way in for scripts."""

from typing import TYPE_CHECKING, Any

from viewer.core import clock as clock
from viewer.core.errors import DataError, TileWarning, UsageError, ViewerError

if TYPE_CHECKING:
    from viewer.api import (
        Camera,
        Hit,
        Measurement,
        Placement,
        Scene,
        convert_files,
        fly_through,
        open,
        save_film,
        save_measurements,
        save_section,
        selected_tiles,
        turntable,
    )

__all__ = [
    "Camera",
    "DataError",
    "Hit",
    "Measurement",
    "Placement",
    "Scene",
    "TileWarning",
    "UsageError",
    "ViewerError",
    "convert_files",
    "fly_through",
    "open",
    "save_film",
    "save_measurements",
    "save_section",
    "selected_tiles",
    "turntable",
]


def __getattr__(name: str) -> Any:
    """Import NumPy and OpenGL on first use, so that `tileview --help` does not wait for them."""
    if name not in __all__:
        raise AttributeError(f"module 'viewer' has no attribute {name!r}")
    from viewer import api

    return getattr(api, name)
