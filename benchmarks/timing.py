"""Wall-clock timing for the benchmarks."""

import time
from collections.abc import Callable, Mapping
from typing import TypeVar

Key = TypeVar("Key")
Result = TypeVar("Result")

# A short job is repeated for this long, which amortizes the overhead of the timer.
MIN_SAMPLE_SECONDS = 0.1


def time_call(job: Callable[..., Result], *args: object, **kwargs: object) -> tuple[Result, float]:
    """Returns the result of `job(*args, **kwargs)` and its wall time in seconds."""
    start_time = time.perf_counter()
    result = job(*args, **kwargs)
    return result, time.perf_counter() - start_time


def measure_min_times(
    jobs: Mapping[Key, Callable[[], object]], round_count: int = 7
) -> dict[Key, float]:
    """Returns each job's minimum seconds per call over `round_count` rounds.

    The jobs are interleaved, so that variation in system load affects them equally.
    """
    min_times = dict.fromkeys(jobs, float("inf"))
    for _ in range(round_count):
        for key, job in jobs.items():
            start_time, call_count = time.perf_counter(), 0
            while call_count == 0 or time.perf_counter() - start_time < MIN_SAMPLE_SECONDS:
                job()
                call_count += 1
            min_times[key] = min(min_times[key], (time.perf_counter() - start_time) / call_count)
    return min_times
