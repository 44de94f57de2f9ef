"""Times the operations that users wait for, on generated inputs, and prints a table.

The commands are timed as whole processes. Inputs are generated once, before the first timing that needs them.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import waits_analysis
from datasets import add_output_option, resolve_path
from large_inputs import generate_explicit_tileset, generate_scan, generate_small_tiles

type Case = Callable[[Path, Path], float]
"""Takes the directory of public tilesets and the directory for generated inputs, and returns seconds."""

_LEVEL_COUNT = 8
_LEAF_COUNT = 4 ** (_LEVEL_COUNT - 1)


def time_command(*arguments: object) -> tuple[float, float]:
    """Run `tileview` with `arguments`, and return its elapsed seconds and its seconds of CPU time."""

    def get_cpu_seconds() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    start_time, start_cpu_seconds = time.perf_counter(), get_cpu_seconds()
    command = [sys.executable, "-m", "viewer", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start_time, get_cpu_seconds() - start_cpu_seconds


def time_report(command: str, suffix: str | None, data_directory: Path, output_directory: Path) -> float:
    """Time `command` on tiles that have their own files with `suffix` or, without one, that share files."""
    if suffix:
        return time_command(command, generate_small_tiles(output_directory, suffix, _LEVEL_COUNT))[0]
    return time_command(command, generate_explicit_tileset(output_directory, _LEVEL_COUNT))[0]


def time_loading(suffix: str, data_directory: Path, output_directory: Path) -> float:
    """Return the CPU time of a process that loads every tile and draws one small image."""
    tileset = generate_small_tiles(output_directory, suffix, _LEVEL_COUNT)
    options = ["--sse", 0.01, "--gpu-memory", 1024, "--size", "320x180", "--shadows", "off", "--no-antialias"]
    with tempfile.TemporaryDirectory() as directory:
        image_path, report_path = Path(directory, "image.png"), Path(directory, "report.json")
        cpu_seconds = time_command("render", tileset, *options, "-o", image_path, "--stats", report_path)[1]
        tile_count = json.loads(report_path.read_text())["selected_median"]["tiles"]
    if tile_count != _LEAF_COUNT:
        sys.exit(f"{tileset}: {tile_count:,} tiles were drawn; expected all {_LEAF_COUNT:,} leaves")
    return cpu_seconds


def time_conversion(data_directory: Path, output_directory: Path) -> float:
    # Numba compiles py3dtiles' functions on their first use on a machine, so a small scan comes first.
    for point_count in (200_000, 20_000_000):
        scan = generate_scan(output_directory, point_count)
        with tempfile.TemporaryDirectory(dir=output_directory) as directory:
            seconds = time_command("convert", scan, "-o", Path(directory, "tiles"))[0]
    return seconds


CASES: dict[str, Case] = {
    **waits_analysis.CASES,
    "`info` on a 7 MB tileset.json": partial(time_report, "info", None),
    "`check` on a 7 MB tileset.json": partial(time_report, "check", None),
    "`info` on 21,845 point files": partial(time_report, "info", "pnts"),
    "`check` on 21,845 point files": partial(time_report, "check", "pnts"),
    "`check` on 21,845 mesh files": partial(time_report, "check", "glb"),
    "Loading 21,845 point files, CPU time": partial(time_loading, "pnts"),
    "Loading 21,845 mesh files, CPU time": partial(time_loading, "glb"),
    "Converting a 20 M-point LAZ": time_conversion,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", metavar="TEXT", help="run the rows whose title contains a TEXT")
    parser.add_argument(
        "--data",
        type=resolve_path,
        default=os.environ.get("TILEVIEW_CORPUS", "."),
        metavar="DIR",
        help="the directory with the data sets of benchmarks/datasets.py, which only the sun analyses need",
    )
    add_output_option(parser)
    arguments = parser.parse_args()
    texts = [text.lower() for text in arguments.only or [""]]
    titles = [title for title in CASES if any(text in title.lower() for text in texts)]
    if not titles:
        parser.error(f"--only matches no row; expected a part of one of: {'; '.join(CASES)}")
    arguments.output.mkdir(parents=True, exist_ok=True)
    print("| Work | Seconds |", "|---|---|", sep="\n")
    for title in titles:
        seconds = CASES[title](arguments.data, arguments.output)
        print(f"| {title} | {seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()
