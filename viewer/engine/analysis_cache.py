"""Holds the task, and then the result, of each analysis for as long as its inputs are unchanged."""

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, field, replace
from typing import Any

from viewer.analysis.context import AnalysisContext
from viewer.core.errors import UsageError
from viewer.core.tasks import Task, TaskScheduler, TaskState, TaskSteps
from viewer.streaming.layer import Layer, get_visible_or_all


@dataclass(frozen=True)
class Query[T]:
    """A call of `function(context, *arguments)`. Equal queries on the same data have the same result."""

    title: str = field(compare=False)
    function: Callable[..., TaskSteps[T]]
    arguments: tuple[object, ...]
    layer_ids: tuple[int, ...] = ()
    """The layers that the analysis reads even if they are hidden."""
    is_instant: bool = False
    """Whether the analysis reads no tiles."""
    uses_ground_plane: bool = True


@dataclass(frozen=True)
class _Entry:
    query: Query[Any]
    data_key: object
    task: Task[Any]


class AnalysisCache:
    """An entry's key is the ID of the object that it describes, or a name."""

    def __init__(self, scheduler: TaskScheduler, create_context: Callable[[], AnalysisContext]) -> None:
        self._scheduler, self._create_context = scheduler, create_context
        self._entries: dict[Hashable, _Entry] = {}

    def get_task(self, key: Hashable) -> Task[Any] | None:
        return entry.task if (entry := self._entries.get(key)) else None

    def get_result(self, key: Hashable) -> Any:
        """Return the result for `key`, or None if it is absent, unfinished or failed."""
        return task.result if (task := self.get_task(key)) else None

    def request_result[T](self, key: Hashable, query: Query[T]) -> Task[T]:
        """Return the task for `query`, which is submitted unless the entry for `key` is still valid."""
        context = self._create_context()
        if not query.uses_ground_plane:
            context = replace(context, ground_plane=None)
        data_key = get_data_key(context, query.layer_ids)
        entry = self._entries.get(key)
        if entry and (entry.query, entry.data_key) == (query, data_key) and _is_reusable(entry.task):
            return entry.task
        self.discard_entry(key)
        task = Task(query.title, query.function(context, *query.arguments))
        self._entries[key] = _Entry(query, data_key, task)
        if query.is_instant:
            task.run_for(0)
        return task if task.is_done else self._scheduler.submit(task)

    def discard_entry(self, key: Hashable) -> None:
        if entry := self._entries.pop(key, None):
            entry.task.cancel()

    def retain_entries(self, keys: Collection[Hashable]) -> None:
        for key in self._entries.keys() - keys:
            self.discard_entry(key)


def get_data_key(context: AnalysisContext, layer_ids: tuple[int, ...] = ()) -> object:
    """Return a value that changes whenever an analysis of the same parameters could give another result."""
    layers: list[Layer] = get_visible_or_all(context.layers) + context.select_layers(layer_ids)
    revisions = [(layer.source, layer.id, layer.placement, layer.visible) for layer in layers]
    return (
        revisions,
        context.visibility_filter,
        context.location,
        context.ground_plane,
        frozenset(context.failed),
    )


def _is_reusable(task: Task[Any]) -> bool:
    """A `UsageError` follows from the inputs. After any other error, the analysis starts again."""
    return task.state in (TaskState.RUNNING, TaskState.SUCCEEDED) or isinstance(task.error, UsageError)
