"""Implements `tileview convert`: detects the input type, validates its options and runs its converter."""

import math
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from viewer.core.atomic_files import create_directory_atomically
from viewer.core.errors import UsageError, prefix_errors
from viewer.core.tasks import ProgressCallback, ignore_progress
from viewer.document import values
from viewer.document.values import Location

type OptionParsers = dict[str, Callable[[Any], Any]]


@dataclass(frozen=True)
class ConversionResult:
    tileset: Path
    remarks: list[str]
    """Warnings and notes about what was skipped in the inputs, or assumed about them."""


def _parse_geodetic_position(value: Any) -> tuple[float, float, float]:
    parts = value.removeprefix("geo:").split(",") if isinstance(value, str) else value
    if not hasattr(parts, "__len__") or len(parts) != 3:
        raise ValueError("LON,LAT,HEIGHT")
    return values.LONGITUDE(parts[0]), values.LATITUDE(parts[1]), values.COORDINATE(parts[2])


def _parse_column_names(value: str | Iterable[str]) -> str:
    return value if isinstance(value, str) else ",".join(value)


def _parse_geoid(value: str | float | Path) -> str | float | Path:
    if value in ("require", "prefer", "keep"):
        return value
    try:
        meters = float(str(value))
    except ValueError:
        if (path := Path(str(value))).is_file():
            return path
        meters = math.nan
    if not abs(meters) <= 200:
        raise ValueError("a grid file, metres from -200 to 200, keep or prefer")
    return meters


_SCAN_OPTION_PARSERS: OptionParsers = {
    "crs": str,
    "override_crs": values.parse_flag,
    "geoid": _parse_geoid,
    "columns": _parse_column_names,
}
_SPLAT_OPTION_PARSERS: OptionParsers = {
    "up_axis": values.parse_up_axis,
    **dict.fromkeys(("heading", "pitch", "roll"), values.AZIMUTH),
    "scale": values.NumberRange(1e-6, 1e6),
    "at": _parse_geodetic_position,
}


def convert_files(
    inputs: Location | Iterable[Location],
    folder: Location,
    *,
    on_progress: ProgressCallback = ignore_progress,
    **options: Any,
) -> ConversionResult:
    """Convert `inputs`, which are scans, directories of scans or splat files, to a tileset in `folder`.

    `folder` must be absent or empty, and is written atomically. `options` are those of `tileview convert`.
    `on_progress(stage, completed, total)` may raise an exception to cancel the conversion.
    """
    # These imports are deferred because this module is on the start-up path.
    from viewer.convert.scans import ScanOptions, convert_scans
    from viewer.convert.splat_headers import is_splat_file
    from viewer.convert.splats import SplatOptions, convert_splats_in_subprocess

    paths = [Path(inputs)] if isinstance(inputs, str | os.PathLike) else list(map(Path, inputs))
    _require_distinct_files(paths)
    path_by_is_splat = {is_splat_file(path): path for path in reversed(paths)}
    if len(path_by_is_splat) > 1:
        splat_path, other_path = path_by_is_splat[True], path_by_is_splat[False]
        raise UsageError(f"{splat_path} contains splats and {other_path} does not; convert them separately")
    output_directory = Path(folder)
    if True in path_by_is_splat:
        splat_options = SplatOptions(**_parse_options(options, _SPLAT_OPTION_PARSERS, "splat files"))
        with create_directory_atomically(output_directory) as staging_directory:
            messages = convert_splats_in_subprocess(paths, staging_directory, splat_options, on_progress)
    else:
        scan_options = ScanOptions(**_parse_options(options, _SCAN_OPTION_PARSERS, "scans"))
        messages = convert_scans(paths, output_directory, scan_options, on_progress)
    return ConversionResult(output_directory / "tileset.json", messages)


def _require_distinct_files(paths: list[Path]) -> None:
    from viewer.formats.scans.detection import is_scan, list_directory_files

    if not paths:
        raise UsageError("there are no files to convert")
    seen_paths, resolved_paths = set[Path](), {path.resolve() for path in paths}
    for path in paths:
        with prefix_errors(path):
            if path.is_dir():
                if not any(map(is_scan, list_directory_files(path))):
                    raise UsageError("is a directory without scans; pass splat files individually")
            elif path.exists() and not path.is_file():
                raise UsageError("is neither a file nor a directory")
            else:
                path.open("rb").close()
        if path.resolve().parent in resolved_paths and path.is_file():
            raise UsageError(f"{path} is given twice, since its directory is an input too")
        if path.resolve() in seen_paths:
            raise UsageError(f"{path} is given twice")
        seen_paths.add(path.resolve())


def _parse_options(options: dict[str, Any], parsers: OptionParsers, input_type: str) -> dict[str, Any]:
    parsed_options = {}
    for name, value in options.items():
        option = "--" + name.replace("_", "-")
        if value is not None:
            if name not in parsers:
                raise UsageError(f"{option} does not apply to {input_type}")
            parsed_options[name] = values.parse_option(option, parsers[name], value)
    return parsed_options
