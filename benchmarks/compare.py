"""Times tileview and CesiumJS on the same OpenGL driver, and prints a table.

Both draw the same cameras at the same image size, screen-space error and point size, without eye-dome
lighting. Each camera's tiles are loaded untimed. Its first frame is then timed until the driver has finished.
Without a TILESET it runs the standard table, and skips the cases whose data set is not under --data.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import datasets
from cameras import create_cameras
from latency_server import read_file_in_directory, serve_files
from memory import measure_peak_pss_mb
from peer_driver import PeerJob, Report, install_driver, time_peer
from replicated_splats import generate_replicated_splats
from terrain import generate_terrain
from town import generate_town

import viewer
from viewer.core.atomic_files import write_json
from viewer.formats.camera_file import read_camera_path

_IMAGE_SIZE, _POINT_SIZE, _SUN_AZIMUTH, _SUN_ELEVATION = (1280, 720), 2, 225, 45
_MAX_COUNT_DIFFERENCE = 0.05
_COLUMNS = ["Work", "Drawn", "Frame, ms", "Ratio", "First picture, ms", "Loaded, ms", "Ratio", "Memory, MB"]
_OPENGL_3_3_VARIABLES = {"MESA_GL_VERSION_OVERRIDE": "3.3", "MESA_GLSL_VERSION_OVERRIDE": "330"}


@dataclass(frozen=True)
class BenchmarkCase:
    title: str
    find_tileset: Callable[[], Path]
    sse: float = 16
    has_shadows: bool = False
    latency_ms: int = 0
    uses_opengl_3_3: bool = False


def create_standard_cases(
    data_directories: Sequence[Path], output_directory: Path
) -> dict[str, BenchmarkCase]:
    def create_case(title: str, dataset: datasets.Dataset) -> BenchmarkCase:
        return BenchmarkCase(title, partial(dataset.find_file, data_directories))

    coarse = create_case("Autzen, `--sse 16`", datasets.AUTZEN)
    points = replace(coarse, title="Autzen, `--sse 4`", sse=4)
    splats = create_case("ion splats", datasets.ION_SPLATS)
    return {
        "points": points,
        "shadows": replace(points, title="The same with shadows", has_shadows=True),
        "http": replace(points, title="The same over HTTP, no shadows", latency_ms=50),
        "coarse": coarse,
        "splats": splats,
        "many-splats": BenchmarkCase(
            "12 copies of them", lambda: generate_replicated_splats(splats.find_tileset(), output_directory)
        ),
        "town": BenchmarkCase("A py3dtiles town", partial(generate_town, output_directory), sse=1),
        "dji-terra": create_case("DJI Terra mesh", datasets.DJI_TERRA),
        "contextcapture": create_case("ContextCapture mesh", datasets.CONTEXT_CAPTURE),
        "meshes": BenchmarkCase("Textured terrain, 1,365 tiles", partial(generate_terrain, output_directory)),
        "points-gl33": replace(points, title=f"{points.title}, OpenGL 3.3", uses_opengl_3_3=True),
        "splats-gl33": replace(splats, title=f"{splats.title}, OpenGL 3.3", uses_opengl_3_3=True),
    }


def create_job(case: BenchmarkCase, camera_path: Path | None, output_directory: Path) -> PeerJob:
    """Return the work of both sides. Without a `camera_path`, the cameras follow from the content."""
    tileset = case.find_tileset()
    with viewer.open(tileset) as scene:
        site = scene.site
    cameras = read_camera_path(camera_path) if camera_path else create_cameras(site)
    return PeerJob(
        tileset,
        [camera.to_json() for camera in cameras],
        _IMAGE_SIZE,
        case.sse,
        _POINT_SIZE,
        case.has_shadows,
        site.get_direction(_SUN_AZIMUTH, _SUN_ELEVATION).tolist(),
        site.bulk_center.tolist(),
        site.is_on_globe,
        case.latency_ms,
        output_directory / "cesium.png",
    )


def time_tileview(job: PeerJob, uses_opengl_3_3: bool, output_directory: Path) -> Report:
    camera_path, report_path = output_directory / "cameras.json", output_directory / "tileview.json"
    write_json(camera_path, job.cameras)
    options = [
        *(f"--path={camera_path}", f"--size={job.size[0]}x{job.size[1]}", f"--sse={job.sse}"),
        *(f"--point-size={job.point_size}px", f"--shadows={'on' if job.has_shadows else 'off'}"),
        *(f"--sun={_SUN_AZIMUTH},{_SUN_ELEVATION}", "--background=#000000", "--no-edl", "--no-antialias"),
    ]
    environment = os.environ | {"TILEVIEW_CACHE": str(output_directory / "cache")}
    environment |= _OPENGL_3_3_VARIABLES if uses_opengl_3_3 else {}
    server = serve_files(partial(read_file_in_directory, job.tileset.parent), job.latency_ms)
    with server if job.latency_ms else nullcontext(job.tileset.parent) as base_location:
        command = [sys.executable, "-m", "viewer", "render", f"{base_location}/{job.tileset.name}", *options]
        # Sampling memory slows the process, so it has a separate run, which also warms the caches.
        memory_mb = measure_peak_pss_mb(command, environment)
        report_path.unlink(missing_ok=True)
        outputs = [f"--output={output_directory / 'tileview'}", f"--stats={report_path}"]
        # A failed tile changes the exit status, but the report is still written.
        subprocess.run([*command, *outputs], env=environment, stdout=sys.stderr)
    if not report_path.exists():
        sys.exit(f"tileview wrote no report for {job.tileset}")
    return json.loads(report_path.read_text()) | {"memory_mb": memory_mb}


def get_main_primitive(report: Report) -> str:
    return max(("points", "splats", "triangles"), key=report["selected_median"].get)


def list_differences(own: Report, peer: Report) -> list[str]:
    """Return the reasons why the two reports are not comparable."""
    differences, primitive = [], get_main_primitive(own)
    own_count, peer_count = (report["selected_median"][primitive] for report in (own, peer))
    if abs(own_count - peer_count) > _MAX_COUNT_DIFFERENCE * peer_count:
        differences.append(f"tileview drew {own_count:,.0f} {primitive}, but CesiumJS {peer_count:,.0f}")
    if own["renderer"].split()[0].lower() not in peer["renderer"].lower():
        differences.append(f"tileview used {own['renderer']}, but CesiumJS {peer['renderer']}")
    return differences


def format_row(title: str, reports: list[Report]) -> str:
    """`reports` has tileview's report and then, unless it ran alone, that of CesiumJS."""

    def format_values(values: list[float], has_ratio: bool = False) -> list[str]:
        text = " / ".join(f"{value:.{1 if value < 100 else 0}f}" for value in values)
        return [text, f"**{values[1] / values[0]:.1f}x**"] if has_ratio and len(values) > 1 else [text]

    counts, primitive = reports[0]["selected_median"], get_main_primitive(reports[0])
    cells = [
        title,
        f"{counts[primitive] / 1e6:.2f} M {primitive}, {counts['tiles']:,.0f} tiles",
        *format_values([report["frame_ms"]["median"] for report in reports], has_ratio=True),
        *format_values([report["first_picture_ms"] for report in reports]),
        *format_values([report["loaded_ms"] for report in reports], has_ratio=True),
        *format_values([report["memory_mb"] for report in reports]),
    ]
    return f"| {' | '.join(cells)} |"


def parse_cases() -> tuple[argparse.Namespace, dict[str, BenchmarkCase]]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tilesets", nargs="*", type=Path, metavar="TILESET", help="a local tileset JSON file")
    parser.add_argument("--sse", type=float, help="the screen-space error for each TILESET (16)")
    parser.add_argument("--shadows", action="store_true", help="draw each TILESET with shadows")
    parser.add_argument("--path", type=Path, help="a JSON list of cameras, instead of those of cameras.py")
    parser.add_argument("--only", nargs="+", choices=list(create_standard_cases([], Path())))
    parser.add_argument("--no-peers", action="store_true", help="time only tileview, which needs no browser")
    datasets.add_data_option(parser)
    datasets.add_output_option(parser)
    arguments = parser.parse_args()
    if not arguments.tilesets:
        if arguments.sse is not None or arguments.shadows:
            parser.error("--sse and --shadows need a TILESET; the standard table has its own settings")
        cases = create_standard_cases(arguments.data, arguments.output)
        return arguments, {name: cases[name] for name in arguments.only or cases}
    if arguments.only:
        parser.error("--only selects cases of the standard table; expected no TILESET with it")
    cases = {}
    for index, path in enumerate(arguments.tilesets):
        tileset = path / "tileset.json" if path.is_dir() else path
        if not tileset.is_file():
            parser.error(f"TILESET {tileset} is not a file")
        sse = BenchmarkCase.sse if arguments.sse is None else arguments.sse
        cases[f"tileset-{index}"] = BenchmarkCase(str(path), tileset.resolve, sse, arguments.shadows)
    return arguments, cases


def main() -> None:
    arguments, cases = parse_cases()
    driver_directory, differences, setup = arguments.output / "peer", [], ""
    if not arguments.no_peers:
        install_driver(driver_directory)
    columns = [name for name in _COLUMNS if not (arguments.no_peers and name == "Ratio")]
    print(f"| {' | '.join(columns)} |", "|---" * len(columns) + "|", sep="\n", flush=True)
    for name, case in cases.items():
        (output_directory := arguments.output / "results" / name).mkdir(parents=True, exist_ok=True)
        try:
            job = create_job(case, arguments.path, output_directory)
        except datasets.MissingDatasetError as error:
            print(f"Skipped {name}: {error}", file=sys.stderr)
            continue
        reports = [time_tileview(job, case.uses_opengl_3_3, output_directory)]
        setup = f"{reports[0]['renderer']}, {os.cpu_count()} cores"
        if not arguments.no_peers:
            reports.append(time_peer(job, driver_directory))
            write_json(output_directory / "cesium.json", reports[1])
            setup += f", CesiumJS {reports[1]['version']}"
            differences += [f"{name} is not comparable: {each}" for each in list_differences(*reports)]
        print(format_row(case.title, reports), flush=True)
    print(f"\n{setup}. Images and reports: {arguments.output / 'results'}")
    if differences:
        sys.exit("\n".join(differences))


if __name__ == "__main__":
    main()
