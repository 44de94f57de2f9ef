"""Tests explicit tilesets: transforms, bounding volumes, file variants and invalid input."""

import gzip
import json

import numpy as np
import pytest

import viewer
from tests.builders import (
    BLUE,
    GREEN,
    RED,
    build_box,
    build_glb,
    build_gltf_parts,
    build_grid_tile,
    build_point_cloud,
    build_point_grid,
    build_tile,
    create_top_camera,
    match_color,
    sample_colors,
    write_tileset,
)
from tests.streaming.helpers import load_file_layer
from viewer.geo import ellipsoid

SQUARE = build_box((-10, 10), (-10, 10), (0, 0))
POINTS = build_point_cloud(build_point_grid((-10, 10), (-10, 10), 0, 0.5), GREEN)


def build_transform(x=0, y=0, scale=1):
    return [scale, 0, 0, 0, 0, scale, 0, 0, 0, 0, scale, 0, x, y, 0, 1]


def test_transforms_compose_through_an_external_tileset(tmp_path, open_scene):
    inner = build_grid_tile((-1, 1), (-1, 1), 0, 0.1, RED, transform=build_transform(x=2))
    write_tileset(tmp_path / "sub", inner, "inner.json")
    external_tile = build_tile(
        build_box((0, 4), (-2, 2), (0, 0)), "sub/inner.json", 5, transform=build_transform(y=5, scale=5)
    )
    root = build_tile(
        build_box((-50, 50), (-50, 50), (0, 0)), None, 50, [external_tile], transform=build_transform(x=-30)
    )
    scene = open_scene(write_tileset(tmp_path, root), camera=create_top_camera())
    image = scene.render()
    assert match_color(sample_colors(scene, image, build_point_grid((-25, -15), (0, 10), 0, 1)), RED).all()
    assert match_color(image, RED).sum() < 1.3 * (10 * scene.view.scale / 100) ** 2


@pytest.mark.parametrize("volume_type", ["region", "sphere", "none"])
def test_every_volume_type_frames_data_on_the_globe(tmp_path, open_scene, volume_type):
    center, axes = ellipsoid.to_ecef(2.0, -0.6, 30), ellipsoid.compute_enu_axes(2.0, -0.6)
    volume = {
        "region": {"region": [2 - 2e-6, -0.6 - 2e-6, 2 + 2e-6, -0.6 + 2e-6, 29, 31]},
        "sphere": {"sphere": [*center, 15]},
        "none": None,
    }[volume_type]
    content = build_point_cloud(
        build_point_grid((-10, 10), (-10, 10), 0, 0.25) @ axes, GREEN, RTC_CENTER=center.tolist()
    )
    scene = open_scene(write_tileset(tmp_path, build_tile(volume, content)))
    assert match_color(scene.render(), GREEN).mean() > 0.03
    assert scene.site.axes == pytest.approx(axes, abs=1e-5)


def create_root_editor(edit_root):
    def rewrite_tileset(path):
        document = json.loads(path.read_text())
        edit_root(document["root"])
        path.write_text(json.dumps(document))

    return rewrite_tileset


def create_content_renamer(name, reference):
    def rename_content(path):
        (path.parent / name).parent.mkdir(exist_ok=True)
        (path.parent / "a.pnts").rename(path.parent / name)
        create_root_editor(lambda root: root.update(content={"uri": reference}))(path)

    return rename_content


FILE_VARIANTS = {
    "bom": lambda path: path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes()),
    "gzip": lambda path: [
        file.write_bytes(gzip.compress(file.read_bytes())) for file in path.parent.iterdir()
    ],
    "url": create_root_editor(lambda root: root.update(content={"url": "a.pnts?v=3"})),
    "nulls": create_root_editor(lambda root: root.update(children=None, transform=None, refine="add")),
    "spaces": create_content_renamer("é + b", "é + b"),
    "escapes": create_content_renamer("a b.bin", "a%20b.bin"),
    "backslashes": create_content_renamer("sub/a.pnts", "sub\\..\\sub\\a.pnts"),
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_file_variants_render_the_same_image(tmp_path, open_scene, variant):
    path = write_tileset(tmp_path / "50% of #1", build_tile(SQUARE, ("a.pnts", POINTS)))
    expected = open_scene(path).render()
    FILE_VARIANTS[variant](path)
    assert match_color(expected, GREEN).any()
    assert (open_scene(path.parent).render() == expected).all()


def test_zero_error_tiles_are_drawn_from_a_distance_and_refined_nearby(tmp_path, open_scene):
    leaf = build_grid_tile((-10, 10), (-10, 10), 0, 0.5, BLUE)
    root = build_tile(SQUARE, None, 0, [build_tile(SQUARE, POINTS, 0, [build_tile(SQUARE, None, 0, [leaf])])])
    scene = open_scene(
        write_tileset(tmp_path, root, refine="REPLACE"), sse=16, camera=create_top_camera(height=1e5)
    )
    assert match_color(scene.render(), GREEN).any()
    scene.camera = create_top_camera(height=15)
    assert match_color(scene.render(), BLUE).any()


def test_cycle_of_external_tilesets_is_reported(tmp_path, open_scene):
    write_tileset(tmp_path, build_tile(SQUARE, "tileset.json"), "other.json")
    scene = open_scene(
        write_tileset(tmp_path, build_tile(SQUARE, POINTS, 99, [build_tile(SQUARE, "other.json")]))
    )
    assert match_color(scene.render(), GREEN).any()
    [failure] = scene.failed
    assert "refers to itself" in failure.cause


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("<html>", "not a tileset"),
        ('{"asset": {}, "root": {"geometricError": 1', "truncated"),
        ('{"asset": {}}', "`root`"),
        ('{"root": {"boundingVolume": {"box": [1, 2]}}}', "boundingVolume.box"),
        ('{"root": {"refine": "MERGE"}}', "ADD or REPLACE"),
        ('{"root": ' + '{"children": [' * 5000 + "]}" * 5000 + "}", "nested"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_tileset_reports_its_name_and_cause(tmp_path, text, cause):
    (tmp_path / "tileset.json").write_text(text)
    with pytest.raises(viewer.DataError, match=f"tileset.json: .*{cause}"):
        viewer.open(tmp_path)


def test_corrupt_files_raise_only_specific_data_errors(tmp_path):
    generator, positions = np.random.default_rng(5), build_point_grid((0, 5), (0, 5), 0, 1).astype("f4")
    tileset = write_tileset(
        tmp_path, build_tile(SQUARE, None, 3, [build_tile(SQUARE, POINTS, transform=build_transform())])
    ).read_bytes()
    outcomes = set()
    for original in (
        build_point_cloud(positions),
        build_glb(*build_gltf_parts({"POSITION": positions, "NORMAL": positions})),
        tileset,
    ):
        for _ in range(300):
            corrupted = bytearray(original)
            for offset in generator.integers(min(len(corrupted), 500), size=2):
                corrupted[offset] = generator.choice(list(b'09-e"[\xff\0'))
            (tmp_path / "corrupted").write_bytes(corrupted)
            try:
                layer = load_file_layer(tmp_path / "corrupted")
                outcomes.add(type(layer).__name__)
            except viewer.DataError as error:
                assert "could not be decoded" not in str(error)
                outcomes.add("rejected")
    assert outcomes == {"Layer", "rejected"}
