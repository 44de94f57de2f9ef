"""Tests implicit tiling, S2 cells, multiple contents and viewer request volumes."""

import json
import struct

import numpy as np
import pytest

from tests.builders import (
    BLUE,
    GREEN,
    RED,
    build_box,
    build_tile,
    create_top_camera,
    match_color,
    pad_bytes,
    read_source_file,
    sample_colors,
    write_tileset,
)
from tests.mesh_builders import build_rectangle, build_rectangle_tile
from viewer import DataError
from viewer.formats.tiles import InheritedState
from viewer.formats.tileset import read_tileset
from viewer.geo import ellipsoid, s2

ROOT_VOLUME = build_box((0, 32), (0, 32), (0, 32))


def build_subtree(tiles, contents, child_subtrees, **properties):
    """Return a subtree file. Each availability is a constant, or a list of the indices of its set bits."""
    document, binary = {"buffers": [{}], "bufferViews": [], **properties}, b""

    def encode_availability(bits):
        nonlocal binary
        if isinstance(bits, int):
            return {"constant": bits}
        document["bufferViews"].append({"buffer": 0, "byteOffset": len(binary), "byteLength": 16})
        binary += sum(1 << bit for bit in bits).to_bytes(16, "little")
        return {"bitstream": len(document["bufferViews"]) - 1}

    document |= {
        "tileAvailability": encode_availability(tiles),
        "childSubtreeAvailability": encode_availability(child_subtrees),
    }
    document["contentAvailability"] = [encode_availability(bits) for bits in contents]
    text = pad_bytes(json.dumps(document).encode())
    return struct.pack("<4sIQQ", b"subt", 1, len(text), len(binary)) + text + binary


def write_implicit_tileset(directory, scheme="QUADTREE", volume=ROOT_VOLUME, subtree_levels=2, levels=4):
    tiling = {"subdivisionScheme": scheme, "subtreeLevels": subtree_levels, "availableLevels": levels}
    tiling["subtrees"] = {"uri": "{level}-{x}-{y}.subtree"}
    return write_tileset(
        directory, build_tile(volume, "{level}-{x}-{y}-{z}.glb", 64, implicitTiling=tiling), refine="REPLACE"
    )


def read_root_subtree(path, data):
    (path.parent / "0-0-0.subtree").write_bytes(data)
    [reference] = read_tileset(read_source_file(path), InheritedState()).get_references(0)
    return reference.read(read_source_file(path.parent / "0-0-0.subtree"), InheritedState())


def test_subtrees_are_read_only_when_the_view_needs_them(tmp_path, open_scene):
    path = write_implicit_tileset(tmp_path)
    # Bit 2 is the cell (1, 0) of level 1. Morton index 7 is (3, 1) of level 2, and its bit 3 is (6, 3).
    (tmp_path / "0-0-0.subtree").write_bytes(build_subtree([0, 2], [[0, 2]], [7]))
    (tmp_path / "0-0-0-0.glb").write_bytes(build_rectangle((0, 32), (0, 32), color=RED))
    (tmp_path / "1-1-0-0.glb").write_bytes(build_rectangle((16, 32), (0, 16), color=GREEN))
    (tmp_path / "3-6-3-0.glb").write_bytes(build_rectangle((24, 28), (12, 16), color=BLUE))
    scene = open_scene(path, sse=64, camera=create_top_camera(16, 16, 400))
    assert match_color(scene.render(), RED).any() and not scene.failed
    scene.camera = create_top_camera(16, 16, 200)
    assert match_color(scene.render(), GREEN).any() and not scene.failed
    scene.camera = create_top_camera(26, 14, 40)
    assert match_color(scene.render(), GREEN).any() and scene.failed[0].tile.endswith("2-3-1.subtree")
    (tmp_path / "2-3-1.subtree").write_bytes(build_subtree([0, 3], [[3]], 0))
    scene.retry_failed()
    assert match_color(sample_colors(scene, scene.render(), [(26, 14, 0)]), BLUE).all() and not scene.failed


def test_subtrees_without_content_are_not_traversed(tmp_path, open_scene):
    path = write_implicit_tileset(tmp_path, subtree_levels=6, levels=6)
    (tmp_path / "0-0-0.subtree").write_bytes(build_subtree(1, [0], 0))
    scene = open_scene(path, camera=create_top_camera(16, 16, 100))
    scene.render()
    assert scene.engine.streamer.requested_count == 2, "the tileset's root and the subtree's"


@pytest.mark.parametrize(("height", "levels"), [(4000, 3), (132, 5)])
def test_wrong_content_template_is_requested_only_to_the_required_level(tmp_path, open_scene, height, levels):
    path = write_implicit_tileset(tmp_path, subtree_levels=7, levels=7)
    (tmp_path / "0-0-0.subtree").write_bytes(build_subtree(1, [1], 0))
    scene = open_scene(path, sse=12, camera=create_top_camera(16, 16, height))
    scene.render()
    assert len(scene.failed) == sum(4**level for level in range(levels))


def test_leaf_only_content_is_drawn_from_a_distance(tmp_path, open_scene):
    path = write_implicit_tileset(tmp_path, subtree_levels=4, levels=5)
    # The cell (0, 0) of each level, down to the first tile of the next subtree.
    (tmp_path / "0-0-0.subtree").write_bytes(build_subtree([0, 1, 5, 21], [0], [0]))
    (tmp_path / "4-0-0.subtree").write_bytes(build_subtree([0], [[0]], 0))
    (tmp_path / "4-0-0-0.glb").write_bytes(build_rectangle((0, 2), (0, 2), color=GREEN))
    scene = open_scene(path, sse=1000, camera=create_top_camera(1, 1, 100))
    assert match_color(scene.render(), GREEN).any() and not scene.failed


def test_octree_tiles_have_expected_uris_volumes_and_errors(tmp_path):
    tiles = read_root_subtree(write_implicit_tileset(tmp_path, "OCTREE"), build_subtree([0, 7], [1], 0))
    assert tiles.get_references(1) == ["1-0-1-1.glb"] and tiles.geometric_errors.tolist() == [64, 32]
    assert tiles.volumes.centers[1].tolist() == [8, 24, 24]
    assert tiles.volumes.half_extents[1].tolist() == [8, 8, 8]


def test_region_across_the_antimeridian_is_subdivided(tmp_path):
    path = write_implicit_tileset(tmp_path, volume={"region": [3.14, 0.1, -3.14, 0.102, 0, 10]})
    tiles = read_root_subtree(path, build_subtree(1, [0], 0))
    longitudes, latitudes, _ = ellipsoid.to_geodetic(tiles.volumes.centers[1:])
    assert np.sign(longitudes).tolist() == [1, -1, 1, -1] and (np.abs(longitudes) > 3.14).all()
    assert latitudes == pytest.approx([0.1005, 0.1005, 0.1015, 0.1015], abs=1e-6)


def test_subtree_that_declares_billions_of_tiles_is_rejected(tmp_path):
    with pytest.raises(DataError, match="exceeds the limit"):
        read_root_subtree(
            write_implicit_tileset(tmp_path, "OCTREE", subtree_levels=20, levels=20), build_subtree(1, [1], 1)
        )


def test_metadata_overrides_heights_and_errors(corpus):
    def read_root_and_subtree(name):
        file = read_source_file(corpus / "cesiumjs-specs/Metadata" / name)
        root = read_tileset(file, InheritedState())
        [reference] = root.get_references(0)
        return root, reference.read(file.source.read(file.resolve(reference.uri)), InheritedState())

    root, tiles = read_root_and_subtree("ImplicitHeightSemantics")
    assert tiles.volumes.half_extents[-1, 2] < root.volumes.half_extents[0, 2] / 2
    root, tiles = read_root_and_subtree("ImplicitGeometricErrorSemantics")
    assert tiles.geometric_errors[0] != root.geometric_errors[0]


@pytest.mark.parametrize(
    ("token", "longitude", "latitude"),
    [
        ("89c25", -74.0, 40.71),
        ("6b12b", 151.2, -33.87),
        ("47e67", 2.35, 48.86),
        ("60189", 139.75, 35.68),
        ("808f", -122.3, 37.6),
    ],
    ids=["New York", "Sydney", "Paris", "Tokyo", "San Francisco"],
)
def test_s2_cells_contain_known_positions(token, longitude, latitude):
    face, sides = s2.decode_token(token)
    volume = s2.compute_cell_volumes(np.array([[*sides, 0, 100, face]]))
    assert volume.compute_distances(ellipsoid.to_ecef(*np.radians([longitude, latitude]), 50))[0] < 2000
    assert volume.radii[0] < 8e6 * (sides[2] - sides[0])


@pytest.mark.parametrize("key", ["contents", "extension"])
def test_multiple_contents_are_drawn_and_fail_independently(tmp_path, open_scene, key):
    (tmp_path / "a.glb").write_bytes(build_rectangle((0, 16), (0, 32), color=RED))
    (tmp_path / "b.glb").write_bytes(build_rectangle((16, 32), (0, 32), color=GREEN))
    contents = [{"uri": name} for name in ("a.glb", "missing.glb", "b.glb")]
    properties = (
        {"contents": contents}
        if key == "contents"
        else {"extensions": {"3DTILES_multiple_contents": {"content": contents}}}
    )
    scene = open_scene(write_tileset(tmp_path, build_tile(ROOT_VOLUME, **properties)))
    image = scene.render()
    assert match_color(image, RED).any() and match_color(image, GREEN).any()
    assert [failure.tile for failure in scene.failed] == [str(tmp_path / "missing.glb")]


def test_child_is_drawn_only_with_the_camera_in_its_request_volume(tmp_path, open_scene):
    child = build_rectangle_tile(
        (0, 32), (0, 32), color=GREEN, viewerRequestVolume={"sphere": [16, 16, 0, 30]}
    )
    path = write_tileset(
        tmp_path,
        build_rectangle_tile((0, 32), (0, 32), color=RED, error=900, children=[child]),
        refine="REPLACE",
    )
    scene = open_scene(path, camera=create_top_camera(16, 16, 31))
    assert tuple(scene.render()[120, 160, :3]) == RED
    scene.camera = create_top_camera(16, 16, 29)
    assert tuple(scene.render()[120, 160, :3]) == GREEN


def test_corrupt_subtrees_raise_only_data_error(tmp_path):
    path, original = write_implicit_tileset(tmp_path), build_subtree([0, 2, 3], [[0, 2]], [7])
    generator, rejected_count = np.random.default_rng(13), 0
    for _ in range(400):
        corrupted = bytearray(original)
        corrupted[generator.integers(len(corrupted))] = generator.choice(list(b"0129\xff"))
        try:
            read_root_subtree(path, corrupted)
        except DataError:
            rejected_count += 1
    assert 0 < rejected_count < 400
