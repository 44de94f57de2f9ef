"""Interpolates the unknown cells of a raster whose values have the shape (channel, row, column)."""

import numpy as np

from viewer.core.arrays import Floats, Indices, Mask
from viewer.geo.rasters import resample, sum_blocks

_RELATIVE_RESIDUAL = 2e-3
_MAX_ITERATIONS = 400


def fill_by_pyramid(values: Floats, is_known: Mask) -> Floats:
    """Return `values` with each unknown cell blended from the nearest known ones, by pull-push."""
    known_values = np.where(is_known, values, 0)
    if is_known.all() or is_known.size == 1:
        return known_values
    counts = sum_blocks(is_known.astype(values.dtype), 2)
    coarse = fill_by_pyramid(sum_blocks(known_values, 2) / np.maximum(counts, 1), counts > 0)
    return np.where(is_known, values, resample(coarse, 2, is_known.shape))


def fill_harmonically(values: Floats, is_known: Mask, domain: Mask) -> Floats:
    """Return `values` with the unknown cells of `domain` set to a solution of Laplace's equation."""
    return solve_poisson(fill_by_pyramid(values, is_known), domain & ~is_known, domain | is_known, 0)


def solve_poisson(initial: Floats, is_free: Mask, domain: Mask, load: Floats | float) -> Floats:
    """Solve Poisson's equation in the cells of `is_free` by conjugate gradients, starting from `initial`.

    `load` is the negative Laplacian. The other cells keep their values, and the edge of `domain` is a free
    (Neumann) boundary.
    """
    stride, cells = is_free.shape[1] + 2, np.flatnonzero(np.pad(is_free, 1))
    if not len(cells):
        return initial
    neighbors = cells + np.array([[1], [-1], [stride], [-stride]])
    is_linked = np.pad(domain, 1).ravel()[neighbors]
    degrees = is_linked.sum(axis=0, dtype=initial.dtype)
    # Fixed neighbors refer to an extra unknown, which stays zero.
    unknown_indices = np.full((is_free.shape[0] + 2) * stride, len(cells))
    unknown_indices[cells] = np.arange(len(cells))
    links, result = unknown_indices[neighbors], initial.copy()
    for channel, channel_load in zip(result, np.broadcast_to(load, initial.shape), strict=True):
        padded = np.pad(channel, 1).ravel()
        residual = channel_load[is_free] + ((padded[neighbors] - padded[cells]) * is_linked).sum(axis=0)
        channel[is_free] += _solve_laplacian(links, degrees, residual.astype(initial.dtype))
    return result


def _solve_laplacian(links: Indices, degrees: Floats, residual: Floats) -> Floats:
    solution, padded_direction = np.zeros_like(residual), np.append(residual, residual.dtype.type(0))
    direction, norm = padded_direction[:-1], residual @ residual
    tolerance = norm * _RELATIVE_RESIDUAL**2
    # The regularization keeps a region solvable even if it touches no fixed cell.
    diagonal = degrees + 1e-5
    for _ in range(_MAX_ITERATIONS):
        if norm <= tolerance + 1e-20:
            break
        product = diagonal * direction - padded_direction.take(links).sum(axis=0)
        step = norm / (direction @ product)
        solution += step * direction
        residual -= step * product
        previous_norm, norm = norm, residual @ residual
        direction *= norm / previous_norm
        direction += residual
    return solution
