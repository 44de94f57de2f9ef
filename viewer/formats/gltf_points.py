"""Reads the POINTS primitives of a glTF file and merges them into one point cloud."""

import numpy as np

from viewer.core.arrays import Array
from viewer.formats.gltf import Gltf, InstancedPrimitive
from viewer.formats.gltf_features import FeatureReader
from viewer.formats.gltf_materials import MaterialReader, ResolvedMaterial, compute_vertex_colors
from viewer.formats.points import Points, check_point_count
from viewer.geo.srgb import to_srgb
from viewer.geo.transforms import transform_normals


def read_gltf_points(
    gltf: Gltf, material_reader: MaterialReader, feature_reader: FeatureReader, instanced: InstancedPrimitive
) -> Points:
    columns, indices = gltf.read_geometry(instanced.primitive)
    indices = None if instanced.primitive.extensions.draco else indices
    if indices is not None:
        columns = {name: column[indices] for name, column in columns.items()}
    transforms, instance_count = instanced.transforms, len(instanced.transforms)
    check_point_count(len(columns["POSITION"]) * instance_count)
    resolved = material_reader.read_material(instanced.primitive, load_texture=False)
    colors, is_lit = (
        _compute_colors(columns, resolved),
        "NORMAL" in columns and not resolved.material.is_unlit,
    )
    origin, positions = transforms[0, :3, 3], columns["POSITION"] @ transforms[:, :3, :3].mT
    positions[1:] += transforms[1:, None, :3, 3] - origin
    features = feature_reader.read_features(instanced, columns, indices)
    attributes = {
        name: _repeat_column(column, instance_count) for name, column in features.vertex_attributes.items()
    }
    for name, column in features.instance_attributes.items():
        attributes[name] = np.repeat(column, len(columns["POSITION"]), axis=0)
    return Points(
        positions.reshape(-1, 3),
        origin,
        None if colors is None else _repeat_column(colors, instance_count),
        transform_normals(columns["NORMAL"], transforms).reshape(-1, 3) if is_lit else None,
        attributes,
        feature_sets=features.feature_sets,
    )


def _repeat_column(column: Array, repeat_count: int) -> Array:
    return np.broadcast_to(column, (repeat_count, *column.shape)).reshape(-1, *column.shape[1:])


def _compute_colors(columns: dict[str, Array], resolved: ResolvedMaterial) -> Array | None:
    """Return sRGB and alpha bytes for each point, or `None` if neither vertices nor material have a color."""
    vertex_colors = columns.get("COLOR_0")
    if vertex_colors is None and resolved.base_color is None:
        return None
    linear = compute_vertex_colors(columns, resolved.base_color)
    # Bytes that are not marked as normalized are invalid in glTF. They are a scan's unconverted sRGB values.
    encoded = (
        linear.copy() if vertex_colors is not None and vertex_colors.dtype == np.uint8 else to_srgb(linear)
    )
    alpha, material = linear[:, 3], resolved.material
    encoded[:, 3] = {"MASK": alpha >= material.alpha_cutoff, "BLEND": alpha}.get(material.alpha_mode, 1)
    return np.broadcast_to(np.rint(encoded * 255).astype(np.uint8), (len(columns["POSITION"]), 4))


def merge_points(clouds: list[Points]) -> Points:
    """Concatenate `clouds`. A column that only some have is filled with white or zeros for the others."""
    if len(clouds) == 1:
        return clouds[0]

    def concatenate_columns(columns: list[Array | None], fill_value: int) -> Array | None:
        template = next((column for column in columns if column is not None), None)
        if template is None:
            return None
        return np.concatenate(
            [
                column
                if column is not None and column.shape[1:] == template.shape[1:]
                else np.full((len(cloud.positions), *template.shape[1:]), fill_value, template.dtype)
                for column, cloud in zip(columns, clouds, strict=True)
            ]
        )

    origin = clouds[0].origin
    names = dict.fromkeys(name for cloud in clouds for name in cloud.attributes)
    attributes = {
        name: concatenate_columns([cloud.attributes.get(name) for cloud in clouds], 0) for name in names
    }
    return Points(
        np.concatenate([cloud.positions + (cloud.origin - origin) for cloud in clouds]),
        origin,
        concatenate_columns([cloud.colors for cloud in clouds], 255),
        concatenate_columns([cloud.normals for cloud in clouds], 0),
        {name: column for name, column in attributes.items() if column is not None},
        feature_sets=clouds[0].feature_sets,
    )
