import pytest

from viewer.core.errors import UsageError
from viewer.document.document import Document
from viewer.document.layer_spec import LayerSpec
from viewer.document.measurement import Measurement
from viewer.document.store import MAX_UNDO_COUNT, DocumentStore
from viewer.geo.camera import Camera

POINT = Measurement("point", [(1, 2, 3)])


@pytest.fixture
def store():
    return DocumentStore(Document().add_objects(LayerSpec("a")))


def set_sse(store, sse, merge_key=None):
    store.apply_edit(f"Set {sse}", lambda document: document.change_settings(sse=sse), merge_key)


def list_undo_values(store):
    values = []
    while store.undo_label:
        store.undo()
        values.append(store.document.settings.sse)
    return values


def test_the_steps_of_one_drag_are_undone_together(store):
    for sse in (1, 2, 3):
        set_sse(store, sse, "slider")
    store.end_merging()
    for sse in (4, 5):
        set_sse(store, sse, "slider")
    set_sse(store, 6)
    set_sse(store, 7)
    assert list_undo_values(store) == [6, 5, 3, None]


def test_a_new_edit_clears_the_redo_history_but_an_ineffective_one_does_not(store):
    set_sse(store, 1)
    set_sse(store, 2)
    store.undo()
    set_sse(store, 1)
    assert (store.undo_label, store.redo_label) == ("Set 1", "Set 2")
    set_sse(store, 3)
    assert store.redo_label is None


def test_a_failed_edit_changes_nothing(store):
    before = store.document
    with pytest.raises(UsageError, match="--sse"):
        set_sse(store, -1)
    assert store.document is before and store.undo_label is None


def test_the_camera_and_the_image_size_are_neither_undone_nor_unsaved(store):
    set_sse(store, 1)
    store.set_camera(camera := Camera((9, 9, 9), (1, 0, 0), (0, 0, 1)))
    store.set_image_size((64, 48))
    assert store.is_modified
    assert list_undo_values(store) == [None]
    assert (store.document.camera, store.document.settings.size, store.is_modified) == (
        camera,
        (64, 48),
        False,
    )


def test_undoing_past_a_save_is_a_modification(store):
    set_sse(store, 1)
    store.mark_saved()
    store.undo()
    assert store.is_modified
    store.redo()
    assert not store.is_modified


def test_an_amendment_is_undone_and_redone_with_its_edit(store):
    set_sse(store, 1)
    store.amend_document(lambda document: document.change_settings(edl=False))
    store.undo()
    assert store.document.settings.overrides == {}
    store.redo()
    assert store.document.settings.overrides == {"sse": 1, "edl": False}


def test_an_undone_id_is_not_reused_and_its_selection_returns_with_it(store):
    store.apply_edit("Add", lambda document: document.add_objects(POINT))
    [first] = store.document.get_objects(Measurement)
    store.select_objects(first.id)
    store.undo()
    assert store.get_selected(Measurement) == []
    store.redo()
    assert store.get_selected(Measurement) == [first]
    store.undo()
    store.apply_edit("Add", lambda document: document.add_objects(POINT))
    assert store.document.get_objects(Measurement)[0].id > first.id


def test_the_history_is_bounded(store):
    for sse in range(1, MAX_UNDO_COUNT + 6):
        set_sse(store, sse)
    assert list_undo_values(store)[-1] == 5
