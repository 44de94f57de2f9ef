"""Renders depth maps for analyses, and tests positions against them. See `shaders/probe_query.frag`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import moderngl
import numpy as np

from viewer.core.arrays import Floats, Indices
from viewer.document.values import PointSize
from viewer.geo.view import DepthView
from viewer.gpu.gpu import Gpu
from viewer.gpu.resource_pool import ResourcePool
from viewer.gpu.shaders import ShaderInputs
from viewer.render.analysis_overlay import AnalysisOverlay, ObserverDepthCube, SunMap
from viewer.render.casters import CasterRasterizer
from viewer.render.projection import Projection
from viewer.render.receiver_grid import ReceiverGrid
from viewer.streaming.selection import Selection

_THICKNESS_PER_SPLAT_WIDTH = 3.9
# The size multipliers with which points and splats show only their centers.
POINT_CENTER_SCALE, _SPLAT_CENTER_SCALE = 0.05, 0.25


@dataclass(frozen=True, eq=False)
class Probes:
    """Positions to test, as offsets from an origin. `Receiver` in `shadows.glsl` defines the rest."""

    offsets: Floats
    normals: Floats
    point_radii: Floats | float
    position_tolerances: Floats | float


@dataclass(frozen=True, eq=False)
class DepthMap:
    view: DepthView
    depths: Floats
    """The nearest depth in each pixel, or infinity, with the bottom row first."""
    point_radii: Floats
    """The point radius of each drawn page."""
    position_tolerance: float
    """The thickness of a surface of the drawn splats."""

    @property
    def point_radius(self) -> float:
        return float(np.median(self.point_radii)) if len(self.point_radii) else 0

    @property
    def offsets(self) -> Floats:
        """The world offset from the origin of an orthographic view to each pixel's surface, or NaN."""
        depths = np.where(np.isfinite(self.depths), self.depths, np.nan)
        return np.dstack([self.view.compute_pixel_offsets(), depths]) @ self.view.axes


class DepthQueries:
    """Evaluates probes with the shader code that colors the image, so that numbers and colors agree."""

    def __init__(self, gpu: Gpu, caster_rasterizer: CasterRasterizer) -> None:
        self._gpu, self._caster_rasterizer, self._pool = gpu, caster_rasterizer, ResourcePool(gpu)
        self._probe_table = self._pool.create_table((4, "f4"))
        self._result_table = self._pool.create_table((2, "f4"))
        self._uploaded_probes: Probes | None = None
        self._cube_overlay, self._sun_map_overlay = AnalysisOverlay(gpu), AnalysisOverlay(gpu)

    def render_depth_map(
        self,
        view: DepthView,
        selection: Selection,
        centers_only: bool,
        up: Floats | None,
        receivers: ReceiverGrid | None,
    ) -> DepthMap:
        """Draw `selection` in `view`, and read back its depths.

        With `centers_only`, points and splats shrink, to give the position of a surface instead of what it
        occludes. With `up`, each point is the top of its square, so no surface is higher than it was scanned.
        With `receivers`, the depths are complete only in front of those.
        """
        casters = self._caster_rasterizer
        if view.is_perspective:
            projection = Projection.from_max_distance(view, view.far)
        else:
            projection = Projection(view, view.near, view.far)
        opaque_target = self._pool.get_depth_target("opaque_depths", view.size)
        point_size = PointSize(POINT_CENTER_SCALE if centers_only else 1)
        anchor_up = None if up is None else view.axes @ up
        points = casters.draw_opaque(projection, selection, opaque_target, point_size, anchor_up)
        splat_widths, has_splats = casters.get_splat_widths(view, selection), casters.has_splats(selection)
        uniforms = {"opaque_depths": opaque_target.depth_attachment, "max_depth": view.far}
        if has_splats:
            splat_target = self._draw_splats(projection, selection, centers_only, up is not None, receivers)
            uniforms["splat_depths"] = splat_target.color_attachments[0]

        target = self._pool.get_target("resolved_depths", view.size, 1, "f4")
        target.use()
        self._gpu.ctx.enable_only(moderngl.NOTHING)
        inputs = projection.shader_inputs | ShaderInputs(uniforms, {"HAS_SPLATS": has_splats})
        self._gpu.draw_fullscreen("depth_resolve.frag", inputs)
        depths = np.empty(view.size[::-1], np.float32)
        target.read_into(depths, components=1, dtype="f4")
        tolerance = _THICKNESS_PER_SPLAT_WIDTH * float(np.median(splat_widths)) if len(splat_widths) else 0
        return DepthMap(view, depths, points.diameters / 2, tolerance)

    def compute_visibility(self, probes: Probes, origin: Floats, up: Floats, depth_map: DepthMap) -> Floats:
        """Return 1 for each of `probes` that is visible in the orthographic `depth_map`, and otherwise 0."""
        view = depth_map.view
        texture = self._gpu.ctx.texture_array((*view.size, 1), 1, depth_map.depths, dtype="f4")
        uniforms = {
            "depth_maps": texture,
            "depth_view_axes": view.axes,
            "depth_view_scale": view.scale,
            "depth_view_size": view.size,
            "depth_view_origin": view.origin - origin,
            "up": up,
        }
        try:
            return self._evaluate_probes(probes, ShaderInputs(uniforms, {"QUERIES_DEPTH_MAP": 1}))[:, 0]
        finally:
            texture.release()

    def query_observers(
        self,
        grids: Sequence[tuple[Probes, Floats]],
        site_axes: Floats,
        depth_cubes: Sequence[ObserverDepthCube],
    ) -> list[Indices]:
        """For each pair of probes and their origin in `grids`, return two rows of bit masks by probe.

        The rows are the observers that have the probe in range, and those that see it.
        """
        try:
            self._cube_overlay.set_depth_cubes(depth_cubes)
            get_inputs = partial(self._cube_overlay.get_shader_inputs, axes=np.eye(3), site_axes=site_axes)
            return [
                self._evaluate_probes(probes, get_inputs(origin)).astype(int).T for probes, origin in grids
            ]
        finally:
            self._cube_overlay.release()

    def sample_sun_map(self, probes: Probes, origin: Floats, site_axes: Floats, sun_map: SunMap) -> Floats:
        """Return the hours of `sun_map` at each of `probes`, or a negative number where it has no value."""
        # The texture is kept, because the window samples it at each pointer motion.
        self._sun_map_overlay.set_sun_map(sun_map)
        inputs = self._sun_map_overlay.get_shader_inputs(origin, np.eye(3), site_axes)
        return self._evaluate_probes(probes, inputs.with_defines(QUERIES_SUN_MAP=1))[:, 0]

    def _draw_splats(
        self,
        projection: Projection,
        selection: Selection,
        centers_only: bool,
        biases_depth: bool,
        receivers: ReceiverGrid | None,
    ) -> moderngl.Framebuffer:
        view = projection.view
        target = self._pool.get_target("splat_depths", view.size, 4, "f4")
        left, bottom = np.rint(view.axes[:2] @ view.origin * view.scale - np.divide(view.size, 2)) % 2**20
        with self._upload_receivers(receivers) as culling_inputs:
            self._caster_rasterizer.draw_splats(
                projection,
                selection,
                target,
                scale=_SPLAT_CENTER_SCALE if centers_only else 1,
                grid_offset=(int(left), int(bottom)),
                compensates_opacity=not centers_only,
                biases_depth=biases_depth,
                culling_inputs=culling_inputs,
            )
        return target

    @contextmanager
    def _upload_receivers(self, receivers: ReceiverGrid | None) -> Iterator[ShaderInputs]:
        if not receivers:
            yield ShaderInputs()
            return
        depths = receivers.max_depths
        texture = self._gpu.ctx.texture_array(depths.shape[::-1], 1, depths, dtype="f4")
        try:
            uniforms = {"receiver_depths": texture, "receiver_cell_px": receivers.cell_px}
            yield ShaderInputs(uniforms, {"HAS_RECEIVER_GRID": 1})
        finally:
            texture.release()

    def _evaluate_probes(self, probes: Probes, inputs: ShaderInputs) -> Floats:
        """Return the two outputs of `shaders/probe_query.frag` for each of `probes`."""
        if not (probe_count := len(probes.offsets)):
            return np.zeros((0, 2))
        if probes is not self._uploaded_probes:
            rows = np.empty((probe_count, 8), np.float32)
            rows[:, :3], rows[:, 3] = probes.offsets, probes.point_radii
            rows[:, 4:7], rows[:, 7] = probes.normals, probes.position_tolerances
            self._probe_table.write_entries(rows.reshape(-1, 4))
            self._uploaded_probes = probes
        self._result_table.reserve(probe_count)
        line_count = self._result_table.bind_lines(probe_count)
        self._gpu.ctx.enable_only(moderngl.NOTHING)
        inputs |= ShaderInputs(
            {"probes": self._probe_table.textures[0], "probe_count": probe_count},
            {"PERSPECTIVE": 1, "OPAQUE_SHADOWS": 0, "SPLAT_SHADOWS": 0},
        )
        self._gpu.draw_fullscreen("probe_query.frag", inputs)
        return self._result_table.read_column(0, line_count)[:probe_count]
