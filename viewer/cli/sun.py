"""`tileview sun`: counts hours of direct sun."""

from dataclasses import asdict
from pathlib import Path

import click

from viewer.cli import options
from viewer.cli.console import print_message, print_report, report_failures, show_progress
from viewer.cli.options import PATH, POSITION_METAVAR, open_scene
from viewer.core.errors import UsageError
from viewer.document.settings import Settings


@options.add_sources
@click.option("--date", required=True, metavar="YYYY-MM-DD", help="The local solar day.")
@click.option("--at", metavar=POSITION_METAVAR, help="One position.")
@click.option("--points", type=PATH, metavar="CSV", help="Positions, in columns x, y, z or lon, lat, height.")
@options.add_json_option
@options.add_header_option
@options.add_device_option
@options.add_setting_options(options.ANALYSIS_SETTINGS)
def report_sun_hours(
    sources: list[str],
    date: str,
    at: str | None,
    points: Path | None,
    as_json: bool,
    header: list[str],
    device: str | None,
    settings: Settings,
) -> None:
    """Count the hours of direct sun at a position, or at each position of a table."""
    if (at is None) == (points is None):
        raise UsageError("give either --at X,Y,Z or --points FILE.csv")
    from viewer.formats.position_table import read_position_table
    from viewer.reports import sight_and_sun

    table = read_position_table(points) if points else None
    with (
        show_progress() as on_progress,
        open_scene(sources, None, settings, header, device, on_progress) as scene,
    ):
        results = scene.sun_hours(
            date,
            table.get_world_positions(scene.site, scene.coordinates) if table else [at],
            lambda fraction: on_progress("Computing sun hours", fraction, 1),
        )
    if table is None:
        print_report(
            asdict(results[0]) if as_json else sight_and_sun.format_sun_hours(results[0], scene.site.unit)
        )
    elif as_json:
        print_report({"points": sight_and_sun.create_sun_records(table, results)})
    else:
        print_report(sight_and_sun.format_sun_csv(table, results).encode())
    for warning in (
        *(table.warnings if table else ()),
        *sight_and_sun.list_conversion_warnings(scene.engine.layers),
    ):
        print_message(warning)
    report_failures(sorted({failure for result in results for failure in result.failed}))
