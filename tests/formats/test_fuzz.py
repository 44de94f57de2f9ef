"""Seeded mutations of valid files must end in content or a `DataError`, never another exception or a crash.

TILEVIEW_FUZZ_ITERATIONS sets the number of mutations of each file.
"""

import copy
import gzip
import io
import json
import os
import random
import zipfile
from contextlib import suppress

import DracoPy
import meshopt
import numpy as np
import pytest

from tests import gltf_builders, splat_builders
from tests.builders import RED, build_box, build_glb, build_pnts, build_tile, read_source_file
from tests.formats.helpers import read_with_diagnostics
from tests.mesh_builders import (
    build_composite,
    build_corners,
    build_legacy_tile,
    build_material,
    build_mesh_parts,
    build_textured_parts,
    encode_image,
    encode_ktx2,
)
from viewer.content.page_layout import TileContext
from viewer.core.errors import DataError
from viewer.formats.features import resolve_feature_properties, sample_metadata_textures
from viewer.formats.meshes import Mesh
from viewer.formats.points import Points
from viewer.formats.tiles import InheritedState, Tileset
from viewer.geo.volumes import BoundingVolumes
from viewer.streaming.decoding import pack_parts

ITERATION_COUNT = int(os.environ.get("TILEVIEW_FUZZ_ITERATIONS", "60"))
JSON_VALUES = [
    None,
    -1,
    0,
    1,
    2,
    3,
    6,
    255,
    2**31,
    2**70,
    0.5,
    1e300,
    True,
    "",
    "x",
    "VEC2",
    "STRING",
    "ENUM",
]
JSON_VALUES += [[], [0], [1, 2], [[1], 2], ["a"], {}, {"a": 1}, 5121, 5126, "BOOLEAN", "UINT64", "FLOAT32"]
SQUARE, FACES = build_corners((0, 1), (0, 1)), np.array([[0, 1, 2], [0, 2, 3]])
SPLATS = splat_builders.create_random_gaussians(20)
PIXELS = np.random.default_rng(0).integers(0, 255, (8, 8, 4))
SUBTREE = gltf_builders.build_gltf_subtree_parts(0b110, TILE_GEOMETRIC_ERROR=np.ones(5, "f4"))


def build_metadata_parts(mode):
    columns = {"TEXCOORD_0": SQUARE[:, :2], "_A": np.arange(4, dtype="u1"), "NORMAL": SQUARE}
    material = {"values": {"diffuse": 0}}
    document, binary = build_mesh_parts(SQUARE, material, mode, [0, 1, 2, 3], encode_image(PIXELS), **columns)
    properties = {
        "a": gltf_builders.declare_scalar("UINT8", normalized=True, scale=2, offset=1, noData=1, default=0),
        "b": {"type": "ENUM", "enumType": "e", "noData": "x", "default": "x"},
        "c": {"type": "VEC2", "componentType": "UINT8", "array": True, "count": 1, "noData": [[0, 0]]},
        "d": {"type": "STRING", "array": True, "noData": [""]},
    }
    stored = dict.fromkeys(properties, np.arange(4, dtype="u4"))
    binary = gltf_builders.add_property_table(document, binary, properties, stored)
    metadata = gltf_builders.get_metadata(document)
    metadata["schema"]["enums"] = {"e": {"valueType": "UINT8", "values": [{"name": "x", "value": 1}]}}
    [table] = metadata["propertyTables"]
    table["count"] = 3
    table["properties"]["d"] |= dict.fromkeys(
        ("arrayOffsets", "stringOffsets"), table["properties"]["a"]["values"]
    )
    for key, column in (
        ("propertyAttributes", {"attribute": "_A"}),
        ("propertyTextures", {"index": 0, "channels": [0]}),
    ):
        metadata[key] = [{"class": "class0", "properties": {"a": dict(column), "b": dict(column)}}]
    feature_sets = [{"propertyTable": 0}, {"texture": {"index": 0, "channels": [0]}, "propertyTable": 0}]
    document["meshes"][0]["primitives"][0]["extensions"] = {
        "EXT_mesh_features": {"featureIds": feature_sets},
        "EXT_structural_metadata": {"propertyAttributes": [0], "propertyTextures": [0]},
    }
    document["nodes"][1]["extensions"] = {
        "EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": 0, "_FEATURE_ID_0": 2}},
        "EXT_instance_features": {"featureIds": [{"attribute": 0, "propertyTable": 0}, {}]},
    }
    return document, binary


def build_draco_parts(faces, **options):
    document, binary = build_mesh_parts(SQUARE, build_material(RED), 0 if faces is None else 4)
    stream = DracoPy.encode(SQUARE, faces, **options)
    binary, view_index = gltf_builders.append_buffer_view(document, binary, stream)
    draco = {"bufferView": view_index, "attributes": {"POSITION": 0}}
    document["meshes"][0]["primitives"][0]["extensions"] = {"KHR_draco_mesh_compression": draco}
    return document, binary


def build_meshopt_parts():
    document, _ = build_mesh_parts(SQUARE, build_material(RED))
    stream = bytes(meshopt.encode_vertex_buffer(SQUARE))
    layout = {"buffer": 0, "byteLength": len(stream), "byteStride": 12, "count": 4}
    layout |= {"mode": "ATTRIBUTES", "filter": "NONE"}
    document["bufferViews"][0]["extensions"] = {"EXT_meshopt_compression": layout}
    return document, stream


def build_gltf1_seed():
    document, binary = gltf_builders.build_gltf1_parts({"POSITION": SQUARE, "NORMAL": np.ones((4, 2), "u1")})
    quantization = {"WEB3D_quantized_attributes": {"decodeMatrix": np.eye(4).ravel().tolist()}}
    document["accessors"]["POSITION"]["extensions"] = quantization
    document["materials"] = {"m": {"values": {"diffuse": [1, 0, 0, 1], "transparency": 1}}}
    document["meshes"]["mesh"]["primitives"][0]["material"] = "m"
    return document, lambda mutated: gltf_builders.build_gltf1_glb(mutated, binary)


def build_sog_seed(version):
    with zipfile.ZipFile(io.BytesIO(splat_builders.build_sog(SPLATS, version))) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}

    def serialize(meta):
        with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
            for name, data in (files | {"meta.json": json.dumps(meta)}).items():
                archive.writestr(zipfile.ZipInfo(name), data)
        return stream.getvalue()

    return json.loads(files["meta.json"]), serialize


def build_table_seed(magic):
    features = {"POINTS_LENGTH": 4, "INSTANCES_LENGTH": 4, "BATCH_LENGTH": 4, "RTC_CENTER": [1, 2, 3]}
    features |= {name: {"byteOffset": 0} for name in ("POSITION", "RGB", "NORMAL_OCT16P", "SCALE")}
    features["BATCH_ID"] = {"byteOffset": 0, "componentType": "UNSIGNED_BYTE"}
    batch = {"a": [1, 2, 3, 4], "b": {"byteOffset": 0, "componentType": "FLOAT", "type": "VEC2"}}

    def serialize(tables):
        body = (SQUARE, {"componentType": "FLOAT"})
        features, batch = (
            {"body": body} | (table if isinstance(table, dict) else {}) for table in map(tables.get, "fb")
        )
        if magic == b"pnts":
            return build_composite(build_pnts(features, batch))
        return build_legacy_tile(
            magic, features, batch, build_glb(*build_mesh_parts(SQUARE, {})), *[1] * (magic == b"i3dm")
        )

    return {"f": features, "b": batch}, serialize


def build_glb_seed(document, binary=b""):
    return document, lambda mutated: build_glb(mutated, binary)


def build_gltf_tileset_seed():
    georeference = {"EXT_georeference": {"longitude": 1, "latitude": 2}}
    root = gltf_builders.build_tile_node(
        9, externalAsset=0, children=[1], scale=[1, 1, 1], extensions=georeference
    )
    return build_glb_seed(
        gltf_builders.build_gltf_tileset([root, gltf_builders.build_implicit_root()], ["a.glb"])
    )


def build_tileset_seed():
    root = build_tile(
        {"region": [9, 48, 10, 49, 0, 1]}, {"uri": "a"}, 9, [build_tile(build_box((0, 1), (0, 1), (0, 1)))]
    )
    return {"asset": {"gltfUpAxis": "Z"}, "root": root}, lambda mutated: json.dumps(mutated).encode()


# Each returns a JSON document and the function that serializes it, or else the bytes of a file.
SEED_BUILDERS = {
    "mesh metadata": lambda: build_glb_seed(*build_metadata_parts(5)),
    "point metadata": lambda: build_glb_seed(*build_metadata_parts(0)),
    "draco edgebreaker": lambda: build_glb_seed(*build_draco_parts(FACES)),
    "draco sequential": lambda: build_glb_seed(*build_draco_parts(FACES, preserve_order=True)),
    "draco cloud": lambda: build_glb_seed(*build_draco_parts(None, create_metadata=True)),
    "meshopt": lambda: build_glb_seed(*build_meshopt_parts()),
    "jpeg": lambda: build_glb(*build_textured_parts(encode_image(PIXELS[..., :3], "JPEG"))),
    "webp": lambda: build_glb(*build_textured_parts(encode_image(PIXELS, "WEBP"))),
    "ktx2": lambda: build_glb(*build_textured_parts(encode_ktx2((0, 255, 0, 255)))),
    "gltf1": build_gltf1_seed,
    "tileset 1.1": build_tileset_seed,
    "tileset 2.0": build_gltf_tileset_seed,
    **{magic: lambda magic=magic: build_table_seed(magic.encode()) for magic in ("pnts", "b3dm", "i3dm")},
    **{f"sog {version}": lambda version=version: build_sog_seed(version) for version in (1, 3)},
    "gltf splats": lambda: splat_builders.build_splat_glb(SPLATS),
    "spz 3": lambda: gzip.decompress(splat_builders.build_spz(SPLATS)),
    "spz 4": lambda: splat_builders.build_spz(SPLATS, 4, axes=3),
    "ply": lambda: splat_builders.build_training_ply(SPLATS).replace(
        "é".encode(), b"Vertical axis: 0 1 1", 1
    ),
    "compressed ply": lambda: splat_builders.build_compressed_ply(SPLATS),
}


def mutate_json(document, generator):
    document = copy.deepcopy(document)
    slots, containers = [], [document]
    for container in containers:
        for key in container if isinstance(container, dict) else range(min(len(container), 4)):
            slots.append((container, key))
            if isinstance(container[key], dict | list):
                containers.append(container[key])
    container, key = generator.choice(slots)
    if generator.random() < 0.15:
        del container[key]
    else:
        container[key] = generator.choice(JSON_VALUES)
    return document


def mutate_bytes(data, generator):
    mutated = bytearray(data)
    for _ in range(generator.randint(1, 3)):
        span = min(generator.choice([40, 300, len(data)]), len(data))
        mutated[generator.randrange(-span, span)] = generator.randrange(256)
    return bytes(mutated[: generator.randrange(len(data))] if generator.random() < 0.1 else mutated)


def consume_content(directory, data):
    """Read `data`, pack it for the GPU, and look up its metadata as a pick does."""
    content, log = read_with_diagnostics(directory, data)
    with np.errstate(all="ignore"):
        if isinstance(content, Tileset):
            for row in range(len(content.parents)):
                for subtree in (
                    reference for reference in content.get_references(row) if not isinstance(reference, str)
                ):
                    subtree.read(read_source_file(directory / "subtree"), InheritedState())
            return log
        pack_parts(content, TileContext(np.eye(4), BoundingVolumes.from_spheres(np.zeros((0, 3)), 1)), "a")
        for part in content:
            if isinstance(part, Mesh | Points):
                resolve_feature_properties(
                    {"BATCHID": 1, "FEATURE_ID_0": 1}, part.read_tables, part.feature_sets
                )
            if isinstance(part, Mesh) and len(part.indices):
                element_corners = part.positions[part.indices[0]].astype(float)
                sample_metadata_textures(part, 0, element_corners, element_corners.mean(axis=0))
    return log


@pytest.mark.parametrize("name", SEED_BUILDERS)
def test_mutated_file_returns_content_or_raises_data_error(tmp_path, name):
    seed, generator = SEED_BUILDERS[name](), random.Random(name)
    document, serialize = seed if isinstance(seed, tuple) else (None, lambda _: seed)
    original = serialize(document)
    (tmp_path / "subtree").write_bytes(build_glb(*SUBTREE))
    assert len(consume_content(tmp_path, original).failures) == (name == "tileset 1.1")
    for iteration in range(ITERATION_COUNT):
        if document and iteration % 2:
            data = serialize(mutate_json(document, generator))
        else:
            data = mutate_bytes(original, generator)
        with suppress(DataError):
            consume_content(tmp_path, data)
