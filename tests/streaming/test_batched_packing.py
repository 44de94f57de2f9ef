"""Tests that a tile's pages do not depend on the tiles that it is packed with."""

import numpy as np

from tests.builders import build_box, build_point_grid, build_tile, write_tileset
from viewer.content.page_layout import TileContext
from viewer.content.point_pages import pack_clouds
from viewer.formats.pnts import write_pnts
from viewer.formats.points import Points
from viewer.geo.volumes import BoundingVolumes
from viewer.layers.registry import open_source
from viewer.streaming.decoding import decode_tile, pack_deferred_points, record_result
from viewer.streaming.tree import TileTree


def generate_clouds():
    """Return clouds with a sparse wall, noise, normals, attributes, one point and no visible point."""
    random, grid = np.random.default_rng(0), build_point_grid((0, 10), (0, 10), 0, 0.25)
    wall = build_point_grid((12, 32), (0, 20), 0, 1)[:, [0, 2, 1]]
    attributes = {"intensity": random.random(700), "classification": random.integers(0, 9, 700)}
    return [
        Points(np.vstack([grid, wall]), np.array([5e6, 0, 0])),
        Points(random.uniform(0, 10, (3000, 3))),
        Points(grid[:5], colors=np.zeros((5, 4), np.uint8)),
        Points(grid[:513], normals=random.normal(size=(513, 3))),
        Points(grid[:700], colors=random.integers(0, 256, (700, 4), np.uint8), attributes=attributes),
        Points(grid[:1]),
    ]


def test_a_batch_gives_the_same_contents_as_single_clouds():
    children = BoundingVolumes.from_spheres(np.array([[2.0, 2, 0], [6, 6, 0]]), 4)
    clouds = generate_clouds()
    contexts = [TileContext(np.diag([2.0, 2, 2, 1]), children[: index % 3]) for index in range(len(clouds))]
    contents = pack_clouds(clouds, contexts, "intensity")
    assert contents[0].pages["spacing"].any() and contents[1].pages["is_scattered"].all()
    assert [content is None for content in contents] == [False, False, True, False, False, False]
    for cloud, context, actual in zip(clouds, contexts, contents, strict=True):
        [expected] = pack_clouds([cloud], [context], "intensity")
        if expected:
            assert np.array_equal(actual.pages, expected.pages)
            assert np.array_equal(actual.texels, expected.texels)
            assert actual.attributes.classes == expected.attributes.classes


def test_an_invalid_cloud_fails_only_its_own_tile(tmp_path):
    volume, grid = build_box((0, 10), (0, 10), (0, 1)), build_point_grid((0, 10), (0, 10), 0, 1)
    clouds = {"a.pnts": grid, "b.pnts": grid * np.nan, "c.pnts": grid[:50]}
    children = [build_tile(volume, (name, write_pnts(Points(cloud)))) for name, cloud in clouds.items()]
    tree = TileTree()
    tree.add_layer(open_source(write_tileset(tmp_path, build_tile(volume, None, 9, children)), None))
    record_result(tree, 0, decode_tile(tree, 0))
    results = {tile: decode_tile(tree, tile, may_defer=True) for tile in (2, 3, 4)}
    pack_deferred_points(tree, results, "intensity")
    assert [each.content and each.content.size.point_count for each in results.values()] == [100, None, 50]
    [failure] = [failure for each in results.values() for failure in each.failures]
    assert failure.tile == str(tmp_path / "b.pnts") and "not a number" in failure.cause
