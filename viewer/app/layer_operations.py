"""Opens, adds, reloads, moves and removes the layers of a workspace.

An operation loads its layers first and edits the document last, so that a failure changes nothing.
"""

import os
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial

from viewer.app.camera_operations import frame_layers
from viewer.app.view_files import SavedView, find_layer_for_credentials, resolve_sources
from viewer.app.workspace import Workspace
from viewer.core.diagnostics import Failure
from viewer.core.errors import DataError, UsageError, ViewerError
from viewer.core.tasks import TaskSteps, run_in_thread
from viewer.document.base import ObjectId
from viewer.document.document import Document
from viewer.document.layer_spec import LayerSpec
from viewer.document.settings import Settings
from viewer.document.values import Location
from viewer.engine.layer_loader import describe_missing_layer
from viewer.geo.placement import Placement
from viewer.streaming.layer import Layer
from viewer.style.color_mapping import get_display_color_range
from viewer.style.height_scale import HeightScale


def open_view(
    workspace: Workspace, view: SavedView, before_replacing: Callable[[], None] = lambda: None
) -> TaskSteps[None]:
    """Replace the document by that of `view`, and clear the undo history.

    `before_replacing` runs once the layers are loaded. If it raises an exception, nothing changes.
    """
    engine, document = workspace.engine, view.document
    specs = document.get_objects(LayerSpec)
    layers = yield from _load_layers(workspace, specs, document.settings, view.stored_layer_count)
    try:
        before_replacing()
    except BaseException:
        _close_layers(workspace, layers)
        raise
    engine.layer_set.close_layers()
    engine.invalidate_analyses()
    for spec, layer in zip(specs, layers, strict=True):
        engine.layer_set.install_layer(spec.id, layer)
        if isinstance(layer, Layer):
            document = document.substitute_object(spec, layer.spec)
    workspace.store.reset(document)
    workspace.viewport.frozen_view = None
    workspace.sync_engine()
    if view.has_world_color_range:
        color_range = get_display_color_range(engine.site, document.settings, document.settings.color_range)
        _amend_settings(workspace, color_range=color_range)
    if view.has_world_ground_height and (height := document.settings.ground_height) is not None:
        scale = HeightScale.from_settings(engine.site, document.settings)
        _amend_settings(workspace, ground_height=scale.to_display_height(height))
    if engine.layer_set.missing and engine.location is None:
        _amend_settings(workspace, time=None)
    _drop_unavailable_color_mode(workspace)
    if not view.has_camera:
        workspace.set_camera(engine.site.overview_camera)
        frame_layers(workspace)
    if engine.has_gpu:
        yield from finish_opening(workspace)


def finish_opening(workspace: Workspace) -> TaskSteps[None]:
    """Do the part of `open_view` that needs an OpenGL context."""
    engine = workspace.engine
    yield from workspace.anchor_objects()
    if engine.overlays.error and engine.layer_set.missing:
        # Observers on a missing layer must not prevent the rest of the view from opening.
        turn_off_analyses(workspace)


def replace_sources(
    workspace: Workspace, sources: Sequence[Location], before_replacing: Callable[[], None] = lambda: None
) -> TaskSteps[None]:
    """Open `sources` with default settings, or a saved view. The image size and the budget are kept."""
    view = yield from run_in_thread(lambda _: resolve_sources(sources))
    settings = workspace.settings
    document = view.document.change_settings(size=settings.size, gpu_memory=settings.gpu_memory)
    yield from open_view(workspace, replace(view, document=document), before_replacing)


def add_layers(workspace: Workspace, sources: Sequence[Location]) -> TaskSteps[list[ObjectId | None]]:
    """Open all of `sources` or none, and return their IDs.

    A URL that is a missing layer's with credentials opens that layer instead of adding one.
    """
    layer_set = workspace.engine.layer_set
    missing = [spec for spec in workspace.document.get_objects(LayerSpec) if spec.id in layer_set.missing]
    specs = []
    for source in (os.fspath(each) for each in sources):
        if spec := find_layer_for_credentials(missing, source):
            missing.remove(spec)
        specs.append(replace(spec, source=source) if spec else LayerSpec(source, crs=workspace.settings.crs))
    layers = yield from _load_layers(workspace, specs, workspace.settings)
    layer_ids: list[ObjectId | None] = []
    for spec, layer in zip(specs, layers, strict=True):
        assert isinstance(layer, Layer)
        if spec.id is None:
            layer_ids.append(workspace.document.next_id)
            workspace.store.apply_edit("Add layer", partial(_add_spec, layer.spec), merge_key=id(layers))
        else:
            layer_ids.append(spec.id)
            workspace.store.amend_document(
                partial(Document.update_object, object_id=spec.id, source=spec.source)
            )
        layer_set.install_layer(layer_ids[-1], layer)
    workspace.store.end_merging()
    workspace.sync_engine()
    _drop_unavailable_color_mode(workspace)
    return layer_ids


def remove_layer(workspace: Workspace, layer_id: ObjectId | None) -> None:
    if [layer.id for layer in workspace.engine.layers] == [layer_id]:
        raise UsageError("a scene needs at least one layer")
    workspace.apply_edit("Remove layer", lambda document: document.remove_objects(layer_id))
    _drop_unavailable_color_mode(workspace)


def set_placement(
    workspace: Workspace, layer_id: ObjectId, placement: Placement | None, merge_key: Hashable = None
) -> None:
    """Move a layer with the objects that are anchored to it. No file is read."""
    if not (layer := workspace.engine.layer_set.find_layer(layer_id)):
        raise UsageError(f"layer {layer_id} is not loaded")
    workspace.apply_edit(
        "Move layer",
        lambda document: document.place_layer(layer_id, placement, layer.default_pivot),
        merge_key,
    )


def reload_layers(workspace: Workspace, layer_ids: Sequence[ObjectId | None]) -> TaskSteps[None]:
    """Read those layers' files again. A layer that can no longer be read stays as it was."""
    layer_set = workspace.engine.layer_set
    if layer_set.placeholder:
        yield from _retry_missing_layers(workspace)
        if layer_set.placeholder and (failure := next(iter(layer_set.missing.values()), None)):
            raise DataError(f"{failure.tile}: {failure.cause}")
    else:
        for layer_id in layer_ids:
            yield from _reload_layer(workspace, layer_id)
    _drop_unavailable_color_mode(workspace)


def retry_failures(workspace: Workspace) -> TaskSteps[None]:
    """Retry failed tiles, missing layers, and conversions that stopped or were removed from the cache."""
    engine = workspace.engine
    engine.streamer.retry_failed_tiles()
    engine.invalidate_analyses()
    workspace.sync_engine()
    for layer in engine.layers:
        if layer.converted_source and layer.converted_source.is_intact:
            layer.converted_source.start_conversion(engine.scheduler)
        elif layer.converted_source:
            yield from _reload_layer(workspace, layer.id)
    yield from _retry_missing_layers(workspace)
    _drop_unavailable_color_mode(workspace)


def turn_off_analyses(workspace: Workspace) -> None:
    """Turn off the true sun, the sun map and the observers, as a consequence of the last edit."""
    _amend_settings(workspace, time=None, sun_hours=None, sun_area=None, sightline=None)


def _load_layers(
    workspace: Workspace, specs: Sequence[LayerSpec], settings: Settings, optional_count: int = 0
) -> TaskSteps[list[Layer | Failure]]:
    """Load all of `specs` or none, except that each of the first `optional_count` may give a `Failure`."""
    loader, layers = workspace.engine.layer_loader, list[Layer | Failure]()
    try:
        for index, spec in enumerate(specs):
            try:
                layers.append((yield from loader.load_layer(spec, settings)))
            except ViewerError as error:
                if index >= optional_count:
                    raise
                layers.append(describe_missing_layer(spec, error))
    except BaseException:
        _close_layers(workspace, layers)
        raise
    return layers


def _close_layers(workspace: Workspace, layers: list[Layer | Failure]) -> None:
    for layer in layers:
        if isinstance(layer, Layer):
            workspace.engine.layer_loader.close_layer(layer)


def _reload_layer(workspace: Workspace, layer_id: ObjectId | None, may_fail: bool = False) -> TaskSteps[None]:
    if spec := workspace.document.find_object(LayerSpec, layer_id):
        [layer] = yield from _load_layers(workspace, [spec], workspace.settings, int(may_fail))
        workspace.engine.layer_set.install_layer(layer_id, layer)
        workspace.sync_engine()


def _retry_missing_layers(workspace: Workspace) -> TaskSteps[None]:
    for layer_id in list(workspace.engine.layer_set.missing):
        yield from _reload_layer(workspace, layer_id, may_fail=True)


def _drop_unavailable_color_mode(workspace: Workspace) -> None:
    if workspace.has_all_layers and not workspace.is_color_mode_available():
        _amend_settings(workspace, color_by=None)


def _amend_settings(workspace: Workspace, **values: object) -> None:
    workspace.amend_document(lambda document: document.change_settings(**values))


def _add_spec(spec: LayerSpec, document: Document) -> Document:
    return document.add_objects(spec)
