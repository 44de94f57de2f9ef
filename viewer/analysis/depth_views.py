"""Creates the orthographic views along which analyses render depth or select tiles."""

from dataclasses import replace

import numpy as np

from viewer.core.arrays import Floats
from viewer.geo.site import MAX_DEPTH_RADIUS_RATIO, Site
from viewer.geo.view import DepthView
from viewer.render.depth_queries import Probes
from viewer.streaming.cascades import compute_light_axes

_MARGIN_TEXELS = 6


def create_parallel_view(
    origin: Floats, axes: Floats, texel_size: float, size: tuple[int, int], near: float, far: float
) -> DepthView:
    """Return a view of `size` texels that is centered on `origin` and looks along `axes[2]`."""
    return DepthView(origin, axes, 1 / texel_size, size, False, near, far)


def create_view_through_site(
    site: Site, origin: Floats, axes: Floats, texel_size: float, size: tuple[int, int]
) -> DepthView:
    """Return a parallel view through all of `site`, with a margin for content outside its bounding volume."""
    bounds = site.limit_bounds(MAX_DEPTH_RADIUS_RATIO)
    low, high = bounds.compute_bounds(axes[2:], origin)
    margin = bounds.radii[0] / 4
    return create_parallel_view(
        origin, axes, texel_size, size, float(low[0] - margin), float(high[0] + margin)
    )


def create_sun_view(
    site: Site, direction: Floats, positions: Floats, texel_size: float, probes: Probes
) -> DepthView:
    """Return a view from the sun in `direction` that covers `positions`.

    Its texel grid is fixed in the world, so that one position's hours do not depend on the other positions.
    """
    axes = compute_light_axes(direction, site.axes)
    texels = (positions - site.centre) @ axes.T / texel_size
    margin = _MARGIN_TEXELS + 3 * float(np.max(probes.point_radii + probes.position_tolerances)) / texel_size
    low, high = np.floor(texels.min(axis=0) - margin), np.ceil(texels.max(axis=0) + margin)
    origin = site.centre + (low + high) / 2 * texel_size @ axes
    size = int(high[0] - low[0]), int(high[1] - low[1])
    view = create_view_through_site(site, origin, axes, texel_size, size)
    far = float(high[2] - low[2]) / 2 * texel_size
    return replace(view, near=min(view.near, -far), far=far)
