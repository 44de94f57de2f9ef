"""Decodes texture images to RGBA bytes."""

import hashlib
import io
import struct
import threading
from collections.abc import Callable
from dataclasses import dataclass
from weakref import WeakValueDictionary

import numpy as np

from viewer.core import limits
from viewer.core.arrays import Array, Bytes
from viewer.core.errors import DataError
from viewer.formats.decoding import check_tile_limit, slice_bytes, view_array
from viewer.formats.image_metadata import strip_jpeg_metadata, strip_png_metadata


@dataclass(frozen=True, eq=False)
class Image:
    pixels: Array
    """The pixels are sRGB and alpha bytes, with the top row first."""
    has_alpha: bool
    digest: bytes
    """This is the SHA-256 digest of the encoded bytes."""


# This is the size of a 4 by 4 block of uncompressed RGBA, which the transcoder rejects with a specific error.
_KTX2_BLOCK_BYTES = 64
_image_cache = WeakValueDictionary[bytes, Image]()
# A digest's first byte selects the lock, so that a worker waits for an image that another one is decoding.
_locks = [threading.Lock() for _ in range(256)]


def decode_image(data: Bytes) -> Image:
    """Decode `data`. Equal bytes return the same `Image` for as long as a reference to it exists."""
    digest = hashlib.sha256(data).digest()
    with _locks[digest[0]]:
        if (image := _image_cache.get(digest)) is None:
            pixels, may_have_alpha = _decode_ktx2(data) if data[:7] == b"\xabKTX 20" else decode_raster(data)
            has_alpha = may_have_alpha and bool(pixels[..., 3].min() < 255)
            image = _image_cache[digest] = Image(pixels, has_alpha, digest)
        return image


def decode_raster(data: Bytes, max_pixel_count: int = limits.MAX_TEXTURE_SIZE**2) -> tuple[Array, bool]:
    """Return the RGBA pixels of a JPEG, PNG or WebP file, and whether it may have transparency."""
    from PIL import Image as PillowImage
    from PIL import JpegImagePlugin, PngImagePlugin, WebPImagePlugin

    # Pillow's process-wide limit is below the size of real textures, and it has no limit for one image.
    if PillowImage.MAX_IMAGE_PIXELS is not None:
        PillowImage.MAX_IMAGE_PIXELS = max(PillowImage.MAX_IMAGE_PIXELS, limits.MAX_TEXTURE_SIZE**2)
    # Image.open would import all of Pillow's formats.
    readers: dict[bytes, tuple[Callable[[io.BytesIO], PillowImage.Image], Callable[[Bytes], bytes]]] = {
        b"\xff\xd8": (JpegImagePlugin.JpegImageFile, strip_jpeg_metadata),
        b"\x89P": (PngImagePlugin.PngImageFile, strip_png_metadata),
        b"RI": (WebPImagePlugin.WebPImageFile, bytes),
    }
    if (magic := bytes(data[:2])) not in readers:
        raise DataError("not a JPEG, PNG, WebP or KTX2 image")
    open_image, strip_metadata = readers[magic]
    _check_webp_canvas(data)
    try:
        image = open_image(io.BytesIO(strip_metadata(data)))
        _check_size(*image.size)
        check_tile_limit(image.width * image.height, max_pixel_count, "pixels of an image")
        if image.mode.startswith("I"):
            image = image.point(lambda gray: gray / 257)
        # Pillow stores RGB with a fourth byte, which is already an opaque alpha if the decoder wrote 255.
        if image.mode == "RGB" and not image.has_transparency_data:
            pixels = np.frombuffer(image.tobytes("raw", "RGBX"), np.uint8).reshape(image.height, -1, 4)
            if pixels[0, 0, 3] == pixels[-1, -1, 3] == 255:
                return pixels, False
        return np.asarray(image.convert("RGBA")), image.has_transparency_data
    except PillowImage.DecompressionBombError as error:
        raise DataError(
            f"an image exceeds the limit of {limits.MAX_TEXTURE_SIZE} pixels per side ({error})"
        ) from error
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise DataError(f"corrupt image data ({error})") from error


def _check_webp_canvas(data: Bytes) -> None:
    """Check the canvas size of an extended WebP file, which libwebp allocates when it opens the file.

    A simple WebP file cannot exceed the limit.
    """
    if data[8:16] == b"WEBPVP8X":
        _check_size(*(1 + int.from_bytes(data[offset : offset + 3], "little") for offset in (24, 27)))


def _decode_ktx2(data: Bytes) -> tuple[Array, bool]:
    import opengl_basisu

    _check_ktx2_header(data)
    try:
        texture = opengl_basisu.open(bytes(data))
        return texture.transcode("rgba8").data.reshape(texture.height, texture.width, 4), texture.has_alpha
    except opengl_basisu.BasisuError as error:
        raise DataError(f"the KTX2 image cannot be transcoded ({error})") from error


def _check_ktx2_header(data: Bytes) -> None:
    """Check the sizes that `data` declares, which the transcoder allocates before it decompresses a level."""
    header = slice_bytes(data, 20, 24, "the KTX2 header")
    width, height, _, layer_count, face_count, level_count = struct.unpack("<6I", header)
    _check_size(width, height)
    block_count = -(-width // 4) * -(-height // 4) * max(layer_count, 1) * face_count
    max_size = min(block_count * _KTX2_BLOCK_BYTES, limits.MAX_FILE_BYTES)
    size = int(view_array(data, 80, max(level_count, 1), 3, "<u8", "the KTX2 level index")[:, 2].max())
    if size > max_size:
        raise DataError(f"corrupt image data (a KTX2 level of {size:,} bytes; expected at most {max_size:,})")


def _check_size(width: int, height: int) -> None:
    if max(width, height) > limits.MAX_TEXTURE_SIZE:
        raise DataError(
            f"an image of {width} by {height} exceeds the limit of {limits.MAX_TEXTURE_SIZE} pixels per side"
        )
