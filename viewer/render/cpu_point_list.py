"""Builds the draw list of a point pass with NumPy. `compute_point_list.py` builds the same one on the GPU."""

from dataclasses import dataclass, replace

import numpy as np

from viewer.content.pages import POINTS
from viewer.core.arrays import Array, Floats, Mask
from viewer.gpu.device import Device
from viewer.gpu.shaders import ShaderInputs
from viewer.render import point_list
from viewer.render.draw_list import ResidentPages
from viewer.render.point_list import PointDrawParameters
from viewer.render.tile_batcher import TileBatcher
from viewer.streaming.selection import Selection


@dataclass(frozen=True, eq=False)
class CpuPointList:
    inputs: ShaderInputs
    method_starts: list[int]
    """The index of the first page of each draw method, and then the page count."""
    pages: ResidentPages
    diameters: Floats
    """The point diameter of each page, in world units."""
    diameters_px: Floats
    """An estimate of the largest projected diameter in each page."""

    def has_method(self, method: int) -> bool:
        """SCATTERED stands for all decimation levels."""
        return (
            self.method_starts[-1 if method == point_list.SCATTERED else method + 1]
            > self.method_starts[method]
        )


def build_point_list(
    batcher: TileBatcher,
    device: Device,
    parameters: PointDrawParameters,
    selection: Selection,
    pages: ResidentPages,
    receives_shadows: Mask,
) -> CpuPointList | None:
    """Replace the draw list of `batcher` with the `pages` that are in view. Return None if there are none."""
    view, default_px = parameters.projection.view, parameters.default_diameter_px
    diameters = _compute_spacings(selection, pages) * parameters.diameter_to_spacing_ratio
    if parameters.anchor_up is not None:
        pages = replace(pages, centers=pages.centers - np.outer(diameters / 2, parameters.anchor_up))
    radii = pages.get_world_lengths("radius")
    has_world_size = (diameters > 0) & (not parameters.is_size_fixed)
    projected_px = diameters * view.get_pixels_per_unit(pages.centers[:, 2] - radii)
    default_diameters = default_px / view.get_pixels_per_unit(pages.centers[:, 2] + radii)
    margins = np.where(has_world_size, diameters, default_diameters)
    is_visible = view.intersects_spheres(pages.centers, radii + margins)
    if parameters.min_diameter_px:
        is_visible &= projected_px >= parameters.min_diameter_px
    order = np.flatnonzero(is_visible & (pages.get_column("kind") == POINTS))
    if not len(order):
        return None

    drawn_px = np.minimum(np.where(has_world_size, projected_px, default_px), parameters.max_diameter_px)
    estimated_px = projected_px
    if parameters.surfel_inputs:
        estimated_px = diameters * view.get_pixels_per_unit(_estimate_nearest_depths(pages, radii))
    methods = _select_methods(parameters, device, drawn_px, projected_px, estimated_px)
    order = order[np.argsort(methods[order], kind="stable")]
    method_starts = np.searchsorted(methods[order], range(point_list.METHOD_COUNT + 1)).tolist()
    pages, diameters = pages[order], diameters[order]
    inputs = (
        parameters.point_inputs
        | batcher.style_binder.upload_style(view, selection, parameters.color_mapping, pages)
        | batcher.upload_draw_list(selection, pages, diameters, receives_shadows)
    )
    return CpuPointList(inputs, method_starts, pages, diameters, estimated_px[order])


def _select_methods(
    parameters: PointDrawParameters,
    device: Device,
    drawn_px: Floats,
    projected_px: Floats,
    estimated_px: Floats,
) -> Array:
    """Return each page's draw method, from its largest diameter as drawn, unlimited and as estimated."""
    limits, methods = (
        parameters.get_method_limits(device),
        np.full(len(drawn_px), point_list.SCATTERED, np.uint8),
    )
    if parameters.decimates:
        spacings_px = projected_px / parameters.diameter_to_spacing_ratio
        dense = np.flatnonzero((spacings_px > 0) & (spacings_px < point_list.MAX_DECIMATED_SPACING_PX))
        levels = np.log2(spacings_px[dense] ** -2 / point_list.DECIMATED_DENSITY)
        methods[dense] = point_list.SCATTERED + levels.clip(0, point_list.MAX_DECIMATION_LEVEL)
    methods[drawn_px >= limits.sprite_px] = point_list.SPRITES
    methods[drawn_px >= limits.sprite_quad_px] = point_list.SPRITE_QUADS
    if parameters.surfel_inputs:
        needs_quads = (estimated_px >= limits.surfel_quad_px) | (drawn_px >= limits.max_surfel_sprite_px)
        is_large = projected_px >= limits.sprite_px
        methods[is_large] = np.where(
            needs_quads[is_large], point_list.SURFEL_QUADS, point_list.SURFEL_SPRITES
        )
    return methods


def _estimate_nearest_depths(pages: ResidentPages, radii: Floats) -> Floats:
    """Return the likely depth of each page's nearest point.

    The sphere of a coarse page often contains the camera although all of its points are distant.
    """
    return np.maximum(pages.centers[:, 2] - radii, radii / 2)


def _compute_spacings(selection: Selection, pages: ResidentPages) -> Floats:
    """Return each page's point spacing as drawn, in world units, or 0 if it is unknown."""
    typical_spacings, max_spacings = point_list.compute_slot_spacings(selection)
    slots = selection.get_child_slots(pages.rows, pages.get_column("child"))
    spacings, page_spacings = typical_spacings[slots], pages.get_world_lengths("spacing")
    if len(atypical := np.flatnonzero(page_spacings)):
        spacings[atypical] = np.minimum(page_spacings[atypical], max_spacings[slots[atypical]])
    return np.where(np.isfinite(spacings), spacings, 0)
