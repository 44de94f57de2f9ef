"""Creates a workspace from the sources and options that a command or `viewer.open` was given."""

from collections.abc import Sequence
from dataclasses import replace

import moderngl

from viewer.app.layer_operations import finish_opening, open_view
from viewer.app.view_files import resolve_sources
from viewer.app.workspace import Workspace
from viewer.core.bundled import DEMO_DIRECTORIES
from viewer.core.tasks import ProgressCallback, ignore_progress
from viewer.document.layer_spec import LayerSpec
from viewer.document.settings import Settings
from viewer.document.values import Location
from viewer.formats.camera_file import read_camera
from viewer.geo.camera import Camera
from viewer.gpu.context import DeviceChoice
from viewer.streaming.color_modes import validate_color_mode
from viewer.transport.headers import Headers, parse_headers


def open_workspace(
    sources: Sequence[Location],
    camera: Camera | Location | None,
    settings: Settings,
    header: Headers = None,
    on_progress: ProgressCallback = ignore_progress,
    is_interactive: bool = False,
) -> Workspace:
    """Open `sources`, or else the demo. `camera` and `settings` override those of a saved view.

    Tiles start to decode at once, and continue while the caller calls `attach_gpu`.
    """
    if camera is not None and not isinstance(camera, Camera):
        camera = read_camera(camera)
    view = resolve_sources(sources or DEMO_DIRECTORIES, settings.crs)
    document = view.document.change_settings(**settings.overrides)
    if settings.ground:  # `ground_height` alone also overrides a view that has the plane off.
        document = document.change_settings(ground=settings.overrides.get("ground"))
    view = replace(
        view,
        document=replace(document, camera=camera or document.camera),
        has_camera=view.has_camera or camera is not None,
        has_world_color_range=view.has_world_color_range and not settings.color_range,
        has_world_ground_height=view.has_world_ground_height and settings.ground_height is None,
    )
    locations = [spec.source for spec in document.get_objects(LayerSpec)]
    workspace = Workspace(document.settings, parse_headers(header, locations), locations, is_interactive)
    try:
        workspace.engine.scheduler.run_until_complete(open_view(workspace, view), on_progress)
        workspace.viewport.update_plan()
        validate_color_mode(workspace.engine.streamer, workspace.engine.layers, settings.color_by)
    except BaseException:
        workspace.close()
        raise
    return workspace


def attach_gpu(
    workspace: Workspace, window_context: moderngl.Context | None = None, device: DeviceChoice = None
) -> Workspace:
    """Give a new `workspace` its OpenGL context and return it. If that fails, the workspace is closed."""
    engine = workspace.engine
    try:
        engine.attach_gpu(window_context, device)
        engine.scheduler.run_until_complete(finish_opening(workspace))
        if engine.overlays.error:
            raise engine.overlays.error
    except BaseException:
        workspace.close()
        raise
    return workspace
