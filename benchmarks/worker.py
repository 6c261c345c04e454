"""The process in which one library runs: it answers JSON requests, one a line."""

import json
import os
import signal
import sys
import time
import warnings
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from .case import Call
from .data import load, miniature
from .libraries import OURS, Library
from .machine import best_time, peak_added_bytes
from .suites import cases


class OutOfTime(BaseException):
    """Interrupts a call; libraries that catch `Exception` let it through."""


def _interrupt(signum: int, frame: Any) -> None:
    raise OutOfTime


def _send(channel: TextIO, **message: Any) -> None:
    print(json.dumps(message), file=channel, flush=True)


def _time(call: Call, cap: float | None, budget: float) -> tuple[float, Any]:
    """Return the best time and a result; only the first call is held to `cap`."""
    start = time.perf_counter()
    signal.setitimer(signal.ITIMER_REAL, cap or 0)
    try:
        result = call()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        first = time.perf_counter() - start
        if cap and first >= cap:
            raise OutOfTime  # adelie swallows the interruption; numba disguises it.
    if first > 8 * budget:
        return first, result
    return min(first, best_time(call, budget)), result


def _serve(library: Library, request: dict[str, Any], channel: TextIO) -> dict:
    case = cases(request["suite"], request["seed"])[request["case"]]
    data = load(case.table, request["folder"] and Path(request["folder"]))
    options = request["options"]
    weighing = request["suite"] == "memory"
    if weighing or (case.rtol is None and library.name != OURS):
        loose = options | {"tol": 1e-3} if "tol" in options else options
        case.prepare(library, miniature(case.table), loose)()
    call = case.prepare(library, data, options)
    if weighing:
        added, result = peak_added_bytes(call)
        reply = {"share": added / data.X.nbytes}
    else:
        _send(channel, clock=True)
        seconds, result = _time(call, request["cap"], request["budget"])
        _send(channel, clock=False)
        reply = {"seconds": seconds}
    reply["answer"] = np.asarray(case.answer(result, data), dtype=float).tolist()
    if case.accuracy:
        reply["accuracy"] = case.accuracy(result, data)
    return reply


def main(name: str, threads: int) -> None:
    # Some peers print from native code, so replies get a descriptor of their own.
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    signal.signal(signal.SIGALRM, _interrupt)
    try:
        library = Library(name, threads)
        _send(channel, version=library.describe())
    except Exception as error:
        _send(channel, failure=f"absent ({error})")
        return
    warnings.simplefilter("ignore")
    for line in sys.stdin:
        try:
            _send(channel, **_serve(library, json.loads(line), channel))
        except OutOfTime:
            _send(channel, failure="too slow")
        except Exception as error:
            _send(channel, failure=f"{type(error).__name__}: {error}"[:200])


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
