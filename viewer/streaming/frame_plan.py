"""Plans a frame: which tiles each pass draws, and which tiles load next."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from viewer.core.arrays import Floats, Indices, Mask, compute_lengths
from viewer.document.settings import Settings
from viewer.geo.ground_plane import GroundPlane
from viewer.geo.site import Site
from viewer.geo.view import View
from viewer.streaming.capture_layers import CaptureLayers, find_capture_layers
from viewer.streaming.cascades import (
    Cascade,
    ReceiverRange,
    compute_light_axes,
    compute_shadow_map_size,
    fit_cascades,
)
from viewer.streaming.color_modes import create_color_mapping, validate_color_mode
from viewer.streaming.layer import Layer, compute_height_range, get_extents, get_visible_roots
from viewer.streaming.selection import Selection
from viewer.streaming.streamer import TileRequest
from viewer.streaming.traversal import ESSENTIAL_ERROR_RATIO, Traversal, TraversalOptions, traverse_tree
from viewer.streaming.tree import READ, TileTree
from viewer.style.color_mapping import ColorMapping, maps_meshes
from viewer.style.visibility_filter import VisibilityFilter

_CAMERA_BUDGET_FRACTION = 0.8
# Filtering blurs a shadow over three texels, so casters need less detail than the image does.
_CASTER_COARSENESS = 1.8
_RECEIVER_RADIUS_RATIO = 4
_ANTIALIAS_FACTOR = 3
# A higher coarseness reduces the detail further, but not the resolution.
_MAX_RESOLUTION_DIVISOR = 4
# The time budget for receiving decoded tiles. Uploading them has the same budget again.
_MOVING_BUDGET_SECONDS, _STILL_BUDGET_SECONDS = 0.001, 0.015


@dataclass(frozen=True, eq=False)
class FrameInputs:
    """The layers, lighting and settings of a frame. `layers` may be a subset of the open layers."""

    layers: list[Layer]
    site: Site
    sun: Floats
    settings: Settings
    ground_plane: GroundPlane | None = field(default=None, kw_only=True)

    @property
    def visibility_filter(self) -> VisibilityFilter:
        return VisibilityFilter.from_settings(self.settings, self.site)


@dataclass(frozen=True, eq=False)
class FramePlan(FrameInputs):
    view: View
    selection: Selection
    receives_shadows: Mask
    """It has a value for each row of `selection`."""
    cascades: list[tuple[Cascade, Selection]]
    shadow_map_size: int
    is_memory_limited: bool
    is_coarse: bool
    color_mapping: ColorMapping | None
    capture_layers: CaptureLayers
    has_capture_maps: bool
    """Whether captures are drawn and other content casts shadows, so that they need their own maps."""

    @property
    def height_range(self) -> tuple[float, float]:
        return compute_height_range(self.layers, self.site)

    @property
    def sample_count(self) -> int:
        """The number of jittered frames that are averaged into the finished image."""
        settings = self.settings
        factor = max(settings.supersample, _ANTIALIAS_FACTOR * settings.antialias)
        return 1 if self.is_coarse else factor**2 | 1

    def has_same_selections(self, other: FramePlan) -> bool:
        """Return whether `other`, a plan for the same camera and settings, draws the same image."""
        selections, other_selections = (
            [plan.selection, *(casters for _, casters in plan.cascades)] for plan in (self, other)
        )
        return (
            self.view.size == other.view.size
            and len(selections) == len(other_selections)
            and all(map(Selection.is_equivalent, selections, other_selections, strict=True))
        )


def create_frame_plan(
    request: TileRequest,
    inputs: FrameInputs,
    view: View,
    is_exact: bool,
    coarseness: float,
    previous_plan: FramePlan | None,
) -> FramePlan:
    """Update `request` with the tiles that `view` and its shadows require, and select those to draw.

    With `is_exact`, the plan never omits data to fit the budget, nor coarsens a fixed screen-space error.
    `coarseness` divides the resolution and the detail that is drawn, but not the detail that is loaded.
    Unchanged cascades of `previous_plan`, which is the plan that was drawn last, keep their selections.
    """
    streamer, layers, settings = request.streamer, inputs.layers, inputs.settings
    tree, visibility_filter = streamer.tree, inputs.visibility_filter
    max_threshold = math.inf if not is_exact else ESSENTIAL_ERROR_RATIO if settings.sse is None else 1
    casting_layers, receives_by_key = [], np.zeros(1 + max((each.key for each in layers), default=0), bool)
    for layer in layers:
        mode = layer.spec.get_shadow_mode(settings)
        receives_by_key[layer.key] = mode.receives
        if mode.casts:
            casting_layers.append(layer)

    is_still = previous_plan is None or previous_plan.view.has_same_pose(view)
    budget_seconds = math.inf if is_exact else _STILL_BUDGET_SECONDS if is_still else _MOVING_BUDGET_SECONDS
    streamer.receive_results(budget_seconds)
    if is_exact:  # An interactive view continues in gray after the layer with the attribute is removed.
        validate_color_mode(streamer, layers, settings.color_by)
    color_mapping = create_color_mapping(streamer, layers, inputs.site, settings)

    options = TraversalOptions(view, settings.sse, visibility_filter=visibility_filter)
    traversal = request.camera_traverser.traverse_tree(get_visible_roots(layers), options)
    [traversal] = streamer.fit_to_budget([traversal], [], 1, max_threshold)
    # The cascades are fitted to the camera's tiles, so the camera's budget must not depend on them.
    fraction = _CAMERA_BUDGET_FRACTION if casting_layers else 1
    [traversal] = streamer.fit_to_budget([traversal], [], fraction, min(max_threshold, ESSENTIAL_ERROR_RATIO))

    visible_tiles = traversal.tiles[traversal.is_required & (tree.states[traversal.tiles] == READ)]
    captures = CaptureLayers()
    if casting_layers and not maps_meshes(color_mapping):  # A color mapping replaces the baked shadows.
        captures = find_capture_layers(tree, layers, visible_tiles, settings.time is not None)
    has_receivers = inputs.ground_plane or _has_shadowed_content(
        tree, captures, casting_layers, visible_tiles
    )

    drawn_view, map_size, cascades = coarsen_view(view, coarseness), compute_shadow_map_size(view.size), []
    if casting_layers and has_receivers and inputs.sun @ inputs.site.axes[2] > 0:
        is_receiver = traversal.is_required & receives_by_key[tree.layers[traversal.tiles]]
        if receivers := _compute_receiver_range(tree, inputs, view, traversal, is_receiver):
            axes = compute_light_axes(inputs.sun, inputs.site.axes)
            cascades = fit_cascades(drawn_view, receivers, get_extents(casting_layers), axes, map_size)
    previous_casters = [_find_casters(previous_plan, cascade) for cascade in cascades]
    options = replace(options, coarseness=max(coarseness, traversal.error_threshold))
    caster_roots = get_visible_roots(casting_layers)
    caster_traversals = [
        replace(casters.traversal, error_threshold=1)
        if casters and casters.traversal.is_reusable(tree, caster_roots, visibility_filter)
        else traverse_tree(tree, caster_roots, options, cascade.view.reduce_resolution(_CASTER_COARSENESS))
        for cascade, casters in zip(cascades, previous_casters, strict=True)
    ]
    caster_traversals = streamer.fit_to_budget(caster_traversals, [traversal], 1, max_threshold)
    request.update([traversal, *caster_traversals], budget_seconds)
    streamer.prune_tree()

    selection = streamer.select_tiles(
        traversal.raise_threshold(coarseness), previous_plan.selection if previous_plan else None
    )
    caster_selections = list(map(streamer.select_tiles, caster_traversals, previous_casters, strict=True))
    return FramePlan(
        **vars(inputs),
        view=drawn_view,
        selection=selection,
        receives_shadows=receives_by_key[tree.layers[selection.tiles]],
        cascades=list(zip(cascades, caster_selections, strict=True)),
        shadow_map_size=map_size,
        is_memory_limited=traversal.error_threshold > 1,
        is_coarse=coarseness > 1,
        color_mapping=color_mapping,
        capture_layers=captures,
        has_capture_maps=captures.needs_own_maps(tree, selection, caster_selections),
    )


def coarsen_view(view: View, coarseness: float) -> View:
    return view.reduce_resolution(min(coarseness, _MAX_RESOLUTION_DIVISOR))


def _has_shadowed_content(
    tree: TileTree, captures: CaptureLayers, casting_layers: list[Layer], visible_tiles: Indices
) -> bool:
    """Return false if `visible_tiles` are all captures, and no layer without one of them casts shadows."""
    if not captures.keys or captures.is_self_shadowed or captures.has_other_content(tree, visible_tiles):
        return True
    visible_keys = set(tree.layers[visible_tiles].tolist())
    return any(layer.visible and layer.key not in visible_keys for layer in casting_layers)


def _find_casters(plan: FramePlan | None, cascade: Cascade) -> Selection | None:
    """Return the casters of the cascade of `plan` that has the same fit as `cascade`."""
    cascades = plan.cascades if plan else []
    return next((casters for other, casters in cascades if other.has_same_fit(cascade)), None)


def _compute_receiver_range(
    tree: TileTree, inputs: FrameInputs, view: View, traversal: Traversal, is_receiver: Mask
) -> ReceiverRange | None:
    site, tiles = inputs.site, traversal.tiles
    # Only a tile that was read is known to have a surface, and every drawn tile was read.
    is_receiver = is_receiver & (tree.states[tiles] == READ)
    if not inputs.settings.splats_receive:
        is_receiver &= (tree.point_counts[tiles] > 0) | tree.has_meshes[tiles]
    volumes = tree.volumes.gather_column_major(tiles[is_receiver])
    near = volumes.compute_distances(view.origin).min(initial=math.inf)
    # Distant outliers cast shadows, but a map that covered them too would be too coarse for the bulk.
    box = site.limit_bounds(_RECEIVER_RADIUS_RATIO)
    far = float(compute_lengths(box.centers[0] - view.origin) + box.radii[0])
    margin = 0.0
    if plane := inputs.ground_plane:
        near = np.min([near, np.abs(plane.compute_heights(view.origin))])
        margin = plane.radius + float(compute_lengths(plane.center - site.ground_center))
        far += margin
    if not view.is_perspective and math.isfinite(near):
        low, high = box.compute_bounds(view.axes[2:], view.origin)
        near, far = low[0] - margin, high[0] + margin
    spacing = np.where(tree.has_meshes[tiles], 0, tree.spacings[tiles])[is_receiver].min(initial=math.inf)
    if not math.isfinite(near):
        return None
    return ReceiverRange(float(near), float(far), float(spacing) if math.isfinite(spacing) else 0)
