"""Translates a 3D Tiles 2.0 tileset (final draft: glTF 2.1 with 3DTILES_tileset) to the 1.1 tile schema."""

import base64
import math
import re
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, field

from viewer.core import limits
from viewer.core.arrays import Bytes, Floats
from viewer.core.errors import DataError
from viewer.formats import gltf_schema as gltf
from viewer.formats import tileset_schema as schema
from viewer.formats.buffers import Buffers
from viewer.formats.decoding import check_tile_limit, convert_value, decode_json, get_item
from viewer.formats.glb import TILESET_EXTENSION, RootExtensions, get_node_transform, split_glb
from viewer.formats.tiles import GLTF_TILESET_AXIS, DeclaredAxis, InheritedState, Tileset
from viewer.formats.tileset import build_tileset
from viewer.formats.tileset_schema import Number
from viewer.geo import ellipsoid
from viewer.geo.transforms import UP_AXES, compute_max_scales, create_axis_transform
from viewer.transport.source import File

_TEMPLATE_VARIABLES = {
    "level": "level",
    **dict.fromkeys(("x", "right", "longitude"), "x"),
    **dict.fromkeys(("y", "forward", "latitude"), "y"),
    **dict.fromkeys(("z", "up", "height"), "z"),
}
# The rows are the right, forward and up axes of glTF. Implicit tiling subdivides a box in this order.
_RIGHT_FORWARD_UP = np.array([[-1.0, 0, 0], [0, 0, 1], [0, 1, 0]])


class _Box(gltf.GltfObject):
    size: tuple[Number, Number, Number] = (1, 1, 1)


class _Sphere(gltf.GltfObject):
    radius: Number = 0.5


class _EllipsoidRegion(gltf.GltfObject):
    minimum_height: Number
    maximum_height: Number
    minimum_longitude: Number = -math.pi
    maximum_longitude: Number = math.pi
    minimum_latitude: Number = -math.pi / 2
    maximum_latitude: Number = math.pi / 2


class _CylinderRegion(gltf.GltfObject):
    maximum_radius: Number
    height: Number


class _ShapeExtensions(gltf.GltfObject):
    region: _EllipsoidRegion | None = field(name="3DTILES_shape_ellipsoid_region", default=None)
    cylinder: _CylinderRegion | None = field(name="3DTILES_shape_cylinder_region", default=None)
    s2: schema.S2Cell | None = field(name="3DTILES_shape_s2", default=None)


class _Shape(gltf.GltfObject):
    type: str = ""
    box: _Box = field(default_factory=_Box)
    sphere: _Sphere = field(default_factory=_Sphere)
    extensions: _ShapeExtensions = field(default_factory=_ShapeExtensions)


class _BoundingVolume(gltf.Transformed, kw_only=True):
    shape: gltf.Uint32


class _TileProperties(gltf.GltfObject):
    geometric_error: float | None = None
    refine: str | None = None


class _Georeference(gltf.GltfObject):
    longitude: Annotated[float, Meta(ge=-360, le=360)]
    latitude: Annotated[float, Meta(ge=-90, le=90)]
    height: Number = 0


class _NodeExtensions(gltf.GltfObject):
    tile: _TileProperties = field(name=TILESET_EXTENSION, default_factory=_TileProperties)
    implicit_tiling: dict[str, Any] | None = field(name="3DTILES_implicit_tiling", default=None)
    georeference: _Georeference | None = field(name="EXT_georeference", default=None)
    visibility: gltf.Visibility | None = field(name="KHR_node_visibility", default=None)


class _Node(gltf.Transformed):
    children: list[gltf.Uint32] = []
    bounding_volume: _BoundingVolume | None = None
    external_asset: gltf.Uint32 | None = None
    extensions: _NodeExtensions = field(default_factory=_NodeExtensions)


class _ExternalAsset(gltf.GltfObject):
    file: gltf.Uint32


class _TemplateUris(gltf.GltfObject):
    subtree_uri: str
    content_uri: str = ""


class _Document(RootExtensions):
    scenes: list[gltf.Scene] = []
    nodes: list[_Node] = []
    shapes: list[_Shape] = []
    files: list[gltf.Image] = []
    """A file has a `uri` or a `bufferView`, as an image does."""
    external_assets: list[_ExternalAsset] = []
    buffers: list[gltf.Buffer] = []
    buffer_views: list[gltf.BufferView] = []
    extensions_used: list[str] = []
    extensions_required: list[str] = []


def read_gltf_tileset(file: File, inherited: InheritedState) -> Tileset:
    text, binary = split_glb(file.data)
    document = decode_json(text, _Document, "3D Tiles 2.0 tileset")
    if "3DTILES_tileset_voxels" in document.extensions:
        raise DataError("voxel tilesets (3DTILES_tileset_voxels) are not supported")
    translated = schema.Document(
        root=_TileTranslator(file, document, binary).translate_tree(),
        asset=schema.Asset("2.0"),
        geometric_error=convert_value(
            document.extensions[TILESET_EXTENSION], _TileProperties, TILESET_EXTENSION
        ).geometric_error,
        extensions_used=document.extensions_used,
        extensions_required=document.extensions_required,
    )
    if "EXT_geospatial_crs" not in document.extensions:
        axis = inherited.up_axis if isinstance(inherited.up_axis, DeclaredAxis) else "Y"
        inherited = replace(
            inherited, transform=inherited.transform @ create_axis_transform(UP_AXES.get(axis, UP_AXES["Y"]))
        )
    # Contents are in their tile's frame, with no further change of axes.
    return replace(build_tileset(file, translated, inherited, is_gltf=True), up_axis=GLTF_TILESET_AXIS)


class _TileTranslator:
    def __init__(self, file: File, document: _Document, binary: Bytes) -> None:
        self._document = document
        self._buffers = Buffers(file, document.buffers, document.buffer_views, binary)
        self._embedded_bytes = 0

    def translate_tree(self) -> schema.Tile:
        root_indices = get_item(self._document.scenes, 0, "scene").nodes
        if len(root_indices) != 1:
            raise DataError(f"the tileset's scene has {len(root_indices)} root nodes; expected 1")
        roots, visited = list[schema.Tile](), set[int]()
        queue = [(root_indices[0], roots)]
        for index, siblings in queue:
            if index in visited:
                raise DataError(f"node {index} is in a cycle, or has two parents")
            visited.add(index)
            node = get_item(self._document.nodes, index, "node")
            siblings.append(tile := self._translate_node(node))
            if (visibility := node.extensions.visibility) and not visibility.visible:
                tile.content = tile.implicit_tiling = None
            elif node.children:
                tile.children = children = list[schema.Tile]()
                queue.extend((child, children) for child in node.children)
        return roots[0]

    def _translate_node(self, node: _Node) -> schema.Tile:
        extensions = node.extensions
        tile = schema.Tile(geometric_error=extensions.tile.geometric_error, refine=extensions.tile.refine)
        if node.matrix or node.translation or node.rotation or node.scale or extensions.georeference:
            transform = _get_georeference_transform(extensions.georeference) @ get_node_transform(node)
            tile.transform = _to_checked_list(transform.T, "transform")
        if volume := node.bounding_volume:
            shape = get_item(self._document.shapes, volume.shape, "shape")
            if extensions.implicit_tiling and shape.extensions.cylinder:
                raise DataError("implicit tilings of cylinder regions are not supported")
            tile.bounding_volume = _translate_volume(shape, get_node_transform(volume))
        if tiling := extensions.implicit_tiling:
            uris = convert_value(tiling, _TemplateUris, "3DTILES_implicit_tiling")
            tiling = tiling | {"subtrees": {"uri": _translate_template(uris.subtree_uri)}}
            tile.implicit_tiling = convert_value(tiling, schema.ImplicitTiling, "3DTILES_implicit_tiling")
            tile.content = schema.Content(_translate_template(uris.content_uri))
        elif node.external_asset is not None:
            tile.content = schema.Content(self._get_asset_uri(node.external_asset))
        return tile

    def _get_asset_uri(self, index: int) -> str:
        asset = get_item(self._document.external_assets, index, "external asset")
        file = get_item(self._document.files, asset.file, "file")
        if file.buffer_view is None:
            return file.uri
        self._embedded_bytes += len(data := self._buffers.read_view(file.buffer_view))
        check_tile_limit(self._embedded_bytes, limits.MAX_FILE_BYTES, "bytes of embedded files")
        return "data:;base64," + base64.b64encode(data).decode()


def _get_georeference_transform(georeference: _Georeference | None) -> Floats:
    transform = np.eye(4)
    if georeference:
        longitude, latitude = np.radians([georeference.longitude, georeference.latitude])
        transform[:3, :3] = ellipsoid.compute_enu_axes(longitude, latitude).T @ _RIGHT_FORWARD_UP
        transform[:3, 3] = ellipsoid.to_ecef(longitude, latitude, georeference.height)
    return transform


def _translate_volume(shape: _Shape, transform: Floats) -> schema.Volume | None:
    """Return `None` for an unknown shape type, which then counts as always in view."""
    extensions, center = shape.extensions, transform[:3, 3]
    if region := extensions.region:
        west, east = region.minimum_longitude, region.maximum_longitude
        south, north = region.minimum_latitude, region.maximum_latitude
        return schema.Volume(region=[west, south, east, north, region.minimum_height, region.maximum_height])
    if extensions.s2:
        return schema.Volume(extensions=schema.VolumeExtensions(extensions.s2))
    if shape.type == "sphere":
        radius = shape.sphere.radius * compute_max_scales(transform)
        return schema.Volume(sphere=_to_checked_list(np.append(center, radius), "bounding volume"))
    if cylinder := extensions.cylinder:
        size = (2 * cylinder.maximum_radius, cylinder.height, 2 * cylinder.maximum_radius)
    elif shape.type == "box":
        size = shape.box.size
    else:
        return None
    half_axes = _RIGHT_FORWARD_UP @ (transform[:3, :3] * size).T / 2
    return schema.Volume(box=_to_checked_list(np.append(center, half_axes), "bounding volume"))


def _to_checked_list(values: Floats, name: str) -> list[float]:
    if not np.abs(values).max() <= limits.MAX_COORDINATE:
        raise DataError(f"a tile's {name} exceeds the limit of {limits.MAX_COORDINATE:g}")
    return values.ravel().tolist()


def _translate_template(uri: str) -> str:
    def rename_variable(match: re.Match[str]) -> str:
        if match[1] not in _TEMPLATE_VARIABLES:
            raise DataError(f"template URIs with metadata properties, such as {match[0]}, are not supported")
        return f"{{{_TEMPLATE_VARIABLES[match[1]]}}}"

    return re.sub(r"\{(\w+)\}", rename_variable, uri)
