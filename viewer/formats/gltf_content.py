"""Decodes the primitives of a glTF file as points, splats and meshes."""

from dataclasses import replace

import msgspec
import numpy as np

from viewer.core import diagnostics
from viewer.core.arrays import Array, Bytes, Floats
from viewer.formats.gltf import Gltf, InstancedPrimitive
from viewer.formats.gltf_features import FeatureReader
from viewer.formats.gltf_limits import SizeCounter, check_declared_sizes
from viewer.formats.gltf_materials import MaterialReader
from viewer.formats.gltf_meshes import read_gltf_mesh
from viewer.formats.gltf_points import merge_points, read_gltf_points
from viewer.formats.gltf_schema import POINTS
from viewer.formats.gltf_splats import is_splat_primitive, read_gltf_splats
from viewer.formats.meshes import Mesh, PropertyTableReader
from viewer.formats.points import Points
from viewer.formats.splats import Splats, drop_invalid_splats
from viewer.formats.tiles import POINTS_Z_UP
from viewer.transport.source import File
from viewer.transport.uris import get_display_name

type ContentPart = Points | Splats | Mesh


def read_gltf(
    file: File,
    data: Bytes,
    up_axis: str,
    copies: Floats | None = None,
    copy_attributes: dict[str, Array] | None = None,
    read_tables: PropertyTableReader | None = None,
) -> list[ContentPart]:
    """Return the drawable parts of the glTF in `data`.

    A b3dm or i3dm tile passes the transforms of the model's `copies`, their `copy_attributes`, and
    `read_tables` for its batch table.
    """
    gltf = Gltf(file, data)
    material_reader, feature_reader = MaterialReader(gltf), FeatureReader(gltf)
    file_name = get_display_name(file.uri)
    read_tables = read_tables or feature_reader.read_property_tables
    has_only_points = all(
        primitive.mode == POINTS for mesh in gltf.document.meshes for primitive in mesh.primitives
    )
    if up_axis == POINTS_Z_UP and has_only_points:
        diagnostics.record_violation(
            "gltf-z-up", "py3dtiles wrote these points z-up, so other viewers draw them rotated by 90 degrees"
        )
    axis = "Z" if up_axis == POINTS_Z_UP and has_only_points else up_axis
    primitives = [
        instanced if copies is None else _replicate_instances(instanced, copies, copy_attributes or {})
        for instanced in gltf.iter_primitives(axis, 1 if copies is None else len(copies))
    ]
    check_declared_sizes(gltf, primitives)
    # Point primitives are merged if they have the same feature ID sets.
    clouds, parts, size_counter = dict[bytes, list[Points]](), list[ContentPart](), SizeCounter()
    for instanced in primitives:
        primitive, instance_count = instanced.primitive, len(instanced.transforms)
        if not instance_count:
            continue
        with gltf.failures.isolate("a primitive"):
            if is_splat_primitive(gltf, primitive):
                splats = read_gltf_splats(gltf, primitive)
                size_counter.add_splats(len(splats.positions), instance_count)
                splats = drop_invalid_splats(splats, file_name)
                parts += [replace(splats, transform=transform) for transform in instanced.transforms]
            elif "POSITION" not in primitive.attributes:
                continue
            elif primitive.mode == POINTS:
                cloud = read_gltf_points(gltf, material_reader, feature_reader, instanced)
                size_counter.add_points(len(cloud.positions))
                clouds.setdefault(msgspec.json.encode(cloud.feature_sets), []).append(cloud)
            else:
                parts.append(
                    mesh := read_gltf_mesh(gltf, material_reader, feature_reader, instanced, read_tables)
                )
                size_counter.add_mesh_elements(len(mesh.positions) + len(mesh.indices))
    gltf.failures.report(file_name, has_content=bool(clouds or parts))
    return [*(replace(merge_points(group), read_tables=read_tables) for group in clouds.values()), *parts]


def _replicate_instances(
    instanced: InstancedPrimitive, copies: Floats, attributes: dict[str, Array]
) -> InstancedPrimitive:
    """Return `instanced` with its instances repeated for each transform in `copies`."""
    instance_columns = {
        name: np.concatenate([column] * len(copies))
        for name, column in instanced.attributes.items()
        if len(copies)
    }
    copy_columns = {
        name: np.repeat(column, len(instanced.transforms), axis=0) for name, column in attributes.items()
    }
    transforms = (copies[:, None] @ instanced.transforms).reshape(-1, 4, 4)
    return replace(instanced, transforms=transforms, attributes=instance_columns | copy_columns)
