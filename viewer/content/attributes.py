"""Packs the two attributes that a point has on the GPU: its class and the *active attribute*."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from viewer.core.arrays import Array, Floats, Indices
from viewer.geo import asprs

CLASSIFICATION, INTENSITY = "classification", "intensity"
_SAMPLE_COUNT = 4000
# The bits of a point's packed attributes. `shaders/include/points.glsl` has the same layout.
_HAS_CLASS_FLAG, _CLASS_SHIFT, _VALUE_SHIFTS = 1 << 27, 48, (56, 28)
_VALUE_STEP_COUNT = 2**12 - 2
# These map a code to its bits. The last class code marks an invalid class.
_CLASS_BITS = np.append(np.arange(asprs.CLASS_COUNT) << _CLASS_SHIFT | _HAS_CLASS_FLAG, 0)
_VALUE_BITS = (np.arange(2**12) & 255) << _VALUE_SHIFTS[0] | (np.arange(2**12) >> 8) << _VALUE_SHIFTS[1]


@dataclass(frozen=True, eq=False)
class PointAttributes:
    """A summary of the attributes of a tile's points."""

    samples: dict[str, Floats] = field(default_factory=dict)
    """Evenly spaced finite values, by lower-case name."""
    classes: frozenset[int] = frozenset()
    active_attribute: str = INTENSITY

    def __or__(self, other: PointAttributes) -> PointAttributes:
        merged = {name: np.append(each, other.samples.get(name, [])) for name, each in self.samples.items()}
        active = self.active_attribute if self.samples else other.active_attribute
        return PointAttributes(other.samples | merged, self.classes | other.classes, active)


def get_numeric_columns(attributes: Mapping[str, Array]) -> dict[str, Array]:
    """Return the numeric `attributes` by lower-case name. A vector's components are `name[0]` and so on."""
    columns = {}
    for name, values in attributes.items():
        if values.dtype.kind in "biuf" and values.ndim == 1:
            columns[name.lower()] = values
        elif values.dtype.kind in "biuf" and values.ndim == 2:
            columns |= {f"{name.lower()}[{index}]": component for index, component in enumerate(values.T)}
    return columns


def pack_attributes(
    columns: dict[str, Array],
    element_indices: Indices,
    pages: Array,
    packed_attributes: Array,
    active_attribute: str,
) -> PointAttributes:
    """Write the class and `active_attribute` to `pages` and `packed_attributes`, and return a summary.

    `element_indices` has, for each page, the indices of its points in `columns`.
    """
    if not columns:
        return PointAttributes(active_attribute=active_attribute)
    classes = frozenset[int]()
    if CLASSIFICATION in columns:
        codes = columns[CLASSIFICATION][element_indices]
        if codes.dtype != np.uint8:
            codes = np.where((codes >= 0) & (codes < asprs.CLASS_COUNT), codes, np.intp(asprs.CLASS_COUNT))
        codes = codes.astype(np.intp)
        packed_attributes |= _CLASS_BITS.take(codes)
        classes = frozenset(np.bincount(codes.ravel())[: asprs.CLASS_COUNT].nonzero()[0].tolist())
    if active_attribute in columns:
        codes = _quantize_values(columns[active_attribute][element_indices].astype(float), pages)
        packed_attributes |= _VALUE_BITS.take(codes, mode="clip")
    sample_indices = element_indices.ravel()[:: max(1, element_indices.size // _SAMPLE_COUNT)]
    samples = {name: column[sample_indices].astype(float) for name, column in columns.items()}
    samples = {name: values[np.isfinite(values)] for name, values in samples.items()}
    return PointAttributes(samples, classes, active_attribute)


def _quantize_values(values: Floats, pages: Array) -> Array:
    """Quantize `values` from 1 over each page's own range, so that a new color range reloads nothing.

    The code 0 marks a missing value. The ranges are written to `pages`, and `values` is overwritten.
    """
    is_missing = ~np.isfinite(values)
    values[is_missing] = np.nan
    values[is_missing.all(axis=1)] = 0
    low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    pages["value_low"], pages["value_step"] = low, (step := (high - low) / _VALUE_STEP_COUNT)
    values -= low[:, None]
    values /= np.where(step > 0, step, 1)[:, None]
    values += 1.5
    values[is_missing] = 0
    return values.astype(np.intp)
