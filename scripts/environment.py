"""Prepares a machine for `scripts/run` and `scripts/test`.

This module runs on the user's own python3, so it uses only the standard library of Python 3.9. uv provides
the interpreter that `.python-version` names, and the packages of `requirements.lock`.
"""

from __future__ import annotations

import hashlib
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
_ENVIRONMENT_DIRECTORY = ROOT / ".venv"
_UV_DIRECTORY = ROOT / ".uv"
_ENVIRONMENT_INPUTS = (".python-version", "pyproject.toml", "requirements.lock")

RENDERING_PACKAGES = ["libegl1", "libgl1", "libgl1-mesa-dri"]
WINDOW_PACKAGES = [
    "libx11-6",
    "libxcursor1",
    "libxext6",
    "libxi6",
    "libxinerama1",
    "libxrandr2",
    "libxkbcommon0",
]


def prepare_environment(system_packages: Sequence[str], with_dev_tools: bool) -> Path:
    """Install the missing `system_packages` and Python packages, and return the environment's interpreter."""
    # A GPU vendor's driver may replace these packages, so their absence is not fatal.
    _install_system_packages(system_packages)
    python = _get_executable(_ENVIRONMENT_DIRECTORY, "python")
    inputs = b"".join((ROOT / name).read_bytes() for name in _ENVIRONMENT_INPUTS)
    run_stamp = _ENVIRONMENT_DIRECTORY / f"installed-{hashlib.sha256(inputs + bytes(ROOT)).hexdigest()[:16]}"
    stamp = run_stamp.with_suffix(".dev") if with_dev_tools else run_stamp
    if stamp.exists() and python.exists():
        return python
    print_message(f"installing Python packages into {_ENVIRONMENT_DIRECTORY}")
    uv = _find_or_install_uv()
    if not (run_stamp.exists() and python.exists()):
        _run_checked([uv, "venv", "--quiet", "--clear", _ENVIRONMENT_DIRECTORY])
    packages = ["--constraints", "requirements.lock", "--editable", ".[convert]"]
    packages += ["--group", "dev"] * with_dev_tools
    _run_checked([uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", python, *packages])
    run_stamp.touch()
    stamp.touch()
    return python


def run_in_foreground(command: Sequence[str | Path], working_directory: Path | None = None) -> int:
    """Run `command`, which handles Ctrl-C itself, and return its exit code."""
    with subprocess.Popen(command, cwd=working_directory) as process:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: process.terminate())
        return process.wait()


def print_message(message: str) -> None:
    print(f"tileview: {message}", file=sys.stderr, flush=True)


def _find_or_install_uv() -> Path:
    """Return the uv on PATH, or else a private copy, which pip installs on first use."""
    if system_uv := shutil.which("uv"):
        return Path(system_uv)
    uv = _get_executable(_UV_DIRECTORY, "uv")
    if uv.exists():
        return uv
    # Debian packages ensurepip separately from Python.
    venv_package = "python{}.{}-venv".format(*sys.version_info)
    if not (importlib.util.find_spec("ensurepip") or _install_system_packages([venv_package])):
        sys.exit(1)
    _run_checked([sys.executable, "-m", "venv", "--clear", _UV_DIRECTORY])
    options = ["--quiet", "--disable-pip-version-check", "--only-binary", ":all:"]
    _run_checked([_get_executable(_UV_DIRECTORY, "pip"), "install", *options, "uv"])
    return uv


def _get_executable(environment_directory: Path, name: str) -> Path:
    return environment_directory / (f"Scripts/{name}.exe" if os.name == "nt" else f"bin/{name}")


def _run_checked(command: Sequence[str | Path]) -> None:
    if exit_code := subprocess.run(command, cwd=ROOT, stdout=sys.stderr).returncode:
        sys.exit(f"tileview: this command exited with code {exit_code}: {' '.join(map(str, command))}")


def _install_system_packages(packages: Sequence[str]) -> bool:
    """Install those of the Debian `packages` that are missing. Return False if that fails."""
    if not (shutil.which("apt-get") and shutil.which("dpkg-query")):
        return True
    query = ["dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n", *packages]
    status_lines = subprocess.run(query, capture_output=True, text=True).stdout.splitlines()
    missing = [package for package in packages if f"{package} installed" not in status_lines]
    if not missing:
        return True
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    if not sudo or shutil.which("sudo"):
        print_message(f"installing system packages: {' '.join(missing)}")
        # This is one command, so that sudo prompts for a password, or fails, only once.
        install = 'apt-get -qq update; apt-get -qq install --yes --no-install-recommends "$@"'
        command = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "sh", "-c", install, "sh", *missing]
        if subprocess.run(command, stdout=subprocess.DEVNULL).returncode == 0:
            return True
    print_message("system packages are missing. Ask an administrator to run this as root, then try again:")
    print(f"    apt-get update && apt-get install {' '.join(missing)}", file=sys.stderr)
    return False
