"""Tests that conversion preserves the splats of every format in the leaf tiles."""

import gzip
import json
import math
import threading
from dataclasses import replace

import numpy as np
import pytest

from tests.builders import build_glb, build_gltf_parts
from tests.convert.splat_results import (
    convert_sources,
    list_check_problems,
    list_tiles,
    read_leaf_splats,
    read_world_splats,
    sort_by_position,
    write_file,
)
from tests.splat_builders import (
    build_compressed_ply,
    build_dot_splat,
    build_gltf_attributes,
    build_ply,
    build_sog,
    build_splat_glb,
    build_spz,
    build_training_ply,
    compute_rotation_matrices,
    create_random_gaussians,
    create_uniform_gaussians,
)
from viewer.convert.files import convert_files
from viewer.convert.splat_headers import is_splat_file, read_splat_count
from viewer.convert.splats import (
    SplatOptions,
    convert_splats,
    partition,
    pipeline,
    sampling,
    write_splat_preview,
)
from viewer.core.errors import DataError, UsageError
from viewer.geo import ellipsoid

BUILDERS_BY_FILE_NAME = {
    "a.ply": build_training_ply,
    "big-endian.ply": lambda splats: build_training_ply(splats, encoding="binary_big_endian"),
    "text.ply": lambda splats: build_training_ply(splats, encoding="ascii"),
    "a.ply.gz": lambda splats: gzip.compress(build_training_ply(splats), 1),
    "a.compressed.ply": build_compressed_ply,
    "a.spz": build_spz,
    "v4.spz": lambda splats: build_spz(splats, version=4, axes=6),
    "a.sog": build_sog,
    "a.splat": build_dot_splat,
    "a.glb": build_splat_glb,
}


@pytest.fixture(autouse=True)
def use_small_tiles(monkeypatch):
    monkeypatch.setattr(partition, "LEAF_SPLAT_COUNT", 100)
    monkeypatch.setattr(pipeline, "_BATCH_SPLAT_COUNT", 300)


def assert_splats_close(actual, expected, position_tolerance=1e-5):
    actual, expected = sort_by_position(actual), sort_by_position(expected)
    assert len(actual.positions) == len(expected.positions)
    np.testing.assert_allclose(actual.positions, expected.positions, rtol=0, atol=position_tolerance)
    sizes = np.linalg.norm(expected.covariances, axis=(1, 2))
    assert (np.linalg.norm(actual.covariances - expected.covariances, axis=(1, 2)) / sizes).max() < 0.075
    np.testing.assert_allclose(actual.opacities, expected.opacities, atol=0.002)
    np.testing.assert_allclose(actual.view_colors, expected.view_colors, atol=0.03)


@pytest.mark.parametrize("name", BUILDERS_BY_FILE_NAME)
def test_leaves_contain_every_splat_at_its_original_position(tmp_path, name):
    source = write_file(tmp_path / name, BUILDERS_BY_FILE_NAME[name](create_random_gaussians(800)))
    assert is_splat_file(source)
    assert read_splat_count(source) == 800
    directory = convert_sources(tmp_path, source)
    assert_splats_close(read_leaf_splats(directory), read_world_splats(source))
    assert len(list_tiles(directory)) > 8
    assert not list_check_problems(directory)


def test_spz_scales_and_colors_are_not_requantized(tmp_path):
    source = write_file(tmp_path / "a.spz", build_spz(create_random_gaussians(300, size=0.001)))
    actual, expected = (
        sort_by_position(read_leaf_splats(convert_sources(tmp_path, source))),
        sort_by_position(read_world_splats(source)),
    )
    np.testing.assert_allclose(
        np.linalg.eigvalsh(actual.covariances), np.linalg.eigvalsh(expected.covariances), 1e-4
    )
    np.testing.assert_allclose(actual.view_colors, expected.view_colors, atol=1e-5)


@pytest.mark.parametrize("size", [1e-6, 1e6])
def test_precision_is_independent_of_scene_scale(tmp_path, size):
    splats = create_random_gaussians(500, extent=5 * size, size=0.3 * size)
    source = write_file(tmp_path / "a.ply", build_training_ply(splats))
    directory = convert_sources(tmp_path, source)
    assert_splats_close(
        read_leaf_splats(directory), read_world_splats(source), position_tolerance=1e-5 * size
    )
    assert not list_check_problems(directory)


def test_splats_far_from_the_origin_keep_their_precision(tmp_path):
    node = np.eye(4)
    node[:3, 3] = 500_000.123, 4_900_000.456, 80
    source = write_file(tmp_path / "a.glb", build_splat_glb(create_random_gaussians(500, size=0.003), node))
    assert_splats_close(read_leaf_splats(convert_sources(tmp_path, source)), read_world_splats(source))


def test_position_and_size_outliers_do_not_affect_inlier_precision_or_levels(tmp_path):
    splats = create_random_gaussians(1000, size=0.003)
    splats.positions[:6] *= np.array([30, 40, 1e3, 1e5, 1e7, 1e9])[:, None]
    splats.scales[6] = 1e6
    source = write_file(tmp_path / "a.ply", build_training_ply(splats))
    directory = convert_sources(tmp_path, source)
    actual, expected = read_leaf_splats(directory), read_world_splats(source)
    is_inlier, is_expected_inlier = (
        (np.abs(result.positions).max(axis=1) < 1000) & (result.covariances[:, 0, 0] < 1)
        for result in (actual, expected)
    )
    assert_splats_close(actual[is_inlier], expected[is_expected_inlier], position_tolerance=1e-4)
    assert_splats_close(actual[~is_inlier], expected[~is_expected_inlier], position_tolerance=1000)
    inlier_tile = list_tiles(directory)[0]["children"][0]
    assert inlier_tile["children"] and np.abs(inlier_tile["boundingVolume"]["box"]).max() < 20
    assert not list_check_problems(directory)


@pytest.mark.parametrize(("count", "scale"), [(1, 0.1), (2, 0.1), (3000, 0.1), (3000, 0)])
def test_coincident_splats_are_split_into_normal_sized_tiles(tmp_path, count, scale):
    splats = create_uniform_gaussians([[1, 2, 3]] * count, (200, 100, 50), scale)
    directory = convert_sources(tmp_path, write_file(tmp_path / "a.splat", build_dot_splat(splats)))
    np.testing.assert_allclose(read_leaf_splats(directory).positions, [[1, 3, -2]] * count)
    assert sum("children" not in tile for tile in list_tiles(directory)) >= count // 150
    assert not list_check_problems(directory)


def test_nan_splats_are_dropped_with_a_warning(tmp_path):
    splats = create_random_gaussians(3000, degree=1)
    splats.positions[0, 1], splats.scales[7, 0], splats.harmonics[9, 2] = np.nan, np.inf, np.nan
    source = write_file(tmp_path / "a.ply", build_training_ply(splats))
    assert len(read_leaf_splats(convert_sources(tmp_path, source)).positions) == 2997
    splats.opacities[20:30] = np.nan
    source = write_file(tmp_path / "b.ply", build_training_ply(splats))
    (output_directory := tmp_path / "output").mkdir()
    [warning] = convert_splats([source], output_directory, SplatOptions(), lambda *_: None)
    assert (
        "b.ply: 13 of 3,000 splats" in warning and len(read_leaf_splats(output_directory).positions) == 2987
    )


def test_files_are_converted_to_one_frame_and_degree_without_changing_appearance(tmp_path):
    node = np.diag([2.0, 2, -2, 1])
    node[:3, :3] = compute_rotation_matrices(np.array([[0.1, 0.7, 0.5, 0.5]]))[0] @ node[:3, :3]
    sources = [
        write_file(tmp_path / "a.splat", build_dot_splat(create_random_gaussians(200, seed=1))),
        write_file(tmp_path / "b.spz", build_spz(create_random_gaussians(200, seed=2, degree=2))),
        write_file(tmp_path / "c.glb", build_splat_glb(create_random_gaussians(200, seed=3), node)),
    ]
    actual = read_leaf_splats(convert_sources(tmp_path, *sources))
    assert_splats_close(actual, read_world_splats(*sources))
    assert set(actual.degrees) == {3}


def test_each_file_keeps_its_antialiasing_and_color_space(tmp_path):
    first, second, third = (create_random_gaussians(200, seed) for seed in range(3))
    sources = [
        write_file(tmp_path / "a.spz", build_spz(first, antialiased=True)),
        write_file(tmp_path / "b.spz", build_spz(second)),
        write_file(tmp_path / "c.glb", build_splat_glb(third, color_space="lin_rec709_display")),
    ]
    directory = convert_sources(tmp_path, *sources)
    np.testing.assert_array_equal(
        sort_by_position(read_leaf_splats(directory)).flags,
        sort_by_position(read_world_splats(*sources)).flags,
    )
    assert not list_check_problems(directory)


@pytest.mark.parametrize("name", ["a.ply", "a.spz", "a.glb"])
def test_up_axis_option_matches_the_viewer_setting(tmp_path, name):
    source = write_file(tmp_path / name, BUILDERS_BY_FILE_NAME[name](create_random_gaussians(50)))
    assert_splats_close(
        read_leaf_splats(convert_sources(tmp_path, source, up_axis="-x")),
        read_world_splats(source, up_axis="-X"),
    )


def test_splats_are_rotated_and_scaled_about_their_center_and_georeferenced(tmp_path):
    offsets = np.array([[0, 1, 0], [0, -1, 0], [1, 0, 0], [-1, 0, 0]])
    splats = create_uniform_gaussians(offsets + np.array([50, 60, 70]), (255, 0, 0), 0.1)
    source = write_file(tmp_path / "a.ply", build_training_ply(splats))
    directory = convert_sources(tmp_path, source, up_axis="z", heading=90, scale=3, at=(12, 40, 100))
    longitude_latitude = math.radians(12), math.radians(40)
    enu_positions = (
        read_leaf_splats(directory).positions - ellipsoid.to_ecef(*longitude_latitude, 100)
    ) @ ellipsoid.compute_enu_axes(*longitude_latitude).T
    np.testing.assert_allclose(enu_positions, [[3, 0, 0], [-3, 0, 0], [0, -3, 0], [0, 3, 0]], atol=1e-4)
    assert not list_check_problems(directory)


@pytest.mark.parametrize(
    "invalid_options", [{"up_axis": "w"}, {"scale": 0}, {"roll": math.nan}, {"at": (0, 91, 0)}]
)
def test_invalid_options_are_rejected(tmp_path, invalid_options):
    source = write_file(tmp_path / "a.splat", BUILDERS_BY_FILE_NAME["a.splat"](create_random_gaussians(10)))
    with pytest.raises(UsageError, match=" got "):
        convert_files(source, tmp_path / "out", **invalid_options)


@pytest.mark.parametrize("name", ["a.ply", "a.compressed.ply", "a.splat", "a.spz"])
def test_preview_is_one_tile_of_uniform_samples_aligned_with_the_conversion(tmp_path, monkeypatch, name):
    monkeypatch.setattr(sampling, "SAMPLE_SPLAT_COUNT", 200)
    splats = create_random_gaussians(2000, degree=1)
    splats = replace(splats, scales=np.full((2000, 3), 0.05) + splats.scales / 1000)
    source = write_file(
        tmp_path / name, BUILDERS_BY_FILE_NAME[name](splats[np.argsort(splats.positions[:, 0])])
    )
    options = {"heading": 30, "at": (5, 50, 0)}
    write_splat_preview(source, directory := tmp_path / "preview", SplatOptions(**options))
    preview, converted = (
        read_leaf_splats(directory),
        read_leaf_splats(convert_sources(tmp_path, source, **options)),
    )
    assert len(list_tiles(directory)) == 1 and 200 <= len(preview.positions) <= 204
    assert np.linalg.norm(preview.positions[:, None] - converted.positions, axis=2).min(axis=1).max() < 1e-4
    np.testing.assert_allclose(preview.positions.mean(axis=0), converted.positions.mean(axis=0), atol=0.6)
    coverages = [
        (result.opacities * np.einsum("nii->n", result.covariances)).sum() for result in (preview, converted)
    ]
    assert coverages[0] == pytest.approx(coverages[1], rel=0.15)


@pytest.mark.parametrize("stage", ["Sampling", "Reading", "Writing tiles"])
def test_exception_in_progress_callback_cancels_conversion_and_joins_threads(tmp_path, stage):
    def cancel_at_stage(current_stage, completed_count, count):
        assert 0 <= completed_count <= count
        if current_stage == stage:
            raise KeyboardInterrupt

    source = write_file(tmp_path / "a.ply", build_training_ply(create_random_gaussians(5000, degree=0)))
    (directory := tmp_path / "out").mkdir()
    with pytest.raises(KeyboardInterrupt):
        convert_splats([source], directory, SplatOptions(), cancel_at_stage)
    assert not (directory / "tileset.json").exists()
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("convert")]


def test_output_is_deterministic_and_contains_only_the_tileset(tmp_path):
    source = write_file(tmp_path / "a.ply", build_training_ply(create_random_gaussians(1500)))
    directories = convert_sources(tmp_path, source), convert_sources(tmp_path, source)
    first, second = (
        {
            file.relative_to(directory).as_posix(): file.read_bytes()
            for file in directory.rglob("*")
            if file.is_file()
        }
        for directory in directories
    )
    assert first == second
    assert set(first) == {"tileset.json", *(tile["content"]["uri"] for tile in list_tiles(directories[0]))}
    assert "3DTILES_content_gltf" in json.loads(first["tileset.json"])["extensions"]


def test_other_files_are_not_detected_as_splats(tmp_path):
    points = {"POSITION": np.eye(3, dtype="f4")}
    data_by_name = {
        "points.ply": build_ply({"vertex": {axis: np.zeros(3, "f4") for axis in "xyz"}}),
        "points.glb": build_glb(*build_gltf_parts(points)),
        "scan.xyz": b"1 2 3\n",
        "broken.gz": b"\x1f\x8b\x08junk",
        "broken.zip": b"PK\x03\x04junk",
        "empty.ply": b"",
    }
    for path in (
        *(write_file(tmp_path / name, data) for name, data in data_by_name.items()),
        tmp_path / "missing",
    ):
        assert not is_splat_file(path) and read_splat_count(path) == 0
        with pytest.raises(DataError, match=path.name):
            convert_sources(tmp_path, path)


def test_truncated_file_error_names_the_file(tmp_path):
    source = write_file(tmp_path / "a.ply", build_training_ply(create_random_gaussians(20))[:-1])
    with pytest.raises(DataError, match=r"a\.ply: truncated"):
        convert_sources(tmp_path, source)


def test_gltf_with_non_splat_primitives_is_rejected(tmp_path):
    document, binary = build_gltf_parts(build_gltf_attributes(create_random_gaussians(20)))
    primitives = document["meshes"][0]["primitives"]
    primitives.append({"mode": 0, "attributes": {"POSITION": primitives[0]["attributes"]["POSITION"]}})
    with pytest.raises(DataError, match="would lose them"):
        convert_sources(tmp_path, write_file(tmp_path / "a.glb", build_glb(document, binary)))


def test_splats_of_negligible_size_do_not_split_their_tile(tmp_path, monkeypatch):
    monkeypatch.setattr(partition, "LEAF_SPLAT_COUNT", 5000)
    source = write_file(tmp_path / "a.ply", build_training_ply(create_random_gaussians(3000, size=1e-15)))
    directory = convert_sources(tmp_path, source)
    assert len(list_tiles(directory)) == 1
    np.testing.assert_allclose(
        read_leaf_splats(directory).positions, read_world_splats(source).positions, atol=1e-5
    )
