"""Converts the bounding volumes of a tileset to world coordinates."""

import numpy as np

from viewer.core.arrays import Array, Floats
from viewer.formats.tileset_schema import Volume
from viewer.geo import s2
from viewer.geo.transforms import compute_max_scales
from viewer.geo.volumes import BoundingVolumes

# Ordered from loosest to tightest. If a tile declares several volume types, the last one takes precedence.
VALUE_COUNTS = {"sphere": 4, "region": 6, "s2": 7, "box": 12}


def get_volume_values(volume: Volume | None, volume_type: str) -> list[float] | None:
    """Return the array that `volume` declares for `volume_type`, or `None`.

    An S2 cell becomes a region on its cube face: four sides, two heights and the face index.
    """
    declared = getattr(volume, volume_type, None)
    if volume_type == "s2" and declared:
        face, sides = s2.decode_token(declared.token)
        return [*sides, declared.minimum_height, declared.maximum_height, face]
    return declared


def to_world_volumes(volume_type: str, values: Floats, transforms: Floats) -> BoundingVolumes:
    """Return a volume for each row of `values`. `transforms` do not apply to regions or S2 cells."""
    if volume_type == "region":
        return BoundingVolumes.from_regions(values)
    if volume_type == "s2":
        return s2.compute_cell_volumes(values)
    centers = np.einsum("nij,nj->ni", transforms[:, :3, :3], values[:, :3]) + transforms[:, :3, 3]
    if volume_type == "sphere":
        return BoundingVolumes.from_spheres(centers, np.abs(values[:, 3]) * compute_max_scales(transforms))
    return BoundingVolumes.from_boxes(centers, values[:, 3:].reshape(-1, 3, 3) @ transforms[:, :3, :3].mT)


def read_volumes(declared: list[Volume | None], transforms: Floats) -> BoundingVolumes:
    """Return the `declared` volumes in world coordinates. A missing volume becomes an infinite sphere."""
    volumes = BoundingVolumes.from_spheres(transforms[:, :3, 3], np.inf)
    for volume_type in VALUE_COUNTS:
        if values_by_row := {
            row: values
            for row, volume in enumerate(declared)
            if (values := get_volume_values(volume, volume_type))
        }:
            rows = list(values_by_row)
            volumes.rows[rows] = to_world_volumes(
                volume_type, np.array(list(values_by_row.values()), float), transforms[rows]
            ).rows
    return volumes


def subdivide_volume(volume_type: str, root_values: list[float], lows: Array, highs: Array) -> Floats:
    """Return the parts of the box, region or S2 cell `root_values`, in the same layout.

    `lows` and `highs` have a row for each part, with its limits as fractions of the three axes.
    """
    values = np.tile(np.array(root_values, float), (len(lows), 1))
    if volume_type == "box":
        half_axes = values[0, 3:].reshape(3, 3).copy()
        values[:, :3] += (lows + highs - 1) @ half_axes
        values[:, 3:] = ((highs - lows)[..., None] * half_axes).reshape(-1, 9)
        return values
    starts, extents = values[0, [0, 1, 4]], values[0, [2, 3, 5]] - values[0, [0, 1, 4]]
    if extents[0] < 0:
        extents[0] += 2 * np.pi  # The region crosses the antimeridian.
    values[:, [0, 1, 4]], values[:, [2, 3, 5]] = starts + lows * extents, starts + highs * extents
    return values
