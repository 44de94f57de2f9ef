"""Measures the time since the process started."""

import time

# The interpreter is CPU-bound until this import, so its CPU time approximates its uptime.
_PROCESS_START_TIME = time.perf_counter() - time.process_time()


def get_process_uptime_ms() -> float:
    return (time.perf_counter() - _PROCESS_START_TIME) * 1000
