"""Builds small tiles and tilesets with known rendered images, and samples those images."""

import json
import struct

import numpy as np

import viewer
from viewer.transport.source import Source

RED, GREEN, BLUE, WHITE = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255)


def pad_bytes(data, fill=b" "):
    return data + fill * (-len(data) % 8)


def encode_table(entries):
    """Return the JSON and binary body of a table. Arrays and (array, declaration) pairs go in the body."""
    table, body = {}, b""
    for name, entry in entries.items():
        values, declared = entry if isinstance(entry, tuple) else (entry, {})
        if isinstance(values, np.ndarray):
            table[name] = {"byteOffset": len(body), **declared}
            body += pad_bytes(values.tobytes(), b"\0")
        else:
            table[name] = values
    return pad_bytes(json.dumps(table).encode()) if table else b"", body


def build_pnts(features, batch=None):
    sections = [*encode_table(features), *encode_table(batch or {})]
    sizes = [len(section) for section in sections]
    return struct.pack("<4s6I", b"pnts", 1, 28 + sum(sizes), *sizes) + b"".join(sections)


def build_point_cloud(positions, color=WHITE, **semantics):
    """Return a pnts tile of `positions` in one `color`, or without colors if that is `None`."""
    positions = np.array(positions, "f4")
    features = {"POINTS_LENGTH": len(positions), "POSITION": positions, **semantics}
    if color is not None:
        features["RGB"] = np.broadcast_to(np.array(color, "u1"), positions.shape).copy()
    return build_pnts(features)


def build_glb(document, binary=b""):
    text = pad_bytes(json.dumps({"asset": {"version": "2.0"}, **document}).encode())
    chunks = (
        struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(binary), b"BIN\0") + binary
    )
    return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks


def build_gltf_parts(attributes, **primitive):
    """Return the document and buffer of one POINTS primitive. 8-bit and 16-bit vectors are normalized."""
    component_types = {
        "int8": 5120,
        "uint8": 5121,
        "int16": 5122,
        "uint16": 5123,
        "uint32": 5125,
        "float32": 5126,
    }
    views, accessors, binary = [], [], b""
    for name, values in attributes.items():
        views.append({"buffer": 0, "byteOffset": len(binary), "byteLength": values.nbytes})
        accessors.append(
            {
                "bufferView": len(accessors),
                "componentType": component_types[values.dtype.name],
                "count": len(values),
                "type": "SCALAR" if values.ndim == 1 else f"VEC{values.shape[1]}",
                "normalized": values.dtype.itemsize < 4 and values.ndim > 1 and name != "POSITION",
            }
        )
        binary += pad_bytes(values.tobytes(), b"\0")
    primitive = {"mode": 0, "attributes": {name: index for index, name in enumerate(attributes)}, **primitive}
    document = {
        "buffers": [{"byteLength": len(binary)}],
        "bufferViews": views,
        "accessors": accessors,
        "meshes": [{"primitives": [primitive]}],
        "nodes": [{"mesh": 0}],
        "scenes": [{"nodes": [0]}],
    }
    return document, binary


def build_point_grid(x, y, z, step):
    """Return a horizontal grid of positions at height `z`, `step` apart, over the ranges `x` and `y`."""
    xs, ys = np.meshgrid(*(np.arange(low + step / 2, high, step) for low, high in (x, y)))
    return np.stack([xs.ravel(), ys.ravel(), np.full(xs.size, z)], axis=1)


def build_box(x, y, z):
    """Return the bounding volume of the axis-aligned box with the ranges `x`, `y` and `z`."""
    low, high = np.array([x, y, z], float).T
    return {"box": [*(low + high) / 2, *np.diag((high - low) / 2).ravel()]}


def build_tile(volume, content=None, error=0, children=(), **properties):
    """Return a tile with the geometric `error`. `content` is bytes, a URI or a (file name, bytes) pair."""
    node = {"geometricError": error, "children": list(children), "content": content, **properties}
    return node | ({"boundingVolume": volume} if volume else {})


def build_grid_tile(x, y, z, step, color=WHITE, **properties):
    return build_tile(
        build_box(x, y, (z, z)), build_point_cloud(build_point_grid(x, y, z, step), color), **properties
    )


def write_tileset(directory, root, name="tileset.json", refine="ADD"):
    """Write the tileset `name` and the contents of the tiles under `root`. Return the tileset's path."""
    directory.mkdir(parents=True, exist_ok=True)
    nodes = [root := {"refine": refine, **root}]
    for index, node in enumerate(nodes):
        node["children"] = [dict(child) for child in node["children"]]
        nodes += node["children"]
        content = node.pop("content")
        if isinstance(content, bytes):
            content = (f"{name.removesuffix('.json')}-{index}.pnts", content)
        if isinstance(content, tuple):
            (directory / content[0]).write_bytes(content[1])
            content = content[0]
        if content:
            node["content"] = {"uri": content}
    (directory / name).write_text(
        json.dumps({"asset": {"version": "1.1"}, "geometricError": 1e3, "root": root})
    )
    return directory / name


def read_source_file(path):
    source = Source(path)
    return source.read(source.uri)


def create_top_camera(x=0, y=0, height=100, fov_y=50):
    """Return a camera at (`x`, `y`, `height`) that looks straight down, with +y up in the image."""
    return viewer.Camera((x, y, height), (0, 0, -1), (0, 1, 0), fov_y)


def project_to_pixels(camera, size, positions):
    """Return the pixel columns and rows of `positions`, computed independently of the viewer's projection."""
    forward = camera.direction / np.linalg.norm(camera.direction)
    right = np.cross(forward, camera.up) / np.linalg.norm(np.cross(forward, camera.up))
    offsets = np.atleast_2d(positions) - camera.position
    scale = size[1] / 2 / np.tan(np.radians(camera.fov_y / 2)) / (offsets @ forward)
    return size[0] / 2 + offsets @ right * scale, size[1] / 2 - offsets @ np.cross(right, forward) * scale


def sample_colors(scene, image, positions):
    """Return the RGB values of `image` at the projections of the world `positions`."""
    columns, rows = project_to_pixels(scene.camera, scene.settings.size, positions)
    assert (columns >= 0).all() and (rows >= 0).all()
    return image[rows.astype(int), columns.astype(int), :3]


def match_color(image, color):
    """Return a mask of the pixels of `image` whose RGB equals `color`."""
    return (image[..., :3] == color).all(axis=-1)
