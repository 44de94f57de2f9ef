"""One view of the engine's layers, with its own camera, settings, tile request and render targets."""

from collections.abc import Collection
from dataclasses import replace
from typing import Self

import numpy as np

from viewer.analysis.picking import Hit, find_hit
from viewer.core.arrays import Array, Floats
from viewer.core.tasks import Blocked, Progress, TaskSteps
from viewer.document.base import ObjectId
from viewer.document.settings import Settings
from viewer.engine.engine import Engine
from viewer.geo.camera import Camera
from viewer.geo.view import View
from viewer.render.accumulation import Sample
from viewer.render.renderer import Renderer
from viewer.streaming.frame_plan import FrameInputs, FramePlan, coarsen_view, create_frame_plan
from viewer.streaming.ground_placement import create_ground_plane, create_shadow_catcher
from viewer.streaming.layer import Layer


class Viewport:
    """A frame is `update_plan` and then `draw_frame`. The image size is `settings.size`.

    `layer_ids` limits the viewport to those layers. Pixel coordinates start at the top left.
    """

    plan: FramePlan

    def __init__(
        self,
        engine: Engine,
        camera: Camera,
        settings: Settings,
        layer_ids: Collection[ObjectId] | None = None,
        frozen_view: View | None = None,
    ) -> None:
        self.engine, self.camera, self.settings, self.layer_ids = engine, camera, settings, layer_ids
        self.frozen_view = frozen_view
        """While this is set, tiles are selected for it instead of for the camera."""
        self.tile_request = engine.streamer.create_request()
        self._renderer: Renderer | None = None
        self.last_plan: FramePlan | None = None
        """The plan of the last frame. Its tile indices may be stale, unlike those of `drawn_plan`."""
        self._drawn_camera: Camera | None = None
        self._sample = Sample()

    def close(self) -> None:
        self.tile_request.close()
        if self._renderer and self.engine.has_gpu:
            with self.engine.resources.gpu.make_current():
                self._renderer.release()
        self._renderer = self.last_plan = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def renderer(self) -> Renderer:
        """It is created on first use, so that tiles can load before there is an OpenGL context."""
        resources = self.engine.resources
        if self._renderer is None:
            with resources.gpu.make_current():
                self._renderer = Renderer(resources)
        return self._renderer

    @property
    def layers(self) -> list[Layer]:
        ids = self.layer_ids
        if ids is None:
            return self.engine.layers
        return [
            each if each.id in ids else replace(each, spec=replace(each.spec, visible=False))
            for each in self.engine.layers
        ]

    @property
    def view(self) -> View:
        view = View.from_camera(self.camera, self.settings.size)
        if view.is_perspective:
            return view
        # Depths must be positive, so an orthographic view starts behind all of the data.
        bounds = self.engine.site.get_depth_bounds(view)
        offset = view.to_view(bounds.centers[0])[2] - 2 * bounds.radii[0]
        return replace(view, origin=view.origin + offset * view.axes[2])

    @property
    def drawn_plan(self) -> FramePlan | None:
        """The plan of the last frame, unless one of its tiles has since been dropped or moved."""
        plan = self.last_plan
        return plan if plan and plan.selection.is_current(self.engine.streamer.tree) else None

    @property
    def is_frame_current(self) -> bool:
        """Whether the last frame shows the current camera, settings and plan."""
        drawn = self.drawn_plan
        is_same_view = drawn and self._drawn_camera is self.camera and drawn.settings == self.settings
        return bool(drawn and is_same_view and drawn.has_same_selections(self.plan))

    @property
    def is_jittered(self) -> bool:
        """Whether the depths of the last frame are offset by a fraction of a pixel."""
        return self._sample.index > 0

    @property
    def can_refine(self) -> bool:
        return self._sample.index + 1 < self._sample.count and self.drawn_plan is not None

    def update_plan(self, is_exact: bool = False, coarseness: float = 1) -> bool:
        """Select and request the tiles of the next frame. Return whether all of them are loaded.

        See `create_frame_plan` for `is_exact` and `coarseness`.
        """
        site, request = self.engine.site, self.tile_request
        sun = site.get_direction(*self.engine.compute_sun_angles(self.settings))
        arguments = self.engine.layers, site, self.settings
        ground_plane = create_ground_plane(*arguments) or create_shadow_catcher(*arguments)
        inputs = FrameInputs(self.layers, site, sun, self.settings, ground_plane=ground_plane)
        if self.frozen_view:
            frozen = create_frame_plan(request, inputs, self.frozen_view, is_exact, 1, self.drawn_plan)
            self.plan = replace(frozen, view=coarsen_view(self.view, coarseness), is_coarse=coarseness > 1)
        else:
            self.plan = create_frame_plan(request, inputs, self.view, is_exact, coarseness, self.drawn_plan)
        return not (request.pending_count or self.engine.layer_set.tasks)

    def draw_frame(self, waits: bool = True) -> None:
        """Draw the first frame of `plan`. With `waits`, return only when the GPU has finished it."""
        self.last_plan, self._drawn_camera = self.plan, self.camera
        self._draw_sample(self.plan, Sample(0, self._count_samples(self.plan)), waits)

    def refine_frame(self, waits: bool = True) -> None:
        """Average one more jittered frame into the last one. Call it only while `can_refine` is true."""
        assert self.last_plan
        self._draw_sample(self.last_plan, replace(self._sample, index=self._sample.index + 1), waits)

    def _draw_sample(self, plan: FramePlan, sample: Sample, waits: bool) -> None:
        renderer, overlays = self.renderer, self.engine.overlays
        with self.engine.resources.gpu.make_current() as ctx:
            renderer.analysis_overlay.set_depth_cubes(overlays.depth_cubes)
            renderer.analysis_overlay.set_sun_map(overlays.sun_map)
            renderer.draw_frame(plan, sample)
            if waits:
                ctx.finish()
        self._sample = sample

    def _count_samples(self, plan: FramePlan) -> int:
        """Splats are smooth already and costly to draw, so alone they are jittered only on request."""
        tree, tiles, settings = self.engine.streamer.tree, plan.selection.tiles, plan.settings
        has_edges = tree.point_counts[tiles].any() or tree.has_meshes[tiles].any() or settings.ground
        return plan.sample_count if has_edges or settings.bounding_volumes or settings.supersample > 1 else 1

    def cancel_loading(self) -> None:
        """Withdraw the tile request until the next `update_plan`, which leaves the decoders to analyses."""
        self.tile_request.close()
        self.tile_request = self.engine.streamer.create_request()

    def load_view(self) -> TaskSteps[None]:
        """Complete the layers, the overlay analyses and every tile of an exact plan."""
        engine = self.engine
        yield from engine.wait_for_layers()
        yield from self.complete_overlays()
        yield from self._load_tiles()
        with engine.resources.gpu.make_current() as ctx:
            ctx.finish()

    def _load_tiles(self) -> TaskSteps[None]:
        engine = self.engine
        while not self.update_plan(is_exact=True):
            request = self.tile_request
            yield Progress(
                "Loading", request.requested_count - request.pending_count, request.requested_count
            )
            yield Blocked(engine.streamer.wait_for_results)
            yield from engine.wait_for_layers()

    def complete_overlays(self) -> TaskSteps[None]:
        overlays = self.engine.overlays
        # This restarts an analysis that was interrupted.
        overlays.sync_settings(self.engine.create_analysis_context(), self.engine.document.settings)
        if overlays.error:
            raise overlays.error
        for task in overlays.tasks:
            if not task.is_done:
                self.cancel_loading()
            yield from task.join()

    def resolve_image(self) -> TaskSteps[Array]:
        """Finish anti-aliasing the frame that was just drawn, and return it as RGBA bytes."""
        requests = self.engine.streamer.requests
        while self.can_refine:
            yield Progress("Anti-aliasing", self._sample.index, self._sample.count)
            # Another viewport may have evicted this one's tiles during the pause.
            if any(request.traversals for request in requests if request is not self.tile_request):
                yield from self._load_tiles()
            self.refine_frame()
        with self.engine.resources.gpu.make_current():
            return self.renderer.read_image()

    def read_position(self, x: float, y: float) -> Floats | None:
        """Return the world position of the surface that the last frame shows at or near a pixel."""
        return self._read_surface(x, y)[0]

    def _read_surface(self, x: float, y: float) -> tuple[Floats | None, bool]:
        """Return the result of `read_position`, and whether it is on the ground plane."""
        fractions = np.divide((x, y), self.settings.size)
        with self.engine.resources.gpu.make_current():
            content = self.renderer.read_position(*fractions)
        return resolve_surface(self.last_plan, fractions, content)

    def read_focus(self) -> Floats:
        """Return the surface at the image's center or, if there is none, a position as far as the data."""
        site, view, (x, y) = self.engine.site, self.view, np.divide(self.settings.size, 2)
        surface = self.read_position(x, y)
        depth = view.to_view(site.bulk_center if surface is None else surface)[2]
        return view.unproject(x, y, max(depth, site.bulk_radius / 1000))

    def pick_pixel(self, x: float, y: float) -> TaskSteps[Hit | None]:
        """Return the point, splat, mesh feature or ground plane that the last frame shows at a pixel."""
        (width, height), plan = self.settings.size, self.drawn_plan
        if not (plan and 0 <= x < width and 0 <= y < height):
            return None
        position, is_on_ground = self._read_surface(x, y)
        if position is None:
            return None
        if is_on_ground:
            return Hit(position, {}, "", "ground")
        tiles, visibility_filter = plan.selection.tiles, plan.selection.visibility_filter
        return (yield from find_hit(self.engine.tile_reader, tiles, plan.view, visibility_filter, position))


def resolve_surface(
    plan: FramePlan | None, fractions: Floats, content: Floats | None
) -> tuple[Floats | None, bool]:
    """Return the position at `fractions` of the image of `plan`, and whether it is on the ground plane.

    `content` is the position of the points, splats or meshes there.
    """
    if not (plan and plan.ground_plane) or plan.ground_plane.is_shadow_catcher:
        return content, False
    ground = plan.ground_plane.find_drawn_position(plan.view, fractions * plan.view.size, content)
    return (content, False) if ground is None else (ground, True)
