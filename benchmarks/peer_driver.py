"""Installs and runs `peer/`, which measures CesiumJS in Chromium. It needs Node, Chromium and Xvfb."""

import filecmp
import json
import os
import shutil
import statistics
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

type Report = dict[str, Any]
"""Has the keys of `tileview render --stats`, and "memory_mb"."""

_SOURCE_DIRECTORY = Path(__file__).resolve().with_name("peer")
_TIMEOUT_SECONDS = 1800


@dataclass(frozen=True)
class PeerJob:
    tileset: Path
    cameras: list[dict[str, Any]]
    size: tuple[int, int]
    sse: float
    point_size: int
    has_shadows: bool
    sun: list[float]
    """The direction toward the sun, in the tileset's coordinates."""
    center: list[float]
    is_on_globe: bool
    latency_ms: int
    image_path: Path
    """Receives the image of the first camera."""


def install_driver(directory: Path) -> None:
    """Copy the driver into `directory`, and install its packages there unless they are current."""
    manifest = directory / "package.json"
    is_current = manifest.exists() and filecmp.cmp(manifest, _SOURCE_DIRECTORY / manifest.name, shallow=False)
    shutil.copytree(_SOURCE_DIRECTORY, directory, dirs_exist_ok=True)
    if not (is_current and (directory / "node_modules/.package-lock.json").exists()):
        subprocess.run([_find_program("npm"), "install"], cwd=directory, check=True, stdout=sys.stderr)


def time_peer(job: PeerJob, driver_directory: Path) -> Report:
    display = [] if os.environ.get("DISPLAY") else [_find_program("xvfb-run"), "--auto-servernum"]
    output = subprocess.check_output(
        [*display, _find_program("node"), "driver.js"],
        cwd=driver_directory,
        input=json.dumps(asdict(job) | {"browser": _find_program("chromium")}, default=str),
        text=True,
        timeout=_TIMEOUT_SECONDS,
    )
    report = json.loads(output.splitlines()[-1])  # xvfb-run may merge stderr into stdout.
    frames = report["frames"]
    medians = {key: statistics.median(frame[key] for frame in frames) for key in frames[0]}
    return report | {"frame_ms": {"median": medians.pop("frame_ms")}, "selected_median": medians}


def _find_program(name: str) -> str:
    return shutil.which(name) or sys.exit(f"{name} is not on PATH; install it, or pass --no-peers")
