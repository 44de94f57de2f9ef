"""Answers the queries of a `ContentSampler` by casting rays, for thousands of positions at once."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

import numpy as np

from viewer.analysis.beam_view import BeamView
from viewer.analysis.context import AnalysisContext
from viewer.analysis.ray_geometry import collect_points, collect_triangles
from viewer.analysis.samplers import PATCH_SIDE_TEXELS
from viewer.core.arrays import Floats, Indices, Mask, compute_lengths
from viewer.core.tasks import TaskSteps
from viewer.geo.hierarchy import MAX_PRIMITIVE_COUNT
from viewer.render.depth_queries import Probes
from viewer.render.ray_caster import UNBOUNDED_DEPTH, RayBundles, RayCaster
from viewer.streaming.cascades import compute_light_axes
from viewer.streaming.tree import TileTree

# This limits the copy of the geometry to 256 MB. A point takes one texel, and a triangle three.
_MAX_TEXEL_COUNT = MAX_PRIMITIVE_COUNT
# The tiles that are read also have REPLACE ancestors, and pages that are near no ray.
_MAX_READ_RATIO = 3
# These are the constants of `is_visible_in_map` in `visibility.glsl`.
_MAX_OFFSET_STEPS, _NORMAL_ERROR = 3, 0.01


@dataclass(frozen=True, eq=False)
class RaySampler:
    """It is valid for the positions of `view`, along its directions and vertically, after `load_geometry`."""

    context: AnalysisContext
    view: BeamView
    caster: RayCaster

    @property
    def texel_size(self) -> float:
        return 1 / self.view.scale

    def load_geometry(self) -> TaskSteps[Mask | None]:
        """Load the content near the rays, and return which positions need depth maps instead.

        Those have a ray near splats, a mesh with alpha or lines, or a failed tile. Return None if there is
        too much content for one sampler.
        """
        context, view, tree = self.context, self.view, self.context.streamer.tree
        with context.streamer.create_request() as request, closing(context.load_view(request, view)) as steps:
            for step in steps:
                if _count_texels(tree, request.get_tiles()[0]) > _MAX_READ_RATIO * _MAX_TEXEL_COUNT:
                    return None
                yield step
            selection = context.streamer.select_tiles(request.traversals[0])
            max_point_count = _MAX_TEXEL_COUNT - 3 * int(tree.triangle_counts[selection.tiles].sum())
            if max_point_count <= 0:
                return None
            tiles = [tile for tile in request.get_tiles()[0].tolist() if tree.failures.get(tile)]
            tiles += selection.tiles[tree.splat_counts[selection.tiles] > 0].tolist()
            # The tiles with request volumes that a depth map draws depend on its origin.
            needs_depth_maps = view.find_affected_positions(tree.volumes[tiles]) | tree.has_request_volumes
            if needs_depth_maps.all():
                return needs_depth_maps
            with context.resources.gpu.make_current():
                if (points := collect_points(context, view, selection, max_point_count)) is None:
                    return None
                self.caster.add_points(points)
                del points
            triangles, tiles = yield from collect_triangles(context, view, selection)
            with context.resources.gpu.make_current():
                filter_inputs = context.resources.batcher.style_binder.upload_style(view, selection, None)
                self.caster.add_triangles(triangles, filter_inputs)
            return needs_depth_maps | view.find_affected_positions(tree.volumes[tiles])

    def measure_content(self, positions: Floats) -> TaskSteps[tuple[Floats, Floats]]:
        yield None
        point_radii = self.caster.find_point_radii(self.view.to_view(positions), self.texel_size)
        return point_radii.astype(float), np.zeros(len(positions))

    def sample_patches(self, positions: Floats, axes: Floats, radii: Floats) -> TaskSteps[Floats]:
        yield None
        origins, texel_sizes = self.view.to_view(positions), 2 * radii / PATCH_SIDE_TEXELS
        bundles = RayBundles(origins, axes @ self.view.axes.T, texel_sizes, -radii, radii, PATCH_SIDE_TEXELS)
        return self.caster.cast_rays(bundles, centers_only=True)

    def find_content(self, positions: Floats, is_above: bool, side_texels: int) -> TaskSteps[Mask]:
        yield None
        origins, axes = self.view.to_view(positions), np.diag([1.0, 1, -1 if is_above else 1])
        bundles = RayBundles(origins, axes, self.texel_size, -UNBOUNDED_DEPTH, 0, side_texels, stop_depths=0)
        return np.asarray(self.caster.cast_rays(bundles).min(axis=(1, 2)) < 0)

    def compute_sun_visibility(
        self, probes: Probes, origin: Floats, is_on_surface: Mask, directions: Floats
    ) -> TaskSteps[Mask]:
        """This is `is_visible_in_map` in `visibility.glsl`, with a ray in place of each texel."""
        texel_size, to_view = self.texel_size, self.view.axes.T
        directions, probe_radii = (
            directions @ to_view,
            np.broadcast_to(probes.point_radii, len(is_on_surface)),
        )
        light_axes = np.reshape([compute_light_axes(each, np.eye(3)) for each in directions], (-1, 3, 3))
        probe_normals = probes.normals @ to_view
        cosines = np.where(is_on_surface[:, None], probe_normals @ directions.T, 1)
        is_lit = np.zeros(cosines.shape, bool)
        # There is a ray for each probe and each direction from which the sun is not behind its surface.
        rows, columns = np.nonzero(cosines > np.where(probe_radii > 0, -0.1, -0.02)[:, None])
        axes, radii, cosines = light_axes[columns], probe_radii[rows], cosines[rows, columns]
        normals = np.where(is_on_surface[rows, None], probe_normals[rows], -axes[:, 2])
        protrusions = np.abs(np.matvec(axes[:, :2], normals)).sum(axis=1) - normals[:, 2]
        starts = self.view.to_view(origin + probes.offsets)[rows]
        starts += normals * (radii * np.maximum(protrusions, 0))[:, None]
        step_sizes = np.maximum(texel_size / 2, radii / 4)
        max_heights = 2 * step_sizes + texel_size / 2
        # An occluder beyond this distance is not the probe's own surface, at any step.
        max_distances = (max_heights + 4 * step_sizes) / np.maximum(np.abs(cosines) - _NORMAL_ERROR, 1e-9)
        rays: Indices = np.arange(len(rows))
        for step in range(_MAX_OFFSET_STEPS + 1):
            yield None
            offsets = normals[rays] * (step * step_sizes[rays, None])
            bundles = RayBundles(
                starts[rays] + offsets,
                axes[rays],
                texel_size,
                -UNBOUNDED_DEPTH,
                -texel_size / 4,
                1,
                -max_distances[rays],
            )
            depths = self.caster.cast_rays(bundles, hangs_points=True).ravel()
            is_clear = np.isinf(depths)
            is_lit[rows[rays[is_clear]], columns[rays[is_clear]]] = True
            rays = rays[~is_clear]
            occluders = offsets[~is_clear] + depths[~is_clear, None] * axes[rays, 2]
            heights = np.abs(np.vecdot(occluders, normals[rays]))
            rays = rays[heights < max_heights[rays] + _NORMAL_ERROR * compute_lengths(occluders)]
        return is_lit.T


@contextmanager
def open_ray_sampler(
    context: AnalysisContext, origin: Floats, texel_size: float, positions: Floats, directions: Floats
) -> Iterator[RaySampler]:
    """Provide a sampler whose single-precision coordinates are relative to `origin`."""
    gpu, directions = context.resources.gpu, np.vstack([directions, context.up, -context.up])
    view = BeamView.from_rays(context.site, origin, texel_size, positions, directions)
    with gpu.make_current():
        caster = RayCaster(gpu)
    try:
        yield RaySampler(context, view, caster)
    finally:
        with gpu.make_current():
            caster.release()


def _count_texels(tree: TileTree, tiles: Indices) -> int:
    return int(tree.point_counts[tiles].sum() + 3 * tree.triangle_counts[tiles].sum())
