"""Wraps the OpenGL objects that report the GPU's progress without blocking, which moderngl lacks."""

import ctypes

from viewer.gpu import raw  # noqa: F401  It configures PyOpenGL.

# isort: split
from OpenGL.raw.GL.VERSION import GL_1_0, GL_1_5, GL_3_2, GL_3_3


class Fence:
    """Is signaled when the GPU has finished all commands that preceded its creation."""

    def __init__(self) -> None:
        self._sync = GL_3_2.glFenceSync(GL_3_2.GL_SYNC_GPU_COMMANDS_COMPLETE, 0)

    @property
    def is_signaled(self) -> bool:
        status = GL_3_2.glClientWaitSync(self._sync, GL_3_2.GL_SYNC_FLUSH_COMMANDS_BIT, 0)
        return bool(status != GL_3_2.GL_TIMEOUT_EXPIRED)

    def release(self) -> None:
        GL_3_2.glDeleteSync(self._sync)


class TimerQuery:
    """Measures the GPU time of the commands in a `with` block. It is reusable, and lasts as its context."""

    def __init__(self) -> None:
        self._name = ctypes.c_uint()
        GL_1_5.glGenQueries(1, self._name)

    def __enter__(self) -> None:
        GL_1_5.glBeginQuery(GL_3_3.GL_TIME_ELAPSED, self._name)

    def __exit__(self, *exception: object) -> None:
        GL_1_5.glEndQuery(GL_3_3.GL_TIME_ELAPSED)
        GL_1_0.glFlush()

    @property
    def is_available(self) -> bool:
        return bool(self._get_parameter(GL_1_5.GL_QUERY_RESULT_AVAILABLE))

    def read_seconds(self) -> float:
        """Return the result. This blocks unless `is_available` is true."""
        return self._get_parameter(GL_1_5.GL_QUERY_RESULT) / 1e9

    def _get_parameter(self, parameter: int) -> int:
        value = ctypes.c_uint64()
        GL_3_3.glGetQueryObjectui64v(self._name, parameter, value)
        return value.value
