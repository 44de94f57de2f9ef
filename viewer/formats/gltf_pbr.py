"""Reads the metallic-roughness factors and the maps of a glTF material. A broken one is left out."""

from dataclasses import replace
from typing import Any

import numpy as np

from viewer.core.arrays import Array, Floats
from viewer.formats import gltf_schema as schema
from viewer.formats.decoding import convert_value
from viewer.formats.failures import FailureCollector
from viewer.formats.gltf_materials import MaterialReader, ResolvedMaterial, get_texture_coordinates
from viewer.formats.meshes import MapType, Material, MaterialMap


def read_pbr_material(
    reader: MaterialReader, resolved: ResolvedMaterial, columns: dict[str, Array], failures: FailureCollector
) -> tuple[Material, dict[MapType, Floats]]:
    """Return the material of `resolved` with its factors and maps, and their coordinates from `columns`."""
    material, declared = resolved.material, resolved.declared
    if material.is_unlit:
        return material, {}
    pbr, maps, map_uvs = declared.pbr_metallic_roughness, list[MaterialMap](), dict[MapType, Floats]()
    declared_maps = {
        MapType.METALLIC_ROUGHNESS: pbr.metallic_roughness_texture,
        MapType.NORMAL: declared.normal_texture,
        MapType.OCCLUSION: declared.occlusion_texture,
        MapType.EMISSIVE: declared.emissive_texture if any(declared.emissive_factor) else None,
    }
    has_uvs = any(name.startswith("TEXCOORD_") for name in columns)
    for map_type, value in declared_maps.items():
        if value is None or not has_uvs:
            continue
        name = map_type.name.lower().replace("_", "-")
        with failures.isolate(f"the {name} map"):
            info = value if map_type == MapType.EMISSIVE else convert_value(value, schema.MapInfo, "a map")
            uvs = get_texture_coordinates(columns, info)
            if texture := reader.read_texture(info.index):
                maps.append(MaterialMap(map_type, texture, _get_strength(map_type, info)))
                map_uvs[map_type] = uvs
    material = replace(material, maps=tuple(maps))
    # Without its map, an emissive factor would apply to the whole surface.
    if declared.emissive_texture is None or MapType.EMISSIVE in map_uvs:
        red, green, blue = map(_clamp_factor, declared.emissive_factor)
        material = replace(material, emission=(red, green, blue))
    with failures.isolate("a material's factor"):
        metallic = _read_factor(pbr.metallic_factor, "metallicFactor")
        roughness = _read_factor(pbr.roughness_factor, "roughnessFactor")
        material = replace(material, metallic=metallic, roughness=roughness)
    return material, map_uvs


def _get_strength(map_type: MapType, info: schema.MapInfo) -> float:
    if map_type == MapType.NORMAL:
        return info.scale
    return _clamp_factor(info.strength) if map_type == MapType.OCCLUSION else 1


def _read_factor(value: Any, name: str) -> float:
    return 1 if value is None else _clamp_factor(convert_value(value, float, name))


def _clamp_factor(value: float) -> float:
    return 0 if np.isnan(value) else min(max(value, 0), 1)
