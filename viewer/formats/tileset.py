"""Reads tileset JSON files."""

import gc
import re
from collections.abc import Callable

import numpy as np

from viewer.core import diagnostics, limits
from viewer.core.arrays import Floats, Indices, Mask
from viewer.core.errors import DataError, escape_control_characters
from viewer.formats import tileset_schema as schema
from viewer.formats.bounding_volumes import read_volumes
from viewer.formats.decoding import convert_value, decode_json, find_extension_names
from viewer.formats.extensions import record_ignored_extensions
from viewer.formats.glb import split_glb
from viewer.formats.regions import correct_regions
from viewer.formats.scan_record import ScanRecord
from viewer.formats.subtree import create_root_subtree
from viewer.formats.tiles import (
    GLTF_TILESET_AXIS,
    POINTS_Z_UP,
    DeclaredAxis,
    InheritedState,
    Subtree,
    Tileset,
)
from viewer.geo.transforms import compute_max_scales
from viewer.geo.volumes import BoundingVolumes
from viewer.transport.source import File
from viewer.transport.uris import get_display_name

_GC_PAUSE_THRESHOLD_BYTES = 4 << 20
_NULL_PROPERTY = re.compile(rb'"(children|transform|content|contents|refine|extensions)"\s*:\s*null')


def read_tileset(file: File, inherited: InheritedState) -> Tileset:
    # The garbage collector would scan a large file's millions of objects repeatedly, and free none of them.
    should_pause_gc = len(file.data) > _GC_PAUSE_THRESHOLD_BYTES and gc.isenabled()
    if should_pause_gc:
        gc.disable()
    try:
        return build_tileset(file, decode_json(file.data, schema.Document, "tileset"), inherited)
    finally:
        if should_pause_gc:
            gc.enable()


def build_tileset(
    file: File, document: schema.Document, inherited: InheritedState, is_gltf: bool = False
) -> Tileset:
    """Convert `document` to columns. With `is_gltf`, for 3D Tiles 2.0, transforms do not scale errors."""
    tiles, parent_list, levels = _flatten_tree(document.root)
    parents, asset = np.array(parent_list), document.asset or schema.Asset()
    volumes = (volume for tile in tiles for volume in (tile.bounding_volume, tile.viewer_request_volume))
    correct_regions(volumes, get_display_name(file.uri))
    transforms = _compute_world_transforms(tiles, parents, levels, inherited.transform)
    errors = np.clip(np.nan_to_num([tile.geometric_error or 0.0 for tile in tiles]), 0, limits.MAX_COORDINATE)
    references = [_get_tile_references(tile, document, file, is_gltf) for tile in tiles]
    declared_request_volumes = {
        row: tile.viewer_request_volume for row, tile in enumerate(tiles) if tile.viewer_request_volume
    }
    request_volumes = read_volumes(
        list(declared_request_volumes.values()), transforms[list(declared_request_volumes)]
    )
    extras = _parse_converter_extras(asset)
    tileset = Tileset(
        file.uri,
        file.uri,
        _resolve_up_axis(asset, inherited.up_axis),
        levels,
        parents,
        read_volumes([tile.bounding_volume for tile in tiles], transforms),
        transforms,
        errors if is_gltf else errors * compute_max_scales(transforms),
        _resolve_refinement(tiles, parent_list, inherited.is_additive),
        np.array(list(map(bool, references))),
        _create_reference_lookup(references),
        {row: request_volumes[[index]] for index, row in enumerate(declared_request_volumes)},
        str(asset.version or ""),
        frozenset(document.extensions_used or ()),
        _read_content_volumes(file, tiles, transforms) if diagnostics.is_strict() else {},
        escape_control_characters(extras.height_datum[:200]),
        np.array(extras.outline) @ transforms[0, :3, :3].T + transforms[0, :3, 3] if extras.outline else None,
        ScanRecord.from_extras(extras),
    )
    if diagnostics.is_strict():
        _record_violations(file, document, tiles, tileset)
    return tileset


def _flatten_tree(root: schema.Tile) -> tuple[list[schema.Tile], list[int], list[slice]]:
    """Return the tiles in breadth-first order, the index of each one's parent, and the rows of each level."""
    tiles, parents, levels = [root], [-1], [slice(0, 1)]
    while True:
        for index in range(levels[-1].start, levels[-1].stop):
            if children := tiles[index].children:
                tiles += children
                parents += [index] * len(children)
        if len(tiles) == levels[-1].stop:
            return tiles, parents, levels
        levels.append(slice(levels[-1].stop, len(tiles)))
        if len(levels) > limits.MAX_TREE_DEPTH:
            raise DataError(f"tiles are nested beyond the limit of {limits.MAX_TREE_DEPTH} levels")


def _compute_world_transforms(
    tiles: list[schema.Tile], parents: Indices, levels: list[slice], parent_transform: Floats
) -> Floats:
    transforms = np.tile(np.eye(4), (len(tiles), 1, 1))
    if declared := {index: tile.transform for index, tile in enumerate(tiles) if tile.transform}:
        transforms[list(declared), :3] = np.reshape(list(declared.values()), (-1, 4, 4)).mT[:, :3]
    for level in levels:
        transforms[level] = (transforms[parents[level]] if level.start else parent_transform) @ transforms[
            level
        ]
        if np.abs(transforms[level]).max() > limits.MAX_COORDINATE:
            raise DataError(f"a tile's transform exceeds the limit of {limits.MAX_COORDINATE:g}")
    return transforms


def _resolve_refinement(tiles: list[schema.Tile], parents: list[int], is_parent_additive: bool) -> Mask:
    is_additive: list[bool] = []
    for tile, parent in zip(tiles, parents, strict=True):
        if not tile.refine:
            is_additive.append(is_additive[parent] if is_additive else is_parent_additive)
        elif (refine := tile.refine.strip().upper()) in ("ADD", "REPLACE"):
            is_additive.append(refine == "ADD")
        else:
            raise DataError(f"refine is {tile.refine[:80]!r}; expected ADD or REPLACE")
    return np.array(is_additive)


def _get_tile_references(
    tile: schema.Tile, document: schema.Document, file: File, is_gltf: bool
) -> list[str | Subtree]:
    uris = [uri for content in tile.all_contents if (uri := content.uri or content.url)]
    return (
        [create_root_subtree(tile, tiling, uris, document, file, is_gltf)]
        if (tiling := tile.tiling)
        else [*uris]
    )


def _create_reference_lookup(references: list[list[str | Subtree]]) -> Callable[[int], list[str | Subtree]]:
    """Return a function that looks up `references` by row.

    Most rows are a single URI, which is copied to an array. As Python objects, the URIs would keep all the
    memory of the parsed file allocated.
    """
    single_uris = [
        row_references[0] if len(row_references) == 1 and isinstance(row_references[0], str) else ""
        for row_references in references
    ]
    uris = np.array(single_uris, np.dtypes.StringDType())
    other_references = {
        row: row_references
        for row, row_references in enumerate(references)
        if row_references and not single_uris[row]
    }
    return lambda row: [uri] if (uri := uris[row]) else other_references.get(row, [])


def _read_content_volumes(
    file: File, tiles: list[schema.Tile], transforms: Floats
) -> dict[tuple[int, str], BoundingVolumes]:
    declared = dict[tuple[int, str], schema.Volume | None]()
    for row, tile in enumerate(tiles):
        for content in tile.all_contents:
            if content.bounding_volume and (uri := content.uri or content.url):
                try:
                    declared[row, uri] = decode_json(
                        bytes(content.bounding_volume), schema.Volume, "content volume"
                    )
                except DataError as error:
                    diagnostics.record_violation("volume-missing", str(error))
    correct_regions(declared.values(), get_display_name(file.uri))
    volumes = read_volumes(list(declared.values()), transforms[[row for row, _ in declared]])
    return {key: volumes[[index]] for index, key in enumerate(declared)}


def _parse_converter_extras(asset: schema.Asset) -> schema.ConverterExtras:
    try:
        return convert_value(asset.extras or {}, schema.ConverterExtras, "extras")
    except DataError:  # Another program wrote these extras.
        return schema.ConverterExtras()


def _resolve_up_axis(asset: schema.Asset, inherited_axis: str) -> str:
    match asset.extras:
        case {"generator": {"name": "py3dtiles", "version": str(version)}} if version.startswith("12."):
            return POINTS_Z_UP
    if asset.gltf_up_axis:
        return DeclaredAxis(asset.gltf_up_axis.upper())
    return (
        inherited_axis
        if isinstance(inherited_axis, DeclaredAxis) and inherited_axis is not GLTF_TILESET_AXIS
        else "Y"
    )


def _record_violations(
    file: File, document: schema.Document, tiles: list[schema.Tile], tileset: Tileset
) -> None:
    diagnostics.record_extensions(*find_extension_names(text := split_glb(file.data)[0]))
    record_ignored_extensions(document.extensions_required or (), is_tileset=True)
    errors = [document.geometric_error, *(tile.geometric_error for tile in tiles)]
    violations = {
        "asset-version": tileset.version not in ("1.0", "1.1", "2.0")
        and f"asset.version is {tileset.version or 'missing'}; expected 1.0 or 1.1",
        "content-url": any(content.url and not content.uri for tile in tiles for content in tile.all_contents)
        and "content has the key url, which predates 3D Tiles 1.0; expected uri",
        "refine-missing": not document.root.refine and "the root tile has no refine; expected ADD or REPLACE",
        "refine-spelling": any(tile.refine not in (None, "ADD", "REPLACE") for tile in tiles)
        and "refine has the wrong case or spacing; expected ADD or REPLACE",
        "null-value": _NULL_PROPERTY.search(text)
        and "an optional property is null; expected it to be absent",
        "volume-missing": np.isinf(tileset.volumes.rounding_radii).any() and "a tile has no bounding volume",
        "geometric-error-invalid": any(error is None or not error >= 0 for error in errors)
        and "a geometricError is missing or negative",
        "geometric-error-zero": document.geometric_error == 0
        and "the tileset's own geometricError is 0, so other viewers may never draw it",
        "gltf-up-axis": tileset.up_axis in ("X", "Z")
        and document.asset
        and document.asset.gltf_up_axis
        and "asset.gltfUpAxis was removed from the specification",
    }
    for code, detail in violations.items():
        if isinstance(detail, str):
            diagnostics.record_violation(code, detail)
