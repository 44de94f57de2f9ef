"""`tileview check`: validates every tile of some sources."""

import click

from viewer.cli import options
from viewer.cli.console import TILES_FAILED, print_report, show_progress


@options.add_required_sources
@options.add_json_option
@click.option("--strict", is_flag=True, help="Exit 3 for warnings too.")
@options.add_header_option
def check_sources(sources: list[str], as_json: bool, strict: bool, header: list[str]) -> None:
    """Read every tile, and report what is broken, or why it looks wrong or loads slowly."""
    from viewer.app.source_reports import check_layers
    from viewer.reports import check

    with show_progress() as on_progress:
        diagnostics = check_layers(sources, header, on_progress)
    error_count = check.count_diagnostics(diagnostics, check.ERROR)
    warning_count = check.count_diagnostics(diagnostics, check.WARNING)
    report = {
        "errors": error_count,
        "warnings": warning_count,
        "findings": [vars(each) for each in diagnostics],
    }
    print_report(report if as_json else check.format_diagnostics(diagnostics))
    if error_count or (strict and warning_count):
        raise click.exceptions.Exit(TILES_FAILED)
