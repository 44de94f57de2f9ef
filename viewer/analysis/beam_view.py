"""Selects the tiles and pages that are near any ray from some positions in some directions."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from viewer.core.arrays import Floats, Indices, Mask, compute_lengths
from viewer.geo.site import Site
from viewer.geo.view import View
from viewer.geo.volumes import BoundingVolumes

_MAX_CLUSTER_COUNT = 256
_PAIRS_PER_BLOCK = 4096
# These cover the content that is near enough to a position to affect its local surface.
_MARGIN_TEXELS, _VOLUME_MARGIN_FRACTION = 50, 0.1


@dataclass(frozen=True, eq=False)
class BeamView(View):
    """It has the axes of the site, and the level of detail of a parallel view. It is never rasterized.

    A beam is a sphere around some of the positions, swept along one of `directions`.
    """

    positions: Floats
    directions: Floats
    cluster_centers: Floats
    cluster_radii: Floats
    # The tree is traversed again after each batch of loaded tiles.
    _intersections: dict[bytes, bool] = field(default_factory=dict)

    @classmethod
    def from_rays(
        cls, site: Site, origin: Floats, texel_size: float, positions: Floats, directions: Floats
    ) -> Self:
        cell_size, offsets = texel_size * _MARGIN_TEXELS, positions - origin
        while True:
            cells = np.floor((offsets - offsets.min(axis=0)) / cell_size).astype(np.int64)
            keys, clusters = np.unique(cells @ [1, 1 << 20, 1 << 40], return_inverse=True)
            if len(keys) <= _MAX_CLUSTER_COUNT:
                break
            cell_size *= 1.5
        centers = np.column_stack([np.bincount(clusters, axis) / np.bincount(clusters) for axis in offsets.T])
        radii = np.zeros(len(centers))
        np.maximum.at(radii, clusters, compute_lengths(offsets - centers[clusters]))
        return cls(
            origin, site.axes, 1 / texel_size, (1, 1), False, positions, directions, origin + centers, radii
        )

    def intersects_volumes(self, volumes: BoundingVolumes) -> Mask:
        keys = [row.tobytes() for row in volumes.rows]
        unknown = [index for index, key in enumerate(keys) if key not in self._intersections]
        results = self._intersects_any_beam(volumes[unknown]).tolist()
        self._intersections.update(zip((keys[index] for index in unknown), results, strict=True))
        return np.array([self._intersections[key] for key in keys], bool)

    def intersects_spheres(self, view_centers: Floats, radii: Floats) -> Mask:
        centers = self.origin + view_centers @ self.axes
        return self._intersects_any_beam(BoundingVolumes.from_spheres(centers, radii))

    def find_affected_positions(self, volumes: BoundingVolumes) -> Mask:
        """Return which of `positions` have a ray near any of `volumes`, whatever the other positions are."""
        is_affected = np.zeros(len(self.positions), bool)
        for index in range(len(volumes)):
            for start in range(0, len(rows := np.flatnonzero(~is_affected)), _PAIRS_PER_BLOCK):
                block = rows[start : start + _PAIRS_PER_BLOCK]
                is_affected[block] = self._test_pairs(volumes[[index] * len(block)], self.positions[block], 0)
        return is_affected

    def _intersects_any_beam(self, volumes: BoundingVolumes) -> Mask:
        is_hit = np.zeros(len(volumes), bool)
        if not len(volumes):
            return is_hit
        # Each volume tries the nearest clusters first, since one hit is enough.
        centers, cluster_centers = volumes.centers - self.origin, self.cluster_centers - self.origin
        candidates = np.argsort(np.square(cluster_centers).sum(axis=1) - 2 * centers @ cluster_centers.T)
        first = 0
        while first < len(cluster_centers) and len(rows := np.flatnonzero(~is_hit)):
            count = min(1 + 3 * first, len(cluster_centers) - first)
            pairs: Indices = np.stack([rows.repeat(count), candidates[rows, first : first + count].ravel()])
            for indices, clusters in np.array_split(pairs, 1 + pairs.shape[1] // _PAIRS_PER_BLOCK, axis=1):
                hits = self._test_pairs(
                    volumes[indices], self.cluster_centers[clusters], self.cluster_radii[clusters]
                )
                is_hit[indices[hits]] = True
            first += count
        return is_hit

    def _test_pairs(self, volumes: BoundingVolumes, centers: Floats, radii: Floats | float) -> Mask:
        """Return whether each of `volumes` is near any beam of the sphere in its row of `centers`."""
        margins = radii + _MARGIN_TEXELS / self.scale + _VOLUME_MARGIN_FRACTION * volumes.radii
        offsets = volumes.centers - centers
        clearances = np.square(offsets).sum(axis=1) - np.square(volumes.radii + margins)
        # A ray passes through a bounding sphere if it comes this far towards the sphere's center.
        min_projections = np.where(clearances > 0, np.sqrt(np.maximum(clearances, 0)), -np.inf)
        is_candidate = offsets @ self.directions.T >= min_projections[:, None]
        is_hit: Mask = is_candidate.any(axis=1)
        boxes = np.flatnonzero(is_hit & volumes.half_extents.any(axis=1))
        axes, extents = (
            volumes.axes[boxes],
            (volumes.half_extents + (volumes.rounding_radii + margins)[:, None])[boxes],
        )
        rows, columns = np.nonzero(is_candidate[boxes])
        local_centers = np.matvec(axes, offsets[boxes])[rows]
        local_directions = np.matvec(axes[rows], self.directions[columns])
        inverses = 1 / np.where(np.abs(local_directions) > 1e-12, local_directions, 1e-12)
        middles, half_lengths = local_centers * inverses, extents[rows] * np.abs(inverses)
        crosses = np.maximum((middles - half_lengths).max(axis=1), 0) <= (middles + half_lengths).min(axis=1)
        is_hit[boxes] = np.bincount(rows, crosses, len(boxes)) > 0
        return is_hit
