"""Packs meshes for the GPU: one batch, and so one draw call, for each material in a tile."""

from dataclasses import dataclass, replace

import numpy as np

from viewer.content.shared_sizes import SharedSizes
from viewer.content.validation import validate_coordinates
from viewer.core import limits
from viewer.core.arrays import Array, Floats, normalize_vectors
from viewer.core.errors import DataError
from viewer.formats.meshes import MapType, Material, Mesh
from viewer.geo.transforms import transform_normals

VERTEX_DTYPE = np.dtype([("position", "f4", 3), ("normal", "i2", 4), ("uv", "f4", 2), ("color", "u2", 4)])
MAPPED_VERTEX_DTYPE = np.dtype([*VERTEX_DTYPE.descr, ("map_uvs", "f4", (len(MapType), 2))])
"""The vertices of a material with maps, each of which can have its own texture coordinates."""
_IDENTITY_INSTANCE = np.eye(4, dtype=np.float32)[None, :3]


@dataclass(frozen=True, eq=False)
class MeshBatch:
    """Each of `instances` is a 3x4 matrix that maps `vertices` to layer-space offsets from `origin`."""

    origin: Floats
    vertices: Array
    indices: Array
    instances: Floats
    material: Material

    @property
    def triangle_count(self) -> int:
        return len(self.indices) * len(self.instances) * (self.indices.shape[1] == 3)

    @property
    def is_plain(self) -> bool:
        """Whether it is one opaque instance with white vertices, as photogrammetry is."""
        is_single = len(self.instances) == 1 and self.material.alpha_mode == "OPAQUE"
        return is_single and bool((self.vertices["color"].view(np.int64) == -1).all())

    def sample_positions(self) -> Floats:
        """Return a sample of the layer-space positions that includes the extreme ones."""
        positions = self.vertices["position"]
        vertex_indices = np.append(
            np.arange(0, len(positions), 1 + len(positions) // 300),
            [positions.argmin(0), positions.argmax(0)],
        )
        offsets = self.instances[..., 3]
        instance_indices = np.append(
            np.arange(0, len(offsets), 1 + len(offsets) // 30), [offsets.argmin(0), offsets.argmax(0)]
        )
        instances = self.instances[instance_indices if len(offsets) > 1 else slice(None)]
        sample = positions[vertex_indices] @ instances[..., :3].mT + instances[:, None, :, 3]
        return sample.reshape(-1, 3) + self.origin


def pack_meshes(meshes: list[Mesh], transform: Floats) -> list[MeshBatch]:
    """Return the batches of `meshes`, which `transform` maps to layer space."""
    batches: list[MeshBatch] = []
    mergeable: dict[tuple[Material, int], list[MeshBatch]] = {}
    for mesh in meshes:
        transforms = transform @ mesh.instance_transforms
        validate_coordinates(transforms, "a transform")
        # A mirrored instance faces inward unless its winding order is reversed.
        is_mirrored = np.linalg.det(transforms[:, :3, :3]) < 0
        for group, winding in ((transforms[~is_mirrored], 1), (transforms[is_mirrored], -1)):
            if len(group) and len(mesh.indices):
                batch = _create_batch(mesh, group, mesh.indices[:, ::winding])
                # Blended batches stay separate, so that they can be sorted.
                if len(group) == 1 and batch.material.alpha_mode != "BLEND":
                    mergeable.setdefault((batch.material, mesh.indices.shape[1]), []).append(batch)
                else:
                    batches.append(batch)
    batches += map(_merge_batches, mergeable.values())
    if (triangle_count := sum(batch.triangle_count for batch in batches)) > limits.MAX_TILE_TRIANGLES:
        raise DataError(
            f"with its instances, it has {triangle_count:,} triangles, "
            f"past the limit of {limits.MAX_TILE_TRIANGLES:,} triangles in one tile"
        )
    return batches


def compute_gpu_bytes(batches: list[MeshBatch]) -> int:
    """Return the GPU memory of `batches` if no other tile shares their textures."""
    buffer_bytes = sum(
        batch.vertices.nbytes + batch.indices.nbytes + batch.instances.nbytes for batch in batches
    )
    return buffer_bytes + sum(get_texture_sizes(batches).values())


def get_texture_sizes(batches: list[MeshBatch]) -> SharedSizes:
    """Return the bytes of each texture of `batches`, including mipmaps, by `Texture.key`."""
    textures = (texture for batch in batches for texture in batch.material.textures)
    return {texture.key: texture.image.pixels.nbytes * 4 // 3 for texture in textures}


def _create_batch(mesh: Mesh, transforms: Floats, indices: Array) -> MeshBatch:
    positions = np.array(mesh.positions.T, float, order="C")
    validate_coordinates(positions, "a position")
    local_center = (positions.min(axis=1) + positions.max(axis=1)) / 2
    positions -= local_center[:, None]
    centers = transforms[:, :3, :3] @ local_center + transforms[:, :3, 3]
    origin, normals = centers.mean(axis=0), mesh.normals
    translations = (centers - origin)[..., None]
    instances = np.concatenate([transforms[:, :3, :3], translations], axis=2).astype(np.float32)
    if len(transforms) == 1:
        positions, instances = np.einsum("ij,jn->in", transforms[0, :3, :3], positions), _IDENTITY_INSTANCE
        normals = None if normals is None else transform_normals(normals, transforms[0])
    vertices = np.zeros(len(mesh.positions), MAPPED_VERTEX_DTYPE if mesh.material.maps else VERTEX_DTYPE)
    vertices["position"], vertices["color"] = positions.T, mesh.colors * 65535 + 0.5
    if normals is not None:
        vertices["normal"][:, :3] = np.nan_to_num(normalize_vectors(normals)) * 32767
    if mesh.uvs is not None:
        vertices["uv"] = mesh.uvs
    for map_type, uvs in mesh.map_uvs.items():
        vertices["map_uvs"][:, map_type] = uvs
    indices = np.ascontiguousarray(indices, np.uint32)
    return MeshBatch(origin, vertices, indices, instances, _get_effective_material(mesh))


def _get_effective_material(mesh: Mesh) -> Material:
    """Return the material of `mesh`. Exporters often mark opaque meshes as blended or masked."""
    material = mesh.material
    has_alpha = mesh.colors[:, 3].min() < 1 or (material.texture and material.texture.image.has_alpha)
    if has_alpha and material.alpha_mode in ("BLEND", "MASK"):
        return material
    return replace(material, alpha_mode="OPAQUE")


def _merge_batches(batches: list[MeshBatch]) -> MeshBatch:
    origin = batches[0].origin
    for batch in batches[1:]:
        batch.vertices["position"] += batch.origin - origin
    starts = np.cumsum([0, *(len(batch.vertices) for batch in batches)]).tolist()
    indices = np.concatenate([batch.indices + start for batch, start in zip(batches, starts, strict=False)])
    vertices = np.concatenate([batch.vertices for batch in batches])
    return replace(batches[0], vertices=vertices, indices=indices)
