"""Measures decoded content for a report. Point clouds without outliers need not be packed for that."""

from typing import NamedTuple

import numpy as np

from viewer.content.pages import ContentSize, PackedContent
from viewer.content.point_pages import PAGE_POINTS
from viewer.core import limits
from viewer.core.arrays import Floats
from viewer.geo.bulk import OUTLINE_AXES
from viewer.geo.outliers import find_compact_scans
from viewer.streaming.content_bounds import POINT_COUNT, ContentBounds, estimate_cell_axes, measure_content

_MAX_SAMPLE_COUNT = 2000
# Multiples of the golden ratio do not follow the rows of a grid.
_QUANTILE_SAMPLE_FRACTIONS = np.arange(256) * 0.618034 % 1
_NO_SAMPLE = np.zeros((0, 3))


class ContentScan(NamedTuple):
    size: ContentSize
    bounds: ContentBounds
    """It has no sample."""
    extremes: Floats
    """The six layer-space positions that are outermost along the axes of the tile's volume."""
    sample: Floats
    """Positions from all of the content, including the extreme ones."""
    sample_transform: Floats
    """It maps `sample` to layer space."""

    def compute_sample_columns(self) -> Floats:
        return self.sample_transform[:3, :3] @ self.sample.T + self.sample_transform[:3, 3:]


def scan_packed_content(content: PackedContent, volume_axes: Floats) -> ContentScan:
    sample = content.sample_positions
    projections = volume_axes @ sample.T
    extremes = sample[np.concatenate([projections.argmax(axis=1), projections.argmin(axis=1)])]
    return ContentScan(content.size, measure_content(content).without_sample(), extremes, sample, np.eye(4))


def scan_clouds(clouds: list[Floats], transforms: Floats, volume_axes: Floats) -> list[ContentScan | None]:
    """Measure `clouds`, which `transforms` map to layer space.

    The result is None for one that may be invalid or have outliers, which only packing can identify.
    """
    counts, linears = np.array(list(map(len, clouds))), transforms[:, :3, :3]
    centers = np.array([cloud[len(cloud) // 2] for cloud in clouds], float)[:, None]
    origins = np.nan_to_num(centers @ linears.mT + transforms[:, None, :3, 3], posinf=0, neginf=0)
    level_axes = np.array(list(map(_estimate_axes, clouds, linears, origins[:, 0], strict=True)))
    directions = (np.hstack([OUTLINE_AXES @ level_axes, volume_axes]) @ linears).astype(np.float32)
    indices = np.empty((len(clouds), 2, directions.shape[1]), np.intp)
    extremes = np.empty((*indices.shape, 3))
    sample_indices = np.multiply.outer(counts, _QUANTILE_SAMPLE_FRACTIONS).astype(np.intp)
    samples = np.empty((len(clouds), 3, len(_QUANTILE_SAMPLE_FRACTIONS)), np.float32)
    for index, cloud in enumerate(clouds):
        # The offsets from one point are small, so single precision finds the outermost of them.
        offsets = cloud.T.astype(np.promote_types(cloud.dtype, np.float32), order="C")
        offsets -= cloud[len(cloud) // 2, :, None]
        projections = directions[index] @ offsets.astype(np.float32, copy=False)
        indices[index] = projections.argmax(axis=1), projections.argmin(axis=1)
        extremes[index] = cloud.take(indices[index], axis=0)
        samples[index] = offsets.take(sample_indices[index], axis=1)

    # A position that is not a number is an extreme in every direction.
    is_valid = np.abs(extremes).max(axis=(1, 2, 3)) <= limits.MAX_COORDINATE / 2
    local_offsets, to_level = extremes - centers[:, None], level_axes @ linears
    coordinates = to_level @ local_offsets.reshape(len(clouds), -1, 3).mT
    is_valid &= find_compact_scans(
        to_level.astype(np.float32) @ samples, coordinates.min(axis=2), coordinates.max(axis=2)
    )
    positions = local_offsets @ linears.mT[:, None] + origins[:, None]
    outlines, volume_extremes = (
        each.reshape(len(clouds), -1, 3) for each in np.split(positions, [len(OUTLINE_AXES)], axis=2)
    )
    weights = np.zeros((len(clouds), 4))
    weights[:, POINT_COUNT] = counts
    scans: list[ContentScan | None] = [None] * len(clouds)
    for index in is_valid.nonzero()[0].tolist():
        sample, count = clouds[index], len(clouds[index])
        if count > _MAX_SAMPLE_COUNT:
            spaced = sample[:: 2 * count // _MAX_SAMPLE_COUNT | 1]
            sample = np.concatenate([spaced, extremes[index].reshape(-1, 3)])
        size, bounds = (
            ContentSize(-(-count // PAGE_POINTS), count),
            ContentBounds(outlines[index], _NO_SAMPLE, weights[index]),
        )
        scans[index] = ContentScan(size, bounds, volume_extremes[index], sample, transforms[index])
    return scans


def _estimate_axes(cloud: Floats, linear: Floats, origin: Floats) -> Floats:
    return estimate_cell_axes(origin, lambda: (cloud - cloud[len(cloud) // 2].astype(float)) @ linear.T)
