"""Defines the decoded form of Gaussian splats, and the encodings that several formats share."""

from dataclasses import dataclass, field, replace

import numpy as np

from viewer.core import diagnostics, limits
from viewer.core.arrays import Array, Floats, Indices, Mask, compute_lengths
from viewer.core.errors import DataError
from viewer.formats.decoding import check_tile_limit

SH_DEGREE_0 = 0.28209479177387814
SH_COEFFICIENT_COUNTS = (0, 3, 8, 15)
WXYZ_TO_XYZW = [1, 2, 3, 0]
# Training leaves a few non-finite splats in ordinary files.
_ORDINARY_INVALID_FRACTION = 0.001
# The largest opacity that SOG 3 stores and PlayCanvas draws.
_MAX_OPACITY = 1.5625


@dataclass(frozen=True, eq=False)
class Harmonics:
    """Stores spherical harmonics above degree 0.

    `quantized` has signed bytes with the shape (splat, coefficient, channel). `step_sizes` has the
    quantization step of each splat.
    """

    quantized: Array
    step_sizes: Floats

    @classmethod
    def create_empty(cls, count: int) -> Harmonics:
        return cls(np.zeros((count, 0, 3), np.int8), np.ones(count, np.float32))

    @classmethod
    def from_values(cls, values: Floats) -> Harmonics:
        """Quantize the complete degrees in `values`, up to degree 3."""
        values = values[:, : max(count for count in SH_COEFFICIENT_COUNTS if count <= values.shape[1])]
        flat_values = values.reshape(len(values), values.shape[1] * 3)
        step_sizes = np.abs(flat_values).max(axis=1, initial=1e-6).astype(np.float32) / 127
        return cls(
            np.rint(flat_values / step_sizes[:, None]).astype(np.int8).reshape(values.shape), step_sizes
        )

    @property
    def degree(self) -> int:
        return SH_COEFFICIENT_COUNTS.index(self.quantized.shape[1])

    @property
    def values(self) -> Floats:
        return self.quantized * self.step_sizes[:, None, None]

    def __getitem__(self, indices: Array) -> Harmonics:
        return Harmonics(self.quantized[indices], self.step_sizes[indices])


@dataclass(frozen=True, eq=False)
class Splats:
    """Stores one row per splat, in a local frame that `transform` maps to the tile's frame.

    `rotations` are xyzw quaternions of any length, `scales` are standard deviations, and `colors` include the
    degree 0 harmonics.
    """

    positions: Floats
    rotations: Floats
    scales: Floats
    opacities: Floats
    colors: Floats
    harmonics: Harmonics
    transform: Floats = field(default_factory=lambda: np.eye(4))
    is_antialiased: bool = False
    is_linear: bool = False

    def __getitem__(self, indices: Array) -> Splats:
        columns = ("positions", "rotations", "scales", "opacities", "colors", "harmonics")
        return replace(self, **{name: getattr(self, name)[indices] for name in columns})

    @property
    def sizes(self) -> Floats:
        """The largest standard deviation of each splat."""
        x, y, z = np.abs(self.scales).T
        return np.maximum(np.maximum(x, y), z)

    @property
    def valid_mask(self) -> Mask:
        """Whether each splat's values are finite and in range. Training can produce NaN or infinity."""
        vectors = (self.positions, self.rotations, self.scales, self.colors)
        total = (
            sum(compute_lengths(vector) for vector in vectors) + self.opacities + self.harmonics.step_sizes
        )
        return total <= limits.MAX_COORDINATE


def drop_invalid_splats(splats: Splats, file_name: str) -> Splats:
    """Return the valid splats, and report the others under `file_name`."""
    is_valid = splats.valid_mask
    invalid_count = len(is_valid) - int(np.count_nonzero(is_valid))
    report_invalid_splats(invalid_count, len(is_valid), file_name)
    return splats[is_valid] if invalid_count else splats


def report_invalid_splats(invalid_count: int, total_count: int, file_name: str) -> None:
    """Log that `invalid_count` of `total_count` splats are invalid. Raise `DataError` if all are."""
    if not invalid_count:
        return
    message = f"{invalid_count:,} of {total_count:,} splats have NaN, infinite or out-of-range values"
    if invalid_count == total_count:
        raise DataError(message)
    if invalid_count > _ORDINARY_INVALID_FRACTION * total_count:
        diagnostics.record_failure(file_name, f"{message}, and are skipped")
    else:
        diagnostics.record_violation("splat-not-a-number", f"{message}, and are skipped")


def limit_opacity(splats: Splats) -> Splats:
    """Clamp opacities to 1, and enlarge the splats that exceeded it so that they keep their coverage.

    Decimation gives a merged splat an opacity above 1. Its coverage is its opacity times its projected area.
    """
    if not splats.opacities.max(initial=0) > 1:
        return splats
    scale_factors = np.sqrt(splats.opacities.clip(1, _MAX_OPACITY))
    return replace(
        splats, opacities=np.minimum(splats.opacities, 1), scales=splats.scales * scale_factors[:, None]
    )


def logit_to_opacity(logits: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def check_splat_count(count: int) -> None:
    check_tile_limit(count, limits.MAX_TILE_SPLATS, "splats")


def decode_smallest_three(components: Floats, largest_indices: Indices) -> Floats:
    """Return unit quaternions from their three smallest `components`.

    The largest component is positive, and is inserted at `largest_indices`.
    """
    largest_component = np.sqrt(np.maximum(1 - np.einsum("ni,ni->n", components, components), 0))
    a, b, c = components.T
    columns = [
        np.where(largest_indices == 0, largest_component, a),
        np.where(largest_indices == 1, largest_component, np.where(largest_indices == 0, a, b)),
        np.where(largest_indices == 2, largest_component, np.where(largest_indices == 3, c, b)),
        np.where(largest_indices == 3, largest_component, c),
    ]
    return np.stack(columns, axis=1)


def unpack_bit_fields(words: Array, *bit_widths: int) -> Floats:
    """Return the fields of each word, most significant first, normalized to the range 0 to 1."""
    shifts = np.cumsum([0, *bit_widths[:0:-1]])[::-1].astype(np.uint32)
    max_values = (2 ** np.array(bit_widths) - 1).astype(np.uint32)
    return (words[:, None] >> shifts & max_values).astype(np.float32) / max_values.astype(np.float32)
