"""Packs points for the GPU. `shaders/include/points.glsl` unpacks them."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from viewer.content.attributes import get_numeric_columns, pack_attributes
from viewer.content.child_assignment import assign_children
from viewer.content.page_layout import PageLayout, SortedPositions, TileContext, split_into_chunks
from viewer.content.pages import PAGE_TEXELS, PackedContent
from viewer.content.patch_normals import PATCH_POINT_COUNT, estimate_patch_normals
from viewer.content.spacing import is_scattered, measure_spacing
from viewer.content.spacing_classes import classify_spacings
from viewer.core.arrays import Array, Floats, Indices, Mask, join_arrays
from viewer.formats.points import Points
from viewer.geo.transforms import transform_normals

PAGE_POINTS = PAGE_TEXELS // 2
_CHUNK_POINT_COUNT, _CHUNK_WORKER_COUNT = 1 << 18, 2
# Points under 10% opacity are omitted.
_MIN_ALPHA = 26
_MIN_FLAT_FRACTION = 0.15
_HAS_COLOR_FLAG, _HAS_NORMAL_FLAG = 1, 2
_NORMAL_FACTORS = np.array([1 << 32, 1 << 40])
_PATCH_ENDS = np.arange(PATCH_POINT_COUNT, PAGE_POINTS + 1, PATCH_POINT_COUNT)


class _Cloud(NamedTuple):
    """The visible points of a tile."""

    points: Points
    context: TileContext
    positions: SortedPositions
    packed_attributes: Array
    columns: dict[str, Array]


def pack_points(points: Points, context: TileContext, active_attribute: str) -> list[PackedContent]:
    """Pack `points`, in chunks if there are many, since packing needs ten times the memory of its result."""
    if len(points.positions) <= 4 * _CHUNK_POINT_COUNT:
        return list(filter(None, pack_clouds([points], [context], active_attribute)))
    chunks = split_into_chunks(points.positions, _CHUNK_POINT_COUNT)
    with ThreadPoolExecutor(_CHUNK_WORKER_COUNT) as executor:
        results = executor.map(lambda rows: _pack_rows(points, rows, context, active_attribute), chunks)
        contents = list(filter(None, results))
    spacings = sorted(each.spacing for each in contents)
    # All chunks take one spacing. It is above the median, so that the sparser ones stay closed too.
    return [replace(each, spacing=spacings[2 * len(contents) // 3]) for each in contents]


def pack_clouds(
    inputs: list[Points], contexts: list[TileContext], active_attribute: str
) -> list[PackedContent | None]:
    """Pack each of `inputs` as it would be alone, but faster. The result is None if no point is visible.

    Positions are in the first half of each page, and packed attributes in the second.
    """
    clouds = list(map(_sort_visible_points, inputs, contexts, strict=True))
    contents = _pack_sorted_clouds(list(filter(None, clouds)), active_attribute)
    return [next(contents) if cloud else None for cloud in clouds]


def find_visible_points(points: Points) -> Mask | None:
    """Return which of `points` are opaque enough to draw, or None if they have no opacity."""
    colors = points.colors
    return colors[:, 3] >= _MIN_ALPHA if colors is not None and colors.shape[1] == 4 else None


def _pack_rows(
    points: Points, rows: Indices, context: TileContext, active_attribute: str
) -> PackedContent | None:
    def take_rows(column: Array | None) -> Any:
        return None if column is None else column.take(rows, axis=0)

    columns = {name: take_rows(column) for name, column in points.attributes.items()}
    positions, colors, normals = map(take_rows, (points.positions, points.colors, points.normals))
    with np.errstate(all="ignore"):
        chunk = Points(positions, points.origin, colors, normals, columns)
        return pack_clouds([chunk], [context], active_attribute)[0]


def _sort_visible_points(points: Points, context: TileContext) -> _Cloud | None:
    positions, packed_attributes = points.positions, _pack_colors_and_normals(points, context.transform)
    columns = get_numeric_columns(points.attributes)
    if (is_visible := find_visible_points(points)) is not None:
        positions, packed_attributes = positions[is_visible], packed_attributes[is_visible]
        columns = {name: column[is_visible] for name, column in columns.items()}
    if not len(positions):
        return None
    sorted_positions = SortedPositions.from_positions(positions, points.origin, context.transform)
    return _Cloud(points, context, sorted_positions, packed_attributes, columns)


def _measure_cloud_spacing(cloud: _Cloud) -> float:
    spacing = measure_spacing(offsets := cloud.positions.offsets)
    # A leaf of a few scattered points has no spacing, because they form no surface with gaps to close.
    is_small_leaf = offsets.shape[1] <= PAGE_POINTS and not len(cloud.context.child_volumes)
    return np.inf if is_small_leaf and spacing < np.inf and is_scattered(offsets) else spacing


def _pack_sorted_clouds(clouds: list[_Cloud], active_attribute: str) -> Iterator[PackedContent]:
    # Each step runs for all clouds in turn, so that its code stays in the CPU caches.
    spacings = list(map(_measure_cloud_spacing, clouds))
    classes = classify_spacings([cloud.positions.offsets for cloud in clouds], spacings)
    assignments = [
        assign_children(cloud.positions, cloud.context, PAGE_POINTS, spacing)
        for cloud, spacing in zip(clouds, spacings, strict=True)
    ]
    counts = [len(cloud.packed_attributes) for cloud in clouds]
    layout = SortedPositions.concatenate([cloud.positions for cloud in clouds]).split_into_pages(
        join_arrays([each.children for each in assignments]),
        join_arrays([each.is_ambiguous for each in assignments]),
        PAGE_POINTS,
        join_arrays([each.indices for each in classes]),
        np.arange(len(clouds), dtype=np.int16).repeat(counts),
    )
    starts = np.cumsum([0, *counts])
    page_clouds = starts.searchsorted(layout.element_indices[:, 0], "right") - 1
    layout.pages["center"] += np.array([cloud.positions.origin for cloud in clouds])[page_clouds]
    packed_attributes = join_arrays([each.packed_attributes for each in clouds]).take(layout.element_indices)
    if any(needs_normals := [cloud.points.normals is None for cloud in clouds]):
        _add_patch_normals(layout, packed_attributes, page_clouds, np.array(needs_normals)[page_clouds])
    packed_positions = layout.packed_positions
    page_ranges = pairwise(page_clouds.searchsorted(np.arange(len(clouds) + 1)).tolist())
    for index, (cloud, (start, stop)) in enumerate(zip(clouds, page_ranges, strict=True)):
        rows = slice(start, stop)
        pages, class_spacings = layout.pages[rows], classes[index].spacings
        if len(class_spacings) > 1:
            pages["spacing"] = np.where(layout.classes[rows], class_spacings[layout.classes[rows]], 0)
        element_indices = layout.element_indices[rows] - starts[index]
        attributes = pack_attributes(
            cloud.columns, element_indices, pages, packed_attributes[rows], active_attribute
        )
        texels = np.concatenate([packed_positions[rows], packed_attributes[rows]], axis=1)
        sample, areas = cloud.positions.sample_positions(), assignments[index].areas
        is_unlit = cloud.points.colors is not None and cloud.points.normals is None
        yield PackedContent(pages, texels, spacings[index], sample, sample, areas, [], attributes, is_unlit)


def _add_patch_normals(
    layout: PageLayout, packed_attributes: Array, page_clouds: Indices, needs_normals: Mask
) -> None:
    """Write estimated normals and `is_scattered` to the pages that `needs_normals`."""
    normals = estimate_patch_normals(layout.quantized_offsets)
    normal_bits = (_encode_octahedral(normals).astype(np.int64) @ _NORMAL_FACTORS).reshape(
        len(page_clouds), -1
    )
    normal_bits[~needs_normals] = 0
    is_full = layout.pages["count"][:, None] >= _PATCH_ENDS
    flat_counts, full_counts = (
        np.bincount(page_clouds, patches.sum(axis=1)) for patches in (is_full & (normal_bits != 0), is_full)
    )
    layout.pages["is_scattered"] = (flat_counts < _MIN_FLAT_FRACTION * full_counts)[
        page_clouds
    ] & needs_normals
    packed_attributes |= normal_bits.repeat(PATCH_POINT_COUNT, axis=1)


def _pack_colors_and_normals(points: Points, transform: Floats) -> Array:
    """Return eight bytes a point: red, green, blue, flags, the normal or zeros, and two for attributes."""
    packed_attributes = np.zeros((len(points.positions), 8), np.uint8)
    if points.colors is not None:
        for channel in range(3):
            packed_attributes[:, channel] = points.colors[:, channel]
        packed_attributes[:, 3] = _HAS_COLOR_FLAG
    if points.normals is not None:
        normals = transform_normals(np.nan_to_num(points.normals, posinf=0, neginf=0), transform)
        packed_attributes[:, 4:6] = _encode_octahedral(normals)
        packed_attributes[packed_attributes[:, 4] > 0, 3] |= _HAS_NORMAL_FLAG
    return packed_attributes.view(np.int64)[:, 0]


def _encode_octahedral(normals: Floats) -> Array:
    """Encode `normals` as two bytes from 1 to 255. Lighting is two-sided, so one hemisphere is enough."""
    l1_norms = np.abs(normals).sum(axis=1, keepdims=True)
    projected = normals[:, :2] / np.copysign(np.maximum(l1_norms, 1e-9), normals[:, 2:])
    return np.where(l1_norms > 0, np.rint(projected * 127) + 128, 0)
