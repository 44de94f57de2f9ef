"""The `tileview` command, with one module for each subcommand.

A subcommand imports NumPy and the engine only when it runs, which keeps `--help` and start-up fast.
"""

from viewer.cli.program import main

__all__ = ["main"]
