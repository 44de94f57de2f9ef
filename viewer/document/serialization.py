"""Converts a document to and from the JSON entries of a saved view."""

from dataclasses import replace
from typing import Any

import msgspec

from viewer.core.errors import DataError
from viewer.document.base import DocumentObject
from viewer.document.document import Document
from viewer.document.keyframe import CameraEntry
from viewer.document.layer_spec import LayerSpec
from viewer.document.measurement import Measurement
from viewer.document.object_table import ObjectTable
from viewer.document.observer import Observer
from viewer.document.registry import OBJECT_TYPES
from viewer.document.settings import Settings

VERSION = 1
VERSION_KEY = "tileview_view"


class _ViewEntries(msgspec.Struct):
    """The entries of a saved view other than its lists of objects."""

    camera: CameraEntry | None = None
    settings: dict[str, Any] = {}
    observer_layers: list[int] = []
    observer_heights: list[float | None] = []


def serialize_document(document: Document) -> dict[str, Any]:
    entries: dict[str, Any] = {
        VERSION_KEY: VERSION,
        "layers": [],
        "camera": document.camera.to_json(),
        "settings": dict(document.settings.overrides),
        Measurement.view_key: [],
    }
    for object_type in OBJECT_TYPES:
        if object_type.view_key and (objects := document.get_objects(object_type)):
            entries[object_type.view_key] = [each.to_json() for each in objects]
    anchors = [observer.anchor for observer in document.get_objects(Observer)]
    if anchors and None not in anchors:
        entries["observer_layers"] = anchors
    heights = [observer.eye_height for observer in document.get_objects(Observer)]
    if any(height is not None for height in heights):
        entries["observer_heights"] = heights
    return msgspec.to_builtins(entries)


def deserialize_document(entries: dict[str, Any]) -> Document:
    try:
        if (version := msgspec.convert(entries.get(VERSION_KEY), int, strict=False)) != VERSION:
            raise DataError(
                f"it is a view of version {version!r}, and this tileview reads {VERSION}; upgrade tileview"
            )
        view = msgspec.convert(entries, _ViewEntries, strict=False)
        camera = view.camera and view.camera.to_camera()
    except msgspec.ValidationError as error:
        raise DataError(f"the saved view is not valid: {error}") from error
    objects = [each for object_type in OBJECT_TYPES for each in _deserialize_objects(object_type, entries)]
    settings = Settings(**view.settings)
    anchors, heights = iter(view.observer_layers), iter(view.observer_heights)
    objects += [Observer(each, next(anchors, None), next(heights, None)) for each in settings.sightline or ()]
    document = _create_document(objects).change_settings(**settings.replace(sightline=None).overrides)
    if not document.get_objects(LayerSpec):
        raise DataError("the saved view has no layers")
    return replace(document, camera=camera or document.camera)


def _deserialize_objects(object_type: type[DocumentObject], entries: dict[str, Any]) -> list[DocumentObject]:
    key = object_type.view_key
    try:
        return list(map(object_type.from_json, msgspec.convert(entries.get(key, []), list))) if key else []
    except msgspec.ValidationError as error:
        raise DataError(f"the saved view's {key} are not valid: {error}") from error


def _create_document(objects: list[DocumentObject]) -> Document:
    """Keep the stored IDs of layers, and give every other object an ID that no reference uses."""
    layers = [each for each in objects if isinstance(each, LayerSpec)]
    if len(stored_ids := [each.id for each in layers if each.id is not None]) > len(set(stored_ids)):
        raise DataError(f"the saved view's layers have the IDs {stored_ids}; expected each only once")
    references = [layer_id for each in objects for layer_id in each.get_layer_ids()]
    # Layers without a stored ID are numbered first, so that a view can refer to them by their index.
    first_id = max(stored_ids, default=-1) + 1
    new_ids = iter(range(first_id, first_id + len(layers)))
    layers = [replace(each, id=next(new_ids)) if each.id is None else each for each in layers]
    next_id = max([*(each.id or 0 for each in layers), *references], default=-1) + 1
    others = [each for each in objects if not isinstance(each, LayerSpec)]
    return Document(ObjectTable(layers), next_id=next_id).add_objects(*others)
