"""Corrects bounding regions whose angles are not radians."""

from collections.abc import Iterable

import numpy as np

from viewer.core import diagnostics
from viewer.formats.tileset_schema import Volume

# These limit west, south, east and north. Exporters pad global regions, and use longitudes of up to 2 pi.
_MAX_RADIANS = np.array([6.4, 1.7, 6.4, 1.7])
_MAX_DEGREES = np.array([361, 91, 361, 91])


def correct_regions(volumes: Iterable[Volume | None], file_name: str) -> None:
    """Convert the regions of `volumes` that are in degrees, and remove those that are not angles at all."""
    region_volumes = [volume for volume in volumes if volume and volume.region]
    regions = np.array([volume.region for volume in region_volumes]).reshape(-1, 6)
    indices = np.flatnonzero((np.abs(regions[:, :4]) > _MAX_RADIANS).any(axis=1))
    if not len(indices):
        return
    is_degrees = (np.abs(regions[:, :4]) <= _MAX_DEGREES).all(axis=1)
    for index in indices:
        in_radians = np.append(np.radians(regions[index, :4]), regions[index, 4:])
        region_volumes[index].region = in_radians.tolist() if is_degrees[index] else None
    example = ", ".join(f"{angle:g}" for angle in regions[indices[0], :4])
    outcome = (
        "they are read as degrees. Multiply the first four numbers of each by pi / 180"
        if is_degrees[indices].all()
        else "those that are not degrees either are ignored. Use a box for projected coordinates"
    )
    diagnostics.record_failure(
        file_name, f"bounding regions are not in radians ({len(indices):,}, such as {example}); {outcome}"
    )
