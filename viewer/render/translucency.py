"""Blends splats and translucent meshes into a buffer of premultiplied color and transmittance."""

from functools import partial

import moderngl
import numpy as np

from viewer.gpu.device import Device
from viewer.gpu.shaders import ShaderInputs
from viewer.render.depth_peeling import DepthPeeler
from viewer.render.ground_plane import get_ground_inputs
from viewer.render.meshes import MeshDrawParameters, MeshOutput
from viewer.render.render_pass import FrameContext, RenderPass
from viewer.render.resources import RenderResources
from viewer.render.splat_bins import BinRasterizer
from viewer.render.splat_projection import ProjectedSplats, SplatDrawParameters, SplatProjector
from viewer.render.splat_quads import QuadRasterizer
from viewer.render.splat_strips import StripRasterizer
from viewer.render.translucency_buffer import (
    clear_translucency,
    get_translucency_inputs,
    get_translucency_target,
)


class TranslucencyPass(RenderPass):
    """Sets no output if nothing translucent is visible."""

    inputs = ("shadow_maps", "analysis_overlay", "gbuffer")
    outputs = ("translucency_buffer",)

    def __init__(self, resources: RenderResources) -> None:
        super().__init__(resources)
        self._rasterizer = _get_rasterizer_type(self.gpu.device)(self.pool)
        self._uses_compute = not isinstance(self._rasterizer, QuadRasterizer)
        self._projector = SplatProjector(self.pool, resources.batcher, packs_ellipses=self._uses_compute)
        self._peeler = DepthPeeler(self.pool, resources.mesh_rasterizer)
        self.splats: ProjectedSplats | None = None

    def is_enabled(self, context: FrameContext) -> bool:
        tree, tiles = self.resources.tree, context.plan.selection.tiles
        return bool(tree.splat_counts[tiles].any() or tree.has_blending[tiles].any())

    def execute(self, context: FrameContext) -> None:
        plan, tree, tiles = context.plan, self.resources.tree, context.plan.selection.tiles
        splat_count, blended_rows = tree.splat_counts[tiles].sum(), np.flatnonzero(tree.has_blending[tiles])
        # A frame blends in the color space of most of its splats, linear or sRGB. The rest are converted.
        linear_count = tree.linear_splat_counts[tiles].sum()
        is_linear = bool(linear_count > splat_count / 2)
        color_space = ShaderInputs(defines={"LINEAR_BLENDING": is_linear})
        splat_inputs = color_space.with_defines(MIXES_COLOR_SPACES=bool(0 < linear_count < splat_count))
        self.splats = self._project_splats(context, splat_inputs) if splat_count else None
        if not (len(blended_rows) or self.splats):
            return
        target = get_translucency_target(
            self.pool, plan.view.size, self._uses_compute and not len(blended_rows)
        )
        draw_splats = partial(self._draw_splats, target, context.get_shader_inputs("gbuffer"))
        if len(blended_rows):
            clear_translucency(target)
            inputs = context.get_shader_inputs(*self.inputs) | color_space
            meshes = MeshDrawParameters(
                MeshOutput.BLENDED, context.projection, target, inputs, plan, context.sample
            )
            self._peeler.draw_tiles(meshes, plan, blended_rows, draw_splats)
        else:
            draw_splats(None)
        context.set_output("translucency_buffer", target, color_space | get_translucency_inputs(target))

    def _project_splats(self, context: FrameContext, color_space: ShaderInputs) -> ProjectedSplats | None:
        """Return the projected splats, or None if none of their pages is in view."""
        plan = context.plan
        receives_shadows = plan.settings.splats_receive and bool(plan.receives_shadows.any())
        inputs = context.get_shader_inputs("shadow_maps", "analysis_overlay") | color_space
        inputs |= get_ground_inputs(plan)
        inputs = inputs.with_defines(IS_CASTER=False, RECEIVES_SHADOWS=receives_shadows)
        if not receives_shadows:
            inputs = inputs.with_defines(OPAQUE_SHADOWS=False, SPLAT_SHADOWS=False)
        parameters = SplatDrawParameters(
            context.projection,
            plan.selection,
            plan.receives_shadows,
            plan.settings.splat_scale,
            inputs,
            plan.color_mapping,
        )
        splats = self._projector.project_splats(parameters)
        return splats if splats.line_count else None

    def _draw_splats(
        self, target: moderngl.Framebuffer, gbuffer_inputs: ShaderInputs, slab: ShaderInputs | None
    ) -> None:
        """Blend the splats in `slab` behind the contents of `target`, or overwrite it with all splats."""
        if self.splats:
            # The rasterizers are independent of the projection type, so they get no variant for it.
            defines = {"HAS_GBUFFER": gbuffer_inputs.defines["HAS_GBUFFER"], "IN_SLAB": False}
            depth_test = ShaderInputs(gbuffer_inputs.uniforms, defines) | (slab or ShaderInputs())
            self._rasterizer.blend_splats(self.splats, target, depth_test, accumulates=slab is not None)


def _get_rasterizer_type(device: Device) -> type[BinRasterizer | QuadRasterizer | StripRasterizer]:
    if device.sorts_splats_on_gpu:
        return StripRasterizer if device.prefers_compute_splats else QuadRasterizer
    return BinRasterizer if device.has_compute else QuadRasterizer
