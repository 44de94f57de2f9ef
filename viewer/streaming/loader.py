"""Runs a job for each requested tile on worker threads, in order of priority."""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from viewer.core.allocator import retain_freed_memory

_MAX_BACKLOG_BYTES = 128 << 20
# A shorter job is nearly all Python, so a second thread would only contend for the interpreter lock.
_MAX_SERIAL_JOB_SECONDS = 0.003
# Short jobs run one at a time, until one of them has run for this long.
_STALL_SECONDS = 0.05
_INITIAL_JOB_SECONDS, _DURATION_SMOOTHING = 0.01, 0.2
_MAX_BATCH_SIZE, _MAX_BATCH_SECONDS = 32, 0.006


class BatchJob[T](NamedTuple):
    """Completes the results of consecutive short jobs together, since each NumPy call has a fixed cost."""

    complete_results: Callable[[dict[int, T]], None]
    """It receives every result, by tile, before that is published."""
    may_block: Callable[[int], bool]
    """Whether the job of a tile may wait for a server, which would hold back the rest of its batch."""


class TileLoader[T]:
    """Runs `job` on tiles. Workers pause while the total `get_size` of the held results exceeds a limit."""

    def __init__(
        self,
        job: Callable[[int], T],
        get_size: Callable[[T], int],
        worker_count: int = 0,
        batch_job: BatchJob[T] | None = None,
    ) -> None:
        self._job, self._get_size, self._batch_job = job, get_size, batch_job
        self._queue: list[int] = []
        self._running: set[int] = set()
        self._results: dict[int, T] = {}
        self._backlog_bytes = 0
        self._awaited_tile: int | None = None
        self._is_closed = False
        self._job_seconds, self._last_start_time = _INITIAL_JOB_SECONDS, 0.0
        # Waking a thread costs as much as a step of a small job, so each is woken only when it can continue.
        self._lock = threading.Lock()
        self._work_condition, self._result_condition = (threading.Condition(self._lock) for _ in range(2))
        self._threads: list[threading.Thread] = []
        retain_freed_memory()
        self.ensure_workers(worker_count)

    def ensure_workers(self, worker_count: int) -> None:
        """Start threads until there are at least `worker_count`."""
        while len(self._threads) < worker_count:
            self._threads.append(threading.Thread(target=self._run_worker, daemon=True))
            self._threads[-1].start()

    def request_tiles(self, tiles: list[int]) -> None:
        """Replace the queue by `tiles`, highest priority first. Jobs that have started continue."""
        with self._lock:
            running, results = self._running, self._results
            self._queue = [tile for tile in reversed(tiles) if tile not in running and tile not in results]
            if self._queue:
                self._work_condition.notify_all()

    def get_results(self) -> dict[int, T]:
        with self._lock:
            return dict(self._results)

    def get_pending_tiles(self) -> set[int]:
        """Return the tiles that are queued, running, or finished but not yet discarded."""
        with self._lock:
            return {*self._queue, *self._running, *self._results}

    def discard_result(self, tile: int) -> None:
        with self._lock:
            had_work = self._has_work()
            self._backlog_bytes -= self._get_size(self._results.pop(tile))
            if not had_work and self._has_work():
                self._work_condition.notify_all()

    def wait_for_results(self, batch_timeout_seconds: float) -> None:
        """Block for a result, then up to `batch_timeout_seconds` for more, so that the caller plans less."""
        with self._lock:
            self._result_condition.wait_for(lambda: self._results or not (self._queue or self._running))
            self._result_condition.wait_for(lambda: not self._has_work(), batch_timeout_seconds)

    def wait_for_tile(self, tile: int) -> None:
        """Block until the requested `tile` is finished, whatever the size of the backlog."""
        with self._lock:
            self._awaited_tile = tile
            self._work_condition.notify_all()
            self._result_condition.wait_for(lambda: tile in self._results)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._work_condition.notify_all()
        for thread in self._threads:
            thread.join()

    def add_result(self, tile: int, result: T) -> None:
        with self._lock:
            self._running.discard(tile)
            self._results[tile] = result
            self._backlog_bytes += self._get_size(result)
            if len(self._results) == 1 or tile == self._awaited_tile or not self._has_work():
                self._result_condition.notify_all()

    def _has_work(self) -> bool:
        return bool(self._queue) and (
            self._backlog_bytes < _MAX_BACKLOG_BYTES or self._queue[-1] == self._awaited_tile
        )

    def _must_yield_to_running_job(self) -> bool:
        is_stalled = time.perf_counter() > self._last_start_time + _STALL_SECONDS
        return bool(self._running) and self._job_seconds < _MAX_SERIAL_JOB_SECONDS and not is_stalled

    def _take_tile(self) -> int | None:
        """Block until this worker may start a job, and return its tile. Return None once closed."""
        with self._lock:
            while not self._is_closed:
                if not self._has_work():
                    self._work_condition.wait()
                elif self._must_yield_to_running_job():
                    self._work_condition.wait(_STALL_SECONDS)
                else:
                    self._running.add(tile := self._queue.pop())
                    self._last_start_time = time.perf_counter()
                    return tile
        return None

    def _take_tile_for_batch(self, batch_job: BatchJob[T]) -> int | None:
        with self._lock:
            if self._is_closed or not self._has_work() or batch_job.may_block(self._queue[-1]):
                return None
            self._running.add(tile := self._queue.pop())
            return tile

    def _run_batch(self, first_tile: int) -> dict[int, T]:
        deadline, results = time.perf_counter() + _MAX_BATCH_SECONDS, {first_tile: self._job(first_tile)}
        if batch_job := self._batch_job:
            while len(results) < _MAX_BATCH_SIZE and time.perf_counter() < deadline:
                if (tile := self._take_tile_for_batch(batch_job)) is None:
                    break
                results[tile] = self._job(tile)
            batch_job.complete_results(results)
        return results

    def _run_worker(self) -> None:
        while (first_tile := self._take_tile()) is not None:
            start_time = time.perf_counter()
            results = self._run_batch(first_tile)
            # The limit keeps one pause of the thread from outweighing many short jobs.
            seconds = min((time.perf_counter() - start_time) / len(results), 3 * _MAX_SERIAL_JOB_SECONDS)
            self._job_seconds += _DURATION_SMOOTHING * (seconds - self._job_seconds)
            for tile, result in results.items():
                self.add_result(tile, result)
