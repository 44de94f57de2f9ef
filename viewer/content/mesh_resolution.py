"""Measures the triangles and texels of a tile's meshes in layer-space units."""

import math
from dataclasses import dataclass

import numpy as np

from viewer.content.mesh_batches import MeshBatch
from viewer.core.arrays import Floats, compute_lengths

_SAMPLED_TRIANGLE_COUNT = 512


@dataclass(frozen=True)
class MeshResolution:
    area: float = 0
    triangle_size: float = 0
    """The leg of a right isosceles triangle of the mean area."""
    texel_size: float = math.inf
    """The median by surface area, which is infinite if most of the surface has no texture."""


@np.errstate(all="ignore")
def measure_resolution(batches: list[MeshBatch]) -> MeshResolution:
    """Estimate the resolution of `batches` from evenly spaced triangles of each."""
    batches = [batch for batch in batches if batch.triangle_count]
    if not batches:
        return MeshResolution()
    # An odd stride samples both halves of quads.
    stride = (1 + sum(len(batch.indices) for batch in batches) // _SAMPLED_TRIANGLE_COUNT) | 1
    samples = [batch.vertices.take(batch.indices[::stride]) for batch in batches]
    counts = np.array([len(sample) for sample in samples])
    corners = [
        sample["position"] @ batch.instances[len(batch.instances) // 2, :, :3].T
        for sample, batch in zip(samples, batches, strict=True)
    ]
    areas = compute_triangle_areas(np.concatenate(corners))
    represented_areas = areas * ([batch.triangle_count for batch in batches] / counts).repeat(counts)
    if not 0 < (area := float(represented_areas.sum())) < math.inf:
        return MeshResolution()

    uvs = np.concatenate([sample["uv"] for sample in samples]).astype(float)
    uv_areas = np.abs(np.linalg.det(uvs[:, 1:] - uvs[:, :1])) / 2
    texel_counts = uv_areas * np.repeat([_count_texels(batch) for batch in batches], counts)
    texel_areas = np.where(texel_counts > 0, areas / texel_counts, np.inf)
    order = texel_areas.argsort()
    median = order[np.searchsorted(represented_areas[order].cumsum(), area / 2)]
    triangle_count = sum(batch.triangle_count for batch in batches)
    return MeshResolution(area, math.sqrt(2 * area / triangle_count), math.sqrt(texel_areas[median]))


def compute_triangle_areas(corners: Floats) -> Floats:
    """Return the area of each triangle. `corners` is indexed by triangle, corner and axis."""
    edges = np.subtract(corners[:, 1:], corners[:, :1], dtype=float)
    return compute_lengths(np.cross(edges[:, 0], edges[:, 1])) / 2


def _count_texels(batch: MeshBatch) -> int:
    texture = batch.material.texture
    return math.prod(texture.image.pixels.shape[:2]) if texture else 0
