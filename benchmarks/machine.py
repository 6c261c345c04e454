"""Measuring time and memory, and the limits of this machine."""

import platform
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from .libraries import all_cores


def best_time(call: Callable[[], Any], budget: float) -> float:
    """Repeat a call for about `budget` seconds, and return its best time."""
    best, batch = np.inf, 1
    deadline = time.perf_counter() + budget
    while (start := time.perf_counter()) < deadline or best == np.inf:
        for _ in range(batch):
            call()
        best = min(best, (time.perf_counter() - start) / batch)
        batch = max(1, int(1e-3 / best))  # Amortises the clock on tiny calls.
    return best


def peak_added_bytes(call: Callable[[], Any]) -> tuple[int, Any]:
    """Return how far a call raises resident memory, and its result. Needs Linux."""

    def peak() -> int:
        status = Path("/proc/self/status").read_text()
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])

    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = peak()
    result = call()
    return peak() - before, result


def limits() -> dict[str, Any]:
    """Measure read bandwidth, the cost of a new array and the matmul peak."""
    cores = all_cores()
    large = np.ones(50_000_000)
    found: dict[str, Any] = {"machine": platform.machine(), "threads": cores}
    with ThreadPoolExecutor(cores) as threads:

        def across(function: Callable[[Any], Any], array: Any) -> None:
            list(threads.map(function, np.array_split(array, cores)))

        def fill() -> None:
            across(lambda part: part.fill(1), np.empty(12_500_000))

        read = best_time(lambda: across(np.max, large), 0.1)
        found["read GB/s"] = round(large.nbytes / read / 1e9, 1)
        found["ms to fill a new 100 MB"] = round(1e3 * best_time(fill, 0.3), 1)
    for dtype in ("float64", "float32"):
        square = np.ones((1500, 1500), dtype)
        seconds = best_time(lambda a=square: a @ a, 0.2)
        found[f"{dtype} GFLOP/s"] = round(2 * len(square) ** 3 / seconds / 1e9)
    time.sleep(0.2)  # Lets the BLAS threads stop spinning.
    return found
