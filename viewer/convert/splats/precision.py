"""Splits splats whose range of positions or sizes exceeds the precision of one SPZ payload."""

import numpy as np

from viewer.formats.splats import Splats
from viewer.formats.spz_writer import MAX_DYNAMIC_RANGE

_STEPS_PER_SPLAT = 16
_SMALL_SIZE_QUANTILE = 0.01
# Each part's step is at least this multiple of the previous one, so that outliers do not get one tile each.
_MIN_STEP_RATIO = 3
_MIN_RELATIVE_STEP = 1e-12
_MIN_COUNT_FOR_SPACING = 1000


def split_by_precision(splats: Splats) -> list[Splats]:
    """Return the parts of `splats`; there is nearly always only one.

    Each part has the splats that one quantization step can resolve together with the smallest remaining ones.
    """
    parts, step = list[Splats](), 0.0
    while True:
        sizes, rank = splats.sizes, int(_SMALL_SIZE_QUANTILE * len(splats.positions))
        small_index = np.argpartition(sizes, rank)[rank]
        required_steps = (
            np.maximum(np.abs(splats.positions - splats.positions[small_index]).max(axis=1), sizes)
            / MAX_DYNAMIC_RANGE
        )
        step = max(
            _MIN_STEP_RATIO * step,
            float(sizes[small_index]) / _STEPS_PER_SPLAT,
            required_steps.max() * _MIN_RELATIVE_STEP,
        )
        if required_steps.max() > step and len(sizes) > _MIN_COUNT_FOR_SPACING:
            step = max(step, _estimate_spacing(splats) / _STEPS_PER_SPLAT)
        if (is_resolved := required_steps <= step).all():
            return [*parts, splats]
        parts.append(splats[is_resolved])
        splats = splats[~is_resolved]


def _estimate_spacing(splats: Splats) -> float:
    """Return the lower quartile of the gaps between neighbors along an axis.

    Splats of negligible size only need a step that preserves their order.
    """
    return float(np.quantile(np.diff(np.sort(splats.positions, axis=0), axis=0), 0.25, axis=0).max())
