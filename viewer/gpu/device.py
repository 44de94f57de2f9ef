"""Detects the capabilities of an OpenGL context, which select the rendering paths."""

from dataclasses import dataclass

import moderngl

_SOFTWARE_RENDERERS = ("llvmpipe", "softpipe", "swiftshader", "basic render", "software")


@dataclass(frozen=True)
class Device:
    name: str
    has_compute: bool
    is_software: bool
    max_point_size: float
    has_clip_control: bool
    prefers_compute_splats: bool = False
    """Whether a graphics card blends splats in compute shaders. Otherwise it draws a quad for each."""

    @property
    def uses_image_load(self) -> bool:
        """Whether shaders read texels with `imageLoad`, which on llvmpipe is 3x as fast as `texelFetch`."""
        return self.has_compute and self.is_software

    @property
    def scatters_by_bands(self) -> bool:
        """Whether a work group runs on one processor thread, so that it can own pixels without atomics."""
        return self.has_compute and self.is_software

    @property
    def rasterizer(self) -> str:
        return "compute" if self.has_compute else "GL_POINTS"

    @property
    def sorts_splats_on_gpu(self) -> bool:
        """A readback for sorting stalls a hardware GPU, but is the faster path on a software renderer."""
        return self.has_compute and not self.is_software

    @classmethod
    def from_context(cls, ctx: moderngl.Context) -> Device:
        name = ctx.info["GL_RENDERER"]
        return cls(
            name,
            has_compute=ctx.version_code >= 430,
            is_software=any(renderer in name.lower() for renderer in _SOFTWARE_RENDERERS),
            max_point_size=ctx.info["GL_POINT_SIZE_RANGE"][1],
            has_clip_control="GL_ARB_clip_control" in ctx.extensions,
        )
