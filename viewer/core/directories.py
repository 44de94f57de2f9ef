"""Locates the per-user cache and state directories."""

import os
from pathlib import Path

import platformdirs


def get_cache_directory() -> Path:
    return Path(os.environ.get("TILEVIEW_CACHE") or platformdirs.user_cache_dir("tileview", appauthor=False))


def get_state_directory() -> Path:
    return Path(os.environ.get("TILEVIEW_STATE") or platformdirs.user_state_dir("tileview", appauthor=False))
