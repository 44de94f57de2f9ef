"""Tests that a frame drawn without a G-buffer equals the one drawn with it."""

import numpy as np
import pytest

from tests.builders import build_glb, build_point_cloud
from tests.mesh_builders import UNLIT, build_height_field, build_mesh_parts, build_rectangle, encode_image
from viewer import Camera
from viewer.render.unlit import UnlitPass

CAMERA = Camera((3, -30, 14), (0, 2, -1), (0, 0, 1))
TEXTURED = {"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}} | UNLIT


def write_sources(directory, names):
    random = np.random.default_rng(0)
    positions, indices, uvs = build_height_field(random.uniform(-2, 2, (21, 21)))
    image = encode_image(random.integers(40, 255, (16, 16, 3)))
    contents = {
        "capture.glb": build_glb(*build_mesh_parts(positions, TEXTURED, 4, indices, image, TEXCOORD_0=uvs)),
        "points.pnts": build_point_cloud(
            random.uniform(-8, 8, (4000, 3)), random.integers(0, 255, (4000, 3))
        ),
        "model.glb": build_rectangle((-5, 5), (-5, 5), 6, material={}),
    }
    for name in names:
        (directory / name).write_bytes(contents[name])
    return [directory / name for name in names]


def is_drawn_unlit(scene):
    return scene.viewport.renderer.frame_depths.opaque_buffer.color_attachments[0].dtype == "f1"


def render_and_read_positions(scene):
    image = scene.render().astype(int)
    return image, np.array([scene.viewport.read_position(x, 130) for x in range(130, 200, 7)])


@pytest.mark.parametrize(
    ("names", "options", "limits"),
    [
        (["capture.glb"], {"shadows": "on", "edl": True, "background": "sky"}, {}),
        (
            ["capture.glb"],
            {"background": "transparent", "clip": "0,0,0,30,30,0"},
            {"has_clip_control": False},
        ),
        (["capture.glb"], {"camera": Camera((0, 0, 50), (0, 0, -1), (0, 1, 0), ortho_height=50)}, {}),
        (["points.pnts"], {"point_size": "2px", "background": "sky"}, {}),
        (["points.pnts"], {"point_size": "9px", "color_by": "height"}, {"has_compute": False}),
    ],
)
def test_image_and_depths_equal_those_of_gbuffer(
    tmp_path, open_scene, limit_device, monkeypatch, names, options, limits
):
    limit_device(**limits)
    scene = open_scene(*write_sources(tmp_path, names), **{"camera": CAMERA} | options)
    image, positions = render_and_read_positions(scene)
    assert is_drawn_unlit(scene) and image[..., :3].std() > 20
    monkeypatch.setattr(UnlitPass, "is_enabled", lambda *_: False)
    scene.camera = Camera(**vars(scene.camera))
    expected_image, expected_positions = render_and_read_positions(scene)
    assert not is_drawn_unlit(scene)
    assert (np.abs(image - expected_image).max(axis=2) > 1).mean() < 0.0005
    assert positions == pytest.approx(expected_positions, abs=1e-3)


@pytest.mark.parametrize(
    ("names", "options"),
    [
        (["capture.glb", "model.glb"], {}),
        (["capture.glb"], {"color_by": "height"}),
        (["capture.glb"], {"ground": True}),
        (["capture.glb"], {"sightline": "0,0,9,30"}),
        (["points.pnts"], {"edl": True}),
        (["points.pnts"], {"shadows": "on", "sun": "0,-5"}),
    ],
)
def test_frame_with_any_lighting_uses_gbuffer(tmp_path, open_scene, names, options):
    scene = open_scene(*write_sources(tmp_path, names), camera=CAMERA, **options)
    scene.render()
    assert not is_drawn_unlit(scene)
