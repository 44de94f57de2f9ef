"""`tileview convert`: builds a tileset from scans or splat files."""

from pathlib import Path
from typing import Any

import click

from viewer.cli.console import print_message, print_report, show_progress
from viewer.cli.options import PATH


@click.argument(
    "inputs",
    nargs=-1,
    required=True,
    type=PATH,
    metavar="INPUT...",
    help="Scans, directories of scans, or splat files.",
)
@click.option("--output", "-o", required=True, type=PATH, metavar="DIR", help="A new or empty directory.")
@click.option("--crs", metavar="EPSG", help="For scans that name none: 26910, 26910+5703 or WKT.")
@click.option(
    "--override-crs", is_flag=True, default=None, help="Use --crs also for scans that name their own."
)
@click.option(
    "--geoid",
    metavar="FILE|METRES|keep|prefer",
    help="For heights above a geoid: its grid, its constant height above the ellipsoid, "
    "keep them as they are, or keep them only if PROJ lacks the grid.",
)
@click.option("--columns", metavar="x,y,z,...", help="A text scan's columns; - skips one.")
@click.option("--up-axis", metavar="x|y|z|-x|-y|-z", help="Which axis of the splats is up.")
@click.option("--heading", type=float, metavar="DEG", help="Turns splats clockwise.")
@click.option("--pitch", type=float, metavar="DEG", help="Raises their north end.")
@click.option("--roll", type=float, metavar="DEG", help="Lowers their east side.")
@click.option("--scale", type=float, metavar="K", help="Multiplies their size.")
@click.option("--at", metavar="LON,LAT,HEIGHT", help="Where on the globe to put splats.")
def convert_inputs(inputs: tuple[Path, ...], output: Path, **options: Any) -> None:
    """Convert scans or splat files to a tileset, DIR/tileset.json."""
    from viewer.convert.files import convert_files

    with show_progress() as on_progress:
        conversion = convert_files(list(inputs), output, on_progress=on_progress, **options)
    for remark in conversion.remarks:
        print_message(remark)
    print_report([str(conversion.tileset)])
