"""Tests that the command line is defined without importing NumPy."""

import subprocess
import sys
from pathlib import Path

from viewer.document.values import COLOR_MAP_NAMES
from viewer.style.palettes import COLOR_MAPS


def test_numpy_is_not_imported_before_the_command_has_limited_its_threads():
    script = "import sys, viewer.cli; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2]).returncode == 0


def test_the_color_map_names_of_the_option_match_the_color_maps():
    assert tuple(COLOR_MAPS) == COLOR_MAP_NAMES
