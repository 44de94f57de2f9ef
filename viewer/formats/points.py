"""Defines the result of decoding a point cloud, in any format."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from viewer.core import limits
from viewer.core.arrays import Array, Floats
from viewer.formats.decoding import check_tile_limit
from viewer.formats.gltf_schema import FeatureSet
from viewer.formats.meshes import PropertyTableReader


@dataclass(frozen=True, eq=False)
class Points:
    """A point cloud with one row per point. `origin + positions` is in the tile's coordinates.

    `colors` are sRGB bytes, with or without alpha.
    """

    positions: Floats
    origin: Floats = field(default_factory=lambda: np.zeros(3))
    colors: Array | None = None
    normals: Floats | None = None
    attributes: dict[str, Array] = field(default_factory=dict)
    read_tables: PropertyTableReader = list
    feature_sets: Sequence[FeatureSet] = ()


def check_point_count(count: int) -> None:
    check_tile_limit(count, limits.MAX_TILE_POINTS, "points")
