"""`tileview info`: describes what sources contain."""

from viewer.cli import options
from viewer.cli.console import print_report, report_failures, show_progress
from viewer.core.diagnostics import Failure


@options.add_required_sources
@options.add_json_option
@options.add_header_option
def describe_sources(sources: list[str], as_json: bool, header: list[str]) -> None:
    """Describe a source: versions, extensions, extent, location, levels and attributes."""
    from viewer.app.source_reports import describe_layers, format_descriptions

    with show_progress() as on_progress:
        report = describe_layers(sources, header, on_progress)
    print_report(report if as_json else format_descriptions(report))
    report_failures([Failure(**failure) for failure in report["failed"]])
