import json
from dataclasses import dataclass

import pytest

from viewer.core.errors import DataError, UsageError
from viewer.document import registry
from viewer.document.base import DocumentObject
from viewer.document.clip_box import ClipBox
from viewer.document.document import Document
from viewer.document.keyframe import Keyframe
from viewer.document.layer_spec import LayerSpec
from viewer.document.measurement import Measurement
from viewer.document.observer import Observer
from viewer.document.serialization import deserialize_document, serialize_document
from viewer.document.sight_line import SightLine
from viewer.geo.camera import Camera
from viewer.geo.placement import LocalOrigin, Placement

ORIGIN = LocalOrigin((0, 0, 0), False)


def create_full_document():
    return Document().add_objects(
        LayerSpec("a"),
        LayerSpec("b", visible=False, shadows="cast", placement=Placement((1, 2, 3), pivot=ORIGIN)),
        Measurement("distance", [(1, 0, 0), (2, 0, 0)], "Wall", anchors=(0, 1)),
        Observer(((0, 1, 2), 50, 10, 90), anchor=0, eye_height=2),
        SightLine((0, 0, 1), (5, 0, 1)),
        ClipBox(((0, 0, 0), 4, 5, 6, 30)),
        Keyframe(Camera((1, 2, 3), (0, 1, 0), (0, 0, 1), 40)),
    )


def reopen(document):
    return deserialize_document(json.loads(json.dumps(serialize_document(document))))


def test_every_object_type_survives_saving():
    document = create_full_document()
    assert {type(each) for each in document.objects} == set(registry.OBJECT_TYPES)
    reopened = reopen(document)
    for object_type in registry.OBJECT_TYPES:
        before, after = (
            [each.to_json() for each in d.get_objects(object_type)] for d in (document, reopened)
        )
        assert after == before


def test_a_new_object_type_needs_only_a_class_and_a_registration(request):
    @dataclass(frozen=True)
    class Note(DocumentObject):
        view_key = "notes"
        text: str

    registry.OBJECT_TYPES.append(Note)
    request.addfinalizer(registry.OBJECT_TYPES.pop)
    assert reopen(create_full_document().add_objects(Note("Crack"))).get_objects(Note) == (Note("Crack"),)


def test_observers_and_the_clip_are_both_objects_and_settings():
    document = create_full_document()
    [observer], [box] = document.get_objects(Observer), document.get_objects(ClipBox)
    assert (document.settings.sightline, document.settings.clip) == ((observer.parameters,), box.volume)
    changed = document.change_settings(sightline=["9,9,9,5", "0,1,2,70"], clip=None)
    added, kept = changed.get_objects(Observer)
    assert (kept.id, kept.anchor, kept.parameters.range) == (observer.id, 0, 70)
    assert (added.id, added.anchor, changed.get_objects(ClipBox)) == (document.next_id, None, ())


def test_placing_a_layer_moves_only_what_is_anchored_to_it():
    moved = create_full_document().place_layer(0, Placement(turn=(90, 0, 0), scale=2), ORIGIN)
    first, second = moved.get_objects(Measurement)[0].points
    assert (first, second) == (pytest.approx((0, -2, 0)), (2, 0, 0))
    eye, _, heading, _ = moved.settings.sightline[0]
    assert (*eye, heading) == pytest.approx((2, 0, 4, 100))


def test_limits_are_enforced():
    document = create_full_document()
    with pytest.raises(UsageError, match="at least one layer"):
        document.remove_objects(0, 1)
    with pytest.raises(UsageError, match="expected at most 8"):
        document.add_objects(*document.get_objects(Observer) * 8)


def test_the_id_of_an_observers_removed_layer_is_not_reused():
    document = Document().add_objects(*map(LayerSpec, "abcd"), Observer(((0, 0, 2), 9), anchor=3))
    reopened = reopen(document.remove_objects(1, 2, 3)).add_objects(LayerSpec("e"), LayerSpec("f"))
    assert 3 not in {each.id for each in reopened.objects}


def test_no_new_object_takes_the_id_of_a_removed_layer_that_is_still_referenced():
    document = create_full_document().remove_objects(1)
    assert 1 not in {each.id for each in reopen(document).add_objects(LayerSpec("c")).objects}


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"layers": [{"source": "a", "id": 3}, {"source": "b", "id": 3}]}, "each only once"),
        ({"sight_lines": [{"start": [0, 0, 0]}]}, "sight_lines are not valid"),
        ({"measurements": 7}, "measurements are not valid"),
    ],
)
def test_invalid_entries_are_named(entries, cause):
    with pytest.raises(DataError, match=cause):
        deserialize_document({"tileview_view": 1, "layers": [{"source": "a"}]} | entries)
