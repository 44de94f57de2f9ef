"""Computes the error that determines when a tile is refined."""

import numpy as np

from viewer.core.arrays import Floats, Indices
from viewer.streaming.tree import TileTree

AUTOMATIC_SSE = 16
_MAX_SPACING_PX = 1.2
_MAX_TEXEL_PX = 1
_MAX_TRIANGLE_PX = 3
# Texels that span more triangles are a palette, and do not indicate detail.
_MAX_TEXEL_TRIANGLE_RATIO = 2
# A mesh with few triangles and texels may be exact, so below this size SSE 1 limits its refinement.
_MIN_MESH_PX = 128
_MAX_GROUP_RADIUS_PX = 4
# The minimum area, divided by the squared radius of its volume, of a mesh that covers its whole tile.
_MIN_COVERAGE = 0.25


def compute_relative_errors(
    tree: TileTree, tiles: Indices, sse: float | None, automatic_sse: float = AUTOMATIC_SSE
) -> Floats:
    """Return, for each of `tiles`, the world length that requires refinement once it exceeds a pixel.

    A fixed `sse` uses only the geometric error. With None, measured sizes count as well, and the
    geometric error is allowed `automatic_sse` pixels.
    """
    declared = tree.errors[tiles]
    if sse is not None:
        return declared / sse
    spacings = tree.spacings[tiles]
    errors = declared / automatic_sse
    if len(meshes := tree.mesh_areas[tiles].nonzero()[0]):
        errors[meshes] = _compute_mesh_errors(tree, tiles[meshes], automatic_sse)
    if len(groups := tree.is_group[tiles].nonzero()[0]):
        # Nothing is drawn for an unrefined group, so it may omit only what is too small to notice.
        radii = tree.volumes[tiles[groups]].radii
        errors[groups] = np.maximum(declared[groups], radii / _MAX_GROUP_RADIUS_PX)
    return np.maximum(errors, np.where(np.isfinite(spacings), spacings, 0) / _MAX_SPACING_PX)


def _compute_mesh_errors(tree: TileTree, tiles: Indices, automatic_sse: float) -> Floats:
    declared, areas = tree.errors[tiles], tree.mesh_areas[tiles]
    triangle_sizes, texel_sizes = tree.triangle_sizes[tiles], tree.texel_sizes[tiles]
    is_textured = texel_sizes < _MAX_TEXEL_TRIANGLE_RATIO * triangle_sizes
    measured = np.where(is_textured, texel_sizes / _MAX_TEXEL_PX, triangle_sizes / _MAX_TRIANGLE_PX)
    measured = np.minimum(measured, np.maximum(declared, np.sqrt(areas) / _MIN_MESH_PX))
    # A textured surface that covers its tile is a simplified capture, whose error is within a triangle.
    is_capture = is_textured & (areas > _MIN_COVERAGE * tree.volumes[tiles].radii ** 2)
    geometric = np.where(is_capture, np.minimum(declared, triangle_sizes), declared)
    return np.maximum(measured, geometric / automatic_sse)
