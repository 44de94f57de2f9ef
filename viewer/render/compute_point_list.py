"""Builds the draw list of a point pass with compute shaders, so that Python does no work for each page.

The *candidates* are all pages of the selected tiles. Three dispatches cull them, sort them stably by draw
method, and write the tables of `draw_list.py` and the indirect commands. Nothing is read back.
"""

from dataclasses import dataclass

import moderngl
import numpy as np

from viewer.content.pages import NO_CHILD
from viewer.core.arrays import Array, Indices, Mask, compute_lengths
from viewer.gpu.resource_pool import ResourcePool
from viewer.gpu.shaders import ShaderInputs
from viewer.render import point_list
from viewer.render.layer_transforms import get_tile_transforms
from viewer.render.point_list import PointDrawParameters
from viewer.render.projection import Projection
from viewer.render.tile_batcher import TileBatcher
from viewer.streaming.selection import Selection
from viewer.style.color_mapping import ColorMapping, ColorMappingKind
from viewer.style.palettes import PALETTE_SIZE

_GROUP_SIZE = 256
_COMMAND_WORD_COUNT = 5 * (1 + point_list.SCATTERED) + point_list.METHOD_COUNT + 1
_TILE_DTYPE = np.dtype(
    [
        *((name, "i4") for name in ("first_candidate", "first_entry", "first_child_slot")),
        *((name, "u4") for name in ("stencil_id_and_receives", "stencil_end", "is_fallback")),
        ("palette_index", "f4"),
    ]
)


@dataclass(frozen=True, eq=False)
class ComputePointList:
    """It is valid until its builder runs again."""

    inputs: ShaderInputs
    commands: moderngl.Buffer
    """The dispatch of the scattered pages, and then a draw for each other method, in 20 bytes each."""
    methods: set[int]
    """The draw methods, up to SCATTERED, that may have pages."""

    def has_method(self, method: int) -> bool:
        return method in self.methods


class ComputeListBuilder:
    def __init__(self, pool: ResourcePool, batcher: TileBatcher) -> None:
        self._gpu, self._pool, self._batcher = pool.gpu, pool, batcher
        self._row_table = pool.create_table((4, "u4"))
        self._transform_table, self._coefficient_table = (pool.create_table((n, "f4")) for n in (4, 2))
        self._buffers: dict[str, moderngl.Buffer] = {}
        self._commands = self._reserve_buffer("list_commands", 4 * _COMMAND_WORD_COUNT)
        self._max_surfel_diameter = pool.add_resource(self._gpu.create_texture((1, 1), 1, "u4"))
        self.diameter_inputs = ShaderInputs(
            {"max_surfel_diameter": self._max_surfel_diameter}, {"MEASURES_SURFELS": 1}
        )
        """They give the largest estimated surfel diameter in the lists of the last projection."""
        self._projection: Projection | None = None
        self._candidate_key: object = None
        self._candidate_count = 0
        self._candidate_inputs = self._table_inputs = ShaderInputs()

    def build_list(
        self,
        parameters: PointDrawParameters,
        selection: Selection,
        rows: Indices,
        receives_shadows: Mask,
        has_stencil: bool,
    ) -> ComputePointList | None:
        """List the pages of `rows` of `selection`. Return None if none is resident."""
        view, color_mapping, batcher = parameters.projection.view, parameters.color_mapping, self._batcher
        key = (
            *(selection, rows.tobytes(), receives_shadows.tobytes(), batcher.page_table.revision),
            color_mapping and color_mapping.name,
            {layer: transform.tobytes() for layer, transform in batcher.tree.layer_transforms.items()},
        )
        if key != self._candidate_key:
            self._upload_candidates(selection, rows, receives_shadows, color_mapping)
            self._candidate_key = key
        if not self._candidate_count:
            return None
        if parameters.surfel_inputs and parameters.projection is not self._projection:
            self._projection = parameters.projection
            self._max_surfel_diameter.write(bytes(4))
        inputs = (
            parameters.point_inputs
            | batcher.style_binder.upload_style(view, selection, color_mapping)
            | batcher.page_store_inputs
            | self._table_inputs
        )
        self._run_passes(parameters, inputs, has_stencil)
        return ComputePointList(inputs, self._commands, self._list_possible_methods(parameters))

    def _run_passes(self, parameters: PointDrawParameters, inputs: ShaderInputs, has_stencil: bool) -> None:
        view, color_mapping = parameters.projection.view, parameters.color_mapping
        low, high = color_mapping.value_range if color_mapping else (0, 1)
        uniforms = {
            "page_records": self._batcher.page_records.buffer,
            "view_frame": view.axes.ravel().tolist() + view.origin.tolist(),
            "diameter_to_spacing_ratio": parameters.diameter_to_spacing_ratio,
            "has_stencil": has_stencil,
            "method_limits_px": tuple(parameters.get_method_limits(self._gpu.device)),
            "decimation_limits": (
                point_list.MAX_DECIMATED_SPACING_PX * parameters.decimates,
                point_list.DECIMATED_DENSITY,
            ),
            "min_diameter_px": parameters.min_diameter_px,
            "value_to_palette": (low, (PALETTE_SIZE - 1) / (high - low)),
        }
        defines = inputs.defines | {"DRAWS_SURFELS": parameters.surfel_inputs is not None}
        inputs = ShaderInputs(inputs.uniforms | self._candidate_inputs.uniforms | uniforms, defines)
        group_count = -(-self._candidate_count // _GROUP_SIZE)
        self._gpu.dispatch_compute("point_list_classify.comp", group_count, inputs)
        self._gpu.dispatch_compute("point_list_scan.comp", 1, ShaderInputs(inputs.uniforms))
        self._gpu.dispatch_compute("point_list_write.comp", group_count, inputs)

    def _list_possible_methods(self, parameters: PointDrawParameters) -> set[int]:
        limits, max_px = parameters.get_method_limits(self._gpu.device), parameters.max_diameter_px

        def select_method(diameter_px: float) -> int:
            if diameter_px < limits.sprite_px:
                return point_list.SCATTERED
            return point_list.SPRITES if diameter_px < limits.sprite_quad_px else point_list.SPRITE_QUADS

        diameters_px = [min(parameters.default_diameter_px, max_px)]
        if not parameters.is_size_fixed:
            diameters_px += [0] if parameters.surfel_inputs else [0, limits.sprite_px, max_px]
        return {
            *map(select_method, diameters_px),
            *(point_list.SURFEL_METHODS if parameters.surfel_inputs else ()),
        }

    def _upload_candidates(
        self, selection: Selection, rows: Indices, receives_shadows: Mask, color_mapping: ColorMapping | None
    ) -> None:
        """Upload the records of the tiles and their child slots, which do not depend on the view."""
        tree, tiles = self._batcher.tree, selection.tiles[rows]
        first_entries, page_counts = self._batcher.page_table.get_entry_ranges(tiles)
        self._candidate_count = count = int(page_counts.sum())
        if not count:
            return
        self._batcher.page_records.upload_tiles(tiles)
        records = np.empty(len(rows), _TILE_DTYPE)
        records["first_candidate"], records["first_entry"] = page_counts.cumsum() - page_counts, first_entries
        records["first_child_slot"] = selection.child_slot_starts[rows] - NO_CHILD
        records["stencil_id_and_receives"] = (selection.stencil_ids << 1 | receives_shadows)[rows]
        records["stencil_end"], records["is_fallback"] = (
            selection.stencil_ends[rows],
            selection.fallback_levels[rows],
        )
        records["palette_index"] = -1
        if color_mapping and color_mapping.kind == ColorMappingKind.BY_TILE:
            records["palette_index"] = color_mapping.get_palette_indices(tree, tiles)
        self._write_buffer("tile_records", records)
        slot_columns = *point_list.compute_slot_spacings(selection), selection.is_gap
        self._write_buffer("child_slot_records", np.column_stack(slot_columns))
        self._reserve_buffer("candidate_keys", 4 * count)
        self._reserve_buffer("group_offsets", 4 * point_list.METHOD_COUNT * -(-count // _GROUP_SIZE))

        self._row_table.reserve(2 * count)
        self._table_inputs = ShaderInputs({"draw_list": self._row_table.textures[0]})
        if color_mapping:
            self._coefficient_table.reserve(count)
            self._table_inputs |= ShaderInputs(
                {"page_palette_coefficients": self._coefficient_table.textures[0]}
            )
        if (transforms := get_tile_transforms(tree, tiles)) is not None:
            scales = np.repeat(compute_lengths(transforms[..., 0]), 4).reshape(-1, 1, 4)
            self._write_buffer("placement_records", np.concatenate([transforms, scales], axis=1))
            self._transform_table.reserve(3 * count)
            uniforms = {"page_transforms": self._transform_table.textures[0]}
            self._table_inputs |= ShaderInputs(uniforms, {"LAYER_TRANSFORMS": 1})
        self._candidate_inputs = ShaderInputs(dict(self._buffers)).with_uniforms(
            candidate_count=count,
            tile_count=len(rows),
            max_surfel_diameter=self._max_surfel_diameter,
            row_image=self._row_table.textures[0],
            transform_image=self._transform_table.textures[0],
            coefficient_image=self._coefficient_table.textures[0],
        )

    def _write_buffer(self, name: str, values: Array) -> None:
        """The buffer gets new storage, so that the write does not wait for a frame that still reads it."""
        buffer = self._reserve_buffer(name, 1)
        buffer.orphan(values.nbytes)
        buffer.write(np.ascontiguousarray(values))

    def _reserve_buffer(self, name: str, byte_count: int) -> moderngl.Buffer:
        if name not in self._buffers:
            self._buffers[name] = self._pool.add_resource(
                self._gpu.ctx.buffer(reserve=byte_count, dynamic=True)
            )
        elif self._buffers[name].size < byte_count:
            self._buffers[name].orphan(byte_count * 3 // 2)
        return self._buffers[name]
