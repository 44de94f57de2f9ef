"""Stores long arrays in 2D textures. `shaders/include/texture_table.glsl` maps an index to its texel."""

import numpy as np

from viewer.core.arrays import Array
from viewer.core.errors import ViewerError
from viewer.gpu.gpu import Gpu, release_framebuffers

LINE_LENGTH = 2048


class TextureTable:
    """Has one texture for each of `columns`, which are (component count, dtype) pairs.

    Entries are wrapped into lines of `LINE_LENGTH` texels.
    """

    def __init__(self, gpu: Gpu, *columns: tuple[int, str]) -> None:
        self._gpu, self._columns = gpu, columns
        self._allocate_lines(1)

    @property
    def capacity(self) -> int:
        return self._framebuffer.height * LINE_LENGTH

    def reserve(self, entry_count: int) -> None:
        """Ensure capacity for `entry_count` entries. Growing discards the contents."""
        if entry_count <= self.capacity:
            return
        max_line_count = self._gpu.ctx.info["GL_MAX_TEXTURE_SIZE"]
        if self._framebuffer.height == max_line_count:
            raise ViewerError(
                f"the view needs {entry_count:,} table entries; expected at most {self.capacity:,}, "
                "the limit of this device. Increase --sse"
            )
        self.release()
        self._allocate_lines(min(_count_lines(entry_count * 5 // 4), max_line_count))
        self.reserve(entry_count)

    def write_entries(self, values: Array) -> None:
        """Write `values` to the start of the first column."""
        self.reserve(len(values))
        values = np.ascontiguousarray(values)
        line_count, remainder = divmod(len(values), LINE_LENGTH)
        split_index, texture = line_count * LINE_LENGTH, self.textures[0]
        if line_count:
            texture.write(values[:split_index], viewport=(0, 0, LINE_LENGTH, line_count))
        if remainder:
            texture.write(values[split_index:], viewport=(0, line_count, remainder, 1))

    def bind_lines(self, entry_count: int, first_line: int = 0) -> int:
        """Bind the lines for `entry_count` entries as the render target.

        Return the line count, or 0 if the lines exceed the capacity.
        """
        line_count = _count_lines(entry_count)
        if first_line + line_count > self._framebuffer.height:
            return 0
        self._framebuffer.viewport = (0, first_line, LINE_LENGTH, line_count)
        self._framebuffer.use()
        return line_count

    def read_column(self, column: int, line_count: int) -> Array:
        """Read back the entries in the first `line_count` lines of `column`."""
        components, dtype = self._columns[column]
        values = np.empty((line_count * LINE_LENGTH, components), dtype)
        if line_count:
            viewport = (0, 0, LINE_LENGTH, line_count)
            self._framebuffer.read_into(values, viewport, components, column, dtype=dtype)
        return values

    def release(self) -> None:
        release_framebuffers(self._framebuffer)

    def _allocate_lines(self, line_count: int) -> None:
        size = (LINE_LENGTH, line_count)
        self.textures = [self._gpu.create_texture(size, *column) for column in self._columns]
        self._framebuffer = self._gpu.ctx.framebuffer(self.textures)


def _count_lines(entry_count: int) -> int:
    return -(-entry_count // LINE_LENGTH)
