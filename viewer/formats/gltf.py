"""Reads the container, node hierarchy and accessors of a glTF file."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import Raw, Struct, structs

from viewer.core import diagnostics, limits
from viewer.core.arrays import Array, Bytes, Floats
from viewer.core.errors import DataError
from viewer.formats import extensions, gltf1
from viewer.formats import gltf_schema as schema
from viewer.formats.batch_table import COMPONENT_COUNTS
from viewer.formats.buffers import Buffers
from viewer.formats.decoding import (
    check_tile_limit,
    convert_value,
    decode_json,
    decode_octahedral,
    find_extension_names,
    get_item,
    replace_non_finite,
    view_array,
)
from viewer.formats.draco import decode_draco
from viewer.formats.failures import FailureCollector
from viewer.formats.features import find_free_feature_number, format_feature_name
from viewer.formats.glb import get_node_transform, split_glb
from viewer.formats.gltf_topology import CONNECTED_MODES, mark_restarts
from viewer.geo.transforms import UP_AXES, compose_transforms, create_axis_transform
from viewer.transport.source import File

_COMPONENT_TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5124: "<i4", 5125: "<u4", 5126: "<f4"}
_COMPONENT_TYPES |= {5130: "<f8", 5131: "<f2"}  # From glTF 2.1.
# Any other attribute is skipped if it cannot be read.
_REQUIRED_ATTRIBUTES = ("POSITION", "TRANSLATION", "ROTATION", "SCALE")
_STANDARD_WIDTHS = {
    "POSITION": (3,),
    "NORMAL": (3,),
    "COLOR_0": (3, 4),
    "TRANSLATION": (3,),
    "ROTATION": (4,),
    "SCALE": (3,),
}


@dataclass(frozen=True, eq=False)
class InstancedPrimitive:
    """A primitive with one transform per instance, to the tile's z-up coordinates."""

    primitive: schema.Primitive
    transforms: Floats
    attributes: dict[str, Array]
    feature_sets: Sequence[schema.FeatureSet] = ()
    """These are the instances' feature ID sets. Each has an `attribute` number."""


class _Collections(Struct):
    """The collections that are objects in glTF 1.0, and arrays in 2.0."""

    meshes: Raw = Raw()
    nodes: Raw = Raw()
    scenes: Raw = Raw()
    buffers: Raw = Raw()


class Gltf:
    """A parsed glTF document, with its buffers and the failures of its parts."""

    def __init__(self, file: File, data: Bytes) -> None:
        """Parse `data`, which is all of `file` or the glTF that it embeds."""
        text, binary = split_glb(data)
        text = replace_non_finite(text)
        if any(
            bytes(memoryview(raw)[:1]) == b"{"
            for raw in structs.astuple(decode_json(text, _Collections, "glTF"))
        ):
            diagnostics.record_violation(
                "gltf-1", "the glTF version is 1.0; 3D Tiles 1.0 and most viewers require 2.0"
            )
            self.document = convert_value(
                gltf1.upgrade_gltf1(decode_json(text, dict[str, Any], "glTF")), schema.Document, "glTF 1.0"
            )
        else:
            self.document = decode_json(text, schema.Document, "glTF")
        self.failures = FailureCollector()
        self.file = file
        self.buffers = Buffers(file, self.document.buffers, self.document.buffer_views, binary)
        self._column_cache: dict[tuple[str, int], Array] = {}
        if diagnostics.is_strict():
            diagnostics.record_extensions(
                *(used_extensions := find_extension_names(text)), *self.document.extensions_used
            )
            if undeclared := sorted(used_extensions - set(self.document.extensions_used)):
                diagnostics.record_violation(
                    "extension-not-declared", f"extensionsUsed lacks {', '.join(undeclared)}"
                )
        for name in self.document.extensions_required:
            if ("compression" in name or "quantiz" in name) and name not in extensions.SUPPORTED_EXTENSIONS:
                raise DataError(f"the extension {name} is not supported")
        extensions.record_ignored_extensions(self.document.extensions_required)

    def iter_primitives(self, up_axis: str, copy_count: int = 1) -> Iterator[InstancedPrimitive]:
        """Yield each primitive with its instances. Nodes that share a mesh become instances of it.

        The caller replicates the model `copy_count` times, which counts toward the instance limit.
        """
        nodes, transforms_by_mesh = list(self._iter_mesh_nodes(up_axis)), dict[int, list[Floats]]()
        instance_count = sum(
            self._count_instances(node) * len(self._get_primitives(mesh_index))
            for node, mesh_index, _ in nodes
        )
        check_tile_limit(instance_count * copy_count, limits.MAX_TILE_INSTANCES, "instances")
        for node, mesh_index, transform in nodes:
            if not (instancing := node.extensions.instancing):
                transforms_by_mesh.setdefault(mesh_index, []).append(transform)
            elif primitives := self._get_primitives(mesh_index):
                with self.failures.isolate(f"the instancing of mesh {mesh_index}"):
                    instances = self._read_instances(node, instancing, transform)
                    yield from (InstancedPrimitive(primitive, *instances) for primitive in primitives)
        for mesh_index, transforms in transforms_by_mesh.items():
            yield from (
                InstancedPrimitive(primitive, np.array(transforms), {})
                for primitive in self._get_primitives(mesh_index)
            )

    def read_geometry(self, primitive: schema.Primitive) -> tuple[dict[str, Array], Array | None]:
        """Return the vertex attributes of `primitive` by name, and its indices if it has any.

        Normalized integers become floats. The indices of a strip, loop or fan may include `RESTART_INDEX`.
        """
        decompressed, indices = dict[str, Array](), None
        if draco := primitive.extensions.draco:
            decompressed, indices = decode_draco(self.buffers.read_view(draco.buffer_view), draco.attributes)
        elif primitive.indices is not None:
            _check_zero_filled_rows(accessor := self.get_accessor(primitive.indices))
            indices = self._read_raw_values(accessor)
        columns = self._read_attributes(primitive.attributes, decompressed)
        if "POSITION" not in columns:
            raise DataError("a primitive has no POSITION")
        if indices is None:
            return columns, None
        vertex_count, vertex_indices = len(columns["POSITION"]), indices
        if primitive.mode in CONNECTED_MODES:
            is_declared = "KHR_mesh_primitive_restart" in self.document.extensions_used
            indices, vertex_indices = mark_restarts(indices, vertex_count, is_declared)
        _validate_indices(vertex_indices, vertex_count)
        return columns, indices.ravel()

    def undo_normalization(self, values: Array, accessor_index: int) -> Array:
        """Return the stored integers if `read_geometry` normalized `values`, or else `values`."""
        accessor = self.get_accessor(accessor_index)
        dtype = np.dtype(_get_dtype(accessor.component_type))
        if not accessor.normalized or dtype.kind == "f":
            return values
        return np.rint(values.astype(float) * np.iinfo(dtype).max).astype(dtype)

    def get_accessor(self, index: int) -> schema.Accessor:
        return get_item(self.document.accessors, index, "accessor")

    def _read_instances(
        self, node: schema.Node, instancing: schema.Instancing, transform: Floats
    ) -> tuple[Floats, dict[str, Array], list[schema.FeatureSet]]:
        columns, feature_sets = self._read_attributes(instancing.attributes, {}), []
        count, attributes = len(next(iter(columns.values()), [0])), get_custom_attributes(columns)
        for feature_set in (node.extensions.instance_features or schema.Features()).feature_ids:
            if feature_set.attribute is None:
                number = find_free_feature_number(attributes)
                attributes[format_feature_name(number)] = np.arange(count)
                feature_set = structs.replace(feature_set, attribute=number)
            feature_sets.append(feature_set)
        components = (columns.get(name) for name in ("TRANSLATION", "ROTATION", "SCALE"))
        return transform @ compose_transforms(count, *components), attributes, feature_sets

    def _get_primitives(self, mesh_index: int) -> list[schema.Primitive]:
        return get_item(self.document.meshes, mesh_index, "mesh").primitives

    def _count_instances(self, node: schema.Node) -> int:
        attributes = node.extensions.instancing.attributes if node.extensions.instancing else {}
        return max((self.get_accessor(index).count for index in attributes.values()), default=1)

    def _iter_mesh_nodes(self, up_axis: str) -> Iterator[tuple[schema.Node, int, Floats]]:
        """Yield each visible node that has a mesh, with the mesh index and the node's global transform."""
        document, root_transform = self.document, create_axis_transform(UP_AXES.get(up_axis, UP_AXES["Y"]))
        root_transform[:3, 3] = document.extensions.rtc.center
        if document.scenes:
            roots = get_item(document.scenes, document.scene, "scene").nodes
        else:
            children = {child for node in document.nodes for child in node.children}
            roots = [index for index in range(len(document.nodes)) if index not in children]
        queue, visited = [(index, root_transform) for index in roots], set[int]()
        for index, parent_transform in queue:
            if index in visited:
                raise DataError(f"node {index} is in a cycle, or has two parents")
            visited.add(index)
            node = get_item(document.nodes, index, "node")
            if (visibility := node.extensions.visibility) and not visibility.visible:
                continue
            if node.external_asset is not None:
                self.failures.record(
                    f"node {index}", DataError("external assets are not supported in a model")
                )
            transform = parent_transform @ get_node_transform(node)
            queue.extend((child, transform) for child in node.children)
            if node.mesh is not None:
                yield node, node.mesh, transform

    def _read_attributes(
        self, attributes: dict[str, int], decompressed: dict[str, Array]
    ) -> dict[str, Array]:
        """Read `attributes`, except those already `decompressed`. The required ones determine the length."""
        required = {name: attributes[name] for name in _REQUIRED_ATTRIBUTES if name in attributes}
        accessors = {name: self.get_accessor(index) for name, index in required.items()}
        counts = {
            len(decompressed[name]) if name in decompressed else accessor.count
            for name, accessor in accessors.items()
        }
        if len(counts) > 1:
            raise DataError(
                f"the attributes {', '.join(required)} have the lengths {sorted(counts)}; expected one length"
            )
        columns = dict[str, Array]()

        def has_no_data(name: str) -> bool:
            index, all_accessors = attributes[name], self.document.accessors
            return (
                name not in decompressed
                and index < len(all_accessors)
                and _count_zero_filled_rows(all_accessors[index]) > 0
            )

        # Attributes with data are read first, so that a wrong count is detected before zeros are allocated.
        for name in sorted(attributes, key=lambda name: (has_no_data(name), name not in required)):
            with nullcontext() if name in required else self.failures.isolate(f"attribute {name}"):
                accessor = self.get_accessor(attributes[name])
                count = len(decompressed[name]) if name in decompressed else accessor.count
                if counts and count not in counts:
                    raise DataError(f"the accessor count is {count:,}; expected {min(counts):,}")
                if not columns and name not in decompressed:
                    _check_zero_filled_rows(accessor)
                values = (
                    _dequantize_values(decompressed[name], accessor)
                    if name in decompressed
                    else self.read_accessor(name, attributes[name])
                )
                columns[name] = _validate_width(name, values, accessor)
                counts.add(count)
        return columns

    def read_accessor(self, name: str, index: int) -> Array:
        """Return accessor `index` as the attribute `name`. It is cached, since primitives may share it."""
        if (name, index) not in self._column_cache:
            values = self._read_raw_values(accessor := self.get_accessor(index))
            if name == "POSITION" and values.shape[1] == 3 and diagnostics.is_strict():
                _record_bounds_violations(values, accessor)
            self._column_cache[name, index] = _dequantize_values(values, accessor)
        return self._column_cache[name, index]

    def _read_raw_values(self, accessor: schema.Accessor) -> Array:
        check_tile_limit(accessor.count, 3 * limits.MAX_TILE_MESH_ELEMENTS, "rows of an accessor")
        dtype, buffers = _get_dtype(accessor.component_type), self.buffers
        if (width := COMPONENT_COUNTS.get(accessor.type)) is None:
            raise DataError(f"an accessor's type {accessor.type[:20]!r} is not supported")
        if accessor.buffer_view is None:
            values = np.zeros((accessor.count, width), dtype)
        else:
            data, stride = buffers.read_view(accessor.buffer_view), buffers.get_stride(accessor.buffer_view)
            values = view_array(
                data, accessor.byte_offset, accessor.count, width, dtype, "an accessor", stride
            )
        if sparse := accessor.sparse:
            index_type = _get_dtype(sparse.indices.component_type)
            sparse_indices, sparse_values = (
                view_array(
                    buffers.read_view(part.buffer_view),
                    part.byte_offset,
                    sparse.count,
                    *layout,
                    "sparse data",
                )
                for part, layout in ((sparse.indices, (1, index_type)), (sparse.values, (width, dtype)))
            )
            values = values.copy()
            values[_validate_indices(sparse_indices, len(values))] = sparse_values
        return values


def get_custom_attributes(columns: dict[str, Array]) -> dict[str, Array]:
    """Return the `columns` whose names start with an underscore, with that prefix removed."""
    return {
        name[1:]: column[:, 0] if column.shape[1] == 1 else column
        for name, column in columns.items()
        if name.startswith("_")
    }


def _validate_width(name: str, values: Array, accessor: schema.Accessor) -> Array:
    """Return `values` with a standard width. glTF 1.0 tools wrote normals as two octahedral integers."""
    width, dtype = values.shape[1], np.dtype(_get_dtype(accessor.component_type))
    if name == "NORMAL" and width == 2 and dtype.kind == "u":
        return decode_octahedral(values, 1 if accessor.normalized else np.iinfo(dtype).max)
    if width not in (expected_widths := _STANDARD_WIDTHS.get(name, (width,))):
        raise DataError(f"{name} has {width} components; expected {' or '.join(map(str, expected_widths))}")
    return values


def _get_dtype(component_type: int) -> str:
    if component_type not in _COMPONENT_TYPES:
        raise DataError(f"componentType is {component_type}; expected one of {list(_COMPONENT_TYPES)}")
    return _COMPONENT_TYPES[component_type]


def _count_zero_filled_rows(accessor: schema.Accessor) -> int:
    """Return the number of rows of `accessor` for which the file stores no data."""
    if accessor.buffer_view is not None:
        return 0
    return accessor.count - (accessor.sparse.count if accessor.sparse else 0)


def _check_zero_filled_rows(accessor: schema.Accessor) -> None:
    """Limit the rows of `accessor` without data, so that a small file cannot force a large allocation."""
    if (count := _count_zero_filled_rows(accessor)) > limits.MAX_ZERO_FILLED_ROWS:
        raise DataError(
            f"an accessor has {count:,} rows with no data, "
            f"which exceeds the limit of {limits.MAX_ZERO_FILLED_ROWS:,}"
        )


def _dequantize_values(values: Array, accessor: schema.Accessor) -> Array:
    """Apply the quantization matrix or the integer normalization of `accessor` to `values`."""
    if accessor.extensions and (quantization := accessor.extensions.quantization):
        matrix_order = values.shape[1] + 1
        if (size := len(quantization.decode_matrix)) != matrix_order**2:
            raise DataError(f"decodeMatrix has {size} elements; expected {matrix_order**2}")
        matrix = np.reshape(quantization.decode_matrix, (matrix_order, matrix_order))
        return values @ matrix[:-1, :-1] + matrix[-1, :-1]
    declared_dtype = np.dtype(_get_dtype(accessor.component_type))
    if not accessor.normalized or "f" in (values.dtype.kind, declared_dtype.kind):
        return values
    return np.maximum(values / np.float32(np.iinfo(declared_dtype).max), -1)


def _validate_indices(indices: Array, count: int) -> Array:
    """Return `indices` flattened. Raise `DataError` unless they are integers below `count`."""
    if indices.dtype.kind == "f":
        raise DataError(f"indices have the type {indices.dtype}; expected an integer type")
    if indices.size and not 0 <= indices.min() <= indices.max() < count:
        raise DataError(f"an index is out of range; expected 0 to {count - 1:,}")
    return indices.ravel()


def _record_bounds_violations(positions: Array, accessor: schema.Accessor) -> None:
    if len(accessor.min) != 3 or len(accessor.max) != 3 or None in accessor.min + accessor.max:
        diagnostics.record_violation("accessor-bounds", "POSITION has no min and max")
    elif len(positions):
        low, high = bounds = np.array([accessor.min, accessor.max], float)
        tolerance = 1e-4 * np.abs(bounds).max()
        if (positions < low - tolerance).any() or (positions > high + tolerance).any():
            diagnostics.record_violation("accessor-bounds", "POSITION has values outside its min and max")
