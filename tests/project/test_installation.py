"""Tests the setup scripts, the declared dependencies and the handling of Windows paths."""

import ast
import os
import re
import shlex
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import viewer
from scripts import environment
from tests.scan_builders import generate_scan_positions, write_las
from viewer.convert.scans import extra
from viewer.convert.scans import job as scan_job
from viewer.core import child_process
from viewer.core.tasks import ignore_progress
from viewer.formats.scans.options import ScanOptions
from viewer.transport import references, uris

PYPROJECT = tomllib.loads((environment.ROOT / "pyproject.toml").read_text("utf-8"))
PROJECT, OVERRIDES = PYPROJECT["project"], PYPROJECT["tool"]["uv"]["override-dependencies"]
EXTRA_REQUIREMENTS = PROJECT["optional-dependencies"]["convert"]


def find_imported_modules():
    for path in (environment.ROOT / "viewer").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module


def test_the_packages_imported_are_those_declared():
    modules = {name.partition(".")[0] for name in find_imported_modules()}
    modules -= {"viewer", *sys.stdlib_module_names}
    providers = packages_distributions()
    imported = {canonicalize_name(providers[module][0]) for module in modules}
    requirements = [Requirement(each) for each in PROJECT["dependencies"] + EXTRA_REQUIREMENTS]
    assert imported == {canonicalize_name(each.name) for each in requirements}


def test_only_a_large_scan_needs_the_extra_and_the_error_gives_the_install_command(monkeypatch, tmp_path):
    def convert_scan(point_count):
        (output_directory := tmp_path / str(point_count)).mkdir()
        scan = write_las(tmp_path / "a.las", generate_scan_positions(point_count))
        scan_job.write_conversion([scan], output_directory, ScanOptions(), ignore_progress)
        return output_directory

    monkeypatch.setattr(extra, "find_spec", lambda _: None)
    monkeypatch.setattr(sys, "executable", "/my envs/python")
    assert (convert_scan(50_000) / "tileset.json").exists()
    with pytest.raises(viewer.ViewerError, match="over 50,000 points needs the convert extra") as raised:
        convert_scan(50_001)
    install = ["uv", "pip", "install", "--python", "/my envs/python", "--overrides", "-", *EXTRA_REQUIREMENTS]
    assert shlex.split(str(raised.value).partition(": ")[2]) == ["printf", r"%s\n", *OVERRIDES, "|", *install]


def test_the_readme_installs_with_the_projects_overrides_and_python():
    readme = (environment.ROOT / "README.md").read_text("utf-8").replace("|\n", "|")
    [command] = [shlex.split(line) for line in readme.splitlines() if "uv tool install" in line]
    assert command[2 : command.index("|")] == OVERRIDES
    assert (
        command[command.index("--python") + 1] == (environment.ROOT / ".python-version").read_text().strip()
    )


def test_the_lock_file_pins_every_dependency_within_its_bounds_and_names_no_host():
    lock = (environment.ROOT / "requirements.lock").read_text("utf-8")
    pins = {pin.name: next(iter(pin.specifier)).version for pin in map(Requirement, lock.splitlines())}
    for requirement in map(Requirement, PROJECT["dependencies"] + EXTRA_REQUIREMENTS + OVERRIDES):
        assert pins[canonicalize_name(requirement.name)] in requirement.specifier
    assert "://" not in lock


@pytest.mark.parametrize("name", ["run", "test", "environment.py"])
def test_the_setup_scripts_parse_on_python_3_9(name):
    assert ast.parse((environment.ROOT / "scripts" / name).read_bytes(), feature_version=(3, 9)).body


def test_the_version_option_prints_the_projects_version(tileview):
    assert tileview("--version").stdout == f"tileview {PROJECT['version']}\n"


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX user IDs")
def test_a_user_without_root_is_given_the_apt_commands(monkeypatch, tmp_path, capsys):
    def query_dpkg(command, **_):
        assert command[0] == "dpkg-query"
        return subprocess.CompletedProcess(command, 1, "libgl1 installed\n")

    monkeypatch.setattr(environment, "_ENVIRONMENT_DIRECTORY", tmp_path)
    monkeypatch.setattr(environment, "_UV_DIRECTORY", tmp_path)
    monkeypatch.setattr(environment.shutil, "which", lambda name, **_: name in ("apt-get", "dpkg-query"))
    monkeypatch.setattr(environment.subprocess, "run", query_dpkg)
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setitem(sys.modules, "ensurepip", None)
    with pytest.raises(SystemExit, match="1"):
        environment.prepare_environment(["libegl1", "libgl1"], with_dev_tools=False)
    requested = re.findall(r"apt-get update && apt-get install (.*)", capsys.readouterr().err)
    assert requested == ["libegl1", f"python3.{sys.version_info.minor}-venv"]


def test_a_conversion_imports_nothing_from_the_working_directory(monkeypatch, tmp_path):
    (tmp_path / "queue.py").write_text("raise SystemExit('imported from the working directory')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(filter(None, sys.path)))
    assert (
        child_process.run_in_child_process("builtins:callable", (), tmp_path / "cleanup", ignore_progress)
        is True
    )


@pytest.mark.parametrize(
    ("directory", "reference", "expected"),
    [
        (r"C:\Zoë's scans\#1 100%", "tiles/0.pnts", r"C:\Zoë's scans\#1 100%\tiles\0.pnts"),
        (r"C:\scans\a", r"..\b\0.pnts", r"C:\scans\b\0.pnts"),
        (r"C:\scans", r"D:\other\0.pnts", r"D:\other\0.pnts"),
        (r"\\server\share\scans", "tiles/0.pnts", r"\\server\share\scans\tiles\0.pnts"),
    ],
)
def test_references_resolve_to_windows_paths(monkeypatch, directory, reference, expected):
    monkeypatch.setattr(uris, "os", SimpleNamespace(name="nt"))
    monkeypatch.setattr(uris, "Path", PureWindowsPath)
    base = PureWindowsPath(directory, "tileset.json").as_uri()
    assert (
        str(uris.to_local_path(references.resolve_reference(base, references.normalize_reference(reference))))
        == expected
    )


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_no_scratch_file_is_mapped_when_it_is_removed(monkeypatch, tmp_path):
    """Windows cannot delete a memory-mapped file."""
    maps = []
    monkeypatch.setattr(
        scan_job.shutil, "rmtree", lambda _: maps.append(Path("/proc/self/maps").read_bytes())
    )
    scan_job.write_conversion(
        [write_las(tmp_path / "a.las", generate_scan_positions(100))],
        tmp_path,
        ScanOptions(),
        ignore_progress,
    )
    assert [bytes(tmp_path / "scratch") in each for each in maps] == [False]
