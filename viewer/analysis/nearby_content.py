"""Reads the content of a layer near some positions."""

from collections.abc import Callable

import numpy as np

from viewer.analysis.context import AnalysisContext
from viewer.core.arrays import Floats, Mask
from viewer.core.tasks import TaskSteps
from viewer.geo.volumes import BoundingVolumes
from viewer.streaming.layer import Layer
from viewer.streaming.tile_reader import WorldPart, WorldPoints


def visit_nearby_content(
    context: AnalysisContext,
    layer: Layer,
    positions: Floats,
    radius: float,
    on_points: Callable[[WorldPoints], None],
    on_primitives: Callable[[Floats], None] | None = None,
) -> TaskSteps[None]:
    """Visit the tiles of `layer` that are within `radius` of any of `positions`.

    `on_points` receives their points and splats, and `on_primitives` the corners of their mesh primitives.
    """

    def select_volumes(volumes: BoundingVolumes) -> Mask:
        return np.min([volumes.compute_distances(each) for each in positions], axis=0) <= radius

    def consume_part(part: WorldPart) -> TaskSteps[None]:
        if isinstance(part, WorldPoints):
            on_points(part)
        elif on_primitives:
            for _, corners in part.iter_primitives(select_volumes):
                on_primitives(corners)
                yield None

    return context.visit_parts(select_volumes, consume_part, layer)
