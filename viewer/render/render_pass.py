"""Defines the interface of a render pass, and the per-frame state through which passes exchange targets."""

from abc import ABC, abstractmethod
from typing import ClassVar

import moderngl

from viewer.gpu.resource_pool import ResourcePool
from viewer.gpu.shaders import ShaderInputs
from viewer.render.accumulation import Sample
from viewer.render.projection import Projection
from viewer.render.resources import RenderResources
from viewer.streaming.frame_plan import FramePlan


class FrameContext:
    """Holds the plan, projection and sample of one frame, and the outputs of the passes that have run."""

    def __init__(self, plan: FramePlan, projection: Projection, sample: Sample) -> None:
        self.plan, self.projection, self.sample = plan, projection, sample
        self.targets: dict[str, moderngl.Framebuffer] = {}
        self._shader_inputs: dict[str, ShaderInputs] = {}

    def set_output(
        self, name: str, target: moderngl.Framebuffer | None = None, shader_inputs: ShaderInputs | None = None
    ) -> None:
        """Publish the output `name` to later passes, replacing an earlier output of that name.

        Their shaders read the color texture of `target` as the uniform `name`. `shader_inputs` has any other
        uniforms and defines that they need to interpret the output.
        """
        self._shader_inputs[name] = shader_inputs or ShaderInputs()
        if target:
            self.targets[name] = target
            self._shader_inputs[name] |= ShaderInputs({name: target.color_attachments[0]})

    def get_shader_inputs(self, *names: str) -> ShaderInputs:
        """Return the inputs of a shader that reads the projection, the sample and the outputs in `names`.

        For an output such as "gbuffer", the define `HAS_GBUFFER` is whether this frame has produced it.
        """
        defines: dict[str, int] = {f"HAS_{name.upper()}": name in self._shader_inputs for name in names}
        inputs = self.projection.shader_inputs.with_defines(**defines) | self.sample.shader_inputs
        for name in names:
            inputs |= self._shader_inputs.get(name, ShaderInputs())
        return inputs


class RenderPass(ABC):
    """One stage of a frame. To add a stage, write a subclass and list it in `renderer.PASS_TYPES`.

    Each renderer has its own instance. A pass allocates its targets and other OpenGL objects from `pool`,
    which is released with the renderer.
    """

    inputs: ClassVar[tuple[str, ...]] = ()
    """The names of the earlier outputs that the pass reads. A disabled pass's outputs are absent."""
    outputs: ClassVar[tuple[str, ...]] = ()
    """The names of the outputs that the pass sets or draws into."""

    def __init__(self, resources: RenderResources) -> None:
        self.resources, self.gpu, self.pool = resources, resources.gpu, ResourcePool(resources.gpu)

    def is_enabled(self, context: FrameContext) -> bool:
        return True

    @abstractmethod
    def execute(self, context: FrameContext) -> None:
        """Draw, and publish the results with `context.set_output`. Earlier passes leave any OpenGL state."""
