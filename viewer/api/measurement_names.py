"""Generates default names for the measurements that a script adds, without reading all others each time."""

from viewer.document.measurement import Measurement, MeasurementKind, find_unused_name
from viewer.document.object_table import ObjectTable


class NameGenerator:
    """It gives the names of `generate_name`. While objects are only appended, its searches resume."""

    def __init__(self) -> None:
        self._objects, self._used_names = ObjectTable(), set[str]()
        self._first_numbers: dict[MeasurementKind, int] = {}

    def generate_name(self, kind: MeasurementKind, objects: ObjectTable) -> str:
        if (added := objects.get_appended(self._objects)) is None:
            added, self._used_names, self._first_numbers = list(objects), set(), {}
        self._objects = objects
        self._used_names.update(each.name for each in added if isinstance(each, Measurement))
        self._first_numbers[kind], name = find_unused_name(
            kind, self._used_names, self._first_numbers.get(kind, 1)
        )
        return name
