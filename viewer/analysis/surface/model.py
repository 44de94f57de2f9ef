"""Builds the surface of one layer."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from viewer.analysis.context import AnalysisContext
from viewer.analysis.depth_views import create_view_through_site
from viewer.analysis.surface.fitting import fit_surface
from viewer.analysis.surface.grid import PlanGrid, Surface
from viewer.analysis.surface.layers import merge_surfaces
from viewer.analysis.surface.outliers import find_outliers
from viewer.analysis.surface.sampling import Sampler
from viewer.core.tasks import TaskSteps
from viewer.streaming.layer import Layer


@dataclass(frozen=True, eq=False)
class LayerSurface:
    layer: Layer
    surface: Surface
    point_count: int
    excluded_counts: Counter[str]


def build_layer_surface(
    context: AnalysisContext,
    layer: Layer,
    grid: PlanGrid,
    bin_size: float | None,
    excluded_classes: Sequence[int],
) -> TaskSteps[LayerSurface | None]:
    """Read `layer` under `grid` at full detail. Return None if it has no data inside the grid's outline.

    `bin_size` is the side, in meters, of the squares in which points are averaged. None suits their density.
    """
    size, frame = grid.shape[::-1], grid.frame
    center = frame.origin + (grid.origin + np.multiply(size, grid.cell_size / 2)) @ frame.axes[:2]
    view = create_view_through_site(context.site, center, frame.axes, grid.cell_size, size)
    sampler = Sampler(grid, view.intersects_volumes, context.visibility_filter, excluded_classes)
    yield from context.visit_parts(view.intersects_volumes, sampler.add_part, layer)

    points = sampler.get_point_samples()
    is_outlier, inside_counts = find_outliers(points, grid.shape), points.point_counts * grid.contains(points)
    # A sample is one of its cell's points at random, so this sum estimates how many of them are outliers.
    outlier_count = int(inside_counts[is_outlier].sum())
    surfaces = []
    for samples in (points[~is_outlier], sampler.get_mesh_samples()):
        if np.count_nonzero(grid.contains(samples)) > 1:
            yield None
            surfaces.append(fit_surface(samples, grid, bin_size and bin_size / grid.cell_size))
    if not surfaces:
        return None
    excluded_counts = sampler.excluded_counts + Counter(withheld=layer.withheld_count, outliers=outlier_count)
    surface = merge_surfaces(surfaces, takes_highest=True)
    return LayerSurface(layer, surface, int(inside_counts.sum()) - outlier_count, excluded_counts)
