"""Finds the point, splat or mesh feature in the source files that corresponds to a drawn position."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from viewer.core.arrays import Floats, Indices, Mask, compute_lengths, normalize_vectors, split_into_blocks
from viewer.core.errors import DataError
from viewer.core.tasks import TaskSteps
from viewer.document.values import POINT_PIXELS
from viewer.formats.features import resolve_feature_properties, sample_metadata_textures, to_builtin
from viewer.formats.splats import Splats
from viewer.geo import triangles
from viewer.geo.view import View
from viewer.geo.volumes import BoundingVolumes
from viewer.streaming.tile_reader import TileReader, WorldMesh, WorldPoints
from viewer.style.visibility_filter import VisibilityFilter

# Content may lie outside its bounding volume by this fraction of the volume's radius.
_VOLUME_MARGIN_FRACTION = 0.02
_MESH_SEARCH_RADIUS_PX = 12


@dataclass(frozen=True, eq=False)
class Hit:
    position: Floats
    """World coordinates, as doubles."""
    attributes: dict[str, Any]
    tile: str
    """It is empty for the ground plane."""
    kind: str
    """One of "point", "splat", "mesh" and "ground"."""


class _Candidate(NamedTuple):
    distance: float
    create_hit: Callable[[], Hit]
    """Decodes the metadata, so it is called only for the nearest candidate."""


def find_hit(
    tile_reader: TileReader, tiles: Indices, view: View, visibility_filter: VisibilityFilter, position: Floats
) -> TaskSteps[Hit | None]:
    """Return the content of the drawn `tiles` nearest to `position`, from the depth buffer of `view`."""
    volumes, pixel_size = tile_reader.tree.volumes[tiles], view.get_pixel_size(position)
    margins = _VOLUME_MARGIN_FRACTION * np.nan_to_num(volumes.radii, posinf=0)
    distances = np.maximum(volumes.compute_distances(position) - margins, 0)
    is_nearest = distances <= distances.min(initial=math.inf)
    best: _Candidate | None = None
    failures = []
    # The tiles that contain `position` come first. The others are read only if they can hold nearer content.
    for is_in_pass in (is_nearest, ~is_nearest):
        max_distance = best.distance if best else POINT_PIXELS.high * pixel_size
        is_needed = is_in_pass & (is_nearest | (distances < max_distance))
        for geometry in (yield from tile_reader.load_tiles(tiles[is_needed].tolist())):
            if not geometry.parts:
                failures += geometry.failures
            for part in geometry.parts:
                candidates = (
                    _find_point_candidates(part, visibility_filter, position)
                    if isinstance(part, WorldPoints)
                    else _find_mesh_candidates(part, visibility_filter, view, position)
                )
                best = min(filter(None, (best, *candidates)), key=lambda each: each.distance, default=None)
    if failures:  # A point from a neighboring tile would be a wrong result.
        raise DataError(f"{failures[0].tile}: {failures[0].cause}")
    return best.create_hit() if best else None


def _find_point_candidates(
    points: WorldPoints, visibility_filter: VisibilityFilter, position: Floats
) -> Iterator[_Candidate]:
    for block in split_into_blocks(len(points.positions)):
        positions = points.positions[block]
        attributes = {name: column[block] for name, column in points.attributes.items()}
        is_visible = visibility_filter.contains_positions(positions, attributes)
        distances = np.where(is_visible, compute_lengths(positions - position), np.inf)
        if np.isfinite(distances).any():
            index = block.start + int(distances.argmin())
            yield _Candidate(float(distances.min()), partial(_create_point_hit, points, index))


def _create_point_hit(points: WorldPoints, index: int) -> Hit:
    part = points.part
    attributes = {name: to_builtin(column[index]) for name, column in points.attributes.items()}
    if isinstance(part, Splats):
        attributes["scale"] = to_builtin(part.scales[points.rows[index]])
    else:
        attributes = resolve_feature_properties(attributes, part.read_tables, part.feature_sets)
    if (colors := points.get_colors(np.array([index]))) is not None:
        attributes.setdefault("rgb", to_builtin(colors[0]))
    kind = "splat" if isinstance(part, Splats) else "point"
    return Hit(points.positions[index].copy(), attributes, points.file, kind)


def _find_mesh_candidates(
    mesh: WorldMesh, visibility_filter: VisibilityFilter, view: View, position: Floats
) -> Iterator[_Candidate]:
    """Yield where the view ray intersects `mesh` or, for lines and near misses, the nearest edge."""
    radius = _MESH_SEARCH_RADIUS_PX * view.get_pixel_size(position)
    direction = normalize_vectors(position - view.origin) if view.is_perspective else view.axes[2]

    def select_volumes(volumes: BoundingVolumes) -> Mask:
        return volumes.compute_distances(position) <= radius

    for instances, corners in mesh.iter_primitives(select_volumes):
        is_overlapping = (corners.min(axis=1) <= position + radius) & (
            corners.max(axis=1) >= position - radius
        )
        nearby, corner_count = np.flatnonzero(is_overlapping.all(axis=1)), corners.shape[1]
        rows = np.repeat(nearby, corner_count)
        points = triangles.find_nearest_edge_points(corners[nearby], position).reshape(-1, 3)
        distances = compute_lengths(points - position)
        if corner_count == 3:
            hit_indices, intersections = triangles.intersect_line(corners[nearby], position, direction)
            rows, points = np.append(rows, nearby[hit_indices]), np.vstack([points, intersections])
            # The penalty makes an edge win only if the ray misses every face.
            distances = np.append(distances + radius, compute_lengths(intersections - position))
        distances[~visibility_filter.contains_positions(points)] = np.inf
        if np.isfinite(distances).any():
            index = int(distances.argmin())
            instance, primitive = divmod(int(rows[index]), len(mesh.part.indices))
            arguments = mesh, instances[instance], primitive, corners[rows[index]], points[index]
            yield _Candidate(float(distances[index]), partial(_create_mesh_hit, *arguments))


def _create_mesh_hit(
    mesh: WorldMesh, instance: int, primitive: int, corners: Floats, position: Floats
) -> Hit:
    part = mesh.part
    vertex = part.indices[primitive, compute_lengths(corners - position).argmin()]
    attributes = {name: to_builtin(column[vertex]) for name, column in part.attributes.items()}
    attributes |= {name: to_builtin(column[instance]) for name, column in part.instance_attributes.items()}
    attributes |= sample_metadata_textures(part, primitive, corners, position)
    attributes = resolve_feature_properties(attributes, part.read_tables, part.feature_sets)
    return Hit(position.copy(), attributes, mesh.file, "mesh")
