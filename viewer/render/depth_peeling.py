"""Blends meshes in per-pixel depth order, by peeling them into depth slabs that hold one surface each."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise

import moderngl
import numpy as np

from viewer.core.arrays import Indices
from viewer.gpu.gpu import Attachment
from viewer.gpu.resource_pool import ResourcePool
from viewer.gpu.shaders import ShaderInputs
from viewer.render.meshes import MeshDrawParameters, MeshRasterizer
from viewer.render.splat_quads import FRONT_TO_BACK
from viewer.streaming.frame_plan import FramePlan

# Each peeled layer draws the meshes twice. Surfaces behind the last are sorted by their primitives' centers.
_MAX_PEEL_COUNT = 4
_MAX_DEPTH = 1e38


class DepthPeeler:
    def __init__(self, pool: ResourcePool, mesh_rasterizer: MeshRasterizer) -> None:
        self._gpu, self._pool, self._mesh_rasterizer = pool.gpu, pool, mesh_rasterizer
        self._near_bound, self._far_bound = map(self._create_constant_bound, (0, _MAX_DEPTH))

    def draw_tiles(
        self,
        parameters: MeshDrawParameters,
        plan: FramePlan,
        rows: Indices,
        draw_splats: Callable[[ShaderInputs], None],
    ) -> None:
        """Blend the splats in front of the nearest mesh, then the meshes in `rows`, then the other splats.

        `draw_splats` receives a slab, as the inputs of `shaders/include/slab.glsl`.
        """
        if not (bounds := list(self._iter_peel_depths(parameters, plan, rows))):
            draw_splats(_get_slab_inputs(self._near_bound, self._far_bound))
            return
        draw_splats(_get_slab_inputs(self._near_bound, bounds[0]))
        # With fewer layers than the maximum, nothing lies behind the last.
        last_bounds = [self._far_bound] if len(bounds) == _MAX_PEEL_COUNT else []
        for starts, ends in pairwise([self._near_bound, *bounds, *last_bounds]):
            with self._gpu.enable_blending(*FRONT_TO_BACK):
                self._draw_slab(parameters, plan, rows, _get_slab_inputs(starts, ends))
        draw_splats(_get_slab_inputs(bounds[0], self._far_bound))

    def _iter_peel_depths(
        self, parameters: MeshDrawParameters, plan: FramePlan, rows: Indices
    ) -> Iterator[Attachment]:
        """For each layer of surfaces from the front, yield a texture of the depths just behind it."""
        starts, query = self._near_bound, self._gpu.occlusion_query
        for index in range(_MAX_PEEL_COUNT):
            target = self._pool.get_target(f"peel_depths_{index}", parameters.target.size, 1, "f4")
            target.clear(_MAX_DEPTH)
            slab = _get_slab_inputs(starts, self._far_bound).with_defines(WRITES_PEEL_DEPTH=True)
            with self._gpu.enable_blending(moderngl.ONE, moderngl.ONE, equation=moderngl.MIN), query:
                self._draw_slab(replace(parameters, target=target), plan, rows, slab)
            # Reading the query would stall a graphics card, so it also draws the empty layers.
            if self._gpu.device.is_software and not query.samples:
                return
            yield (starts := target.color_attachments[0])

    def _draw_slab(
        self, parameters: MeshDrawParameters, plan: FramePlan, rows: Indices, slab: ShaderInputs
    ) -> None:
        parameters = replace(parameters, shader_inputs=parameters.shader_inputs | slab)
        self._mesh_rasterizer.draw_tiles(parameters, plan.selection, rows, plan.receives_shadows)

    def _create_constant_bound(self, depth: float) -> Attachment:
        texture = self._pool.add_resource(self._gpu.create_texture((1, 1), 1, "f4"))
        texture.write(np.array(depth, np.float32).tobytes())
        return texture


def _get_slab_inputs(starts: Attachment, ends: Attachment) -> ShaderInputs:
    return ShaderInputs({"slab_starts": starts, "slab_ends": ends}, {"IN_SLAB": True})
