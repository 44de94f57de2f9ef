"""The Python API, which `docs/python.md` describes. The `viewer` package exports these names."""

from viewer.analysis.picking import Hit
from viewer.api.exports import (
    fly_through,
    save_film,
    save_measurements,
    save_section,
    selected_tiles,
    turntable,
)
from viewer.api.scene import Scene, open
from viewer.convert.files import convert_files
from viewer.document.measurement import Measurement
from viewer.geo.camera import Camera
from viewer.geo.placement import Placement

__all__ = [
    "Camera",
    "Hit",
    "Measurement",
    "Placement",
    "Scene",
    "convert_files",
    "fly_through",
    "open",
    "save_film",
    "save_measurements",
    "save_section",
    "selected_tiles",
    "turntable",
]
