"""Enforces the per-tile limits on a glTF file, first on its declared sizes and then on its decoded sizes."""

from dataclasses import dataclass

from viewer.core import limits
from viewer.formats import gltf_schema as schema
from viewer.formats.decoding import check_tile_limit
from viewer.formats.failures import FailureCollector
from viewer.formats.gltf import Gltf, InstancedPrimitive
from viewer.formats.gltf_splats import is_splat_primitive
from viewer.formats.points import check_point_count
from viewer.formats.splats import check_splat_count


@dataclass
class SizeCounter:
    """Accumulates the sizes of a tile's primitives, and raises `LimitError` when one exceeds its limit."""

    point_count: int = 0
    splat_count: int = 0
    splat_instance_count: int = 0
    mesh_element_count: int = 0

    def add_points(self, count: int) -> None:
        self.point_count += count
        check_point_count(self.point_count)

    def add_splats(self, count: int, instance_count: int) -> None:
        self.splat_count += count * instance_count
        check_splat_count(self.splat_count)
        # Each instance has its own coordinate frame, so it is packed separately.
        self.splat_instance_count += instance_count
        check_tile_limit(
            self.splat_instance_count, limits.MAX_TILE_SPLAT_SETS, "instances of splat primitives"
        )

    def add_mesh_elements(self, count: int) -> None:
        self.mesh_element_count += count
        check_tile_limit(
            self.mesh_element_count, limits.MAX_TILE_MESH_ELEMENTS, "vertices, triangles and lines"
        )


def check_declared_sizes(gltf: Gltf, primitives: list[InstancedPrimitive]) -> None:
    """Check a lower bound on the decoded size of `primitives`, so that no file within the limits fails."""
    size_counter = SizeCounter()
    for instanced in primitives:
        # A reference to a missing accessor is reported when the primitive is read.
        with FailureCollector().isolate("a primitive"):
            _add_declared_size(gltf, instanced, size_counter)


def _add_declared_size(gltf: Gltf, instanced: InstancedPrimitive, size_counter: SizeCounter) -> None:
    primitive, instance_count = instanced.primitive, len(instanced.transforms)
    position_accessor = primitive.attributes.get("POSITION")
    vertex_count = 0 if position_accessor is None else gltf.get_accessor(position_accessor).count
    index_count = vertex_count if primitive.indices is None else gltf.get_accessor(primitive.indices).count
    if is_splat_primitive(gltf, primitive):
        size_counter.add_splats(vertex_count, instance_count)
    elif not vertex_count or not instance_count:
        return
    elif primitive.mode == schema.POINTS:
        size_counter.add_points(index_count * instance_count)
    else:
        element_count = {schema.LINES: index_count // 2, schema.TRIANGLES: index_count // 3}.get(
            primitive.mode, index_count - 2
        )
        size_counter.add_mesh_elements(
            max(element_count, 0) + (vertex_count if primitive.indices is None else 0)
        )
