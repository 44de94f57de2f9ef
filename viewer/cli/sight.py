"""`tileview sight`: tests a line of sight."""

from dataclasses import asdict

import click

from viewer.cli import options
from viewer.cli.console import print_message, print_report, report_failures, show_progress
from viewer.cli.options import POSITION_METAVAR, open_scene
from viewer.document.settings import Settings


@options.add_sources
@click.option("--from", "start", required=True, metavar=POSITION_METAVAR, help="The eye's position.")
@click.option("--to", "end", required=True, metavar=POSITION_METAVAR, help="The target's position.")
@options.add_json_option
@options.add_header_option
@options.add_device_option
@options.add_setting_options(options.ANALYSIS_SETTINGS)
def report_line_of_sight(
    sources: list[str],
    start: str,
    end: str,
    as_json: bool,
    header: list[str],
    device: str | None,
    settings: Settings,
) -> None:
    """Report whether the line between two positions is clear, or where it is blocked."""
    from viewer.reports import sight_and_sun

    with (
        show_progress() as on_progress,
        open_scene(sources, None, settings, header, device, on_progress) as scene,
    ):
        result = scene.line_of_sight(start, end)
    print_report(asdict(result) if as_json else sight_and_sun.format_line_of_sight(result, scene.site.unit))
    for warning in sight_and_sun.list_conversion_warnings(scene.engine.layers):
        print_message(warning)
    report_failures(result.failed)
