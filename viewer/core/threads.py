"""Runs NumPy and other code that releases the interpreter lock on several cores."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from viewer.core.child_process import get_cpu_count

_MAX_THREAD_COUNT = 8


def map_in_threads[T, R](function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """Yield the results of `function` in the order of `items`. A single item runs on the calling thread."""
    if len(items) < 2:
        return map(function, items)
    return _get_executor().map(function, items, buffersize=4 * _MAX_THREAD_COUNT)


@cache
def _get_executor() -> ThreadPoolExecutor:
    """The threads persist, because pyproj rebuilds a transformer for each new one."""
    return ThreadPoolExecutor(min(get_cpu_count(), _MAX_THREAD_COUNT))
