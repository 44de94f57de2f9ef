"""Converts a large degree-3 PLY made of copies of real captures, and compares the result with the file.

Images use the default settings. The PSNR is computed over the pixels that either image covers.
"""

import argparse
import itertools
import math
import multiprocessing
import resource
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import datasets
import numpy as np
from PIL import Image

import viewer
from viewer.convert.splats import SplatOptions, convert_splats, write_splat_preview
from viewer.convert.splats.coordinate_frames import convert_to_frame
from viewer.convert.splats.inputs import open_parts
from viewer.core import limits
from viewer.core.arrays import Array
from viewer.core.tasks import ignore_progress
from viewer.document.settings import Settings
from viewer.formats.splats import SH_DEGREE_0, Splats
from viewer.geo.transforms import create_axis_transform
from viewer.reports.status import compute_frame_statistics

# The merging parameters were fitted to "ion" and "biker". "house" was held out.
CAPTURES = {"ion": datasets.ION_SPLAT_TILES, "biker": datasets.BIKER_SPLATS, "house": datasets.HOUSE_SPLATS}
_PLY_PROPERTIES = [
    *"xyz",
    *("nx", "ny", "nz"),
    *(f"f_dc_{index}" for index in range(3)),
    *(f"f_rest_{index}" for index in range(45)),
    "opacity",
    *(f"scale_{index}" for index in range(3)),
    *(f"rot_{index}" for index in range(4)),
]
_IMAGE_SIZE = (640, 360)
_DISTANCE_FACTORS = (0.3, 0.6, 0.8, 1, 1.25, 1.6, 2, 3)
"""Multiples of the camera distance at which all of the splats just fit the image."""
_COVERAGE_ALPHA_THRESHOLD = 8


def encode_ply_rows(splats: Splats) -> Array:
    count, harmonics = len(splats.positions), splats.harmonics.values
    rest = np.pad(harmonics, ((0, 0), (0, 15 - harmonics.shape[1]), (0, 0))).mT.reshape(count, -1)
    opacities = splats.opacities.clip(1e-4, 1 - 1e-4)
    columns = [
        splats.positions,
        np.zeros((count, 3)),
        (splats.colors - 0.5) / SH_DEGREE_0,
        rest,
        np.log(opacities / (1 - opacities))[:, None],
        np.log(splats.scales),
        np.roll(splats.rotations, 1, axis=1),
    ]
    return np.concatenate(columns, axis=1, dtype="<f4")


def read_capture_rows(data_directories: list[Path], name: str) -> Array:
    """Return the PLY rows of the capture `name`, scaled to fit a unit cube with its base at the origin."""
    parts = [part for path in CAPTURES[name].find_files(data_directories) for part in open_parts(path, "")]
    splats = [
        convert_to_frame(part.read_splats(np.arange(part.count)), create_axis_transform("RDF"))
        for part in parts
    ]
    rows = np.concatenate([encode_ply_rows(each) for each in splats])
    low, high = np.quantile(rows[:, :3], [0.005, 0.995], axis=0)
    center, size = (low + high) / 2, (high - low).max()
    rows[:, :3] = (rows[:, :3] - (center[0], high[1], center[2])) / size
    rows[:, -7:-4] -= math.log(size)
    return rows


def write_ply(data_directories: list[Path], names: list[str], count: int, path: Path) -> None:
    """Write `count` splats to `path`, as a grid of copies of the captures `names`."""
    captures = [read_capture_rows(data_directories, name) for name in names]
    column_count = math.ceil(math.sqrt(count / np.mean([len(rows) for rows in captures])))
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {count}"]
    header += [*(f"property float {name}" for name in _PLY_PROPERTIES), "end_header\n"]
    with path.open("wb") as file:
        file.write("\n".join(header).encode())
        for index, rows in enumerate(itertools.cycle(captures)):
            copy = rows[:count].copy()
            copy[:, [2, 0]] += 0.8 * np.array(divmod(index, column_count), np.float32)
            file.write(copy.data)
            if not (count := count - len(copy)):
                break


def measure_conversion(source: Path, output_directory: Path, is_preview: bool) -> tuple[float, float]:
    """Convert `source` to a tileset or to a preview, and return the seconds and the peak memory in MB."""
    shutil.rmtree(output_directory, ignore_errors=True)
    output_directory.mkdir()
    start_time = time.perf_counter()
    if is_preview:
        write_splat_preview(source, output_directory, SplatOptions())
    else:
        convert_splats([source], output_directory, SplatOptions(), ignore_progress)
    max_rss = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.perf_counter() - start_time, max_rss / (2**20 if sys.platform == "darwin" else 2**10)


def run_in_subprocess[T](function: Callable[..., T], *arguments: Any) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def compare_images(source: Path, tileset: Path, output_directory: Path) -> None:
    """Render `source` and its converted `tileset` from each distance, and print their difference."""
    print("\n| Distance | Picture covered | Splats drawn | PSNR, dB |", "|---" * 4 + "|", sep="\n")
    with (
        viewer.open(source, size=_IMAGE_SIZE) as original,
        viewer.open(tileset, size=_IMAGE_SIZE) as converted,
    ):
        overview, center = original.camera, original.site.centre
        for distance in _DISTANCE_FACTORS:
            original.camera = converted.camera = replace(
                overview, position=center + (overview.position - center) * distance
            )
            images, mask = [], np.zeros(_IMAGE_SIZE[::-1], bool)
            for scene in (original, converted):
                scene.settings.background = "transparent"
                mask |= scene.render()[..., 3] > _COVERAGE_ALPHA_THRESHOLD
                scene.settings.background = Settings().background
                images.append(scene.render()[..., :3])
            mean_squared_error = np.mean(np.square(images[0][mask] / 255 - images[1][mask] / 255))
            splat_counts = [
                compute_frame_statistics(scene.viewport).splats for scene in (original, converted)
            ]
            splat_fraction, psnr = splat_counts[1] / splat_counts[0], -10 * math.log10(mean_squared_error)
            print(f"| {distance} | {mask.mean():.0%} | {splat_fraction:.1%} | {psnr:.1f} |", flush=True)
            Image.fromarray(np.hstack(images)).save(output_directory / f"distance-{distance}.png")
    print(f"\nPictures, the file on the left: {output_directory}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    datasets.add_data_option(parser)
    parser.add_argument("--only", nargs="+", choices=list(CAPTURES), default=list(CAPTURES))
    parser.add_argument("--splats", type=int, default=3_000_000)
    parser.add_argument("--output", type=Path, default=Path(tempfile.gettempdir(), "tileview-convert-splats"))
    arguments = parser.parse_args()
    output_directory = arguments.output
    output_directory.mkdir(parents=True, exist_ok=True)
    source = output_directory / "splats.ply"
    run_in_subprocess(write_ply, arguments.data, arguments.only, arguments.splats, source)
    print(f"{arguments.splats:,} splats, {source.stat().st_size / 1e6:,.0f} MB")
    for name in ("preview", "tileset"):
        seconds, peak_mb = run_in_subprocess(
            measure_conversion, source, output_directory / name, name == "preview"
        )
        size = sum(file.stat().st_size for file in (output_directory / name).rglob("*.*"))
        print(
            f"{name}: {seconds:.1f} s, peak memory {peak_mb:,.0f} MB, {size / 1e6:,.0f} MB written",
            flush=True,
        )
    if source.stat().st_size <= limits.MAX_FILE_BYTES:
        compare_images(source, output_directory / "tileset", output_directory)


if __name__ == "__main__":
    main()
