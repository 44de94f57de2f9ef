"""Checks for the `convert` extra, which provides py3dtiles."""

import shlex
import sys
from importlib.util import find_spec

from viewer.core.errors import ViewerError

# These equal the extra and `tool.uv.override-dependencies` in pyproject.toml, which a test checks.
_REQUIREMENTS = ("py3dtiles>=12.1,<13",)
_OVERRIDES = ("mapbox-earcut>=2", "numba>=0.68", "numpy>=2.5,<2.6")


def require_convert_extra(purpose: str) -> None:
    """Raise a ViewerError that names `purpose` and the install command, unless py3dtiles is installed."""
    if find_spec("py3dtiles"):
        return
    # The command names the requirements, because no package index has tileview.
    print_overrides = shlex.join(["printf", r"%s\n", *_OVERRIDES])
    install = shlex.join(["uv", "pip", "install", "--python", sys.executable, "--overrides", "-"])
    raise ViewerError(
        f"{purpose} needs the convert extra: {print_overrides} | {install} {shlex.join(_REQUIREMENTS)}"
    )
