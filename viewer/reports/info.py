"""Describes the contents of a source, for the `info` command."""

import math
from dataclasses import asdict
from itertools import chain
from typing import Any

import numpy as np

from viewer.core.errors import DataError
from viewer.core.tasks import ProgressCallback
from viewer.formats.gltf_content import ContentPart
from viewer.formats.meshes import Mesh
from viewer.formats.points import Points
from viewer.geo import ellipsoid
from viewer.geo.coordinates import get_site_coordinates
from viewer.geo.datums import ELLIPSOIDAL, describe_datum
from viewer.geo.site import Site
from viewer.reports.tileset_scanner import TilesetScanner
from viewer.transport.source import Source

type Report = dict[str, Any]
_LOCATION_FORMAT = "longitude {longitude:.6f}, latitude {latitude:.6f}, height {height:.1f} m ({datum})"
_COUNT_KEYS = ("tiles", "points", "splats", "triangles")


def describe_source(source: Source, name: str, on_progress: ProgressCallback) -> Report:
    """Read every tile of `source`, and return the report that `info --json` prints."""
    scanner, versions, extensions, attributes = TilesetScanner(source), set[str](), set[str](), set[str]()
    for _, result in scanner.read_tiles(on_progress):
        versions.update(tileset.version for tileset in result.tilesets if tileset.version)
        extensions.update(*(tileset.declared_extensions for tileset in result.tilesets))
        extensions.update(*(recorded.extensions for recorded in result.diagnostics.values()))
        attributes.update(*map(_list_attribute_names, result.parts))
    scanner.require_readable()
    tree, site, tile_levels = scanner.tree, scanner.compute_site(), scanner.compute_levels()
    levels, scan_record = [], tree.get_tileset(scanner.root).scan_record
    for level in range(tile_levels.max() + 1):
        tiles = np.flatnonzero(tile_levels == level)
        counts = (tree.point_counts, tree.splat_counts, tree.triangle_counts)
        totals = dict(
            zip(_COUNT_KEYS, (len(tiles), *(int(each[tiles].sum()) for each in counts)), strict=True)
        )
        errors = tree.declared_errors[tiles]
        levels.append({"level": level, **totals, "geometric_error": float(errors.max(initial=0))})
    return {
        "source": name,
        "versions": sorted(versions),
        "extensions": sorted(extensions),
        "extent": site and {"centre": site.centre.tolist(), "size": (2 * site.box.half_extents[0]).tolist()},
        "place": _describe_location(site),
        "source_system": _describe_source_system(site) if site and scan_record.system else None,
        "withheld_count": scan_record.withheld_count,
        "remarks": [*scan_record.warnings, *scan_record.notes],
        **{kind: sum(level[kind] for level in levels) for kind in _COUNT_KEYS},
        "levels": levels,
        "attributes": sorted(attributes),
        "failed": [asdict(each) for each in sorted(set(chain(*tree.failures.values())))],
    }


def format_report(report: Report) -> list[str]:
    extent, location = report["extent"], report["place"]
    axes = "m east, north and up" if location else "in x, y and z, in the data's own unit"
    fields = {
        "Source": report["source"],
        "3D Tiles": ", ".join(report["versions"]),
        "Extensions": ", ".join(report["extensions"]),
        "Centre": extent and ", ".join(f"{value:.3f}" for value in extent["centre"]),
        "Size": extent and " x ".join(f"{value:,.6g}" for value in extent["size"]) + f" {axes}",
        "On Earth": _format_location(location) if location else "no: local or projected coordinates",
        "Own system": report["source_system"] and _format_source_system(report["source_system"]),
        "Attributes": ", ".join(report["attributes"]),
    }
    kinds = [kind for kind in _COUNT_KEYS if report[kind]]
    rows = [["Level", *map(str.title, kinds), "Error"]]
    rows += [
        [str(each["level"]), *(f"{each[kind]:,}" for kind in kinds), f"{each['geometric_error']:.4g}"]
        for each in report["levels"]
    ]
    rows.append(["All", *(f"{report[kind]:,}" for kind in kinds), ""])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["  ".join(map(str.rjust, row, widths, strict=True)).rstrip() for row in rows]
    labeled_rows = [*fields.items(), *(("Remark", remark) for remark in report["remarks"])]
    return [*(f"{label:<11} {text}" for label, text in labeled_rows if text), "", *table]


def _format_location(location: Report) -> str:
    return _LOCATION_FORMAT.format(**location | {"datum": describe_datum(location["datum"])})


def _describe_source_system(site: Site) -> Report:
    coordinates = get_site_coordinates(site, None, None)
    return {
        "system": coordinates.system,
        "unit": coordinates.unit,
        "height_unit": coordinates.height_unit,
        "height_datum": coordinates.datum,
        "centre": coordinates(site.centre).tolist(),
    }


def _format_source_system(source: Report) -> str:
    x, y, height = source["centre"]
    heights = f"height {height:.2f} {source['height_unit']} ({describe_datum(source['height_datum'])})"
    return f"{source['system']}, lengths in {source['unit']}: centre {x:.10g}, {y:.10g}, {heights}"


def _describe_location(site: Site | None) -> Report | None:
    if site is None or not site.is_on_globe:
        return None
    longitude, latitude, height = ellipsoid.to_geodetic(site.centre)
    angles = {"longitude": math.degrees(longitude), "latitude": math.degrees(latitude)}
    return angles | {"height": float(height), "datum": site.height_datum or ELLIPSOIDAL}


def _list_attribute_names(part: ContentPart) -> set[str]:
    if isinstance(part, Points):
        return {
            *part.attributes,
            *["RGB"] * (part.colors is not None),
            *["NORMAL"] * (part.normals is not None),
        }
    if not isinstance(part, Mesh):
        return set()
    try:
        properties = [name for table in part.read_tables() for name in table]
    except DataError:
        properties = []  # The `check` command reports this error.
    return {*part.attributes, *part.instance_attributes, *properties}
