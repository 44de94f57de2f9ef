"""Tests that documents which share the storage of their objects stay independent values."""

from viewer.document.document import Document
from viewer.document.layer_spec import LayerSpec
from viewer.document.measurement import Measurement

FIRST, SECOND = (Measurement("point", [(index, 0, 0)]) for index in range(2))


def test_appending_does_not_change_the_earlier_document_or_its_other_successor():
    base = Document().add_objects(LayerSpec("a"))
    left, right = base.add_objects(FIRST), base.add_objects(SECOND)
    longer = left.add_objects(SECOND)
    documents = base, left, right, longer
    assert [each.get_objects(Measurement) for each in documents] == [(), (FIRST,), (SECOND,), (FIRST, SECOND)]
    assert [each.find_object(Measurement, 1) for each in documents] == [None, FIRST, SECOND, FIRST]
    assert left != right
    assert left == base.add_objects(FIRST) == longer.remove_objects(2)


def test_only_a_successor_by_appending_reports_its_new_objects():
    base = Document().add_objects(LayerSpec("a"), FIRST)
    longer = base.add_objects(SECOND).add_objects(FIRST)
    assert longer.objects.get_appended(base.objects) == [SECOND, FIRST]
    assert base.objects.get_appended(longer.objects) is None
    assert longer.update_object(1, name="Renamed").objects.get_appended(base.objects) is None


def test_substitution_skips_objects_that_have_changed():
    document = Document().add_objects(LayerSpec("a"), FIRST, SECOND)
    pairs = [(each, each.with_anchors([0])) for each in document.get_objects(Measurement)]
    result = document.update_object(1, name="Renamed").substitute_objects(pairs)
    assert [each.anchors for each in result.get_objects(Measurement)] == [(), (0,)]
