"""Removes metadata from JPEG and PNG files. Pillow warns of bad metadata or rejects it, and none is used."""

from viewer.core.arrays import Bytes

_JPEG_SCAN_MARKER = 0xDA
# APP1 to APP13 hold Exif, XMP, ICC and Photoshop data. APP0 and APP14 define the color encoding.
_JPEG_METADATA_MARKERS = range(0xE1, 0xEE)
_PNG_ANCILLARY_BIT = 0x20


def strip_jpeg_metadata(data: Bytes) -> bytes:
    segments, offset = [data[:2]], 2
    while offset + 4 <= len(data) and data[offset] == 0xFF and 0xC0 <= (marker := data[offset + 1]) < 0xFF:
        if marker == _JPEG_SCAN_MARKER:
            break
        end = offset + 2 + int.from_bytes(data[offset + 2 : offset + 4])
        if marker not in _JPEG_METADATA_MARKERS:
            segments.append(data[offset:end])
        offset = end
    return b"".join([*segments, data[offset:]])


def strip_png_metadata(data: Bytes) -> bytes:
    """Remove the ancillary chunks before the pixel data, except for transparency."""
    chunks, offset = [data[:8]], 8
    while (name := bytes(data[offset + 4 : offset + 8])).isalpha() and name != b"IDAT":
        end = offset + 12 + int.from_bytes(data[offset : offset + 4])
        if not name[0] & _PNG_ANCILLARY_BIT or name == b"tRNS":
            chunks.append(data[offset:end])
        offset = end
    return b"".join([*chunks, data[offset:]])
