"""Draws the depths of casters, the content that blocks light or sight, into the viewport of a target."""

import moderngl
import numpy as np

from viewer.content.pages import SPLATS
from viewer.core.arrays import Floats
from viewer.document.values import PointSize
from viewer.geo.view import View
from viewer.gpu.gpu import Gpu
from viewer.gpu.resource_pool import ResourcePool
from viewer.gpu.shaders import ShaderInputs
from viewer.render.meshes import MeshDrawParameters, MeshOutput, MeshRasterizer
from viewer.render.point_list import PointDrawParameters
from viewer.render.points import PointDrawResult, PointRasterizer
from viewer.render.projection import Projection
from viewer.render.splat_bins import BinRasterizer
from viewer.render.splat_projection import SplatDrawParameters, SplatProjector
from viewer.render.splat_quads import QuadRasterizer
from viewer.render.tile_batcher import TileBatcher
from viewer.streaming.capture_layers import CaptureLayers
from viewer.streaming.selection import Selection


class CasterRasterizer:
    """Keeps only scratch storage between calls, so all shadow passes and depth queries share one instance."""

    def __init__(self, gpu: Gpu, batcher: TileBatcher, mesh_rasterizer: MeshRasterizer) -> None:
        self._gpu, self._batcher, self._mesh_rasterizer = gpu, batcher, mesh_rasterizer
        pool = ResourcePool(gpu)
        self._point_rasterizer = PointRasterizer(pool, batcher)
        self._splat_projector = SplatProjector(pool, batcher)
        uses_bins = gpu.device.has_compute and gpu.device.is_software
        self._splat_rasterizer = BinRasterizer(pool) if uses_bins else QuadRasterizer(pool)

    def draw_opaque(
        self,
        projection: Projection,
        selection: Selection,
        target: moderngl.Framebuffer,
        point_size: PointSize,
        anchor_up: Floats | None = None,
        decimates: bool = False,
        omitted_captures: CaptureLayers | None = None,
    ) -> PointDrawResult:
        """Clear the depth of `target`, and draw points and meshes. See `PointDrawParameters`."""
        rows, receives_shadows = np.arange(len(selection.tiles)), np.zeros(len(selection.tiles), bool)
        target.clear(viewport=target.viewport)
        point_parameters = PointDrawParameters(
            projection, target, point_size, is_caster=True, anchor_up=anchor_up, decimates=decimates
        )
        result = self._point_rasterizer.draw_tiles(point_parameters, selection, rows, receives_shadows)
        self._gpu.ctx.enable_only(moderngl.DEPTH_TEST)
        mesh_parameters = MeshDrawParameters(
            MeshOutput.DEPTH, projection, target, omitted_captures=omitted_captures
        )
        self._mesh_rasterizer.draw_tiles(mesh_parameters, selection, rows, receives_shadows)
        return result

    def draw_splats(
        self,
        projection: Projection,
        selection: Selection,
        target: moderngl.Framebuffer,
        scale: float,
        grid_offset: tuple[int, int],
        compensates_opacity: bool = True,
        biases_depth: bool = True,
        culling_inputs: ShaderInputs | None = None,
    ) -> None:
        """Clear `target`, and draw four stochastic depth samples of the splats into each texel.

        `grid_offset` leads from the texels of `target` to a grid that is fixed in the world. With
        `compensates_opacity`, a splat smaller than a texel blocks only its fraction of it. With
        `biases_depth`, a splat moves back by its thickness, so that it does not occlude its own surface.
        `culling_inputs` are those of `shaders/include/receiver_grid.glsl`.
        """
        target.clear(1, 1, 1, 1, viewport=target.viewport)
        defines = {
            "IS_CASTER": 1,
            "COMPENSATES_OPACITY": compensates_opacity,
            "BIASES_DEPTH": biases_depth,
            "OPAQUE_SHADOWS": 0,
            "SPLAT_SHADOWS": 0,
        }
        receives_shadows = np.zeros(len(selection.tiles), bool)
        inputs = (culling_inputs or ShaderInputs()).with_defines(**defines)
        splats = self._splat_projector.project_splats(
            SplatDrawParameters(projection, selection, receives_shadows, scale, inputs)
        )
        self._splat_rasterizer.draw_casters(splats, target, grid_offset)

    def has_splats(self, selection: Selection) -> bool:
        return bool(self._batcher.tree.splat_counts[selection.tiles].any())

    def get_splat_widths(self, view: View, selection: Selection) -> Floats:
        """Return the median standard deviation across the splats of each page in `view`, in world units."""
        rows = np.flatnonzero(self._batcher.tree.splat_counts[selection.tiles])
        visible_widths: list[Floats] = [np.zeros(0)]
        for pages in self._batcher.iter_page_batches(selection, rows, view):
            widths = pages.get_world_lengths("splat_width")
            is_visible = view.intersects_spheres(
                pages.centers, pages.get_world_lengths("radius") + 3 * widths
            )
            visible_widths.append(widths[is_visible & (pages.get_column("kind") >= SPLATS)])
        return np.concatenate(visible_widths)
