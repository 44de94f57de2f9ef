"""Mutable views of the immutable document. Each assignment to one of them applies an edit."""

from collections.abc import Callable, Iterable, Iterator, MutableSequence, Sequence
from typing import TYPE_CHECKING, Any, overload

from viewer.core.errors import UsageError
from viewer.document.base import ObjectId
from viewer.document.settings import Setting, Settings
from viewer.streaming.layer import Layer

if TYPE_CHECKING:
    from viewer.api.scene import Scene

_EDITABLE_LAYER_FIELDS = ("visible", "shadows", "up_axis")


class SettingsProxy:
    """`scene.settings`. Assigning None restores a setting's default."""

    _scene: Scene

    def __init__(self, scene: Scene) -> None:
        vars(self)["_scene"] = scene

    def __getattr__(self, name: str) -> Any:
        return getattr(self._scene.workspace.settings, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if not isinstance(getattr(Settings, name, None), Setting):
            raise AttributeError(f"there is no setting {name!r}")
        self._scene.apply_edit(f"Change {name}", lambda document: document.change_settings(**{name: value}))

    def __dir__(self) -> list[str]:
        return [setting.name for setting in Settings.get_declarations()]

    def __repr__(self) -> str:
        return repr(self._scene.workspace.settings)


class LayerProxy:
    """An item of `scene.layers`. It reads the attributes of the current `Layer` that has its `id`."""

    id: ObjectId
    _scene: Scene

    def __init__(self, scene: Scene, layer_id: ObjectId) -> None:
        vars(self).update(_scene=scene, id=layer_id)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        layer = self._get_layer()
        return getattr(layer.spec if name in _EDITABLE_LAYER_FIELDS else layer, name)

    def __setattr__(self, name: str, value: Any) -> None:
        layer_id = self._get_layer().id
        if name == "placement":
            self._scene._set_placement(layer_id, value)
        elif name in _EDITABLE_LAYER_FIELDS:
            label = f"Change layer {name}"
            self._scene.apply_edit(label, lambda document: document.update_object(layer_id, **{name: value}))
        else:
            raise AttributeError(f"a layer's {name!r} cannot be set")

    def __dir__(self) -> list[str]:
        return [
            *_EDITABLE_LAYER_FIELDS,
            *(name for name in dir(self._get_layer()) if not name.startswith("_")),
        ]

    def __repr__(self) -> str:
        layer = self._scene.engine.layer_set.find_layer(self.id)
        return f"Layer(id={self.id}, name={layer and layer.name!r})"

    def _get_layer(self) -> Layer:
        if self not in self._scene.layers or not (layer := self._scene.engine.layer_set.find_layer(self.id)):
            raise UsageError(f"layer {self.id} is no longer in the scene")
        return layer


class ListProxy[T](MutableSequence[T]):
    """A list whose items are read with `get_items` and replaced with `set_items`.

    `append_items`, if given, appends in a time that does not depend on the length of the list.
    """

    def __init__(
        self,
        get_items: Callable[[], Sequence[T]],
        set_items: Callable[[list[T]], None],
        append_items: Callable[[list[T]], None] | None = None,
    ) -> None:
        self._get_items, self._set_items, self._append_items = get_items, set_items, append_items

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        return self.copy()[index] if isinstance(index, slice) else self._get_items()[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self._edit_items(list.__setitem__, index, value)

    def __delitem__(self, index: int | slice) -> None:
        self._edit_items(list.__delitem__, index)

    def __len__(self) -> int:
        return len(self._get_items())

    def __iter__(self) -> Iterator[T]:
        return iter(self._get_items())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | ListProxy) and self.copy() == list(other)

    def __add__(self, other: Iterable[T]) -> list[T]:
        return [*self, *other]

    def __radd__(self, other: Iterable[T]) -> list[T]:
        return [*other, *self]

    def __repr__(self) -> str:
        return repr(self.copy())

    def copy(self) -> list[T]:
        return list(self._get_items())

    def insert(self, index: int, value: T) -> None:
        self._edit_items(list.insert, index, value)

    def append(self, value: T) -> None:
        self.extend([value])

    def extend(self, values: Iterable[T]) -> None:
        if self._append_items:
            self._append_items(list(values))
        else:
            self._edit_items(list.extend, values)

    def clear(self) -> None:
        self._set_items([])

    def reverse(self) -> None:
        self._edit_items(list.reverse)

    def sort(self, **options: Any) -> None:
        self._edit_items(list.sort, **options)

    def _edit_items(self, method: Callable[..., object], *arguments: object, **options: object) -> None:
        method(items := self.copy(), *arguments, **options)
        self._set_items(items)
