"""The blocking interface to a workspace that `viewer.open` returns."""

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import date
from typing import Any, Literal, Self, overload
from weakref import WeakKeyDictionary

import numpy as np

from viewer.analysis.basic_measurements import Area, Distance, PointHeight
from viewer.analysis.corner_height import remove_pick_bias
from viewer.analysis.line_of_sight import LineOfSight, compute_line_of_sight
from viewer.analysis.measurements import Result
from viewer.analysis.picking import Hit
from viewer.analysis.section import Section
from viewer.analysis.sun_hours import SunHours, compute_sun_hours, probe_sun_map
from viewer.analysis.viewshed import Viewshed
from viewer.analysis.volume import Volume
from viewer.api.measurement_names import NameGenerator
from viewer.api.proxies import LayerProxy, ListProxy, SettingsProxy
from viewer.app import camera_operations, layer_operations
from viewer.app.startup import attach_gpu, open_workspace
from viewer.app.view_files import write_view
from viewer.app.workspace import Workspace
from viewer.core.arrays import Array, Floats
from viewer.core.diagnostics import Failure
from viewer.core.errors import TileWarning, UsageError, escape_control_characters
from viewer.core.tasks import ProgressCallback, Task, TaskSteps, ignore_progress
from viewer.document.base import ObjectId
from viewer.document.keyframe import Keyframe
from viewer.document.measurement import Measurement
from viewer.document.settings import Settings
from viewer.document.store import Edit
from viewer.document.values import Location, parse_date, parse_option, parse_position
from viewer.engine.object_queries import create_measurement_query
from viewer.export.images import render_image
from viewer.geo.camera import Camera
from viewer.geo.coordinates import Coordinates
from viewer.geo.placement import Placement
from viewer.geo.site import Site
from viewer.geo.view import View
from viewer.gpu.context import DeviceChoice
from viewer.render.analysis_overlay import SunMap
from viewer.reports.status import list_placement_notes, list_view_warnings
from viewer.style.visibility_filter import VisibilityFilter
from viewer.transport.headers import Headers


def open(
    *sources: Location,
    camera: Camera | Location | None = None,
    header: Headers = None,
    device: DeviceChoice = None,
    **settings: Any,
) -> Scene:
    """Open each source as a layer, or a saved view, or else the demo. No window or display is needed.

    The keywords are the command's options, as Python values or as the same text. Close the scene,
    or use it in a `with` statement.
    """
    return Scene(attach_gpu(open_workspace(sources, camera, Settings(**settings), header), device=device))


class Scene:
    """Each method returns once its work is complete. `docs/python.md` lists the supported members."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.engine, self.viewport = workspace, workspace.engine, workspace.viewport
        self._layer_proxies: dict[ObjectId, LayerProxy] = {}
        # The IDs of measurements that have moved with a layer, by the values that a script may have kept.
        self._moved_measurements = WeakKeyDictionary[Measurement, ObjectId | None]()
        self._names = NameGenerator()

    def close(self) -> None:
        self.workspace.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def run_task[T](self, task: Task[T] | TaskSteps[T], on_progress: ProgressCallback = ignore_progress) -> T:
        return self.engine.scheduler.run_until_complete(task, on_progress)

    # Editing

    def apply_edit(self, label: str, edit: Edit) -> None:
        self.workspace.apply_edit(label, edit)
        self._finish_edit()

    def undo(self) -> None:
        """Revert the last change to the layers, settings, measurements or keyframes."""
        self.workspace.undo()
        self._finish_edit()

    def redo(self) -> None:
        self.workspace.redo()
        self._finish_edit()

    def save(self, path: Location) -> None:
        """Write a view, which `viewer.open`, the window and `render` all open."""
        self.run_task(self.workspace.anchor_objects())
        write_view(path, self.workspace.document, self.site)
        self.workspace.store.mark_saved()

    @property
    def settings(self) -> SettingsProxy:
        return SettingsProxy(self)

    @property
    def measurements(self) -> ListProxy[Measurement]:
        return ListProxy(
            lambda: self.workspace.document.get_objects(Measurement),
            self._set_measurements,
            self._append_measurements,
        )

    @measurements.setter
    def measurements(self, measurements: Iterable[Measurement]) -> None:
        self._set_measurements(list(measurements))

    @property
    def keyframes(self) -> ListProxy[Camera]:
        def get_cameras() -> list[Camera]:
            return [keyframe.camera for keyframe in self.workspace.document.get_objects(Keyframe)]

        return ListProxy(get_cameras, self._set_keyframes)

    @keyframes.setter
    def keyframes(self, cameras: Iterable[Camera]) -> None:
        self._set_keyframes(list(cameras))

    # Layers

    @property
    def layers(self) -> list[LayerProxy]:
        proxies = self._layer_proxies
        return [proxies.setdefault(layer.id, LayerProxy(self, layer.id)) for layer in self.engine.layers]

    def add(self, *sources: Location) -> list[LayerProxy]:
        """Open `sources` as more layers, and return them. A missing layer's URL with credentials opens it."""
        layer_ids = self.run_task(layer_operations.add_layers(self.workspace, sources))
        return [layer for layer in self.layers if layer.id in layer_ids]

    def remove(self, layer: LayerProxy) -> None:
        if layer not in self.layers:
            raise UsageError(f"{layer!r} is not one of scene.layers")
        layer_operations.remove_layer(self.workspace, layer.id)

    def reload(self, *layers: LayerProxy) -> None:
        """Read the files of `layers`, or of all layers, again. The camera is unchanged."""
        layer_ids = [layer.id for layer in layers or self.layers]
        self.run_task(layer_operations.reload_layers(self.workspace, layer_ids))

    def replace(self, *sources: Location) -> None:
        """Show other sources with default settings, or a saved view. The size and the budget are kept."""
        self.run_task(layer_operations.replace_sources(self.workspace, sources))
        self._layer_proxies.clear()
        self._moved_measurements.clear()

    def retry_failed(self) -> None:
        self.run_task(layer_operations.retry_failures(self.workspace))

    # Camera

    @property
    def camera(self) -> Camera:
        return self.workspace.document.camera

    @camera.setter
    def camera(self, camera: Camera) -> None:
        self.workspace.set_camera(camera)

    @property
    def view(self) -> View:
        return self.viewport.view

    @property
    def frozen_view(self) -> View | None:
        """While this is set, tiles are selected for it instead of for the camera."""
        return self.viewport.frozen_view

    @frozen_view.setter
    def frozen_view(self, view: View | None) -> None:
        self.viewport.frozen_view = view

    def frame_all(self, *layers: LayerProxy) -> None:
        """Fit the camera to `layers`, or to all visible layers."""
        camera_operations.frame_layers(self.workspace, [layer.id for layer in layers])

    def look_from(self, side: str) -> None:
        camera_operations.look_from_side(self.workspace, side)

    def set_orthographic(self, orthographic: bool) -> None:
        camera_operations.set_orthographic(self.workspace, orthographic)

    # Images and picks

    def render(self) -> Array:
        """Return the fully loaded view as RGBA bytes, of shape (height, width, 4) with the top row first."""
        image = self.run_task(render_image(self.viewport))
        warn_about_failures(self.failed)
        return image

    def pick(self, x: float, y: float) -> Hit | None:
        """Return the point, splat or mesh feature at a pixel of the fully loaded view."""
        self.run_task(self.viewport.load_view())
        if self.viewport.is_jittered or not self.viewport.is_frame_current:
            self.viewport.draw_frame()
        return self.run_task(self.viewport.pick_pixel(x, y))

    def find_corner(self, hit: Hit) -> Floats:
        """Return the position of `hit` as a volume's corner: in the middle of a scan's noise, not on top."""
        if hit.kind != "point":
            return hit.position
        return self.run_task(remove_pick_bias(self.engine.create_analysis_context(), hit.position))

    # Analyses

    @overload
    def measure(self, kind: Literal["point"], points: Any, name: str = "", **options: Any) -> PointHeight: ...
    @overload
    def measure(
        self, kind: Literal["distance", "height"], points: Any, name: str = "", **options: Any
    ) -> Distance: ...
    @overload
    def measure(self, kind: Literal["area"], points: Any, name: str = "", **options: Any) -> Area: ...
    @overload
    def measure(self, kind: Literal["volume"], points: Any, name: str = "", **options: Any) -> Volume: ...
    @overload
    def measure(self, kind: Literal["section"], points: Any, name: str = "", **options: Any) -> Section: ...
    @overload
    def measure(self, kind: str, points: Any, name: str = "", **options: Any) -> Result: ...
    def measure(self, kind: str, points: Any, name: str = "", **options: Any) -> Result:
        """Add a `Measurement` to `measurements`, and return its result."""
        document = self.workspace.document
        # With the ID that it is about to get, its result stays in the cache.
        measurement = Measurement(kind, points, name, id=document.next_id, **options)  # type: ignore[arg-type]
        measurement = self.run_task(self.workspace.anchor_object(measurement))
        try:
            result = self._compute_result(measurement.id, measurement)
        except BaseException:
            self.engine.analyses.discard_entry(measurement.id)
            raise
        named = replace(
            measurement, name=name or self._names.generate_name(measurement.kind, document.objects)
        )
        self.workspace.apply_edit("Add measurement", lambda document: document.add_objects(named))
        return result

    def result_of(self, measurement: Measurement) -> Result:
        """`measurement` may be a value from before its layer was moved, or one that is not in the scene."""
        document = self.workspace.document
        if document.find_object(Measurement, measurement.id) is not measurement:
            equal = next((each for each in self.measurements if each == measurement), None)
            moved = document.find_object(Measurement, self._moved_measurements.get(measurement))
            if not (current := equal or moved):
                return self._compute_result(None, measurement)
            measurement = current
        return self._compute_result(measurement.id, measurement)

    def viewshed(self) -> Viewshed:
        """Return how much of the ground the observers of `settings.sightline` see."""
        if not self.settings.sightline:
            raise UsageError("a viewshed needs an observer in settings.sightline")
        self.run_task(self.viewport.complete_overlays())
        viewshed = self.engine.overlays.viewshed
        assert viewshed
        warn_about_failures(viewshed.failed)
        return viewshed

    def line_of_sight(self, start: Any, end: Any) -> LineOfSight:
        ends = parse_option("--from", parse_position, start), parse_option("--to", parse_position, end)
        self.viewport.cancel_loading()
        result = self.run_task(compute_line_of_sight(self.engine.create_analysis_context(), *np.array(ends)))
        warn_about_failures(result.failed)
        return result

    def sun_hours(
        self,
        date: date | str,
        places: Sequence[Any],
        on_progress: Callable[[float], None] = lambda fraction: None,
    ) -> list[SunHours]:
        """Return the hours of direct sun at each of `places`, on the local solar day `date`."""
        positions = np.array([parse_option("--at", parse_position, each) for each in places]).reshape(-1, 3)
        day = parse_option("--date", parse_date, date)
        self.viewport.cancel_loading()
        steps = compute_sun_hours(self.engine.create_analysis_context(), day, positions)
        results = self.run_task(steps, adapt_fraction_callback(on_progress))
        warn_about_failures(sorted({failure for result in results for failure in result.failed}))
        return results

    @property
    def sun_map(self) -> SunMap | None:
        """The grid that `render` computed for `settings.sun_hours`."""
        return self.engine.overlays.sun_map

    def sample_sun_map(self, position: Any) -> float | None:
        """Return the hours that `sun_map` shows at `position`, or None outside it."""
        if not self.sun_map:
            return None
        point = np.array(parse_option("position", parse_position, position))
        return probe_sun_map(self.engine.create_analysis_context(), self.sun_map, point)

    # State

    @property
    def site(self) -> Site:
        return self.engine.site

    @property
    def coordinates(self) -> Coordinates:
        return self.engine.coordinates

    @property
    def visibility_filter(self) -> VisibilityFilter:
        return self.engine.visibility_filter

    @property
    def failed(self) -> list[Failure]:
        return self.engine.failures

    @property
    def remarks(self) -> list[str]:
        """Likely reasons why the image does not show what was intended."""
        return list_view_warnings(self.viewport)

    @property
    def notes(self) -> list[str]:
        """How the visible scans were placed on the globe, and how accurately."""
        return list_placement_notes(self.engine.layers)

    def _finish_edit(self) -> None:
        """Wait for the layers that the edit needs, and anchor the objects that it added."""
        self.run_task(self.engine.wait_for_layers(includes_conversions=False))
        self.run_task(self.workspace.anchor_objects())
        if errors := self.engine.layer_set.reload_errors:
            raise errors.pop()

    def _set_measurements(self, measurements: list[Measurement]) -> None:
        self.apply_edit("Edit measurements", lambda document: document.set_objects(Measurement, measurements))

    def _append_measurements(self, measurements: list[Measurement]) -> None:
        anchored = [self.run_task(self.workspace.anchor_object(each)) for each in measurements]
        self.apply_edit("Edit measurements", lambda document: document.add_objects(*anchored))

    def _set_keyframes(self, cameras: list[Camera]) -> None:
        self.apply_edit(
            "Edit keyframes", lambda document: document.set_objects(Keyframe, map(Keyframe, cameras))
        )

    def _set_placement(self, layer_id: ObjectId, placement: Placement | None) -> None:
        self.run_task(self.workspace.anchor_objects())
        self._moved_measurements.update({each: each.id for each in self.measurements})
        layer_operations.set_placement(self.workspace, layer_id, placement)

    def _compute_result(self, cache_key: ObjectId | None, measurement: Measurement) -> Result:
        result = self.run_task(
            self.engine.analyses.request_result(cache_key, create_measurement_query(measurement))
        )
        warn_about_failures(getattr(result, "failed", []))
        return result


def adapt_fraction_callback(on_progress: Callable[[float], None]) -> ProgressCallback:
    """Wrap a documented callback that takes only the completed fraction."""
    return lambda description, completed, total: on_progress(completed / total if total else 0)


def warn_about_failures(failures: list[Failure]) -> None:
    if failures:
        first = escape_control_characters(f"{failures[0].tile}: {failures[0].cause}")
        message = f"{len(failures)} tiles failed; see scene.failed. {first}"
        warnings.warn(message, TileWarning, skip_file_prefixes=(os.path.dirname(__file__),))  # noqa: PTH120
