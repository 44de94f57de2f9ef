"""The user's whole state as one immutable value. Every method that changes it returns a new document."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, cast

from viewer.core import limits
from viewer.core.errors import UsageError
from viewer.document.base import DocumentObject, ObjectId
from viewer.document.clip_box import ClipBox
from viewer.document.layer_motion import LayerMotion
from viewer.document.layer_spec import LayerSpec
from viewer.document.object_table import ObjectTable
from viewer.document.observer import Observer
from viewer.document.settings import Settings
from viewer.geo.camera import Camera
from viewer.geo.placement import LocalOrigin, Placement

_INITIAL_CAMERA = Camera(position=(0, 0, 0), direction=(0, 1, 0), up=(0, 0, 1))


@dataclass(frozen=True)
class Document:
    objects: ObjectTable = field(default_factory=ObjectTable)
    camera: Camera = _INITIAL_CAMERA
    stored_settings: Settings = field(default_factory=Settings)
    """The settings without `sightline` and `clip`, which are objects. Read `settings` instead."""
    next_id: ObjectId = field(default=0, compare=False)
    """IDs are never reused, because a measurement may still refer to a layer that was removed."""

    @cached_property
    def settings(self) -> Settings:
        """All settings, with the observers as `sightline` and the clip box as `clip`."""
        observers = [observer.parameters for observer in self.get_objects(Observer)]
        clip = next((box.volume for box in self.get_objects(ClipBox)), None)
        return self.stored_settings.replace(sightline=observers or None, clip=clip)

    def get_objects[T: DocumentObject](self, object_type: type[T]) -> tuple[T, ...]:
        return cast("tuple[T, ...]", self.objects.get_by_type(object_type))

    def find_object[T: DocumentObject](self, object_type: type[T], object_id: ObjectId | None) -> T | None:
        found = self.objects.find_by_id(object_id)
        return found if isinstance(found, object_type) else None

    def add_objects(self, *objects: DocumentObject) -> Self:
        """Append `objects` with new IDs, of which the first is `next_id`."""
        added = (replace(each, id=new_id) for new_id, each in enumerate(objects, self.next_id))
        return self._with_objects(added, self.next_id + len(objects), prefix=self.objects)

    def remove_objects(self, *object_ids: ObjectId | None) -> Self:
        removed_ids = set(object_ids)
        document = self._with_objects([each for each in self.objects if each.id not in removed_ids])
        if self.get_objects(LayerSpec) and not document.get_objects(LayerSpec):
            raise UsageError("a scene needs at least one layer")
        return document

    def update_object(self, object_id: ObjectId | None, **fields: Any) -> Self:
        """Replace `fields` of one object. Use `place_layer` to change a layer's placement."""
        return self._with_objects(
            [replace(each, **fields) if each.id == object_id else each for each in self.objects]
        )

    def substitute_object(self, old: DocumentObject, new: DocumentObject) -> Self:
        """Put `new` in the position of `old`, unless that has been changed or removed."""
        return self.substitute_objects([(old, new)])

    def substitute_objects(self, pairs: Iterable[tuple[DocumentObject, DocumentObject]]) -> Self:
        """Do `substitute_object` for each of `pairs`, in one pass."""
        new_objects = {old.id: new for old, new in pairs if self.objects.find_by_id(old.id) is old}
        return self._with_objects([new_objects.get(each.id, each) for each in self.objects])

    def set_objects[T: DocumentObject](self, object_type: type[T], objects: Iterable[T]) -> Self:
        """Replace all objects of `object_type`. One that has the ID of a replaced object keeps it."""
        reusable_ids, next_id = {each.id for each in self.get_objects(object_type)}, self.next_id
        result = [each for each in self.objects if not isinstance(each, object_type)]
        for each in objects:
            if each.id in reusable_ids:
                reusable_ids.remove(each.id)
                result.append(each)
            else:
                result.append(replace(each, id=next_id))
                next_id += 1
        return self._with_objects(result, next_id)

    def change_settings(self, **values: Any) -> Self:
        """Set settings by name. None restores a default."""
        settings, document = self.settings.replace(**values), self
        if "sightline" in values:
            # An observer whose eye stays in position keeps its ID and its layer.
            by_eye = {observer.parameters.eye: observer for observer in self.get_objects(Observer)}
            observers = [
                replace(by_eye[each.eye], parameters=each) if each.eye in by_eye else Observer(each)
                for each in settings.sightline or ()
            ]
            document = document.set_objects(Observer, observers)
        if "clip" in values:
            box_id = next((box.id for box in self.get_objects(ClipBox)), None)
            boxes = [ClipBox(settings.clip, id=box_id)] if settings.clip else []
            document = document.set_objects(ClipBox, boxes)
        return replace(document, stored_settings=settings.replace(sightline=None, clip=None))

    def place_layer(
        self, layer_id: ObjectId, placement: Placement | None, default_pivot: LocalOrigin
    ) -> Self:
        """Set a layer's placement, and move the objects that are anchored to it.

        `default_pivot` is the center of the layer where its file has it.
        """
        if not (spec := self.find_object(LayerSpec, layer_id)):
            raise UsageError(f"there is no layer with ID {layer_id}")
        if placement and not placement.pivot:
            placement = replace(placement, pivot=default_pivot)
        if placement == spec.placement:
            return self
        motion = LayerMotion.from_placements(layer_id, spec.placement, placement, default_pivot)
        moved = self._with_objects([each.follow_layer(motion) for each in self.objects])
        return moved.update_object(layer_id, placement=placement)

    def _with_objects(
        self,
        objects: Iterable[DocumentObject],
        next_id: ObjectId | None = None,
        prefix: ObjectTable | None = None,
    ) -> Self:
        document = replace(self, objects=ObjectTable(objects, prefix), next_id=next_id or self.next_id)
        for object_type, max_count in ((Observer, limits.MAX_OBSERVERS), (ClipBox, 1)):
            if (count := len(document.get_objects(object_type))) > max_count:
                raise UsageError(f"got {count} {object_type.__name__} objects; expected at most {max_count}")
        return document
