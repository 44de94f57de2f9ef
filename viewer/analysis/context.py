"""Provides the inputs of an analysis, and loads and renders the tiles that it needs."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from viewer.core.arrays import Floats, Mask
from viewer.core.diagnostics import Failure
from viewer.core.errors import UsageError
from viewer.core.tasks import Blocked, TaskSteps
from viewer.geo.datums import describe_datum
from viewer.geo.ground_plane import GroundPlane
from viewer.geo.site import Site
from viewer.geo.view import DepthView, View
from viewer.render.depth_queries import DepthMap
from viewer.render.receiver_grid import ReceiverGrid
from viewer.render.resources import RenderResources
from viewer.streaming.layer import Layer, get_visible_roots
from viewer.streaming.streamer import Streamer, TileRequest
from viewer.streaming.tile_reader import TileReader, VolumePredicate, WorldPart
from viewer.streaming.traversal import Traversal, TraversalOptions, traverse_tree
from viewer.style.visibility_filter import VisibilityFilter

_MAX_MESH_ERROR_PX = 2
_MAX_DISTANCE_FROM_DATA, _MAX_DEPTH_BELOW_DATA = 200_000, 10

type PartConsumer = Callable[[WorldPart], TaskSteps[None]]


@dataclass(eq=False)
class AnalysisContext:
    """The inputs of one analysis.

    Every visible layer occludes at its real size, whatever the display settings are. Only what
    `visibility_filter` removes is ignored.
    """

    streamer: Streamer
    resources: RenderResources
    tile_reader: TileReader
    layers: list[Layer]
    site: Site
    location: tuple[float, float] | None
    visibility_filter: VisibilityFilter
    ground_plane: GroundPlane | None = None
    """It is absent from depth maps, so each analysis that treats it as a surface adds it."""
    failed: set[Failure] = field(default_factory=set)
    """The tiles that the analysis needed and that failed to load."""

    def __post_init__(self) -> None:
        self._visible_roots = get_visible_roots(self.layers)

    @property
    def up(self) -> Floats:
        return self.site.axes[2]

    @property
    def min_texel_size(self) -> float:
        """The finest resolution of a depth view: 2 cm, or less for a small site."""
        return min(0.02, self.site.bulk_radius / 2000)

    def select_layers(self, layer_ids: tuple[int, ...] | None) -> list[Layer]:
        """Return the layers with `layer_ids`, or the visible ones if that is None."""
        return [each for each in self.layers if (each.visible if layer_ids is None else each.id in layer_ids)]

    def compare_with_ground_plane(self, positions: Floats) -> tuple[Mask, Mask]:
        """Return which `positions` are on or over the ground plane, and which are under it."""
        is_in_plan, is_lower = np.zeros((2, *positions.shape[:-1]), bool)
        if plane := self.ground_plane:
            is_in_plan, is_lower = (
                plane.contains_in_plan(positions),
                plane.compute_heights(positions) < -plane.tolerance,
            )
        return is_in_plan & ~is_lower, is_in_plan & is_lower

    def validate_position(self, position: Floats, needs_up: bool = True) -> None:
        """Raise `UsageError` if `position` is far from the data or, with `needs_up`, has another up."""
        site, text = self.site, ",".join(f"{value:.10g}" for value in np.round(position, 6) + 0.0)
        depth = float((site.bottom_center - position) @ self.up)
        is_in_footprint = (
            np.abs(site.axes[:2] @ (position - site.centre)) < site.box.half_extents[0, :2]
        ).all()
        is_below_data = is_in_footprint and _MAX_DEPTH_BELOW_DATA < depth < _MAX_DISTANCE_FROM_DATA
        if site.is_on_globe and is_below_data and not self.compare_with_ground_plane(position)[0]:
            raise UsageError(
                f"position {text} is {depth:,.0f} m below all of the data; "
                "heights are not above the ground, "
                f"but in the data's own datum ({describe_datum(site.height_datum)})"
            )
        if (distance := site.box.compute_distances(position)[0]) > _MAX_DISTANCE_FROM_DATA:
            hint = (
                "for longitude and latitude, write geo:LON,LAT,HEIGHT"
                if site.is_on_globe
                else "the data is not on the globe"
            )
            raise UsageError(
                f"position {text} is {distance / 1000:,.0f} km from the data; "
                f"expected at most {_MAX_DISTANCE_FROM_DATA // 1000} km; {hint}"
            )
        if needs_up and not site.is_level_at(position):
            raise UsageError(
                f"position {text} is over 50 km from the first layer's center, so its up direction differs; "
                "hide the distant layers"
            )

    def validate_positions(self, positions: Floats) -> None:
        """Call `validate_position` on each of `positions` that could be invalid."""
        box = self.site.box
        if all(map(self.site.is_level_at, box.compute_corners())):
            positions = positions[box.compute_signed_distances(positions.T)[0] > 0]
        for position in positions:
            self.validate_position(position)

    def require_location(self) -> tuple[float, float]:
        """Return the site's longitude and latitude, or raise `UsageError` if they are unknown."""
        if self.location is None:
            raise UsageError("this data is not on the globe, so sun hours need --location LON,LAT")
        return self.location

    def visit_parts(
        self, predicate: VolumePredicate, consume: PartConsumer, layer: Layer | None = None
    ) -> TaskSteps[None]:
        """Call `consume` on full-detail content that passes `predicate`, in `layer` or all visible ones."""
        roots = self._visible_roots if layer is None else np.array([layer.root])
        return self.tile_reader.visit_parts(roots, predicate, consume, self.failed)

    def load_view(self, request: TileRequest, view: View) -> TaskSteps[None]:
        """Update `request` with the traversal for `view`, until its tiles are loaded."""
        while True:
            self.streamer.receive_results()
            request.update([self._traverse_tree(view)])
            if not request.pending_count:
                return
            yield Blocked(self.streamer.wait_for_results)

    def render_depth(
        self,
        view: DepthView,
        hangs_points: bool = False,
        centers_only: bool = False,
        receivers: ReceiverGrid | None = None,
    ) -> TaskSteps[DepthMap]:
        """Load the tiles that `view` needs, in batches if they overflow the cache, and render their depths.

        With `hangs_points`, each point's square extends only downwards from the point. With `centers_only`,
        points and splats shrink, to show where a surface is instead of what it occludes. With
        `receivers`, the depths are complete only in front of those.
        """
        streamer = self.streamer
        with streamer.create_request() as request:
            yield from self.load_view(request, view)
            [traversal] = request.traversals
            for tile in traversal.tiles[traversal.is_required].tolist():
                self.failed.update(streamer.tree.failures.get(tile, ()))
            depth_map = self._draw_depth(view, traversal, hangs_points, centers_only, receivers)
        yield None
        return depth_map

    def render_loaded_depth(self, view: DepthView) -> DepthMap:
        """Render the depths in `view` at once, from the tiles that are already loaded."""
        return self._draw_depth(view, self._traverse_tree(view), hangs_points=True, centers_only=False)

    def _traverse_tree(self, view: View) -> Traversal:
        options = TraversalOptions(
            view, None, visibility_filter=self.visibility_filter, max_mesh_sse=_MAX_MESH_ERROR_PX
        )
        return traverse_tree(self.streamer.tree, self._visible_roots, options, view)

    def _draw_depth(
        self,
        view: DepthView,
        traversal: Traversal,
        hangs_points: bool,
        centers_only: bool,
        receivers: ReceiverGrid | None = None,
    ) -> DepthMap:
        tree, selection = self.streamer.tree, self.streamer.select_tiles(traversal)
        # In the slot of a culled child, the parent's sparse points would grow into the view.
        children = tree.get_children(selection.tiles)
        rows = np.arange(len(selection.tiles)).repeat(tree.child_counts[selection.tiles])
        is_culled = ~view.intersects_volumes(tree.volumes[children])
        culled_slots = selection.get_child_slots(rows, tree.sibling_indices[children])[is_culled]
        selection.finest_spacings[culled_slots] = selection.max_sparse_spacings[culled_slots] = 1e-12
        with self.resources.gpu.make_current():
            return self.resources.depth_queries.render_depth_map(
                view, selection, centers_only, self.up if hangs_points else None, receivers
            )


def round_position(position: Floats) -> list[float]:
    """Return `position` as a list for a result, rounded to 0.1 mm."""
    return list(np.round(position, 4).tolist())
