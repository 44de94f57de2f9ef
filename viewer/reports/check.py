"""Diagnoses why a source shows nothing, looks wrong or loads slowly.

`docs/check.md` lists the codes, which are stable.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from viewer.content.pages import PAGE_BYTES
from viewer.core.arrays import Floats, Mask
from viewer.core.diagnostics import Failure
from viewer.core.errors import DataError
from viewer.core.tasks import ProgressCallback
from viewer.formats.meshes import Mesh
from viewer.geo import ellipsoid
from viewer.geo.datums import describe_datum
from viewer.geo.volumes import BoundingVolumes
from viewer.layers.source import ContentKey
from viewer.reports.content_scan import ContentScan
from viewer.reports.tile_scan import TileScan
from viewer.reports.tileset_scanner import TilesetScanner
from viewer.streaming.tree import EMPTY, NO_TILE, TileTree
from viewer.transport.source import Source

ERROR, WARNING, NOTE = SEVERITIES = ("error", "warning", "note")
# A failed tile gets the first code that has a substring of its cause.
_FAILURE_CODES = {
    "file-missing": ("no such file", "HTTP 404", "HTTP 410"),
    "file-unreachable": ("HTTP ", "server", "Permission denied", "login page"),
    "unsupported": ("not supported",),
    "past-limit": ("the limit of",),
    "tileset-cycle": ("refers to itself",),
}
_HUGE_TILE_BYTES, _HUGE_TILE_TRIANGLES = 64 << 20, 2_000_000
_HUGE_TILESET_TILES = 100_000
_HUGE_FIRST_VIEW_BYTES = 512 << 20
_MAX_CONTAINMENT_SAMPLES, _CONTAINMENT_BATCH_SIZE = 4000, 128
_MIN_GROUND_HEIGHT, _MAX_GROUND_HEIGHT = -500, 9000
_MAX_LISTED_PER_CODE = 5


@dataclass(frozen=True)
class Diagnostic:
    severity: str
    code: str
    file: str
    message: str


class _ContentSample(NamedTuple):
    tile: int
    key: ContentKey
    scan: ContentScan


def check_source(source: Source, on_progress: ProgressCallback) -> list[Diagnostic]:
    """Read every tile of `source`, and return its diagnostics, the most severe first."""
    scanner, diagnostics = TilesetScanner(source), set[Diagnostic]()
    tree, samples = scanner.tree, list[_ContentSample]()
    for tile, result in scanner.read_tiles(on_progress):
        for check_tile in (_check_conformance, _check_metadata, _check_size):
            diagnostics.update(check_tile(tree, tile, result))
        samples += [_ContentSample(tile, key, scan) for key, scan in result.contents.items()]
        if len(samples) >= _CONTAINMENT_BATCH_SIZE:
            diagnostics.update(_check_containment(tree, samples))
            samples.clear()
    diagnostics.update(_check_containment(tree, samples))
    if Failure(tree.get_name(0), "no such file") in tree.failures.get(0, ()):
        scanner.require_readable()
    diagnostics.update(map(_classify_failure, itertools.chain(*tree.failures.values())))
    diagnostics.update(_check_geometric_errors(tree), _check_hierarchy(scanner), _check_location(scanner))
    return sorted(
        diagnostics, key=lambda each: (SEVERITIES.index(each.severity), each.code, each.file, each.message)
    )


def format_diagnostics(diagnostics: list[Diagnostic]) -> list[str]:
    """Return the lines of a report of the sorted `diagnostics`, grouped by code."""
    lines = []
    for (severity, code), group in itertools.groupby(diagnostics, lambda each: (each.severity, each.code)):
        members = list(group)
        lines.append(f"{severity} {code}")
        lines += [f"  {each.file}: {each.message}" for each in members[:_MAX_LISTED_PER_CODE]]
        if len(members) > _MAX_LISTED_PER_CODE:
            lines.append(f"  and {len(members) - _MAX_LISTED_PER_CODE:,} more, which --json lists")
    error_count, warning_count = (count_diagnostics(diagnostics, severity) for severity in (ERROR, WARNING))
    return [*lines, f"Errors: {error_count:,}. Warnings: {warning_count:,}."]


def count_diagnostics(diagnostics: list[Diagnostic], severity: str) -> int:
    return sum(each.severity == severity for each in diagnostics)


def _classify_failure(failure: Failure) -> Diagnostic:
    codes = (code for code, texts in _FAILURE_CODES.items() if any(text in failure.cause for text in texts))
    return Diagnostic(ERROR, next(codes, "file-corrupt"), failure.tile, failure.cause)


def _check_conformance(tree: TileTree, tile: int, result: TileScan) -> Iterator[Diagnostic]:
    """Report tolerated specification violations, and 3D Tiles extensions that the root does not declare."""
    root = tree.get_tileset(1) if tree.row_count > 1 else None
    for name, recorded in result.diagnostics.items():
        yield from (Diagnostic(WARNING, code, name, message) for code, message in recorded.violations.items())
        for extension in recorded.extensions:
            if root and extension.startswith("3DTILES_") and extension not in root.declared_extensions:
                message = f"extensionsUsed lacks {extension}"
                yield Diagnostic(WARNING, "extension-not-declared", tree.get_name(0), message)


def _check_metadata(tree: TileTree, tile: int, result: TileScan) -> Iterator[Diagnostic]:
    for read_tables in {part.read_tables for part in result.parts if isinstance(part, Mesh)}:
        try:
            read_tables()
        except DataError as error:
            yield Diagnostic(ERROR, "metadata-corrupt", tree.get_name(tile), str(error))


def _check_size(tree: TileTree, tile: int, result: TileScan) -> Iterator[Diagnostic]:
    byte_count = result.byte_count
    if byte_count > _HUGE_TILE_BYTES or tree.triangle_counts[tile] > _HUGE_TILE_TRIANGLES:
        message = (
            f"it takes {byte_count >> 20:,} MB of GPU memory, and is drawn only once it has fully loaded"
        )
        yield Diagnostic(WARNING, "huge-tile", tree.get_name(tile), message)
    for tileset in result.tilesets:
        if (tile_count := len(tileset.parents)) > _HUGE_TILESET_TILES and tileset.uri == tileset.base_uri:
            message = f"it lists {tile_count:,} tiles, which are all parsed before any is drawn; split it"
            yield Diagnostic(WARNING, "huge-tileset", tree.get_name(tile), message)


def _check_containment(tree: TileTree, samples: list[_ContentSample]) -> Iterator[Diagnostic]:
    """Report `samples` outside the bounding volume of their tile, of an ancestor, or of their content."""
    if not samples:
        return
    for sample, is_enclosed in zip(samples, _find_enclosed(tree, samples).tolist(), strict=True):
        row = sample.tile - tree.get_file_rows(sample.tile).start
        content_volume = tree.get_tileset(sample.tile).content_volumes.get((row, sample.key))
        if content_volume or not is_enclosed:
            yield from _check_positions(tree, sample, content_volume)


def _find_enclosed(tree: TileTree, samples: list[_ContentSample]) -> Mask:
    """Return which `samples` have a bounding box inside the volumes of their tile and its ancestors."""
    tiles = np.array([sample.tile for sample in samples], int)
    extremes = np.array([sample.scan.extremes for sample in samples])
    boxes = BoundingVolumes.from_points(extremes, tree.volumes[tiles].axes)
    corners = boxes.compute_corners().reshape(len(samples), -1, 3).mT
    is_enclosed = np.ones(len(samples), bool)
    while len(pending := np.flatnonzero(is_enclosed & (tiles != NO_TILE))):
        volumes = tree.volumes[tiles[pending]]
        distances = volumes.compute_signed_distances(corners[pending]).max(axis=1)
        is_enclosed[pending] = distances <= _compute_tolerances(volumes)
        tiles[pending] = tree.parents[tiles[pending]]
    return is_enclosed


def _compute_tolerances(volumes: BoundingVolumes) -> Floats:
    return 0.02 * volumes.radii + 1e-3


def _check_positions(
    tree: TileTree, sample: _ContentSample, content_volume: BoundingVolumes | None
) -> Iterator[Diagnostic]:
    path, positions = [sample.tile], sample.scan.compute_sample_columns()
    while tree.parents[path[-1]] >= 0:
        path.append(int(tree.parents[path[-1]]))
    volumes, owners = tree.volumes[path], ["its", *["an ancestor's"] * (len(path) - 1)]
    if content_volume:
        volumes = BoundingVolumes(np.concatenate([volumes.rows, content_volume.rows]))
        owners.append("its content's")
    samples = positions[:, :: 1 + positions.shape[1] // _MAX_CONTAINMENT_SAMPLES]
    all_distances, tolerances = volumes.compute_signed_distances(samples), _compute_tolerances(volumes)
    if not (is_exceeded := all_distances.max(axis=1) > tolerances).any():
        return
    index, name = int(is_exceeded.argmax()), tree.get_name(sample.tile, sample.key)
    distances, volume_name = all_distances[index], f"{owners[index]} bounding volume"
    if distances.min() > volumes.radii[index]:
        advice = "check the transform, RTC_CENTER and up axis"
        message = f"it lies {distances.min():,.6g} from {volume_name}; {advice}"
        yield Diagnostic(ERROR, "content-far-away", name, message)
    else:
        message = (
            f"it extends {distances.max():,.4g} outside {volume_name}, so it can be culled while in view"
        )
        is_mostly_outside = np.mean(distances > tolerances[index]) > 0.5
        yield Diagnostic(ERROR if is_mostly_outside else WARNING, "content-outside-volume", name, message)


def _check_geometric_errors(tree: TileTree) -> Iterator[Diagnostic]:
    tiles = np.arange(2, tree.row_count)
    parents, errors = tree.parents[tiles], tree.declared_errors
    has_content = tree.costs[: tree.row_count] > 0
    # Viewers traverse a tile that only refers to another file, whatever its error.
    is_external_root = np.isin(tiles, tree.file_roots) & ~has_content[parents]
    for parent in np.unique(parents[(errors[parents] == 0) & ~is_external_root]).tolist():
        message = "a tile's geometric error is 0, so other viewers never load its children"
        yield Diagnostic(WARNING, "geometric-error-zero", tree.get_name(parent), message)
    # An error may stay equal across an empty tile, or across a reference to another file.
    is_equal = (errors[tiles] == errors[parents]) & has_content[tiles] & has_content[parents]
    is_greater = errors[tiles] > errors[parents] * 1.000001
    for tile in tiles[(is_greater | is_equal) & (errors[parents] > 0)].tolist():
        message = (
            f"its geometric error is {errors[tile]:.4g} under a parent's {errors[tree.parents[tile]]:.4g}, "
            "so levels load together"
        )
        yield Diagnostic(WARNING, "geometric-error-not-falling", tree.get_name(tile), message)


def _check_hierarchy(scanner: TilesetScanner) -> Iterator[Diagnostic]:
    """Report a tree that shows nothing, or that needs too much content for its first view."""
    tree, name = scanner.tree, scanner.tree.get_name(0)
    costs = tree.costs[: tree.row_count]
    if (tree.states[: tree.row_count] == EMPTY).all():
        yield Diagnostic(ERROR, "no-content", name, "no tile has anything to draw")
    has_coarser_content = np.zeros(tree.row_count, bool)
    for depth in range(1, tree.depths.max() + 1):
        tiles = np.flatnonzero(tree.depths[: tree.row_count] == depth)
        has_coarser_content[tiles] = has_coarser_content[tree.parents[tiles]] | (
            costs[tree.parents[tiles]] > 0
        )
    if (byte_count := int(costs[~has_coarser_content].sum()) * PAGE_BYTES) > _HUGE_FIRST_VIEW_BYTES:
        message = (
            f"{byte_count >> 20:,} MB of tiles have no coarser level, so even a distant view needs them all"
        )
        yield Diagnostic(WARNING, "no-coarse-level", name, message)
    if tree.get_tileset(scanner.root).request_volumes.get(0):
        message = "nothing is drawn until the camera is inside the root's request volume"
        yield Diagnostic(NOTE, "root-request-volume", name, message)


def _check_location(scanner: TilesetScanner) -> Iterator[Diagnostic]:
    name, site = scanner.tree.get_name(0), scanner.compute_site()
    if site is None:
        return
    if not site.is_on_globe:
        message = "its coordinates are local or projected, so globe viewers misplace it"
        yield Diagnostic(NOTE, "not-on-globe", name, message)
        return
    height = ellipsoid.to_geodetic(site.centre)[2]
    if not _MIN_GROUND_HEIGHT - site.radius < height < _MAX_GROUND_HEIGHT + site.radius:
        message = f"its height is {height:,.0f} m ({describe_datum(site.height_datum)}); is that in metres?"
        yield Diagnostic(WARNING, "far-from-ground", name, message)
