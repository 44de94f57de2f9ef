"""Draws the frames of one viewport by running an ordered list of render passes."""

from collections.abc import Sequence
from dataclasses import replace

import moderngl
import numpy as np

from viewer.core.arrays import Array, Floats, compute_lengths
from viewer.gpu.resource_pool import ResourcePool
from viewer.gpu.shaders import ShaderInputs
from viewer.render.accumulation import Accumulator, Sample
from viewer.render.analysis_overlay_pass import AnalysisOverlayPass
from viewer.render.gbuffer import GBufferPass
from viewer.render.lighting import LightingPass
from viewer.render.outlines import OutlinePass
from viewer.render.position_probe import FrameDepths, PositionProbe
from viewer.render.projection import Projection
from viewer.render.relief import ReliefPass
from viewer.render.render_pass import FrameContext, RenderPass
from viewer.render.resources import RenderResources
from viewer.render.shadows import ShadowPass
from viewer.render.translucency import TranslucencyPass
from viewer.render.unlit import UnlitPass
from viewer.streaming.frame_plan import FramePlan

PASS_TYPES: tuple[type[RenderPass], ...] = (
    ShadowPass,
    AnalysisOverlayPass,
    UnlitPass,
    GBufferPass,
    ReliefPass,
    TranslucencyPass,
    LightingPass,
    OutlinePass,
)
"""The passes in execution order. The image is the last "color_buffer" that one of them outputs."""
_FIRST_SAMPLE = Sample()


class Renderer:
    """Owns the render targets of one viewport. Its methods need the OpenGL context to be current."""

    def __init__(
        self, resources: RenderResources, pass_types: Sequence[type[RenderPass]] = PASS_TYPES
    ) -> None:
        _validate_pass_order(pass_types)
        self.resources, self.gpu = resources, resources.gpu
        self._passes = [pass_type(resources) for pass_type in pass_types]
        self.shadow_maps = self._get_pass(ShadowPass)
        self.analysis_overlay = self._get_pass(AnalysisOverlayPass).overlay
        self._pool = ResourcePool(self.gpu)
        self._accumulator = Accumulator(self._pool)
        # A window may present before the first frame is drawn.
        self._color_buffer = self._pool.get_target("placeholder", (1, 1), 4, "f1")
        self._probe = self.create_position_probe()
        self.frame_depths: FrameDepths | None = None

    @property
    def color_texture(self) -> moderngl.Texture:
        texture = self._color_buffer.color_attachments[0]
        assert isinstance(texture, moderngl.Texture)
        return texture

    def draw_frame(self, plan: FramePlan, sample: Sample = _FIRST_SAMPLE) -> None:
        """Draw one frame of `plan`. A later `sample` is averaged with the ones that were just drawn."""
        if sample.index == 1:
            self._accumulator.start_sum(self._color_buffer)
        self._run_passes(replace(plan, view=sample.jitter_view(plan.view)) if sample.index else plan, sample)
        if sample.index:
            self._accumulator.add_frame(self._color_buffer)

    def _run_passes(self, plan: FramePlan, sample: Sample) -> None:
        bounds = plan.site.get_depth_bounds(plan.view)
        max_distance = float(compute_lengths(bounds.centers[0] - plan.view.origin) + bounds.radii[0])
        context = FrameContext(plan, Projection.from_max_distance(plan.view, max_distance), sample)
        for render_pass in self._passes:
            if render_pass.is_enabled(context):
                render_pass.execute(context)
                self._color_buffer = context.targets.get("color_buffer", self._color_buffer)
        splats = self._get_pass(TranslucencyPass).splats if "translucency_buffer" in context.targets else None
        opaque_buffer = context.targets.get("gbuffer") or context.targets.get("unlit_buffer")
        self.frame_depths = FrameDepths(context.projection, opaque_buffer, splats)

    def present_frame(self, window_size: tuple[int, int]) -> None:
        """Draw the last frame to the window's framebuffer, scaled to `window_size` pixels."""
        ctx, texture = self.gpu.ctx, self.color_texture
        texture.filter, texture.repeat_x, texture.repeat_y = (moderngl.LINEAR, moderngl.LINEAR), False, False
        ctx.screen.viewport = ctx.screen.scissor = (0, 0, *window_size)
        ctx.screen.use()
        ctx.enable_only(moderngl.NOTHING)
        inputs = ShaderInputs({"color_buffer": texture, "window_size": window_size})
        self.gpu.draw_fullscreen("present.frag", inputs)

    def read_image(self) -> Array:
        """Return the last frame as RGBA bytes, top row first."""
        texture = self.color_texture
        return np.frombuffer(texture.read(), np.uint8).reshape(texture.height, texture.width, 4)[::-1].copy()

    def read_position(self, x_fraction: float, y_fraction: float) -> Floats | None:
        """Return the world position that the last frame shows at these fractions, from its top left."""
        frame = self.frame_depths
        return self._probe.read_position(frame, x_fraction, y_fraction) if frame else None

    def create_position_probe(self) -> PositionProbe:
        """Return a probe for `frame_depths`, which is released with this renderer."""
        return PositionProbe(self._pool)

    def release(self) -> None:
        """Release the OpenGL objects of this renderer. The shared resources are not affected."""
        for pool in (self._pool, *(render_pass.pool for render_pass in self._passes)):
            pool.release()
        self.frame_depths = None

    def _get_pass[T: RenderPass](self, pass_type: type[T]) -> T:
        return next(render_pass for render_pass in self._passes if isinstance(render_pass, pass_type))


def _validate_pass_order(pass_types: Sequence[type[RenderPass]]) -> None:
    outputs: set[str] = set()
    for pass_type in pass_types:
        if missing_inputs := set(pass_type.inputs) - outputs:
            raise ValueError(
                f"{pass_type.__name__}.inputs has {sorted(missing_inputs)}; "
                f"expected outputs of earlier passes, which are {sorted(outputs)}"
            )
        outputs.update(pass_type.outputs)
