"""Keeps the viewshed and the sun map, which tint the image, up to date with the settings."""

from typing import Any

import numpy as np

from viewer.analysis.context import AnalysisContext
from viewer.analysis.sun_hours import compute_sun_map
from viewer.analysis.viewshed import FullDetailDepthCube, Viewshed, compute_viewshed, render_preview_cube
from viewer.core.errors import UsageError
from viewer.core.tasks import Task, TaskSteps
from viewer.document.settings import Settings
from viewer.document.values import ObserverParameters
from viewer.engine.analysis_cache import AnalysisCache, Query, get_data_key
from viewer.render.analysis_overlay import ObserverDepthCube, SunMap

VIEWSHED_KEY, SUN_MAP_KEY = "viewshed", "sun_map"


class OverlayAnalyses:
    """With `shows_previews`, an observer has a cube from the loaded tiles until its viewshed is complete."""

    def __init__(self, cache: AnalysisCache, shows_previews: bool) -> None:
        self._cache, self._shows_previews = cache, shows_previews
        self.depth_cubes: list[ObserverDepthCube] = []
        self.error: UsageError | None = None
        """Why the current settings cannot be analyzed, such as an observer that is far from the data."""
        self._reusable_cubes: list[FullDetailDepthCube] = []
        self._data_key: object = None

    @property
    def viewshed(self) -> Viewshed | None:
        return self._cache.get_result(VIEWSHED_KEY)

    @property
    def sun_map(self) -> SunMap | None:
        return self._cache.get_result(SUN_MAP_KEY)

    @property
    def tasks(self) -> list[Task[Any]]:
        return list(filter(None, map(self._cache.get_task, (VIEWSHED_KEY, SUN_MAP_KEY))))

    def sync_settings(self, context: AnalysisContext, settings: Settings) -> None:
        self.error = _find_error(context, settings)
        if (data_key := get_data_key(context)) != self._data_key:
            self._data_key, self._reusable_cubes = data_key, []
        if settings.sightline and not self.error:
            self._request_viewshed(context, settings.sightline, settings.target_height)
        else:
            self._cache.discard_entry(VIEWSHED_KEY)
            self.depth_cubes, self._reusable_cubes = [], []
        if settings.sun_hours and not self.error:
            arguments = settings.sun_hours, settings.sun_area
            self._cache.request_result(SUN_MAP_KEY, Query("Mapping sun hours", compute_sun_map, arguments))
        else:
            self._cache.discard_entry(SUN_MAP_KEY)

    def _request_viewshed(
        self, context: AnalysisContext, observers: tuple[ObserverParameters, ...], target_height: float
    ) -> None:
        previous_task = self._cache.get_task(VIEWSHED_KEY)
        query = Query("Computing the viewshed", self._compute_viewshed, (observers, target_height))
        if self._cache.request_result(VIEWSHED_KEY, query) is not previous_task:
            known = {
                cube.observer: cube for cube in self._reusable_cubes if cube.target_height == target_height
            }
            self.depth_cubes = [
                known.get(observer) or render_preview_cube(context, observer, target_height)
                for observer in (observers if self._shows_previews else ())
            ]

    def _compute_viewshed(
        self, context: AnalysisContext, observers: tuple[ObserverParameters, ...], target_height: float
    ) -> TaskSteps[Viewshed]:
        cubes, viewshed = yield from compute_viewshed(context, observers, target_height, self._reusable_cubes)
        # Cubes that lacked tiles are rendered again, so that the next result also names those tiles.
        self.depth_cubes, self._reusable_cubes = list(cubes), [] if viewshed.failed else cubes
        return viewshed


def _find_error(context: AnalysisContext, settings: Settings) -> UsageError | None:
    try:
        for position, *_ in filter(None, (*(settings.sightline or ()), settings.sun_area)):
            context.validate_position(np.array(position))
        if settings.sun_hours:
            context.require_location()
    except UsageError as error:
        return error
    return None
