"""Detects meshes whose colors have baked lighting, such as photogrammetry, which few exporters declare."""

from dataclasses import replace

import numpy as np

from viewer.content.mesh_batches import MeshBatch
from viewer.core.arrays import Array, normalize_vectors

_SAMPLED_TRIANGLE_COUNT = 256
# Texture coordinates with a larger range repeat the texture, so it cannot depict the light at one position.
_MAX_ATLAS_RANGE = 1.1
_COPLANAR_COSINE = np.cos(np.radians(0.2))
# A modeled surface consists of polygons, so about half of its triangles are coplanar with the next one.
_MAX_COPLANAR_FRACTION = 0.25


def mark_baked_batches(batches: list[MeshBatch], is_detail_level: bool) -> list[MeshBatch]:
    """Return `batches` with `is_baked` and `is_unlit` set in the materials of those with baked lighting.

    `is_detail_level` is whether their tile replaces another tile's content, or is replaced.
    """
    return [
        replace(batch, material=replace(batch.material, is_baked=True, is_unlit=True))
        if batch.triangle_count and _is_baked(batch, is_detail_level)
        else batch
        for batch in batches
    ]


def _is_baked(batch: MeshBatch, is_detail_level: bool) -> bool:
    material = batch.material
    # The instances of a mesh stand in different light.
    if len(batch.instances) > 1:
        return False
    if material.is_unlit:
        return bool(material.texture) or _varies_within_triangles(batch, "color")
    if not material.texture or material.maps or not _has_atlas(batch):
        return False
    if not _sample_triangles(batch)["normal"].any():
        return True
    return is_detail_level and _is_irregular(batch)


def _has_atlas(batch: MeshBatch) -> bool:
    """Return whether the texture of `batch` neither repeats nor is a palette of flat colors."""
    uv_range = np.ptp(_sample_triangles(batch)["uv"], axis=(0, 1)).max()
    return bool(uv_range <= _MAX_ATLAS_RANGE) and _varies_within_triangles(batch, "uv")


def _varies_within_triangles(batch: MeshBatch, attribute: str) -> bool:
    values = _sample_triangles(batch)[attribute]
    return bool((values != values[:, :1]).any(axis=(1, 2)).mean() > 0.5)


def _is_irregular(batch: MeshBatch) -> bool:
    """Return whether the triangles of `batch` were reconstructed, and not split from polygons."""
    normals, next_normals = (
        normalize_vectors(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))
        for corners in (_sample_triangles(batch, offset)["position"].astype(float) for offset in (0, 1))
    )
    return bool(((normals * next_normals).sum(axis=1) > _COPLANAR_COSINE).mean() < _MAX_COPLANAR_FRACTION)


def _sample_triangles(batch: MeshBatch, offset: int = 0) -> Array:
    """Return the vertices of evenly spaced triangles, each `offset` later, by triangle and corner."""
    triangle_count = len(batch.indices)
    # An odd stride samples both halves of quads.
    rows = np.arange(0, triangle_count, (1 + triangle_count // _SAMPLED_TRIANGLE_COUNT) | 1)
    return batch.vertices.take(batch.indices[(rows + offset) % triangle_count])
