"""Runs tasks in worker processes, from a job of `run_in_child_process`.

It uses only pipes. The standard library's pools also create semaphores, which outlive a canceled job.
"""

import multiprocessing
import os
import pkgutil
import threading
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any, Self

from viewer.core.child_process import describe_exit
from viewer.core.errors import ViewerError


class WorkerPool:
    """Each worker starts at once to import `function`, which is given as "module:name"."""

    def __init__(self, function: str, worker_count: int) -> None:
        context = multiprocessing.get_context("spawn")  # Forked workers deadlock on inherited locks.
        self._workers: dict[Any, multiprocessing.process.BaseProcess] = {}
        for _ in range(worker_count):
            connection, worker_connection = context.Pipe()
            worker = context.Process(target=_serve_tasks, args=(function, worker_connection), daemon=True)
            worker.start()
            worker_connection.close()
            self._workers[connection] = worker

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for connection, worker in self._workers.items():
            worker.kill()
            worker.join()
            connection.close()

    def run_tasks(self, tasks: list[Any]) -> Iterator[Any]:
        """Pop `tasks`, to which the caller may append meanwhile, and yield their results in any order."""
        idle_connections = list(self._workers)
        while tasks or len(idle_connections) < len(self._workers):
            while tasks and idle_connections:
                with suppress(OSError):  # The worker has exited, which `_receive_result` reports.
                    idle_connections.pop().send(tasks.pop())
            for connection in wait(list(self._workers)):
                yield self._receive_result(connection)
                idle_connections.append(connection)

    def _receive_result(self, connection: Any) -> Any:
        try:
            result = connection.recv()
        except EOFError, OSError:
            (worker := self._workers[connection]).join()
            raise ViewerError(f"a worker of the conversion {describe_exit(worker.exitcode)}") from None
        if isinstance(result, Exception):
            raise result
        return result


def _serve_tasks(function: str, connection: Any) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    run_task = pkgutil.resolve_name(function)
    while True:
        task = connection.recv()
        try:
            result = run_task(task)
        except Exception as error:
            result = error
        connection.send(result)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
