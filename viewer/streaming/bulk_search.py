"""Decodes a few of a layer's topmost tiles to find where the bulk of its content is.

The choice of tiles depends only on the files, so the result is independent of the camera, the memory
budget and the order in which tiles arrive.
"""

import math
from dataclasses import dataclass

import numpy as np

from viewer.content.pages import PackedContent
from viewer.core.arrays import Floats, Indices, Mask, compute_lengths
from viewer.core.tasks import TaskSteps
from viewer.geo.bulk import OUTLINE_DIRECTIONS
from viewer.geo.volumes import CORNER_SIGNS, BoundingVolumes
from viewer.streaming.content_bounds import (
    POINT_COUNT,
    PRIMITIVE_COUNT,
    SPLAT_COUNT,
    ContentBounds,
    estimate_level_axes,
    find_bulk_positions,
    measure_content,
    stack_bounds,
)
from viewer.streaming.decoding import (
    DecodeResult,
    attach_tilesets,
    decode_tiles,
    get_content_bytes,
    record_result,
)
from viewer.streaming.street_level import StreetLevelEstimator
from viewer.streaming.tree import UNREAD, TileTree

REMOTE_TIMEOUT_SECONDS = 4.0
_MAX_ROUND_COUNT, _MAX_READ_COUNT, _MAX_DECODED_BYTES = 24, 64, 32 << 20
_MIN_CONVERGED_BYTES = 256 << 10
_FIRST_ROUND_TILE_COUNT, _ROUND_TILE_COUNT = 2, 16
# A tile with fewer points or triangles may be only a part of the content, not a coarse level of all of it.
_MIN_COARSE_LEVEL_COUNT = 500
# Subsampling keeps every noise point, so noise can dominate a parent tile that has fewer points.
_MIN_RELIABLE_POINT_COUNT = 3000
# These three are relative to the longest side of the content.
_VOLUME_TOLERANCE, _OUTLINE_TOLERANCE, _MIN_GROWTH = 0.1, 0.02, 0.02
_MAX_MARGIN_FRACTION = 0.05
_MAX_DISTANCE_RATIO = 3
_MAX_CONTAINMENT_TESTS = 1 << 18
_LEVEL_AND_VERTICAL_DIRECTIONS = OUTLINE_DIRECTIONS[np.isin(OUTLINE_DIRECTIONS[:, 2], (-1, 0, 1))]


@dataclass(frozen=True, eq=False)
class Bulk:
    """Positions in the bulk of a layer's content."""

    outline: Floats
    """Positions whose convex hull approximates the bulk's."""
    sample: Floats
    """Evenly spaced positions of the decoded tiles."""
    margin: float = 0
    """How far the size of points, or the detail of finer tiles, extends past `outline`."""
    street_position: Floats | None = None
    """A position at street level, if the content is a city without terrain."""


def find_bulk(tree: TileTree, root: int, decoded_tiles: dict[int, DecodeResult]) -> TaskSteps[Bulk | None]:
    """Return the bulk of the content under `root`, or None if none was found.

    `decoded_tiles` has the tiles that are already decoded, and receives those that this decodes.
    """
    return _BulkSearch(tree, root, decoded_tiles).find_bulk()


class _BulkSearch:
    def __init__(self, tree: TileTree, root: int, decoded_tiles: dict[int, DecodeResult]) -> None:
        self._tree, self._root, self._decoded_tiles = tree, root, decoded_tiles
        self._bounds: list[ContentBounds] = []
        self._margins: list[float] = []
        self._street_level = StreetLevelEstimator()
        self._axes: Floats = np.eye(3)
        self._has_loose_volumes = self._has_timed_out = False
        self._read_count = self._decoded_bytes = 0

    def find_bulk(self) -> TaskSteps[Bulk | None]:
        tree, skipped = self._tree, []
        pending = descendants = self._expand_empty_tiles(np.array([self._root]))
        for _ in range(_MAX_ROUND_COUNT):
            if not len(pending) or self._is_exhausted():
                break
            if self._has_loose_volumes:
                is_selected = self._select_outermost(pending)
                skipped.append(pending[~is_selected])
                tiles, pending = pending[is_selected], pending[:0]
            else:
                # Follow references down to content first. The largest volumes are the likeliest to be loose.
                order = np.lexsort((-tree.volumes[pending].radii, ~np.isin(pending, descendants)))
                tiles, pending = np.split(pending[order], [_FIRST_ROUND_TILE_COUNT])
            previous_count = len(self._bounds)
            descendants = self._expand_empty_tiles((yield from self._read_tiles(tiles)))
            pending = np.append(pending, descendants)
            if self._bounds and not self._has_loose_volumes:
                self._has_loose_volumes = _has_distant_volume(tree.volumes[np.append(tiles, pending)])
            if self._bounds and not self._has_loose_volumes:
                # The volumes have proved tight, so they describe the tiles that have one.
                is_bounded = np.isfinite(tree.volumes.rounding_radii[pending])
                skipped.append(pending[is_bounded])
                pending = pending[~is_bounded]
            elif self._has_converged(previous_count, len(tiles)):
                break
        return self._combine_bounds(np.concatenate([*skipped, pending])) if self._bounds else None

    def _is_exhausted(self) -> bool:
        is_over_limit = self._read_count >= _MAX_READ_COUNT or self._decoded_bytes >= _MAX_DECODED_BYTES
        return is_over_limit or self._has_timed_out

    def _has_converged(self, previous_count: int, tile_count: int) -> bool:
        """Return whether the `tile_count` tiles of the last round all had content, and added no extent."""
        if not previous_count or len(self._bounds) - previous_count < tile_count:
            return False
        if self._decoded_bytes < _MIN_CONVERGED_BYTES or all(map(_is_sparse, self._bounds[:previous_count])):
            return False
        before, after = (
            np.ptp(find_bulk_positions([stack_bounds(bounds)]) @ self._axes.T, axis=0)
            for bounds in (self._bounds[:previous_count], self._bounds)
        )
        return bool(np.abs(after - before).max() <= _MIN_GROWTH * after.max())

    def _expand_empty_tiles(self, tiles: Indices) -> Indices:
        """Replace the `tiles` that have nothing to read by their topmost descendants that do."""
        tree, found = self._tree, [tiles[:0]]
        while len(tiles := tiles[~tree.is_empty_subtree[tiles]]):
            has_content = (tree.states[tiles] == UNREAD) | (tree.costs[tiles] > 0)
            found.append(tiles[has_content])
            tiles = tree.get_children(tiles[~has_content])
        return np.concatenate(found)

    def _select_outermost(self, tiles: Indices) -> Mask:
        """Return a mask of the `tiles` that extend furthest, and of evenly spaced others."""
        volumes, is_selected = self._tree.volumes[tiles], np.zeros(len(tiles), bool)
        if len(tiles) <= _ROUND_TILE_COUNT:
            return ~is_selected
        directions = _LEVEL_AND_VERTICAL_DIRECTIONS @ self._axes
        extents = volumes.centers @ directions.T + volumes.compute_projected_radii(directions)
        is_selected[extents.argmax(axis=0)] = True
        others = np.flatnonzero(~is_selected)
        spaced = np.linspace(0, len(others) - 1, _ROUND_TILE_COUNT - is_selected.sum(), dtype=int)
        is_selected[others[spaced]] = True
        return is_selected

    def _read_tiles(self, tiles: Indices) -> TaskSteps[Indices]:
        """Measure `tiles`, and return those that must be read next or, if they timed out, again."""
        tree, remaining = self._tree, []
        unread = [tile for tile in tiles.tolist() if tile not in self._decoded_tiles]
        results = yield from self._decode_tiles(unread)
        for tile in tiles.tolist():
            if not (decoded := results.get(tile) or self._decoded_tiles.get(tile)):
                remaining.append(np.array([tile]))
                continue
            if decoded.failures and tile != self._root:
                # The tile stays unread, so that it is reported only if a view needs it.
                attach_tilesets(tree, tile, decoded)
            elif tile in results and record_result(tree, tile, decoded):
                self._decoded_tiles[tile] = decoded
            self._read_count += 1
            self._decoded_bytes += get_content_bytes(decoded)
            children = tree.get_children(np.array([tile]))
            remaining.append(
                self._measure_tile(tile, decoded.content, children) if decoded.content else children
            )
        return np.concatenate(remaining)

    def _decode_tiles(self, tiles: list[int]) -> TaskSteps[dict[int, DecodeResult]]:
        """Decode `tiles` in parallel. The result omits those that a server has not sent in time."""
        has_timeout = self._tree.get_source(self._root).is_remote and tiles != [self._root]
        timeout_seconds = REMOTE_TIMEOUT_SECONDS if has_timeout else math.inf
        results = yield from decode_tiles(self._tree, tiles, timeout_seconds)
        self._has_timed_out = len(results) < len(tiles)
        return results

    def _measure_tile(self, tile: int, content: PackedContent, children: Indices) -> Indices:
        """Keep the bounds of `content`, and return the `children` that may extend them.

        If the children's volumes are looser than that of `tile`, return `tile` itself to represent them.
        """
        tree, bounds = self._tree, measure_content(content)
        volume = tree.volumes[[tile]]
        if volume.compute_signed_distances(bounds.outline.T).min() > volume.radii[0]:
            return children  # A view of this content would cull its volume.
        if not self._bounds:
            self._axes = estimate_level_axes(bounds.outline, bounds.outline.mean(axis=0))
        self._bounds.append(bounds)
        self._street_level.add_content(content.batches, self._axes[2])
        self._margins.append(content.spacing if np.isfinite(content.spacing) else 0)
        is_tight = _find_enclosed(volume, bounds.outline, self._axes, _VOLUME_TOLERANCE)[0]
        self._has_loose_volumes |= not is_tight

        if len(children) and _is_sparse(bounds):
            self._has_loose_volumes = True
            return children
        directions = OUTLINE_DIRECTIONS @ self._axes
        children = children[
            ~_find_enclosed(tree.volumes[children], bounds.outline, directions, _OUTLINE_TOLERANCE)
        ]
        if len(children) and self._is_coarse_level(tile, content, bounds):
            width = float(np.ptp(bounds.outline, axis=0).max())
            self._margins[-1] += min(content.mesh_resolution.triangle_size, _MAX_MARGIN_FRACTION * width)
            sample = bounds.sample[:: 1 + len(bounds.sample) * len(children) // _MAX_CONTAINMENT_TESTS]
            children = children[~(tree.volumes[children].compute_signed_distances(sample.T) <= 0).any(axis=1)]
        if is_tight and not self._has_loose_volumes:
            # Loose children are described better by their parent's volume.
            is_inside = _find_enclosed(
                tree.volumes[children], volume.compute_corners(), self._axes, _OUTLINE_TOLERANCE
            )
            return children if is_inside.all() else np.array([tile])
        return children

    def _is_coarse_level(self, tile: int, content: PackedContent, bounds: ContentBounds) -> bool:
        """Return whether `content` is a simplified version of what the descendants of `tile` have."""
        if bounds.weights[[POINT_COUNT, SPLAT_COUNT]].sum() >= _MIN_COARSE_LEVEL_COUNT:
            return True
        is_textured = np.isfinite(content.mesh_resolution.texel_size)
        is_detailed = is_textured or bounds.weights[PRIMITIVE_COUNT] >= _MIN_COARSE_LEVEL_COUNT
        return bool(is_detailed and not self._tree.is_additive[tile])

    def _combine_bounds(self, skipped: Indices) -> Bulk:
        """Merge the decoded tiles with the `skipped` ones, which are assumed to be of average weight."""
        (outlines, weights), up = stack_bounds(self._bounds), self._axes[2]
        volumes = self._tree.volumes[skipped]
        volumes = volumes[np.isfinite(volumes.rounding_radii)]
        estimated_weights = np.tile(weights.mean(axis=0), (len(volumes), 1))
        if self._has_loose_volumes:
            # Only the horizontal position of a loose volume's center is reliable.
            heights, center_heights = find_bulk_positions([(outlines, weights)]) @ up, volumes.centers @ up
            margins = volumes.compute_projected_radii(up[None])[:, 0]
            shifts = center_heights.clip(heights.min(), heights.max()) - center_heights
            estimates = (volumes.centers + shifts.clip(-margins, margins)[:, None] * up)[:, None]
            estimated_weights[np.abs(shifts) > margins] = 0  # A tile entirely outside may be noise.
        else:
            estimates = volumes.compute_corners().reshape(-1, len(CORNER_SIGNS), 3)
        positions = find_bulk_positions([(outlines, weights), (estimates, estimated_weights)])
        sample = np.concatenate([each.sample for each in self._bounds])
        box = BoundingVolumes.from_points(positions[None], self._axes[None])
        sample = sample[box.compute_signed_distances(sample.T)[0] <= 1e-3 * box.radii[0]]
        order = np.argsort(self._margins)
        counts = weights[order][:, [POINT_COUNT, SPLAT_COUNT, PRIMITIVE_COUNT]].sum(axis=1).cumsum()
        margin = self._margins[order[np.searchsorted(counts, counts[-1] / 2)]]
        is_on_globe = not np.array_equal(self._axes, np.eye(3))
        street_position = self._street_level.estimate_position(
            is_on_globe, volumes, not self._has_loose_volumes
        )
        outline = np.concatenate([positions, sample])
        return Bulk(outline, sample if len(sample) else positions, margin, street_position)


def _is_sparse(bounds: ContentBounds) -> bool:
    return bool(0 < bounds.weights[POINT_COUNT] < _MIN_RELIABLE_POINT_COUNT)


def _has_distant_volume(volumes: BoundingVolumes) -> bool:
    """Return whether one of `volumes` is so far from the others that it may hold only outliers."""
    volumes = volumes[np.isfinite(volumes.rounding_radii)]
    if not len(volumes):
        return False
    distances = compute_lengths(volumes.centers - np.sort(volumes.centers, axis=0)[len(volumes) // 2])
    typical_distance = np.sort(distances)[(len(volumes) - 1) // 2] + volumes.radii.max()
    return bool(distances.max() > _MAX_DISTANCE_RATIO * typical_distance)


def _find_enclosed(volumes: BoundingVolumes, outline: Floats, directions: Floats, tolerance: float) -> Mask:
    """Return which `volumes` exceed `outline` along `directions` by at most `tolerance` times its width."""
    coordinates = (outline - outline[0]) @ directions.T
    low, high = coordinates.min(axis=0), coordinates.max(axis=0)
    offsets = np.abs((volumes.centers - outline[0]) @ directions.T - (low + high) / 2)
    excess = offsets + volumes.compute_projected_radii(directions) - (high - low) / 2
    return excess.max(axis=1, initial=0) <= tolerance * (high - low).max()
