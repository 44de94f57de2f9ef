"""Decodes KHR_gaussian_splatting primitives, in the published layout and in draft layouts."""

from dataclasses import replace

import numpy as np

from viewer.core import diagnostics
from viewer.core.arrays import Array
from viewer.core.errors import DataError
from viewer.formats import gltf_schema as schema
from viewer.formats.gltf import Gltf
from viewer.formats.splats import SH_DEGREE_0, Harmonics, Splats, check_splat_count
from viewer.formats.spz import read_spz

SPLATTING_EXTENSION = "KHR_gaussian_splatting"
_ATTRIBUTE_PREFIX = f"{SPLATTING_EXTENSION}:"


def is_splat_primitive(gltf: Gltf, primitive: schema.Primitive) -> bool:
    if _find_spz_extension(primitive) or any(_ATTRIBUTE_PREFIX in name for name in primitive.attributes):
        return True
    accessors = {_strip_attribute_prefix(name): index for name, index in primitive.attributes.items()}
    if not {"ROTATION", "SCALE"} <= accessors.keys():
        return False
    # Any primitive may use these attribute names, so undeclared splats also need the expected mode and types.
    types = [gltf.get_accessor(accessors[name]).type for name in ("ROTATION", "SCALE")]
    return bool(primitive.extensions.splatting) or (
        primitive.mode == schema.POINTS and types == ["VEC4", "VEC3"]
    )


def read_gltf_splats(gltf: Gltf, primitive: schema.Primitive) -> Splats:
    # Inside glTF, an SPZ payload is in the node's coordinates, regardless of the axes that it declares.
    splats = (
        read_spz(gltf.buffers.read_view(spz.buffer_view))
        if (spz := _find_spz_extension(primitive))
        else _read_uncompressed_splats(gltf, primitive)
    )
    extension = primitive.extensions.splatting
    return replace(splats, is_linear=bool(extension and extension.color_space.startswith("lin_")))


def _find_spz_extension(primitive: schema.Primitive) -> schema.Spz | None:
    extensions = primitive.extensions
    containers = [extensions.splatting.extensions, extensions] if extensions.splatting else [extensions]
    return next(
        filter(
            None,
            (
                spz
                for container in containers
                for spz in (container.spz, container.older_spz, container.oldest_spz)
            ),
        ),
        None,
    )


def _strip_attribute_prefix(attribute: str) -> str:
    return attribute.removeprefix(_ATTRIBUTE_PREFIX).removeprefix("_")


def _read_uncompressed_splats(gltf: Gltf, primitive: schema.Primitive) -> Splats:
    columns = {
        _strip_attribute_prefix(name): values for name, values in gltf.read_geometry(primitive)[0].items()
    }

    def get_column(name: str, component_count: int) -> Array:
        if name not in columns or columns[name].shape[1] < component_count:
            raise DataError(f"the splats have no {name} attribute with {component_count} components")
        return columns[name][:, :component_count].astype(np.float32, copy=False)

    positions, scales = get_column("POSITION", 3), get_column("SCALE", 3)
    check_splat_count(len(positions))
    if "COLOR_0" in columns and columns["COLOR_0"].dtype.kind == "u":
        columns["COLOR_0"] = columns["COLOR_0"] / np.iinfo(columns["COLOR_0"].dtype).max
    has_degree_0 = "SH_DEGREE_0_COEF_0" in columns
    if not has_degree_0:
        diagnostics.record_violation(
            "splat-old-layout", "the splats use a draft layout of KHR_gaussian_splatting"
        )
    if has_log_scales := (scales < 0).any():
        diagnostics.record_violation("splat-log-scale", "SCALE contains logarithms, as in early drafts")
    coefficients: list[Array] = []
    for degree in (1, 2, 3):
        if f"SH_DEGREE_{degree}_COEF_0" not in columns:
            break
        coefficients += [get_column(f"SH_DEGREE_{degree}_COEF_{index}", 3) for index in range(2 * degree + 1)]
    return Splats(
        positions,
        get_column("ROTATION", 4),
        np.exp(scales) if has_log_scales else scales,
        get_column("OPACITY", 1)[:, 0]
        if "OPACITY" in columns or has_degree_0
        else get_column("COLOR_0", 4)[:, 3],
        0.5 + SH_DEGREE_0 * get_column("SH_DEGREE_0_COEF_0", 3) if has_degree_0 else get_column("COLOR_0", 3),
        Harmonics.from_values(np.stack(coefficients, axis=1))
        if coefficients
        else Harmonics.create_empty(len(positions)),
    )
