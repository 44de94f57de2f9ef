"""Tests the decoding of texture images against Pillow's own conversion."""

import io

import numpy as np
import pytest
from PIL import Image

from viewer.formats.images import decode_raster


@pytest.mark.parametrize(
    ("image_format", "mode", "options"),
    [
        ("JPEG", "RGB", {}),
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG", "L", {}),
        ("PNG", "RGB", {}),
        ("PNG", "RGB", {"transparency": (7, 7, 7)}),
        ("PNG", "RGBA", {}),
        ("WEBP", "RGB", {}),
    ],
)
def test_pixels_are_rgba(image_format, mode, options):
    pixels = np.random.default_rng(0).integers(0, 256, (21, 37, 4), np.uint8)
    pixels[5:9] = 7
    Image.fromarray(pixels).convert(mode).save(encoded := io.BytesIO(), image_format, **options)
    expected = np.asarray(Image.open(encoded).convert("RGBA"))
    actual, may_have_alpha = decode_raster(encoded.getvalue())
    assert np.array_equal(actual, expected)
    assert may_have_alpha == (expected[..., 3].min() < 255)
