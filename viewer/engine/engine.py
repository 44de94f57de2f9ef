"""Owns the runtime state (tiles, GPU resources, tasks and results) and synchronizes it with a document."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress

import moderngl

from viewer.analysis.context import AnalysisContext
from viewer.core.diagnostics import Failure
from viewer.core.errors import UsageError, ViewerError
from viewer.core.tasks import TaskScheduler, TaskSteps
from viewer.document.document import Document
from viewer.document.layer_spec import LayerSpec
from viewer.document.object_table import ObjectTable
from viewer.document.settings import Settings
from viewer.engine.analysis_cache import AnalysisCache, get_data_key
from viewer.engine.layer_loader import LayerLoader
from viewer.engine.layer_set import LayerSet
from viewer.engine.object_queries import QUERY_FACTORIES
from viewer.engine.overlay_analyses import SUN_MAP_KEY, VIEWSHED_KEY, OverlayAnalyses
from viewer.geo.coordinates import Coordinates, get_site_coordinates
from viewer.geo.ground_plane import GroundPlane
from viewer.geo.site import Site
from viewer.geo.sun import compute_sun_angles
from viewer.gpu.cache_budget import CacheBudget
from viewer.gpu.context import DeviceChoice
from viewer.gpu.gpu import Gpu
from viewer.layers.converted_source_pool import ConvertedSourcePool
from viewer.render.resources import RenderResources
from viewer.streaming.ground_placement import create_ground_plane
from viewer.streaming.layer import Layer
from viewer.streaming.streamer import Streamer
from viewer.streaming.tile_reader import TileReader
from viewer.streaming.tree import TileTree
from viewer.style.visibility_filter import VisibilityFilter


class Engine:
    """Properties describe the document that was last given to `sync_document`, and have no side effects.

    An interactive engine shows previews of conversions and viewsheds while the full results are computed.
    """

    def __init__(
        self,
        gpu_memory: float | None,
        headers: Mapping[str, str] | None = None,
        trusted_locations: Iterable[str] = (),
        is_interactive: bool = False,
    ) -> None:
        self.document = Document()
        self.scheduler = TaskScheduler(self._enter_gpu_context)
        self.cache_budget = CacheBudget()
        self.streamer = Streamer(TileTree(), self.cache_budget.resolve_page_capacity(gpu_memory))
        self.tile_reader = TileReader(self.streamer.tree)
        conversions = ConvertedSourcePool(self.scheduler if is_interactive else None)
        self.layer_loader = LayerLoader(self.streamer, conversions, headers, trusted_locations)
        self.layer_set = LayerSet(self.streamer.tree, self.layer_loader, self.scheduler)
        self.analyses = AnalysisCache(self.scheduler, self.create_analysis_context)
        self.overlays = OverlayAnalyses(self.analyses, shows_previews=is_interactive)
        self._resources: RenderResources | None = None
        self._analyzed_objects = ObjectTable()
        self._analyzed_state: tuple[object, object] = None, None

    def attach_gpu(self, window_context: moderngl.Context | None = None, device: DeviceChoice = None) -> None:
        """Draw with `window_context`, or else with a new headless context on `device`."""
        gpu = Gpu(window_context, device)
        with gpu.make_current():
            self.cache_budget = CacheBudget.from_gpu(gpu)
            self._sync_cache_capacity()
            self._resources = RenderResources(gpu, self.streamer)

    def close(self) -> None:
        self.layer_set.close_layers()
        self.scheduler.cancel_all()
        self.streamer.close()
        if self._resources:
            self._resources.gpu.close()
        self._resources = None

    def sync_document(self, document: Document) -> None:
        """Bring the runtime state up to date with `document`. Slow work is submitted to `scheduler`."""
        self.document = document
        self._sync_cache_capacity()
        self.layer_set.sync_document(document)
        if self._resources:
            self._sync_analyses()

    def wait_for_layers(self, includes_conversions: bool = True) -> TaskSteps[None]:
        """Run the layers' tasks to their end. `layer_set` records their errors."""
        layer_set = self.layer_set
        while layer_set.is_loading or (includes_conversions and layer_set.tasks):
            with suppress(ViewerError):
                yield from layer_set.tasks[0].join()
            self.sync_document(self.document)

    def invalidate_analyses(self) -> None:
        """Discard all results. The next `sync_document` requests them again."""
        self.analyses.retain_entries(())
        self._analyzed_objects, self._analyzed_state = ObjectTable(), (None, None)

    def create_analysis_context(self) -> AnalysisContext:
        specs, missing = self.document.get_objects(LayerSpec), self.layer_set.missing
        failed = {missing[spec.id] for spec in specs if spec.visible and spec.id in missing}
        return AnalysisContext(
            self.streamer,
            self.resources,
            self.tile_reader,
            self.layers,
            self.site,
            self.location,
            self.visibility_filter,
            self.ground_plane,
            failed=failed | self.layer_set.conversion_failures,
        )

    def compute_sun_angles(self, settings: Settings) -> tuple[float, float]:
        """Return the sun's azimuth and elevation in degrees."""
        if settings.time is None:
            return settings.sun
        if not (location := self.site.location or settings.location):
            raise UsageError("this data is not on the globe, so --time needs --location LON,LAT")
        return compute_sun_angles(settings.time, *location)

    @property
    def has_gpu(self) -> bool:
        return self._resources is not None

    @property
    def resources(self) -> RenderResources:
        if self._resources is None:
            raise ViewerError("the scene is closed")
        return self._resources

    @property
    def layers(self) -> list[Layer]:
        return self.layer_set.layers

    @property
    def site(self) -> Site:
        return self.layer_set.site

    @property
    def location(self) -> tuple[float, float] | None:
        """The longitude and latitude for the true sun."""
        return self.site.location or self.document.settings.location

    @property
    def coordinates(self) -> Coordinates:
        """Converts world positions to the `crs` and `units` settings, or else to a scan's own system."""
        return get_site_coordinates(self.site, self.document.settings.crs, self.document.settings.units)

    @property
    def visibility_filter(self) -> VisibilityFilter:
        return VisibilityFilter.from_settings(self.document.settings, self.site)

    @property
    def ground_plane(self) -> GroundPlane | None:
        return create_ground_plane(self.layers, self.site, self.document.settings)

    @property
    def failures(self) -> list[Failure]:
        """The tiles and layers that could not be loaded, sorted by name."""
        tiles = {failure for failures in self.streamer.tree.failures.values() for failure in failures}
        return sorted(tiles.union(self.layer_set.missing.values(), self.layer_set.conversion_failures))

    def _enter_gpu_context(self) -> AbstractContextManager[object]:
        return self._resources.gpu.make_current() if self._resources else nullcontext()

    def _sync_cache_capacity(self) -> None:
        capacity = self.cache_budget.resolve_page_capacity(self.document.settings.gpu_memory)
        if capacity != self.streamer.page_table.capacity:
            self.streamer.set_capacity(capacity)

    def _sync_analyses(self) -> None:
        document, context = self.document, self.create_analysis_context()
        data = self.layers, get_data_key(context)
        objects, (settings, previous_data) = self._analyzed_objects, self._analyzed_state
        if (objects is document.objects and settings == document.stored_settings) and previous_data == data:
            return
        self._analyzed_objects, self._analyzed_state = document.objects, (document.stored_settings, data)
        if previous_data != data:
            objects = ObjectTable()
        if (changed := document.objects.get_appended(objects)) is None:
            self.analyses.retain_entries({*(each.id for each in document.objects), VIEWSHED_KEY, SUN_MAP_KEY})
            changed = [each for each in document.objects if objects.find_by_id(each.id) is not each]
        for each in changed:
            if create_query := QUERY_FACTORIES.get(type(each)):
                self.analyses.request_result(each.id, create_query(each))
        self.overlays.sync_settings(context, document.settings)
