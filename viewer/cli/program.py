"""Builds the `tileview` command from its subcommands, and runs it."""

import gc
import io
import logging
import os
import sys
import warnings
from functools import wraps
from typing import Any

import click

from viewer.cli import check, convert, devices, info, render, sight, sun, window
from viewer.cli.console import CommandError, print_report, run_command
from viewer.cli.options import Callback
from viewer.core.errors import TileWarning, UsageError

SUBCOMMANDS: dict[str, Callback] = {
    "window": window.open_window,
    "render": render.render_images,
    "sight": sight.report_line_of_sight,
    "sun": sun.report_sun_hours,
    "info": info.describe_sources,
    "check": check.check_sources,
    "convert": convert.convert_inputs,
    "devices": devices.print_devices,
}
# With the default of 2,000, the collector scans the modules many times while they are imported.
_GC_ALLOCATION_THRESHOLD = 50_000


class _OrderedGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


def _print_version(context: click.Context, parameter: click.Parameter, is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print_report([f"tileview {version('tileview')}"])
        context.exit()


def _create_command(name: str, function: Callback) -> click.Command:
    """Return a command with the arguments and options that decorate `function`, and with `--debug`."""

    @wraps(function)
    def invoke(debug: bool, **arguments: Any) -> None:
        if debug:
            logging.basicConfig()
            logging.getLogger("viewer").setLevel(logging.DEBUG)
        try:
            function(**arguments)
        except (KeyboardInterrupt, EOFError, OSError) as error:
            raise CommandError from error

    command = click.command(name)(invoke)
    command.params.append(click.Option(["--debug"], is_flag=True, help="Show tracebacks."))
    return command


app = _OrderedGroup(
    commands=[_create_command(name, function) for name, function in SUBCOMMANDS.items()],
    params=[
        click.Option(
            ["--version"],
            is_flag=True,
            is_eager=True,
            expose_value=False,
            callback=_print_version,
            help="Print the version.",
        )
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    help="A fast viewer for 3D Tiles. `tileview [SOURCE...]` is short for `tileview window [SOURCE...]`.",
)


def main() -> None:
    # The matrices here are tiny, and idle BLAS threads would spin against the rasterizer and decoders.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(_GC_ALLOCATION_THRESHOLD)
    warnings.simplefilter("ignore", TileWarning)  # Commands name each failed tile themselves.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = sys.argv[1:]
    sys.exit(run_command(lambda: _dispatch_command(arguments), arguments))


def _dispatch_command(arguments: list[str]) -> int | None:
    if not arguments or arguments[0] not in {*SUBCOMMANDS, "-h", "--help", "--version"}:
        if {"-o", "--output", "--path", "--stats"}.intersection(arguments):
            raise UsageError("to save images, use: tileview render SOURCE -o FILE.png")
        arguments = ["window", *arguments]
    return app(arguments, prog_name="tileview", standalone_mode=False)
