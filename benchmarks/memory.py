"""Measures the memory of a process on Linux, in MB."""

import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path


def read_pss_mb(pid: int) -> float:
    """Return the proportional set size of the process `pid`."""
    return _read_field_mb(f"/proc/{pid}/smaps_rollup", "Pss:")


def read_peak_rss_mb() -> float:
    """Return this process's peak resident set size. Unlike `ru_maxrss`, it is not inherited."""
    return _read_field_mb("/proc/self/status", "VmHWM:")


def _read_field_mb(path: str, label: str) -> float:
    lines = Path(path).read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(label)) / 1024


def measure_peak_pss_mb(command: list[str], environment: Mapping[str, str]) -> float:
    """Run `command`, and return the largest of its sampled proportional set sizes."""
    peak_mb = 0.0
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(ProcessLookupError, StopIteration):  # The process may have just exited.
                peak_mb = max(peak_mb, read_pss_mb(process.pid))
            time.sleep(0.05)
    return peak_mb
