"""Loads fallback glyphs from the system's fonts, once some text needs them."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from imgui_bundle import imgui

from viewer.core.errors import escape_control_characters

_WINDOWS_DIRECTORY = Path(os.environ.get("WINDIR", "C:/Windows")) / "Fonts"
_MACOS_DIRECTORY = Path("/System/Library/Fonts")
_WINDOWS_FONTS = "segoeui.ttf", "msyh.ttc", "malgun.ttf", "Nirmala.ttf", "LeelawUI.ttf"
_MACOS_FONTS = "Supplemental/Arial Unicode.ttf", "Hiragino Sans GB.ttc"
_SEARCH_TIMEOUT_SECONDS = 2
# A name with many unsupported characters must not stall the window with a search for each.
_MAX_MISSING_GLYPHS = 16

_checked_characters: set[str] = set()
_missing_characters: set[str] = set()
_merged_fonts: set[Path] = set()


def clear_font_cache() -> None:
    """Call this for each new ImGui context."""
    for cache in (_checked_characters, _missing_characters, _merged_fonts):
        cache.clear()


def prepare_text(text: str) -> str:
    """Return `text` with control characters escaped, and load a font for any glyph that is missing."""
    text = escape_control_characters(text)
    if not text.isascii():
        for character in sorted(set(text) - _checked_characters):
            _checked_characters.add(character)
            if not _has_glyph(character) and len(_missing_characters) < _MAX_MISSING_GLYPHS:
                _load_fallback_font(character)
    return text


def _has_glyph(character: str) -> bool:
    return imgui.get_font().is_glyph_in_font(ord(character))


def _load_fallback_font(character: str) -> None:
    for path in _find_candidate_fonts(character):
        if path not in _merged_fonts and os.access(path, os.R_OK):
            _merged_fonts.add(path)
            config = imgui.ImFontConfig()
            config.merge_mode = True
            try:
                imgui.get_io().fonts.add_font_from_file_ttf(str(path), 0, config)
            except RuntimeError:
                continue
            if _has_glyph(character):
                return
    _missing_characters.add(character)


def _find_candidate_fonts(character: str) -> Iterator[Path]:
    yield from (_WINDOWS_DIRECTORY / name for name in _WINDOWS_FONTS)
    yield from (_MACOS_DIRECTORY / name for name in _MACOS_FONTS)
    command = ["fc-list", "--format", "%{file}\n", f":charset={ord(character):x}:outline=true:color=false"]
    try:
        process = subprocess.run(command, capture_output=True, timeout=_SEARCH_TIMEOUT_SECONDS, check=False)
    except OSError, subprocess.TimeoutExpired:
        return
    paths = [Path(os.fsdecode(line)) for line in process.stdout.splitlines()]
    yield from sorted(
        (path for path in paths if path.suffix.lower() in (".ttf", ".ttc", ".otf")), key=_rank_font
    )


def _rank_font(path: Path) -> tuple[int, bool, str]:
    """Upright sans-serif faces of normal weight come first, since they match the panels best."""
    name = path.name.lower()
    styles = ("bold", "black", "light", "thin", "italic", "oblique", "mono", "condensed", "serif")
    return sum(style in name for style in styles), "sans" not in name, name
