"""Casts rays at points and triangles, in a frame whose z axis is up. See `shaders/cast_rays.frag`."""

from dataclasses import dataclass

import moderngl
import numpy as np

from viewer.core.arrays import Array, Floats
from viewer.geo.hierarchy import Hierarchy, build_hierarchy
from viewer.gpu.gpu import Gpu
from viewer.gpu.resource_pool import ResourcePool
from viewer.gpu.shaders import ShaderInputs
from viewer.gpu.texture_table import LINE_LENGTH
from viewer.render.depth_queries import POINT_CENTER_SCALE

UNBOUNDED_DEPTH = 1e30
_MAX_LEAF_POINTS, _MAX_LEAF_TRIANGLES = 24, 8
# A square that faces any direction is within this many radii of its center in plan.
_SQUARE_EXTENT = 1.42
_BLOCK_SIDE = 4


@dataclass(frozen=True, eq=False)
class RayBundles:
    """Square grids of parallel rays, like the texels of small depth maps. Values are shared or per bundle."""

    origins: Floats
    axes: Floats
    """The right, up and forward directions, as rows."""
    texel_sizes: Floats | float
    near: Floats | float
    far: Floats | float
    side_ray_count: int = 1
    stop_depths: Floats | float = -UNBOUNDED_DEPTH
    """A ray may return any depth below this instead of its least one, which is faster."""


class RayCaster:
    """Holds its own copy of the geometry, outside the tile cache, until `release`."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._pool = gpu, ResourcePool(gpu)
        self._bundle_table = self._pool.create_table((4, "f4"))
        self._result_table, self._previous_table = (self._pool.create_table((2, "f4")) for _ in range(2))
        self._hierarchies: list[ShaderInputs] = []

    def add_points(self, points: Floats) -> None:
        """Add `points`, whose columns are x, y, z and the radius."""
        if len(points):
            hierarchy = build_hierarchy(points, points[:, :3], _compute_point_bounds, _MAX_LEAF_POINTS)
            inputs = ShaderInputs({"max_point_radius": float(points[:, 3].max())}, {"HAS_TRIANGLES": False})
            self._upload_hierarchy(hierarchy, inputs)

    def add_triangles(self, triangles: Floats, filter_inputs: ShaderInputs) -> None:
        """Add `triangles`, by triangle, vertex and axis. `filter_inputs` are those of `clip_box.glsl`."""
        if len(triangles):
            padded = np.pad(triangles, ((0, 0), (0, 0), (0, 1)))
            centers = (triangles[:, 0] + triangles[:, 1] + triangles[:, 2]) / 3
            hierarchy = build_hierarchy(padded, centers, _compute_triangle_bounds, _MAX_LEAF_TRIANGLES)
            self._upload_hierarchy(hierarchy, filter_inputs.with_defines(HAS_TRIANGLES=True))

    def cast_rays(
        self, bundles: RayBundles, hangs_points: bool = False, centers_only: bool = False
    ) -> Floats:
        """Return the least depth of each ray, or infinity, by bundle, row and column.

        The options are those of `AnalysisContext.render_depth`. Without one, the rays must be vertical.
        """
        uniforms = {"point_scale": POINT_CENTER_SCALE if centers_only else 1, "point_drop": hangs_points}
        inputs = ShaderInputs(uniforms, {"FINDS_POINT_RADIUS": False})
        return self._run_queries(bundles, self._hierarchies, inputs)

    def find_point_radii(self, positions: Floats, texel_size: float) -> Floats:
        """Return the largest radius of the points near each of `positions`, or 0 if there are none."""
        hierarchies = [each for each in self._hierarchies if not each.defines["HAS_TRIANGLES"]]
        bundles = RayBundles(positions, np.eye(3), texel_size, 0, 0)
        depths = self._run_queries(bundles, hierarchies, ShaderInputs(defines={"FINDS_POINT_RADIUS": True}))
        return np.maximum(-depths.ravel(), 0)

    def release(self) -> None:
        self._pool.release()

    def _upload_hierarchy(self, hierarchy: Hierarchy, inputs: ShaderInputs) -> None:
        uniforms = {
            "nodes": self._create_texture(hierarchy.nodes, "u4"),
            "primitives": self._create_texture(hierarchy.primitives.reshape(-1, 4), "f4"),
            "node_count": len(hierarchy.nodes),
            "node_origin": hierarchy.origin,
            "node_steps": hierarchy.steps,
        }
        self._hierarchies.append(inputs | ShaderInputs(uniforms))

    def _create_texture(self, entries: Array, dtype: str) -> moderngl.Texture:
        table = self._pool.create_table((4, dtype))
        table.write_entries(entries)
        return table.textures[0]

    def _run_queries(
        self, bundles: RayBundles, hierarchies: list[ShaderInputs], inputs: ShaderInputs
    ) -> Floats:
        bundle_count, side = len(bundles.origins), bundles.side_ray_count
        if not (bundle_count and hierarchies):
            return np.full((bundle_count, side, side), np.inf, np.float32)
        rows = np.empty((bundle_count, 4, 4), np.float32)
        rows[:, 0, :3], rows[:, 1:, :3] = bundles.origins, bundles.axes
        for index, values in enumerate((bundles.near, bundles.far, bundles.texel_sizes, bundles.stop_depths)):
            rows[:, index, 3] = values
        self._bundle_table.write_entries(rows.reshape(-1, 4))
        uniforms = {
            "bundles": self._bundle_table.textures[0],
            "bundle_count": bundle_count,
            "side_ray_count": side,
        }
        inputs |= ShaderInputs(uniforms, {"PERSPECTIVE": False})
        strip_size = _BLOCK_SIDE * LINE_LENGTH
        entry_count = -(-bundle_count * side**2 // strip_size) * strip_size
        depths = np.stack([self._traverse(inputs | each, entry_count) for each in hierarchies]).min(axis=0)
        blocks = depths.reshape(-1, _BLOCK_SIDE, LINE_LENGTH // _BLOCK_SIDE, _BLOCK_SIDE).swapaxes(1, 2)
        return blocks.ravel()[: bundle_count * side**2].reshape(-1, side, side)

    def _traverse(self, inputs: ShaderInputs, entry_count: int) -> Floats:
        """Return the depth in each fragment. A pass has a limited number of steps, so more may be needed."""
        self._result_table.reserve(entry_count)
        self._gpu.ctx.enable_only(moderngl.NOTHING)
        inputs = inputs.with_defines(RESUMES=False)
        while True:
            line_count = self._result_table.bind_lines(entry_count)
            self._gpu.draw_fullscreen("cast_rays.frag", inputs)
            results = self._result_table.read_column(0, line_count)
            if results[:, 1].min() == inputs.uniforms["node_count"]:
                return results[:, 0]
            self._previous_table.write_entries(results)
            inputs |= ShaderInputs({"previous_results": self._previous_table.textures[0]}, {"RESUMES": True})


def _compute_point_bounds(points: Floats, axis: int) -> tuple[Floats, Floats]:
    """The bounds hold a square that extends downwards from its point, and a centered one that is shrunk."""
    below, above = (2, POINT_CENTER_SCALE) if axis == 2 else (_SQUARE_EXTENT, _SQUARE_EXTENT)
    return points[:, axis] - below * points[:, 3], points[:, axis] + above * points[:, 3]


def _compute_triangle_bounds(triangles: Floats, axis: int) -> tuple[Floats, Floats]:
    first, second, third = triangles[..., axis].T
    return np.minimum(np.minimum(first, second), third), np.maximum(np.maximum(first, second), third)
