"""Classifies the tiles of a frame by the reason that they are drawn."""

from enum import StrEnum

from viewer.streaming.frame_plan import FramePlan


class TileRole(StrEnum):
    SHADOW_ONLY = "shadow only"
    DRAWN = "drawn"
    FALLBACK = "fallback"


def get_tile_roles(plan: FramePlan) -> dict[int, TileRole]:
    roles = {tile: TileRole.SHADOW_ONLY for _, casters in plan.cascades for tile in casters.tiles.tolist()}
    selection = plan.selection
    for tile, level in zip(selection.tiles.tolist(), selection.fallback_levels.tolist(), strict=True):
        roles[tile] = TileRole.FALLBACK if level else TileRole.DRAWN
    return roles
