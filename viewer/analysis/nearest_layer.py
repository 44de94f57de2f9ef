"""Finds which layer some positions lie on."""

import numpy as np

from viewer.analysis.context import AnalysisContext
from viewer.analysis.nearby_content import visit_nearby_content
from viewer.analysis.progress import run_stage
from viewer.core.arrays import Floats, compute_lengths
from viewer.core.tasks import TaskSteps
from viewer.geo import triangles
from viewer.streaming.layer import Layer
from viewer.streaming.tile_reader import WorldPoints

_MAX_POSITION_COUNT = 5
# This reaches from an eye to the ground.
_MAX_SEARCH_RADIUS = 3
# Two scans of one surface are about equally near a typed position. Within this ratio, the first is chosen.
_MAX_TIED_DISTANCE_RATIO = 4


def find_nearest_layer(context: AnalysisContext, layers: list[Layer], positions: Floats) -> TaskSteps[Layer]:
    """Return the one of `layers` that is nearest to most `positions`. It yields only if layers overlap."""
    positions = positions[:: -(-len(positions) // _MAX_POSITION_COUNT)]
    radius = min(_MAX_SEARCH_RADIUS, context.site.bulk_radius / 4)
    extent_distances = np.median(
        [[layer.extent.compute_distances(each)[0] for each in positions] for layer in layers], axis=1
    )
    candidates = [
        layers[index] for index in np.flatnonzero(extent_distances <= extent_distances.min() + radius)
    ]
    if len(candidates) == 1:
        return candidates[0]
    distances = np.empty(len(candidates))
    for index, layer in enumerate(candidates):
        steps = _measure_distance(context, layer, positions, radius)
        distances[index] = yield from run_stage(steps, "Finding the nearest layer", index, len(candidates))
    return candidates[int(np.argmax(distances <= _MAX_TIED_DISTANCE_RATIO * distances.min()))]


def _measure_distance(
    context: AnalysisContext, layer: Layer, positions: Floats, radius: float
) -> TaskSteps[float]:
    """Return the median distance from `positions` to the content of `layer`, or infinity beyond `radius`."""
    distances = np.full(len(positions), np.inf)

    def add_points(points: WorldPoints) -> None:
        nearest = [compute_lengths(points.positions - each).min(initial=np.inf) for each in positions]
        np.minimum(distances, nearest, out=distances)

    def add_primitives(corners: Floats) -> None:
        nearest = [triangles.measure_distance(corners, each, radius) for each in positions]
        np.minimum(distances, nearest, out=distances)

    yield from visit_nearby_content(context, layer, positions, radius, add_points, add_primitives)
    return float(np.median(np.where(distances <= radius, distances, np.inf)))
