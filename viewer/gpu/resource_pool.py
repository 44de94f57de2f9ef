"""Groups the OpenGL objects of one owner, so that they can be released together."""

from collections.abc import Callable
from typing import Protocol

import moderngl

from viewer.gpu.gpu import Gpu, release_framebuffers
from viewer.gpu.texture_table import TextureTable


class Releasable(Protocol):
    def release(self) -> None: ...


class ResourcePool:
    """Owns framebuffers by name, and any other objects that are added to it."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self.framebuffers: dict[str, moderngl.Framebuffer] = {}
        self._resources: list[Releasable] = []

    def add_resource[T: Releasable](self, resource: T) -> T:
        self._resources.append(resource)
        return resource

    def create_table(self, *columns: tuple[int, str]) -> TextureTable:
        return self.add_resource(TextureTable(self.gpu, *columns))

    def get_target(
        self, name: str, size: tuple[int, int], components: int, dtype: str, has_depth: bool = False
    ) -> moderngl.Framebuffer:
        """Return the framebuffer `name`, which has one color texture and optionally a depth buffer."""

        def create_framebuffer() -> moderngl.Framebuffer:
            depth = self.gpu.ctx.depth_renderbuffer(size) if has_depth else None
            return self.gpu.ctx.framebuffer(self.gpu.create_texture(size, components, dtype), depth)

        return self.get_framebuffer(name, size, create_framebuffer)

    def get_depth_target(self, name: str, size: tuple[int, int]) -> moderngl.Framebuffer:
        """Return the framebuffer `name`, which has only a depth texture that shaders can read."""

        def create_framebuffer() -> moderngl.Framebuffer:
            depth = self.gpu.ctx.depth_texture(size)
            depth.compare_func, depth.filter = "", (moderngl.NEAREST, moderngl.NEAREST)
            return self.gpu.ctx.framebuffer(depth_attachment=depth)

        return self.get_framebuffer(name, size, create_framebuffer)

    def get_framebuffer(
        self, name: str, size: tuple[int, int], create: Callable[[], moderngl.Framebuffer]
    ) -> moderngl.Framebuffer:
        """Return the framebuffer `name`. Replace it with the result of `create` unless it has `size`."""
        if name not in self.framebuffers or self.framebuffers[name].size != size:
            release_framebuffers(self.framebuffers.pop(name, None))
            self.framebuffers[name] = create()
        return self.framebuffers[name]

    def release(self) -> None:
        release_framebuffers(*self.framebuffers.values())
        for resource in self._resources:
            resource.release()
        self.framebuffers, self._resources = {}, []
