"""Tests optional features and nonstandard variants of SOG, PLY and glTF splat files."""

import io
import json
import struct
import zipfile
from dataclasses import replace

import numpy as np
import pytest

import viewer
from tests.builders import WHITE, create_top_camera
from tests.formats.helpers import get_causes, read_with_diagnostics
from tests.mesh_builders import encode_image
from tests.scene_helpers import get_statistics
from tests.splat_builders import (
    build_compressed_ply,
    build_gltf_attributes,
    build_ply,
    build_sog,
    build_splat_glb,
    build_training_ply,
    create_random_gaussians,
    create_uniform_gaussians,
)
from viewer.convert.splats import SplatOptions, convert_splats
from viewer.core.tasks import ignore_progress
from viewer.formats.gltf_splats_writer import write_splat_glb

SPLATS = create_random_gaussians(100, degree=3)


def read_sog_files(version):
    with zipfile.ZipFile(io.BytesIO(build_sog(SPLATS, version))) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def read_unbundled_sog(directory, files):
    for name, data in files.items():
        (directory / name).write_bytes(data)
    [splats], log = read_with_diagnostics(directory, files["meta.json"], "meta.json")
    return splats, log


def add_comment(ply, comment):
    return ply.replace(b"element vertex", f"comment {comment}\nelement vertex".encode(), 1)


def test_sog_3_rotations_are_rotation_vectors_in_the_quats_image(tmp_path):
    texels = [[[128, 128, 128], [255, 128, 128], [128, 128, 1], [128, 170, 128]] * 25]
    splats, _ = read_unbundled_sog(tmp_path, read_sog_files(3) | {"q": encode_image(texels)})
    expected = [[0, 0, 0, 1], [1, 0, 0, 0], [0, 0, -1, 0], [0, 0.5, 0, 0.866]]
    assert np.allclose(splats.rotations[:4], expected, atol=0.005)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_an_unbundled_sog_opens_and_converts(tmp_path, version):
    splats, log = read_unbundled_sog(tmp_path, read_sog_files(version))
    assert np.allclose(splats.positions, SPLATS.positions, atol=1e-3) and log.failures == []
    assert np.allclose(splats.opacities, SPLATS.opacities, atol=0.01)
    assert np.allclose(splats.harmonics.values, SPLATS.harmonics[:, 1:], atol=0.005)
    (output_directory := tmp_path / "output").mkdir()
    assert convert_splats([tmp_path / "meta.json"], output_directory, SplatOptions(), ignore_progress) == []
    assert (output_directory / "tileset.json").exists()


def test_a_null_first_codebook_entry_is_extrapolated(tmp_path):
    files = read_sog_files(2)
    expected, _ = read_unbundled_sog(tmp_path, files)
    meta = json.loads(files["meta.json"])
    for name in ("scales", "sh0", "shN"):
        meta[name]["codebook"][0] = None
    splats, log = read_unbundled_sog(tmp_path, files | {"meta.json": json.dumps(meta).encode()})
    assert np.allclose(splats.scales, expected.scales, rtol=1e-3) and log.failures == []
    assert np.allclose(splats.colors, expected.colors, atol=1e-3)


def test_missing_sog_harmonics_do_not_fail_the_file(tmp_path):
    files = {name: data for name, data in read_sog_files(2).items() if name != "p"}
    splats, log = read_unbundled_sog(tmp_path, files)
    assert (len(splats.positions), splats.harmonics.degree) == (100, 0)
    assert get_causes(log)[0].startswith("shN is skipped")


@pytest.mark.parametrize(
    ("comment", "expected_up"),
    [
        ("Vertical Axis: z", [0, 0, 1]),
        ("Vertical axis: y", [0, -1, 0]),
        ("vertical axis: X", [1, 0, 0]),
        ("Vertical axis: 0 3 4", [0, 0.6, 0.8]),
        ("Vertical axis: [0.0, 1.0, 0.0]", [0, 1, 0]),
        ("Vertical axis: 0 0 0", [0, -1, 0]),
        ("Generated with z up", [0, -1, 0]),
    ],
)
def test_the_vertical_axis_comment_sets_the_up_axis(tmp_path, comment, expected_up):
    [splats], _ = read_with_diagnostics(tmp_path, add_comment(build_training_ply(SPLATS), comment))
    assert np.allclose(splats.transform[:3, :3] @ expected_up, [0, 0, 1])
    assert np.linalg.det(splats.transform) == pytest.approx(1)


@pytest.mark.parametrize(
    ("comment", "expected"),
    [
        ("SplatRenderMode: mip", True),
        ("antialiased 1", True),
        ("postshot.anti_aliasing=1", True),
        ("SplatRenderMode: default", False),
        ("antialiased 0", False),
        ("mip", False),
    ],
)
@pytest.mark.parametrize("build_file", [build_training_ply, build_compressed_ply])
def test_a_comment_marks_antialiased_training(tmp_path, build_file, comment, expected):
    [splats], _ = read_with_diagnostics(tmp_path, add_comment(build_file(SPLATS), comment))
    assert splats.is_antialiased is expected


def build_single_splat_ply(**properties):
    shape = dict.fromkeys(("x", "y", "z", "scale_0", "scale_1", "scale_2", "rot_1", "rot_2", "rot_3"), 0)
    columns = {name: np.float32(value) for name, value in (shape | {"rot_0": 1}).items()} | properties
    return build_ply({"vertex": {name: np.array([value]) for name, value in columns.items()}})


@pytest.mark.parametrize("value", [np.uint8(51), np.uint16(13107), np.float32(0.2)], ids=repr)
def test_rgb_properties_replace_degree_0(tmp_path, value):
    data = build_single_splat_ply(red=value, green=0 * value, blue=value, opacity=np.float32(0))
    [splats], _ = read_with_diagnostics(tmp_path, data)
    assert np.allclose(splats.colors, [[0.2, 0, 0.2]])


def test_coverage_is_proportional_to_linear_opacity_even_above_1(tmp_path, open_scene):
    coverages, color = [], dict(zip(("red", "green", "blue"), np.array(WHITE, "u1"), strict=True))
    for opacity in (0.5, 1, 1.5):
        path = tmp_path / f"{opacity}.ply"
        path.write_bytes(build_single_splat_ply(opacity_linear=np.float32(opacity), **color))
        coverages.append(open_scene(path, camera=create_top_camera(height=20)).render()[..., 0].sum())
    assert np.divide(coverages, coverages[1]) == pytest.approx([0.5, 1, 1.5], rel=0.02)


@pytest.mark.parametrize("build_file", [build_training_ply, build_splat_glb])
def test_nan_splats_are_dropped_and_do_not_affect_picking(tmp_path, open_scene, build_file):
    splats = create_uniform_gaussians([[np.nan, 0, 0], [0, 0, 0], [0, 0, 0]], WHITE, 1)
    splats = replace(splats, opacities=np.array([0.9, 0.9, np.nan]))
    (tmp_path / "splats").write_bytes(build_file(splats))
    scene = open_scene(tmp_path / "splats", camera=create_top_camera(height=20))
    with pytest.warns(viewer.TileWarning):
        scene.render()
    assert get_statistics(scene).splats == 1 and "2 of 3 splats" in scene.failed[0].cause
    assert scene.pick(160, 120).position.tolist() == [0, 0, 0]


def test_written_splats_declare_every_required_accessor(tmp_path):
    data = write_splat_glb(read_with_diagnostics(tmp_path, build_training_ply(SPLATS))[0])
    document = json.loads(data[20 : 20 + struct.unpack_from("<I", data, 12)[0]])
    attributes = document["meshes"][0]["primitives"][0]["attributes"]
    for name, values in build_gltf_attributes(SPLATS).items():
        accessor = document["accessors"][attributes[name]]
        expected_type = f"VEC{values.shape[1]}" if values.ndim > 1 else "SCALAR"
        assert (accessor["type"], accessor["count"]) == (expected_type, 100)
