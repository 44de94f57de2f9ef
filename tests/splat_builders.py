"""Builds splats with known values in every format variant, and renders reference images of them."""

import gzip
import io
import json
import math
import struct
import zipfile
from dataclasses import dataclass, replace

import numpy as np
import zstandard
from PIL import Image

from tests.builders import build_glb, build_gltf_parts

SH_DEGREE_0 = 0.5 / math.sqrt(math.pi)
SPLATTING_EXTENSION = "KHR_gaussian_splatting"
Z_UP_NODE_MATRIX = [1, 0, 0, 0, 0, 0, -1, 0, 0, 1, 0, 0, 0, 0, 0, 1]


@dataclass
class Gaussians:
    """Stores xyzw rotations, and `harmonics` from degree 0 with the shape (splat, coefficient, channel)."""

    positions: np.ndarray
    rotations: np.ndarray
    scales: np.ndarray
    opacities: np.ndarray
    harmonics: np.ndarray

    def __getitem__(self, indices):
        return Gaussians(*(column[indices] for column in vars(self).values()))

    def __len__(self):
        return len(self.positions)

    @property
    def colors(self):
        return 0.5 + SH_DEGREE_0 * self.harmonics[:, 0]


def create_random_gaussians(count, seed=0, degree=3, extent=5.0, size=0.3):
    rng = np.random.default_rng(seed)
    rotations = rng.normal(size=(count, 4))
    harmonics = rng.uniform(-0.25, 0.25, (count, (degree + 1) ** 2, 3))
    harmonics[:, 0] *= 6
    return Gaussians(
        rng.uniform(-extent, extent, (count, 3)),
        rotations / np.linalg.norm(rotations, axis=1, keepdims=True),
        size * np.exp(rng.uniform(-2, 0.7, (count, 3))),
        rng.uniform(0.1, 0.99, count),
        harmonics,
    )


def create_uniform_gaussians(positions, color, scale, opacity=0.99):
    count = len(positions)
    return Gaussians(
        np.array(positions, float),
        np.tile([0.0, 0, 0, 1], (count, 1)),
        np.broadcast_to(scale, (count, 3)).astype(float),
        np.full(count, opacity),
        np.broadcast_to((np.array(color) / 255 - 0.5) / SH_DEGREE_0, (count, 3))[:, None].copy(),
    )


def build_gltf_attributes(splats):
    attributes = {"ROTATION": splats.rotations, "SCALE": splats.scales, "OPACITY": splats.opacities}
    for index in range(splats.harmonics.shape[1]):
        degree = math.isqrt(index)
        attributes[f"SH_DEGREE_{degree}_COEF_{index - degree**2}"] = splats.harmonics[:, index]
    prefixed = {"POSITION": splats.positions} | {
        f"{SPLATTING_EXTENSION}:{name}": value for name, value in attributes.items()
    }
    return {name: values.astype("f4") for name, values in prefixed.items()}


def build_splat_glb(splats, node=None, color_space="srgb_rec709_display", attributes=None):
    """Return a GLB of `splats`. `node` is a 4x4 transform to the tile's z-up coordinates."""
    extensions = {SPLATTING_EXTENSION: {"kernel": "ellipse", "colorSpace": color_space}}
    document, binary = build_gltf_parts(attributes or build_gltf_attributes(splats), extensions=extensions)
    matrix = (np.eye(4) if node is None else node).T.ravel().tolist()
    document["nodes"] = [{"matrix": Z_UP_NODE_MATRIX, "children": [1]}, {"mesh": 0, "matrix": matrix}]
    return build_glb(document, binary)


def build_spz_glb(payload, extensions=None):
    extensions = extensions or {
        SPLATTING_EXTENSION: {"extensions": {f"{SPLATTING_EXTENSION}_compression_spz_2": {"bufferView": 0}}}
    }
    document = {
        "buffers": [{}],
        "bufferViews": [{"buffer": 0, "byteLength": len(payload)}],
        "meshes": [{"primitives": [{"mode": 0, "attributes": {}, "extensions": extensions}]}],
        "nodes": [{"mesh": 0, "matrix": Z_UP_NODE_MATRIX}],
    }
    return build_glb(document, payload)


def to_bytes(values):
    return np.rint(values).clip(0, 255).astype("u1")


def encode_smallest_three(rotations):
    """Return the index of the largest component, and the other three in the sign that makes it positive."""
    largest_indices = np.abs(rotations).argmax(axis=1)
    positive = rotations * np.sign(rotations[np.arange(len(rotations)), largest_indices])[:, None]
    return largest_indices.astype("u4"), positive[np.arange(4) != largest_indices[:, None]].reshape(-1, 3)


def build_spz(splats, version=3, antialiased=False, axes=None):
    if version == 1:
        positions = splats.positions.astype("<f2")
    else:
        positions = np.rint(splats.positions * 4096).astype("<i4").reshape(-1, 1).view("u1")[:, :3]
    if version < 3:
        rotations = to_bytes((splats.rotations[:, :3] * np.sign(splats.rotations[:, 3:]) + 1) * 127.5)
    else:
        largest_indices, components = encode_smallest_three(splats.rotations)
        fields = np.rint(np.abs(components) * 2**0.5 * 511).astype("u4") | (components < 0).astype("u4") << 9
        rotations = largest_indices << 30 | fields[:, 0] << 20 | fields[:, 1] << 10 | fields[:, 2]
    blocks = [
        positions,
        to_bytes(splats.opacities * 255),
        to_bytes((splats.harmonics[:, 0] * 0.15 + 0.5) * 255),
        to_bytes((np.log(splats.scales) + 10) * 16),
        rotations,
        to_bytes(splats.harmonics[:, 1:] * 128 + 128),
    ]
    blocks = [block.tobytes() for block in blocks if block.size]
    records = struct.pack("<6I", 0xADBE0002, 4, 0, 0xADBE0003, 4, axes) if axes else b""
    degree, flags = math.isqrt(splats.harmonics.shape[1]) - 1, antialiased | 2 * bool(axes)
    header = struct.pack("<4sIIBBB", b"NGSP", version, len(splats), degree, 12, flags)
    if version < 4:
        return gzip.compress(header + b"\0" + b"".join(blocks) + records, 1)
    compressed = [zstandard.compress(block) for block in blocks]
    table = np.array([[len(a), len(b)] for a, b in zip(compressed, blocks, strict=True)], "<u8").tobytes()
    return (
        header
        + struct.pack("<BI12x", len(blocks), 32 + len(records))
        + records
        + table
        + b"".join(compressed)
    )


def build_ply(elements, encoding="binary_little_endian", newline="\n"):
    header, body = ["ply", f"format {encoding} 1.0", "comment é"], b""
    for name, columns in elements.items():
        order = ">" if "big" in encoding else "<"
        table = np.rec.fromarrays(
            list(columns.values()), [(key, order + c.dtype.str[1:]) for key, c in columns.items()]
        )
        header += [
            f"element {name} {len(table)}",
            *(f"property {c.dtype.name} {key}" for key, c in columns.items()),
        ]
        text = (
            "".join(" ".join(map(str, row)) + newline for row in table.tolist())
            if encoding == "ascii"
            else ""
        )
        body += text.encode() or table.tobytes()
    return (newline.join([*header, "end_header"]) + newline).encode() + body


def name_columns(prefix, values):
    return {f"{prefix}{index}": column for index, column in enumerate(values.T)}


def flatten_by_channel(splats):
    return splats.harmonics[:, 1:].transpose(0, 2, 1).reshape(len(splats), -1)


def build_training_ply(splats, **options):
    columns = {
        **dict(zip("xyz", splats.positions.T, strict=True)),
        **name_columns("f_dc_", splats.harmonics[:, 0]),
        **name_columns("f_rest_", flatten_by_channel(splats)),
        "opacity": -np.log(1 / splats.opacities - 1),
        **name_columns("scale_", np.log(splats.scales)),
        **name_columns("rot_", 3 * np.roll(splats.rotations, 1, axis=1)),
    }
    return build_ply({"vertex": {name: columns[name].astype("f4") for name in sorted(columns)}}, **options)


def build_compressed_ply(splats):
    chunk_indices, starts, ranges = np.arange(len(splats)) // 256, np.arange(0, len(splats), 256), {}

    def pack_words(fractions, widths):
        words = np.zeros(len(splats), "u4")
        for column, width in zip(fractions.T, widths, strict=True):
            words = words << width | np.rint(column * (2**width - 1)).astype("u4")
        return words

    def normalize_by_chunk(values, names):
        low, high = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
        for prefix, bound in (("min", low), ("max", high)):
            ranges.update(
                {f"{prefix}_{name}": column.astype("f4") for name, column in zip(names, bound.T, strict=True)}
            )
        return (values - low[chunk_indices]) / (high - low)[chunk_indices]

    largest_indices, components = encode_smallest_three(np.roll(splats.rotations, 1, axis=1))
    vertices = {
        "packed_position": pack_words(normalize_by_chunk(splats.positions, "xyz"), (11, 10, 11)),
        "packed_rotation": largest_indices << 30 | pack_words(components / 2**0.5 + 0.5, (10, 10, 10)),
        "packed_scale": pack_words(
            normalize_by_chunk(np.log(splats.scales), ["scale_x", "scale_y", "scale_z"]), (11, 10, 11)
        ),
        "packed_color": pack_words(
            np.column_stack([normalize_by_chunk(splats.colors, "rgb"), splats.opacities]), (8,) * 4
        ),
    }
    harmonics = name_columns("f_rest_", to_bytes((flatten_by_channel(splats) / 8 + 0.5) * 256 - 0.5))
    return build_ply({"chunk": ranges, "vertex": vertices, "sh": harmonics})


def build_dot_splat(splats):
    rgba = to_bytes(np.column_stack([splats.colors, splats.opacities]) * 255)
    rotations = to_bytes(np.roll(splats.rotations, 1, axis=1) * 127 + 128)
    floats = np.hstack([splats.positions, splats.scales]).astype("<f4")
    return np.hstack([floats.view("u1"), rgba, rotations]).tobytes()


def build_sog(splats, version=2):
    count, images = len(splats), {}

    def quantize(values):
        low, high = values.min(), values.max()
        return np.linspace(low, high, 256).tolist(), (values - low) / (high - low) * 255

    logarithms = np.sign(splats.positions) * np.log1p(np.abs(splats.positions))
    low, high = logarithms.min(axis=0), logarithms.max(axis=0)
    upper, lower = np.divmod(np.rint((logarithms - low) / (high - low) * 65535), 256)
    (scale_codebook, scales), (color_codebook, colors) = (
        quantize(np.log(splats.scales)),
        quantize(splats.harmonics[:, 0]),
    )
    harmonic_codebook, centroids = quantize(splats.harmonics[:, 1:].reshape(-1, 3))
    positive = splats.rotations * np.sign(splats.rotations[:, 3:])
    rotation_vectors = (
        positive[:, :3] / np.linalg.norm(positive[:, :3], axis=1, keepdims=True) * np.arccos(positive[:, 3:])
    )
    largest_indices, components = encode_smallest_three(np.roll(splats.rotations, 1, axis=1))
    for name, rgb in zip("lus", (lower, upper, scales), strict=True):
        images[name] = np.column_stack([rgb, np.full(count, 255)])
    images["q"] = (
        np.column_stack([rotation_vectors * 2 / np.pi * 127 + 128, np.full(count, 255)])
        if version == 3
        else np.column_stack([(components / 2**0.5 + 0.5) * 255, largest_indices + 252])
    )
    logit_codebook, logits = quantize(-np.log(1 / splats.opacities - 1))
    alphas = {1: logits, 2: splats.opacities * 255}.get(version, splats.opacities**0.5 * 204)
    images["c"] = np.column_stack([colors, alphas])
    images["p"] = np.column_stack([centroids, np.full(len(centroids), 255)])
    images["n"] = np.column_stack(
        [np.arange(count) % 256, np.arange(count) // 256, np.zeros(count), np.full(count, 255)]
    )
    meta = {
        "version": version,
        "count": count,
        "means": {"mins": low.tolist(), "maxs": high.tolist(), "files": ["l", "u"]},
        "scales": {"codebook": scale_codebook, "files": ["s"]},
        "sh0": {"codebook": color_codebook, "files": ["c"]},
        "shN": {"count": count, "bands": 3, "codebook": harmonic_codebook, "files": ["p", "n"]},
        "quats": {"files": ["q"]},
    }
    if version == 1:
        del meta["version"], meta["count"]
        meta["means"]["shape"] = [count, 3]
        for key, index in (("mins", 0), ("maxs", -1)):
            meta["scales"][key] = [scale_codebook[index]] * 3
            meta["sh0"][key] = [color_codebook[index]] * 3 + [logit_codebook[index]]
            meta["shN"][key] = harmonic_codebook[index]
        for name in ("scales", "sh0", "shN"):
            del meta[name]["codebook"]
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as zip_file:
        zip_file.writestr("meta.json", json.dumps(meta))
        for name, pixels in images.items():
            width = 960 if name == "p" else 16
            padded = np.pad(to_bytes(pixels), ((0, -len(pixels) % width), (0, 0))).reshape(-1, width, 4)
            with zip_file.open(name, "w") as member:
                Image.fromarray(padded).save(member, "WEBP", lossless=True, exact=True)
    return archive.getvalue()


def compute_rotation_matrices(quaternions):
    """Return rotation matrices by applying the quaternion sandwich product to each axis."""
    vectors, scalars = quaternions[:, None, :3], quaternions[:, None, 3:]
    twice_cross = 2 * np.cross(vectors, np.eye(3))
    return (np.eye(3) + scalars * twice_cross + np.cross(vectors, twice_cross)).mT


def compute_harmonic_basis(directions, count):
    """Evaluate the real spherical harmonics with the Condon-Shortley phase from their definition."""
    z, azimuth = directions[:, 2], np.arctan2(directions[:, 1], directions[:, 0])
    columns = []
    for degree in range(math.isqrt(count)):
        for order in range(-degree, degree + 1):
            m = abs(order)
            legendre = (
                (-1) ** m * (1 - z**2).clip(0) ** (m / 2) * np.polynomial.Legendre.basis(degree).deriv(m)(z)
            )
            norm = math.sqrt(
                (2 * degree + 1) / (4 * math.pi) * math.factorial(degree - m) / math.factorial(degree + m)
            )
            columns.append(
                norm * legendre * (2**0.5 * (np.sin if order < 0 else np.cos)(m * azimuth) if m else 1)
            )
    return np.stack(columns, axis=1)


def find_densest_point(position, scaled_axes, max_slopes):
    """Return the densest point of a Gaussian in a frustum, or None if it is the apex or beyond 3.5 sigma."""
    planes = np.array([[1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0.0]])
    planes[:, 2] = -np.repeat(max_slopes, 2)
    if (planes @ position < 0).all():
        return position
    offsets = [
        np.linalg.lstsq(planes[active] @ scaled_axes, -planes[active] @ position)[0]
        for active in ([0], [1], [2], [3], [0, 2], [0, 3], [1, 2], [1, 3])
    ]
    points = [
        position + scaled_axes @ each for each in sorted(offsets, key=np.linalg.norm) if each @ each < 3.5**2
    ]
    return next((point for point in points if (planes @ point < 1e-9).all() and point[2] > 0), None)


def render_reference_image(
    splats, camera, size, transform=None, scale=1, antialiased=False, background=0, depths=np.inf
):
    """Return RGB from 0 to 1, blending one splat at a time in doubles over `background` at `depths`."""
    transform, (width, height) = np.eye(4) if transform is None else transform, size
    forward = camera.direction / np.linalg.norm(camera.direction)
    right = np.cross(forward, camera.up) / np.linalg.norm(np.cross(forward, camera.up))
    axes, focal_length = (
        np.stack([right, np.cross(forward, right), forward]),
        height / 2 / np.tan(np.radians(camera.fov_y / 2)),
    )
    offsets = splats.positions @ transform[:3, :3].T + transform[:3, 3] - camera.position
    view_directions = offsets @ np.linalg.inv(transform[:3, :3]).T
    basis = compute_harmonic_basis(
        view_directions / np.linalg.norm(view_directions, axis=1, keepdims=True), splats.harmonics.shape[1]
    )
    colors = np.maximum(0.5 + np.einsum("nk,nkc->nc", basis, splats.harmonics), 0)
    scaled_axes = (
        axes
        @ transform[:3, :3]
        @ compute_rotation_matrices(splats.rotations)
        * splats.scales[:, None]
        * scale
    )
    pixels = np.stack(
        np.meshgrid(np.arange(width) + 0.5 - width / 2, np.arange(height) + 0.5 - height / 2), axis=-1
    )
    image, depths = np.zeros((height, width, 3)) + background, np.broadcast_to(depths, (height, width))
    for index in np.argsort(-np.linalg.norm(offsets, axis=1)):
        position = axes @ offsets[index]
        densest = find_densest_point(position, scaled_axes[index], 0.65 * np.array(size) / focal_length)
        if densest is None:
            continue
        tangents, depth = densest[:2] / densest[2], densest[2]
        pixel_scale = focal_length / max(depth, 2.5 * np.linalg.norm(scaled_axes[index, 2]))
        jacobian = pixel_scale * np.column_stack([np.eye(2), -tangents])
        projected = jacobian @ scaled_axes[index]
        fade = np.clip((np.linalg.norm(np.linalg.solve(scaled_axes[index], densest)) - 1) / 2, 0, 1)
        unblurred = projected @ projected.T
        covariance, opacity = unblurred + 0.3 * np.eye(2), splats.opacities[index] * fade**2 * (3 - 2 * fade)
        if antialiased:
            opacity *= math.sqrt(np.linalg.det(unblurred) / np.linalg.det(covariance))
        center, radii = focal_length * tangents + jacobian @ position, 3 * np.sqrt(np.diag(covariance)) + 1
        low, high = (
            np.clip(center + np.array(size) / 2 + side * radii, 0, size).astype(int) for side in (-1, 1)
        )
        window = np.s_[low[1] : high[1], low[0] : high[0]]
        pixel_offsets = pixels[window] - center
        squared_distances = np.einsum(
            "yxi,ij,yxj->yx", pixel_offsets, np.linalg.inv(covariance), pixel_offsets
        )
        alpha = (
            opacity * np.exp(-squared_distances / 2) * (squared_distances <= 9) * (depth < depths[window])
        )[..., None]
        image[window] += alpha * (colors[index] - image[window])
    return image.clip(0, 1)


def compute_psnr(image, expected):
    """Return the PSNR of the uint8 `image`. `expected` is uint8, or floats from 0 to 1."""
    expected = expected[..., :3] / (255 if expected.dtype == np.uint8 else 1)
    assert expected.std() > 0.005, "the expected image is blank"
    return -10 * np.log10(np.mean(np.square(image[..., :3] / 255 - expected)) + 1e-12)


def truncate_to_degree_0(splats):
    return replace(splats, harmonics=splats.harmonics[:, :1])
