"""Builds small meshes with known rendered images."""

import io
import struct
from compression import zstd

import numpy as np
from PIL import Image

from tests.builders import build_box, build_glb, build_gltf_parts, build_tile, encode_table, pad_bytes
from tests.splat_builders import Z_UP_NODE_MATRIX

UNLIT = {"extensions": {"KHR_materials_unlit": {}}}


def build_corners(x, y, z=0):
    """Return the corners of a horizontal rectangle that faces up, in triangle fan order."""
    return np.array([[x[0], y[0], z], [x[1], y[0], z], [x[1], y[1], z], [x[0], y[1], z]], "f4")


def build_material(color, alpha=1, **properties):
    """Return an unlit material whose base color factor is `color` divided by 255."""
    return {"pbrMetallicRoughness": {"baseColorFactor": [*np.divide(color, 255), alpha]}} | UNLIT | properties


def build_mesh_parts(positions, material, mode=6, indices=None, image=None, **attributes):
    """Return the document and buffer of one primitive whose `positions` are z-up."""
    index_column = {} if indices is None else {"indices": np.array(indices, "u2")}
    document, binary = build_gltf_parts(
        {"POSITION": positions, **attributes, **index_column}, mode=mode, material=0
    )
    [primitive] = document["meshes"][0]["primitives"]
    if index_column:
        primitive["indices"] = primitive["attributes"].pop("indices")
    document |= {
        "materials": [material],
        "nodes": [{"matrix": Z_UP_NODE_MATRIX, "children": [1]}, {"mesh": 0}],
    }
    document["extensionsUsed"] = list(material.get("extensions", ()))
    document["accessors"][0] |= {"min": positions.min(axis=0).tolist(), "max": positions.max(axis=0).tolist()}
    if image:
        document["bufferViews"].append({"buffer": 0, "byteOffset": len(binary), "byteLength": len(image)})
        document |= {
            "images": [{"bufferView": len(document["bufferViews"]) - 1}],
            "textures": [{"source": 0}],
        }
        binary += pad_bytes(image, b"\0")
    return document, binary


def build_rectangle(x, y, z=0, color=(255, 255, 255), material=None):
    return build_glb(*build_mesh_parts(build_corners(x, y, z), material or build_material(color)))


def build_rectangle_tile(x, y, z=0, color=(255, 255, 255), material=None, **properties):
    return build_tile(build_box(x, y, (z, z)), build_rectangle(x, y, z, color, material), **properties)


def encode_image(pixels, image_format="PNG"):
    Image.fromarray(np.array(pixels, "u1")).save(
        stream := io.BytesIO(), image_format, lossless=True, quality=95, subsampling=0
    )
    return stream.getvalue()


def encode_ktx2(rgba):
    """Return a 4 by 4 KTX2 texture of one color: a solid UASTC block, supercompressed with zstd."""
    block = (0x17 | int.from_bytes(bytes(rgba), "little") << 5).to_bytes(16, "little")
    level = zstd.compress(block)
    descriptor = struct.pack("<IIHH4B4B8B", 44, 0, 2, 40, 166, 1, 2, 0, 3, 3, 0, 0, 16, *[0] * 7)
    descriptor += struct.pack("<HBB4xII", 0, 127, 3, 0, 2**32 - 1)
    header = b"\xabKTX 20\xbb\r\n\x1a\n" + struct.pack(
        "<13I2Q", 0, 1, 4, 4, 0, 0, 1, 1, 2, 104, 44, 0, 0, 0, 0
    )
    return header + struct.pack("<3Q", 148, len(level), len(block)) + descriptor + level


def build_textured_parts(image, x=(-20, 20), y=(-20, 20), z=0, material=UNLIT, **texture_info):
    material = material | {"pbrMetallicRoughness": {"baseColorTexture": {"index": 0, **texture_info}}}
    uvs = np.array([[0, 1], [1, 1], [1, 0], [0, 0]], "f4")
    return build_mesh_parts(build_corners(x, y, z), material, image=image, TEXCOORD_0=uvs)


def build_legacy_tile(magic, features, batch, payload, *extra_fields):
    """Return a b3dm or i3dm tile, with the alignment that the specification requires."""
    sections = [*encode_table(features), *encode_table(batch or {})]
    header_size = 28 + 4 * len(extra_fields)
    sections[0] += b" " * (-header_size % 8)
    body = b"".join(sections) + pad_bytes(payload, b"\0")
    return (
        struct.pack(
            f"<4s{6 + len(extra_fields)}I",
            magic,
            1,
            header_size + len(body),
            *map(len, sections),
            *extra_fields,
        )
        + body
    )


def build_composite(*tiles):
    return struct.pack("<4s3I", b"cmpt", 1, 16 + sum(map(len, tiles)), len(tiles)) + b"".join(tiles)


def build_block(x, y, z, material=None):
    """Return a glb file with the outward faces of a box, without normals. The default material is lit."""
    corners = np.array([[a, b, c] for c in z for b in y for a in x], "f4")
    quads = np.array([[0, 2, 3, 1], [4, 5, 7, 6], [0, 1, 5, 4], [3, 2, 6, 7], [2, 0, 4, 6], [1, 3, 7, 5]])
    return build_glb(*build_mesh_parts(corners, material or {}, 4, quads[:, [0, 1, 2, 0, 2, 3]].ravel()))


def build_height_field(heights, extent=20):
    """Return the positions, triangle indices and texture coordinates of a square grid of `heights`."""
    count = len(heights)
    rows, columns = np.indices((count, count)).reshape(2, -1)
    uvs = np.column_stack([columns, rows]).astype("f4") / (count - 1)
    positions = np.column_stack([(2 * uvs - 1) * extent, np.ravel(heights)]).astype("f4")
    first_corners = np.flatnonzero((rows < count - 1) & (columns < count - 1))
    return positions, np.add.outer(first_corners, [0, 1, count + 1, 0, count + 1, count]).ravel(), uvs
