"""Locates the shaders and assets: inside the `viewer` package when installed, or next to it in a checkout."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_DATA_DIRECTORY = (
    _PACKAGE_DIRECTORY if (_PACKAGE_DIRECTORY / "shaders").is_dir() else _PACKAGE_DIRECTORY.parent
)

SHADER_DIRECTORY = _DATA_DIRECTORY / "shaders"
DEMO_DIRECTORIES = [_DATA_DIRECTORY / "assets" / "demo" / layer for layer in ("island", "cherry-tree")]
