"""Reads the feature IDs and metadata of glTF primitives.

It implements EXT_mesh_features, EXT_instance_features and EXT_structural_metadata. Every feature ID set
becomes an attribute `FEATURE_ID_n`, whether the file stores it in vertices, in instances or in a texture, or
leaves it implicit.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from viewer.core.arrays import Array, Floats, Indices
from viewer.core.errors import DataError
from viewer.formats import gltf_schema as schema
from viewer.formats import metadata
from viewer.formats.decoding import convert_value, get_item
from viewer.formats.failures import FailureCollector
from viewer.formats.features import find_free_feature_number, format_feature_name
from viewer.formats.gltf import Gltf, InstancedPrimitive, get_custom_attributes
from viewer.formats.gltf_materials import get_sampler, get_texture_coordinates, read_image, select_image
from viewer.formats.meshes import TextureSampler, require_complete_tables

_CLAMP_TO_EDGE, _MIRRORED_REPEAT = 33071, 33648


@dataclass(frozen=True, eq=False)
class PrimitiveFeatures:
    vertex_attributes: dict[str, Array]
    instance_attributes: dict[str, Array]
    feature_sets: list[schema.FeatureSet]
    """Each has the `attribute` number under which its IDs are stored."""
    texture_samplers: list[TextureSampler]


class FeatureReader:
    def __init__(self, gltf: Gltf) -> None:
        self._gltf = gltf
        self._metadata = gltf.document.extensions.metadata or schema.Metadata()

    @cached_property
    def _schema(self) -> dict[str, Any]:
        return metadata.find_schema(self._metadata.schema, self._metadata.schema_uri, self._gltf.file)

    def read_property_tables(self) -> list[dict[str, Array]]:
        failures, buffers = FailureCollector(), self._gltf.buffers
        tables = [
            metadata.read_table(table, self._schema, buffers, failures)
            for table in self._metadata.property_tables
        ]
        return require_complete_tables(tables, failures)

    def read_features(
        self, instanced: InstancedPrimitive, columns: dict[str, Array], vertex_indices: Indices | None
    ) -> PrimitiveFeatures:
        """Return the features of `instanced`, whose vertex attributes are `columns`.

        `vertex_indices` has the file's index of each row, or is `None` if `columns` has all vertices.
        """
        primitive, failures = instanced.primitive, self._gltf.failures
        features = PrimitiveFeatures(get_custom_attributes(columns), dict(instanced.attributes), [], [])
        for feature_set in primitive.extensions.features.feature_ids:
            if feature_set.attribute is None:
                number = _find_free_number(features)
                feature_set = replace(feature_set, attribute=number)
                if texture := feature_set.texture:
                    read_id = partial(_decode_feature_id, format_feature_name(number))
                    features.texture_samplers.append(partial(self._sample_texture, texture, columns, read_id))
                else:
                    ids = np.arange(len(columns["POSITION"])) if vertex_indices is None else vertex_indices
                    features.vertex_attributes[format_feature_name(number)] = ids
            features.feature_sets.append(feature_set)
        _add_instance_features(features, instanced)
        for index in primitive.extensions.metadata.property_attributes:
            with failures.isolate(f"property attribute {index}"):
                self._add_property_attributes(index, primitive, columns, features.vertex_attributes)
        for index in primitive.extensions.metadata.property_textures:
            features.texture_samplers.append(partial(self._sample_property_texture, index, columns))
        return features

    def _add_property_attributes(
        self, index: int, primitive: schema.Primitive, columns: dict[str, Array], attributes: dict[str, Array]
    ) -> None:
        """Replace the raw `attributes` that properties refer to with the properties' values."""
        definition = get_item(self._metadata.property_attributes, index, "property attribute")
        for name, decoder in metadata.build_decoders(definition, self._schema).items():
            with self._gltf.failures.isolate(f"property {name!r}"):
                if (semantic := decoder.stored.attribute) not in columns:
                    raise DataError(f"the primitive has no attribute {semantic!r}")
                raw = self._gltf.undo_normalization(columns[semantic], primitive.attributes[semantic])
                values, raw_name = decoder.decode_attribute(raw), semantic.removeprefix("_")
                if not semantic.startswith("_FEATURE_ID_"):
                    attributes.pop(raw_name, None)
                if values.dtype.kind == "O":
                    # The codes of an enum stay available for coloring and for hiding classes.
                    attributes[raw_name.upper() if raw_name == name else raw_name] = raw[:, 0]
                attributes[name] = values

    def _sample_property_texture(
        self, index: int, columns: dict[str, Array], vertices: Indices, weights: Floats
    ) -> dict[str, Any]:
        definition = get_item(self._metadata.property_textures, index, "property texture")
        values = dict[str, Any]()
        for name, decoder in metadata.build_decoders(definition, self._schema).items():
            texture = convert_value(
                definition["properties"][name], schema.MetadataTexture, f"property {name!r}"
            )
            values |= self._sample_texture(
                texture, columns, partial(decoder.decode_texel, name), vertices, weights
            )
        return values

    def _sample_texture(
        self,
        texture_info: schema.MetadataTexture,
        columns: dict[str, Array],
        decode_bytes: Callable[[bytes], dict[str, Any]],
        vertices: Indices,
        weights: Floats,
    ) -> dict[str, Any]:
        """Decode the `texture_info.channels` of the texel nearest to the barycentric `weights`."""
        texture = get_item(self._gltf.document.textures, texture_info.index, "texture")
        if (image_index := select_image(texture)) is None:
            raise DataError(f"texture {texture_info.index} has no image")
        pixels, sampler = read_image(self._gltf, image_index).pixels, get_sampler(self._gltf, texture)
        u, v = np.nan_to_num(weights @ get_texture_coordinates(columns, texture_info)[vertices])
        height, width, _ = pixels.shape
        texel = pixels[_wrap_texel(v, height, sampler.wrap_t), _wrap_texel(u, width, sampler.wrap_s)]
        return decode_bytes(texel[texture_info.channels].tobytes())


def _add_instance_features(features: PrimitiveFeatures, instanced: InstancedPrimitive) -> None:
    """Add the instances' feature ID sets, renumbering those whose number a vertex set uses."""
    vertex_numbers = {other_set.attribute for other_set in features.feature_sets}
    for feature_set in instanced.feature_sets:
        number = feature_set.attribute
        if number is None or (ids := instanced.attributes.get(format_feature_name(number))) is None:
            continue
        if number in vertex_numbers or format_feature_name(number) in features.vertex_attributes:
            features.instance_attributes.pop(format_feature_name(number), None)
            number = _find_free_number(features)
            features.instance_attributes[format_feature_name(number)] = ids
        features.feature_sets.append(replace(feature_set, attribute=number))


def _find_free_number(features: PrimitiveFeatures) -> int:
    declared = (format_feature_name(other_set.attribute) for other_set in features.feature_sets)
    return find_free_feature_number([*features.vertex_attributes, *features.instance_attributes, *declared])


def _decode_feature_id(name: str, channel_bytes: bytes) -> dict[str, Any]:
    return {name: int.from_bytes(channel_bytes, "little")}


def _wrap_texel(coordinate: float, size: int, wrap_mode: int) -> int:
    if wrap_mode == _MIRRORED_REPEAT:
        coordinate = 1 - abs(coordinate % 2 - 1)
    elif wrap_mode != _CLAMP_TO_EDGE:
        coordinate %= 1
    return min(int(np.clip(coordinate, 0, 1) * size), size - 1)
