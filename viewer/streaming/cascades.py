"""Fits up to four shadow maps to the camera's view.

Texel sizes are the casters' extent halved some number of times, and every map lies on the grid of its
texel size, which is fixed in the world. So shadow edges do not shimmer when the camera moves, and a
map is redrawn only when the view leaves it.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from viewer.core.arrays import Floats, compute_lengths, normalize_vectors
from viewer.geo.vectors import compute_cross_product
from viewer.geo.view import View
from viewer.geo.volumes import BoundingVolumes

MAX_CASCADE_COUNT = 4
_MARGIN_TEXELS = 16
_SNAPS_PER_SIDE = 8
_PIXELS_PER_TEXEL = 2
# A point is shaded as a whole, so texels much finer than the points would show nothing more.
_TEXEL_SPACING_RATIO = 0.55
_MAX_LEVEL_RANGE = 9
_IMAGE_SAMPLES = np.indices((7, 7, 1)).reshape(3, -1).T / 6 - 0.5
_DEPTH_FRACTIONS = np.linspace(0, 1, 96)


@dataclass(frozen=True, eq=False)
class Cascade:
    view: View
    max_distance: float
    """The maximum distance from the camera of the receivers that sample this map."""
    grid_origin: tuple[int, int]
    """The position of its corner on the world-fixed grid of texels."""

    def has_same_fit(self, other: Cascade) -> bool:
        return self._fit_key == other._fit_key

    @cached_property
    def _fit_key(self) -> object:
        return self.view.scale, self.view.size, self.view.origin.tolist(), self.view.axes.tolist()


@dataclass(frozen=True)
class ReceiverRange:
    """The range of distances of the visible surfaces, and their finest point spacing."""

    near: float
    far: float
    spacing: float


def compute_shadow_map_size(image_size: tuple[int, int]) -> int:
    return min(max(512 * math.ceil(1.5 * max(image_size) / 512), 1024), 4096)


def compute_light_axes(sun: Floats, site_axes: Floats) -> Floats:
    right = compute_cross_product(-sun, site_axes[2])
    right = normalize_vectors(right) if compute_lengths(right) > 1e-6 else site_axes[0]
    return np.array([right, compute_cross_product(right, -sun), -sun])


def fit_cascades(
    view: View, receivers: ReceiverRange, casters: BoundingVolumes, axes: Floats, map_size: int
) -> list[Cascade]:
    """Return the cascades for `view`, finest first, without those that would add no detail."""
    low, high = casters.compute_bounds(axes, casters.centers[0])
    corner, extent = casters.centers[0] + low @ axes, np.maximum(high - low, 1e-6)[:2]
    base_texel = extent.max() / (map_size - 2 * _MARGIN_TEXELS - 2)
    snap_size = map_size // _SNAPS_PER_SIDE
    usable_size = map_size - snap_size - 2 * _MARGIN_TEXELS

    near = max(receivers.near, receivers.far * 1e-6)
    distances = near * max(receivers.far / near, 1.01) ** _DEPTH_FRACTIONS
    starts, ends = (bound.clip(0, extent) for bound in _compute_footprints(view, distances, corner, axes))
    widths = (ends - starts).max(axis=1)
    if widths[-1] == 0:
        return []

    pixels_per_unit = view.get_pixels_per_unit(distances[:1])[0]
    # A level is the number of times that the base texel is halved.
    pixel_level = math.ceil(math.log2(base_texel * pixels_per_unit / _PIXELS_PER_TEXEL))
    point_level = math.floor(math.log2(base_texel / max(receivers.spacing * _TEXEL_SPACING_RATIO, 1e-12)))
    covering_level = max(0, math.floor(math.log2(base_texel * usable_size / widths[-1])))
    coarsest = min(covering_level, pixel_level, point_level)
    finest = min(pixel_level, point_level, coarsest + _MAX_LEVEL_RANGE * view.is_perspective)

    cascades: list[Cascade] = []
    for level in sorted({round(step) for step in np.linspace(coarsest, finest, MAX_CASCADE_COUNT)}):
        texel, max_distance = base_texel / 2**level, math.inf
        if cascades:
            # It extends as far as its map allows, but only until the coarser cascade is fine enough.
            useful_distance = view.scale / cascades[0].view.scale / _PIXELS_PER_TEXEL
            max_distance = min(float(np.interp(usable_size * texel, widths, distances)), useful_distance)
        if max_distance < 1.05 * near:
            break
        # These are in texels, and start one margin before the corner of the casters' bounds.
        start, end = np.zeros(2), 2 * np.ceil(extent / texel / 2) + 2 * _MARGIN_TEXELS
        if level > 0:
            first, last = (
                np.array([np.interp(max_distance, distances, axis) for axis in edge.T])
                for edge in (starts, ends)
            )
            start = first / texel // snap_size * snap_size
            end = np.minimum(end, np.ceil((last / texel + 2 * _MARGIN_TEXELS) / snap_size) * snap_size)
        size = np.minimum(end - start, map_size)
        origin = corner + (start + size / 2 - _MARGIN_TEXELS) * texel @ axes[:2]
        light_view = View(origin, axes, 1 / texel, (int(size[0]), int(size[1])), is_perspective=False)
        cascades.insert(0, Cascade(light_view, max_distance, (int(start[0]), int(start[1]))))
    return cascades


def _compute_footprints(view: View, distances: Floats, corner: Floats, axes: Floats) -> tuple[Floats, Floats]:
    """Return the light-space bounds of the part of `view` from `distances[0]` to each of `distances`."""
    offsets = _IMAGE_SAMPLES * (*view.size, 0) / view.scale
    forward, view_to_map = np.array([0, 0, 1.0]), view.axes @ axes[:2].T
    origins = (view.origin - corner) @ axes[:2].T + (offsets * (not view.is_perspective)) @ view_to_map
    directions = normalize_vectors(forward + offsets * view.is_perspective) @ view_to_map
    # Either all ray origins or all ray directions are equal, so their extremes can be added.
    starts = origins.min(axis=0) + distances[:, None] * directions.min(axis=0)
    ends = origins.max(axis=0) + distances[:, None] * directions.max(axis=0)
    return np.minimum(starts, starts[0]), np.maximum(ends, ends[0])
