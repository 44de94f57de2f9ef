"""`tileview render`: saves images and videos without a window."""

from pathlib import Path

import click

from viewer.cli import options
from viewer.cli.console import print_message, print_report, report_failures, show_progress
from viewer.cli.options import PATH, open_scene
from viewer.core.errors import UsageError
from viewer.document.settings import Settings
from viewer.document.values import parse_option


@options.add_sources
@click.option(
    "--output", "-o", type=PATH, metavar="PNG", help="The image; for a film, a directory, .mp4 or .webm."
)
@options.add_camera_option
@options.add_header_option
@options.add_device_option
@click.option("--path", type=PATH, metavar="FILE", help="A JSON list of cameras, one for each frame.")
@click.option("--turntable", is_flag=True, help="Film one turn around the data.")
@click.option(
    "--seconds",
    type=float,
    metavar="S",
    help="The duration of the turn, or of a flight with --path as keyframes.",
)
@click.option("--fps", type=float, default=30, metavar="N", help="Frames per second. Default: 30.")
@click.option("--stats", type=PATH, metavar="FILE", help="Write timings and counts as JSON.")
@options.add_setting_options(Settings.get_declarations())
def render_images(
    sources: list[str],
    output: Path | None,
    camera: Path | None,
    header: list[str],
    device: str | None,
    path: Path | None,
    turntable: bool,
    seconds: float | None,
    fps: float,
    stats: Path | None,
    settings: Settings,
) -> None:
    """Save a fully loaded image. It needs no window or display."""
    if camera and path:
        raise UsageError("give --camera or --path, not both")
    if turntable and path:
        raise UsageError("give --turntable or --path, not both")
    is_film = bool(path or turntable)
    if seconds is not None and not is_film:
        raise UsageError("--seconds needs --turntable or --path")
    if not output and not is_film:
        raise UsageError("the output is missing; expected -o FILE.png")
    if output and not is_film and output.suffix.lower() != ".png":
        raise UsageError(f"-o must name a .png file, not {output}")
    from viewer.api import exports
    from viewer.core.atomic_files import write_json
    from viewer.export import animation, frame_writers, timed_render
    from viewer.formats.camera_file import read_camera_path
    from viewer.reports import sight_and_sun

    parse_option("--fps", animation.FPS_RANGE, fps)
    if stats:
        timed_render.validate_report_path(stats, output)
    cameras = read_camera_path(path) if path else []
    with (
        show_progress() as on_progress,
        open_scene(
            sources, cameras[0] if cameras else camera, settings, header, device, on_progress
        ) as scene,
    ):
        if turntable:
            cameras = exports.turntable(scene, animation.DEFAULT_SECONDS if seconds is None else seconds, fps)
        elif seconds is not None:
            cameras = exports.fly_through(scene, cameras, seconds, fps)
        cameras = cameras or [scene.camera]
        with frame_writers.open_render_output(output, len(cameras), fps, is_film) as write_frame:
            report = timed_render.render_frames(
                scene.viewport, cameras, write_frame, on_progress, bool(stats)
            )
        if stats:
            write_json(stats, report)
        elif not output:
            summary = "{median} ms a frame at the median, {p95} ms at the 95th percentile"
            print_report([summary.format(**report["frame_ms"])])
        if viewshed := scene.engine.overlays.viewshed:
            print_report(sight_and_sun.format_viewshed(viewshed, scene.site.unit))
        if scene.sun_map:
            print_report(sight_and_sun.format_sun_map(scene.sun_map, scene.site.unit))
        for message in (*scene.remarks, *scene.notes):
            print_message(message)
        report_failures(scene.failed)
