"""Scatters small points to one pixel each, in a target that `shaders/points_dilate.frag` then reads."""

from itertools import pairwise, product

import moderngl
import numpy as np

from viewer.content.point_pages import PAGE_POINTS
from viewer.gpu import raw
from viewer.gpu.resource_pool import ResourcePool
from viewer.gpu.shaders import ShaderInputs
from viewer.render.compute_point_list import ComputePointList
from viewer.render.cpu_point_list import CpuPointList
from viewer.render.point_bands import BandScatterer
from viewer.render.point_list import SCATTERED, PointDrawParameters

type PointList = CpuPointList | ComputePointList

_EMPTY_PIXEL = 0xFFFFFFFF


class PointScatterer:
    """An instance serves either casters or the G-buffer, whose targets differ."""

    def __init__(self, pool: ResourcePool) -> None:
        self._gpu, self._pool, self._band_scatterer = pool.gpu, pool, BandScatterer(pool)

    def scatter_points(self, parameters: PointDrawParameters, pages: PointList, clears: bool) -> ShaderInputs:
        """Write the nearest point's key and, for the G-buffer, its ID to each pixel. Return the textures."""
        device, target = self._gpu.device, self._get_target(parameters)
        if clears:
            raw.clear_integer_framebuffer(target, _EMPTY_PIXEL)
        else:
            target.use()
        keys, ids = target.color_attachments[0], target.color_attachments[-1]
        if isinstance(pages, ComputePointList):
            self._dispatch_passes(
                parameters,
                target,
                [
                    (
                        pages.commands,
                        pages.inputs.with_uniforms(list_commands=pages.commands).with_defines(INDIRECT=True),
                    )
                ],
            )
        elif device.scatters_by_bands:
            self._scatter_by_bands(parameters, pages, ShaderInputs({"target_image": keys}))
        elif device.has_compute:
            self._dispatch_passes(parameters, target, [level[1:] for level in _list_levels(pages)])
        else:
            for level, page_count, inputs in _list_levels(pages):
                stages = ("points_scatter.vert", "points_scatter.frag")
                self._gpu.draw_vertices(stages, moderngl.POINTS, page_count * PAGE_POINTS >> level, inputs)
        return ShaderInputs(
            {"keys": keys, "ids": ids, "keys_and_ids": keys}, {"KEYS_HAVE_IDS": keys.components == 2}
        )

    def _dispatch_passes(
        self,
        parameters: PointDrawParameters,
        target: moderngl.Framebuffer,
        dispatches: list[tuple[int | moderngl.Buffer, ShaderInputs]],
    ) -> None:
        """Run `dispatches` for the keys and then, unless the points are casters, again for the IDs."""
        images = target.color_attachments
        for (writes_ids, image), (groups, inputs) in product(enumerate(images), dispatches):
            outputs = ShaderInputs({"keys": images[0], "target_image": image}, {"WRITES_IDS": writes_ids})
            self._gpu.dispatch_compute("points_scatter.comp", groups, inputs | outputs)

    def _scatter_by_bands(
        self, parameters: PointDrawParameters, pages: CpuPointList, outputs: ShaderInputs
    ) -> None:
        starts = pages.method_starts[SCATTERED:]
        self._band_scatterer.scatter_pages(
            parameters.projection.view,
            pages.pages.centers[starts[0] :],
            pages.pages.get_world_lengths("radius")[starts[0] :],
            np.arange(len(starts) - 1).repeat(np.diff(starts)),
            starts[0],
            (pages.inputs | outputs).with_defines(IS_CASTER=parameters.is_caster),
        )

    def _get_target(self, parameters: PointDrawParameters) -> moderngl.Framebuffer:
        """Return a target with a border of one pixel, for points whose centers are just outside the view."""
        gpu, (width, height) = self._gpu, parameters.projection.view.size
        # The line above the border is for `shaders/points_scatter_bands.comp`.
        size, viewport_size = (width + 2, height + 3), (width + 2, height + 2)
        if target := self._pool.framebuffers.get("scatter"):
            size = max(size[0], target.width), max(size[1], target.height)

        def create_framebuffer() -> moderngl.Framebuffer:
            component_counts = (
                [1] if parameters.is_caster else [2] if gpu.device.scatters_by_bands else [1, 1]
            )
            textures = [gpu.create_texture(size, count, "u4") for count in component_counts]
            depth = None if gpu.device.has_compute else gpu.ctx.depth_renderbuffer(size)
            return gpu.ctx.framebuffer(textures, depth)

        target = self._pool.get_framebuffer("scatter", size, create_framebuffer)
        target.viewport = (0, 0, *viewport_size)
        return target


def _list_levels(pages: CpuPointList) -> list[tuple[int, int, ShaderInputs]]:
    """Return each decimation level that has pages, their count, and the inputs that select them."""
    return [
        (
            level,
            end - start,
            pages.inputs.with_uniforms(first_row=start, row_count=end - start, decimation_level=level),
        )
        for level, (start, end) in enumerate(pairwise(pages.method_starts[SCATTERED:]))
        if end > start
    ]
