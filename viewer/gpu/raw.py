"""Makes the OpenGL calls that moderngl lacks."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

import moderngl
import OpenGL

OpenGL.ERROR_CHECKING = False

from OpenGL.raw.GL.ARB import clip_control  # noqa: E402
from OpenGL.raw.GL.VERSION import GL_1_0, GL_1_2, GL_3_0  # noqa: E402

_GL_COLOR, _GL_DEPTH = 0x1800, 0x1801
_WRAP_MODES = (0x812F, 0x8370)  # Clamp to edge, and mirrored repeat.


def clear_integer_framebuffer(framebuffer: moderngl.Framebuffer, value: int) -> None:
    """Fill the integer attachments, for which `glClear` is undefined, with `value`, and clear the depth."""
    framebuffer.use()
    for attachment in range(len(framebuffer.color_attachments)):
        GL_3_0.glClearBufferuiv(_GL_COLOR, attachment, (ctypes.c_uint * 4)(*[value] * 4))
    if framebuffer.depth_attachment:
        clear_depth(framebuffer, 1)


def clear_depth(framebuffer: moderngl.Framebuffer, depth: float) -> None:
    framebuffer.use()
    GL_3_0.glClearBufferfv(_GL_DEPTH, 0, (ctypes.c_float * 1)(depth))


def use_float_depth(renderbuffer: moderngl.Renderbuffer) -> None:
    """Change the format of a depth `renderbuffer` from 24-bit integers to 32-bit floats."""
    GL_3_0.glBindRenderbuffer(GL_3_0.GL_RENDERBUFFER, renderbuffer.glo)
    GL_3_0.glRenderbufferStorage(GL_3_0.GL_RENDERBUFFER, GL_3_0.GL_DEPTH_COMPONENT32F, *renderbuffer.size)


@contextmanager
def reverse_depth(ctx: moderngl.Context) -> Iterator[None]:
    """Map clip depths from 0 to 1 to the same window depths, and let the greater one win."""
    clip_control.glClipControl(clip_control.GL_LOWER_LEFT, clip_control.GL_ZERO_TO_ONE)
    ctx.depth_func = ">"
    try:
        yield
    finally:
        clip_control.glClipControl(clip_control.GL_LOWER_LEFT, clip_control.GL_NEGATIVE_ONE_TO_ONE)
        ctx.depth_func = "<"


def flush_commands() -> None:
    GL_1_0.glFlush()


def copy_layers(source: moderngl.TextureArray, target: moderngl.TextureArray) -> None:
    """Copy all of `source` into the first layers of `target`, without leaving the GPU."""
    framebuffer = ctypes.c_uint()
    GL_3_0.glGenFramebuffers(1, framebuffer)
    GL_3_0.glBindFramebuffer(GL_3_0.GL_READ_FRAMEBUFFER, framebuffer)
    target.use(0)
    for layer in range(source.layers):
        attachment = GL_3_0.GL_COLOR_ATTACHMENT0
        GL_3_0.glFramebufferTextureLayer(GL_3_0.GL_READ_FRAMEBUFFER, attachment, source.glo, 0, layer)
        GL_1_2.glCopyTexSubImage3D(GL_3_0.GL_TEXTURE_2D_ARRAY, 0, 0, 0, layer, 0, 0, *source.size[:2])
    GL_3_0.glDeleteFramebuffers(1, framebuffer)


def set_wrap_modes(texture: moderngl.Texture, wrap_s: int, wrap_t: int) -> None:
    """Set the wrap modes directly, since moderngl lacks mirrored repeat. An unknown mode means repeat."""
    texture.use(0)
    for axis, mode in ((GL_1_0.GL_TEXTURE_WRAP_S, wrap_s), (GL_1_0.GL_TEXTURE_WRAP_T, wrap_t)):
        GL_1_0.glTexParameteri(GL_1_0.GL_TEXTURE_2D, axis, mode if mode in _WRAP_MODES else GL_1_0.GL_REPEAT)


def is_out_of_memory() -> bool:
    return GL_1_0.glGetError() == GL_1_0.GL_OUT_OF_MEMORY


def get_integer(parameter: int) -> int:
    """Return the first value of a state `parameter` that has at most four."""
    values = (ctypes.c_int * 4)()
    GL_1_0.glGetIntegerv(parameter, values)
    return values[0]
