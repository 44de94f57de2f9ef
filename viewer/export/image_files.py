"""Writes image files."""

import io
from pathlib import Path

from viewer.core.arrays import Array
from viewer.core.atomic_files import write_atomically


def write_png(path: Path, pixels: Array) -> None:
    from PIL import Image  # The late import keeps Pillow out of start-up.

    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, "PNG", compress_level=2)
    write_atomically(path, encoded.getvalue())
