"""Reads the subtree files of implicit tiling, which list the available tiles of a quadtree or octree."""

import struct
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from msgspec import field

from viewer.core import diagnostics, limits
from viewer.core.arrays import Array, Bytes, Indices, Mask
from viewer.core.errors import DataError
from viewer.formats import bounding_volumes, metadata
from viewer.formats import tileset_schema as schema
from viewer.formats.buffers import Buffers
from viewer.formats.decoding import convert_value, decode_json, get_item, slice_bytes
from viewer.formats.gltf import Gltf
from viewer.formats.gltf_schema import Buffer, BufferView, Uint32
from viewer.formats.tiles import InheritedState, Subtree, Tileset
from viewer.geo.transforms import compute_max_scales
from viewer.transport.source import File


class _Availability(schema.TilesetObject):
    constant: int = 0
    bitstream: Uint32 | None = None
    buffer_view: Uint32 | None = None


class _Contents(schema.TilesetObject):
    content_availability: list[_Availability] | _Availability = []


class _Extensions(schema.TilesetObject):
    contents: _Contents | None = field(name="3DTILES_multiple_contents", default=None)
    metadata: dict[str, Any] | None = field(name="3DTILES_metadata", default=None)


class _Document(_Contents, kw_only=True):
    tile_availability: _Availability
    child_subtree_availability: _Availability = field(default_factory=_Availability)
    buffers: list[Buffer] = []
    buffer_views: list[BufferView] = []
    property_tables: list[dict[str, Any]] = []
    tile_metadata: Uint32 | dict[str, Any] | None = None
    tile_attributes: dict[str, Uint32] = {}
    extensions: _Extensions = field(default_factory=_Extensions)


@dataclass(frozen=True)
class _Tiling:
    """The parameters that all subtrees of one implicit root tile share."""

    base_uri: str
    axis_count: int
    subtree_levels: int
    available_levels: int
    subtree_template: str
    content_templates: list[str]
    volume_type: str
    root_volume: list[float]
    root_error: float
    schema: dict[str, Any]
    is_gltf: bool


def create_root_subtree(
    tile: schema.Tile,
    declared: schema.ImplicitTiling,
    content_templates: list[str],
    document: schema.Document,
    file: File,
    is_gltf: bool,
) -> Subtree:
    """Return a reference to the first subtree of the implicit root `tile`."""
    axis_count = {"QUADTREE": 2, "OCTREE": 3}.get(declared.subdivision_scheme.upper())
    volumes = {
        volume_type: bounding_volumes.get_volume_values(tile.bounding_volume, volume_type)
        for volume_type in ("box", "s2", "region")
    }
    volume_type, volume = next(
        ((volume_type, volume) for volume_type, volume in volumes.items() if volume), ("", [])
    )
    if not axis_count or not volume:
        raise DataError(
            f"subdivisionScheme is {declared.subdivision_scheme[:20]!r} and the volume type is "
            f"{volume_type or 'sphere or missing'}; expected QUADTREE or OCTREE, and a box, region or S2 cell"
        )
    available_levels = declared.available_levels or (
        limits.MAX_IMPLICIT_LEVELS if declared.maximum_level is None else declared.maximum_level + 1
    )
    schema_container = (document.extensions and document.extensions.metadata) or document
    metadata_schema = metadata.find_schema(schema_container.schema, schema_container.schema_uri, file)
    root_error = max(tile.geometric_error or 0, 0)
    tiling = _Tiling(
        file.uri,
        axis_count,
        declared.subtree_levels,
        available_levels,
        declared.subtrees.uri,
        content_templates,
        volume_type,
        volume,
        root_error,
        metadata_schema,
        is_gltf,
    )
    return _Subtree(tiling, 0, (0, 0, 0))


@dataclass(frozen=True)
class _Subtree:
    tiling: _Tiling
    level: int
    cell: tuple[int, ...]

    @property
    def uri(self) -> str:
        return self._expand_template(self.tiling.subtree_template)

    def _expand_template(self, template: str) -> str:
        for name, value in zip(("level", "x", "y", "z"), (self.level, *self.cell), strict=True):
            template = template.replace(f"{{{name}}}", str(value))
        return template

    def read(self, file: File, inherited: InheritedState) -> Tileset:
        tiling = self.tiling
        if tiling.is_gltf:
            document, buffers, attributes = _read_gltf_subtree(file)
        else:
            text, binary = _split_chunks(file.data)
            document, attributes = decode_json(text, _Document, "subtree"), {}
            buffers = Buffers(file, document.buffers, document.buffer_views, binary)
        depths, cells, bit_indices, parents, levels = self._enumerate_tiles(document, buffers)
        is_child_subtree = depths == self.level + tiling.subtree_levels
        availabilities = (document.extensions.contents or document).content_availability
        if not isinstance(availabilities, list):
            availabilities = [availabilities]
        has_content = np.zeros((len(depths), len(tiling.content_templates)), bool)
        for column, availability in zip(has_content.T, availabilities, strict=False):
            column[~is_child_subtree] = _read_availability(
                availability, buffers, bit_indices[~is_child_subtree]
            )

        def get_references(row: int) -> list[str | Subtree]:
            subtree = replace(self, level=int(depths[row]), cell=tuple(cells[row].tolist()))
            if is_child_subtree[row]:
                return [subtree]
            templates = tiling.content_templates
            return [subtree._expand_template(templates[index]) for index in np.flatnonzero(has_content[row])]

        sizes = np.where(np.arange(3) < tiling.axis_count, 0.5 ** depths[:, None], 1)
        volume_type = tiling.volume_type
        values = bounding_volumes.subdivide_volume(
            volume_type, tiling.root_volume, cells * sizes, (cells + 1) * sizes
        )
        transforms = np.tile(inherited.transform, (len(depths), 1, 1))
        geometric_errors = tiling.root_error * 0.5**depths
        tile_rows = np.flatnonzero(~is_child_subtree)
        semantics = _read_tile_semantics(document, buffers, tiling, len(tile_rows))
        for semantic, column in attributes.items():
            if column.shape != (len(tile_rows), 1) or not (np.abs(column) <= limits.MAX_COORDINATE).all():
                raise DataError(
                    f"{semantic} is not a number for each of the {len(tile_rows):,} available tiles"
                )
            semantics[semantic] = column
        is_additive = np.full(len(depths), inherited.is_additive)
        if "TILE_REFINE" in attributes:
            is_additive[tile_rows] = attributes["TILE_REFINE"][:, 0] == 0
        for semantic, value_index in (("TILE_MINIMUM_HEIGHT", 4), ("TILE_MAXIMUM_HEIGHT", 5)):
            if semantic in semantics and volume_type != "box":
                values[tile_rows, value_index] = semantics[semantic][:, 0]
        if "TILE_GEOMETRIC_ERROR" in semantics:
            geometric_errors[tile_rows] = semantics["TILE_GEOMETRIC_ERROR"][:, 0]
        volumes = bounding_volumes.to_world_volumes(volume_type, values, transforms)
        for override_type, value_count in bounding_volumes.VALUE_COUNTS.items():
            override = semantics.get(f"TILE_BOUNDING_{override_type.upper()}")
            if override is not None and override.shape[1] == value_count:
                volumes.rows[tile_rows] = bounding_volumes.to_world_volumes(
                    override_type, override, transforms[tile_rows]
                ).rows
        return Tileset(
            file.uri,
            tiling.base_uri,
            inherited.up_axis,
            levels,
            parents,
            volumes,
            transforms,
            geometric_errors if tiling.is_gltf else geometric_errors * compute_max_scales(transforms),
            is_additive,
            is_child_subtree | has_content.any(axis=1),
            get_references,
        )

    def _enumerate_tiles(
        self, document: _Document, buffers: Buffers
    ) -> tuple[Indices, Indices, Indices, Indices, list[slice]]:
        """Return the level, cell, availability bit and parent of each tile, and the rows of each level.

        The roots of the child subtrees follow the tiles.
        """
        tiling, branch_count = self.tiling, 2**self.tiling.axis_count
        child_offsets = np.arange(branch_count)[:, None] >> np.arange(3) & 1
        morton_indices, cells = np.zeros(1, np.int64), np.array([self.cell])
        level_columns = [(np.array([self.level]), cells, morton_indices, np.array([-1]))]
        levels = [slice(0, 1)]
        for depth in range(1, min(tiling.subtree_levels + 1, tiling.available_levels - self.level)):
            if levels[-1].stop + len(morton_indices) * branch_count > limits.MAX_SUBTREE_TILES:
                raise DataError(f"the subtree exceeds the limit of {limits.MAX_SUBTREE_TILES:,} tiles")
            morton_indices = (morton_indices[:, None] * branch_count + np.arange(branch_count)).ravel()
            is_in_subtree = depth < tiling.subtree_levels
            bit_indices = morton_indices + is_in_subtree * ((branch_count**depth - 1) // (branch_count - 1))
            availability = (
                document.tile_availability if is_in_subtree else document.child_subtree_availability
            )
            if not len(available := np.flatnonzero(_read_availability(availability, buffers, bit_indices))):
                break
            morton_indices = morton_indices[available]
            cells = 2 * cells[available // branch_count] + child_offsets[available % branch_count]
            level_columns.append(
                (
                    np.full(len(available), self.level + depth),
                    cells,
                    bit_indices[available],
                    levels[-1].start + available // branch_count,
                )
            )
            levels.append(slice(levels[-1].stop, levels[-1].stop + len(available)))
        depths, cells, bit_indices, parents = map(np.concatenate, zip(*level_columns, strict=True))
        return depths, cells, bit_indices, parents, levels


def _read_gltf_subtree(file: File) -> tuple[_Document, Buffers, dict[str, Array]]:
    """Return the availability of a 3D Tiles 2.0 subtree, its buffers, and its scalar tile attributes."""
    gltf = Gltf(file, file.data)
    if (extension := gltf.document.extensions.subtree) is None:
        raise DataError("not a valid subtree: it has no 3DTILES_subtree extension")
    document = convert_value(extension, _Document, "3DTILES_subtree")
    if "TILE_TRANSFORM" in document.tile_attributes:
        raise DataError("subtrees with TILE_TRANSFORM are not supported")
    attributes = {
        semantic: gltf.read_accessor(semantic, index)
        for semantic, index in document.tile_attributes.items()
        if semantic in ("TILE_GEOMETRIC_ERROR", "TILE_REFINE")
    }
    return document, gltf.buffers, attributes


def _split_chunks(data: bytes) -> tuple[Bytes, Bytes]:
    if not data.startswith(b"subt"):
        return data, b""
    text_length, binary_length = struct.unpack("<2Q", slice_bytes(data, 8, 16, "the header"))
    if text_length % 8:
        diagnostics.record_violation("padding", "the JSON chunk is not padded to 8 bytes")
    text = slice_bytes(data, 24, text_length, "the JSON chunk")
    return text, slice_bytes(data, 24 + text_length, binary_length, "the binary chunk")


def _read_availability(availability: _Availability, buffers: Buffers, bit_indices: Indices) -> Mask:
    """Return the value of `availability` at each of `bit_indices`."""
    view = availability.buffer_view if availability.bitstream is None else availability.bitstream
    if view is None:
        return np.full(len(bit_indices), bool(availability.constant))
    stream = np.frombuffer(
        slice_bytes(buffers.read_view(view), 0, int(bit_indices.max()) // 8 + 1, "an availability bitstream"),
        np.uint8,
    )
    return stream[bit_indices >> 3] >> (bit_indices & 7) & 1 == 1


def _read_tile_semantics(
    document: _Document, buffers: Buffers, tiling: _Tiling, count: int
) -> dict[str, Array]:
    """Return the TILE_* columns of the subtree's metadata, such as volumes and errors, by semantic."""
    table = document.extensions.metadata if document.tile_metadata is None else document.tile_metadata
    try:
        if isinstance(table, int):
            table = get_item(document.property_tables, table, "property table")
        columns = (
            metadata.read_semantics(table | {"count": count}, tiling.schema, buffers, "TILE_")
            if table
            else {}
        )
    except DataError as error:
        diagnostics.record_violation("metadata-ignored", f"the tiles' metadata cannot be read: {error}")
        return {}
    return {
        name: column for name, column in columns.items() if (np.abs(column) <= limits.MAX_COORDINATE).all()
    }
