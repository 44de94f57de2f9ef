"""Rasterizes meshes into the G-buffer, the color buffer, a depth map or the translucency buffer."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import groupby
from typing import Any

import moderngl
import numpy as np

from viewer.core.arrays import Floats, Indices, Mask, compute_lengths
from viewer.formats.meshes import MapType
from viewer.geo.view import View
from viewer.gpu import raw
from viewer.gpu.gpu import Gpu
from viewer.gpu.mesh_store import Drawable
from viewer.gpu.shaders import ShaderInputs, bind_uniforms
from viewer.render.accumulation import Sample
from viewer.render.layer_transforms import get_tile_transforms, transform_positions
from viewer.render.mesh_lighting import get_mesh_lighting_inputs
from viewer.render.projection import Projection
from viewer.render.tile_batcher import TileBatcher
from viewer.streaming.capture_layers import CaptureLayers
from viewer.streaming.frame_plan import FramePlan
from viewer.streaming.selection import Selection
from viewer.style.color_mapping import ColorMapping, maps_meshes

# A blended surface casts a full shadow where its alpha is at least this, and none elsewhere.
_MIN_CASTER_ALPHA = 0.5
# The transparent parts of a blended texture are discarded, so that they use no depth peeling layer.
_MIN_BLENDED_ALPHA = 0.5 / 255
# llvmpipe sets up triangles on the calling thread, and its other threads rasterize only what was flushed.
_TRIANGLES_PER_FLUSH = 15_000
_UNTEXTURED_FLAG, _CAPTURE_FLAG = 1, 2
_MAP_UNIFORMS = {map_type: f"{map_type.name.lower()}_map" for map_type in MapType}

type _DrawCall = tuple[int, Drawable, Floats | None]
"""A row of the selection, one of its tile's drawables, and the box to which that is clipped, if any."""


class MeshOutput(Enum):
    GBUFFER = auto()
    UNLIT = auto()
    DEPTH = auto()
    BLENDED = auto()


@dataclass(frozen=True, eq=False)
class MeshDrawParameters:
    output: MeshOutput
    projection: Projection
    target: moderngl.Framebuffer
    shader_inputs: ShaderInputs = field(default_factory=ShaderInputs)
    plan: FramePlan | None = None
    """The frame that is drawn, for an output with colors."""
    sample: Sample = field(default_factory=Sample)
    omitted_captures: CaptureLayers | None = None
    """The layers whose baked meshes are not drawn."""

    @property
    def color_mapping(self) -> ColorMapping | None:
        return self.plan.color_mapping if self.plan and maps_meshes(self.plan.color_mapping) else None


class MeshRasterizer:
    def __init__(self, gpu: Gpu, batcher: TileBatcher) -> None:
        self._gpu, self._batcher, self._tree = gpu, batcher, batcher.tree
        self._white_texture = gpu.ctx.texture((1, 1), 4, b"\xff" * 4)

    def draw_tiles(
        self, parameters: MeshDrawParameters, selection: Selection, rows: Indices, receives_shadows: Mask
    ) -> None:
        """Draw the meshes in `rows` of `selection`. The caller enables the depth test or blending."""
        tree, view, output = self._tree, parameters.projection.view, parameters.output
        is_blended, is_caster = output == MeshOutput.BLENDED, output == MeshOutput.DEPTH
        rows = rows[tree.has_meshes[selection.tiles[rows]]]
        omits_baked = (parameters.omitted_captures or CaptureLayers()).contains_tiles(tree, selection.tiles)
        rows = rows[~(omits_baked & tree.is_fully_baked[selection.tiles])[rows]]
        if is_blended:
            distances = tree.volumes[selection.tiles[rows]].compute_distances(view.origin)
            rows = rows[np.argsort(distances, kind="stable")]
        # Without a stencil, a fallback tile is drawn once inside the box of each missing child.
        is_clipped = (selection.fallback_levels > 0) & (output != MeshOutput.GBUFFER)
        for batch_rows in self._batcher.iter_row_batches(selection, rows):
            draw_calls = [
                (row, drawable, box)
                for row, tile in zip(batch_rows.tolist(), selection.tiles[batch_rows].tolist(), strict=True)
                for drawable in self._batcher.get_drawables(tile)
                if is_caster or (drawable.alpha_mode == "BLEND") == is_blended
                if not (drawable.is_baked and omits_baked[row])
                for box in (self._iter_gap_boxes(view, selection, row) if is_clipped[row] else [None])
            ]
            if draw_calls:
                self._submit_draw_calls(parameters, selection, draw_calls, receives_shadows)

    def _submit_draw_calls(
        self,
        parameters: MeshDrawParameters,
        selection: Selection,
        draw_calls: list[_DrawCall],
        receives_shadows: Mask,
    ) -> None:
        view, color_mapping = parameters.projection.view, parameters.color_mapping
        is_caster = parameters.output == MeshOutput.DEPTH
        rows, drawables, boxes = map(list, zip(*draw_calls, strict=True))
        origins = np.array([drawable.origin for drawable in drawables])
        inputs = self._batcher.style_binder.upload_style(view, selection, color_mapping)
        # `shaders/include/mesh.glsl` declares the layout of a row.
        draw_data = np.zeros((len(draw_calls), 24), np.float32)
        if (transforms := get_tile_transforms(self._tree, selection.tiles[rows])) is not None:
            origins, draw_data[:, 12:] = transform_positions(transforms, origins), transforms.reshape(-1, 12)
            inputs = inputs.with_defines(LAYER_TRANSFORMS=1)
        draw_data[:, :3] = origins = view.to_view(origins)
        draw_data[:, 3] = [_get_alpha_cutoff(drawable, is_caster) for drawable in drawables]
        draw_data[:, 4], draw_data[:, 5] = selection.stencil_ids[rows], selection.stencil_ends[rows]
        draw_data[:, 6] = receives_shadows[rows]
        # A color mapping replaces the lighting that is baked into a texture, so the mesh must be lit.
        draw_data[:, 7] = [bool(color_mapping) or not drawable.is_unlit for drawable in drawables]
        if color_mapping:
            draw_data[:, 8] = color_mapping.get_palette_indices(self._tree, selection.tiles[rows])
        if parameters.plan:
            self._write_materials(draw_data, parameters.plan, selection.tiles[rows], drawables)

        inputs = inputs.with_defines(CLIPS_TO_GAP=any(box is not None for box in boxes))
        order = np.arange(len(draw_calls))
        # Opaque surfaces in this order make the most of an early depth test.
        if parameters.output in (MeshOutput.BLENDED, MeshOutput.UNLIT):
            order = np.argsort(compute_lengths(origins), kind="stable")
        applies_maps = not (is_caster or color_mapping)
        variants = [(applies_maps and each.map_factors is not None, each.is_plain) for each in drawables]
        if parameters.output != MeshOutput.BLENDED:
            order = np.array(sorted(order.tolist(), key=variants.__getitem__))
        for (has_maps, is_plain), indices in groupby(order.tolist(), variants.__getitem__):
            program = self._bind_program(
                parameters, inputs.with_defines(MATERIAL_MAPS=has_maps, IS_PLAIN=is_plain)
            )
            parameters.target.use()
            self._draw_run(program, draw_calls, draw_data, indices, culls_back_faces=not is_caster)

    def _write_materials(
        self, draw_data: Floats, plan: FramePlan, tiles: Indices, drawables: list[Drawable]
    ) -> None:
        """Fill the material columns of `draw_data`, which has a row for each of `tiles` and `drawables`."""
        if maps_meshes(plan.color_mapping):
            # A highlight would distort the mapped color, and the facets of a capture are not edges.
            draw_data[:, 10] = 1
            draw_data[:, 11] = [_UNTEXTURED_FLAG * (not drawable.is_baked) for drawable in drawables]
            return
        draw_data[:, 9:12] = [
            (each.metallic, each.roughness, _UNTEXTURED_FLAG * each.is_untextured) for each in drawables
        ]
        if plan.capture_layers.keys:
            is_capture = plan.capture_layers.contains_tiles(self._tree, tiles)
            is_capture &= [drawable.is_baked for drawable in drawables]
            draw_data[is_capture, 11] = _CAPTURE_FLAG
            draw_data[is_capture, 6] *= plan.has_capture_maps or plan.capture_layers.is_self_shadowed

    def _draw_run(
        self,
        program: moderngl.Program,
        draw_calls: list[_DrawCall],
        draw_data: Floats,
        indices: Iterator[int],
        culls_back_faces: bool,
    ) -> None:
        """Issue the `draw_calls` at `indices` with `program`, whose shared uniforms are set."""
        ctx = self._gpu.ctx
        uniforms: dict[str, Any] = {name: program[name] for name in program}
        data_uniform, box_uniform, factors_uniform = (
            uniforms["draw_data"],
            uniforms.get("gap_box"),
            uniforms.get("map_factors"),
        )
        map_units = {key: uniforms[name].value for key, name in _MAP_UNIFORMS.items() if name in uniforms}
        # A driver may trim the unused end of a uniform array.
        draw_data = draw_data[:, : 4 * data_uniform.array_length]
        unflushed_count = 0
        for index in indices:
            _, drawable, box = draw_calls[index]
            data_uniform.write(draw_data[index])
            if box_uniform:
                box_uniform.write(np.zeros((3, 4), np.float32) if box is None else box)
            if factors_uniform and drawable.map_factors is not None:
                factors_uniform.write(drawable.map_factors[: factors_uniform.array_length])
                for map_type, unit in map_units.items():
                    drawable.maps.get(map_type, self._white_texture).use(unit)
            (drawable.texture or self._white_texture).use(0)
            (ctx.enable if drawable.culls_back_faces and culls_back_faces else ctx.disable)(
                moderngl.CULL_FACE
            )
            drawable.draw(program)
            unflushed_count += drawable.triangle_count
            if self._gpu.device.is_software and unflushed_count > _TRIANGLES_PER_FLUSH:
                raw.flush_commands()
                unflushed_count = 0
        ctx.disable(moderngl.CULL_FACE)

    def _bind_program(self, parameters: MeshDrawParameters, inputs: ShaderInputs) -> moderngl.Program:
        """Return the program for `parameters` and `inputs`, with the uniforms that all draw calls share."""
        uniforms: dict[str, Any] = {"clip_near": parameters.projection.clip_near}
        uniforms |= dict.fromkeys(_MAP_UNIFORMS.values(), self._white_texture)
        defines: dict[str, int] = {
            "IS_CASTER": parameters.output == MeshOutput.DEPTH,
            "BLENDED": parameters.output == MeshOutput.BLENDED,
            "HAS_ANISOTROPY": not self._gpu.device.is_software,
            "STENCIL_TEST": False,
            "IN_SLAB": False,
            "WRITES_PEEL_DEPTH": False,
        }
        inputs |= ShaderInputs(uniforms, defines) | parameters.projection.shader_inputs
        inputs |= parameters.sample.shader_inputs
        inputs |= parameters.shader_inputs
        if parameters.plan and parameters.output == MeshOutput.BLENDED:
            inputs |= get_mesh_lighting_inputs(self._tree, parameters.plan)
        program = self._gpu.get_program(("mesh.vert", "mesh.frag"), inputs.defines)
        bind_uniforms(
            program, inputs.uniforms, deferred=("draw_data", "gap_box", "map_factors", "base_texture")
        )
        return program

    def _iter_gap_boxes(self, view: View, selection: Selection, row: int) -> Iterator[Floats]:
        """For each missing child of `row`, yield the 3x4 transform of its box from view space to [-1, 1]."""
        tile = selection.tiles[row]
        children = self._tree.get_children(np.array([tile]))
        is_missing = selection.is_gap[selection.get_child_slots(row, np.arange(len(children)))]
        boxes = self._tree.volumes[children[is_missing]]
        for center, axes, half_extents, rounding_radius in zip(
            boxes.centers, boxes.axes, boxes.half_extents, boxes.rounding_radii, strict=True
        ):
            # A coarse surface deviates from a flat child's box, but must not extend over its neighbors.
            min_extent = min(self._tree.errors[tile], half_extents.max() / 2) + 1e-9
            extents = np.maximum(half_extents + rounding_radius, min_extent)
            transform = np.column_stack([axes @ view.axes.T, axes @ (view.origin - center)])
            yield (transform / extents[:, None]).astype(np.float32)


def _get_alpha_cutoff(drawable: Drawable, is_caster: bool) -> float:
    if drawable.alpha_mode == "BLEND":
        return _MIN_CASTER_ALPHA if is_caster else _MIN_BLENDED_ALPHA
    return drawable.alpha_cutoff if drawable.alpha_mode == "MASK" else -1
