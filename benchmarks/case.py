"""What a benchmark row consists of, and how its answer is judged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .data import Data, Table
from .libraries import SKLEARN, Library

MAX_EXCESS = 1e-6

Options = dict[str, Any]
Call = Callable[[], Any]
Prepare = Callable[[Library, Data, Options], Call]


@dataclass(frozen=True)
class Peer:
    """One way for another library to do a case's job."""

    library: str = SKLEARN
    variant: str = ""
    options: Options = field(default_factory=dict)
    tol: float | None = None  # Where the search for a sufficient `tol` starts.
    threaded: bool = True  # False if only the one-thread setting is worth timing.
    checked: bool = True  # False if it counts even though its answer is inexact.
    clustered: bool = False  # True if only the all-cores setting makes sense.

    def __str__(self) -> str:
        return f"{self.library} {self.variant}".strip()


SKLEARN_ONLY = (Peer(threaded=False),)
WITH_INTELEX = (Peer(), Peer("intelex"))


@dataclass(frozen=True)
class Work:
    """What the cheapest known exact method cannot avoid."""

    read: float = 0  # Bytes.
    filled: float = 0  # Bytes of a new array.
    float64: float = 0  # Floating-point operations in matrix products.
    float32: float = 0

    def seconds(self, limits: dict[str, Any]) -> float:
        """Return its time at the machine's limits, if reading overlaps arithmetic."""
        arithmetic = self.float64 / limits["float64 GFLOP/s"]
        arithmetic += self.float32 / limits["float32 GFLOP/s"]
        filling = self.filled * limits["ms to fill a new 100 MB"] * 1e-2
        return float(max(arithmetic, self.read / limits["read GB/s"]) + filling) / 1e9


@dataclass(frozen=True)
class Case:
    """One row of a report.

    `prepare` does the set-up and returns the call to time. `answer` reduces that
    call's result to a few numbers: objectives to minimise if `rtol` is None, and
    otherwise a digest that must match. The first peer present supplies the
    reference answer and the first time to beat, so it should be exact and quick.
    """

    call: str
    table: Table
    prepare: Prepare
    answer: Callable[[Any, Data], Any]
    goal: float  # A speed ratio, or in the memory suite a share of X.
    peers: Sequence[Peer] = WITH_INTELEX
    rtol: float | None = None
    defaults: Peer | None = None  # scikit-learn untuned: shown, but never a rival.
    accuracy: Callable[[Any, Data], float] | None = None
    work: Sequence[Work] = ()  # For each candidate method.

    def __str__(self) -> str:
        return f"{self.call}, {self.table}"

    def error(self, answer: Sequence[float], reference: Sequence[float]) -> float:
        """Return the worst relative excess (objectives) or difference (digests)."""
        if len(answer) != len(reference):
            return np.inf
        gap = np.subtract(answer, reference) / np.maximum(np.abs(reference), 1e-300)
        return float(np.max(gap if self.rtol is None else np.abs(gap)))

    def accepts(self, answer: Sequence[float], reference: Sequence[float]) -> bool:
        return self.error(answer, reference) <= (self.rtol or MAX_EXCESS)
