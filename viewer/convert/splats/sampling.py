"""Takes the stratified sample of the input files that both the preview and the conversion use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from viewer.convert.splats.coordinate_frames import convert_to_frame, select_frame
from viewer.convert.splats.inputs import SplatPart, open_parts
from viewer.core.arrays import Floats, Indices
from viewer.core.errors import DataError, prefix_errors
from viewer.formats.splats import Splats, limit_opacity
from viewer.geo.bulk import compute_bulk_outline

SAMPLE_SPLAT_COUNT = 200_000
_MAX_SIZE_QUANTILE = 0.9


class InputFiles:
    """Reads the splats of all `paths` in the coordinate frame of the first file."""

    def __init__(self, paths: Sequence[Path], up_axis: str | None) -> None:
        self.paths = paths
        # A file that must be fully decoded is cached only until the next file is opened.
        self.get_parts = lru_cache(maxsize=1)(partial(open_parts, up_axis=(up_axis or "").upper()))
        with prefix_errors(paths[0]):
            self.frame = select_frame(self.get_parts(paths[0])[0].read_splats(np.arange(1)))

    def read_valid_splats(self, part: SplatPart, indices: Indices) -> Splats:
        """Return the valid splats at `indices` of `part`, converted to `frame`."""
        splats = part.read_splats(indices)
        with np.errstate(all="ignore"):
            is_valid = splats.valid_mask
        return convert_to_frame(limit_opacity(splats if is_valid.all() else splats[is_valid]), self.frame)


@dataclass(frozen=True, eq=False)
class Sample:
    """Stores the sampled `splats` of one part, which has `total_count` splats."""

    splats: Splats
    total_count: int

    @property
    def weight(self) -> float:
        """The number of splats that each sampled splat represents."""
        return self.total_count / max(len(self.splats.positions), 1)

    def compensate_coverage(self) -> Splats:
        """Return the sample with opacities and scales increased to match the coverage of the whole part."""
        splats, weight = self.splats, self.weight
        if weight == 1:
            return splats
        original_opacities = splats.opacities.clip(1e-6, 1)
        opacities = 1 - (1 - original_opacities.astype(float)) ** weight**0.5
        scale_factors, sizes = np.sqrt(weight * original_opacities / opacities), splats.sizes
        # Without a size limit, the largest splats would occlude the rest.
        max_sizes = np.maximum(np.quantile(sizes * scale_factors, _MAX_SIZE_QUANTILE), sizes)
        scale_factors = np.minimum(scale_factors, max_sizes / np.maximum(sizes, 1e-30))
        return replace(splats, opacities=opacities, scales=splats.scales * scale_factors[:, None])


def take_samples(inputs: InputFiles, on_file: Callable[[int], None]) -> list[Sample]:
    samples = []
    for index, path in enumerate(inputs.paths):
        on_file(index)
        with prefix_errors(path):
            parts = inputs.get_parts(path)
            sample_fraction = SAMPLE_SPLAT_COUNT / len(inputs.paths) / sum(part.count for part in parts)
            file_samples = [
                Sample(
                    inputs.read_valid_splats(
                        part, part.sample_indices(int(sample_fraction * part.count) + 1)
                    ),
                    part.count,
                )
                for part in parts
            ]
            if not any(len(sample.splats.positions) for sample in file_samples):
                raise DataError("its splats have NaN, infinite or out-of-range values")
        samples += file_samples
    return samples


def compute_outline(samples: Sequence[Sample]) -> Floats:
    """Return z-up positions that bound the bulk of `samples`."""
    max_weight = max(sample.weight for sample in samples if len(sample.splats.positions))
    # Subsampling gives all splats the same weight.
    subsamples = [
        sample.splats[np.arange(0, len(sample.splats.positions), max_weight / sample.weight).astype(int)]
        for sample in samples
    ]
    positions = (
        np.concatenate([splats.positions for splats in subsamples]) @ subsamples[0].transform[:3, :3].T
    )
    return compute_bulk_outline(positions.T, 3 * np.concatenate([splats.sizes for splats in subsamples]))
