"""Loads the compiled core, and connects it to threads and memory."""

import importlib
import importlib.util
import os
import platform
import threading
from typing import TYPE_CHECKING, Any

import joblib
import numpy as np
import scipy
import sklearn
import threadpoolctl

from pyprep import _cpu
from pyprep._memory import available_bytes
from pyprep._version import __version__

_LEVELS = {"baseline": 1, "x86-64-v3": 3, "x86-64-v4": 4}


def _module_name(isa: str) -> str:
    return "_core_" + isa.replace("-", "_")


def usable_isas() -> list[str]:
    """The instruction sets that were built and that this processor runs, best last."""
    return [
        isa
        for isa, level in _LEVELS.items()
        if level <= _cpu.level()
        and importlib.util.find_spec(f"pyprep.{_module_name(isa)}")
    ]


def _choose_isa() -> str:
    usable = usable_isas()
    if not usable:
        raise ImportError("This build of pyprep has no module for this processor.")
    isa = os.environ.get("PYPREP_ISA") or usable[-1]
    if isa not in usable:
        raise ImportError(
            f"PYPREP_ISA={isa!r} cannot be used with this build and processor; "
            f"choose from {', '.join(usable)}."
        )
    return isa


def _default_threads() -> int:
    cores: int = joblib.cpu_count()
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(requested) if requested.isdecimal() and int(requested) > 0 else cores


ISA = _choose_isa()
if TYPE_CHECKING:
    from pyprep import _core

    core = _core
else:
    core = importlib.import_module(f"pyprep.{_module_name(ISA)}")


class _PoolController(threadpoolctl.LibController):
    """Lets `threadpoolctl.threadpool_limits` reach the core's pool."""

    user_api = internal_api = "pyprep"
    filename_prefixes = (_module_name(ISA),)
    check_symbols = (f"PyInit_{_module_name(ISA)}",)

    def get_num_threads(self) -> int:
        return core.thread_count()

    def set_num_threads(self, num_threads: int) -> None:
        core.set_thread_count(num_threads)

    def get_version(self) -> str:
        return __version__


def _connect() -> None:
    core.connect(
        main_thread=threading.main_thread().ident or 0, available_memory=available_bytes
    )


_connect()
core.set_thread_count(_default_threads())
threadpoolctl.register(_PoolController)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_connect)


def runtime_info() -> dict[str, Any]:
    """Describe the compiled module in use.

    Returns
    -------
    dict
        `isa` is "baseline", "x86-64-v3" or "x86-64-v4", and `threads` is the current
        thread limit. The other entries are versions.

    Examples
    --------
    >>> runtime_info()["threads"] >= 1
    True
    """
    return {
        "isa": ISA,
        "threads": core.thread_count(),
        "pyprep": __version__,
        "eigen": core.eigen_version,
        "compiler": core.compiler,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "scipy": scipy.__version__,
        "scikit-learn": sklearn.__version__,
    }
