"""Connects a document store to an engine and its main viewport. The window and the API both drive one."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from viewer.core.errors import UsageError
from viewer.core.tasks import TaskSteps
from viewer.document.base import DocumentObject
from viewer.document.document import Document
from viewer.document.object_table import ObjectTable
from viewer.document.settings import Settings
from viewer.document.store import DocumentStore, Edit
from viewer.engine.engine import Engine
from viewer.engine.object_queries import anchor_object
from viewer.engine.viewport import Viewport
from viewer.geo.camera import Camera
from viewer.streaming.color_modes import validate_color_mode


class Workspace:
    """Each method that changes the document also synchronizes the engine.

    A new workspace has no layers. Run `layer_operations.open_view` before using it.
    """

    def __init__(
        self,
        settings: Settings,
        headers: Mapping[str, str] | None = None,
        trusted_locations: Iterable[str] = (),
        is_interactive: bool = False,
    ) -> None:
        self.store = DocumentStore()
        self.engine = Engine(settings.gpu_memory, headers, trusted_locations, is_interactive)
        self.viewport = Viewport(self.engine, self.document.camera, settings)
        # The objects in which `anchor_objects` last found none without a layer.
        self._anchored_objects = ObjectTable()

    def close(self) -> None:
        self.viewport.close()
        self.engine.close()

    @property
    def document(self) -> Document:
        return self.store.document

    @property
    def settings(self) -> Settings:
        return self.store.document.settings

    def sync_engine(self) -> None:
        self.engine.sync_document(self.document)
        settings = self.settings
        # The document keeps a `color_by` that needs a missing layer, so that it returns with that layer.
        if not self.has_all_layers and not self.is_color_mode_available():
            settings = settings.replace(color_by=None)
        self.viewport.camera, self.viewport.settings = self.document.camera, settings

    @property
    def has_all_layers(self) -> bool:
        return not (self.engine.layer_set.missing or self.engine.layer_set.is_loading)

    def is_color_mode_available(self) -> bool:
        try:
            validate_color_mode(self.engine.streamer, self.engine.layers, self.settings.color_by)
        except UsageError:
            return False
        return True

    def apply_edit(self, label: str, edit: Edit, merge_key: Hashable = None) -> None:
        self.store.apply_edit(label, edit, merge_key)
        self.sync_engine()

    def amend_document(self, edit: Edit) -> None:
        self.store.amend_document(edit)
        self.sync_engine()

    def change_settings(self, merge_key: Hashable = None, **values: Any) -> None:
        label = f"Change {', '.join(values).replace('_', ' ')}"
        self.apply_edit(label, lambda document: document.change_settings(**values), merge_key)

    def undo(self) -> None:
        self.store.undo()
        self.sync_engine()

    def redo(self) -> None:
        self.store.redo()
        self.sync_engine()

    def set_camera(self, camera: Camera) -> None:
        self.store.set_camera(camera)
        self.viewport.camera = camera

    def anchor_object[T: DocumentObject](self, target: T) -> TaskSteps[T]:
        """Return `target` with the layers that it lies on, or unchanged while no layer is loaded."""
        if self.engine.layer_set.placeholder:
            return target
        return (yield from anchor_object(self.engine.create_analysis_context(), target))

    def anchor_objects(self) -> TaskSteps[None]:
        """Find the layers of the document's objects that have none yet."""
        objects, pairs = self.document.objects, []
        unchecked = objects.get_appended(self._anchored_objects)
        for target in objects if unchecked is None else unchecked:
            if target.get_unanchored_positions():
                pairs.append((target, (yield from self.anchor_object(target))))
        if pairs:
            self.store.amend_document(lambda document: document.substitute_objects(pairs))
        else:
            self._anchored_objects = objects
        self.sync_engine()
