"""Collects the content in a corridor along a line, ordered by distance along that line."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from viewer.analysis.context import AnalysisContext
from viewer.analysis.depth_views import create_view_through_site
from viewer.analysis.progress import run_stage
from viewer.core.arrays import Array, Floats, Mask, compute_lengths, concatenate_ranges
from viewer.core.diagnostics import Failure
from viewer.core.errors import UsageError
from viewer.core.tasks import TaskSteps
from viewer.document.measurement import Measurement
from viewer.geo import planar, triangles
from viewer.geo.site import Site
from viewer.geo.view import DepthView
from viewer.geo.volumes import BoundingVolumes
from viewer.streaming.tile_reader import WorldPart, WorldPoints

_MAX_POINT_COUNT = 3_000_000
# A mesh is sampled at this many steps along the whole line.
_MESH_STEP_COUNT = 2000
_EPSILON = 1e-6


@dataclass(frozen=True, eq=False)
class Section:
    """Each array has one row per point, in order of station. Lengths are in meters."""

    length: float
    stations: Floats
    """The distances along the line, in plan."""
    offsets: Floats
    """The distances to the right of the line."""
    heights: Floats
    positions: Floats
    attributes: dict[str, Array]
    """The scalar attributes. A value is None where its point has no such attribute."""
    failed: list[Failure]
    filtered_by: list[str]


class _Segment(NamedTuple):
    """A straight part of the line, in plan."""

    start: Floats
    direction: Floats
    length: float


def compute_section(context: AnalysisContext, measurement: Measurement) -> TaskSteps[Section]:
    """Return the visible content within half of `measurement.width` of the line through its points."""
    points, site, width = np.array(measurement.points), context.site, measurement.width
    frame = planar.TangentFrame.from_positions(points, site.is_on_globe)
    segments = [
        _Segment(start, (end - start) / length, length)
        for start, end in pairwise(frame.to_local(points)[:, :2])
        if (length := float(compute_lengths(end - start))) > _EPSILON
    ]
    if not segments:
        raise UsageError("points have a length of 0 in plan; expected a section line with a positive length")
    start_stations = np.cumsum([0, *(segment.length for segment in segments)])
    views = [_create_corridor_view(site, frame, segment, width) for segment in segments]
    # Each block has a table of station, offset, x, y and z, and the attributes of its rows.
    blocks: list[tuple[Floats, dict[str, Array]]] = []

    def select_volumes(volumes: BoundingVolumes) -> Mask:
        return np.any([view.intersects_volumes(volumes) for view in views], axis=0)

    def add_points(positions: Floats, attributes: dict[str, Array]) -> None:
        stations, offsets = _project_onto_line(frame.to_local(positions)[:, :2], segments, start_stations)
        is_visible = context.visibility_filter.contains_positions(positions, attributes)
        if len(rows := np.flatnonzero((np.abs(offsets) <= width / 2) & is_visible)):
            columns = {name: column[rows] for name, column in attributes.items() if column.ndim == 1}
            blocks.append((np.column_stack([stations[rows], offsets[rows], positions[rows]]), columns))
        if sum(len(table) for table, _ in blocks) > _MAX_POINT_COUNT:
            raise UsageError(
                f"the section has more than the limit of {_MAX_POINT_COUNT:,} points; "
                f"reduce its width ({width:g}) or its length"
            )

    def add_part(part: WorldPart) -> TaskSteps[None]:
        if isinstance(part, WorldPoints):
            add_points(part.positions, part.attributes)
        elif part.part.indices.shape[1] == 3:
            for _, corners in part.iter_primitives(select_volumes):
                for view, segment in zip(views, segments, strict=True):
                    view_corners = view.to_view(corners)
                    lines = triangles.intersect_plane(view_corners, view_corners[..., 1])
                    samples = _sample_lines(lines, segment.length / 2, start_stations[-1] / _MESH_STEP_COUNT)
                    add_points(view.origin + samples @ view.axes, {})
                    yield None

    yield from run_stage(context.visit_parts(select_volumes, add_part), "Computing the section")
    table, attributes = _merge_blocks(blocks)
    return Section(
        length=float(start_stations[-1]),
        stations=table[:, 0],
        offsets=table[:, 1],
        heights=planar.compute_heights(table[:, 2:], site.is_on_globe),
        positions=table[:, 2:],
        attributes=attributes,
        failed=sorted(context.failed),
        filtered_by=context.visibility_filter.active_settings,
    )


def _create_corridor_view(
    site: Site, frame: planar.TangentFrame, segment: _Segment, width: float
) -> DepthView:
    """Return a vertical view that covers the corridor of `segment`, with its x axis along the segment."""
    x, y = segment.direction
    axes = np.array([[x, y, 0], [-y, x, 0], [0, 0, 1]]) @ frame.axes
    center = frame.origin + segment.start @ frame.axes[:2] + segment.length / 2 * axes[0]
    return create_view_through_site(site, center, axes, width, (int(segment.length / width) + 1, 1))


def _project_onto_line(
    plan_positions: Floats, segments: list[_Segment], start_stations: Floats
) -> tuple[Floats, Floats]:
    """Return each position's station and offset on its nearest segment, or infinity if it is beside none."""
    stations, offsets = np.full((2, len(plan_positions)), np.inf)
    for (start, direction, length), start_station in zip(segments, start_stations, strict=False):
        forward, right = (
            (plan_positions - start) @ direction,
            planar.cross_2d(plan_positions - start, direction),
        )
        is_nearer = (
            (forward >= -_EPSILON) & (forward <= length + _EPSILON) & (np.abs(right) < np.abs(offsets))
        )
        stations[is_nearer], offsets[is_nearer] = start_station + forward[is_nearer], right[is_nearer]
    return stations, offsets


def _merge_blocks(blocks: list[tuple[Floats, dict[str, Array]]]) -> tuple[Floats, dict[str, Array]]:
    """Concatenate the tables and attributes of `blocks`, and sort their rows by station."""
    table = np.concatenate([np.zeros((0, 5)), *(rows for rows, _ in blocks)])
    order = np.argsort(table[:, 0], kind="stable")
    attributes = {
        name: np.concatenate([columns.get(name, np.full(len(rows), None)) for rows, columns in blocks])[order]
        for name in dict.fromkeys(name for _, columns in blocks for name in columns)
    }
    return table[order], attributes


def _sample_lines(lines: Floats, max_x: float, step: float) -> Floats:
    """Return positions about `step` apart on `lines`, after clipping those to x between ±`max_x`."""
    lines = lines[(lines[..., 0].max(axis=1) >= -max_x) & (lines[..., 0].min(axis=1) <= max_x)]
    vectors = lines[:, 1:] - lines[:, :1]
    x_shifts = lines[..., 0].clip(-max_x, max_x) - lines[..., 0]
    lines = lines + (x_shifts / np.where(vectors[..., 0] == 0, 1, vectors[..., 0]))[..., None] * vectors
    vectors = lines[:, 1] - lines[:, 0]
    counts = np.minimum(compute_lengths(vectors) / step, _MESH_STEP_COUNT).astype(int) + 2
    line_indices = np.repeat(np.arange(len(lines)), counts)
    fractions = concatenate_ranges(np.zeros_like(counts), counts) / (counts[line_indices] - 1)
    return lines[line_indices, 0] + fractions[:, None] * vectors[line_indices]
