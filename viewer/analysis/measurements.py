"""Computes the result of a measurement of any kind."""

from collections.abc import Callable

import numpy as np

from viewer.analysis.basic_measurements import (
    Area,
    Distance,
    PointHeight,
    measure_area,
    measure_distance,
    measure_point_height,
)
from viewer.analysis.context import AnalysisContext
from viewer.analysis.section import Section, compute_section
from viewer.analysis.volume import Volume, measure_volume
from viewer.core.arrays import Floats
from viewer.core.errors import UsageError
from viewer.core.tasks import TaskSteps
from viewer.document.measurement import Measurement, MeasurementKind

type Result = PointHeight | Distance | Area | Volume | Section
type Outcome = Result | UsageError
"""The result of a measurement, or the reason why it has none."""
type _Analysis = Callable[[AnalysisContext, Measurement], TaskSteps[Result]]


def _to_analysis(measure: Callable[[Floats, bool], Result]) -> _Analysis:
    """Wrap `measure`, which reads no tiles, in an analysis that finishes without yielding."""

    def run_analysis(context: AnalysisContext, measurement: Measurement) -> TaskSteps[Result]:
        yield from ()
        return measure(np.array(measurement.points), context.site.is_on_globe)

    return run_analysis


_ANALYSES: dict[MeasurementKind, _Analysis] = {
    MeasurementKind.POINT: _to_analysis(measure_point_height),
    MeasurementKind.DISTANCE: _to_analysis(measure_distance),
    MeasurementKind.HEIGHT: _to_analysis(measure_distance),
    MeasurementKind.AREA: _to_analysis(measure_area),
    MeasurementKind.VOLUME: measure_volume,
    MeasurementKind.SECTION: compute_section,
}


def compute_measurement(context: AnalysisContext, measurement: Measurement) -> TaskSteps[Result]:
    """Return the result of `measurement`, or raise `UsageError`. Only volumes and sections yield."""
    for point in np.array(measurement.points):
        context.validate_position(point, needs_up=False)
    return (yield from _ANALYSES[measurement.kind](context, measurement))
