"""Converts the geometry and base colors of a glTF 1.0 document to glTF 2.0. Its shaders are ignored."""

from typing import Any

import numpy as np

from viewer.core.errors import DataError
from viewer.geo.srgb import to_linear

type Json = dict[str, Any]
_COLLECTIONS = (
    "accessors",
    "buffers",
    "bufferViews",
    "images",
    "materials",
    "meshes",
    "nodes",
    "samplers",
    "scenes",
    "textures",
)
_RENAMED_ATTRIBUTES = {"COLOR": "COLOR_0", "TEXCOORD": "TEXCOORD_0", "BATCHID": "_BATCHID"}
_GL_BLEND, _GL_CULL_FACE = 3042, 2884


def upgrade_gltf1(source: Json) -> Json:
    try:
        return _Upgrader(source).convert_document()
    except (KeyError, TypeError, AttributeError, ValueError, IndexError, OverflowError) as error:
        raise DataError(f"not a valid glTF 1.0: {type(error).__name__} {str(error)[:80]}") from error


class _Upgrader:
    """Converts one document. glTF 1.0 refers to objects by name, and glTF 2.0 by index."""

    def __init__(self, source: Json) -> None:
        self._source = source
        self._indices = {
            collection: {name: index for index, name in enumerate(source.get(collection) or {})}
            for collection in _COLLECTIONS
        }
        self._views = [
            self._resolve_references(view, buffer="buffers") for view in self._get_collection("bufferViews")
        ]

    def convert_document(self) -> Json:
        source = self._source
        embedded_names = ("binary_glTF", "KHR_binary_glTF")
        return {
            "accessors": [self._convert_accessor(accessor) for accessor in self._get_collection("accessors")],
            "bufferViews": self._views,
            "buffers": [
                {} if name in embedded_names else buffer
                for name, buffer in (source.get("buffers") or {}).items()
            ],
            "images": [self._convert_image(image) for image in self._get_collection("images")],
            "materials": [self._convert_material(material) for material in self._get_collection("materials")],
            "meshes": [
                {"primitives": [*map(self._convert_primitive, mesh.get("primitives", ()))]}
                for mesh in self._get_collection("meshes")
            ],
            "nodes": self._convert_nodes(),
            "samplers": self._get_collection("samplers"),
            "scenes": [
                {"nodes": self._get_indices("nodes", scene.get("nodes", ()))}
                for scene in self._get_collection("scenes")
            ],
            "scene": self._indices["scenes"].get(source.get("scene", ""), 0),
            "textures": [
                self._resolve_references(texture, source="images", sampler="samplers")
                for texture in self._get_collection("textures")
            ],
            "extensions": source.get("extensions", {}),
            "extensionsUsed": source.get("extensionsUsed", []),
        }

    def _get_collection(self, collection: str) -> list[Json]:
        return list((self._source.get(collection) or {}).values())

    def _get_indices(self, collection: str, names: Any) -> list[int]:
        return [self._indices[collection][name] for name in names]

    def _resolve_references(self, item: Json, **collections: str) -> Json:
        """Return `item` with indices for names. `collections` maps a key to the collection it refers to."""
        return item | {
            key: self._indices[collection][item[key]]
            for key, collection in collections.items()
            if key in item
        }

    def _convert_accessor(self, accessor: Json) -> Json:
        # In glTF 2.0 the stride belongs to the buffer view, so each accessor gets a copy of its view.
        view = self._views[self._indices["bufferViews"][accessor["bufferView"]]]
        self._views.append(view | {"byteStride": accessor.get("byteStride", 0)})
        return accessor | {"bufferView": len(self._views) - 1}

    def _convert_image(self, image: Json) -> Json:
        return self._resolve_references(
            image.get("extensions", {}).get("KHR_binary_glTF", image), bufferView="bufferViews"
        )

    def _convert_primitive(self, primitive: Json) -> Json:
        names = [_RENAMED_ATTRIBUTES.get(name, name) for name in primitive["attributes"]]
        attributes = dict(
            zip(names, self._get_indices("accessors", primitive["attributes"].values()), strict=True)
        )
        resolved = self._resolve_references(primitive, indices="accessors", material="materials")
        return resolved | {"attributes": attributes}

    def _convert_nodes(self) -> list[Json]:
        """Return the nodes, with a new child for each mesh. A glTF 1.0 node can have several meshes."""
        source_nodes, mesh_nodes = self._get_collection("nodes"), list[Json]()
        nodes = [
            node | {"children": self._get_indices("nodes", node.get("children", ()))} for node in source_nodes
        ]
        for node in nodes:
            for mesh in self._get_indices("meshes", node.get("meshes", ())):
                node["children"].append(len(source_nodes) + len(mesh_nodes))
                mesh_nodes.append({"mesh": mesh})
        return nodes + mesh_nodes

    def _convert_material(self, material: Json) -> Json:
        common = material.get("extensions", {}).get("KHR_materials_common", {})
        technique = self._source.get("techniques", {}).get(material.get("technique"), {})
        defaults = {
            name: parameter["value"]
            for name, parameter in technique.get("parameters", {}).items()
            if "value" in parameter
        }
        values = defaults | material.get("values", {}) | common.get("values", {})
        enabled_states = technique.get("states", {}).get("enable", ())
        base_color = values.get("diffuse", values.get("emission"))
        texture_names = [
            value
            for value in (base_color, *values.values())
            if isinstance(value, str) and value in self._indices["textures"]
        ]
        color = [*base_color, 1][:4] if isinstance(base_color, list) and not texture_names else [1, 1, 1, 1]
        alpha = color[3] * np.ravel(values.get("transparency", 1))[0]
        # glTF 1.0 shaders output colors without conversion, so the values are sRGB.
        pbr: Json = {"baseColorFactor": [*to_linear(np.array(color[:3], float)).tolist(), float(alpha)]}
        if texture_names:
            pbr["baseColorTexture"] = {"index": self._indices["textures"][texture_names[0]]}
        return {
            "pbrMetallicRoughness": pbr,
            "alphaMode": "BLEND" if _GL_BLEND in enabled_states or common.get("transparent") else "OPAQUE",
            "doubleSided": bool(common.get("doubleSided")) if common else _GL_CULL_FACE not in enabled_states,
            "extensions": {"KHR_materials_unlit": {}} if common.get("technique") == "CONSTANT" else {},
        }
