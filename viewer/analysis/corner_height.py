"""Removes the upward bias of a clicked point from a volume's corner."""

import numpy as np

from viewer.analysis.context import AnalysisContext
from viewer.analysis.nearby_content import visit_nearby_content
from viewer.analysis.nearest_layer import find_nearest_layer
from viewer.analysis.progress import run_stage
from viewer.core.arrays import Floats, compute_lengths
from viewer.core.tasks import TaskSteps
from viewer.geo.site import get_enu_axes
from viewer.streaming.tile_reader import WorldPoints

_DESCRIPTION = "Placing the corner"
_SEARCH_RADIUS = 2
_CANDIDATE_COUNT, _NEIGHBOR_COUNT = 48, 12
# Noise above this fraction of the neighborhood's radius is assumed to be a step or foliage.
_MAX_RELATIVE_NOISE = 0.3


def remove_pick_bias(context: AnalysisContext, position: Floats) -> TaskSteps[Floats]:
    """Return `position`, lowered onto the plane through its neighbors if that is within their noise.

    A click finds the point that occludes the others. With 2 cm of noise, that raises a base by 1 to 2 cm.
    """
    axes, offset_blocks = get_enu_axes(position, context.site.is_on_globe), [np.zeros((0, 3))]

    def add_points(points: WorldPoints) -> None:
        offsets = points.positions - position
        is_visible = context.visibility_filter.contains_positions(points.positions, points.attributes)
        offset_blocks.append(offsets[(compute_lengths(offsets) < _SEARCH_RADIUS) & is_visible] @ axes.T)

    layer_steps = find_nearest_layer(context, context.select_layers(None), position[None])
    layer = yield from run_stage(layer_steps, _DESCRIPTION, 0, 2)
    read_steps = visit_nearby_content(context, layer, position[None], _SEARCH_RADIUS, add_points)
    yield from run_stage(read_steps, _DESCRIPTION, 1, 2)
    if len(offsets := np.concatenate(offset_blocks)) < _NEIGHBOR_COUNT:
        return position
    # Neighbors are chosen in plan, since those nearest in space share the picked point's noise.
    offsets = offsets[compute_lengths(offsets).argsort()[:_CANDIDATE_COUNT]]
    offsets = offsets[compute_lengths(offsets[:, :2]).argsort()[:_NEIGHBOR_COUNT]]
    design_matrix = np.column_stack([offsets[:, :2], np.ones(len(offsets))])
    plane = np.linalg.lstsq(design_matrix, offsets[:, 2])[0]
    noise = np.std(offsets[:, 2] - design_matrix @ plane)
    is_smooth = noise < _MAX_RELATIVE_NOISE * compute_lengths(offsets[-1, :2])
    return position + min(plane[2], 0) * axes[2] if is_smooth else position
