import threading
import time
from concurrent.futures import Future

import pytest

from viewer.core.errors import DataError
from viewer.core.tasks import (
    Progress,
    Task,
    TaskCanceledError,
    TaskScheduler,
    TaskState,
    await_future,
    run_in_thread,
    run_steps,
)


def count_steps(log, name, step_count=3):
    try:
        for index in range(step_count):
            log.append((name, index))
            yield Progress(name, index + 1, step_count)
        return name
    finally:
        log.append((name, "closed"))


def raise_error(error):
    yield
    raise error


def test_foreground_tasks_run_one_at_a_time_with_urgent_ones_first():
    scheduler, log = TaskScheduler(), []
    tasks = [scheduler.submit(Task(name, count_steps(log, name, 2)), is_urgent=name == "c") for name in "abc"]
    scheduler.run_for(0)
    assert (log, tasks[2].progress.fraction) == ([("c", 0)], 0.5)
    scheduler.run_for(60)
    assert "".join(name for name, _ in log) == "cccaaabbb"
    assert ([task.get_result() for task in tasks], scheduler.tasks) == (["a", "b", "c"], [])


def test_a_blocked_background_task_does_not_delay_the_others():
    scheduler, future = TaskScheduler(), Future()
    blocked = scheduler.submit(Task("blocked", await_future(future), is_background=True))
    other = scheduler.submit(Task("other", count_steps([], "other"), is_background=True))
    scheduler.poll_background_tasks(60)
    assert (blocked.state, other.state) == (TaskState.RUNNING, TaskState.SUCCEEDED)
    future.set_result(7)
    scheduler.poll_background_tasks()
    assert blocked.get_result() == 7


def test_canceling_runs_the_cleanup_and_the_callback_once():
    log, finished = [], []
    task = Task("Counting", count_steps(log, "a"), on_done=finished.append)
    task.run_for(0)
    task.cancel()
    task.cancel()
    assert (log, finished, task.state) == ([("a", 0), ("a", "closed")], [task], TaskState.CANCELED)
    with pytest.raises(TaskCanceledError, match="Counting was canceled"):
        task.get_result()


def test_only_an_unexpected_error_escapes_the_scheduler():
    scheduler = TaskScheduler()
    expected = scheduler.submit(Task("expected", raise_error(DataError("truncated"))))
    unexpected = scheduler.submit(Task("unexpected", raise_error(KeyError("bug"))))
    with pytest.raises(KeyError):
        scheduler.run_for(60)
    assert (str(expected.error), unexpected.state) == ("truncated", TaskState.FAILED)


def test_a_joined_task_keeps_its_state_when_the_joining_task_is_canceled():
    log = []
    inner = Task("inner", count_steps(log, "inner"))
    outer = Task("outer", inner.join())
    outer.run_for(0)
    outer.cancel()
    assert (outer.progress, inner.state) == (Progress("inner", 1, 3), TaskState.RUNNING)
    assert run_steps(inner.join()) == "inner" and log.count(("inner", 0)) == 1


def test_an_error_in_the_progress_callback_stops_the_thread_before_it_propagates():
    stopped = threading.Event()

    def report_forever(on_progress):
        try:
            while True:
                on_progress("Converting", 1, 4)
                time.sleep(0.001)
        finally:
            stopped.set()

    def interrupt(description, completed, total):
        if (description, completed, total) == ("Converting", 1, 4):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_steps(run_in_thread(report_forever, joins_on_cancel=True), interrupt)
    assert stopped.is_set()


def test_a_result_that_arrives_after_cancellation_is_discarded():
    may_finish, discarded = threading.Event(), Future()
    task = Task(
        "Opening", run_in_thread(lambda _: may_finish.wait() and "file", discard=discarded.set_result)
    )
    assert task.run_for(0)
    task.cancel()
    may_finish.set()
    assert discarded.result(timeout=30) == "file"


def test_callback_sees_every_progress_of_a_short_task_while_it_can_be_canceled():
    events = []

    def run_short_task():
        yield from (Progress("Writing", index, 3) for index in range(3))
        events.append("finished")

    TaskScheduler().run_until_complete(run_short_task(), lambda _, completed, __: events.append(completed))
    assert events == [0, 1, 2, "finished"]
