"""Keeps one loaded `Layer` for each `LayerSpec` of the document, and the site that the layers define."""

from dataclasses import replace
from functools import partial
from typing import Any

from viewer.core.diagnostics import Failure
from viewer.core.tasks import Task, TaskScheduler, TaskState, run_steps
from viewer.document.base import ObjectId
from viewer.document.document import Document
from viewer.document.layer_spec import LayerSpec
from viewer.document.settings import Settings
from viewer.engine.layer_loader import LayerLoader, create_placeholder_spec, describe_missing_layer
from viewer.geo.datums import merge_layer_datums
from viewer.geo.site import Site
from viewer.streaming.layer import (
    Layer,
    get_bulks,
    get_extents,
    get_site_layers,
    get_unanchored_or_all,
    place_layer,
)
from viewer.streaming.tree import TileTree
from viewer.transport import uris


class LayerSet:
    site: Site

    def __init__(self, tree: TileTree, loader: LayerLoader, scheduler: TaskScheduler) -> None:
        self._tree, self._loader, self._scheduler = tree, loader, scheduler
        self.layers: list[Layer] = []
        """The loaded layers in document order, or else the placeholder. Each change makes a new list."""
        self.placeholder: Layer | None = None
        """A layer without content, which defines the site while no other layer is loaded."""
        self.missing: dict[ObjectId | None, Failure] = {}
        """The layers that could not be opened, by ID. They stay in the document."""
        self.reload_errors: list[BaseException] = []
        """Why loaded layers could not follow an edit. Whoever reports an error removes it."""
        self._loaded: dict[ObjectId | None, Layer] = {}
        self._load_tasks: dict[ObjectId | None, Task[Layer]] = {}
        # The arguments of each layer's latest load that `sync_document` started, so that it tries only once.
        self._attempts: dict[ObjectId | None, object] = {}

    @property
    def tasks(self) -> list[Task[Any]]:
        """The loads and conversions that are still running."""
        conversions = [layer.converted_source.task for layer in self.layers if layer.converted_source]
        return [*self._load_tasks.values(), *filter(None, conversions)]

    @property
    def load_tasks(self) -> list[Task[Layer]]:
        """The loads that `sync_document` started. Canceling one counts as a failure to load."""
        return list(self._load_tasks.values())

    @property
    def is_loading(self) -> bool:
        return bool(self._load_tasks)

    @property
    def conversion_failures(self) -> set[Failure]:
        return {
            Failure(layer.name, f"only a preview is shown: {layer.converted_source.failure_cause}")
            for layer in self.layers
            if layer.converted_source and layer.converted_source.failure_cause
        }

    def find_layer(self, layer_id: ObjectId | None) -> Layer | None:
        return next((layer for layer in self.layers if layer.id == layer_id), None)

    def install_layer(self, layer_id: ObjectId | None, layer: Layer | Failure) -> None:
        """Take ownership of a loaded layer, or record why it is missing. Call `sync_document` next."""
        self._remove_layer(layer_id)
        if isinstance(layer, Failure):
            self.missing[layer_id] = layer
        else:
            self._loaded[layer_id] = layer

    def sync_document(self, document: Document) -> None:
        """Apply each layer's spec, close the layers that were removed, and start to load the others."""
        specs = {spec.id: spec for spec in document.get_objects(LayerSpec)}
        for layer_id in {*self._loaded, *self.missing, *self._load_tasks} - specs.keys():
            self._remove_layer(layer_id)
        for spec in specs.values():
            self._start_load(spec, document.settings)
            if (layer := self._loaded.get(spec.id)) and layer.spec is not spec:
                if layer.spec.placement != spec.placement:
                    layer = place_layer(self._tree, layer, spec.placement)
                self._loaded[spec.id] = replace(layer, spec=spec)
        layers = [self._loaded[layer_id] for layer_id in specs if layer_id in self._loaded]
        if layers:
            self._close_placeholder()
        else:
            layers = [self.placeholder or self._load_placeholder(document)]
        if layers != self.layers:
            self.layers, self.site = layers, _create_site(layers)

    def close_layers(self) -> None:
        for layer_id in {*self._loaded, *self.missing, *self._load_tasks}:
            self._remove_layer(layer_id)
        self._close_placeholder()

    def _start_load(self, spec: LayerSpec, settings: Settings) -> None:
        layer, up_axis = self._loaded.get(spec.id), spec.get_up_axis(settings)
        if spec.id in self.missing:
            return
        if layer and not (layer.is_outdated or (layer.is_splat_file and layer.loaded_up_axis != up_axis)):
            self._cancel_load(spec.id)
            return
        attempt = up_axis, layer and layer.is_outdated
        if self._attempts.get(spec.id) != attempt:
            self._cancel_load(spec.id)
            self._attempts[spec.id] = attempt
            steps = self._loader.load_layer(spec, settings)
            task = Task("Opening a layer", steps, True, partial(self._finish_load, spec))
            self._load_tasks[spec.id] = self._scheduler.submit(task)

    def _finish_load(self, spec: LayerSpec, task: Task[Layer]) -> None:
        if self._load_tasks.pop(spec.id, None) is None:
            return
        layer = self._loaded.get(spec.id)
        if task.state == TaskState.SUCCEEDED:
            self.install_layer(spec.id, task.get_result())
            return
        assert task.error
        if not layer:
            self.install_layer(spec.id, describe_missing_layer(spec, task.error))
            return
        if layer.converted_source and layer.is_outdated:
            layer.converted_source.revert_to_preview(str(task.error))
        self.reload_errors.append(task.error)

    def _cancel_load(self, layer_id: ObjectId | None) -> None:
        self._attempts.pop(layer_id, None)
        if task := self._load_tasks.pop(layer_id, None):
            task.cancel()

    def _remove_layer(self, layer_id: ObjectId | None) -> None:
        self._cancel_load(layer_id)
        self.missing.pop(layer_id, None)
        if layer := self._loaded.pop(layer_id, None):
            self._loader.close_layer(layer)

    def _load_placeholder(self, document: Document) -> Layer:
        layer = run_steps(self._loader.load_layer(create_placeholder_spec(document), Settings()))
        first_source = document.get_objects(LayerSpec)[0].source
        self.placeholder = replace(layer, name=uris.get_display_name(uris.to_tileset_uri(first_source)))
        return self.placeholder

    def _close_placeholder(self) -> None:
        if self.placeholder:
            self._loader.close_layer(self.placeholder)
        self.placeholder = None


def _create_site(layers: list[Layer]) -> Site:
    layers = get_site_layers(layers)
    # A layer that was placed onto another uses the coordinates and datum of that one.
    fixed = get_unanchored_or_all(layers)
    datum = merge_layer_datums(layer.height_datum for layer in fixed)
    systems = tuple(layer.source_system for layer in fixed)
    return Site.from_volumes(get_extents(layers), layers[0].is_on_globe, datum, systems, get_bulks(layers))
