"""Cooperative tasks: long operations that report progress and can be canceled.

A task's work is a generator that runs on the scheduler's thread, one step at a time. It yields `None` to
allow a pause, a `Progress` to report progress, or a `Blocked` while it waits for another thread or process.
"""

import threading
import time
from collections.abc import Callable, Generator
from concurrent import futures
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple, cast

from viewer.core.errors import ViewerError

_WAIT_TIMEOUT_SECONDS = 0.05
_PROGRESS_INTERVAL_SECONDS = 0.1


class Progress(NamedTuple):
    description: str
    completed: float = 0
    total: float = 1

    @property
    def fraction(self) -> float:
        return self.completed / self.total if self.total else 0


type ProgressCallback = Callable[[str, Any, Any], None]
"""Receives the fields of a `Progress`. It may raise an exception to cancel the operation."""


def ignore_progress(description: str, completed: float, total: float) -> None:
    pass


@dataclass(frozen=True)
class Blocked:
    """The task cannot continue yet. `wait` returns when it may be able to, or after a short timeout."""

    wait: Callable[[], object]


type TaskSteps[T] = Generator[Progress | Blocked | None, None, T]


class TaskCanceledError(ViewerError):
    """The result of a canceled task was requested."""


class TaskState(Enum):
    RUNNING = auto()
    SUCCEEDED = auto()
    FAILED = auto()
    CANCELED = auto()


class Task[T]:
    """Runs `steps`, and calls `on_done` once when they succeed, fail or are canceled.

    A foreground task may need the whole tile cache, so the scheduler runs only one at a time. A background
    task does its work on other threads, and only needs to be polled.
    """

    def __init__(
        self,
        title: str,
        steps: TaskSteps[T],
        is_background: bool = False,
        on_done: Callable[[Task[T]], None] | None = None,
    ) -> None:
        self.title, self.is_background = title, is_background
        self.state, self.progress = TaskState.RUNNING, Progress(title)
        self.result: T | None = None
        self.error: BaseException | None = None
        self._steps, self._on_done = steps, on_done

    @property
    def is_done(self) -> bool:
        return self.state != TaskState.RUNNING

    def get_result(self) -> T:
        """Return the result of the finished task, or raise its error."""
        assert self.is_done
        if self.error:
            raise self.error
        return cast("T", self.result)

    def cancel(self) -> None:
        """Stop the task, and run its `finally` blocks. A finished task is left unchanged."""
        if not self.is_done:
            self._steps.close()
            self._finish(TaskState.CANCELED, TaskCanceledError(f"{self.title} was canceled"))

    def run_for(self, seconds: float, stops_on_progress: bool = False) -> Blocked | None:
        """Run at least one step, and more until `seconds` have passed. Return what blocks the task.

        With `stops_on_progress`, it also returns after a step that reports new progress.
        A `ViewerError` or `MemoryError` only fails the task. Any other exception is also raised.
        """
        deadline = time.perf_counter() + seconds
        while not self.is_done:
            try:
                step = next(self._steps)
            except StopIteration as stop:
                self.result = stop.value
                self._finish(TaskState.SUCCEEDED)
            except BaseException as error:
                self._finish(TaskState.FAILED, error)
                if not isinstance(error, ViewerError | MemoryError):
                    raise
            else:
                if isinstance(step, Blocked):
                    return step
                has_progressed, self.progress = step not in (None, self.progress), step or self.progress
                if (stops_on_progress and has_progressed) or time.perf_counter() >= deadline:
                    break
        return None

    def join(self) -> TaskSteps[T]:
        """Run this task as a part of another, and return its result."""
        while not self.is_done:
            blocked = self.run_for(0)
            yield self.progress
            if blocked:
                yield blocked
        return self.get_result()

    def _finish(self, state: TaskState, error: BaseException | None = None) -> None:
        self.state, self.error = state, error
        if self._on_done:
            self._on_done(self)


class TaskScheduler:
    """Runs tasks on the calling thread, inside the context manager that `enter_context` returns."""

    def __init__(self, enter_context: Callable[[], AbstractContextManager[object]] = nullcontext) -> None:
        self._enter_context = enter_context
        self._tasks: list[Task[Any]] = []

    @property
    def tasks(self) -> list[Task[Any]]:
        """The unfinished tasks, in the order in which they run."""
        return [task for task in self._tasks if not task.is_done]

    @property
    def foreground_task(self) -> Task[Any] | None:
        return next((task for task in self._tasks if not (task.is_done or task.is_background)), None)

    def submit[T](self, task: Task[T], is_urgent: bool = False) -> Task[T]:
        """Queue `task` after the others or, if it `is_urgent`, before them."""
        self._tasks.insert(0 if is_urgent else len(self._tasks), task)
        return task

    def poll_background_tasks(self, seconds: float = 0.005) -> None:
        """Run each background task until it blocks, or for `seconds`."""
        self._tasks = self.tasks
        for task in [task for task in self._tasks if task.is_background]:
            with self._enter_context():
                task.run_for(seconds)

    def run_for(self, seconds: float) -> Blocked | None:
        """Run foreground tasks in order for about `seconds`. Return what blocks the current one."""
        deadline = time.perf_counter() + seconds
        while task := self.foreground_task:
            with self._enter_context():
                blocked = task.run_for(deadline - time.perf_counter())
            if blocked or time.perf_counter() >= deadline:
                return blocked
        return None

    def run_until_complete[T](
        self, task: Task[T] | TaskSteps[T], on_progress: ProgressCallback = ignore_progress
    ) -> T:
        """Run `task` alone and return its result. An exception from `on_progress` cancels it."""
        task = task if isinstance(task, Task) else Task("Working", task)
        try:
            while not task.is_done:
                with self._enter_context():
                    blocked = task.run_for(_PROGRESS_INTERVAL_SECONDS, stops_on_progress=True)
                # A finished task can no longer be canceled, so the callback must not get the chance to raise.
                if not task.is_done:
                    on_progress(*task.progress)
                if blocked:
                    blocked.wait()
        finally:
            task.cancel()
            self._tasks = self.tasks
        return task.get_result()

    def cancel_all(self) -> None:
        for task in self.tasks:
            task.cancel()


def run_steps[T](steps: TaskSteps[T], on_progress: ProgressCallback = ignore_progress) -> T:
    """Run `steps`, which need no OpenGL context, to completion."""
    return TaskScheduler().run_until_complete(steps, on_progress)


def await_future[T](future: futures.Future[T]) -> TaskSteps[T]:
    while not future.done():
        yield Blocked(partial(futures.wait, [future], _WAIT_TIMEOUT_SECONDS))
    return future.result()


def run_in_thread[T](
    function: Callable[[ProgressCallback], T],
    joins_on_cancel: bool = False,
    discard: Callable[[T], object] | None = None,
) -> TaskSteps[T]:
    """Call `function` on a new thread with a progress callback, which raises once the task is canceled.

    With `joins_on_cancel`, canceling waits for `function` to unwind, so that it can delete partial files.
    `discard` releases a result that `function` returns although the task was canceled.
    """
    future, is_canceled, reports = futures.Future[T](), threading.Event(), list[Progress]()

    def report_progress(description: str, completed: float, total: float) -> None:
        if is_canceled.is_set():
            raise TaskCanceledError(f"{description} was canceled")
        reports[:] = [Progress(description, completed, total)]

    def run_function() -> None:
        try:
            future.set_result(function(report_progress))
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=run_function, daemon=True)
    thread.start()
    try:
        while not future.done():
            yield from reports.copy()
            yield Blocked(partial(futures.wait, [future], _WAIT_TIMEOUT_SECONDS))
        yield from reports
    except BaseException:
        is_canceled.set()
        if discard:
            future.add_done_callback(lambda done: done.exception() or discard(done.result()))
        if joins_on_cancel:
            thread.join()
        raise
    thread.join()
    return future.result()
