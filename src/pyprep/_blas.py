"""Keeping BLAS on one thread while the core is inside LAPACK."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import threadpoolctl


def _setter(library: Any) -> Any:
    """A function that sets a library's thread count, whichever thread calls it.

    threadpoolctl 3.8 lets one thread at a time limit OpenBLAS, and ignores the others.
    """
    if library.internal_api == "openblas":
        for getter in library.check_symbols:
            name = getter.replace("_get_", "_set_")
            if hasattr(library.dynlib, name):
                return library.dynlib[name]
    return library.set_num_threads


@functools.cache
def _libraries() -> list[tuple[Callable[[], int], Callable[[int], Any]]]:
    found = threadpoolctl.ThreadpoolController().select(user_api="blas")
    return [(each.get_num_threads, _setter(each)) for each in found.lib_controllers]


class BlasHold:
    """Called with True and False by each thread, as it enters and leaves LAPACK.

    Ctrl-C can cut a call short anywhere, so leaving again is safe and mends it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()  # Guards the two fields below.
        self._holders: set[int] = set()
        self._counts: list[int] = []  # What to restore; empty if nothing.

    def __call__(self, hold: bool) -> None:
        with self._lock:
            if hold:
                self._holders.add(threading.get_ident())
                self._counts = self._counts or [get() for get, _ in _libraries()]
                for _, set_count in _libraries():
                    set_count(1)
            else:
                self._holders.discard(threading.get_ident())
                if not self._holders:
                    self.restore()

    def restore(self) -> None:
        if self._counts:
            for (_, set_count), count in zip(_libraries(), self._counts, strict=True):
                set_count(count)
        self._counts = []
