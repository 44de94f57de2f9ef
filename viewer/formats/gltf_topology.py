"""Converts the index list of a glTF primitive to rows of triangles or lines."""

import numpy as np

from viewer.core.arrays import Array
from viewer.core.errors import DataError
from viewer.formats import gltf_schema as schema

RESTART_INDEX = -1
"""This value ends a strip, loop or fan in the indices that `assemble_elements` takes."""
CONNECTED_MODES = (schema.LINE_LOOP, schema.LINE_STRIP, schema.TRIANGLE_STRIP, schema.TRIANGLE_FAN)


def mark_restarts(indices: Array, vertex_count: int, is_declared: bool) -> tuple[Array, Array]:
    """Return `indices` with `RESTART_INDEX` for their type's maximum, and the indices that refer to vertices.

    Unless KHR_mesh_primitive_restart `is_declared`, a maximum below `vertex_count` is a vertex index.
    """
    if indices.dtype.kind != "u" or not (is_declared or np.iinfo(indices.dtype).max >= vertex_count):
        return indices, indices
    is_restart = indices == np.iinfo(indices.dtype).max
    return np.where(is_restart, RESTART_INDEX, indices.astype(np.int64)), indices[~is_restart]


def assemble_elements(indices: Array, mode: int) -> Array:
    if mode in (schema.LINES, schema.TRIANGLES):
        width = 2 if mode == schema.LINES else 3
        return indices[: len(indices) // width * width].reshape(-1, width)
    if mode not in CONNECTED_MODES:
        raise DataError(f"the primitive mode is {mode}; expected 0 to 6")
    offsets, is_restart = np.arange(len(indices)), indices == RESTART_INDEX
    run_starts = np.maximum.accumulate(np.where(is_restart, offsets + 1, 0))
    run_offsets = offsets - run_starts
    if mode == schema.LINE_STRIP:
        last_offsets = offsets[run_offsets >= 1]
        return indices[np.column_stack([last_offsets - 1, last_offsets])]
    if mode == schema.LINE_LOOP:
        next_offsets = np.where(np.append(is_restart[1:], True), run_starts, offsets + 1)
        return indices[np.column_stack([offsets, next_offsets])[~is_restart]]
    last_offsets = offsets[run_offsets >= 2]
    if mode == schema.TRIANGLE_FAN:
        return indices[np.column_stack([run_starts[last_offsets], last_offsets - 1, last_offsets])]
    # Odd triangles of a strip have the opposite winding order.
    parity = run_offsets[last_offsets] % 2
    return indices[np.column_stack([last_offsets - 2, last_offsets - 1 + parity, last_offsets - parity])]
