"""Tests that every splat format renders correctly, and that invalid files fail with a specific error."""

import gzip
import struct
from dataclasses import replace

import numpy as np
import pytest

import viewer
from tests.builders import (
    GREEN,
    RED,
    WHITE,
    build_box,
    build_glb,
    build_gltf_parts,
    build_point_cloud,
    build_point_grid,
    build_tile,
    match_color,
    write_tileset,
)
from tests.scene_helpers import get_statistics
from tests.splat_builders import (
    SPLATTING_EXTENSION,
    build_compressed_ply,
    build_dot_splat,
    build_gltf_attributes,
    build_ply,
    build_sog,
    build_splat_glb,
    build_spz,
    build_spz_glb,
    build_training_ply,
    compute_psnr,
    create_random_gaussians,
    create_uniform_gaussians,
    render_reference_image,
    to_bytes,
    truncate_to_degree_0,
)
from tests.streaming.helpers import load_file_layer
from viewer.geo.transforms import UP_AXES, create_axis_transform

SIZE = (160, 120)
CAMERA = viewer.Camera((3, -16, 5), (-3, 16, -5), (0, 0, 1))
SPLATS = create_random_gaussians(500)
# These transforms map right-up-back, right-down-forward and z-up coordinates to z-up.
Y_UP, Y_DOWN, Z_UP = (
    np.eye(4)[[0, 2, 1, 3]] * [[1], [-1], [1], [1]],
    np.eye(4)[[0, 2, 1, 3]] * [[1], [1], [-1], [1]],
    np.eye(4),
)


def build_draft_layout_glb(prefix):
    columns = {
        "POSITION": SPLATS.positions.astype("f4"),
        "COLOR_0": to_bytes(np.column_stack([SPLATS.colors, SPLATS.opacities]) * 255),
        f"{prefix}SCALE": SPLATS.scales.astype("f4"),
        f"{prefix}ROTATION": SPLATS.rotations.astype("f4"),
    }
    return build_splat_glb(SPLATS, attributes=columns)


def build_glb_with_attributes(**overrides):
    return build_splat_glb(
        SPLATS,
        attributes=build_gltf_attributes(SPLATS)
        | {f"{SPLATTING_EXTENSION}:{name}": values for name, values in overrides.items()},
    )


FORMAT_VARIANTS = {
    "quantized.glb": (
        build_glb_with_attributes(ROTATION=np.rint(SPLATS.rotations * 32767).astype("i2")),
        SPLATS,
        Z_UP,
    ),
    "log scale.glb": (build_glb_with_attributes(SCALE=np.log(SPLATS.scales).astype("f4")), SPLATS, Z_UP),
    "ion.glb": (build_draft_layout_glb(f"{SPLATTING_EXTENSION}:"), truncate_to_degree_0(SPLATS), Z_UP),
    "underscores.glb": (build_draft_layout_glb("_"), truncate_to_degree_0(SPLATS), Z_UP),
    **{f"spz{v}.glb": (build_spz_glb(build_spz(SPLATS, v)), SPLATS, Z_UP) for v in (1, 2, 3, 4)},
    "oldest spz.glb": (
        build_spz_glb(build_spz(SPLATS, 2), {"KHR_spz_gaussian_splats_compression": {"bufferView": 0}}),
        SPLATS,
        Z_UP,
    ),
    "older spz.glb": (
        build_spz_glb(
            build_spz(SPLATS, 2),
            {
                SPLATTING_EXTENSION: {
                    "extensions": {f"{SPLATTING_EXTENSION}_compression_spz": {"bufferView": 0}}
                }
            },
        ),
        SPLATS,
        Z_UP,
    ),
    "v3.spz": (build_spz(SPLATS), SPLATS, Y_UP),
    "degree 4.spz": (
        build_spz(replace(SPLATS, harmonics=np.pad(SPLATS.harmonics, ((0, 0), (0, 9), (0, 0)), "edge"))),
        SPLATS,
        Y_UP,
    ),
    "declares rdf.spz": (build_spz(SPLATS, 3, axes=6), SPLATS, Y_DOWN),
    "declares rfu.spz": (build_spz(SPLATS, 4, axes=12), SPLATS, Z_UP),
    "trained.ply": (build_training_ply(SPLATS), SPLATS, Y_DOWN),
    "big endian.ply": (
        build_training_ply(SPLATS, encoding="binary_big_endian", newline="\r\n"),
        SPLATS,
        Y_DOWN,
    ),
    "text.ply": (
        build_training_ply(truncate_to_degree_0(SPLATS), encoding="ascii", newline="\r\n"),
        truncate_to_degree_0(SPLATS),
        Y_DOWN,
    ),
    "a.compressed.ply": (build_compressed_ply(SPLATS), SPLATS, Y_DOWN),
    "v1.sog": (build_sog(SPLATS, 1), SPLATS, Y_DOWN),
    "v2.sog": (build_sog(SPLATS), SPLATS, Y_DOWN),
    "v3.sog": (build_sog(SPLATS, 3), SPLATS, Y_DOWN),
    "A.SPLAT": (build_dot_splat(SPLATS), truncate_to_degree_0(SPLATS), Y_DOWN),
}


@pytest.fixture
def write_input(tmp_path):
    def write_file(name, data):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return write_file


@pytest.mark.parametrize("name", FORMAT_VARIANTS)
def test_every_format_matches_the_reference_image_within_quantization_error(write_input, open_scene, name):
    data, splats, transform = FORMAT_VARIANTS[name]
    image = open_scene(write_input(name, data), camera=CAMERA, size=SIZE).render()
    assert compute_psnr(image, render_reference_image(splats, CAMERA, SIZE, transform)) > 40


def test_splats_and_points_in_several_primitives_and_nodes(write_input, open_scene):
    document, binary = build_gltf_parts(
        build_gltf_attributes(create_uniform_gaussians([[0, 0, 0]], RED, 0.5))
        | {"COLOR_0": np.array([[0, 1, 0]], "f4")}
    )
    [splat] = document["meshes"][0]["primitives"]
    point = {"mode": 0, "attributes": {name: splat["attributes"][name] for name in ("POSITION", "COLOR_0")}}
    document["meshes"] = [{"primitives": [splat, splat]}, {"primitives": [point]}]
    document["nodes"] = [
        {"children": [1, 2]},
        {"mesh": 0, "translation": [-3, 0, 0], "children": [3]},
        {"mesh": 1},
        {"mesh": 0, "translation": [6, 0, 0]},
    ]
    scene = open_scene(write_input("mixed.glb", build_glb(document, binary)), camera=CAMERA)
    image = scene.render()
    assert (get_statistics(scene).splats, get_statistics(scene).points) == (4, 1)
    assert (
        match_color(image[:, :140], RED).any()
        and match_color(image[:, 180:], RED).any()
        and match_color(image, GREEN).any()
    )


@pytest.mark.parametrize("axis", ["x", "y", "z", "-x", "-y", "-z"])
def test_up_axis_rotates_without_reflection(write_input, open_scene, axis):
    scene = open_scene(write_input("a.ply", build_training_ply(SPLATS)), camera=CAMERA, size=SIZE)
    scene.layers[0].up_axis = axis
    rotation = create_axis_transform(UP_AXES[axis.upper()])
    assert rotation[2, "xyz".index(axis[-1])] == (-1 if "-" in axis else 1) and np.linalg.det(rotation) == 1
    assert compute_psnr(scene.render(), render_reference_image(SPLATS, CAMERA, SIZE, rotation)) > 48


def test_default_view_ignores_outliers_and_nan(write_input, open_scene):
    splats = create_random_gaussians(3000, size=0.1)
    expected = open_scene(write_input("clean.ply", build_training_ply(splats))).render()
    splats.positions[:90] *= 1e5
    splats.scales[100] = np.nan
    actual = open_scene(write_input("outliers.ply", build_training_ply(splats))).render()
    assert (actual[..., :3].max(axis=2) > 40).sum() == pytest.approx(
        (expected[..., :3].max(axis=2) > 40).sum(), rel=0.12
    )


def generate_positions(kind, count):
    rng = np.random.default_rng(3)
    if kind == "sky":
        directions = rng.normal(size=(count, 3))
        return 40 * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    bounds_by_kind = {"cluster": ([28, -2, -2], [32, 2, 2]), "floor": ([-12, -12, -2], [12, 12, -2])}
    return rng.uniform(*bounds_by_kind.get(kind, ([-901, 0, 0], [-900, 1, 1])), (count, 3))


@pytest.mark.parametrize(
    ("counts_by_kind", "expected_size"),
    [
        ({"cluster": 4000}, [34, 4, 4]),
        ({"cluster": 700}, [34, 4, 4]),
        ({"floor": 4000}, [24, 24, 4]),
        ({"sky": 2500}, [4, 4, 4]),
        ({"floaters": 200}, [4, 4, 4]),
        ({"cluster": 3000, "sky": 1000, "floaters": 200}, [34, 4, 4]),
    ],
    ids=str,
)
def test_extent_contains_large_dense_clusters_and_excludes_background(
    write_input, counts_by_kind, expected_size
):
    main_cluster = create_random_gaussians(6000, extent=2).positions
    positions = np.vstack([main_cluster, *(generate_positions(*item) for item in counts_by_kind.items())])
    path = write_input("parts.glb", build_splat_glb(create_uniform_gaussians(positions, RED, 0.01)))
    layer = load_file_layer(path)
    assert 2 * layer.extent.half_extents[0] == pytest.approx(expected_size, rel=0.1)


def build_spz_header(count, version=3):
    return struct.pack("<4sIIBBBB", b"NGSP", version, count, 3, 12, 0, 0)


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (build_spz(SPLATS)[:-500], "corrupt SPZ"),
        (build_spz(SPLATS)[:-6] + b"broken", "corrupt SPZ"),
        (build_spz(SPLATS, 4)[:-500], "truncated"),
        (gzip.compress(build_spz_header(4_000_000_000)), "exceeds the limit"),
        (gzip.compress(build_spz_header(9_000_000) + bytes(99)), "truncated"),
        (gzip.compress(build_spz_header(1, version=9)), "version 9"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_spz_payload_fails_only_its_tile(tmp_path, open_scene, payload, cause):
    volume = build_box((-5, 5), (-5, 5), (-5, 5))
    parts = [
        build_tile(volume, ("bad.glb", build_spz_glb(payload))),
        build_tile(volume, build_point_cloud(build_point_grid((-5, 5), (-5, 5), 0, 0.2))),
    ]
    scene = open_scene(write_tileset(tmp_path, build_tile(volume, None, 9, parts)))
    assert match_color(scene.render(), WHITE).any()
    [failure] = scene.failed
    assert failure.tile.endswith("bad.glb") and cause in failure.cause


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.ply", build_training_ply(SPLATS)[:-9], "truncated"),
        ("a.ply", build_ply({"vertex": {"x": np.zeros(3, "f4")}}), "no Gaussian splats"),
        ("a.ply", build_training_ply(replace(SPLATS, positions=SPLATS.positions * np.nan)), "NaN, infinite"),
        ("a.splat", bytes(33), "32-byte"),
        ("a.sog", build_sog(SPLATS)[:-99], "truncated zip"),
        ("a.sog", build_sog(SPLATS, version=7), "version 7"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_error_names_the_file_and_cause(write_input, name, data, cause):
    with pytest.raises(viewer.DataError, match=f"{name}: .*{cause}"):
        viewer.open(write_input(name, data))


@pytest.mark.parametrize(
    "name", ["ion.glb", "spz4.glb", "v3.spz", "trained.ply", "text.ply", "a.compressed.ply", "v2.sog"]
)
def test_corrupted_bytes_raise_only_specific_data_errors(write_input, name):
    original = FORMAT_VARIANTS[name][0]
    original, rng, error_count = (
        gzip.decompress(original) if name == "v3.spz" else original,
        np.random.default_rng(11),
        0,
    )
    for _ in range(80):
        corrupted = bytearray(original)
        for offset in rng.integers(-300, rng.choice([20, 1500]), size=3):
            corrupted[offset] = rng.choice(list(b"019 -\xff\0"))
        try:
            load_file_layer(write_input(name, corrupted))
        except viewer.DataError as error:
            assert "could not be decoded" not in str(error)
            error_count += 1
    assert error_count


@pytest.mark.parametrize(
    ("reference", "other", "min_psnr"),
    [
        *(
            (
                "usd-3dgs/equivalence/equiv-degree3-exact-binary-le.ply",
                f"usd-3dgs/equivalence/equiv-degree3-exact{suffix}",
                45,
            )
            for suffix in ("-v2.spz", "-v3.spz", ".sog")
        ),
        *(
            (
                "usd-3dgs/equivalence/equiv-degree1-offgrid-binary-le.ply",
                f"usd-3dgs/equivalence/equiv-degree1-offgrid{suffix}",
                40,
            )
            for suffix in ("-v2.spz", ".sog")
        ),
        (
            "usd-3dgs/ply/leica-sofort/leica-sofort-top8192.ply",
            "usd-3dgs/sog/leica-sofort/leica-sofort-top8192.sog",
            38,
        ),
        ("playcanvas/biker.compressed.ply", "playcanvas/biker.spz", 40),
    ],
)
def test_one_capture_renders_the_same_image_in_every_format(corpus, open_scene, reference, other, min_psnr):
    first = open_scene(corpus / reference)
    second = open_scene(corpus / other)
    assert np.linalg.norm(second.camera.position - first.camera.position) < 0.1 * first.site.radius
    second.camera = first.camera
    assert compute_psnr(second.render(), first.render()) > min_psnr
