"""The analysis that belongs to each type of document object, and the search for an object's layers."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from viewer.analysis.context import AnalysisContext
from viewer.analysis.line_of_sight import LineOfSight, compute_line_of_sight
from viewer.analysis.measurements import Result, compute_measurement
from viewer.analysis.nearest_layer import find_nearest_layer
from viewer.core.tasks import TaskSteps
from viewer.document.base import DocumentObject
from viewer.document.measurement import Measurement, MeasurementKind
from viewer.document.sight_line import SightLine
from viewer.engine.analysis_cache import Query


def create_measurement_query(measurement: Measurement) -> Query[Result]:
    reads_tiles = measurement.kind in (MeasurementKind.VOLUME, MeasurementKind.SECTION)
    # The name does not affect the result. The anchors do, but `Measurement` does not compare them.
    arguments = replace(measurement, name=""), measurement.anchors
    return Query(
        "Measuring",
        _compute_measurement,
        arguments,
        measurement.layers or (),
        not reads_tiles,
        uses_ground_plane=False,
    )


def create_sight_line_query(line: SightLine) -> Query[LineOfSight]:
    return Query("Tracing the line of sight", _compute_sight_line, (line,))


QUERY_FACTORIES: dict[type[DocumentObject], Callable[[Any], Query[Any]]] = {
    Measurement: create_measurement_query,
    SightLine: create_sight_line_query,
}


def anchor_object[T: DocumentObject](context: AnalysisContext, target: T) -> TaskSteps[T]:
    """Return `target` with the layers that it lies on. Tiles are read only where layers overlap."""
    if not (groups := target.get_unanchored_positions()):
        return target
    layer_ids = target.layers if isinstance(target, Measurement) else None
    candidates, anchors = context.select_layers(layer_ids) or context.layers, []
    for positions in groups:
        anchors.append((yield from find_nearest_layer(context, candidates, positions)).id)
    return target.with_anchors(anchors)


def _compute_measurement(
    context: AnalysisContext, measurement: Measurement, anchors: tuple[int, ...]
) -> TaskSteps[Result]:
    if not anchors and measurement.kind == MeasurementKind.VOLUME:
        measurement = yield from anchor_object(context, measurement)
    return (yield from compute_measurement(context, measurement))


def _compute_sight_line(context: AnalysisContext, line: SightLine) -> TaskSteps[LineOfSight]:
    return compute_line_of_sight(context, np.array(line.start), np.array(line.end))
