"""Runs the in-process window tests, each in a child process, since a process can use only one display."""

import subprocess
import sys
from pathlib import Path

from tests.ui.xdotool_driver import start_virtual_display


def run_module_on_display(*arguments):
    with start_virtual_display() as environment:
        process = subprocess.run(
            [sys.executable, "-m", *arguments],
            cwd=Path(__file__).parents[2],
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
    assert process.returncode == 0, process.stdout[-8000:]


def test_random_actions():
    run_module_on_display("tests.stress.random_actions", "1", "200")


def test_fault_scenarios(tmp_path):
    # Output is captured in memory, since one scenario prevents any file from being written.
    options = f"--basetemp={tmp_path}", "--capture=sys", "-pno:cacheprovider"
    run_module_on_display("pytest", "tests/stress/window_fault_scenarios.py", *options)
