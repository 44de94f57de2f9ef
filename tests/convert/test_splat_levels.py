"""Tests the merging of Gaussians and the levels of detail that it produces."""

from dataclasses import replace

import numpy as np
import pytest

import viewer
from tests.convert.splat_results import convert_sources, list_tiles, read_world_splats, write_file
from tests.scene_helpers import get_statistics
from tests.splat_builders import (
    build_training_ply,
    compute_psnr,
    create_random_gaussians,
    create_uniform_gaussians,
)
from viewer.convert.splats.covariance import compute_covariances
from viewer.convert.splats.merging import merge_gaussians
from viewer.convert.splats.moments import Moments
from viewer.formats.splats import Harmonics, Splats


def to_splats(gaussians):
    columns = (
        gaussians.positions,
        gaussians.rotations,
        gaussians.scales,
        gaussians.opacities,
        gaussians.colors,
    )
    return Splats(*columns, Harmonics.from_values(gaussians.harmonics[:, 1:]))


def merge_to_count(gaussians, count, pixel_size):
    splats = to_splats(gaussians)
    return merge_gaussians(Moments.from_splats(splats), count, pixel_size, blur_variance=0).to_splats(
        splats, blur_variance=0
    )


def test_an_unmerged_splat_is_unchanged():
    gaussians = create_random_gaussians(200)
    merged = merge_to_count(gaussians, 200, pixel_size=0.1)
    np.testing.assert_allclose(
        compute_covariances(merged), compute_covariances(to_splats(gaussians)), atol=1e-9
    )
    np.testing.assert_allclose(merged.opacities, gaussians.opacities, atol=1e-3)


def test_merging_two_splats_preserves_moments_color_and_coverage():
    pair = replace(create_random_gaussians(2), positions=np.array([[-0.5, 0, 0], [0.5, 0, 0]]))
    pair.scales[:], pair.opacities[:] = 1, 0.05
    merged = merge_to_count(pair, 1, pixel_size=0.01)
    np.testing.assert_allclose(merged.positions, 0, atol=1e-6)
    np.testing.assert_allclose(compute_covariances(merged)[0], np.diag([1.25, 1, 1]), atol=1e-6)
    np.testing.assert_allclose(merged.colors[0], pair.colors.mean(axis=0), atol=1e-6)
    np.testing.assert_allclose(merged.harmonics.values[0], pair.harmonics[:, 1:].mean(axis=0), atol=0.003)
    assert merged.opacities[0] * 1.25 ** (1 / 3) == pytest.approx(1 - 0.95**2, rel=0.02)


def test_occluded_interior_splats_do_not_affect_the_surface_color():
    positions = np.random.default_rng(0).uniform(-1, 1, (20_000, 3))
    cube = create_uniform_gaussians(positions, (255, 255, 255), 0.05)
    cube.harmonics[np.abs(positions).max(axis=1) < 0.8] *= -1
    merged = merge_to_count(cube, 2000, pixel_size=0.05)
    assert merged.colors[np.abs(merged.positions).max(axis=1) > 0.85].mean() > 0.97


@pytest.fixture(scope="module")
def converted_terrain(tmp_path_factory):
    count, directory = 60_000, tmp_path_factory.mktemp("terrain")
    splats = create_random_gaussians(count, degree=1, size=0.04)
    x, _, z = splats.positions.T
    splats.positions[:, 1] = 0.5 * np.sin(x) * np.cos(z)
    splats.harmonics[:] *= 0.15
    splats.harmonics[:, 0] += np.stack([np.sin(2 * x), np.cos(3 * z), np.sin(x + z)], axis=1)
    splats.positions[:3] *= 1e4
    source = write_file(directory / "terrain.ply", build_training_ply(splats))
    return source, convert_sources(directory, source)


def test_bounding_volumes_contain_their_own_and_their_childrens_splats(converted_terrain):
    _, directory = converted_terrain
    for tile in list_tiles(directory):
        center, *axes = np.reshape(tile["boundingVolume"]["box"], (4, 3))
        half_extents = np.abs(axes).sum(axis=0)
        for contained_tile in (tile, *tile.get("children", ())):
            splats = read_world_splats(directory / contained_tile["content"]["uri"])
            radii = 3 * np.sqrt(np.einsum("nii->ni", splats.covariances))
            assert (np.abs(splats.positions - center) + radii <= half_extents).all()


def assert_render_matches_source(source, directory, distance, max_drawn_fraction, min_psnr):
    images, counts, camera = [], [], None
    for path in (source, directory):
        with viewer.open(path, size=(240, 160), background="transparent", shadows="off") as scene:
            position = scene.site.centre + (scene.camera.position - scene.site.centre) * distance
            scene.camera = camera = camera or replace(scene.camera, position=position)
            image = scene.render()
            images.append(image * (image[..., 3:] / 255))
            counts.append(get_statistics(scene).splats)
    expected, actual = images
    is_covered = np.maximum(expected, actual)[..., 3] > 0
    assert counts[1] <= max_drawn_fraction * counts[0]
    assert compute_psnr(actual[is_covered], expected[is_covered] / 255) >= min_psnr
    assert actual[..., 3].sum() == pytest.approx(expected[..., 3].sum(), rel=0.03)


@pytest.mark.parametrize(("distance", "max_drawn_fraction", "min_psnr"), [(0.4, 1, 42), (2.5, 0.2, 30)])
def test_views_match_the_source_and_distant_views_draw_at_most_a_fifth(
    converted_terrain, distance, max_drawn_fraction, min_psnr
):
    assert_render_matches_source(*converted_terrain, distance, max_drawn_fraction, min_psnr)


@pytest.mark.parametrize(("name", "distance"), [("pdal/spz/fourth_st.spz", 3), ("playcanvas/biker.spz", 1.8)])
def test_distant_views_of_real_captures_match_the_source(corpus, tmp_path, name, distance):
    assert_render_matches_source(corpus / name, convert_sources(tmp_path, corpus / name), distance, 0.2, 30)
