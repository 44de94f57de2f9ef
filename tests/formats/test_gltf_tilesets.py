"""Tests 3D Tiles 2.0 tilesets and subtrees."""

import json

import numpy as np
import pytest

from tests.builders import GREEN, RED, build_glb, create_top_camera, sample_colors
from tests.formats.helpers import read_with_diagnostics
from tests.gltf_builders import (
    append_buffer_view,
    build_gltf_subtree_parts,
    build_gltf_tileset,
    build_implicit_root,
    build_tile_node,
)
from tests.mesh_builders import build_rectangle
from viewer.core.errors import DataError
from viewer.formats.tiles import InheritedState
from viewer.geo import ellipsoid
from viewer.transport.source import Source

GEOSPATIAL_CRS = {"EXT_geospatial_crs": {"format": "wkid"}}


def test_a_local_tileset_is_y_up_through_external_and_embedded_assets(tmp_path, open_scene, tileview):
    (tmp_path / "red.glb").write_bytes(build_rectangle((-2, 2), (-2, 2), color=RED))
    inner = build_gltf_tileset([build_tile_node(externalAsset=0, translation=[0, 0, -10])], ["unused"])
    binary, view_index = append_buffer_view(inner, b"", build_rectangle((-2, 2), (-2, 2), color=GREEN))
    inner |= {"buffers": [{}], "files": [{"bufferView": view_index}]}
    (tmp_path / "inner.tileset.glb").write_bytes(build_glb(inner, binary))
    hidden = {"KHR_node_visibility": {"visible": False}}
    nodes = [
        build_tile_node(500, externalAsset=0, children=[1, 2]),
        build_tile_node(100, externalAsset=1, translation=[10, 0, 0]),
        build_tile_node(externalAsset=0, translation=[-10, 0, 0], extensions=hidden),
    ]
    path = tmp_path / "root.tileset.gltf"
    path.write_text(json.dumps(build_gltf_tileset(nodes, ["red.glb", "inner.tileset.glb"])))
    scene = open_scene(path, camera=create_top_camera())
    colors = sample_colors(scene, scene.render(), [[0, 0, 0], [10, 10, 0], [-10, 0, 0]])
    assert colors.tolist() == [list(RED), list(GREEN), [0, 0, 0]] and not scene.failed
    assert json.loads(tileview("check", path, "--json").stdout)["errors"] == 0


def test_a_georeferenced_tile_has_minus_x_east_and_an_unscaled_error(tmp_path):
    georeference = {"EXT_georeference": {"longitude": 90, "latitude": 0, "height": 5}}
    node = build_tile_node(7, scale=[2, 2, 2], extensions=georeference)
    tileset, _ = read_with_diagnostics(
        tmp_path, build_glb(build_gltf_tileset([node], extensions=GEOSPATIAL_CRS))
    )
    # At this position east is -x, up is +y and north is +z, as in glTF.
    assert np.allclose(
        tileset.transforms[0, :3], [[2, 0, 0, 0], [0, 2, 0, ellipsoid.RADIUS + 5], [0, 0, 2, 0]]
    )
    assert tileset.geometric_errors.tolist() == [7]


@pytest.mark.parametrize(
    ("shape", "inside", "outside"),
    [
        ({"type": "box", "box": {"size": [2, 4, 6]}}, [10.9, 1.9, 2.9], [10, 2.1, 0]),
        ({"type": "sphere", "sphere": {"radius": 3}}, [12.9, 0, 0], [13.1, 0, 0]),
        (
            {"extensions": {"3DTILES_shape_cylinder_region": {"maximumRadius": 3, "height": 2}}},
            [12.9, 0, 0],
            [10, 1.1, 0],
        ),
        (
            {
                "extensions": {
                    "3DTILES_shape_ellipsoid_region": {"minimumHeight": 0, "maximumHeight": 9}
                    | {
                        f"{end}imum{axis}itude": sign * 1e-4
                        for end, sign in (("min", -1), ("max", 1))
                        for axis in ("Long", "Lat")
                    }
                }
            },
            [ellipsoid.RADIUS + 5, 0, 0],
            [ellipsoid.RADIUS + 5, 999, 0],
        ),
    ],
    ids=["box", "sphere", "cylinder", "region"],
)
def test_shapes_become_bounding_volumes(tmp_path, shape, inside, outside):
    node = build_tile_node(boundingVolume={"shape": 0, "translation": [10, 0, 0]})
    tileset, _ = read_with_diagnostics(
        tmp_path, build_glb(build_gltf_tileset([node], shapes=[shape], extensions=GEOSPATIAL_CRS))
    )
    assert [
        tileset.volumes.compute_distances(np.array(position))[0] > 0 for position in (inside, outside)
    ] == [
        False,
        True,
    ]


def test_implicit_tiles_subdivide_right_then_forward(tmp_path):
    tileset, _ = read_with_diagnostics(
        tmp_path, build_glb(build_gltf_tileset([build_implicit_root(scale=[2, 2, 2])]))
    )
    [reference] = tileset.get_references(0)
    attributes = {
        "TILE_GEOMETRIC_ERROR": np.arange(5, dtype="f4"),
        "TILE_REFINE": np.array([1, 0, 0, 0, 1], "u1"),
    }
    (tmp_path / reference.uri).write_bytes(build_glb(*build_gltf_subtree_parts(0b00100, **attributes)))
    file = Source(path := tmp_path / reference.uri).read(path.as_uri())
    tiles = reference.read(file, InheritedState(tileset.transforms[0], up_axis=tileset.up_axis))
    assert tiles.has_content.tolist() == [False, False, True, False, False]
    assert tiles.get_references(2) == ["1-1-0.glb"]
    # The tile at right = 1, forward = 0 is at glTF's -x and -z, which is +y once z is up.
    assert np.allclose(tiles.volumes.centers[2], [-20, 40, 0])
    assert tiles.geometric_errors.tolist() == [0, 1, 2, 3, 4]
    assert tiles.is_additive.tolist() == [False, True, True, True, False]


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (
            build_gltf_tileset([build_tile_node()], extensions={"3DTILES_tileset_voxels": {}}),
            "voxel tilesets",
        ),
        (build_gltf_tileset([build_implicit_root("{tileId}.glb")]), "such as {tileId}, are not supported"),
        (build_gltf_tileset([build_tile_node(children=[0])]), "node 0 is in a cycle"),
        (build_gltf_tileset([build_tile_node(externalAsset=3)]), "external asset 3"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unsupported_or_invalid_tileset_reports_its_cause(tmp_path, document, cause):
    with pytest.raises(DataError, match=cause):
        read_with_diagnostics(tmp_path, build_glb(document))
