"""An immutable sequence of document objects, to which appending takes constant time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from viewer.document.base import DocumentObject, ObjectId


@dataclass(eq=False)
class _Storage:
    """It only grows, so each table that shares it is a prefix of it."""

    objects: list[DocumentObject] = field(default_factory=list)
    indices_by_id: dict[ObjectId | None, int] = field(default_factory=dict)
    objects_by_type: dict[type[DocumentObject], list[DocumentObject]] = field(
        default_factory=lambda: defaultdict(list)
    )


class ObjectTable:
    """Two tables are equal if their objects are."""

    def __init__(self, objects: Iterable[DocumentObject] = (), prefix: ObjectTable | None = None) -> None:
        """The table has the objects of `prefix`, followed by `objects`."""
        objects = list(objects)
        if prefix is not None and len(prefix) == len(prefix._storage.objects):
            self._storage: _Storage = prefix._storage
        else:
            self._storage, objects = _Storage(), [*(prefix or ()), *objects]
        storage = self._storage
        for each in objects:
            storage.indices_by_id[each.id] = len(storage.objects)
            storage.objects.append(each)
            storage.objects_by_type[type(each)].append(each)
        self._count = len(storage.objects)
        self._counts_by_type = {key: len(group) for key, group in storage.objects_by_type.items()}
        self._groups: dict[type[DocumentObject], tuple[DocumentObject, ...]] = {}

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[DocumentObject]:
        return islice(self._storage.objects, self._count)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ObjectTable) or len(self) != len(other):
            return False
        return self._storage is other._storage or list(self) == list(other)

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __repr__(self) -> str:
        return f"ObjectTable({list(self)!r})"

    def get_by_type(self, object_type: type[DocumentObject]) -> tuple[DocumentObject, ...]:
        if object_type not in self._groups:
            group = self._storage.objects_by_type.get(object_type, [])
            self._groups[object_type] = tuple(group[: self._counts_by_type.get(object_type, 0)])
        return self._groups[object_type]

    def find_by_id(self, object_id: ObjectId | None) -> DocumentObject | None:
        index = self._storage.indices_by_id.get(object_id, self._count)
        return self._storage.objects[index] if index < self._count else None

    def get_appended(self, earlier: ObjectTable) -> list[DocumentObject] | None:
        """Return the objects that were appended to `earlier`, or None if this table arose in another way."""
        if self._storage is not earlier._storage or len(self) < len(earlier):
            return None
        return self._storage.objects[len(earlier) : len(self)]
