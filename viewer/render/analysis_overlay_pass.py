"""Provides a viewport's viewsheds and sun map to the passes that shade surfaces."""

from viewer.render.analysis_overlay import AnalysisOverlay
from viewer.render.render_pass import FrameContext, RenderPass
from viewer.render.resources import RenderResources


class AnalysisOverlayPass(RenderPass):
    """Draws nothing. Its output is the inputs of `shaders/include/analysis_overlay.glsl`."""

    outputs = ("analysis_overlay",)

    def __init__(self, resources: RenderResources) -> None:
        super().__init__(resources)
        self.overlay = self.pool.add_resource(AnalysisOverlay(self.gpu))

    def execute(self, context: FrameContext) -> None:
        view, site = context.plan.view, context.plan.site
        inputs = self.overlay.get_shader_inputs(view.origin, view.axes, site.axes)
        context.set_output("analysis_overlay", shader_inputs=inputs)
