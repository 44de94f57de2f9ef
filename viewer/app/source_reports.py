"""Runs `info` and `check` on each layer of the given sources, one of which may be a saved view."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict

from viewer.app.view_files import is_view_file, resolve_sources
from viewer.core.errors import DataError, ViewerError
from viewer.core.tasks import ProgressCallback, run_steps
from viewer.document.layer_spec import LayerSpec
from viewer.engine.layer_loader import describe_missing_layer
from viewer.layers.converted_source_pool import ConvertedSourcePool
from viewer.reports import check, info
from viewer.transport.headers import Headers, parse_headers
from viewer.transport.source import Source
from viewer.transport.uris import get_display_name, to_source_uri


def describe_layers(sources: Sequence[str], header: Headers, on_progress: ProgressCallback) -> info.Report:
    """Return the report of a single source. For a view or several sources, return `layers` and `failed`."""
    view, reports, failed = resolve_sources(sources), [], []
    layers = view.document.get_objects(LayerSpec)
    headers = parse_headers(header, [layer.source for layer in layers])
    for index, layer in enumerate(layers):
        try:
            with _open_source(layer, headers, on_progress) as source:
                reports.append(
                    info.describe_source(source, get_display_name(to_source_uri(layer.source)), on_progress)
                )
            failed += reports[-1]["failed"]
        except ViewerError as error:
            if index >= view.stored_layer_count:
                raise
            failed.append(asdict(describe_missing_layer(layer, error)))
    is_single_source = len(layers) == 1 and not view.stored_layer_count
    return reports[0] if is_single_source else {"layers": reports, "failed": failed}


def format_descriptions(report: info.Report) -> list[str]:
    """Return the lines for a result of `describe_layers`, with an empty line between layers."""
    return [line for layer in report.get("layers", [report]) for line in ("", *info.format_report(layer))][1:]


def check_layers(
    sources: Sequence[str], header: Headers, on_progress: ProgressCallback
) -> list[check.Diagnostic]:
    """Return the diagnostics of all layers. An invalid view, or a view's unreadable layer, is one too."""
    try:
        view = resolve_sources(sources)
    except DataError as error:
        name = next(filter(is_view_file, sources))
        return [check.Diagnostic(check.ERROR, "file-corrupt", name, str(error).removeprefix(f"{name}: "))]
    layers = view.document.get_objects(LayerSpec)
    headers, diagnostics = parse_headers(header, [layer.source for layer in layers]), []
    for index, layer in enumerate(layers):
        try:
            with _open_source(layer, headers, on_progress) as source:
                diagnostics += check.check_source(source, on_progress)
        except ViewerError as error:
            if index >= view.stored_layer_count:
                raise
            failure = describe_missing_layer(layer, error)
            code = "file-missing" if failure.cause == "no such file" else "file-corrupt"
            diagnostics.append(check.Diagnostic(check.ERROR, code, failure.tile, failure.cause))
    # The sort is stable, so the diagnostics of one code stay in the order of their layers.
    return sorted(
        dict.fromkeys(diagnostics), key=lambda each: (check.SEVERITIES.index(each.severity), each.code)
    )


@contextmanager
def _open_source(
    layer: LayerSpec, headers: dict[str, str], on_progress: ProgressCallback
) -> Iterator[Source]:
    pool = ConvertedSourcePool()
    converted = run_steps(pool.acquire_source(layer.source, layer.crs, layer.up_axis), on_progress)
    try:
        with closing(Source(converted.tileset_path if converted else layer.source, headers)) as source:
            yield source
    finally:
        pool.release_source(converted)
