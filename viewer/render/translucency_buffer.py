"""Handles the two formats of the translucency buffer. See `shaders/include/translucency.glsl`."""

import moderngl
import numpy as np

from viewer.gpu import raw
from viewer.gpu.resource_pool import ResourcePool
from viewer.gpu.shaders import ShaderInputs


def get_translucency_target(
    pool: ResourcePool, size: tuple[int, int], is_packed: bool
) -> moderngl.Framebuffer:
    """A buffer that `is_packed` has half the bytes, but only compute shaders can blend into it."""
    if is_packed:
        return pool.get_target("packed_translucency_buffer", size, 2, "u4")
    return pool.get_target("translucency_buffer", size, 4, "f4")


def get_translucency_inputs(target: moderngl.Framebuffer) -> ShaderInputs:
    defines = {"PACKED_TRANSLUCENCY": 1} if _is_packed(target) else {}
    return ShaderInputs({"translucency_buffer": target.color_attachments[0]}, defines)


def clear_translucency(target: moderngl.Framebuffer) -> None:
    if _is_packed(target):
        raw.clear_integer_framebuffer(target, 0)
    else:
        target.clear(0, 0, 0, 1)


def read_max_transmittance(target: moderngl.Framebuffer) -> float:
    if _is_packed(target):
        return 1 - float(np.frombuffer(target.read(components=2, dtype="u4"), np.uint16)[3::4].min()) / 65535
    return float(np.frombuffer(target.read(components=4, dtype="f4"), np.float32)[3::4].max())


def _is_packed(target: moderngl.Framebuffer) -> bool:
    return target.color_attachments[0].dtype == "u4"
