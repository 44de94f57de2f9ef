"""Wraps an OpenGL context with a shader cache and the draw calls that all passes use."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import moderngl

from viewer.gpu import raw
from viewer.gpu.context import DeviceChoice, create_headless_context
from viewer.gpu.device import Device
from viewer.gpu.shaders import FULLSCREEN_VERTEX_FILENAME, Shader, ShaderInputs, bind_uniforms, compile_shader
from viewer.gpu.uniform_rewriting import COPIED_UNIFORM_SUFFIX

type Attachment = moderngl.Texture | moderngl.Renderbuffer

_MAX_GROUPS_PER_DIMENSION = 65535
# llvmpipe shades vertices on the calling thread, and its other threads rasterize only what was flushed.
_VERTICES_PER_FLUSH = 6 * 8192


class Gpu:
    """Uses `window_context`, or creates a headless context on `device`. Shaders compile on first use."""

    def __init__(self, window_context: moderngl.Context | None = None, device: DeviceChoice = None) -> None:
        self.ctx = window_context or create_headless_context(device)
        # A window keeps its own context current.
        self._owns_context, self._is_current = window_context is None, window_context is not None
        with self.make_current():
            self.device = Device.from_context(self.ctx)
            # `release_framebuffers` binds this placeholder.
            self.ctx.extra = self.ctx.simple_framebuffer((1, 1))
        self._shaders: dict[tuple[Any, ...], Shader] = {}
        self._vertex_arrays: dict[int, moderngl.VertexArray] = {}

    @cached_property
    def occlusion_query(self) -> moderngl.Query:
        """The one query object of the context. It is shared because moderngl cannot release a query."""
        return self.ctx.query(samples=True)

    @contextmanager
    def make_current(self) -> Iterator[moderngl.Context]:
        """Make the context current. All OpenGL calls need this, because several contexts may exist."""
        if self._is_current:
            yield self.ctx
            return
        with self.ctx:
            self._is_current = True
            try:
                yield self.ctx
            finally:
                self._is_current = False

    def close(self) -> None:
        if self._owns_context:
            self.ctx.release()

    def dispatch_compute(self, filename: str, groups: int | moderngl.Buffer, inputs: ShaderInputs) -> None:
        """Run a compute shader. `groups` is a minimum count, or a buffer with an indirect command.

        The groups form a 2D grid, so the shader must ignore a `get_work_group_index()` past the count.
        """
        shader = self._get_shader((filename,), inputs.defines)
        bind_uniforms(shader, inputs.uniforms)
        self.ctx.memory_barrier()
        if isinstance(groups, moderngl.Buffer):
            shader.run_indirect(groups)
        else:
            row_count = -(-groups // _MAX_GROUPS_PER_DIMENSION)
            shader.run(-(-groups // row_count), row_count)
        self.ctx.memory_barrier()

    def dispatch_sequence(
        self, filename: str, group_count: int, inputs: ShaderInputs, uniform_name: str, values: Iterable[int]
    ) -> None:
        """Dispatch a compute shader once for each of `values` of one uniform, in order."""
        shader = self._get_shader((filename,), inputs.defines)
        bind_uniforms(shader, inputs.uniforms, deferred=(uniform_name,))
        uniform = shader.get(uniform_name + COPIED_UNIFORM_SUFFIX, None) or shader[uniform_name]
        for uniform.value in values:
            self.ctx.memory_barrier()
            shader.run(group_count)
        self.ctx.memory_barrier()

    def draw_vertices(
        self,
        stages: tuple[str, str],
        mode: int,
        vertices: int | moderngl.Buffer,
        inputs: ShaderInputs,
        command_index: int = 0,
    ) -> None:
        """Draw into the bound framebuffer, with a vertex shader that fetches its data by `gl_VertexID`.

        `vertices` is the vertex count, or a buffer of indirect commands that are padded to 20 bytes each.
        """
        program = self.get_program(stages, inputs.defines)
        if program.glo not in self._vertex_arrays:
            self._vertex_arrays[program.glo] = self.ctx.vertex_array(program, [])
        bind_uniforms(program, inputs.uniforms)
        if isinstance(vertices, moderngl.Buffer):
            self._vertex_arrays[program.glo].render_indirect(vertices, mode, count=1, first=command_index)
        elif self.device.is_software and vertices > _VERTICES_PER_FLUSH:
            for first in range(0, vertices, _VERTICES_PER_FLUSH):
                self._vertex_arrays[program.glo].render(
                    mode, min(_VERTICES_PER_FLUSH, vertices - first), first
                )
                raw.flush_commands()
        else:
            self._vertex_arrays[program.glo].render(mode, vertices)

    def draw_fullscreen(self, fragment_filename: str, inputs: ShaderInputs) -> None:
        """Run a fragment shader on every pixel of the bound framebuffer's viewport."""
        self.draw_vertices((FULLSCREEN_VERTEX_FILENAME, fragment_filename), moderngl.TRIANGLES, 3, inputs)

    def get_program(self, stages: tuple[str, str], defines: dict[str, int]) -> moderngl.Program:
        """Return the program of the vertex and fragment shader files named in `stages`."""
        return self._get_shader(stages, defines)

    @contextmanager
    def enable_blending(self, *factors: int, equation: int = moderngl.FUNC_ADD) -> Iterator[None]:
        """Enable blending with `factors` and `equation`, and disable the depth test."""
        ctx: Any = self.ctx  # Its type hints allow neither four factors nor one equation.
        ctx.enable_only(moderngl.BLEND)
        ctx.blend_func, ctx.blend_equation = factors, equation
        try:
            yield
        finally:
            ctx.enable_only(moderngl.NOTHING)

    def create_texture(self, size: tuple[int, int], components: int, dtype: str) -> moderngl.Texture:
        """Return an uninitialized texture with nearest filtering."""
        texture = self.ctx.texture(size, components, dtype=dtype)
        texture.filter = (moderngl.NEAREST, moderngl.NEAREST)
        return texture

    def _get_shader(self, filenames: tuple[str, ...], defines: dict[str, int]) -> Any:
        key = (*filenames, frozenset(defines.items()))
        if key not in self._shaders:
            self._shaders[key] = compile_shader(self.ctx, filenames, defines, self.device)
        return self._shaders[key]


def release_framebuffers(*framebuffers: moderngl.Framebuffer | None) -> None:
    """Release `framebuffers` and their attachments."""
    for framebuffer in filter(None, framebuffers):
        # Many moderngl calls rebind the last framebuffer that was used, even if it has been released.
        if framebuffer.ctx.fbo is framebuffer:
            framebuffer.ctx.extra.use()
        for resource in (*framebuffer.color_attachments, framebuffer.depth_attachment, framebuffer):
            if resource:
                resource.release()
