"""Describes individual tiles, for users who create or debug tilesets."""

from dataclasses import dataclass

import numpy as np

from viewer.content.pages import PAGE_BYTES
from viewer.geo.view import View
from viewer.streaming.frame_plan import FramePlan
from viewer.streaming.layer import Layer
from viewer.streaming.tile_roles import TileRole, get_tile_roles
from viewer.streaming.tree import EMPTY, FAILED, READ, UNREAD, TileTree

_UNSELECTED_STATES = {EMPTY: "no content", UNREAD: "not read", READ: "not selected", FAILED: "failed"}


@dataclass(frozen=True)
class TileInfo:
    number: int
    uri: str
    """The URI of the tile's content or, if it has none, of the file that describes it."""
    state: TileRole | str
    refine: str
    geometric_error: float
    screen_error: float
    """The geometric error in pixels, in the view that selects tiles."""
    extent: tuple[float, ...]
    """The side lengths of the tile's bounding volume."""
    cache_bytes: int
    """This and the counts are 0 until the tile has been read."""
    points: int
    splats: int
    triangles: int
    children: int


def describe_tiles(tree: TileTree, plan: FramePlan, view: View, tiles: list[int]) -> list[TileInfo]:
    """Return the state of each of `tiles` in `plan`. Screen-space errors are measured from `view`."""
    roles = get_tile_roles(plan)
    volumes, errors = tree.volumes[tiles], tree.declared_errors[tiles]
    screen_errors = errors * view.get_pixels_per_unit(volumes.compute_distances(view.origin))
    extents = 2 * (volumes.half_extents + volumes.rounding_radii[:, None])
    return [
        TileInfo(
            number=tile,
            uri=tree.get_name(tile),
            state=roles.get(tile) or _UNSELECTED_STATES[tree.states[tile]],
            refine="ADD" if tree.is_additive[tile] else "REPLACE",
            geometric_error=float(errors[row]),
            screen_error=float(screen_errors[row]),
            extent=tuple(extents[row].tolist()),
            cache_bytes=int(tree.costs[tile]) * PAGE_BYTES,
            points=int(tree.point_counts[tile]),
            splats=int(tree.splat_counts[tile]),
            triangles=int(tree.triangle_counts[tile]),
            children=int(tree.child_counts[tile]),
        )
        for row, tile in enumerate(tiles)
    ]


def flatten_tree(tree: TileTree, layers: list[Layer], expanded_tiles: set[int]) -> list[tuple[int, int]]:
    """Return the tile and indentation of each row of a tree view, with children under `expanded_tiles`."""
    rows, stack = [], [(layer.root, 0) for layer in reversed(layers)]
    while stack:
        rows.append(stack.pop())
        tile, level = rows[-1]
        if tile in expanded_tiles:
            stack += [(child, level + 1) for child in tree.get_children(np.array([tile]))[::-1].tolist()]
    return rows


def format_tile_rows(info: TileInfo, unit: str) -> dict[str, str]:
    screen_error = f"{info.screen_error:,.1f} px" if info.screen_error < 1e6 else "seen from inside"
    counts = {"Points": info.points, "Splats": info.splats, "Triangles": info.triangles}
    rows = {
        "State": info.state,
        "Refine": info.refine,
        "Error": f"{info.geometric_error:.4g} {unit}, {screen_error}",
    }
    if np.isfinite(info.extent).all():
        rows["Extent"] = " x ".join(f"{side:,.1f}" for side in info.extent) + f" {unit}"
    if info.cache_bytes:
        rows["In cache"] = f"{info.cache_bytes / 1024:,.0f} KB"
    return rows | {kind: f"{count:,}" for kind, count in counts.items() if count}
