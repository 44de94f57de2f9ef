"""Runs the user's slow operations as background tasks, in order where that matters, and reports errors."""

import time
from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

from viewer.app.notifications import Notifications
from viewer.core.tasks import Blocked, Task, TaskScheduler, TaskState, TaskSteps

PROGRESS_DELAY_SECONDS = 0.3
"""How long a task runs before the window shows its progress."""
_FIRST_RUN_SECONDS = 0.01
_WAIT_SECONDS = 0.01


class OperationQueue(Enum):
    """The operations of one queue run one at a time, in the order in which they were started."""

    LAYERS = auto()
    """Operations that open, add or reload layers."""
    EDITS = auto()
    """Edits that must read tiles before they can be applied."""


class _Operation(NamedTuple):
    task: Task[Any]
    queue: OperationQueue | None
    started_at: float


class OperationRunner:
    def __init__(self, scheduler: TaskScheduler, notifications: Notifications) -> None:
        self._scheduler, self._notifications = scheduler, notifications
        self._operations: list[_Operation] = []

    @property
    def tasks(self) -> list[Task[Any]]:
        return [operation.task for operation in self._operations]

    @property
    def slow_tasks(self) -> list[Task[Any]]:
        """The tasks that have run for long enough to be shown."""
        latest_start = time.perf_counter() - PROGRESS_DELAY_SECONDS
        return [operation.task for operation in self._operations if operation.started_at < latest_start]

    def get_queued_tasks(self, queue: OperationQueue) -> list[Task[Any]]:
        return [operation.task for operation in self._operations if operation.queue == queue]

    def start_operation[T](
        self,
        title: str,
        steps: TaskSteps[T],
        queue: OperationQueue | None = None,
        on_done: Callable[[Task[T]], None] | None = None,
    ) -> Task[T]:
        """Submit `steps`, and run them at once until they block, so that they see the current frame.

        The task may therefore be done, and `on_done` may have been called, before this returns.
        """
        predecessors = self.get_queued_tasks(queue) if queue else []

        def run_in_order() -> TaskSteps[T]:
            yield from wait_until(lambda: all(each.is_done for each in predecessors))
            return (yield from steps)

        task = Task(title, run_in_order(), True, partial(self._finish_operation, on_done))
        self._operations.append(_Operation(task, queue, time.perf_counter()))
        self._scheduler.submit(task).run_for(_FIRST_RUN_SECONDS)
        return task

    def cancel_task(self, task: Task[Any]) -> None:
        """Cancel `task` at the user's request, and show a notification."""
        if not task.is_done:
            task.cancel()
            self._notifications.show_message(str(task.error))

    def _finish_operation[T](self, on_done: Callable[[Task[T]], None] | None, task: Task[T]) -> None:
        self._operations = [operation for operation in self._operations if operation.task is not task]
        if task.state == TaskState.FAILED:
            self._notifications.show_message(describe_error(task.error))
        if on_done:
            on_done(task)


def wait_until(condition: Callable[[], object]) -> TaskSteps[None]:
    """Block a task until `condition`, which other tasks make true, returns a true value."""
    while not condition():
        yield Blocked(partial(time.sleep, _WAIT_SECONDS))


def describe_error(error: BaseException | None) -> str:
    return "there is not enough memory" if isinstance(error, MemoryError) else str(error)
