"""The only writer of the document, with its undo history and selection."""

from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import NamedTuple

from viewer.document.base import DocumentObject, ObjectId
from viewer.document.document import Document
from viewer.geo.camera import Camera

MAX_UNDO_COUNT = 1000

type Edit = Callable[[Document], Document]


class _HistoryEntry(NamedTuple):
    label: str
    document: Document


class DocumentStore:
    """The camera and the image size are view state: changing them is not undone and needs no saving."""

    def __init__(self, document: Document | None = None) -> None:
        self.reset(document or Document())

    def reset(self, document: Document) -> None:
        """Start again from `document`, which counts as saved, with no history or selection."""
        self._document = self._saved_document = document
        self._undo_stack = deque[_HistoryEntry](maxlen=MAX_UNDO_COUNT)
        self._redo_stack: list[_HistoryEntry] = []
        self._merge_key: Hashable = None
        self._selected_ids: tuple[ObjectId | None, ...] = ()

    @property
    def document(self) -> Document:
        return self._document

    @property
    def is_modified(self) -> bool:
        return self._with_current_view(self._saved_document) != self._document

    @property
    def undo_label(self) -> str | None:
        """The label of the edit that `undo` would revert, or None if there is none."""
        return self._undo_stack[-1].label if self._undo_stack else None

    @property
    def redo_label(self) -> str | None:
        return self._redo_stack[-1].label if self._redo_stack else None

    def apply_edit(self, label: str, edit: Edit, merge_key: Hashable = None) -> None:
        """Replace the document by `edit(document)`. If `edit` raises an exception, nothing changes.

        Consecutive edits with the same `merge_key`, such as the steps of one drag, are undone together,
        until `end_merging` is called. An edit that changes nothing adds no undo entry.
        """
        before, self._document = self._document, edit(self._document)
        if self._with_current_view(before) == self._document:
            return
        if merge_key is None or merge_key != self._merge_key:
            self._undo_stack.append(_HistoryEntry(label, before))
        self._merge_key = merge_key
        self._redo_stack.clear()

    def amend_document(self, edit: Edit) -> None:
        """Apply a consequence of the last edit, which is undone with it. A saved document stays saved."""
        was_modified, self._document = self.is_modified, edit(self._document)
        if not was_modified:
            self.mark_saved()

    def end_merging(self) -> None:
        self._merge_key = None

    def undo(self) -> None:
        if self._undo_stack:
            self._redo_stack.append(self._restore_entry(self._undo_stack.pop()))

    def redo(self) -> None:
        if self._redo_stack:
            self._undo_stack.append(self._restore_entry(self._redo_stack.pop()))

    def mark_saved(self) -> None:
        self._saved_document = self._document

    def set_camera(self, camera: Camera) -> None:
        if camera is not self._document.camera:
            self._document = replace(self._document, camera=camera)

    def set_image_size(self, size: tuple[int, int]) -> None:
        if size != self._document.stored_settings.overrides.get("size"):
            self._document = self._document.change_settings(size=size)

    def select_objects(self, *object_ids: ObjectId | None) -> None:
        self._selected_ids = object_ids

    def get_selected[T: DocumentObject](self, object_type: type[T]) -> list[T]:
        """Return the selected objects of `object_type` that are in the current document."""
        found = (self._document.find_object(object_type, each) for each in self._selected_ids)
        return [each for each in found if each]

    def _restore_entry(self, entry: _HistoryEntry) -> _HistoryEntry:
        """Make the document of `entry` current, and return the entry that reverses that."""
        current, self._merge_key = self._document, None
        self._document = self._with_current_view(entry.document)
        return _HistoryEntry(entry.label, current)

    def _with_current_view(self, document: Document) -> Document:
        current = self._document
        settings = document.stored_settings.replace(size=current.stored_settings.overrides.get("size"))
        next_id = max(document.next_id, current.next_id)
        return replace(document, camera=current.camera, stored_settings=settings, next_id=next_id)
