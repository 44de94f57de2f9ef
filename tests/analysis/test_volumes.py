"""Tests volumes on data with uneven density, gaps, noise and overlapping layers."""

import csv
from dataclasses import replace

import numpy as np
import pytest

import viewer
from tests.analysis.piles import (
    CONE_VOLUME,
    SQUARE,
    create_random_site,
    get_cone_heights,
    sample_merged_scan,
    sample_scan,
    write_points,
)
from tests.builders import build_tile, write_tileset
from tests.mesh_builders import build_rectangle_tile


@pytest.fixture
def open_scans(open_scene, tmp_path):
    def open_layers(*scans, **attributes):
        paths = [
            write_points(tmp_path / f"scan{index}", each, **attributes) for index, each in enumerate(scans)
        ]
        return open_scene(*paths)

    return open_layers


@pytest.mark.parametrize(
    ("create_scan", "tolerance", "gap_area"),
    [
        (sample_scan, 0.002, 0),
        (sample_merged_scan, 0.005, 0),
        (
            lambda: sample_scan(250, keep=lambda x, y: np.where(np.hypot(x, y) > 7, 1, 0.03)),
            0.005,
            0,
        ),
        (lambda: sample_scan(keep=lambda x, y: np.hypot(x - 5, y) > 2.5), 0.005, np.pi * 2.5**2),
        (lambda: sample_scan(keep=lambda x, y: np.hypot(x, y) > 3.4), 0.025, np.pi * 3.4**2),
        (lambda: sample_scan(keep=lambda x, y: np.hypot(x - 11, y) > 3), 0.01, 20),
    ],
    ids=[
        "even",
        "merged densities",
        "dense toe",
        "gap on the slope",
        "top unscanned",
        "gap across the outline",
    ],
)
def test_uneven_density_and_gaps(open_scans, create_scan, tolerance, gap_area):
    volume = open_scans(create_scan()).measure("volume", SQUARE)
    assert volume.cut == pytest.approx(CONE_VOLUME, rel=tolerance)
    assert abs(volume.net - CONE_VOLUME) < volume.uncertainty < 0.06 * CONE_VOLUME
    assert volume.interpolated * volume.area == pytest.approx(gap_area, abs=10)
    assert volume.coverage + volume.interpolated == pytest.approx(1)


@pytest.mark.parametrize(
    ("column", "flag", "reason"),
    [("withheld", 1, "withheld"), ("Classification", 18, "high noise"), ("intensity", 1, "outliers")],
)
def test_high_noise_is_excluded_and_counted(open_scans, column, flag, reason):
    points, flags = sample_scan(), np.zeros(27_000, "u1")
    points[::500, 2], flags[::500] = np.linspace(20, 280, 54), flag
    volume = open_scans(points, **{column: flags}).measure("volume", SQUARE)
    assert volume.cut == pytest.approx(CONE_VOLUME, rel=0.002)
    assert volume.excluded == {reason: (np.abs(points[::500, :2]) < 12).all(axis=1).sum()}


def test_vegetation_is_excluded_unless_classes_are_overridden(open_scans):
    tree = np.random.default_rng(2).uniform((7, 7, 6), (11, 11, 14), (800, 3))
    scene = open_scans(
        np.vstack([sample_scan(), tree]), classification=np.repeat(np.uint8([2, 5]), [27_000, 800])
    )
    volume = scene.measure("volume", SQUARE)
    assert volume.cut == pytest.approx(CONE_VOLUME, rel=0.002) and volume.excluded == {"high vegetation": 800}
    assert scene.measure("volume", SQUARE, exclude_classes=()).cut > CONE_VOLUME + 50
    assert scene.measure("volume", SQUARE, exclude_classes="ground").coverage < 0.05


@pytest.mark.parametrize("seed", range(24))
def test_true_volume_is_within_the_stated_uncertainty(open_scans, seed):
    site = create_random_site(seed)
    volume = open_scans(site.points).measure("volume", site.outline)
    expected = pytest.approx((site.cut, site.fill, site.cut - site.fill), abs=volume.uncertainty)
    assert (volume.cut, volume.fill, volume.net) == expected, site.description
    assert volume.uncertainty < 0.25 * (site.cut + site.fill)


@pytest.mark.parametrize("seed", range(4))
def test_gap_detection_is_independent_of_grid_alignment(open_scans, seed):
    random = np.random.default_rng(seed)
    radius = random.uniform(2, 5)
    scene = open_scans(sample_scan(keep=lambda x, y: np.hypot(x, y) > radius, seed=seed))
    for scale in (0.9, 1, 1.07, 1.2):
        volume = scene.measure("volume", np.multiply(SQUARE, scale))
        assert volume.interpolated * volume.area == pytest.approx(np.pi * radius**2, rel=0.15)
        assert abs(volume.net - CONE_VOLUME) < volume.uncertainty


def test_bank_slope_is_not_extrapolated_into_pond(open_scans):
    banks = sample_scan(
        get_heights=lambda x, y: np.clip(np.hypot(x, y) - 8, 0, 1),
        keep=lambda x, y: np.hypot(x, y) > 8,
    )
    assert open_scans(banks).measure("volume", SQUARE, base=0).fill < 1


def test_wall_outside_outline_adds_no_volume(open_scans):
    bunker = sample_scan(get_heights=lambda x, y: np.where(np.maximum(np.abs(x), np.abs(y)) > 12.05, 9, 1))
    assert open_scans(bunker).measure("volume", SQUARE).cut == pytest.approx(576, rel=0.001)


def test_nothing_is_extrapolated_beyond_the_data_or_the_clip(open_scans):
    volume = open_scans(sample_scan(keep=lambda x, y: x < 0)).measure("volume", SQUARE)
    assert (volume.cut, volume.coverage + volume.interpolated) == pytest.approx(
        (CONE_VOLUME / 2, 0.5), rel=0.03
    )
    assert volume.uncertainty > 0.45 * CONE_VOLUME
    scene = open_scans(sample_scan())
    scene.settings.clip = "-10,0,0,20,0,0"
    assert scene.measure("volume", SQUARE).cut == pytest.approx(CONE_VOLUME / 2, rel=0.01)


@pytest.mark.parametrize("point_count", [1, 2, 3, 12])
def test_few_points_give_finite_result(open_scans, point_count):
    volume = open_scans(sample_scan()[:point_count] * (0.5, 0.5, 1)).measure("volume", SQUARE)
    assert 0 <= volume.cut < 5 * 576 and np.isfinite(volume.uncertainty)


def test_cell_size_can_be_overridden(open_scans):
    scene = open_scans(sample_scan())
    for cell in (0.05, 2):
        volume = scene.measure("volume", SQUARE, cell=cell)
        assert volume.cell == pytest.approx(cell) and volume.cut == pytest.approx(CONE_VOLUME, rel=0.01)
    with pytest.raises(viewer.UsageError, match=r"cell is 0\.001; expected at least 0\.02"):
        scene.measure("volume", SQUARE, cell=0.001)


@pytest.mark.parametrize(
    "create_scans",
    [
        lambda: (
            sample_scan(keep=lambda x, y: x < 1),
            sample_scan(keep=lambda x, y: x >= 1),
        ),
        lambda: (
            sample_scan(8, noise=0.03),
            sample_scan(300, keep=lambda x, y: x < 0, seed=2, noise=0.005),
        ),
        lambda: (sample_scan(3), sample_scan(100, seed=2)),
    ],
    ids=["adjacent", "aerial and tripod", "one site twice"],
)
def test_layers_that_agree_are_merged(open_scans, create_scans):
    scene = open_scans(*create_scans())
    volume = scene.measure("volume", SQUARE)
    assert volume.net == pytest.approx(CONE_VOLUME, rel=0.005) and volume.coverage > 0.99
    assert volume.layers == [layer.name for layer in scene.layers] and not volume.by_layer


@pytest.mark.parametrize(
    ("get_later_heights", "later_volume"),
    [
        (lambda x, y: 0.8 * get_cone_heights(x, y), 0.8 * CONE_VOLUME),
        (lambda x, y: get_cone_heights(x - 1.5, y), CONE_VOLUME),
        (lambda x, y: get_cone_heights(x, y) + 0.08, CONE_VOLUME + 0.08 * 576),
    ],
    ids=["shrunk", "moved", "offset"],
)
def test_disagreeing_layers_get_separate_results(open_scans, tmp_path, get_later_heights, later_volume):
    scene = open_scans(
        sample_scan(noise=0.03), later := sample_scan(20, get_later_heights, seed=2, noise=0.03)
    )
    volume = scene.measure("volume", SQUARE)
    assert [each.net for each in volume.by_layer] == pytest.approx([CONE_VOLUME, later_volume], rel=0.005)
    assert [each.layers for each in volume.by_layer] == [[layer.name] for layer in scene.layers]
    assert replace(volume, by_layer=[]) == volume.by_layer[0]
    picked = [later[np.hypot(*(later - corner)[:, :2].T).argmin()].astype("f4") for corner in SQUARE]
    assert scene.measure("volume", picked).layers == [scene.layers[1].name]
    scene.layers[1].visible = False
    assert scene.measure("volume", SQUARE, layers=[scene.layers[1]]) == volume.by_layer[1]

    scene.layers[1].visible = True
    viewer.save_measurements(scene, tmp_path / "volumes.csv")
    rows = [row for row in csv.DictReader((tmp_path / "volumes.csv").open()) if row["name"] == "Volume 1"]
    assert [float(row["net"]) for row in rows] == pytest.approx([CONE_VOLUME, later_volume], rel=0.005)
    assert [row["layers"] for row in rows] == ["scan0", "scan1"] and float(rows[0]["uncertainty"]) > 0


def test_explicit_layers_use_highest_surface(open_scene, tmp_path):
    slab = build_rectangle_tile((8, 11), (8, 11), 2)
    scene = open_scene(
        write_points(tmp_path / "scan", sample_scan()),
        write_tileset(tmp_path / "model", build_tile(slab["boundingVolume"], None, 9, [slab])),
    )
    assert scene.measure("volume", SQUARE).cut == pytest.approx(CONE_VOLUME, rel=0.002)
    assert scene.measure("volume", SQUARE, layers=scene.layers).cut == pytest.approx(
        CONE_VOLUME + 18, rel=0.005
    )


def test_find_corner_removes_pick_bias(open_scans):
    scene, angles = open_scans(sample_scan(400, noise=0.03)), np.arange(24) * np.pi / 12
    scene.settings.size, scene.camera = (900, 600), viewer.Camera((0, -40, 70), (0, 40, -70), (0, 0, 1))
    scene.render()
    hits = [scene.pick(*scene.view.project(np.array([12 * np.cos(a), 12 * np.sin(a), 0]))) for a in angles]
    picked = scene.measure("volume", [hit.position for hit in hits])
    assert 0.014 * CONE_VOLUME < CONE_VOLUME - picked.net < picked.uncertainty
    assert scene.measure("volume", list(map(scene.find_corner, hits))).net == pytest.approx(
        CONE_VOLUME, rel=0.007
    )
