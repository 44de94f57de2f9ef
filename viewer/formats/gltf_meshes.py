"""Reads glTF primitives of triangles or lines."""

from dataclasses import replace

import numpy as np

from viewer.core import limits
from viewer.core.arrays import Array, Indices
from viewer.core.errors import DataError
from viewer.formats import gltf_schema as schema
from viewer.formats.gltf import Gltf, InstancedPrimitive
from viewer.formats.gltf_features import FeatureReader
from viewer.formats.gltf_materials import MaterialReader, compute_vertex_colors, get_texture_coordinates
from viewer.formats.gltf_pbr import read_pbr_material
from viewer.formats.gltf_topology import assemble_elements
from viewer.formats.meshes import Mesh, PropertyTableReader

# Sorting an index takes about as long as scanning this many vertices.
_SORT_COST = 16


def read_gltf_mesh(
    gltf: Gltf,
    material_reader: MaterialReader,
    feature_reader: FeatureReader,
    instanced: InstancedPrimitive,
    read_tables: PropertyTableReader,
) -> Mesh:
    primitive = instanced.primitive
    columns, indices = gltf.read_geometry(primitive)
    resolved = material_reader.read_material(
        primitive, load_texture=any(name.startswith("TEXCOORD_") for name in columns)
    )
    if indices is None:
        indices = np.arange(len(columns["POSITION"]))
    elements = assemble_elements(indices, schema.TRIANGLES if primitive.extensions.draco else primitive.mode)
    columns, elements, vertex_indices = _drop_unused_vertices(columns, elements)
    if not _are_positions_valid(columns["POSITION"]):
        elements = _drop_invalid_elements(gltf, columns["POSITION"], elements)
        original_indices = np.arange(len(columns["POSITION"])) if vertex_indices is None else vertex_indices
        columns, elements, kept_indices = _drop_unused_vertices(columns, elements)
        vertex_indices = original_indices[kept_indices]
    material, map_uvs = read_pbr_material(material_reader, resolved, columns, gltf.failures)
    uvs = None
    if resolved.texture_info and material.texture:
        with gltf.failures.isolate("a texture"):
            uvs = get_texture_coordinates(columns, resolved.texture_info)
    features = feature_reader.read_features(instanced, columns, vertex_indices)
    return Mesh(
        columns["POSITION"],
        elements,
        compute_vertex_colors(columns, resolved.base_color),
        replace(material, texture=None) if uvs is None and material.texture else material,
        instanced.transforms,
        columns.get("NORMAL"),
        uvs,
        features.vertex_attributes,
        features.instance_attributes,
        read_tables,
        features.feature_sets,
        features.texture_samplers,
        map_uvs,
    )


def _are_positions_valid(positions: Array) -> bool:
    return bool(
        positions.min(initial=0) >= -limits.MAX_COORDINATE
        and positions.max(initial=0) <= limits.MAX_COORDINATE
    )


def _drop_invalid_elements(gltf: Gltf, positions: Array, elements: Array) -> Array:
    is_valid = (np.abs(positions) <= limits.MAX_COORDINATE).all(axis=1)[elements].all(axis=1)
    error = DataError(f"a position is not a number, or exceeds the limit of {limits.MAX_COORDINATE:g}")
    if not is_valid.any():
        raise error
    gltf.failures.record(
        f"a part of a mesh ({np.count_nonzero(~is_valid):,} of {len(elements):,} elements)", error
    )
    return elements[is_valid]


def _drop_unused_vertices(
    columns: dict[str, Array], indices: Array
) -> tuple[dict[str, Array], Array, Indices | None]:
    """Return the used rows of `columns`, the renumbered `indices`, and the rows' old indices if any changed.

    Primitives may share one vertex buffer, and each may use only a part of it.
    """
    vertex_count = len(columns["POSITION"])
    if indices.size * _SORT_COST < vertex_count:
        kept_indices, renumbered = np.unique(indices, return_inverse=True)
    else:
        is_used = np.zeros(vertex_count, bool)
        is_used[indices] = True
        if is_used.all():
            return columns, indices, None
        kept_indices, renumbered = np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[indices]
    return (
        {name: column[kept_indices] for name, column in columns.items()},
        renumbered.reshape(indices.shape),
        kept_indices,
    )
