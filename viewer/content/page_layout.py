"""Arranges a tile's points or splats in spatially compact pages, so that pages can be culled.

Positions are columns here (3 x n), since NumPy is several times faster along long rows.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from viewer.content.pages import PAGE_DTYPE
from viewer.content.validation import validate_coordinates
from viewer.core import limits
from viewer.core.arrays import (
    SPREAD_BITS,
    Array,
    Floats,
    Indices,
    Mask,
    concatenate_ranges,
    join_arrays,
    split_into_blocks,
    transform_rows,
)
from viewer.geo.volumes import BoundingVolumes

POSITION_BITS = 21
_MORTON_CELL_COUNT = len(SPREAD_BITS)
_INDEX_BITS = limits.MAX_TILE_POINTS.bit_length() - 1
_KEY_BITS_BY_AXIS = [SPREAD_BITS << _INDEX_BITS + axis for axis in range(3)]
_OUTLIER_CELL_DISTANCE = 30 * _MORTON_CELL_COUNT


@dataclass(frozen=True, eq=False)
class TileContext:
    """The transform of a tile and the volumes of its children, in layer space."""

    transform: Floats
    child_volumes: BoundingVolumes
    is_detail_level: bool = False
    """Whether its content replaces that of an ancestor, or is replaced by that of its children."""


@dataclass(frozen=True, eq=False)
class SortedPositions:
    """Positions in Morton order, as layer-space offsets from `origin`. `order` has their input indices."""

    origin: Floats
    offsets: Floats
    order: Indices
    is_outlier: Mask

    @classmethod
    def from_positions(cls, positions: Floats, origin: Floats, transform: Floats) -> SortedPositions:
        validate_coordinates(positions, "a position")
        validate_coordinates(origin, "a position")
        order, is_outlier = _sort_by_morton_code(positions)
        linear = transform[:3, :3]
        offsets = transform_rows(linear, positions.take(order, axis=0))
        return cls(linear @ origin + transform[:3, 3], offsets, order, is_outlier)

    @classmethod
    def concatenate(cls, clouds: list[SortedPositions]) -> SortedPositions:
        """Join `clouds`, as if their inputs had been joined. The offsets keep their separate origins."""
        starts = itertools.accumulate((len(cloud.order) for cloud in clouds), initial=0)
        return cls(
            np.zeros(3),
            join_arrays([cloud.offsets for cloud in clouds]),
            join_arrays([cloud.order + start for cloud, start in zip(clouds, starts, strict=False)]),
            join_arrays([cloud.is_outlier for cloud in clouds]),
        )

    def sample_positions(self) -> Floats:
        """Return evenly spaced layer-space positions, and the extreme ones."""
        offsets = self.offsets
        extremes = (offsets.take(indices, axis=1) for indices in (offsets.argmin(1), offsets.argmax(1)))
        sample = np.concatenate([offsets[:, :: max(1, len(self.order) // 1000)], *extremes], axis=1)
        return (sample + self.origin[:, None]).T

    def split_into_pages(
        self,
        children: Indices,
        is_ambiguous: Mask,
        page_capacity: int,
        classes: Indices | None = None,
        clouds: Indices | None = None,
    ) -> PageLayout:
        """Return pages whose elements have equal `children`, `is_ambiguous` and `classes`.

        `clouds` has each element's ascending index into the argument of `concatenate`.
        """
        classes = np.zeros(len(children), np.uint8) if classes is None else classes
        # A distant outlier would reduce the precision of the rest of its page.
        keys: list[Array] = [is_ambiguous, self.is_outlier, classes, children]
        indices, counts = _group_into_pages(keys if clouds is None else [*keys, clouds], page_capacity)
        offsets, first_indices = self.offsets.take(indices, axis=1), indices[:, 0]
        low, high = offsets.min(axis=2), offsets.max(axis=2)
        offsets -= (centers := (low + high) / 2)[..., None]
        pages = np.zeros(len(indices), PAGE_DTYPE)
        pages["center"] = self.origin + centers.T
        pages["radius"] = np.sqrt(np.einsum("ipn,ipn->pn", offsets, offsets).max(axis=1))
        pages["step"] = np.maximum((high - low).max(axis=0) / (2**POSITION_BITS - 4), 1e-30)
        pages["count"] = counts
        pages["child"], pages["is_ambiguous"] = children[first_indices], is_ambiguous[first_indices]
        offsets *= 1 / pages["step"].astype(float)[:, None]
        return PageLayout(pages, self.order.take(indices), offsets, classes[first_indices])


@dataclass(frozen=True, eq=False)
class PageLayout:
    pages: Array
    element_indices: Indices
    """For each page, the input indices of its elements."""
    quantized_offsets: Floats
    """The offsets from the page's center in quantization steps, indexed by axis, page and element."""
    classes: Indices

    @property
    def packed_positions(self) -> Array:
        packed = np.zeros(self.element_indices.shape, np.int64)
        for offsets in self.quantized_offsets[::-1]:
            packed <<= POSITION_BITS
            packed |= (offsets + (2 ** (POSITION_BITS - 1) + 0.5)).astype(np.int32)
        return packed


def unpack_positions(pages: Array, packed_positions: Array) -> Floats:
    """Return the layer-space positions of `pages`, given their `PageLayout.packed_positions`."""
    steps = packed_positions >> POSITION_BITS * np.arange(3)[:, None, None] & 2**POSITION_BITS - 1
    offsets = (steps - 2 ** (POSITION_BITS - 1)) * pages["step"][:, None]
    is_used = np.arange(packed_positions.shape[1]) < pages["count"][:, None]
    return (offsets + pages["center"].T[..., None])[:, is_used].T


def split_into_chunks(positions: Floats, max_count: int) -> list[Indices]:
    """Split the row indices of `positions` into spatially compact chunks of at most `max_count`."""
    validate_coordinates(positions, "a position")
    return np.array_split(_sort_by_morton_code(positions)[0], -(-len(positions) // max_count))


def _sort_by_morton_code(positions: Floats) -> tuple[Indices, Mask]:
    """Return the order of the rows of `positions` by Morton code, and which of those are distant outliers."""
    # The grid spans the bulk, so that one distant outlier cannot put all other points in a single cell.
    count = len(positions)
    sample = positions[:: max(1, count // 500)].T.astype(float, order="C")
    sample.sort()
    trim_count = sample.shape[1] // 100
    low = sample[:, trim_count, None]
    extent = (sample[:, -1 - trim_count, None] - low).max() or 1
    keys, is_outlier = np.arange(count), np.zeros(count, bool)
    for block in split_into_blocks(count):
        cells = positions[block].T.astype(float, order="C")
        cells -= low - extent / 4
        cells *= _MORTON_CELL_COUNT / (1.5 * extent)
        if max(-cells.min(), cells.max()) > _OUTLIER_CELL_DISTANCE:
            is_outlier[block] = np.abs(cells).max(axis=0) > _OUTLIER_CELL_DISTANCE
            cells = cells.clip(0, _MORTON_CELL_COUNT)
        # Sorting keys with the index in their low bits is much faster than argsort.
        block_keys = keys[block]
        for key_bits, axis_cells in zip(_KEY_BITS_BY_AXIS, cells.astype(np.intp), strict=True):
            block_keys |= key_bits.take(axis_cells, mode="clip")
    keys.sort()
    keys &= 2**_INDEX_BITS - 1
    return keys, is_outlier.take(keys)


def _group_into_pages(keys: list[Array], page_capacity: int) -> tuple[Indices, Indices]:
    """Return each page's indices, padded with its last, and their counts.

    The elements of a page are equal in each of `keys`. Pages are ordered by the last key first.
    """
    count = len(keys[0])
    # Morton neighbors mostly have equal keys, so runs are sorted instead of elements.
    is_run_start = np.zeros(count + 1, bool)
    for key in keys:
        is_run_start[1:-1] |= key[1:] != key[:-1]
    is_run_start[0] = is_run_start[-1] = True
    run_bounds = is_run_start.nonzero()[0]
    order: Indices
    if len(run_bounds) == 2:
        order, group_ends = np.arange(count), [count]
    else:
        run_keys = np.array([key[run_bounds[:-1]] for key in keys])
        runs = np.lexsort(run_keys)
        run_keys, lengths = run_keys[:, runs], run_bounds[runs + 1] - run_bounds[runs]
        order = concatenate_ranges(run_bounds[runs], lengths)
        is_group_end = (run_keys[:, 1:] != run_keys[:, :-1]).any(axis=0)
        group_ends = [*lengths.cumsum()[:-1][is_group_end].tolist(), count]
    groups = itertools.pairwise([0, *group_ends])
    bounds = np.array([*(start for group in groups for start in range(*group, page_capacity)), count])
    rows = np.minimum(bounds[:-1, None] + np.arange(page_capacity), bounds[1:, None] - 1)
    return order.take(rows), bounds[1:] - bounds[:-1]
