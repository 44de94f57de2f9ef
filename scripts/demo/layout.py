"""Defines the island's layout, in meters east and north of the tileset's origin. Bearings are in degrees."""

from typing import NamedTuple

import numpy as np

from demo.shapes import get_heading_vector
from viewer.core.arrays import Floats, compute_lengths

SEA_HALF_EXTENTS = (149.0, 112.0)

# The plaza is a level terrace that is left empty for the cherry tree.
PLAZA_CENTER = (22.0, -58.0, 5.0)
PLAZA_RADIUS = 11.0

# The village's quay and rows of houses are concentric arcs around the harbor.
HARBOR = (-36.0, -50.0)
HARBOR_RADIUS = 33.0
QUAY_HEIGHT = 1.5
QUAY_BEARINGS = (-80.0, 62.0)
HOUSE_ROWS = {45.0: (-66.0, 54.0), 58.0: (-48.0, 44.0), 71.0: (-38.0, 35.0), 84.0: (-32.0, -6.0)}
STAIRS_BEARING = 4.0

SUMMIT = (-54.0, 64.0)
CHURCH = (-22.0, 42.0, 21.0)
WINDMILL = (-96.0, -36.0, 13.0)
LIGHTHOUSE = (116.0, -6.0, 18.0)
VIADUCT = ((50.0, 14.0), (102.0, 4.0))
VIADUCT_HEIGHT = 18.0
BEACH = (50.0, -34.0)

PATHS = (
    ((-22, 32), (-4, 32), (12, 31), (28, 24), (40, 16), (52, 13.6)),
    ((100, 4.4), (108, 3), (114, -1)),
    ((-4, -33), (6, -34), (15, -39), (20, -48)),
    ((10, -35), (20, -24), (21, -10), (28, 4), (28, 24)),
    ((-72, -42), (-80, -36), (-82, -27), (-91, -26), (-96, -33)),
    ((-91, -26), (-99, -10), (-98, 8), (-88, 26), (-70, 42), (-50, 46), (-36, 38)),
    ((4, 32), (3, 48), (-4, 62), (-20, 70)),
)


class Field(NamedTuple):
    crop: str
    center: tuple[float, float]
    size: tuple[float, float]
    bearing: float

    def to_local(self, positions_xy: Floats) -> Floats:
        """Return `positions_xy` as coordinates across and along the crop rows, from the field's center."""
        return (positions_xy - self.center) @ np.array(
            [get_heading_vector(self.bearing + 90), get_heading_vector(self.bearing)]
        ).T

    def get_signed_distance(self, positions_xy: Floats) -> Floats:
        return (np.abs(self.to_local(positions_xy)) - np.array(self.size) / 2).max(axis=-1)


FIELDS = (
    Field("lavender", (16, 15), (14, 18), 14),
    Field("vines", (23, 44), (28, 19), 12),
    Field("wheat", (19, 64), (25, 15), 8),
    Field("wheat", (-107, -6), (11, 26), -4),
    Field("vines", (-93, 36), (14, 26), 38),
)


def get_distance(positions_xy: Floats, target: tuple[float, ...]) -> Floats:
    return compute_lengths(positions_xy - target[:2])


def get_harbor_bearing(positions_xy: Floats) -> Floats:
    return np.degrees(np.arctan2(positions_xy[..., 0] - HARBOR[0], positions_xy[..., 1] - HARBOR[1]))


def from_harbor_polar(radius: float, bearing: float) -> Floats:
    return np.array(HARBOR) + radius * get_heading_vector(bearing)


def get_village_distance(positions_xy: Floats) -> Floats:
    """Return the approximate distance to the paved part of the village. It is negative inside."""
    harbor_distances, bearing = get_distance(positions_xy, HARBOR), get_harbor_bearing(positions_xy)
    signed_distances = get_distance(positions_xy, CHURCH) - 16
    for radius, (first_bearing, last_bearing) in ({35.0: QUAY_BEARINGS} | HOUSE_ROWS).items():
        end_distances = (
            np.radians(np.maximum(first_bearing - bearing, bearing - last_bearing)) * harbor_distances
        )
        signed_distances = np.minimum(
            signed_distances, np.maximum(np.abs(harbor_distances - radius + 1) - 7, end_distances)
        )
    return signed_distances


def get_path_distance(positions_xy: Floats) -> Floats:
    distances = np.full(len(positions_xy), np.inf)
    for path in PATHS:
        vertices = _cut_corners(_cut_corners(np.array(path, float)))
        near_indices = np.flatnonzero(
            ((positions_xy > vertices.min(axis=0) - 8) & (positions_xy < vertices.max(axis=0) + 8)).all(
                axis=1
            )
        )
        for start, segment in zip(vertices, np.diff(vertices, axis=0), strict=False):
            offsets = positions_xy[near_indices] - start
            fraction = (offsets @ segment / (segment @ segment)).clip(0, 1)
            distances[near_indices] = np.minimum(
                distances[near_indices], compute_lengths(offsets - fraction[:, None] * segment)
            )
    return distances


def _cut_corners(vertices: Floats) -> Floats:
    """Apply one iteration of Chaikin's corner cutting to the polyline `vertices`."""
    cuts = np.stack(
        [0.75 * vertices[:-1] + 0.25 * vertices[1:], 0.25 * vertices[:-1] + 0.75 * vertices[1:]], axis=1
    )
    return np.vstack([vertices[0], *cuts, vertices[-1]])
