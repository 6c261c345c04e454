"""The libraries under test, behind scikit-learn's names."""

import importlib
import os
from typing import Any

OURS = "pyprep"
SKLEARN = "scikit-learn"
PACKAGES = {
    OURS: "pyprep",
    SKLEARN: "sklearn",
    "intelex": "sklearnex",
    "skglm": "skglm",
    "glum": "glum",
    "adelie": "adelie",
    "dask-ml": "dask_ml",
}
_MODULES = (
    "preprocessing",
    "decomposition",
    "linear_model",
    "model_selection",
    "covariance",
    "pipeline",
)


def all_cores() -> int:
    """Return the thread count that stands for "all cores"."""
    if limit := os.environ.get("OMP_NUM_THREADS"):
        return int(limit)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Library:
    """An imported library, whose attributes are its estimators and functions."""

    def __init__(self, name: str, threads: int) -> None:
        self.name = name
        self.threads = threads
        self.package = importlib.import_module(PACKAGES[name])
        self._root = PACKAGES[name]
        if name == "intelex":
            import daal4py

            daal4py.daalinit(threads)  # Its pool ignores OMP_NUM_THREADS.
            self.package.patch_sklearn(verbose=False, preview=True)
            self._root = PACKAGES[SKLEARN]

    def describe(self) -> str:
        if self.name == OURS:
            return str(self.package.runtime_info())
        return str(getattr(self.package, "__version__", "present"))

    def __getattr__(self, attribute: str) -> Any:
        for name in _MODULES:
            try:
                module = importlib.import_module(f"{self._root}.{name}")
            except ModuleNotFoundError:
                continue
            if hasattr(module, attribute):
                setattr(self, attribute, getattr(module, attribute))
                return getattr(module, attribute)
        raise AttributeError(f"{self.name} has no {attribute}")
