"""Inverts smooth coordinate conversions numerically, near a known position."""

from collections.abc import Callable

import numpy as np

from viewer.core.arrays import Floats, compute_lengths

type Conversion = Callable[[Floats], Floats]
"""Maps rows of three coordinates to rows of three coordinates."""

_ITERATION_COUNT = 12


def compute_jacobian(convert: Conversion, position: Floats, steps: Floats) -> Floats:
    """Return the derivative of `convert` at `position`, with one row for each input axis."""
    values = convert(np.vstack([position, position + np.diag(steps)]))
    return (values[1:] - values[0]) / steps[:, None]


def invert_conversion(
    convert: Conversion,
    targets: Floats,
    start: Floats,
    jacobian: Floats,
    bounds: tuple[Floats, Floats] | None = None,
) -> Floats:
    """Return the inputs within `bounds` for which `convert` is nearest to `targets`.

    `jacobian` is the derivative at `start`, where the iteration begins.
    """
    inverse, estimates = np.linalg.inv(jacobian), np.tile(start, (len(targets), 1))
    best, best_errors = estimates.copy(), np.full(len(targets), np.inf)
    with np.errstate(all="ignore"):
        for _ in range(_ITERATION_COUNT):
            residuals = targets - convert(estimates)
            is_better = (errors := compute_lengths(residuals)) < best_errors
            best[is_better], best_errors[is_better] = estimates[is_better], errors[is_better]
            estimates = estimates + np.nan_to_num(residuals, posinf=0, neginf=0) @ inverse
            estimates = estimates.clip(*bounds) if bounds else estimates
    return best
