"""Times `tileview convert` and plain py3dtiles on generated LAZ files, and prints a table.

Both georeference the points with color, intensity and classification, on all cores. Memory is the peak
resident set size of the whole process tree, which for tileview includes its memory-mapped scratch file.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import laspy
import numpy as np
import psutil
from pyproj import CRS

_POINTS_PER_SQUARE_METER = 10
_BATCH_SIZE = 1_000_000
_WARM_UP_POINT_COUNT = 200_000
PY3DTILES_SCRIPT = """
import multiprocessing, sys
from py3dtiles.convert import convert
from pyproj import CRS
multiprocessing.set_start_method("spawn")
convert(sys.argv[1], sys.argv[2], crs_out=CRS(4978), pyproj_always_xy=True,
        extra_fields=["intensity", "classification"])
"""


def write_scan(path: Path, point_count: int) -> None:
    """Write undulating ground with trees, in the strip order of an airborne scan."""
    random, side_length = np.random.default_rng(0), (point_count / _POINTS_PER_SQUARE_METER) ** 0.5
    header = laspy.LasHeader(point_format=7, version="1.4")
    header.scales, header.offsets = [0.001] * 3, [500_000, 4_900_000, 0]
    header.add_crs(CRS(32610))
    with laspy.open(path, "w", header=header) as writer:
        for start in range(0, point_count, _BATCH_SIZE):
            size = min(_BATCH_SIZE, point_count - start)
            x = random.random(size) * side_length
            y = np.arange(start, start + size) / point_count * side_length
            is_tree = np.sin(x / 9) * np.sin(y / 7) > 0.7
            points = laspy.ScaleAwarePointRecord.zeros(size, header=header)
            points.x, points.y = x + header.offsets[0], y + header.offsets[1]
            points.z = 100 + 15 * np.sin(x / 130) * np.cos(y / 90) + is_tree * random.random(size) * 12
            brightness = random.integers(20_000, 30_000, size)
            points.red, points.green, points.blue = brightness * (2 - is_tree), brightness * 2, brightness
            points.intensity, points.classification = brightness, 2 + 3 * is_tree
            writer.write_points(points)


def measure_conversion(arguments: list[str], output_directory: Path) -> tuple[float, int]:
    """Run Python with `arguments`, delete `output_directory`, and return the seconds and the peak MB."""
    start_time, peak_bytes = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    while True:
        with suppress(psutil.NoSuchProcess):
            processes = [process, *process.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(each.memory_info().rss for each in processes))
        with suppress(subprocess.TimeoutExpired):
            stderr = process.communicate(timeout=0.2)[1]
            break
    seconds = time.perf_counter() - start_time
    if process.returncode:
        sys.exit(stderr.decode())
    shutil.rmtree(output_directory)
    return seconds, peak_bytes >> 20


def compare_converters(directory: Path, point_count: int) -> str:
    """Convert a scan of `point_count` points with both converters, and return a table row."""
    scan, output_directory = directory / "scan.laz", directory / "tiles"
    write_scan(scan, point_count)
    tileview_seconds, tileview_mb = measure_conversion(
        ["-m", "viewer", "convert", str(scan), "-o", str(output_directory)], output_directory
    )
    py3dtiles_seconds, py3dtiles_mb = measure_conversion(
        ["-c", PY3DTILES_SCRIPT, str(scan), str(output_directory)], output_directory
    )
    cells = [
        f"{point_count:,}",
        f"{tileview_seconds:.1f}",
        f"{py3dtiles_seconds:.1f}",
        f"{tileview_seconds / py3dtiles_seconds:.2f}",
        f"{point_count / tileview_seconds:,.0f}",
        f"{tileview_mb:,}",
        f"{py3dtiles_mb:,}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "millions", nargs="*", type=float, default=[2, 20], help="the point counts, in millions"
    )
    sizes = parser.parse_args().millions
    with tempfile.TemporaryDirectory() as directory:
        compare_converters(Path(directory), _WARM_UP_POINT_COUNT)  # Numba compiles on first use.
        print("| Points | Seconds | py3dtiles | Ratio | Points/s | Peak MB | py3dtiles |")
        print("|---" * 7 + "|")
        for millions in sizes:
            print(compare_converters(Path(directory), round(millions * 1e6)), flush=True)


if __name__ == "__main__":
    main()
