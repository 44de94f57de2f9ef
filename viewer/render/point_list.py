"""Defines the draw list of a point pass, in which the pages in view are sorted by how they are drawn."""

from dataclasses import dataclass
from typing import NamedTuple

import moderngl
import numpy as np

from viewer.core.arrays import Floats
from viewer.document.values import PointSize
from viewer.geo.view import DepthView
from viewer.gpu.device import Device
from viewer.gpu.shaders import ShaderInputs
from viewer.render.projection import Projection
from viewer.streaming.selection import Selection
from viewer.style.color_mapping import ColorMapping

# A regular grid has no holes from 1.41. Scans are less uniform.
DIAMETER_TO_SPACING_RATIO = 1.9
DEFAULT_DIAMETER_PX = 4
# Each decimation level halves the points of a page, down to this many points per pixel.
DECIMATED_DENSITY, MAX_DECIMATION_LEVEL = 1.5, 6
MAX_DECIMATED_SPACING_PX = 0.6
# The draw methods. That of a scattered page is SCATTERED plus its decimation level.
SPRITES, SPRITE_QUADS, SURFEL_SPRITES, SURFEL_QUADS, SCATTERED = range(5)
METHOD_COUNT = SCATTERED + MAX_DECIMATION_LEVEL + 1
SURFEL_METHODS = (SURFEL_SPRITES, SURFEL_QUADS)
_MAX_SCATTERED_PX, _MAX_SCATTERED_CASTER_PX = 3.5, 4
_MAX_CASTER_PX = 16384
# A quad has six vertices, but fits a foreshortened surfel, whose sprite is mostly empty.
_MIN_SURFEL_QUAD_PX = 14
# A surfel's bounds exceed its diameter by this much: for blending, and at the edge of the view.
_SURFEL_BOUNDS_RATIO = 2


class MethodLimits(NamedTuple):
    """The point diameters in pixels from which a page is drawn with each method."""

    sprite_px: float
    """It also applies to surfels."""
    sprite_quad_px: float
    surfel_quad_px: float
    """It is compared with the likely diameter."""
    max_surfel_sprite_px: float
    """It is compared with the largest possible diameter."""


@dataclass(frozen=True, eq=False)
class PointDrawParameters:
    projection: Projection
    target: moderngl.Framebuffer
    point_size: PointSize
    is_caster: bool
    """Whether `target` is a depth map instead of the G-buffer."""
    stencil: moderngl.Texture | moderngl.Renderbuffer | None = None
    """The stencil IDs that mask fallback tiles."""
    anchor_up: Floats | None = None
    """The up direction in view space, if each point is the top of its square instead of the center."""
    color_mapping: ColorMapping | None = None
    decimates: bool = False
    """Whether to skip most points of a page that has many points per pixel. It suits a moving camera."""
    surfel_inputs: ShaderInputs | None = None
    """The further inputs of `shaders/points_surfel.vert`, if large points are drawn as surfels."""
    min_diameter_px: float = 0
    """Pages whose points are all smaller are skipped."""
    is_unlit: bool = False
    """Whether `target` takes colors and depths instead of the G-buffer's words."""

    @property
    def is_for_analysis(self) -> bool:
        """An analysis culls by depth, anchors points and reads their diameters, all of which need the CPU."""
        return isinstance(self.projection.view, DepthView)

    @property
    def is_size_fixed(self) -> bool:
        return self.point_size.is_fixed and not self.is_caster

    @property
    def default_diameter_px(self) -> float:
        """The diameter of the points that have no size in world units."""
        return (
            self.point_size.value if self.is_size_fixed else DEFAULT_DIAMETER_PX * self.point_size.multiplier
        )

    @property
    def max_diameter_px(self) -> float:
        """A point that is larger than a sixth of the image occludes more than it shows."""
        return _MAX_CASTER_PX if self.is_caster else min(max(self.projection.view.size[1] / 6, 64), 500)

    @property
    def diameter_to_spacing_ratio(self) -> float:
        return DIAMETER_TO_SPACING_RATIO * self.point_size.multiplier

    @property
    def point_inputs(self) -> ShaderInputs:
        """The inputs of `shaders/include/points.glsl`, except those of the draw list and the style."""
        return (self.projection.shader_inputs | (self.surfel_inputs or ShaderInputs())).with_uniforms(
            max_diameter_px=self.max_diameter_px,
            default_diameter_px=self.default_diameter_px,
            is_size_fixed=self.is_size_fixed,
            fills_holes=self.is_caster or self.point_size.closes_gaps,
            anchor_up=(0, 0, 0) if self.anchor_up is None else self.anchor_up,
        )

    @property
    def overwrites_target(self) -> bool:
        """The G-buffer's unmasked draw is its first, and overwrites every pixel instead of clearing."""
        return not (self.is_caster or self.stencil)

    @property
    def output_inputs(self) -> ShaderInputs:
        """The inputs of `shaders/include/gbuffer_output.glsl`."""
        return ShaderInputs(
            {"viewport_origin": self.target.viewport[:2], "stencil": self.stencil},
            {"IS_CASTER": self.is_caster, "STENCIL_TEST": self.stencil is not None}
            | ({"IS_UNLIT": True} if self.is_unlit else {}),
        )

    def get_method_limits(self, device: Device) -> MethodLimits:
        sprite_px = _MAX_SCATTERED_CASTER_PX if self.is_caster else _MAX_SCATTERED_PX
        quad_px = max(device.max_point_size - 2, sprite_px)
        return MethodLimits(
            sprite_px, quad_px, _MIN_SURFEL_QUAD_PX, device.max_point_size / _SURFEL_BOUNDS_RATIO
        )


def compute_slot_spacings(selection: Selection) -> tuple[Floats, Floats]:
    """Return, for each child slot, the spacing of a typical page and the maximum of any other."""
    # An ADD parent shrinks where its children are drawn. A fallback tile is drawn where they are not.
    slot_counts = np.diff(selection.child_slot_starts, append=len(selection.is_gap))
    is_shrunk = (selection.fallback_levels == 0).repeat(slot_counts)
    tile_spacings = selection.spacings.repeat(slot_counts)
    typical = np.where(is_shrunk, np.minimum(tile_spacings, selection.finest_spacings), tile_spacings)
    return typical, np.maximum(np.where(is_shrunk, selection.max_sparse_spacings, np.inf), typical)
