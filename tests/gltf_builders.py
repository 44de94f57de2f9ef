"""Builds glTF 1.0 models, glTF metadata and 3D Tiles 2.0 tilesets."""

import json
import struct

import numpy as np

from tests.builders import build_gltf_parts, pad_bytes

TILESET = "3DTILES_tileset"


def build_gltf1_glb(document, binary=b""):
    text = pad_bytes(json.dumps({"asset": {"version": "1.0"}, **document}).encode())
    return struct.pack("<4s4I", b"glTF", 1, 20 + len(text) + len(binary), len(text), 0) + text + binary


def build_gltf1_parts(attributes):
    """Return the glTF 1.0 document and buffer of one triangle fan. Accessors have their attributes' names."""
    source, binary = build_gltf_parts(attributes)
    document = {"accessors": {}, "bufferViews": {}, "buffers": {"binary_glTF": {"uri": "data:,"}}}
    for name, accessor, view in zip(attributes, source["accessors"], source["bufferViews"], strict=True):
        document["accessors"][name] = accessor | {"bufferView": name, "normalized": False}
        document["bufferViews"][name] = view | {"buffer": "binary_glTF"}
    primitive = {"mode": 6, "attributes": {name: name for name in attributes}}
    return document | {
        "meshes": {"mesh": {"primitives": [primitive]}},
        "nodes": {"node": {"meshes": ["mesh"]}},
        "scenes": {"scene": {"nodes": ["node"]}},
    }, binary


def append_buffer_view(document, binary, data):
    """Add `data` to `document` as a buffer view. Return the new binary chunk and the view's index."""
    views = document.setdefault("bufferViews", [])
    views.append({"buffer": 0, "byteOffset": len(binary), "byteLength": len(data)})
    return binary + pad_bytes(data, b"\0"), len(views) - 1


def add_property_table(document, binary, properties, columns):
    """Add a table with the class `properties` and the numeric `columns`. Return the new binary chunk."""
    stored = {}
    for name, column in columns.items():
        binary, view_index = append_buffer_view(document, binary, column.tobytes())
        stored[name] = {"values": view_index}
    table = {"class": add_class(document, properties), "count": len(next(iter(columns.values())))}
    get_metadata(document).setdefault("propertyTables", []).append(table | {"properties": stored})
    return binary


def add_class(document, properties):
    classes = get_metadata(document)["schema"]["classes"]
    classes[class_name := f"class{len(classes)}"] = {"properties": properties}
    return class_name


def get_metadata(document):
    extensions = document.setdefault("extensions", {})
    return extensions.setdefault("EXT_structural_metadata", {"schema": {"classes": {}}})


def declare_scalar(component_type, **options):
    return {"type": "SCALAR", "componentType": component_type, **options}


def build_tile_node(geometric_error=0, shape=0, extensions=None, **properties):
    tile = {TILESET: {"geometricError": geometric_error, "refine": "ADD"}}
    return {"boundingVolume": {"shape": shape}, "extensions": tile | (extensions or {}), **properties}


def build_gltf_tileset(nodes, uris=(), shapes=None, extensions=None):
    """Return a 3D Tiles 2.0 document. External asset n is `uris[n]`, and the default shape is a box."""
    return {
        "asset": {"version": "2.1"},
        "extensionsUsed": [TILESET, "3DTILES_implicit_tiling", "3DTILES_subtree"],
        "extensionsRequired": [TILESET],
        "extensions": {TILESET: {"geometricError": 1000}} | (extensions or {}),
        "scenes": [{"nodes": [0]}],
        "nodes": nodes,
        "shapes": shapes or [{"type": "box", "box": {"size": [40, 10, 80]}}],
        "files": [{"uri": uri, "mimeType": "model/gltf-binary"} for uri in uris],
        "externalAssets": [{"file": index} for index in range(len(uris))],
    }


def build_implicit_root(content_uri="{level}-{right}-{forward}.glb", **properties):
    tiling = {
        "contentUri": content_uri,
        "subtreeUri": "{level}.subtree.glb",
        "subdivisionScheme": "QUADTREE",
        "availableLevels": 2,
        "subtreeLevels": 2,
    }
    return build_tile_node(64, extensions={"3DTILES_implicit_tiling": tiling}, **properties)


def build_gltf_subtree_parts(content_bits, **tile_attributes):
    """Return the document and buffer of a subtree of five tiles, of which `content_bits` have content."""
    source, binary = build_gltf_parts(tile_attributes)
    document = {key: source[key] for key in ("buffers", "bufferViews", "accessors")}
    binary, view_index = append_buffer_view(document, binary, np.uint8(content_bits).tobytes())
    subtree = {
        "tileAvailability": {"constant": 1},
        "contentAvailability": {"bitstream": view_index},
        "childSubtreeAvailability": {"constant": 0},
        "tileAttributes": {name: index for index, name in enumerate(tile_attributes)},
    }
    return document | {"extensions": {"3DTILES_subtree": subtree}}, binary
