"""Tests the list of render passes, and several renderers that share their resources."""

from dataclasses import replace

import moderngl
import numpy as np
import pytest

from tests.builders import BLUE, build_box, build_grid_tile, build_tile, create_top_camera, write_tileset
from tests.mesh_builders import build_material, build_rectangle_tile
from tests.splat_builders import build_splat_glb, create_uniform_gaussians
from viewer.render.gbuffer import GBufferPass
from viewer.render.lighting import LightingPass
from viewer.render.render_pass import RenderPass
from viewer.render.renderer import PASS_TYPES, Renderer

INVERT_SHADER = """
#include "gbuffer.glsl"
uniform sampler2D color_buffer;
layout(location = 0) out vec4 color_out;
void main() {
    color_out = texelFetch(color_buffer, ivec2(gl_FragCoord.xy), 0);
#if HAS_GBUFFER
    if (load_surface(ivec2(gl_FragCoord.xy)).depth > 0.0) color_out.rgb = 1.0 - color_out.rgb;
#endif
}
"""


@pytest.fixture
def drawn_scene(tmp_path, open_scene):
    """A scene with points, a blended mesh and a splat at height 9, which has drawn one frame."""
    bounds = build_box((-20, 20), (-20, 20), (0, 12))
    children = [
        build_grid_tile((-20, 20), (-20, 20), 0, 0.2),
        build_rectangle_tile((5, 15), (5, 15), 4, material=build_material(BLUE, 0.5, alphaMode="BLEND")),
        build_tile(bounds, build_splat_glb(create_uniform_gaussians([[0, 0, 9]], BLUE, 1))),
    ]
    path = write_tileset(tmp_path, build_tile(bounds, None, 99, children))
    scene = open_scene(path, camera=create_top_camera(height=60), shadows="on")
    scene.render()
    with scene.engine.resources.gpu.make_current():
        yield scene


def count_gl_objects():
    from OpenGL import GL  # The viewer must configure PyOpenGL before this import.

    functions = GL.glIsTexture, GL.glIsBuffer, GL.glIsFramebuffer, GL.glIsRenderbuffer, GL.glIsQuery
    return [sum(map(is_object, range(1, 1000))) for is_object in functions]


def test_added_pass_reads_earlier_outputs_and_replaces_color_buffer(drawn_scene, tmp_path):
    shader_path = tmp_path / "invert.frag"
    shader_path.write_text(INVERT_SHADER)

    class InvertPass(RenderPass):
        inputs = ("gbuffer", "color_buffer")
        outputs = ("color_buffer",)

        def is_enabled(self, context):
            return not context.plan.is_coarse

        def execute(self, context):
            target = self.pool.get_target("inverted", context.plan.view.size, 4, "f1")
            target.use()
            self.gpu.ctx.enable_only(moderngl.NOTHING)
            self.gpu.draw_fullscreen(str(shader_path), context.get_shader_inputs(*self.inputs))
            context.set_output("color_buffer", target)

    renderer = Renderer(drawn_scene.engine.resources, [*PASS_TYPES, InvertPass])
    renderer.draw_frame(drawn_scene.viewport.plan)
    original, inverted = drawn_scene.viewport.renderer.read_image(), renderer.read_image()
    assert np.array_equal(inverted[80:160, 120:200, :3], 255 - original[80:160, 120:200, :3])
    assert np.array_equal(inverted[:, :20], original[:, :20])
    renderer.draw_frame(replace(drawn_scene.viewport.plan, is_coarse=True))
    assert np.array_equal(renderer.read_image()[120, 160], original[120, 160])


def test_pass_whose_input_is_no_earlier_output_is_rejected(drawn_scene):
    pass_types = [pass_type for pass_type in PASS_TYPES if pass_type is not GBufferPass]
    pass_types.insert(pass_types.index(LightingPass), GBufferPass)
    with pytest.raises(ValueError, match=r"ReliefPass.inputs has \['gbuffer'\]"):
        Renderer(drawn_scene.engine.resources, pass_types)


@pytest.mark.usefixtures("each_rasterizer")
def test_renderers_of_different_sizes_keep_their_own_targets(drawn_scene, monkeypatch):
    first, first_plan = drawn_scene.viewport.renderer, drawn_scene.viewport.plan
    second = Renderer(first.resources)
    second_view = replace(first_plan.view.reduce_resolution(2), origin=np.array([10.0, 0, 60]))
    second_plan = replace(first_plan, view=second_view)
    expected_image = first.read_image()
    second.draw_frame(second_plan)
    redraw_counts = first.shadow_maps.redraw_count, second.shadow_maps.redraw_count
    monkeypatch.setattr(moderngl.Context, "framebuffer", lambda *_, **__: pytest.fail("a reallocation"))
    first.draw_frame(first_plan)
    second.draw_frame(second_plan)
    assert (first.shadow_maps.redraw_count, second.shadow_maps.redraw_count) == redraw_counts
    assert np.array_equal(first.read_image(), expected_image) and second.read_image().shape == (120, 160, 4)
    assert first.read_position(0.5, 0.5) == pytest.approx([0, 0, 9], abs=0.01)
    assert first.read_position(0.4, 0.5)[2] == pytest.approx(0, abs=0.01)
    assert second.read_position(0.5, 0.5) == pytest.approx([10, 0, 0], abs=0.01)


@pytest.mark.usefixtures("each_rasterizer")
def test_release_frees_all_objects_of_renderer_and_leaves_others_working(drawn_scene):
    expected_counts, expected_image = count_gl_objects(), drawn_scene.viewport.renderer.read_image()
    renderer = Renderer(drawn_scene.engine.resources)
    renderer.draw_frame(drawn_scene.viewport.plan)
    assert np.array_equal(renderer.read_image(), expected_image)
    assert count_gl_objects() != expected_counts
    renderer.release()
    assert count_gl_objects() == expected_counts
    assert np.array_equal(drawn_scene.render(), expected_image)
