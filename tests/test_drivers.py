"""Tests that images are the same on every driver."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import moderngl
import numpy as np
import pytest

from tests.builders import build_point_cloud, build_point_grid
from tests.mesh_builders import build_material, build_rectangle
from tests.splat_builders import build_splat_glb, create_random_gaussians
from viewer import Camera, Placement
from viewer.gpu import shaders
from viewer.render import points

_EXTENSIONS_AFTER_4_1 = (
    "compute_shader shader_storage_buffer_object clip_control multi_draw_indirect shader_image_load_store "
    "base_instance stencil_texturing"
)
# The limits that OpenGL 3.3 guarantees. Mesa allows more, even with a version override.
_MAX_TEXTURE_UNITS, _MAX_UNIFORM_VECTORS, _MAX_VARYING_VECTORS = 16, 256, 15
_MATRIX_COLUMNS = {"8b5a": 2, "8b5b": 3, "8b5c": 4}


def render_all_features(open_scene, tmp_path, placement=None, **options):
    extent = (-9, 9)
    contents = {
        "points.pnts": build_point_cloud(build_point_grid(extent, extent, 0, 0.1)),
        "splats.glb": build_splat_glb(create_random_gaussians(100)),
        "wall.glb": build_rectangle(extent, extent, 2),
        "glass.glb": build_rectangle(
            extent, extent, 4, material=build_material((0, 0, 255), 0.5, alphaMode="BLEND")
        ),
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    features = {"shadows": "on", "edl": True, "ground": True, "wireframe": True, "bounding_volumes": True}
    style = {"clip": "0,0,0,0,0,200", "hide_classes": "7", "color_by": "height"}
    scene = open_scene(
        *(tmp_path / name for name in contents), sightline="0,0,8,30", **features | style | options
    )
    scene.layers[0].placement = placement
    return scene.render()


def test_both_point_rasterizers_give_same_demo_image(open_scene, limit_device, has_compute):
    if not has_compute:
        pytest.skip("this driver has no compute shaders")
    compute_scene = open_scene(size=(640, 360), shadows="on", edl=True)
    limit_device(has_compute=False)
    gl_points_scene = open_scene(size=(640, 360), shadows="on", edl=True)
    overview = compute_scene.camera
    close_up = Camera(
        0.25 * overview.position + 0.75 * compute_scene.site.centre, overview.direction, overview.up
    )
    for compute_scene.camera in (overview, close_up):
        gl_points_scene.camera = compute_scene.camera
        first, second = compute_scene.render().astype(int), gl_points_scene.render()
        assert first.std(axis=(0, 1))[:3].min() > 20
        assert (np.abs(first - second).max(axis=2) > 2).mean() < 0.002


@pytest.mark.skipif(sys.platform != "linux", reason="simulating older drivers needs Mesa's overrides")
@pytest.mark.parametrize("version", ["3.3", "4.1"])
def test_render_tests_pass_on_older_opengl(version):
    overrides = {
        "TILEVIEW_DEVICE": "llvmpipe",
        "MESA_GL_VERSION_OVERRIDE": version,
        "MESA_GLSL_VERSION_OVERRIDE": version.replace(".", "") + "0",
        "MESA_EXTENSION_OVERRIDE": " ".join(f"-GL_ARB_{name}" for name in _EXTENSIONS_AFTER_4_1.split()),
    }
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-qxrs",
        "-p",
        "no:cacheprovider",
        Path(__file__).parent / "render",
    ]
    result = subprocess.run(command, env=os.environ | overrides, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert "no compute shaders" in result.stdout


@pytest.mark.skipif(not shutil.which("glslangValidator"), reason="needs glslangValidator")
@pytest.mark.parametrize("placement", [None, Placement(turn=(10, 0, 0))], ids=["unplaced", "placed"])
def test_shaders_are_standard_glsl_within_minimum_limits(
    open_scene, limit_device, each_rasterizer, monkeypatch, tmp_path, placement
):
    compiled_sources = []

    def record_sources(method, stages):
        build = getattr(moderngl.Context, method)

        def build_and_record(ctx, *sources):
            compiled_sources.append(dict(zip(stages, sources, strict=True)))
            return build(ctx, *sources)

        monkeypatch.setattr(moderngl.Context, method, build_and_record)

    record_sources("program", ["vert", "frag"])
    record_sources("compute_shader", ["comp"])
    # On llvmpipe, running a shader takes much longer than compiling it.
    monkeypatch.setattr(moderngl.VertexArray, "render", lambda *_, **__: None)
    monkeypatch.setattr(moderngl.ComputeShader, "run", lambda *_: None)
    monkeypatch.setattr(moderngl.ComputeShader, "run_indirect", lambda *_: None)
    monkeypatch.setattr(moderngl.VertexArray, "render_indirect", lambda *_, **__: None)
    limit_device(is_software=False)
    # This is the largest cache, with the most textures, on a device that has the minimum of texture units.
    render_all_features(open_scene, tmp_path, placement, gpu_memory=4096)
    if placement and any("comp" in sources for sources in compiled_sources):
        monkeypatch.setattr(points, "MIN_COMPUTE_LIST_POINTS", 0)
        render_all_features(open_scene, tmp_path, placement, gpu_memory=4096)

    assert len(compiled_sources) > 10
    for sources in compiled_sources:
        for stage, source in sources.items():
            (tmp_path / f"shader.{stage}").write_text(source, "utf-8")
        command = ["glslangValidator", "-l", "-q", *(f"shader.{stage}" for stage in sources)]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout
        uniforms = re.findall(r"offset -1, type (\w{4}), size (\d+)", result.stdout)  # A block has no type.
        assert (
            sum(int(size) * _MATRIX_COLUMNS.get(glsl_type, 1) for glsl_type, size in uniforms)
            <= _MAX_UNIFORM_VECTORS
        )
        command = ["glslangValidator", "-E", *(f"shader.{stage}" for stage in sources)]
        preprocessed = subprocess.check_output(command, cwd=tmp_path, text=True)
        samplers = set(re.findall(r"uniform \w*sampler\w+ (\w+)", preprocessed))
        assert samplers or "texelFetch" not in preprocessed
        assert len(samplers) < _MAX_TEXTURE_UNITS  # Unit 0 is reserved.
        assert (
            len(re.findall(r"^(?:flat )?out ", sources.get("vert", ""), re.MULTILINE)) <= _MAX_VARYING_VECTORS
        )


def edit_shader_sources(monkeypatch, edit):
    for method in ("program", "compute_shader"):
        build = getattr(moderngl.Context, method)
        monkeypatch.setattr(
            moderngl.Context, method, lambda ctx, *sources, build=build: build(ctx, *map(edit, sources))
        )


def keep_uniforms_active(source):
    """Make main() depend on every declared uniform, through a condition that is always true."""
    reads = []

    def mark_declaration(match):
        glsl_type, name, length = match.groups()
        value = f"{name}[{length} - 1]" if length else name
        if "sampler" in glsl_type or "image" in glsl_type:
            value = f"textureSize({name}, 0)" if "sampler" in glsl_type else f"imageSize({name})"
        reads.append(f"#ifdef DECLARES_{name}\n total += float({value});\n#endif\n")
        return f"{match[0]}\n#define DECLARES_{name}\n"

    source = re.sub(r"uniform (\w+) (\w+)(?:\[(\w+)\])?;", mark_declaration, source)
    main = f"void main() {{\n float total = 0.0;\n{''.join(reads)} if (total != -1234.5) run_main();\n}}\n"
    return source.replace("void main()", "void run_main()") + main


@pytest.mark.parametrize("is_software", [True, False])
def test_images_are_unchanged_if_unused_uniforms_stay_active(
    open_scene, limit_device, each_rasterizer, monkeypatch, tmp_path, is_software
):
    def render_scenes():
        full_image = render_all_features(open_scene, tmp_path, size=(96, 64))
        paths = (tmp_path / name for name in ("points.pnts", "splats.glb"))
        return [full_image, *(open_scene(path, size=(96, 64), shadows="on").render() for path in paths)]

    limit_device(is_software=is_software)
    expected, absent_inputs = render_scenes(), set()
    edit_shader_sources(monkeypatch, keep_uniforms_active)
    monkeypatch.setattr(shaders, "report_absent_input", absent_inputs.add)
    assert np.abs(np.array(render_scenes(), int) - expected).max() <= 1
    assert {"shadow_atlas", "splat_shadow_atlas", "stencil", "hidden_classes"} <= absent_inputs


def test_pixel_is_empty_if_point_passes_disagree(
    open_scene, has_compute, limit_device, monkeypatch, tmp_path
):
    if not has_compute:
        pytest.skip("this driver has no compute shaders")
    limit_device(is_software=False)
    (path := tmp_path / "points.pnts").write_bytes(
        build_point_cloud(build_point_grid((-9, 9), (-9, 9), 0, 0.02))
    )
    assert (open_scene(path, background="transparent").render()[..., 3] > 0).mean() > 0.1
    edit_shader_sources(monkeypatch, lambda source: source.replace("key == fetch", "key + 256u == fetch"))
    assert (open_scene(path, background="transparent").render()[..., 3] > 0).mean() < 0.001
