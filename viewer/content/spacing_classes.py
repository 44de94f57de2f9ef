"""Finds the parts of a tile whose points are much sparser or denser than the rest.

Each such part gets pages of its own, and so a point size of its own. Only a flat, evenly sampled surface with
free space on both sides can be a sparse part: treetops, wires and noise would get oversized points.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from viewer.content.patch_normals import estimate_patch_normals
from viewer.content.spacing import measure_spacing
from viewer.core.arrays import Floats, Indices, Mask, join_arrays

_PATCH_POINTS = 16
_MIN_PATCH_COUNT, _VOTING_PATCHES = 2, 7
_SPARSE_RATIO, _DENSE_RATIO, _MAX_OCTAVES = 1.5, 0.35, 6
_MAJORITY_MARGIN = 0.25
# With uniform random points, up to this fraction of the patches is one octave sparser.
_RANDOM_FRACTION = 0.08
_MAX_ROUGHNESS = 0.012
_MIN_EVENNESS = 0.2
"""The lower quartile of a patch's steps over the upper one. For random points it is about 0.45."""
_QUARTILES = np.array([[1], [3]])
_CLEARANCE_SPACINGS = np.array([-2.8, -1.8, 1.8, 2.8])


@dataclass(frozen=True, eq=False)
class SpacingClasses:
    indices: Indices
    """For each point, an index into `spacings`."""
    spacings: Floats
    """The first is the tile's typical spacing."""


def classify_spacings(clouds: list[Floats], typical_spacings: list[float]) -> list[SpacingClasses]:
    """Group the points of each of `clouds`, which are columns in Morton order, by their spacing's octave."""
    pairs = list(zip(clouds, typical_spacings, strict=True))
    results = [SpacingClasses(np.zeros(cloud.shape[1], np.uint8), np.array([each])) for cloud, each in pairs]
    indices = [
        index
        for index, (cloud, spacing) in enumerate(pairs)
        if cloud.shape[1] >= 4 * _MIN_PATCH_COUNT * _PATCH_POINTS and spacing < np.inf
    ]
    if not indices:
        return results
    patch_counts = np.array([clouds[index].shape[1] // _PATCH_POINTS for index in indices])
    starts = patch_counts.cumsum() - patch_counts
    columns = [
        clouds[index][:, : count * _PATCH_POINTS]
        for index, count in zip(indices, patch_counts.tolist(), strict=True)
    ]
    patches = join_arrays(columns).reshape(3, -1, _PATCH_POINTS)
    short_steps, long_steps = _measure_steps(patches, starts)
    octaves, normals = _compute_octaves(long_steps, starts, patch_counts), np.zeros((patches.shape[1], 3))
    if len(sparse := (octaves > 0).nonzero()[0]):
        normals[sparse] = estimate_patch_normals(patches.take(sparse, axis=1), _PATCH_POINTS, _MAX_ROUGHNESS)
    is_flat, is_even = normals.any(axis=1), short_steps > _MIN_EVENNESS * long_steps
    for index, start, count in zip(indices, starts.tolist(), patch_counts.tolist(), strict=True):
        rows = slice(start, start + count)
        if len(sparse := start + (octaves[rows] > 0).nonzero()[0]) >= _MIN_PATCH_COUNT:
            octaves[sparse] *= _count_votes(is_flat[sparse], 0.5) & _count_votes(is_even[sparse], 0.25)
        if groups := list(_group_octaves(octaves[rows])):
            results[index] = _measure_groups(*pairs[index], groups, patches[:, rows], normals[rows])
    return results


def _measure_groups(
    positions: Floats, typical_spacing: float, groups: list[Indices], patches: Floats, normals: Floats
) -> SpacingClasses:
    """Return a class for each of the `groups` of `patches` whose measured spacing is not typical."""
    classes, spacings = np.zeros(len(normals) + 1, np.uint8), [typical_spacing]
    for indices in groups:
        spacing = measure_spacing(positions, np.add.outer(indices * _PATCH_POINTS, [4, 11]).ravel())
        if not np.isfinite(spacing) or _DENSE_RATIO < spacing / typical_spacing < _SPARSE_RATIO:
            continue
        if spacing > typical_spacing:
            indices = indices[
                _find_unobstructed_patches(positions, patches[:, indices, ::4], normals[indices], spacing)
            ]
        classes[indices] = len(spacings)
        spacings.append(spacing)
    classes[-1] = classes[-2]
    return SpacingClasses(classes.repeat(_PATCH_POINTS)[: positions.shape[1]], np.array(spacings))


def _measure_steps(patches: Floats, starts: Indices) -> Floats:
    """Return the lower and upper quartiles of each patch's steps, which ignore jumps of the curve.

    `starts` has the first patch of each cloud.
    """
    squares = np.zeros(patches[0].size, np.float32)
    for axis in patches.reshape(3, -1):
        steps = (axis[1:] - axis[:-1]).astype(np.float32)
        squares[1:] += np.square(steps, out=steps)
    rows = squares.reshape(-1, _PATCH_POINTS)
    rows[starts, 0] = 0
    rows.sort()
    # Points that are stored twice make steps of zero.
    zero_counts = np.bincount((squares == 0).nonzero()[0] // _PATCH_POINTS, minlength=len(rows))
    zero_counts = np.minimum(zero_counts, _PATCH_POINTS - 1)
    first_indices = np.arange(0, len(squares), _PATCH_POINTS) + zero_counts
    return np.sqrt(squares[first_indices + _QUARTILES * (_PATCH_POINTS - 1 - zero_counts) // 4])


def _compute_octaves(steps: Floats, starts: Indices, counts: Indices) -> Indices:
    """Return the octave of each of `steps` relative to the one that two thirds of its cloud do not exceed.

    `starts` and `counts` give the range of each cloud.
    """
    ranges = zip(starts.tolist(), counts.tolist(), strict=True)
    typical = np.repeat(
        [np.sort(steps[start : start + count])[2 * count // 3] for start, count in ranges], counts
    )
    ratios = np.divide(steps, typical, out=np.ones_like(steps), where=(steps > 0) & (typical > 0))
    octaves = np.rint(np.log2(ratios)).astype(int)
    has_few_sparser = np.add.reduceat(octaves == 1, starts, dtype=int) < _RANDOM_FRACTION * counts
    is_random = has_few_sparser & (np.maximum.reduceat(octaves, starts) < 2)
    octaves[(octaves == -1) | ((octaves == 1) & is_random.repeat(counts))] = 0
    return octaves.clip(-_MAX_OCTAVES, _MAX_OCTAVES)


def _count_votes(votes: Mask, min_fraction: float) -> Mask:
    """Return whether `votes` pass `min_fraction` around each patch, or clearly pass it in the whole tile.

    A single vote is unreliable, because a jump of the curve or the edge of a dense part distorts a patch.
    """
    fraction = np.count_nonzero(votes) / len(votes)
    if not fraction or fraction > min_fraction + _MAJORITY_MARGIN:
        return np.full(len(votes), bool(fraction))
    # The votes are mirrored at both ends.
    period, margin = 2 * len(votes) - 2, _VOTING_PATCHES // 2
    indices = np.arange(-margin, len(votes) + margin) % period
    padded = votes[np.minimum(indices, period - indices)]
    return np.correlate(padded, np.full(_VOTING_PATCHES, 1 / _VOTING_PATCHES)) > min_fraction


def _group_octaves(octaves: Indices) -> Iterator[Indices]:
    """Yield the patches of each octave but 0. An octave with too few to measure joins the next denser one."""
    counts = np.bincount(_MAX_OCTAVES - octaves).tolist()
    max_octave, patch_count = _MAX_OCTAVES, 0
    for octave, count in zip(range(_MAX_OCTAVES, -_MAX_OCTAVES - 1, -1), counts, strict=False):
        patch_count += count
        # A difference of one octave can be random, so it requires more patches.
        is_group = patch_count >= (_MIN_PATCH_COUNT if octave > 1 else 3 * _MIN_PATCH_COUNT)
        if octave and is_group:
            yield ((octave <= octaves) & (octaves <= max_octave)).nonzero()[0]
        if is_group or not octave:
            max_octave, patch_count = octave - 1, 0


def _find_unobstructed_patches(positions: Floats, samples: Floats, normals: Floats, spacing: float) -> Mask:
    """Return the patches whose `samples` mostly have none of `positions` in the voxels along their normal."""

    def find_voxels(columns: Floats) -> Indices:
        x, y, z = np.floor(columns / spacing).astype(np.int64)
        return (x << 42) + (y << 21) + z

    offset_samples = samples[..., None] + normals.T[:, :, None, None] * (spacing * _CLEARANCE_SPACINGS)
    is_blocked = np.isin(find_voxels(offset_samples), find_voxels(positions[:, ::2])).any(axis=2)
    has_normal, is_clear = normals.any(axis=1), is_blocked.mean(axis=1) < 0.5
    return np.where(has_normal, is_clear, _count_votes(is_clear, 0.5))
