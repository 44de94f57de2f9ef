"""Tests the command's output when the command or its standard streams fail."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.builders import build_box, build_grid_tile, build_tile, write_tileset
from viewer import cli
from viewer.app import source_reports


@pytest.fixture
def run_main(monkeypatch, capsys, tmp_path):
    def run_arguments(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["tileview", *arguments])
        with pytest.raises(SystemExit) as caught:
            cli.main()
        return caught.value.code, *capsys.readouterr()

    return run_arguments


@pytest.mark.parametrize(
    ("arguments", "expected_code", "expected_text"),
    [
        ("info absent --json", 1, "no such file"),
        ("check absent --json", 1, "no such file"),
        ("sight absent --from 0,0,0 --to 1,1,1 --json", 1, "no such file"),
        ("sun absent --date 2026-06-21 --at 0,0,0 --json", 1, "no such file"),
        ("sun --date 2026-06-21 --json", 2, "--at"),
        ("sight --json --from 0,0,0", 2, "--to"),
        ("sight --from 0,0,0 --to 1,1,1 --gpu-memory much --json", 2, "--gpu-memory"),
        ("info --json", 2, "SOURCE"),
        ("check absent --unknown --json", 2, "--unknown"),
    ],
)
def test_json_is_printed_on_failure(run_main, arguments, expected_code, expected_text):
    exit_code, stdout, stderr = run_main(*arguments.split())
    report = json.loads(stdout)
    assert exit_code == report["exit_code"] == expected_code
    assert expected_text in report["error"] and report["error"] in stderr
    assert run_main(*arguments.replace("--json", "").split())[:2] == (expected_code, "")


@pytest.mark.parametrize(
    ("error", "expected_code"), [(KeyboardInterrupt, 130), (EOFError, 1), (BrokenPipeError, 1), (KeyError, 1)]
)
def test_json_is_printed_for_interrupts_and_unexpected_errors(run_main, monkeypatch, error, expected_code):
    def raise_error(*_):
        raise error

    monkeypatch.setattr(source_reports, "describe_layers", raise_error)
    exit_code, stdout, _ = run_main("info", "data", "--json")
    assert exit_code == json.loads(stdout)["exit_code"] == expected_code


def run_process(*arguments, **streams):
    command = [sys.executable, "-m", "viewer", *map(str, arguments)]
    options = {"stderr": subprocess.PIPE, "cwd": Path(__file__).parents[2], "text": True, "timeout": 120}
    return subprocess.run(command, **options | streams)


@pytest.fixture
def closed_pipe():
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    yield write_descriptor
    os.close(write_descriptor)


def test_a_closed_pipe_changes_neither_stderr_nor_the_exit_code(tmp_path, closed_pipe):
    volume = build_box((0, 9), (0, 9), (0, 0))
    path = write_tileset(
        tmp_path, build_tile(volume, "missing.pnts", 9, [build_grid_tile((0, 9), (0, 9), 0, 1)])
    )
    result = run_process("info", path, "--json", stdout=closed_pipe)
    assert (result.returncode, result.stderr) == (3, f"tileview: {tmp_path / 'missing.pnts'}: no such file\n")
    assert run_process("info", path, stdout=closed_pipe, stderr=closed_pipe).returncode == 3
    result = run_process("--version", stdout=closed_pipe)
    assert (result.returncode, result.stderr) == (0, "")
    assert run_process("--help", stdout=closed_pipe).stderr == ""
    assert run_process("info", "--json", stdout=closed_pipe, stderr=closed_pipe).returncode == 2


def test_unwritable_stdout_is_one_error_line(tmp_path):
    (tmp_path / "output").touch()
    with (tmp_path / "output").open("rb") as read_only_file:
        result = run_process("--version", stdout=read_only_file)
    [line] = result.stderr.splitlines()
    assert result.returncode == 1 and line.startswith("tileview: standard output: ")
