"""Computes the effective point spacing of each tile, given the other tiles that are drawn with it."""

from typing import NamedTuple

import numpy as np

from viewer.core.arrays import Floats, Mask
from viewer.streaming.traversal import Traversal
from viewer.streaming.tree import READ, TileTree

_SAME_SURFACE_FRACTION = 0.25
# The fraction of its parent's area that a child must sample. A patchy parent has parts that no child refines.
_COVERING_FRACTION, _PATCHY_COVERING_FRACTION = 0.25, 0.85
# A surface that is sparser than this, relative to a tile's typical points, has sparse pages.
_SPARSE_RATIO = 1.5
_MAX_REFINEMENT = 3.5
# A tile is patchy if its sparse pages add this much to its area.
_PATCHY_AREA_RATIO = 1.04


class DrawnSpacings(NamedTuple):
    """Each array has a value for each tile of a traversal."""

    typical: Floats
    finest: Floats
    """The finest spacing at or below the tile, to which the typical points of an ADD parent shrink."""
    sparse_limits: Floats
    """The maximum spacing of a sparse page, because an ancestor already closes the surface at that size."""
    coarsest: Floats
    """The spacing that closes the tile's whole surface, to which an ADD parent's sparse pages shrink."""


def compute_drawn_spacings(
    tree: TileTree, traversal: Traversal, is_available: Mask, is_drawn: Mask
) -> DrawnSpacings:
    tiles, parents = traversal.tiles, traversal.parents
    is_read, measured = tree.states[tiles] == READ, tree.spacings[tiles]
    measured[~is_read | (measured <= 0)] = np.inf
    # Noise above a scan has tiles of its own, and would be drawn too large at its own spacing.
    is_scattered = tree.is_scattered[tiles] & is_read & np.isfinite(measured)
    for level in traversal.levels[1:] * bool(is_scattered.any()):
        np.minimum(measured[level], measured[parents[level]], out=measured[level], where=is_scattered[level])
    # A parent is usually a subsample of its children, but it may be the ground under a child's roof.
    areas = tree.point_areas[tiles] * is_read
    parent_inside, parent_near = tree.parent_areas.take(tiles, axis=0).T
    lies_on_parent = (parent_near > _SAME_SURFACE_FRACTION * areas) | ~is_read[parents]
    sparse = np.where(is_drawn & is_read, tree.sparse_spacings[tiles], np.inf)
    is_uneven = is_drawn & (sparse > tree.spacings[tiles])
    typical_areas = tree.point_counts[tiles] * np.where(np.isfinite(measured), measured, 0) ** 2
    is_patchy = is_uneven & (areas > _PATCHY_AREA_RATIO * typical_areas)
    min_fractions = np.where(is_patchy[parents], _PATCHY_COVERING_FRACTION, _COVERING_FRACTION)
    covers_parent = (areas >= min_fractions * parent_inside) | ~is_read

    densities, inherited = is_available / measured**2, np.zeros(len(tiles))
    additive_densities = densities * tree.is_additive[tiles]
    for level in traversal.levels[1:] * bool(additive_densities.any()):
        inherited[level] = (inherited[parents[level]] + additive_densities[parents[level]]) * lies_on_parent[
            level
        ]
    with np.errstate(divide="ignore"):
        spacings = 1 / np.sqrt(densities + inherited)
    # A leaf that has no spacing of its own refines its parent's surface, so it is no coarser than that.
    spacings = np.where(np.isinf(spacings) & (parents >= 0) & lies_on_parent, measured[parents], spacings)

    finest, min_spacings = np.where(is_drawn, spacings, np.inf), np.where(covers_parent, 0, np.inf)
    for level in reversed(traversal.levels[1:]):
        finest[level] = propagated = np.maximum(finest[level], min_spacings[level])
        np.minimum.at(finest, parents[level], propagated)
    # An octree cell that barely intersects a surface holds a few scattered points of it. They are far sparser
    # than their parent's, yet lie among their siblings', and would be too large at their own spacing.
    is_grazing = (parents >= 0) & lies_on_parent & (measured > 2 * measured[parents])
    typical = np.where(is_grazing, np.minimum(finest[parents], spacings), spacings)

    limits, coarsest = np.full((2, len(tiles)), np.inf)
    if is_uneven.any():
        closing_spacings = np.where(
            additive_densities > 0, np.maximum(sparse, _SPARSE_RATIO * measured), np.inf
        )
        for level in traversal.levels[1:]:
            parent_limits = np.minimum(limits[parents[level]], closing_spacings[parents[level]])
            limits[level] = np.where(lies_on_parent[level], parent_limits, np.inf)
        # A child that is far denser than its parent's sparse surface holds some other surface.
        # The empty root of an external tileset propagates the values of its children.
        is_other_surface = np.isfinite(sparse[parents]) & (sparse < sparse[parents] / _MAX_REFINEMENT)
        is_same_surface = covers_parent & ~is_other_surface
        coarsest, child_maxima = np.minimum(sparse, limits), np.zeros(len(tiles))
        for level in reversed(traversal.levels[1:]):
            capped = np.where(
                child_maxima[level] > 0, np.minimum(coarsest[level], child_maxima[level]), coarsest[level]
            )
            coarsest[level] = np.where(is_same_surface[level], capped, np.inf)
            np.maximum.at(child_maxima, parents[level], np.where(np.isfinite(coarsest[level]), capped, 0))
    return DrawnSpacings(typical, finest, limits, coarsest)
