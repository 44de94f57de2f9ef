"""Decides which layers are *captures*, whose baked meshes already show their own shadows.

The baked meshes of a capture cast shadows on all other content. They receive shadows from all content except
the baked meshes of captures, so that neither a coarse level nor a second survey of a site darkens them.
"""

from dataclasses import dataclass

import numpy as np

from viewer.core.arrays import Indices, Mask
from viewer.streaming.layer import Layer
from viewer.streaming.selection import Selection
from viewer.streaming.tree import TileTree

_MAX_MODEL_RADIUS_RATIO = 0.5


@dataclass(frozen=True)
class CaptureLayers:
    keys: frozenset[int] = frozenset()
    is_self_shadowed: bool = False
    """Whether captures receive their own shadows too, for a study of the shadows at a time of day."""

    def contains_tiles(self, tree: TileTree, tiles: Indices) -> Mask:
        """Return which of `tiles` have baked meshes of a capture."""
        if not self.keys:
            return np.zeros(len(tiles), bool)
        return tree.has_baked_meshes[tiles] & np.isin(tree.layers[tiles], list(self.keys))

    def has_other_content(self, tree: TileTree, tiles: Indices) -> bool:
        """Return whether `tiles` have any content besides the baked meshes of captures."""
        tiles = tiles[tree.costs[tiles] > 0]
        return not (self.contains_tiles(tree, tiles) & tree.is_fully_baked[tiles]).all()

    def needs_own_maps(self, tree: TileTree, selection: Selection, casters: list[Selection]) -> bool:
        """Return whether `selection` has a capture that must be shadowed by only a part of `casters`."""
        if self.is_self_shadowed or not self.contains_tiles(tree, selection.tiles).any():
            return False
        return any(self.has_other_content(tree, each.tiles) for each in casters)


def find_capture_layers(
    tree: TileTree, layers: list[Layer], visible_tiles: Indices, is_self_shadowed: bool
) -> CaptureLayers:
    """Return all of `layers` except the models that stand on a larger layer with baked `visible_tiles`.

    A model is a layer that has a placement or only one tile. It must shade the site even if it is baked.
    """
    baked_keys = set(tree.layers[visible_tiles[tree.has_baked_meshes[visible_tiles]]].tolist())
    if not baked_keys:
        return CaptureLayers()
    radii = {layer.key: float(layer.bulk.radii[0]) for layer in layers}
    max_model_radius = _MAX_MODEL_RADIUS_RATIO * max(radii[key] for key in baked_keys)
    return CaptureLayers(
        frozenset(
            layer.key
            for layer in layers
            if radii[layer.key] > max_model_radius or (tree.child_counts[layer.root] and not layer.placement)
        ),
        is_self_shadowed,
    )
