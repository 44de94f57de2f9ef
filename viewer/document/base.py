"""The base class of everything that a document holds by ID."""

from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self

import msgspec

from viewer.core.arrays import Floats
from viewer.document.layer_motion import LayerMotion

type ObjectId = int


@dataclass(frozen=True)
class DocumentObject:
    """An immutable object whose dataclass fields are all that is stored, compared and saved.

    To add a type, subclass this as a frozen dataclass with a `view_key`, and list it in
    `viewer.document.registry`. Undo, selection and saved views then work for it. `__post_init__` validates
    the fields, and stores normalized values through `vars(self)`, since the class is frozen.

    An object moves with the layers that it is anchored to if it overrides the four methods after `to_json`,
    as `Observer` does. The engine finds the anchors after the object is added. Their field has
    `compare=False`, so that finding them is not an edit.
    """

    view_key: ClassVar[str | None] = None
    """The key of this type's list in a saved view, or None for a type that is saved as a setting."""

    id: ObjectId | None = field(default=None, compare=False, kw_only=True)
    """Assigned when the object is added to a document."""

    @classmethod
    def from_json(cls, entry: Any) -> Self:
        return msgspec.convert(entry, cls, strict=False)

    def to_json(self) -> dict[str, Any]:
        values = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "id"}
        return {name: value for name, value in values.items() if value is not None}

    def get_layer_ids(self) -> tuple[ObjectId, ...]:
        """Return the IDs of the layers that the object refers to. Some of them may have been removed."""
        return ()

    def get_unanchored_positions(self) -> list[Floats]:
        """Return an array of world positions for each part of the object whose layer is not yet known."""
        return []

    def with_anchors(self, layer_ids: list[ObjectId]) -> Self:
        """Return a copy that has a layer for each array from `get_unanchored_positions`."""
        return self

    def follow_layer(self, motion: LayerMotion) -> Self:
        """Return the object as it is after `motion`, or `self` if it is not anchored to that layer."""
        return self
