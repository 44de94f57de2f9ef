"""Tests that compute shaders build the same draw list of points as NumPy, on the paths of a graphics card."""

import math

import numpy as np
import pytest

from tests.builders import build_box, build_pnts, build_tile, write_tileset
from tests.scene_helpers import load_view, read_image
from viewer import Camera, Placement
from viewer.geo import ellipsoid
from viewer.render import points
from viewer.render.compute_point_list import ComputeListBuilder

ORIGIN, AXES = ellipsoid.to_ecef(0.15, 0.8, 900), ellipsoid.compute_enu_axes(0.15, 0.8)
EYE_LEVEL = Camera(ORIGIN + np.array([-12, -14, 3]) @ AXES, np.array([1, 1, -0.35]) @ AXES, AXES[2])
DISTANT = Camera(ORIGIN + np.array([0, -40, 50]) @ AXES, np.array([0, 4, -5]) @ AXES, AXES[2])
CLIP = ",".join(map(str, [*ORIGIN, 18, 12, 0, 30]))


def build_random_tile(x, y, size, count, *children, **properties):
    """Return hills whose density varies. Tiles with equal bounds and counts coincide, but differ in color."""
    random, color_random = np.random.default_rng(count), np.random.default_rng(len(children))
    xy = random.random((count, 2)) ** [1, 2] * size + (x, y)
    features = {
        "POINTS_LENGTH": count,
        "POSITION": np.column_stack([xy, np.sin(xy / 3).prod(axis=1)]).astype("f4"),
        "RGB": color_random.integers(40, 256, (count, 3), "u1"),
    }
    attributes = {
        name: (random.integers(1, 7, count, "u1"), {"componentType": "UNSIGNED_BYTE", "type": "SCALAR"})
        for name in ("Classification", "Intensity")
    }
    volume = build_box((x, x + size), (y, y + size), (-1, 1))
    return build_tile(volume, build_pnts(features, attributes), 500, children, **properties)


@pytest.fixture(scope="module")
def tileset_path(tmp_path_factory):
    """The tree has over 256 pages, an ADD parent, a fallback tile, and tiles whose points tie in depth."""
    missing = build_tile(build_box((8, 16), (-16, -8), (-1, 1)), "missing.pnts")
    children = [
        build_random_tile(-16, -16, 16, 3000, build_random_tile(-16, -16, 16, 3000)),
        build_random_tile(0, -16, 16, 2000, build_random_tile(0, -16, 8, 9000), missing, refine="REPLACE"),
        build_random_tile(0, 0, 16, 70_000, build_random_tile(0, 0, 16, 70_000)),
        build_random_tile(-16, 0, 16, 1),
    ]
    transform = np.vstack([np.column_stack([AXES.T, ORIGIN]), [0, 0, 0, 1]]).T.ravel().tolist()
    root = build_random_tile(-16, -16, 32, 700, *children, transform=transform)
    return write_tileset(tmp_path_factory.mktemp("hills"), root)


@pytest.fixture
def draw_image(limit_device, has_compute, monkeypatch):
    """Return a function that draws a new viewport of a scene with one of the builders."""
    if not has_compute:
        pytest.skip("this driver has no compute shaders")
    limit_device(is_software=False, max_point_size=48)
    build_list, calls = ComputeListBuilder.build_list, []
    monkeypatch.setattr(ComputeListBuilder, "build_list", lambda *each: calls.append(1) or build_list(*each))

    def draw(scene, uses_compute, coarseness=1):
        monkeypatch.setattr(points, "MIN_COMPUTE_LIST_POINTS", 0 if uses_compute else math.inf)
        calls.clear()
        load_view(scene)
        scene.viewport.renderer.shadow_maps._maps_by_quadrant.clear()
        scene.viewport.update_plan(coarseness=coarseness)
        scene.viewport.draw_frame()
        assert bool(calls) == uses_compute
        return read_image(scene)

    return draw


@pytest.mark.parametrize(
    ("options", "coarseness"),
    [
        ({}, 1),
        ({"point_size": "2px", "color_by": "tile"}, 1),
        ({"point_size": "6px"}, 1),
        ({"edl": True, "shadows": "on"}, 1),
        ({"shadows": "on"}, 2),
        ({"clip": CLIP, "hide_classes": "3", "color_by": "intensity"}, 1),
    ],
    ids=["sprites", "scattered", "fixed sprites", "surfels", "decimated", "styled"],
)
def test_both_builders_give_the_same_image(tileset_path, open_scene, draw_image, options, coarseness):
    scene = open_scene(tileset_path, sse=1, **options)
    for scene.camera in (EYE_LEVEL, DISTANT):
        expected = draw_image(scene, False, coarseness)
        assert expected[..., :3].any(axis=2).mean() > 0.02
        for _ in range(2):
            assert np.array_equal(draw_image(scene, True, coarseness), expected)


def test_the_list_follows_a_placement_a_projection_and_new_pages(tileset_path, open_scene, draw_image):
    scene = open_scene(tileset_path, sse=1, camera=DISTANT)
    images = [draw_image(scene, True)]
    for change_scene in (
        lambda: setattr(scene.layers[0], "placement", Placement(move=(3, -2, 1), turn=(70, 5, 0), scale=1.6)),
        lambda: scene.set_orthographic(True),
        lambda: setattr(scene.settings, "gpu_memory", 8),
    ):
        change_scene()
        images.append(draw_image(scene, True))
        assert np.array_equal(images[-1], draw_image(scene, False))
    assert len({image.tobytes() for image in images}) == 3


def test_a_view_in_which_every_page_is_culled_keeps_nothing_of_the_last_frame(
    tmp_path, open_scene, draw_image
):
    corner = build_random_tile(0, 0, 4, 2000) | {"boundingVolume": build_box((0, 99), (0, 99), (-1, 1))}
    scene = open_scene(
        write_tileset(tmp_path, corner), edl=True, camera=Camera((2, 2, 9), (0, 0, -1), (0, 1, 0))
    )
    assert draw_image(scene, True)[..., :3].any()
    scene.camera = Camera((80, 80, 9), (0, 0, -1), (0, 1, 0))
    assert not draw_image(scene, True)[..., :3].any()
