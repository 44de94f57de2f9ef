"""Sorts a large array on several cores. NumPy releases the GIL while it partitions and sorts."""

import os
from concurrent.futures import ThreadPoolExecutor

from viewer.core.arrays import Array

# Below this length, starting a thread costs more than it saves.
_MIN_SPLIT_LENGTH = 100_000


def sort_in_parallel(values: Array, core_count: int = os.process_cpu_count() or 1) -> None:
    """Sort the one-dimensional `values` in place."""
    if core_count < 2 or len(values) < _MIN_SPLIT_LENGTH:
        values.sort()
        return
    lower_core_count = core_count // 2
    split_index = len(values) * lower_core_count // core_count
    values.partition(split_index)
    with ThreadPoolExecutor(1) as executor:
        lower_part = executor.submit(sort_in_parallel, values[:split_index], lower_core_count)
        sort_in_parallel(values[split_index:], core_count - lower_core_count)
        lower_part.result()
